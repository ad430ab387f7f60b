//! What becomes of one taint on one node, once every rule with that taint has decided.

use std::time::Duration;

use super::{
    Context, Memory,
    decision::{self, Decision, ReleaseReason},
};
use crate::{
    api::syntax,
    policy::{
        node::{Began, Node, Record, TaintId},
        rule::Rule,
        text::Text,
        time::sooner,
    },
};

/// The decision of one rule. `rule` is `None` for a rule that is gone and has left its record behind.
pub struct RuleDecision<'a> {
    pub uid: &'a Text,
    pub name: &'a Text,
    pub rule: Option<&'a Rule>,
    pub record: Option<&'a Record>,
    /// Whether upstream put the taint here for this rule, which leaves no record.
    pub inherited: bool,
    pub decision: Decision,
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
    pub wake_in: Option<Duration>,
}

impl RuleDecision<'_> {
    /// Whether the rule's record is on the node after the write.
    pub fn will_hold(&self) -> bool {
        match self.decision {
            Decision::Hold(_) | Decision::Keep => true,
            Decision::Frozen | Decision::Undecided | Decision::AwaitingRelease => {
                self.record.is_some() || self.inherited
            }
            Decision::Unrelated | Decision::Skip(_) | Decision::Release(_) => false,
        }
    }
}

impl Outcome<'_> {
    pub fn decision_of(&self, rule: &Rule) -> Decision {
        self.rules.iter().find(|found| *found.uid == rule.uid).map_or(Decision::Unrelated, |found| found.decision)
    }
}

/// The rule's taint. An invalid rule has none, unless its record on this node names one.
pub fn taint_of<'a>(rule: &'a Rule, node: &'a Node) -> Option<&'a TaintId> {
    rule.valid().map(|spec| &spec.taint).or_else(|| node.record(&rule.uid).map(|record| &record.taint))
}

pub fn decide<'a>(taint: &TaintId, node: &'a Node, memory: &Memory, context: &Context<'a>) -> Outcome<'a> {
    let present = node.has_taint(taint);
    let (mut rules, mut wake_in) = decide_each(taint, node, memory, present, context);
    let adding = !present && rules.iter().any(|rule| matches!(rule.decision, Decision::Hold(_)));
    if adding {
        // The other rules decide again as if the taint were there already, or the node would need a second write.
        let (with_taint, then_wake_in) = decide_each(taint, node, memory, true, context);
        wake_in = sooner(wake_in, then_wake_in);
        for (rule, then) in rules.iter_mut().zip(with_taint) {
            if matches!(rule.decision, Decision::Skip(_)) {
                rule.decision = then.decision;
            }
        }
    }
    if !rules.iter().any(RuleDecision::will_hold) {
        // A rule that only keeps the taint from going must adopt it. Without a record, a change of the node's labels
        // would strand the taint.
        let is_let_go = present && rules.iter().any(|rule| matches!(rule.decision, Decision::Release(_)));
        let takes_over =
            |decision| decision == Decision::AwaitingRelease || (decision == Decision::Undecided && is_let_go);
        for rule in rules.iter_mut().filter(|rule| takes_over(rule.decision)) {
            rule.decision = Decision::Hold(Began::Adopted);
        }
    }
    let stays = |rule: &RuleDecision| {
        rule.will_hold() || matches!(rule.decision, Decision::Undecided | Decision::AwaitingRelease)
    };
    // A node can forge a record, so outside the managed prefixes a record alone lifts nothing.
    let lifts = |rule: &RuleDecision| {
        matches!(rule.decision, Decision::Release(_))
            && (syntax::is_managed_key(&taint.key) || rule.rule.is_some_and(|rule| rule.selects(node)))
    };
    let removing = present && !rules.iter().any(stays) && rules.iter().any(lifts);
    Outcome { rules, edit: adding.then_some(Edit::Add).or(removing.then_some(Edit::Remove)), wake_in }
}

fn decide_each<'a>(
    taint: &TaintId,
    node: &'a Node,
    memory: &Memory,
    tainted: bool,
    context: &Context<'a>,
) -> (Vec<RuleDecision<'a>>, Option<Duration>) {
    let mut rules = Vec::new();
    let mut wake_in = None;
    for rule in context.rules.iter().filter(|rule| taint_of(rule, node) == Some(taint)) {
        let timed = decision::decide(rule, node, memory, tainted, context);
        wake_in = sooner(wake_in, timed.wake_in);
        rules.push(RuleDecision {
            uid: &rule.uid,
            name: &rule.name,
            rule: Some(rule),
            record: rule.record_on(node),
            inherited: context.takeover.has_hold(rule, node) && node.has_taint(taint),
            decision: timed.decision,
        });
    }
    for (uid, record) in &node.records {
        if let Some(record) = record.as_ref().filter(|r| r.taint == *taint && context.rules.by_uid(uid).is_none()) {
            let decision = Decision::Release(ReleaseReason::Deleted);
            rules.push(RuleDecision {
                uid,
                name: &record.rule,
                rule: None,
                record: Some(record),
                inherited: false,
                decision,
            });
        }
    }
    (rules, wake_in)
}
