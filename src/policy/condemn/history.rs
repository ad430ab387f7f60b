//! The `history` of a rule's status: what has become of machines, for when their Nodes and their events are gone.

use std::cmp::Reverse;

use crate::{
    api::{HistoryEntry, HistoryOutcome},
    policy::{
        node::{
            CLOCK_SKEW, Node,
            check_result::{CheckResult, CheckState},
        },
        rule::{Check, Rule},
        text::{counted, shorten},
        time::Moment,
    },
};

const MOST_ENTRIES: usize = 50;
const MESSAGE_BYTES: usize = 1024;

/// The newest entry comes first. An empty history is `None`, as in a status.
pub type History = Option<Vec<HistoryEntry>>;

pub(super) fn entry(node: &Node, outcome: HistoryOutcome, message: &str, time: Moment) -> HistoryEntry {
    HistoryEntry {
        time: time.api_time(),
        node: node.name.to_string(),
        provider_id: node.provider_id.as_deref().map(str::to_owned),
        instance_type: node.kind_in_status().instance_type,
        outcome,
        message: shorten(message, MESSAGE_BYTES),
    }
}

pub(super) fn describe_failure(check: &Check, result: &CheckResult) -> String {
    let (attempts, how) = (counted(result.spent.len(), "attempt"), check.describe_last_pod(result));
    format!("The node failed check '{}' in {attempts}. {how}", check.name)
}

/// The rule's checks of which a failure is stored on the node.
pub fn stored_failures<'a>(rule: &'a Rule, node: &'a Node) -> impl Iterator<Item = (&'a Check, &'a CheckResult)> {
    let results = rule.checks().iter().filter_map(|check| Some((check, node.stored_result(&check.key)?)));
    results.filter(|(_, result)| result.state == CheckState::Failed)
}

/// An entry for each of those. A node can write its own annotations, and a date in the future would stay on top for ever.
pub fn failed_checks(rule: &Rule, node: &Node, now: Moment) -> Vec<HistoryEntry> {
    let entries = stored_failures(rule, node).filter_map(|(check, result)| {
        let time = result.time().filter(|time| time.since(now) <= CLOCK_SKEW)?;
        Some(entry(node, HistoryOutcome::CheckFailed, &describe_failure(check, result), time))
    });
    entries.collect()
}

/// What tells one entry from another. It also puts them in one order, so that adding an entry again changes nothing.
fn key(entry: &HistoryEntry) -> (Moment, &str, HistoryOutcome) {
    (entry.time.0.into(), &entry.node, entry.outcome)
}

pub fn add(history: &mut History, entry: HistoryEntry) {
    let entries = history.get_or_insert_default();
    if entries.iter().all(|other| key(other) != key(&entry)) {
        entries.push(entry);
        entries.sort_by(|one, other| Reverse(key(one)).cmp(&Reverse(key(other))));
        entries.truncate(MOST_ENTRIES);
    }
}

pub fn remove(history: &mut History, entry: &HistoryEntry) {
    history.iter_mut().for_each(|entries| entries.retain(|other| key(other) != key(entry)));
    history.take_if(|entries| entries.is_empty());
}
