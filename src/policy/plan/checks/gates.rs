//! Other rules' holds on a node under test. A test may fail for lack of what such a rule waits for, such as the network.

use super::{Case, trial::Trial};
use crate::policy::{
    node::Node,
    plan::{Context, Evidence, handover},
    requirements::{
        Verdict,
        pod_outcome::{Outcome, OutcomeKind},
    },
    rule::Rule,
    text::Text,
    time::ROUNDING,
};

/// Whether the rule's taint is on the node, and the node lacks something other than a check.
pub fn is_closed(rule: &Rule, node: &Node, context: &Context) -> bool {
    rule.valid().is_some_and(|spec| node.has_taint(&spec.taint) && spec.selector.matches(node))
        && Evidence::of_requirements(rule, node, context).verdict != Verdict::Met
}

/// The name of another rule that held the node when the pod failed, for something that the test may have needed.
pub(super) fn closed_during(trial: Trial, outcome: &Outcome) -> Option<Text> {
    let Case { node, context, .. } = trial.case;
    // What interrupts a test can make other rules hold the node too, and such a hold explains nothing.
    let time = if outcome.kind == OutcomeKind::Failed { outcome.ending.time } else { outcome.started };
    let waiting_for_us = rules_waiting_for(trial);
    let was_closed = |rule: &&Rule| {
        handover::hold(rule, node, &context).is_some_and(|hold| node.held_since(hold) < time.plus(ROUNDING))
            && waiting_for_us.iter().all(|other| other.uid != rule.uid)
            && is_closed(rule, node, &context)
    };
    context.rules.iter().find(was_closed).map(|rule| rule.name.clone())
}

/// The pod's own rule, and each rule that cannot open before it does, because a taint keeps that rule's agent away.
fn rules_waiting_for<'a>(trial: Trial<'a>) -> Vec<&'a Rule> {
    let Case { node, context, .. } = trial.case;
    let mut found = Vec::from_iter(trial.rule);
    let waits_behind = |rule: &'a Rule, other: &Rule| {
        let Some((spec, blocking)) = rule.valid().zip(other.valid()) else { return false };
        context.awaited(spec, node).any(|agent| agent.waits_behind(&blocking.whole_taint, node))
    };
    while let Some(next) = context.rules.iter().find(|rule| {
        found.iter().all(|other| other.uid != rule.uid)
            && rule.record_on(node).is_some()
            && found.iter().any(|other| waits_behind(rule, other))
    }) {
        found.push(next);
    }
    found
}
