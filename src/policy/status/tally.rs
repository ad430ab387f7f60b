//! One rule's nodes, each with its standing, and the sums of those.
//!
//! A fleet has many nodes but few different standings. So nodes that are alike share one, and a count is a sum over a few.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::Arc,
};

use super::{Circles, NodeState, Standing};
use crate::policy::{
    plan::Context,
    rule::{Claim, Group, Rule, Shares, Usage},
    text::Text,
};

/// A node that has nothing to do with the rule is not in it.
#[derive(Debug, Default, PartialEq)]
pub struct Tally {
    nodes: BTreeMap<Text, Arc<Standing>>,
    counts: HashMap<Arc<Standing>, usize>,
    budgets: BTreeMap<Group, GroupTally>,
    /// How many nodes the last leader had deferred, and this one has yet to judge. It must count `holdAfter` from the start.
    deferred_earlier: usize,
}

/// The claims on one group's budget. These are read before each evaluation, so they are not summed anew.
#[derive(Debug, Default, PartialEq)]
struct GroupTally {
    /// Its limit is not filled in.
    usage: Usage,
    waiting_live: BTreeSet<Turn>,
    waiting_dead: BTreeSet<Turn>,
}

/// The order in which nodes get a place. Those whose write has failed come last. Those that another rule has already
/// tainted come first, because holding them takes no further node out of service. Otherwise names decide.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Turn {
    goes_last: bool,
    is_untainted: bool,
    name: Text,
}

impl Tally {
    /// Counts a whole fleet at once. The controller does not need to, because it keeps its tallies up to date.
    pub fn of<'a>(rule: &'a Rule, fleet: impl Iterator<Item = NodeState<'a>>, context: &Context<'a>) -> Self {
        let (mut tally, circles) = (Self::default(), Circles::find(context));
        for state in fleet {
            tally.set(&state.node.name, Standing::of(rule, state, &circles, context).0);
        }
        tally
    }

    /// An empty tally for a new leader.
    pub fn taking_over(rule: &Rule) -> Self {
        Self { deferred_earlier: rule.deferred_in_status, ..Self::default() }
    }

    pub fn get(&self, node: &Text) -> Option<&Standing> {
        self.nodes.get(node).map(|standing| &**standing)
    }

    /// Replaces the node's standing. The default one takes the node out.
    pub fn set(&mut self, node: &Text, standing: Standing) {
        if let Some(old) = self.nodes.remove(node) {
            self.adjust(node, &old, |count| *count -= 1, |line, turn| line.remove(&turn));
            if self.deferred_earlier > 0 && !standing.may_need_place {
                self.deferred_earlier = self.deferred_earlier.min(self.count(|other| other.may_need_place));
            }
        }
        if standing != Standing::default() {
            let shared =
                self.counts.get_key_value(&standing).map_or_else(|| Arc::new(standing), |(known, _)| known.clone());
            self.adjust(node, &shared, |count| *count += 1, BTreeSet::insert);
            self.nodes.insert(node.clone(), shared);
        }
    }

    /// Adds the node to each sum and line that it belongs in, or takes it out of them.
    fn adjust(
        &mut self,
        node: &Text,
        standing: &Arc<Standing>,
        count: fn(&mut usize),
        line: fn(&mut BTreeSet<Turn>, Turn) -> bool,
    ) {
        let alike = self.counts.entry(standing.clone()).or_default();
        count(alike);
        if *alike == 0 {
            self.counts.remove(standing);
        }
        let group = self.budgets.entry(standing.group.clone()).or_default();
        if let Some(claim) = standing.claim {
            count(group.usage.claiming(claim, standing.is_dead));
        }
        if standing.is_matched {
            count(&mut group.usage.matched);
        }
        if standing.claim == Some(Claim::Waiting) {
            let turn = Turn { goes_last: standing.goes_last, is_untainted: !standing.is_tainted, name: node.clone() };
            line(if standing.is_dead { &mut group.waiting_dead } else { &mut group.waiting_live }, turn);
        }
        if group.usage == Usage::default() {
            self.budgets.remove(&standing.group);
        }
    }

    /// Each standing, with the number of nodes that have it.
    pub fn groups(&self) -> impl Iterator<Item = (&Standing, usize)> {
        self.counts.iter().map(|(standing, count)| (&**standing, *count))
    }

    pub fn count(&self, is_wanted: impl Fn(&Standing) -> bool) -> usize {
        self.groups().filter(|(standing, _)| is_wanted(standing)).map(|(_, count)| count).sum()
    }

    /// The names of the first `limit` wanted nodes, in name order.
    pub fn first(&self, limit: usize, is_wanted: impl Fn(&Standing) -> bool) -> Vec<Text> {
        let wanted = self.nodes.iter().filter(|(_, standing)| is_wanted(standing));
        wanted.take(limit.min(self.count(&is_wanted))).map(|(name, _)| name.clone()).collect()
    }

    /// How the group's budget is used, if the rule has a budget.
    pub fn usage(&self, rule: &Rule, group: &Group) -> Option<Usage> {
        let usage = self.budgets.get(group)?.usage;
        Some(Usage { limit: rule.valid()?.budget?.limit(usage.matched), ..usage })
    }

    pub fn usages<'a>(&'a self, rule: &'a Rule) -> impl Iterator<Item = (&'a Group, Usage)> {
        self.budgets.keys().filter_map(|group| Some((group, self.usage(rule, group)?)))
    }

    /// The usages to report. Nodes that the last leader had deferred still count as waiting while their budget is full, so
    /// that a restart gives no false all-clear. No place is ever given on that account.
    pub fn reported_usages<'a>(&'a self, rule: &'a Rule) -> impl Iterator<Item = (&'a Group, Usage)> {
        let mut left = self.deferred_earlier;
        self.usages(rule).map(move |(group, mut usage)| {
            if left > 0 && usage.live.spent + usage.dead.spent >= usage.limit {
                let unjudged = self.count(|standing| standing.may_need_place && standing.group == *group).min(left);
                // A dead node waits whenever the budget is full, whoever fills it.
                usage.dead.waiting += unjudged;
                left -= unjudged;
            }
            (group, usage)
        })
    }

    /// The nodes that will be left failing and untainted, in a tally in which no place is reserved.
    pub fn deferred(&self, rule: &Rule) -> Vec<Text> {
        let of_group = |(group, usage): (&Group, Usage)| {
            let (Shares { live, dead }, tally) = (usage.about_to_be_held(), self.budgets.get(group)?);
            Some(tally.waiting_live.iter().skip(live).chain(tally.waiting_dead.iter().skip(dead)))
        };
        let over_budget = self.usages(rule).filter_map(of_group).flatten().map(|turn| turn.name.clone());
        over_budget.chain(self.first(usize::MAX, |standing| standing.is_spared_eviction)).collect()
    }

    /// The waiting nodes in these groups for which the rule's budget has a place, in name order.
    pub fn next_in_budget<'a>(&self, rule: &Rule, groups: impl Iterator<Item = &'a Group>) -> Vec<Text> {
        let of_group = |group| {
            let (Shares { live, dead }, tally) = (self.usage(rule, group)?.places_to_give(), self.budgets.get(group)?);
            Some(tally.waiting_live.iter().take(live).chain(tally.waiting_dead.iter().take(dead)))
        };
        if rule.live().is_none() {
            return Vec::new();
        }
        let turns = groups.filter_map(of_group).flatten();
        let mut next: Vec<_> = turns.map(|turn| turn.name.clone()).collect();
        next.sort();
        next
    }

    /// How many of the nodes that are about to get a place have no taint yet.
    pub fn about_to_be_tainted(&self, rule: &Rule) -> usize {
        let untainted =
            |line: &BTreeSet<Turn>, places| line.iter().take(places).filter(|turn| turn.is_untainted).count();
        let of_group = |(group, usage): (&Group, Usage)| {
            let (Shares { live, dead }, tally) = (usage.about_to_be_held(), self.budgets.get(group)?);
            Some(untainted(&tally.waiting_live, live) + untainted(&tally.waiting_dead, dead))
        };
        self.usages(rule).filter_map(of_group).sum()
    }
}
