//! What becomes of one taint on one node, once every rule with that taint has decided.

use std::time::Duration;

use super::{
    Context, Memory,
    decision::{self, Decision, ReleaseReason, Ruling},
    handover,
};
use crate::{
    api::syntax,
    policy::{
        node::{Began, Node, Record, TaintId},
        rule::Rule,
        text::Text,
    },
};

/// The decision of one rule. `rule` is `None` for a rule that is gone and has left its record behind.
pub struct RuleDecision<'a> {
    pub uid: &'a Text,
    pub name: &'a Text,
    pub rule: Option<&'a Rule>,
    /// The record that is on the node under the rule's UID.
    pub record: Option<&'a Record>,
    /// Another rule's record, which passes to this one.
    pub offered: Option<&'a Record>,
    pub ruling: Ruling,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Edit {
    Add,
    Remove,
}

#[derive(Default)]
pub struct Outcome<'a> {
    pub rules: Vec<RuleDecision<'a>>,
    pub edit: Option<Edit>,
}

impl RuleDecision<'_> {
    /// Whether the rule's record is on the node after the write.
    pub fn will_hold(&self) -> bool {
        match self.ruling.decision {
            Decision::Hold(_) | Decision::Keep | Decision::AwaitingRelease => true,
            Decision::Frozen | Decision::Undecided => self.record.or(self.offered).is_some(),
            Decision::Unrelated | Decision::Skip(_) | Decision::Release(_) => false,
        }
    }

    /// Whether the rule adds the taint, or puts it back, if it is not there.
    pub fn wants_taint(&self) -> bool {
        match self.ruling.decision {
            _ if self.is_remove_only() => false,
            Decision::Frozen => false,
            Decision::Undecided => {
                self.will_hold() && self.rule.and_then(Rule::valid).is_some_and(|spec| !spec.evicts())
            }
            _ => self.will_hold(),
        }
    }

    pub fn release(&self) -> Option<ReleaseReason> {
        if let Decision::Release(reason) = self.ruling.decision { Some(reason) } else { None }
    }

    /// A rule that is invalid or gone has only its record to say so.
    pub fn is_remove_only(&self) -> bool {
        let by_record = || self.record.is_some_and(|record| record.remove_only);
        self.rule.and_then(Rule::valid).map_or_else(by_record, |spec| spec.remove_only)
    }

    /// Whether the taint goes for this rule, unless another holds it.
    pub fn lifts(&self, taint: &TaintId, node: &Node) -> bool {
        let selects = self.rule.is_some_and(|rule| rule.selects(node));
        match self.release() {
            None => false,
            // The taint is someone else's. Once the rule stops judging the node, its owner is left to lift it.
            Some(reason) if self.is_remove_only() => selects && reason != ReleaseReason::Deleted,
            // A node can forge a record, so outside the managed prefixes a record alone lifts nothing.
            Some(_) => selects || syntax::is_managed_key(&taint.key),
        }
    }
}

impl Outcome<'_> {
    pub fn decision_of(&self, rule: &Rule) -> Decision {
        let found = self.rules.iter().find(|found| *found.uid == rule.uid);
        found.map_or(Decision::Unrelated, |found| found.ruling.decision)
    }

    /// How long until time alone could change the outcome.
    pub fn wake_in(&self) -> Option<Duration> {
        self.rules.iter().filter_map(|rule| rule.ruling.wake_in).min()
    }
}

/// The rule's taint. An invalid rule has none, unless its record on this node names one.
pub fn taint_of<'a>(rule: &'a Rule, node: &'a Node) -> Option<&'a TaintId> {
    rule.valid().map(|spec| &spec.taint).or_else(|| node.record(&rule.uid).map(|record| &record.taint))
}

pub fn decide<'a>(taint: &TaintId, node: &'a Node, memory: Memory, context: &Context<'a>) -> Outcome<'a> {
    let mut rules = decide_each(taint, node, memory, context);
    if !node.has_taint(taint) {
        return Outcome { edit: rules.iter().any(RuleDecision::wants_taint).then_some(Edit::Add), rules };
    }
    // A rule that cannot judge the node yet must not lose a taint that may be its own. So it adopts the taint when
    // that is about to go, or is about to be claimed by another rule.
    let changes_hands = match rules.iter().any(RuleDecision::will_hold) {
        true => context.rules.is_unclaimed(taint, node),
        false => rules.iter().any(|rule| rule.release().is_some()),
    };
    for rule in rules
        .iter_mut()
        .filter(|rule| changes_hands && rule.ruling.decision == Decision::Undecided && !rule.will_hold())
    {
        rule.ruling.decision = Decision::Hold(Began::Adopted);
    }
    let goes = !rules.iter().any(RuleDecision::will_hold) && rules.iter().any(|rule| rule.lifts(taint, node));
    Outcome { rules, edit: goes.then_some(Edit::Remove) }
}

fn decide_each<'a>(taint: &TaintId, node: &'a Node, memory: Memory, context: &Context<'a>) -> Vec<RuleDecision<'a>> {
    let sharers = context.rules.iter().filter(|rule| taint_of(rule, node) == Some(taint));
    let of_rules = sharers.map(|rule| RuleDecision {
        uid: &rule.uid,
        name: &rule.name,
        rule: Some(rule),
        record: rule.record_on(node),
        offered: handover::offered(rule, node, context),
        ruling: decision::decide(rule, node, memory, context),
    });
    let of_gone_rules = node.records.iter().filter_map(|(uid, record)| {
        let record = record.as_ref().filter(|record| record.taint == *taint && context.rules.by_uid(uid).is_none())?;
        let ruling = Decision::Release(ReleaseReason::Deleted).into();
        Some(RuleDecision { uid, name: &record.rule, rule: None, record: Some(record), offered: None, ruling })
    });
    of_rules.chain(of_gone_rules).collect()
}
