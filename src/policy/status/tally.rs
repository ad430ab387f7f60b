//! One rule's nodes, grouped by their standing.
//!
//! A fleet has many nodes but few different standings. So a count is a sum over a few groups, and a node that changes
//! just moves from one group to another.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::Arc,
};

use super::{NodeState, Standing};
use crate::policy::{
    plan::Context,
    rule::{Claim, Group, Places, Rule, Usage},
    text::Text,
};

#[derive(Debug, Default, PartialEq)]
pub struct Tally {
    nodes: HashMap<Arc<Standing>, BTreeSet<Text>>,
    /// These are read before each evaluation, so they are not summed anew. Their limits are not filled in.
    usages: BTreeMap<Group, Usage>,
}

impl Tally {
    /// Counts a whole fleet at once. The controller does not need to, because it keeps its tallies up to date.
    pub fn of<'a>(rule: &'a Rule, fleet: impl Iterator<Item = NodeState<'a>>, context: &Context<'a>) -> Self {
        let mut tally = Self::default();
        for state in fleet {
            tally.add(&state.node.name, Standing::of(rule, state, context).0);
        }
        tally
    }

    /// Returns the standing that the node now shares with its group, or `None` if the rule has nothing to do with it.
    pub fn add(&mut self, node: &Text, standing: Standing) -> Option<Arc<Standing>> {
        if standing == Standing::default() {
            return None;
        }
        let shared = self.nodes.get_key_value(&standing).map_or_else(|| Arc::new(standing), |(known, _)| known.clone());
        if self.nodes.entry(shared.clone()).or_default().insert(node.clone()) {
            self.change_usage(&shared, |count| *count += 1);
        }
        Some(shared)
    }

    pub fn remove(&mut self, node: &Text, standing: &Standing) {
        let Some(alike) = self.nodes.get_mut(standing) else { return };
        let was_counted = alike.remove(node);
        if alike.is_empty() {
            self.nodes.remove(standing);
        }
        if was_counted {
            self.change_usage(standing, |count| *count -= 1);
        }
    }

    fn change_usage(&mut self, standing: &Standing, change: fn(&mut usize)) {
        let usage = self.usages.entry(standing.group.clone()).or_default();
        standing.claim.into_iter().for_each(|claim| change(usage.claiming(claim, standing.is_dead)));
        if standing.is_matched {
            change(&mut usage.matched);
        }
        if *usage == Usage::default() {
            self.usages.remove(&standing.group);
        }
    }

    /// Each standing, with the number of nodes that have it.
    pub fn groups(&self) -> impl Iterator<Item = (&Standing, usize)> {
        self.nodes.iter().map(|(standing, nodes)| (&**standing, nodes.len()))
    }

    pub fn count(&self, is_wanted: impl Fn(&Standing) -> bool) -> usize {
        self.groups().filter(|(standing, _)| is_wanted(standing)).map(|(_, count)| count).sum()
    }

    /// The names of the first `limit` wanted nodes, in name order.
    pub fn first(&self, limit: usize, is_wanted: impl Fn(&Standing) -> bool) -> Vec<Text> {
        let groups = self.nodes.iter().filter(|(standing, _)| is_wanted(standing));
        let mut names: Vec<_> = groups.flat_map(|(_, nodes)| nodes.iter().take(limit)).cloned().collect();
        names.sort();
        names.truncate(limit);
        names
    }

    /// How the budget of each group is used, if the rule has a budget.
    pub fn usages(&self, rule: &Rule) -> impl Iterator<Item = (&Group, Usage)> + use<'_> {
        let budget = rule.valid().and_then(|spec| spec.budget);
        self.usages
            .iter()
            .filter_map(move |(group, usage)| Some((group, Usage { limit: budget?.limit(usage.matched), ..*usage })))
    }

    /// The nodes that will be left failing and untainted, in a tally in which no place is reserved.
    pub fn deferred(&self, rule: &Rule) -> Vec<Text> {
        let of_group = |(group, usage): (&Group, Usage)| {
            let Places { live, dead } = usage.about_to_be_held();
            let behind = |places, is_dead| self.in_line(usize::MAX, group, is_dead).into_iter().skip(places);
            behind(live, false).chain(behind(dead, true))
        };
        self.usages(rule).flat_map(of_group).collect()
    }

    /// The waiting nodes for which the rule's budget has a place, in name order.
    pub fn next_in_budget(&self, rule: &Rule) -> Vec<Text> {
        let mut next = Vec::new();
        for (group, usage) in self.usages(rule).filter(|_| rule.live().is_some()) {
            next.extend(
                usage.places_to_give().each().flat_map(|(places, is_dead)| self.in_line(places, group, is_dead)),
            );
        }
        next.sort();
        next
    }

    /// How many of the nodes that are about to get a place have no taint yet.
    pub fn about_to_be_tainted(&self, rule: &Rule) -> usize {
        let of_group = |(group, usage): (&Group, Usage)| {
            let tainted = |is_dead| self.count(|node| waits_in(node, group, is_dead) && node.is_tainted);
            usage
                .about_to_be_held()
                .each()
                .map(|(places, is_dead)| places.saturating_sub(tainted(is_dead)))
                .sum::<usize>()
        };
        self.usages(rule).map(of_group).sum()
    }

    /// The first nodes that wait for a place. Those that another rule has already tainted come first, because holding
    /// them takes no further node out of service. Those whose write has failed come last. Otherwise names decide.
    fn in_line(&self, limit: usize, group: &Group, is_dead: bool) -> Vec<Text> {
        let mut line = Vec::new();
        for turn in [(false, true), (false, false), (true, true), (true, false)] {
            let is_next = |node: &Standing| waits_in(node, group, is_dead) && (node.goes_last, node.is_tainted) == turn;
            line.extend(self.first(limit - line.len(), is_next));
        }
        line
    }
}

fn waits_in(node: &Standing, group: &Group, is_dead: bool) -> bool {
    node.claim == Some(Claim::Waiting) && node.group == *group && node.is_dead == is_dead
}
