//! `recheck --wait`: following the nodes until each has a verdict.

use std::{io::IsTerminal, time::Duration};

use serde::Serialize;

use super::testers;
use crate::{
    plugin::{
        connection::Connection,
        facts::Facts,
        follow::{Scope, follow},
        layout::{BAD, GOOD, PLAIN, Page, some_of},
    },
    policy::{
        node::{Node, check_result::CheckState},
        plan::{Context, Forecast, checks::Case},
        preview::NodeCopy,
        text::{Text, counted},
    },
    process::note,
};

#[derive(Default, Serialize)]
pub struct Results {
    passed: Vec<Text>,
    failed: Vec<NodeAndWhy>,
    /// The nodes that have no verdict yet.
    waiting: Vec<NodeAndWhy>,
}

#[derive(Serialize)]
struct NodeAndWhy {
    node: Text,
    message: String,
}

pub async fn follow_until_done(connection: &Connection, names: &[Text], timeout: Duration) -> anyhow::Result<Results> {
    let (mut results, mut shown) = (Results::default(), String::new());
    let following = follow(connection, &Scope { rule: None, labels: None }, |facts, fleet| {
        results = Results::of(names, facts, fleet);
        let line = results.count();
        if !results.waiting.is_empty() && line != shown && std::io::stderr().is_terminal() {
            note(&line);
            shown = line;
        }
        Ok(!results.waiting.is_empty())
    });
    if let Ok(finished) = tokio::time::timeout(timeout, following).await {
        return finished.map(|()| results);
    }
    // The watch may be broken or yet to begin, so the last word comes from a fresh read.
    let (facts, fleet) = Facts::read_with_fleet(&connection.client()?, None).await?;
    Ok(Results::of(names, &facts, &fleet))
}

impl Results {
    /// `fleet` must be in name order.
    fn of(names: &[Text], facts: &Facts, fleet: &[NodeCopy]) -> Self {
        let (mut results, context) = (Self::default(), facts.context(Forecast::Now));
        for name in names {
            let copy = fleet.binary_search_by_key(&name, |copy| &copy.node.name).ok().and_then(|at| fleet.get(at));
            let (state, message) = match copy {
                Some(copy) => verdict(&copy.node, &context),
                None => (CheckState::Failed, "The Node is gone".to_owned()),
            };
            let entry = NodeAndWhy { node: name.clone(), message };
            match state {
                CheckState::Passed => results.passed.push(entry.node),
                CheckState::Failed => results.failed.push(entry),
                CheckState::Owed => results.waiting.push(entry),
            }
        }
        results
    }

    pub fn have_all_passed(&self) -> bool {
        self.failed.is_empty() && self.waiting.is_empty()
    }

    fn count(&self) -> String {
        let (passed, failed, waiting) = (counted(self.passed.len(), "node"), self.failed.len(), self.waiting.len());
        format!("{passed} passed, {failed} failed, and {waiting} still waiting.")
    }

    pub fn write(&self, page: &mut Page) {
        let timed_out = if self.waiting.is_empty() { "" } else { "Timed out. " };
        page.say(if self.have_all_passed() { GOOD } else { BAD }, &format!("{timed_out}{}", self.count()));
        if !self.passed.is_empty() {
            page.item(PLAIN, "Passed: ", &some_of(&self.passed));
        }
        let others =
            self.failed.iter().map(|one| (one, "Failed")).chain(self.waiting.iter().map(|one| (one, "Waiting")));
        if let Some((first, _)) = others.clone().next() {
            page.gap();
            page.table(
                ["NODE", "RESULT", "WHY"],
                others.map(|(one, state)| [one.node.to_string(), state.to_owned(), one.message.clone()]),
            );
            page.gap();
            page.item(PLAIN, "Next: ", &format!("kubectl readiness explain {}", first.node));
        }
    }
}

/// Where the node stands with all its checks together, and why. Only what the controller has stored counts.
fn verdict(node: &Node, context: &Context) -> (CheckState, String) {
    if node.open_recheck().is_some() {
        return (CheckState::Owed, "The controller has yet to act on the request".to_owned());
    }
    let cases = Vec::from_iter(testers(node, context).flat_map(|rule| Case::all(rule, node, context)));
    let in_state = |state| {
        cases.iter().filter_map(move |case| Some((case.check, case.stored().filter(|result| result.state == state)?)))
    };
    if let Some((check, result)) = in_state(CheckState::Failed).next() {
        (CheckState::Failed, format!("{}: {}", check.title, check.describe_last_pod(result)))
    } else if in_state(CheckState::Owed).next().is_some() {
        let rules = testers(node, context).flat_map(|rule| {
            let held = if rule.hold_on(node).is_some() { "" } else { ", and not held" };
            context.blockers(rule, node).into_iter().map(move |blocker| format!("{blocker}{held}"))
        });
        (CheckState::Owed, Vec::from_iter(rules).join("; "))
    } else if !cases.is_empty() && in_state(CheckState::Passed).count() == cases.len() {
        (CheckState::Passed, String::new())
    } else {
        (CheckState::Failed, "The node is untested, because it or its rules have changed since the request".to_owned())
    }
}
