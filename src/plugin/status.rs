//! `status`: which rule holds how many nodes, and on what.

use std::{cmp::Reverse, collections::BTreeMap};

use anyhow::bail;
use kube::Client;
use serde::Serialize;

use super::{
    Answer,
    facts::Facts,
    layout::{BAD, CAUTION, GOOD, PLAIN, Page, STRONG, age, some_of},
};
use crate::{
    cluster::nodes,
    policy::{
        node::Began,
        plan::{Context, Forecast},
        preview::NodeCopy,
        rule::Rule,
        status::{Counts, Tally, oldest_hold, readiness, unowned_taints},
        text::{Text, counted, printable},
    },
};

const TOP_BLOCKERS: usize = 5;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Overview {
    nodes: usize,
    held_nodes: usize,
    rules: Vec<RuleOverview>,
    unowned_taints: Vec<UnownedTaint>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct RuleOverview {
    name: Text,
    ready: bool,
    reason: &'static str,
    message: String,
    matched: usize,
    held: usize,
    released: usize,
    failed: usize,
    deferred: usize,
    timed_out: usize,
    exempt: usize,
    /// Nodes that the controller has yet to write.
    pending: usize,
    oldest_hold_seconds: u64,
    blockers: Vec<Blocker>,
    /// The holds are listed only for a rule that was asked for by name.
    #[serde(skip_serializing_if = "Option::is_none")]
    holds: Option<Vec<Hold>>,
}

#[derive(Serialize)]
struct Blocker {
    requirement: Text,
    found: &'static str,
    nodes: usize,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Hold {
    node: Text,
    held_seconds: u64,
    began: Began,
    waiting_for: Vec<String>,
}

#[derive(Serialize)]
struct UnownedTaint {
    taint: String,
    nodes: Vec<Text>,
}

pub async fn ask(client: &Client, name: Option<&str>) -> anyhow::Result<Overview> {
    let facts = async {
        let facts = Facts::read(client).await?;
        if let Some(name) = name.filter(|name| facts.rules.by_name(name).is_none()) {
            bail!("there is no rule named {name:?}. `kubectl get nrr` lists them");
        }
        Ok(facts)
    };
    // Rules and nodes are read at the same time, because large statuses take the API server a while too.
    let (mut facts, nodes) = tokio::try_join!(facts, async { Ok(nodes::list(client).await?) })?;
    let (fleet, context) = (facts.take_in(nodes), facts.context(Forecast::Now));
    let asked = || facts.rules.iter().filter(|rule| name.is_none_or(|name| name == &*rule.name));
    let mut rules: Vec<_> = asked().map(|rule| overview(rule, &fleet, &facts, name.is_some(), &context)).collect();
    rules.sort_by_key(|rule| (Reverse(rule.held), rule.ready));
    let mut unowned = BTreeMap::<_, Vec<_>>::new();
    for NodeCopy { node, .. } in &fleet {
        unowned_taints(node, &facts.rules)
            .for_each(|taint| unowned.entry(taint.to_string()).or_default().push(node.name.clone()));
    }
    Ok(Overview {
        nodes: fleet.len(),
        held_nodes: fleet.iter().filter(|copy| asked().any(|rule| rule.hold_on(&copy.node).is_some())).count(),
        rules,
        unowned_taints: unowned.into_iter().map(|(taint, nodes)| UnownedTaint { taint, nodes }).collect(),
    })
}

fn overview(rule: &Rule, fleet: &[NodeCopy], facts: &Facts, with_holds: bool, context: &Context) -> RuleOverview {
    let tally = Tally::of(rule, fleet.iter().map(NodeCopy::state), context);
    let mut counts = Counts::of(rule, &tally);
    let status = facts.status_of(rule);
    let failures = status.and_then(|status| status.failed_nodes.as_deref()).unwrap_or_default();
    counts.summary.failed = status.and_then(|status| status.summary).map_or(failures.len(), |summary| summary.failed);
    let (ready, summary) = (readiness(rule, &counts, failures.first(), context), counts.summary);
    let blockers = counts.top_blockers().into_iter();
    RuleOverview {
        name: rule.name.clone(),
        ready: ready.is_true,
        reason: if rule.terminating && ready.is_true { "Deleting" } else { ready.reason },
        message: printable(&ready.message),
        matched: summary.matched,
        held: summary.held,
        released: summary.released,
        failed: summary.failed,
        deferred: summary.deferred,
        timed_out: summary.timed_out,
        exempt: summary.exempt,
        pending: tally.count(|standing| standing.has_work),
        oldest_hold_seconds: oldest_hold(rule, fleet.iter().map(|copy| &copy.node), context.now.wall).as_secs(),
        blockers: blockers.map(|(nodes, name, found)| Blocker { requirement: name.clone(), found, nodes }).collect(),
        holds: with_holds.then(|| holds(rule, fleet, context)),
    }
}

/// The rule's holds, with the longest first.
fn holds(rule: &Rule, fleet: &[NodeCopy], context: &Context) -> Vec<Hold> {
    let holds = fleet.iter().filter_map(|NodeCopy { node, .. }| {
        let record = rule.hold_on(node)?;
        Some(Hold {
            node: node.name.clone(),
            held_seconds: context.now.wall.since(node.held_since(record)).as_secs(),
            began: record.began,
            waiting_for: context.blockers(rule, node),
        })
    });
    let mut holds: Vec<_> = holds.collect();
    holds.sort_by_key(|hold| Reverse(hold.held_seconds));
    holds
}

impl Answer for Overview {
    fn write(&self, page: &mut Page) {
        match (self.rules.len(), self.held_nodes) {
            (0, _) => page.say(PLAIN, "There are no rules."),
            (_, 0) => page.say(GOOD, &format!("No node is held, out of {}.", self.nodes)),
            (_, held) => page.say(BAD, &format!("{} held, out of {}.", counted(held, "node"), self.nodes)),
        }
        self.rules.iter().for_each(|rule| rule.write_trouble(page));
        for UnownedTaint { taint, nodes } in &self.unowned_taints {
            page.gap();
            page.say(
                CAUTION,
                &format!("No rule owns {taint}, so nothing will lift it from {}:", counted(nodes.len(), "node")),
            );
            page.item(PLAIN, "  ", &some_of(nodes));
            page.item(PLAIN, "  Remove it with: ", &format!("kubectl taint node NODE {taint}-"));
        }
        if !self.rules.is_empty() {
            page.gap();
            page.table(
                ["RULE", "MATCHED", "HELD", "RELEASED", "FAILED", "STATE"],
                self.rules.iter().map(RuleOverview::row),
            );
        }
        for holds in self.rules.iter().filter_map(|rule| rule.holds.as_ref()).filter(|holds| !holds.is_empty()) {
            page.gap();
            page.table(["NODE", "HELD", "WAITING FOR"], holds.iter().map(Hold::row));
        }
        if let Some(rule) = self.rules.first().filter(|rule| rule.held > 0) {
            page.gap();
            page.item(
                PLAIN,
                "Next: ",
                &match rule.holds.iter().flatten().next() {
                    Some(hold) => format!("kubectl readiness explain {}", hold.node),
                    None => format!("kubectl readiness status {}", rule.name),
                },
            );
        }
    }

    fn is_all_clear(&self) -> bool {
        self.held_nodes == 0 && self.unowned_taints.is_empty()
    }
}

impl RuleOverview {
    fn row(&self) -> [String; 6] {
        let [matched, held, released, failed] =
            [self.matched, self.held, self.released, self.failed].map(|n| n.to_string());
        [self.name.to_string(), matched, held, released, failed, self.reason.to_owned()]
    }

    fn write_trouble(&self, page: &mut Page) {
        let notes = [
            (self.pending, "yet to be written; if that lasts, the controller is down or its writes fail"),
            (self.timed_out, "held for longer than holdTimeout"),
            (self.deferred, "failing, and untainted for lack of room in disruptionBudget"),
            (self.exempt, "exempt"),
        ];
        if self.held == 0 && self.ready && notes.iter().all(|(count, _)| *count == 0) {
            return;
        }
        page.gap();
        let longest =
            if self.held > 0 { format!(", the longest for {}", age(self.oldest_hold_seconds)) } else { String::new() };
        page.say(STRONG, &format!("{} holds {}{longest}", self.name, counted(self.held, "node")));
        for Blocker { requirement, found, nodes } in self.blockers.iter().take(TOP_BLOCKERS) {
            page.item(PLAIN, &format!("{nodes:>6} "), &format!("waiting for {requirement} ({found})"));
        }
        for (count, note) in notes.into_iter().filter(|(count, _)| *count > 0) {
            page.item(CAUTION, &format!("{count:>6} "), note);
        }
        if !self.ready {
            page.item(BAD, "  ", &format!("{}: {}", self.reason, self.message));
        }
    }
}

impl Hold {
    fn row(&self) -> [String; 3] {
        let why = if self.waiting_for.is_empty() { "no requirement".to_owned() } else { self.waiting_for.join(", ") };
        [self.node.to_string(), age(self.held_seconds), why]
    }
}
