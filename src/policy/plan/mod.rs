//! Deciding everything to write to one node.
//!
//! [`decision`] says what each rule wants, [`sharing`] combines the rules that have the same taint, and this file turns
//! the outcome into a [`change`] of taints and annotations.

pub mod change;
mod context;
pub mod decision;
mod memory;
pub mod sharing;

use std::time::Duration;

use change::{Action, RuleChange, TaintChange, TaintEdit};
pub use context::{Context, Forecast};
use decision::{Decision, ReleaseReason};
pub use memory::Memory;
use sharing::{Edit, Outcome, RuleDecision};

use super::{
    node::{Began, Node, Record, TaintId, record::looks_like_uid},
    rule::Rule,
    text::Text,
};
use crate::api::syntax;

/// The changes that the node needs. They go in one write, but each is right without the others, in case the API
/// server refuses one.
pub fn plan(node: &Node, memory: &Memory, context: &Context) -> Vec<TaintChange> {
    let of_rules = context.rules.iter().filter_map(|rule| sharing::taint_of(rule, node));
    let of_records = node.records.iter().filter_map(|(_, record)| Some(&record.as_ref()?.taint));
    let (mut taints, mut changes) = (Vec::new(), Vec::new());
    for taint in of_rules.chain(of_records) {
        if !taints.contains(&taint) {
            taints.push(taint);
            changes.push(change_for(taint, &sharing::decide(taint, node, memory, context), node, context));
        }
    }
    changes.push(leftovers(node, context));
    changes.retain(|change| !change.rules.is_empty());
    changes
}

/// One rule's share of a node's plan.
pub struct RulePlan {
    pub decision: Decision,
    /// What becomes of the rule's taint, once the other rules that share it have been heard.
    pub edit: Option<Edit>,
    /// Whether the plan has anything to write for this rule.
    pub has_work: bool,
    /// How long until time alone could change this.
    pub wake_in: Option<Duration>,
}

pub fn plan_for<'a>(rule: &Rule, node: &'a Node, memory: &Memory, context: &Context<'a>) -> RulePlan {
    let (outcome, change) = match sharing::taint_of(rule, node) {
        Some(taint) => {
            let outcome = sharing::decide(taint, node, memory, context);
            let change = change_for(taint, &outcome, node, context);
            (outcome, change)
        }
        None => (Outcome::default(), leftovers(node, context)),
    };
    let has_work = change.rules.iter().any(|change| change.uid == rule.uid);
    RulePlan { decision: outcome.decision_of(rule), edit: outcome.edit, has_work, wake_in: outcome.wake_in }
}

fn change_for(taint: &TaintId, outcome: &Outcome, node: &Node, context: &Context) -> TaintChange {
    let releasing = || outcome.rules.iter().filter(|rule| matches!(rule.decision, Decision::Release(_)));
    let holders_release = releasing().any(|rule| rule.record.is_some());
    let first_to_release = releasing().next().map(|rule| rule.uid);
    let rules = outcome.rules.iter().filter_map(|rule| {
        let action = match rule.decision {
            Decision::Hold(Began::Adopted) => Some(Action::Adopted(taint.clone())),
            Decision::Hold(_) => Some(Action::Added(taint.clone())),
            // The removal is credited to the rules that held the taint, or else to the first that lets it go.
            Decision::Release(reason) if outcome.edit == Some(Edit::Remove) => {
                let is_its_action =
                    if holders_release { rule.record.is_some() } else { first_to_release == Some(rule.uid) };
                is_its_action.then(|| Action::Removed(taint.clone(), reason))
            }
            _ => None,
        };
        Some(RuleChange { action, ..annotate(rule, taint, node, context) }).filter(|change| !change.is_empty())
    });
    let edit = outcome.edit.map(|edit| match edit {
        Edit::Add => TaintEdit::Add(taint.clone(), value_to_add(outcome)),
        Edit::Remove => TaintEdit::Remove(taint.clone()),
    });
    TaintChange { taint: edit, rules: rules.collect() }
}

/// The value for a taint that is being added. A valid one is preferred, so that one rule's bad value stops no other.
fn value_to_add(outcome: &Outcome) -> Option<Text> {
    let holders = outcome.rules.iter().filter(|rule| matches!(rule.decision, Decision::Hold(_)));
    let values = holders.filter_map(|rule| Some(&rule.rule?.valid()?.whole_taint.value));
    values.min_by_key(|value| !value.as_deref().is_none_or(syntax::is_label_value))?.clone()
}

fn annotate(rule: &RuleDecision, taint: &TaintId, node: &Node, context: &Context) -> RuleChange {
    let began = match rule.decision {
        Decision::Frozen => return RuleChange::for_rule(rule.uid, rule.name),
        Decision::Hold(began) => Some(began),
        _ => (rule.will_hold() && rule.record.is_none()).then_some(Began::Adopted),
    };
    let completes = matches!(rule.decision, Decision::Release(ReleaseReason::Met | ReleaseReason::TimedOut));
    let can_complete =
        |rule: &Rule| rule.valid().is_some_and(|spec| spec.is_bootstrap_only()) && !rule.has_completed(node);
    let record = |began| Record { rule: rule.name.clone(), taint: taint.clone(), since: Some(context.now.wall), began };
    let old_record = || rule.rule?.hold_under_old_uid(node).cloned();
    RuleChange {
        set_record: began.map(|began| old_record().unwrap_or_else(|| record(began))),
        drop_record: !rule.will_hold() && node.has_record_annotation(rule.uid),
        mark: completes && rule.rule.is_some_and(can_complete),
        drop_markers: rule.rule.map(|rule| markers_to_drop(rule, node)).unwrap_or_default(),
        timed_out: rule.decision == Decision::Release(ReleaseReason::TimedOut),
        ..RuleChange::for_rule(rule.uid, rule.name)
    }
}

fn markers_to_drop(rule: &Rule, node: &Node) -> Vec<Text> {
    if rule.terminating { rule.markers_on(node).cloned().collect() } else { Vec::new() }
}

/// Removes those annotations of deleted rules that name no taint. A marker under a name stays while no rule has that
/// name, because it may have been put there for a rule that is yet to come.
fn leftovers(node: &Node, context: &Context) -> TaintChange {
    let unplaced = context.rules.iter().filter(|rule| rule.terminating && sharing::taint_of(rule, node).is_none());
    let of_invalid_rules = unplaced.map(|rule| RuleChange {
        drop_record: node.has_record_annotation(&rule.uid),
        drop_markers: markers_to_drop(rule, node),
        ..RuleChange::for_rule(&rule.uid, &rule.name)
    });
    let is_orphan = |id: &Text| !context.rules.iter().any(|rule| rule.uid == *id || rule.name == *id);
    let malformed = node.records.iter().filter(|(uid, record)| record.is_none() && context.rules.by_uid(uid).is_none());
    let records = malformed.map(|(uid, _)| RuleChange { drop_record: true, ..RuleChange::for_rule(uid, uid) });
    let orphaned = node.markers.iter().filter(|marker| is_orphan(marker) && looks_like_uid(marker));
    let markers = orphaned.map(|uid| RuleChange { drop_markers: vec![uid.clone()], ..RuleChange::for_rule(uid, uid) });
    let rules = of_invalid_rules.chain(records).chain(markers).filter(|change| !change.is_empty());
    TaintChange { taint: None, rules: rules.collect() }
}
