//! Holds that pass from one rule to another with the same taint, as when a rule is renamed or restored from a backup.
//!
//! A hold passes over only when its rule stops judging the node. One that ends because the node has passed is over.

use super::Context;
use crate::policy::{
    node::{Began, MarkerKind, Node, Record, check_result::CheckState},
    rule::{Check, Rule, ValidSpec},
    text::Text,
};

/// The record of the rule's hold on the node: its own, or one that it is about to take over.
pub fn hold<'a>(rule: &Rule, node: &'a Node, context: &Context) -> Option<&'a Record> {
    offered(rule, node, context).or_else(|| rule.record_on(node))
}

/// The record of another rule that this one takes over, in place of any younger one of its own. Of several, one under
/// the rule's own name comes first, and then the oldest.
pub fn offered<'a>(rule: &Rule, node: &'a Node, context: &Context) -> Option<&'a Record> {
    if rule.terminating {
        return None;
    }
    let spec = rule.valid()?;
    let others = node.records.iter().filter(|(uid, _)| *uid != rule.uid);
    let for_taint = others.filter_map(|(uid, record)| Some((uid, record.as_ref().filter(|r| r.taint == spec.taint)?)));
    let offers = for_taint.filter(|(uid, record)| passes_to((rule, spec), (uid, record), node, context));
    let first =
        offers.map(|(_, record)| record).min_by_key(|record| (record.rule != rule.name, node.held_since(record)))?;
    rule.record_on(node).is_none_or(|own| node.held_since(first) < node.held_since(own)).then_some(first)
}

fn passes_to(
    (heir, spec): (&Rule, &ValidSpec),
    (uid, record): (&Text, &Record),
    node: &Node,
    context: &Context,
) -> bool {
    let has_passed = |check: &Check| {
        node.open_recheck().is_none()
            && node.stored_result(&check.key).is_none_or(|result| result.state == CheckState::Passed)
    };
    let is_done_with_node = || heir.has_marked(node, MarkerKind::Completed) && spec.checks.iter().all(has_passed);
    let gates_node = || !spec.dry_run && spec.selector.matches(node) && !is_done_with_node();
    // A rule that asks for something else takes over only what would otherwise be dropped.
    let fills_gap = || !spec.suspend && heir.record_on(node).is_none();
    let Some(owner) = context.rules.by_uid(uid) else {
        return record.rule == heir.name || (gates_node() && fills_gap());
    };
    let has_left = owner.terminating || owner.live().is_some_and(|owner| !owner.selector.matches(node));
    let is_twin = || owner.valid().is_some_and(|owner| share_a_requirement(owner, spec));
    // To take a node out of service for something else, the heir must go through its own delay and budget.
    let costs_no_budget = record.began != Began::InService;
    has_left && owner.record_on(node).is_some() && gates_node() && (is_twin() || (costs_no_budget && fills_gap()))
}

fn share_a_requirement(one: &ValidSpec, other: &ValidSpec) -> bool {
    one.names().any(|this| other.names().any(|that| this == that))
}
