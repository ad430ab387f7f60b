//! Deciding everything to write to one node.
//!
//! [`decision`] says what each rule wants, [`sharing`] combines the rules that have the same taint, and this file turns
//! the outcome into a [`change`] of taints and annotations.

pub mod change;
mod context;
pub mod decision;
mod memory;
pub mod reboot;
pub mod sharing;
pub mod timeout_label;

use std::time::Duration;

use change::{Action, RuleChange, TaintChange, TaintEdit};
pub use context::{Context, Forecast};
use decision::{Decision, ReleaseReason};
pub use memory::Memory;
use sharing::{Edit, Outcome, RuleDecision};

use super::{
    node::{Began, Node, Record, TaintId, boot::Rejoined, record::looks_like_uid},
    rule::{Rule, ValidSpec},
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
    changes.extend(timeout_label::removal(node, memory, context));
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
    // A rule that is not live forgets the boot, so that it holds no node for a reboot that it has slept through.
    let keeps_boot = |own: &Rule| {
        own.valid()
            .map_or(!own.terminating, |spec| spec.rejoins_on_reboot && (own.live().is_some() || rule.will_hold()))
    };
    let unchanged = RuleChange {
        drop_boot: node.boots.has_annotation(rule.uid) && rule.rule.is_some_and(|own| !keeps_boot(own)),
        ..RuleChange::for_rule(rule.uid, rule.name)
    };
    let began = match rule.decision {
        Decision::Frozen => return unchanged,
        Decision::Hold(began) => Some(began),
        _ => (rule.will_hold() && rule.record.is_none()).then_some(Began::Adopted),
    };
    let record = |began| Record { rule: rule.name.clone(), taint: taint.clone(), since: Some(context.now.wall), began };
    let old_record = || rule.rule?.hold_under_old_uid(node).cloned();
    let change = RuleChange {
        set_record: began.map(|began| old_record().unwrap_or_else(|| record(began))),
        drop_record: !rule.will_hold() && node.has_record_annotation(rule.uid),
        timed_out: rule.decision == Decision::Release(ReleaseReason::TimedOut),
        ends_hold: match rule.decision {
            Decision::Release(reason) if rule.record.is_some() && node.has_taint(taint) => Some(reason),
            _ => None,
        },
        ..unchanged
    };
    let Some(own) = rule.rule else { return change };

    let completes = matches!(rule.decision, Decision::Release(ReleaseReason::Met | ReleaseReason::TimedOut));
    let set_boot = reboot::boot_to_store(own, node, context).map(Box::new);
    let stores_reboot = set_boot.is_some() && own.has_unrecorded_reboot(node);
    let needs_label = rule.will_hold() && timeout_label::is_due(own, node, context) && !timeout_label::is_on(node);
    RuleChange {
        mark: completes
            && own.valid().is_some_and(ValidSpec::is_bootstrap_only)
            && own.markers_on(node).next().is_none(),
        drop_markers: own
            .markers_on(node)
            .filter(|_| own.terminating || (stores_reboot && !completes))
            .cloned()
            .collect(),
        rejoined: set_boot.as_ref().filter(|_| stores_reboot).map_or(Rejoined::No, |boot| boot.rejoined),
        set_boot,
        set_label: needs_label.then_some(true),
        ..change
    }
}

/// Removes those annotations of deleted rules that name no taint. A marker under a name stays while no rule has that
/// name, because it may have been put there for a rule that is yet to come.
fn leftovers(node: &Node, context: &Context) -> TaintChange {
    let unplaced = context.rules.iter().filter(|rule| rule.terminating && sharing::taint_of(rule, node).is_none());
    let of_invalid_rules = unplaced.map(|rule| RuleChange {
        drop_record: node.has_record_annotation(&rule.uid),
        drop_boot: node.boots.has_annotation(&rule.uid),
        drop_markers: rule.markers_on(node).cloned().collect(),
        ..RuleChange::for_rule(&rule.uid, &rule.name)
    });
    let is_orphan = |id: &Text| !context.rules.iter().any(|rule| rule.uid == *id || rule.name == *id);
    let malformed = node.records.iter().filter(|(uid, record)| record.is_none() && context.rules.by_uid(uid).is_none());
    let records = malformed.map(|(uid, _)| RuleChange { drop_record: true, ..RuleChange::for_rule(uid, uid) });
    let orphaned = node.markers.iter().filter(|marker| is_orphan(marker) && looks_like_uid(marker));
    let markers = orphaned.map(|uid| RuleChange { drop_markers: vec![uid.clone()], ..RuleChange::for_rule(uid, uid) });
    let of_gone_rules = node.boots.annotations().iter().filter(|(uid, _)| context.rules.by_uid(uid).is_none());
    let boots = of_gone_rules.map(|(uid, _)| RuleChange { drop_boot: true, ..RuleChange::for_rule(uid, uid) });
    let rules = of_invalid_rules.chain(records).chain(markers).chain(boots).filter(|change| !change.is_empty());
    TaintChange { taint: None, rules: rules.collect() }
}
