//! Deciding everything to write to one node.
//!
//! [`decision`] says what each rule wants, from the node's [`life`] and the [`evidence`]. [`sharing`] combines the rules
//! that have the same taint, and this file turns the outcome into a [`change`] of taints and [`annotations`].

mod annotations;
pub mod change;
pub mod checks;
pub mod comparison;
mod context;
pub mod decision;
mod evidence;
pub mod handover;
pub mod life;
mod memory;
pub mod never_open;
pub mod reboot;
pub mod sharing;
mod successes;
pub mod timeout;
pub mod timeout_condition;
pub mod timeout_label;

use std::time::Duration;

use change::{Action, RuleChange, TaintChange, TaintEdit};
pub use context::{Context, Forecast};
use decision::Decision;
pub use evidence::Evidence;
pub use memory::{Memory, Places, Streaks, transitions};
use sharing::{Edit, Outcome, RuleDecision};

use super::{
    node::{Began, Node, TaintId},
    rule::Rule,
    text::Text,
};
use crate::api::syntax;

/// The changes that the node needs. They go in one write, but each is right without the others, in case the API
/// server refuses one.
pub fn plan(node: &Node, memory: Memory, context: &Context) -> Vec<TaintChange> {
    let of_rules = context.rules.iter().filter_map(|rule| sharing::taint_of(rule, node));
    let of_records = node.records.iter().filter_map(|(_, record)| Some(&record.as_ref()?.taint));
    let (mut taints, mut changes) = (Vec::new(), Vec::new());
    for taint in of_rules.chain(of_records) {
        if !taints.contains(&taint) {
            taints.push(taint);
            changes.push(change_for(taint, &sharing::decide(taint, node, memory, context), node, context));
        }
    }
    changes.push(annotations::leftovers(node, context));
    changes.retain(|change| !change.rules.is_empty());
    changes.extend(timeout_label::removal(node, memory, context));
    changes.extend(timeout_condition::removal(node, memory, context));
    changes
}

/// Whether the rule has the node timed out, and goes on holding it.
fn times_out(rule: &Rule, node: &Node, memory: Memory, context: &Context) -> bool {
    timeout::may_have_timed_out(rule, node, context)
        && !matches!(plan_for(rule, node, memory, context).decision, Decision::Release(_))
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

pub fn plan_for<'a>(rule: &Rule, node: &'a Node, memory: Memory, context: &Context<'a>) -> RulePlan {
    let (outcome, change) = match sharing::taint_of(rule, node) {
        Some(taint) => {
            let outcome = sharing::decide(taint, node, memory, context);
            let change = change_for(taint, &outcome, node, context);
            (outcome, change)
        }
        None => (Outcome::default(), annotations::leftovers(node, context)),
    };
    let has_work = change.rules.iter().any(|change| change.uid == rule.uid);
    RulePlan { decision: outcome.decision_of(rule), edit: outcome.edit, has_work, wake_in: outcome.wake_in() }
}

fn change_for(taint: &TaintId, outcome: &Outcome, node: &Node, context: &Context) -> TaintChange {
    let rules = outcome.rules.iter().map(|rule| {
        let change = RuleChange {
            action: action(rule, taint, outcome, node),
            ..annotations::of(rule, taint, outcome.edit, node, context)
        };
        // The annotations that are left out come in a write of their own, where they cannot hold up the release.
        if node.has_full_annotations && outcome.edit == Some(Edit::Remove) { change.without_growth() } else { change }
    });
    let edit = outcome.edit.map(|edit| match edit {
        Edit::Add => TaintEdit::Add(taint.clone(), value_to_add(outcome)),
        Edit::Remove => TaintEdit::Remove(taint.clone()),
    });
    // A rule with nothing of its own to write still has a share in a release that its wait has allowed.
    let has_share =
        |change: &RuleChange| !change.is_empty() || (change.rests_on_wait && outcome.edit == Some(Edit::Remove));
    TaintChange { taint: edit, ..TaintChange::of_annotations(rules.filter(has_share)) }
}

/// What events and metrics say that the rule does to the taint.
fn action(rule: &RuleDecision, taint: &TaintId, outcome: &Outcome, node: &Node) -> Option<Action> {
    match (outcome.edit, rule.ruling.decision) {
        (Some(Edit::Add), _) => rule.wants_taint().then(|| Action::Added(taint.clone())),
        (Some(Edit::Remove), _) => {
            // The removal is credited to the rules that held the taint, or else to the first that lets it go.
            let mut releasing = outcome.rules.iter().filter(|other| other.lifts(taint, node));
            let is_credited = match releasing.clone().any(|other| other.record.is_some()) {
                true => rule.record.is_some() && rule.lifts(taint, node),
                false => releasing.next().is_some_and(|first| first.uid == rule.uid),
            };
            rule.release().filter(|_| is_credited).map(|reason| Action::Removed(taint.clone(), reason))
        }
        // This completes a write of the rule's own, from which a webhook stripped the record.
        (None, Decision::Hold(Began::InService)) if !node.has_record_for(taint) => Some(Action::Added(taint.clone())),
        (None, _) => (rule.will_hold() && rule.record.is_none()).then(|| Action::Adopted(taint.clone())),
    }
}

/// The value for a taint that is being added. A valid one is preferred, so that one rule's bad value stops no other.
fn value_to_add(outcome: &Outcome) -> Option<Text> {
    let holders = outcome.rules.iter().filter(|rule| rule.wants_taint());
    let values = holders.filter_map(|rule| Some(&rule.rule?.valid()?.whole_taint.value));
    values.min_by_key(|value| !value.as_deref().is_none_or(syntax::is_label_value))?.clone()
}
