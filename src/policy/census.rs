//! Counting the fleet for one rule. Status, metrics and the plugin all report these counts.

use std::{collections::BTreeMap, time::Duration};

use super::{
    Outlook, World, budget,
    memory::Memory,
    moment::Moment,
    node::{Node, Taint},
    record::Began,
    requirement::Verdict,
    rule::{Rule, RuleSet},
    sharing::{self, Edit},
    stance::{Reprieve, Stance, time_left},
    text::Text,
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
pub struct Member<'a> {
    pub node: &'a Node,
    pub memory: &'a Memory,
    pub failures: &'a [Failure],
}

impl<'a> Member<'a> {
    pub fn failure(&self, rule: &Rule) -> Option<&'a Failure> {
        self.failures.iter().find(|failure| failure.rule_uid == rule.uid)
    }
}

#[derive(Debug, Default)]
pub struct Census {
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

impl Census {
    pub fn take<'a>(rule: &'a Rule, members: impl Iterator<Item = Member<'a>>, world: &World<'a>) -> Self {
        let dry_run = rule.valid().is_some_and(|terms| terms.dry_run);
        let world = &World { outlook: if dry_run { Outlook::Enforcing(&rule.uid) } else { world.outlook }, ..*world };
        let mut census = Self::default();
        let (mut spent, mut waiting) = (0, 0);
        for member @ Member { node, memory, .. } in members {
            let held = census.count_hold(rule, node, world);
            census.summary.failed += usize::from(member.failure(rule).is_some());
            let Some(terms) = rule.valid() else { continue };
            let matched = terms.selector.matches(node);
            if matched {
                census.summary.matched += 1;
                census.summary.released += usize::from(!held);
                census.summary.exempt += usize::from(node.is_exempt_from(&rule.name));
                census.tainted += usize::from(node.has_taint(&terms.taint));
                census.lacking += usize::from(terms.findings(node, world).any(|(_, f)| f.found.is_absent()));
            }
            if (matched || held) && (dry_run || terms.budget.is_some()) {
                let outcome = sharing::decide(&terms.taint, node, memory, world);
                match outcome.stance_of(rule) {
                    Stance::Release(_) => census.to_remove += usize::from(outcome.edit == Some(Edit::Remove)),
                    Stance::Spare(Reprieve::Budget) => waiting += 1,
                    Stance::Hold(Began::InService) if terms.budget.is_some() => waiting += 1,
                    Stance::Hold(Began::Joining | Began::InService) => census.to_add += 1,
                    _ => spent += usize::from(held && budget::costs_budget(rule, node, memory)),
                }
            }
        }
        // Nodes that fit are about to be held, so they never show as deferred on their way there.
        let budget = rule.valid().and_then(|terms| terms.budget);
        let room = budget.map_or(0, |budget| budget.limit(census.summary.matched).saturating_sub(spent));
        census.to_add += waiting.min(room);
        census.summary.deferred = waiting.saturating_sub(room);
        census
    }

    fn count_hold(&mut self, rule: &Rule, node: &Node, world: &World) -> bool {
        let Some(record) = rule.hold_on(node) else { return false };
        self.summary.held += 1;
        self.summary.timed_out += usize::from(time_left(rule, node, world) == Some(Duration::ZERO));
        self.oldest_hold = self.oldest_hold.max(world.now.since(node.held_since(record)));
        for (requirement, finding) in rule.valid().into_iter().flat_map(|terms| terms.findings(node, world)) {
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
