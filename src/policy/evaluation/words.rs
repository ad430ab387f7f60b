//! The sentences of a NodeReadinessEvaluation. They are stored, so none may change as time passes or with a heartbeat.

use super::entry::Entry;
use crate::{
    api::RuleEntry,
    policy::{
        next_step::{NOTHING, next_step},
        node::check_result::CheckState,
        plan::{
            Context,
            checks::Case,
            decision::{Decision, SkipReason},
        },
        requirements::pod_outcome::Stage,
        rule::Rule,
        status::{Circles, NodeState},
        text::{counted, printable, shorten},
    },
};

/// A message has what was found and then what happens next, and each of the two is cut to this.
const PART_BYTES: usize = 2000;
/// The summary is a column of `kubectl get`, so it names only this many rules, and this many requirements of each.
const MOST_NAMED: usize = 3;
const DEFERRED: &str = "The taint is deferred.";

/// What `explain` says of the rule and the node, as far as the controller knows it without a request.
pub(super) fn message(
    rule: &Rule,
    state @ NodeState { node, memory, .. }: NodeState,
    decision: Decision,
    blockers: &[String],
    circles: &Circles,
    context: &Context,
) -> String {
    let mut found = Vec::new();
    if let Some(record) = rule.hold_on(node) {
        found.push(format!("The rule has held the node since {}.", node.held_since(record).api_time().0));
    }
    if node.is_dead() {
        found.push("The node is unreachable.".to_owned());
    }
    if let Some(spec) = rule.valid().filter(|_| !blockers.is_empty()) {
        found.push(format!("The node does not meet {}.", blockers.join(", ")));
        let unmet = context.requirement_findings(rule, node).filter(|(_, finding)| !finding.is_met());
        let details = unmet.filter_map(|(requirement, _)| requirement.more_about(node, &context.setting(spec)));
        found.extend(details.map(with_command_quoted));
    }
    found.extend(Case::all(rule, node, context).filter_map(about_check));

    let mut next = Vec::new();
    if matches!(decision, Decision::Skip(SkipReason::Budget | SkipReason::WouldEvict)) {
        next.push(DEFERRED.to_owned());
    }
    let step = next_step(rule, node, memory, circles, context);
    next.push(step.strip_prefix(NOTHING).map_or(step.clone(), capitalized));
    next.extend(state.failure(rule).map(|failure| format!("Its last write has failed: {}", failure.message)));

    let part = |sentences: Vec<String>| {
        let closed = sentences.iter().map(|sentence| format!("{}.", printable(sentence).trim_end_matches('.')));
        shorten(&Vec::from_iter(closed).join(" "), PART_BYTES)
    };
    format!("{} {}", part(found), part(next)).trim_start().to_owned()
}

pub(super) fn says_deferred(entry: &RuleEntry) -> bool {
    entry.message.contains(DEFERRED)
}

/// Details can end with a command. In running text, the full stop after it would be taken for a part of it.
fn with_command_quoted(details: String) -> String {
    match details.split_once("kubectl ") {
        Some(("", arguments)) => format!("See `kubectl {arguments}`"),
        Some((lead, arguments)) => format!("{lead}`kubectl {arguments}`"),
        None => details,
    }
}

fn capitalized(text: &str) -> String {
    let mut characters = text.chars();
    characters.next().map(|first| first.to_ascii_uppercase()).into_iter().chain(characters).collect()
}

fn about_check(case @ Case { check, node, context }: Case) -> Option<String> {
    let title = &check.title;
    let Some(current) = case.current() else {
        return Some(format!("The node is untested, because it was in service before {title} applied to it."));
    };
    let result = &*current.result;
    match result.state {
        CheckState::Passed => {
            let message = result.last.as_ref().and_then(|last| last.message.as_deref());
            Some(format!("The node has passed {title}{}", message.map(|text| format!(": {text}")).unwrap_or_default()))
        }
        CheckState::Failed => Some(format!("The node has failed {title}. {}", check.describe_last_pod(result))),
        CheckState::Owed => {
            let stage = check.open_attempt(result, node, context.sources).map(|(_, attempt)| &attempt.run.stage);
            let obstacle = match stage {
                Some(Stage::Pending(Some(obstacle))) => Some(format!("Its pod has not started: {}", obstacle.words)),
                _ => None,
            };
            let sentences = Vec::from_iter(check.describe_progress(result).into_iter().chain(obstacle));
            (!sentences.is_empty()).then(|| sentences.join(" "))
        }
    }
}

/// Why the node is held or is not, in one line.
pub(super) fn summary(entries: &[Entry], unowned_taints: &[String]) -> String {
    let holders = Vec::from_iter(entries.iter().filter(|entry| entry.has_taint()).map(|entry| {
        let name = &entry.content.rule_name;
        match entry.blockers.as_slice() {
            [] => name.clone(),
            blockers => format!("{name} for {}", some_of(blockers, ", ", "requirement")),
        }
    }));
    let unmet =
        Vec::from_iter(entries.iter().filter(|entry| !entry.has_taint() && !entry.is_satisfied()).map(|entry| {
            let name = &entry.content.rule_name;
            match entry.let_in {
                Some(reason) => format!("{name} ({})", reason.label()),
                None if says_deferred(&entry.content) => format!("{name} (deferred)"),
                None => name.clone(),
            }
        }));
    let mut text = match holders.as_slice() {
        [] => "No rule holds the node.".to_owned(),
        holders => format!("Held by {}.", some_of(holders, "; by ", "rule")),
    };
    if holders.is_empty() && !unmet.is_empty() {
        text += &format!(" It does not meet {}.", some_of(&unmet, ", ", "rule"));
    }
    if !unowned_taints.is_empty() {
        text += &format!(" It carries {}, which no rule owns.", some_of(unowned_taints, ", ", "taint"));
    }
    shorten(&printable(&text), PART_BYTES)
}

fn some_of(items: &[String], separator: &str, noun: &str) -> String {
    let mut named = Vec::from_iter(items.iter().take(MOST_NAMED).cloned());
    if items.len() > MOST_NAMED {
        named.push(counted(items.len() - MOST_NAMED, &format!("more {noun}")));
    }
    named.join(separator)
}
