//! One rule's nodes, grouped by their standing.
//!
//! A fleet has many nodes but few different standings. So a count is a sum over a few groups, and a node that changes
//! just moves from one group to another.

use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
};

use super::{NodeState, Standing};
use crate::policy::{
    plan::Context,
    rule::{Claim, Rule, Usage},
    text::Text,
};

#[derive(Debug, Default, PartialEq)]
pub struct Tally(HashMap<Arc<Standing>, BTreeSet<Text>>);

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
        let shared = self.0.get_key_value(&standing).map_or_else(|| Arc::new(standing), |(known, _)| known.clone());
        self.0.entry(shared.clone()).or_default().insert(node.clone());
        Some(shared)
    }

    pub fn remove(&mut self, node: &Text, standing: &Standing) {
        if self.0.get_mut(standing).is_some_and(|group| group.remove(node) && group.is_empty()) {
            self.0.remove(standing);
        }
    }

    /// Each standing, with the number of nodes that have it.
    pub fn groups(&self) -> impl Iterator<Item = (&Standing, usize)> {
        self.0.iter().map(|(standing, nodes)| (&**standing, nodes.len()))
    }

    pub fn count(&self, is_wanted: impl Fn(&Standing) -> bool) -> usize {
        self.groups().filter(|(standing, _)| is_wanted(standing)).map(|(_, count)| count).sum()
    }

    /// The names of the first `limit` wanted nodes, in name order.
    pub fn first(&self, limit: usize, is_wanted: impl Fn(&Standing) -> bool) -> Vec<Text> {
        let groups = self.0.iter().filter(|(standing, _)| is_wanted(standing));
        let mut names: Vec<_> = groups.flat_map(|(_, nodes)| nodes.iter().take(limit)).cloned().collect();
        names.sort();
        names.truncate(limit);
        names
    }

    /// How the rule's budget is used, if it has one.
    pub fn usage(&self, rule: &Rule) -> Option<Usage> {
        let claiming = |claim| self.count(|standing| standing.claim == Some(claim));
        Some(Usage {
            limit: rule.valid()?.budget?.limit(self.count(|standing| standing.is_matched)),
            waiting: claiming(Claim::Waiting),
            reserved: claiming(Claim::Reserved),
            spent: claiming(Claim::Spent),
            returning: claiming(Claim::Returning),
        })
    }

    /// The waiting nodes for which the rule's budget has a place. Places go in name order, except that a node
    /// whose write has failed comes after those that have not been tried.
    pub fn next_in_budget(&self, rule: &Rule) -> Vec<Text> {
        let places = rule.live().and(self.usage(rule)).map_or(0, |usage| usage.places_to_give());
        let waiting = |places, goes_last| {
            self.first(places, |standing| standing.claim == Some(Claim::Waiting) && standing.goes_last == goes_last)
        };
        let mut next = waiting(places, false);
        next.extend(waiting(places - next.len(), true));
        next.sort();
        next
    }
}
