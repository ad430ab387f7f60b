//! One ledger for each rule: where each node stands with the rule, and who has a place in its budget.

mod all;

use std::{
    collections::{BTreeMap, BTreeSet},
    time::{Duration, Instant},
};

pub use all::Ledgers;

use crate::policy::{
    condemn::history::{self, History},
    node::Node,
    rule::{Claim, Group, Rule, Usage},
    status::{Standing, Tally},
    text::Text,
    time::Moment,
};

/// The API server gives up on a write after 34 s.
const LONGEST_DOUBT: Duration = Duration::from_secs(40);
/// The time for the read that ends a doubt.
const AFTER_DOUBT: Duration = Duration::from_secs(1);

/// A place is reserved for a node before its taint is written, and stays reserved for as long as that write could land.
pub struct Ledger {
    rule: Rule,
    tally: Tally,
    /// By the name of the node.
    places: BTreeMap<Text, Place>,
    /// The groups in which places may have to be given or taken back. The others are not looked at.
    changed_groups: BTreeSet<Group>,
    /// When the rule was first seen to be being deleted.
    deletion_seen: Option<Instant>,
    /// The last checks that nodes have failed. A node may be gone, or be tested again, before the next status is written.
    failed_checks: History,
}

/// A write that got no answer leaves its place in doubt. It can land only while the node is at the version that it was
/// made for, and only until the API server gives up on it. After that the node is read, to see whether it did land.
#[derive(PartialEq)]
enum Place {
    Reserved,
    InDoubt { version: u64, until: Instant },
    BeingChecked { version: u64 },
}

impl Place {
    fn in_doubt_until(&self, now: Instant) -> Option<Instant> {
        match self {
            Self::Reserved => None,
            Self::InDoubt { until, .. } => Some(*until),
            Self::BeingChecked { .. } => Some(now),
        }
    }
}

impl Ledger {
    fn new(rule: &Rule) -> Self {
        let (tally, (places, changed_groups)) = (Tally::taking_over(rule), Default::default());
        Self { rule: rule.clone(), tally, places, changed_groups, deletion_seen: None, failed_checks: None }
    }

    fn follow(&mut self, rule: &Rule, now: Instant) {
        if !self.rule.acts_like(rule) {
            (self.rule, self.tally, self.changed_groups) = (rule.clone(), Tally::default(), BTreeSet::new());
        }
        self.deletion_seen = rule.terminating.then(|| self.deletion_seen.unwrap_or(now));
    }

    pub fn tally(&self) -> &Tally {
        &self.tally
    }

    pub fn deletion_seen(&self) -> Option<Instant> {
        self.deletion_seen
    }

    pub fn note_failed_checks(&mut self, node: &Node, now: Moment) {
        for entry in history::failed_checks(&self.rule, node, now) {
            history::add(&mut self.failed_checks, entry);
        }
    }

    pub fn add_failed_checks_to(&self, stored: &mut History) {
        self.failed_checks.iter().flatten().for_each(|entry| history::add(stored, entry.clone()));
    }

    pub fn set_standing(&mut self, node: &Text, standing: Standing) {
        if self.rule.has_live_budget() {
            let old_and_new = [self.tally.get(node), Some(&standing)].into_iter().flatten();
            self.changed_groups.extend(old_and_new.map(|standing| standing.group.clone()));
        }
        self.tally.set(node, standing);
    }

    /// Takes back the places for which there is no room any more, unless their write may land. Returns their nodes.
    fn take_back_excess(&mut self, is_being_written: impl Fn(&Text) -> bool) -> Vec<Text> {
        if self.places.is_empty() {
            return Vec::new();
        }
        let mut excess = Vec::new();
        let usages = self.changed_groups.iter().filter_map(|group| Some((group, self.tally.usage(&self.rule, group)?)));
        for (group, usage) in usages {
            for (places, is_dead) in usage.places_to_take_back().each() {
                let is_alike = |node: &Standing| {
                    node.claim == Some(Claim::Reserved) && node.group == *group && node.is_dead == is_dead
                };
                let reserved = self.places.iter().rev().filter(|(_, place)| **place == Place::Reserved);
                let alike = reserved.map(|(node, _)| node).filter(|node| self.tally.get(node).is_some_and(is_alike));
                excess.extend(alike.filter(|node| !is_being_written(node)).take(places).cloned());
            }
        }
        excess.iter().for_each(|node| _ = self.places.remove(node));
        excess
    }

    /// Reserves each free place for the next node in line. Returns those nodes.
    fn give_places(&mut self) -> Vec<Text> {
        let next = self.tally.next_in_budget(&self.rule, self.changed_groups.iter());
        next.iter().for_each(|node| _ = self.places.entry(node.clone()).or_insert(Place::Reserved));
        // A group that is still over its budget is looked at again, for when its writes have ended.
        let is_over = |usage: Usage| usage.places_to_take_back().total() > 0;
        self.changed_groups.retain(|group| self.tally.usage(&self.rule, group).is_some_and(is_over));
        next
    }

    /// Frees the node's place, unless the rule's UID is among `needed` or the place is in doubt.
    pub fn free_place(&mut self, node: &Text, needed: &[Text]) {
        if !needed.contains(&self.rule.uid) && self.places.get(node) == Some(&Place::Reserved) {
            self.places.remove(node);
        }
    }

    /// Keeps the node's place after a write to this version of it got no answer.
    pub fn doubt_write(&mut self, node: &Node, now: Instant) {
        self.places.insert(node.name.clone(), Place::InDoubt { version: node.version, until: now + LONGEST_DOUBT });
    }

    /// A new version of the node ends its doubt. A doubt that has run out calls for a read of the node, because the watch
    /// may be lagging behind a write that did land. Returns the node's name in that case.
    pub fn review_doubt(&mut self, node: &Node, now: Instant) -> Option<Text> {
        let place = self.places.get_mut(&node.name)?;
        *place = match *place {
            Place::InDoubt { version, .. } | Place::BeingChecked { version } if version != node.version => {
                Place::Reserved
            }
            Place::InDoubt { version, until } if until <= now => Place::BeingChecked { version },
            _ => return None,
        };
        (*place != Place::Reserved).then(|| node.name.clone())
    }

    /// Ends a doubt even if the node could not be read, or a node that nothing can reach would keep its place for ever.
    pub fn note_checked(&mut self, node: &Text) {
        if let Some(place @ Place::BeingChecked { .. }) = self.places.get_mut(node) {
            *place = Place::Reserved;
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::policy::fixtures::{node, rule};

    fn claiming(claim: Claim, group: Group) -> Standing {
        Standing { is_matched: true, claim: Some(claim), group, ..Standing::default() }
    }

    /// A ledger with one place, which the node has.
    fn with_place() -> (Ledger, Node) {
        let (mut ledger, node) = (Ledger::new(&rule("r", json!({"disruptionBudget": 1}))), node("a", "a", Some(false)));
        for name in ["b", "a"] {
            ledger.set_standing(&name.into(), claiming(Claim::Waiting, Group::default()));
        }
        assert_eq!(ledger.give_places(), std::slice::from_ref(&node.name));
        ledger.set_standing(&node.name, claiming(Claim::Reserved, Group::default()));
        (ledger, node)
    }

    #[test]
    fn a_group_is_looked_at_only_once_it_has_changed() {
        let (mut ledger, node) = with_place();
        assert_eq!((ledger.give_places(), ledger.changed_groups.len()), (vec![], 0));
        ledger.free_place(&node.name, &[]);
        ledger.set_standing(&node.name, Standing::default());
        assert_eq!(ledger.give_places(), ["b".into()]);
    }

    #[test]
    fn a_place_in_doubt_is_freed_only_after_its_node_has_been_read() {
        let ((mut ledger, node), now) = (with_place(), Instant::now());
        let is_kept = |ledger: &mut Ledger| {
            ledger.free_place(&node.name, &[]);
            ledger.places.contains_key(&node.name)
        };
        ledger.doubt_write(&node, now);
        ledger.note_checked(&node.name);
        assert_eq!((ledger.review_doubt(&node, now + LONGEST_DOUBT / 2), is_kept(&mut ledger)), (None, true));
        assert_eq!(ledger.review_doubt(&node, now + LONGEST_DOUBT), Some(node.name.clone()));
        assert_eq!((ledger.review_doubt(&node, now + LONGEST_DOUBT), is_kept(&mut ledger)), (None, true));
        ledger.note_checked(&node.name);
        assert!(!is_kept(&mut ledger));
    }
}
