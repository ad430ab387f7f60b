//! Counting the fleet for one rule. Status, metrics and the plugin all report these counts.

use std::{collections::BTreeMap, time::Duration};

use super::{
    Context, Forecast, budget,
    decision::{Decision, SkipReason, time_left},
    memory::Memory,
    node::{Node, Taint},
    record::Began,
    requirement::Verdict,
    rule::{Rule, RuleSet},
    sharing::{self, Edit},
    text::Text,
    time::Moment,
};
use crate::api::{Summary, syntax};

/// A rule's part of a write that the API server did not take.
#[derive(Clone, Debug, PartialEq)]
pub struct Failure {
    pub rule_uid: Text,
    pub reason: &'static str,
    pub message: Text,
    pub since: Moment,
}

/// A node, and what the process knows about it.
#[derive(Clone, Copy)]
pub struct NodeState<'a> {
    pub node: &'a Node,
    pub memory: &'a Memory,
    pub failures: &'a [Failure],
}

impl<'a> NodeState<'a> {
    pub fn failure(&self, rule: &Rule) -> Option<&'a Failure> {
        self.failures.iter().find(|failure| failure.rule_uid == rule.uid)
    }
}

#[derive(Debug, Default)]
pub struct Counts {
    /// `omitted` is left to whoever makes the lists.
    pub summary: Summary,
    /// Matched nodes that carry the taint, whoever holds them.
    pub tainted: usize,
    /// Held nodes by unmet requirement and by what was found in its place.
    pub blockers: BTreeMap<(Text, &'static str), usize>,
    pub oldest_hold: Duration,
    /// Matched nodes that lack a required condition.
    pub lacking: usize,
    /// For a dry run, the taints that enforcing the rule would add and remove.
    pub to_add: usize,
    pub to_remove: usize,
}

impl Counts {
    pub fn take<'a>(rule: &'a Rule, members: impl Iterator<Item = NodeState<'a>>, context: &Context<'a>) -> Self {
        let dry_run = rule.valid().is_some_and(|spec| spec.dry_run);
        let context =
            &Context { forecast: if dry_run { Forecast::Enforcing(&rule.uid) } else { context.forecast }, ..*context };
        let mut counts = Self::default();
        let (mut spent, mut waiting) = (0, 0);
        for member @ NodeState { node, memory, .. } in members {
            let held = counts.count_hold(rule, node, context);
            counts.summary.failed += usize::from(member.failure(rule).is_some());
            let Some(spec) = rule.valid() else { continue };
            let matched = spec.selector.matches(node);
            if matched {
                counts.summary.matched += 1;
                counts.summary.released += usize::from(!held);
                counts.summary.exempt += usize::from(node.is_exempt_from(&rule.name));
                counts.tainted += usize::from(node.has_taint(&spec.taint));
                counts.lacking += usize::from(spec.findings(node, context).any(|(_, f)| f.found.is_absent()));
            }
            if (matched || held) && (dry_run || spec.budget.is_some()) {
                let outcome = sharing::decide(&spec.taint, node, memory, context);
                match outcome.decision_of(rule) {
                    Decision::Release(_) => counts.to_remove += usize::from(outcome.edit == Some(Edit::Remove)),
                    Decision::Skip(SkipReason::Budget) => waiting += 1,
                    Decision::Hold(Began::InService) if spec.budget.is_some() => waiting += 1,
                    Decision::Hold(Began::Joining | Began::InService) => counts.to_add += 1,
                    _ => spent += usize::from(held && budget::costs_budget(rule, node, memory)),
                }
            }
        }
        // Nodes that fit are about to be held, so they never show as deferred on their way there.
        let budget = rule.valid().and_then(|spec| spec.budget);
        let room = budget.map_or(0, |budget| budget.limit(counts.summary.matched).saturating_sub(spent));
        counts.to_add += waiting.min(room);
        counts.summary.deferred = waiting.saturating_sub(room);
        counts
    }

    fn count_hold(&mut self, rule: &Rule, node: &Node, context: &Context) -> bool {
        let Some(record) = rule.hold_on(node) else { return false };
        self.summary.held += 1;
        self.summary.timed_out += usize::from(time_left(rule, node, context) == Some(Duration::ZERO));
        self.oldest_hold = self.oldest_hold.max(context.now.since(node.held_since(record)));
        for (requirement, finding) in rule.valid().into_iter().flat_map(|spec| spec.findings(node, context)) {
            if finding.verdict != Verdict::Met {
                *self.blockers.entry((requirement.name.clone(), finding.found.describe())).or_default() += 1;
            }
        }
        true
    }

    /// The commonest first: how many nodes, the requirement, and what was found.
    pub fn top_blockers(&self) -> Vec<(usize, &Text, &'static str)> {
        let mut top: Vec<_> = self.blockers.iter().map(|((name, found), count)| (*count, name, *found)).collect();
        top.sort_by_key(|(count, ..)| std::cmp::Reverse(*count));
        top
    }
}

/// Taints under a managed prefix that no rule holds or selects, and that nothing will therefore lift.
pub fn unowned_taints<'a>(node: &'a Node, rules: &'a RuleSet) -> impl Iterator<Item = &'a Taint> {
    let owns = |rule: &Rule, taint: &Taint| {
        sharing::taint_of(rule, node).is_some_and(|id| taint.is(id))
            && (rule.record_on(node).is_some() || rule.selects(node))
    };
    node.taints.iter().filter(move |taint| syntax::is_managed_key(&taint.key) && !rules.iter().any(|r| owns(r, taint)))
}
