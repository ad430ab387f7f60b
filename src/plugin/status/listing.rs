//! The nodes that `--held`, `--deferred`, `--timed-out` and `--untested` list.

use std::collections::HashSet;

use serde::Serialize;

use crate::{
    plugin::layout::{PLAIN, Page, age},
    policy::{
        plan::{Context, timeout::has_timed_out},
        preview::NodeCopy,
        rule::Rule,
        status::Tally,
        text::Text,
    },
};

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub enum State {
    Held,
    Deferred,
    /// A node that has timed out is still held.
    TimedOut,
    /// A node can be in one of the other states too.
    Untested,
}

/// One node under one rule.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Listed {
    pub node: Text,
    rule: Text,
    state: State,
    held_seconds: Option<u64>,
    waiting_for: Vec<String>,
}

/// The nodes that are in any of these states with the rule.
pub fn list(rule: &Rule, tally: &Tally, fleet: &[NodeCopy], states: &[State], context: &Context) -> Vec<Listed> {
    let deferred = HashSet::<Text>::from_iter(tally.deferred(rule));
    let listed = fleet.iter().filter_map(|NodeCopy { node, .. }| {
        let hold = rule.hold_on(node);
        let state = match hold {
            Some(_) if has_timed_out(rule, node, context) => Some(State::TimedOut),
            Some(_) => Some(State::Held),
            None => deferred.contains(&node.name).then_some(State::Deferred),
        };
        let is_untested = states.contains(&State::Untested)
            && tally.get(&node.name).is_some_and(|standing| standing.is_matched && standing.is_untested);
        let asked_for =
            state.filter(|state| states.contains(state) || (hold.is_some() && states.contains(&State::Held)));
        let state = asked_for.or(is_untested.then_some(State::Untested))?;
        Some(Listed {
            node: node.name.clone(),
            rule: rule.name.clone(),
            state,
            held_seconds: hold.map(|record| context.now.wall.since(node.held_since(record)).as_secs()),
            waiting_for: context.blockers(rule, node),
        })
    });
    listed.collect()
}

pub fn write(listed: &[Listed], page: &mut Page) {
    if listed.is_empty() {
        return page.say(PLAIN, "No node is in that state.");
    }
    let row = |Listed { node, rule, state, held_seconds, waiting_for }: &Listed| {
        let held = held_seconds.map_or("-".to_owned(), age);
        [node.to_string(), rule.to_string(), format!("{state:?}"), held, in_words(waiting_for)]
    };
    page.table(["NODE", "RULE", "STATE", "HELD", "WAITING FOR"], listed.iter().map(row));
}

pub fn in_words(waiting_for: &[String]) -> String {
    if waiting_for.is_empty() { "no requirement".to_owned() } else { waiting_for.join(", ") }
}
