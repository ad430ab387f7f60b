//! The proof that a node has never been open to pods. Without it, `timeoutAction: Replace` deletes no Node.
//!
//! It is stored in the record of the hold, whatever the rule's action is, so that it passes to another rule with the hold.

use std::time::Duration;

use super::{
    Context,
    decision::Decision,
    sharing::{Edit, RuleDecision},
};
use crate::{
    api::TaintEffect,
    policy::{
        node::{Began, CLOCK_SKEW, Disposal, MarkerKind, Node, Record},
        rule::{Rule, ValidSpec},
    },
};

/// A node that registers without the taint must get it within this long.
const LONGEST_OPEN: Duration = Duration::from_secs(60);

/// Only [`NeverOpen::of`] can make one.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct NeverOpen(());

impl NeverOpen {
    pub fn of(rule: &Rule, node: &Node) -> Option<Self> {
        (rule.hold_on(node).is_some_and(|record| stands(record, node)) && !has_served(rule, node)).then_some(Self(()))
    }
}

fn has_served(rule: &Rule, node: &Node) -> bool {
    rule.markers_on(node).any(|marker| marker.kind == MarkerKind::Served)
}

/// Whether any rule with this taint has marked the node.
fn has_served_under_taint(spec: &ValidSpec, node: &Node, context: &Context) -> bool {
    let is_sharer = |other: &&Rule| other.valid().is_some_and(|other| other.taint == spec.taint);
    context.rules.iter().filter(is_sharer).any(|sharer| has_served(sharer, node))
}

/// A record that is older than its Node has been copied from another, and proves nothing about this one.
fn stands(record: &Record, node: &Node) -> bool {
    record.never_open
        && node.has_taint(&record.taint)
        && !node.lifted.contains(&record.taint)
        && node.created.since(node.held_since(record)) <= CLOCK_SKEW
}

/// Whether a hold that begins now has the proof.
pub(super) fn is_earned(rule: &Rule, began: Began, node: &Node, context: &Context) -> bool {
    let Some(spec) = rule.valid().filter(|spec| spec.taint.effect != TaintEffect::PreferNoSchedule) else {
        return false;
    };
    let age = context.now.wall.since(node.created);
    let was_open = node.lifted.contains(&spec.taint)
        || rule.markers_on(node).next().is_some()
        || has_served_under_taint(spec, node, context);
    if began == Began::InService || was_open {
        false
    } else if node.has_record_for(&spec.taint) {
        node.holds().filter(|other| other.taint == spec.taint).all(|other| stands(other, node))
    } else if node.has_taint(&spec.taint) {
        // The node has most likely registered with the taint, however long the controller took to find that.
        age <= first_minutes(spec)
    } else {
        // A node that is older than the rule has been in service without it, as when a rule is deleted and made anew.
        age <= LONGEST_OPEN && rule.created <= node.created
    }
}

/// The record of a hold that goes on. It loses the proof for good once the taint has been seen gone.
pub(super) fn kept_up(record: Record, decided: &RuleDecision, node: &Node) -> Record {
    let never_open = stands(&record, node);
    let has_breaker = decided.rule.and_then(Rule::valid).is_some_and(ValidSpec::condemns_on_timeout);
    let has_met = record.has_met || (has_breaker && decided.ruling.decision == Decision::AwaitingRelease);
    Record { never_open, has_met: never_open && has_met, ..record }
}

fn first_minutes(spec: &ValidSpec) -> Duration {
    spec.join_window.max(LONGEST_OPEN)
}

/// Whether the node needs the marker that says that it has been open to pods. A later hold could otherwise look like its
/// first. Any rule may be given the action `Replace` later, so Karpenter's nodes get the marker under every action.
pub(super) fn needs_marker(
    rule: &Rule,
    decided: &RuleDecision,
    edit: Option<Edit>,
    node: &Node,
    context: &Context,
) -> bool {
    let may_matter = |spec: &&ValidSpec| spec.condemns_on_timeout() || node.disposal != Disposal::Unmanaged;
    let Some(spec) = rule.valid().filter(may_matter) else { return false };
    let is_young = context.now.wall.since(node.created) <= first_minutes(spec);
    let lacks_taint = !node.has_taint(&spec.taint);
    let is_open = match (decided.record, decided.ruling.decision) {
        // Someone has removed the taint during the hold.
        (Some(_), _) if decided.will_hold() => lacks_taint,
        // If a webhook strips the record of this hold, its taint will look like one with which the node registered.
        (None, Decision::Hold(began)) => is_young && lacks_taint && !is_earned(rule, began, node, context),
        // A release opens the node only if the taint does not stay for another rule.
        (_, Decision::Release(_)) => is_young && (lacks_taint || edit == Some(Edit::Remove)),
        _ => false,
    };
    // A marker goes with its rule, so a rule that holds the node with the same taint keeps one of its own.
    let inherits = is_young && decided.will_hold() && has_served_under_taint(spec, node, context);
    (is_open || inherits) && !rule.terminating && !has_served(rule, node)
}
