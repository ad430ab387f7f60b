//! Giving out the places in each disruption budget.
//!
//! A place is reserved for a node before its taint is written, and stays reserved for as long as that write could
//! land. The counts come from the rule's tally, and the arithmetic from `policy::rule::Usage`.

use std::time::{Duration, Instant};

use super::{Effect, Fleet, Role, observe::Versions, queue::Lane};
use crate::policy::{
    node::{Began, Node},
    plan::{decision::Decision, plan_for},
    rule::{Claim, Rule, Usage},
    text::Text,
};

/// The API server gives up on a write after 34 s.
const LONGEST_DOUBT: Duration = Duration::from_secs(40);
/// The time for the read that ends a doubt.
const AFTER_DOUBT: Duration = Duration::from_secs(1);

/// A write that got no answer. It can land only while the node is at the version that it was made for.
pub struct Doubt {
    version: u64,
    /// When the write can no longer land. This is `None` after that, while the node is read to see whether it did.
    pub until: Option<Instant>,
}

impl Fleet {
    pub(super) fn share_budgets(&mut self) {
        let rules = self.view.rules.clone();
        for (position, rule) in rules.iter().enumerate().filter(|(_, rule)| rule.has_live_budget()) {
            let Some(tally) = self.work.tallies.get(position) else { continue };
            let mut excess = Vec::new();
            for (group, usage) in tally.usages(rule) {
                for (places, is_dead) in usage.places_to_take_back().each() {
                    let reserved = tally.first(usize::MAX, |node| {
                        node.claim == Some(Claim::Reserved) && node.group == *group && node.is_dead == is_dead
                    });
                    let unused = reserved.into_iter().rev().filter(|name| !self.has_write_that_may_land(name));
                    excess.extend(unused.take(places));
                }
            }
            excess.iter().for_each(|name| self.take_back(name, rule));
            if self.knows_what_is_spent() {
                let next = self.work.tallies.get(position).map(|tally| tally.next_in_budget(rule));
                next.iter().flatten().for_each(|name| self.reserve(name, rule));
            }
        }
    }

    fn knows_what_is_spent(&mut self) -> bool {
        let Role::Leader { alone_since } = self.role else { return false };
        // A watch can lag, so only a list shows for certain what the last leader spent.
        self.catch_up_with(alone_since);
        // A hold that lands for a rule which is gone can pass to a new rule of the same name.
        let is_gone = |uid| self.view.rules.by_uid(uid).is_none();
        let mut landing =
            self.work.writes.keys().chain(self.work.doubts.keys()).filter_map(|name| self.nodes.get(name));
        self.nodes.listed_since >= Some(alone_since)
            && !landing.any(|entry| entry.memory.reservations.iter().any(is_gone))
    }

    fn reserve(&mut self, name: &Text, rule: &Rule) {
        let Some(entry) = self.nodes.get_mut(name) else { return };
        entry.memory.reservations.push(rule.uid.clone());
        self.changed(name, if self.work.retries.is_failing(name) { Lane::Retry } else { Lane::Changed });
    }

    fn take_back(&mut self, name: &Text, rule: &Rule) {
        let Some(entry) = self.nodes.get_mut(name) else { return };
        entry.memory.reservations.retain(|uid| *uid != rule.uid);
        self.recount(name);
    }

    /// Frees each place of the node that has turned into a hold, that it no longer needs, or that it has failed to use.
    pub(super) fn give_up_unused_places(&mut self, name: &Text) {
        let Some(entry) = self.nodes.get(name).filter(|entry| !entry.memory.reservations.is_empty()) else { return };
        if let Some(doubt) = self.work.doubts.get_mut(name) {
            if doubt.version != entry.node.version {
                self.work.doubts.remove(name);
            } else if doubt.until.take_if(|until| *until <= self.now.instant).is_some() {
                // The watch may be lagging behind a write that did land.
                self.effects.push(Effect::CheckNode(name.clone()));
            }
        }
        if self.has_write_that_may_land(name) {
            return;
        }
        let context = self.view.context(self.now);
        let would_use = |rule: &Rule| {
            let decision = plan_for(rule, &entry.node, &entry.memory, &context).decision;
            let has_landed = rule.valid().is_some_and(|spec| context.rules.is_unclaimed(&spec.taint, &entry.node));
            let gives_way = self.work.retries.has_failed(name, rule) && entry.memory.is_backing_off && !has_landed;
            rule.has_live_budget() && decision == Decision::Hold(Began::InService) && !gives_way
        };
        let reservations = entry.memory.reservations.iter();
        let kept = reservations.filter(|uid| context.rules.by_uid(uid).is_some_and(would_use)).cloned().collect();
        if let Some(entry) = self.nodes.get_mut(name) {
            entry.memory.reservations = kept;
        }
    }

    /// Keeps the node's places reserved after a write to this version of it got no answer.
    pub(super) fn doubt_write(&mut self, name: &Text, version: u64) {
        if self.nodes.get(name).is_some_and(|entry| !entry.memory.reservations.is_empty()) {
            let doubt = Doubt { version, until: Some(self.now.instant + LONGEST_DOUBT) };
            self.work.doubts.insert(name.clone(), doubt);
        }
    }

    /// Ends a doubt even if the node could not be read, or a node that nothing can reach would keep its place for ever.
    pub(super) fn node_checked(&mut self, name: &Text, node: Option<Node>) {
        node.into_iter().for_each(|node| self.node_returned(node, Versions::MayBeSkipped));
        if self.work.doubts.get(name).is_some_and(|doubt| doubt.until.is_none()) {
            self.work.doubts.remove(name);
            self.recount(name);
        }
    }

    /// Each retry that gets no answer would renew the doubt, and keep the place for ever. So while other nodes wait for
    /// that place, the retry waits until the place has been given up.
    pub(super) fn let_doubt_run_out(&mut self, name: &Text) {
        let Some((doubt, entry)) = self.work.doubts.get(name).zip(self.nodes.get(name)) else { return };
        let is_wanted = self.has_place_in(&entry.node, Usage::has_waiting_nodes);
        if let Some(until) = doubt.until.filter(|_| is_wanted) {
            self.work.retries.postpone(name, until + AFTER_DOUBT);
        }
    }

    /// A place that is in doubt cannot be taken back, but once the room for it has gone, no new write may use it.
    /// If that is so for this node, this is when the doubt will have run out.
    pub(super) fn may_not_write_until(&self, name: &Text) -> Option<Instant> {
        let (doubt, node) = (self.work.doubts.get(name)?, &self.nodes.get(name)?.node);
        let is_over = |usage: &Usage| usage.places_to_take_back().each().any(|(_, is_dead)| is_dead == node.is_dead());
        self.has_place_in(node, is_over).then(|| doubt.until.unwrap_or(self.now.instant) + AFTER_DOUBT)
    }

    /// Whether the node has a place reserved in a budget of which this is true.
    fn has_place_in(&self, node: &Node, is_true: impl Fn(&Usage) -> bool) -> bool {
        let reservations = self.nodes.get(&node.name).map_or(&[][..], |entry| &entry.memory.reservations);
        self.tallies().filter(|(rule, _)| reservations.contains(&rule.uid)).any(|(rule, tally)| {
            let own = rule.valid().and_then(|spec| spec.group_of(node));
            tally.usages(rule).any(|(group, usage)| *group == own && is_true(&usage))
        })
    }

    fn has_write_that_may_land(&self, name: &Text) -> bool {
        self.work.writes.contains_key(name) || self.work.doubts.contains_key(name)
    }
}
