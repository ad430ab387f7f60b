//! The ledgers of all rules, kept in step with the rules.

use std::{collections::BTreeMap, time::Instant};

use super::{AFTER_DOUBT, Ledger, Place};
use crate::{
    fleet::timers::Later,
    policy::{
        node::Node,
        plan::Places,
        rule::{Rule, RuleSet, Usage},
        status::{Standing, Tally},
        text::Text,
    },
};

#[derive(Default)]
pub struct Ledgers {
    /// By the rule's UID.
    current: BTreeMap<Text, Ledger>,
    /// The ledgers of rules that are gone, for as long as a write for one of their places may land.
    retired: Vec<Ledger>,
}

impl Places for Ledgers {
    fn is_reserved(&self, rule: &Rule, node: &Node) -> bool {
        self.get(rule).is_some_and(|ledger| ledger.places.contains_key(&node.name))
    }
}

impl Ledgers {
    pub fn get(&self, rule: &Rule) -> Option<&Ledger> {
        self.current.get(&rule.uid)
    }

    pub fn get_mut(&mut self, rule: &Rule) -> Option<&mut Ledger> {
        self.current.get_mut(&rule.uid)
    }

    /// The node's places, each with its ledger. Mostly it has none.
    fn places<'a>(&'a self, node: &'a Text) -> impl Iterator<Item = (&'a Ledger, &'a Place)> {
        self.current.values().chain(&self.retired).filter_map(|ledger| Some((ledger, ledger.places.get(node)?)))
    }

    /// The ledgers in which this node has a place.
    pub fn with_place_for<'a>(&'a mut self, node: &'a Text) -> impl Iterator<Item = &'a mut Ledger> {
        self.current.values_mut().chain(&mut self.retired).filter(|ledger| ledger.places.contains_key(node))
    }

    /// Empties the tally of each rule that has been edited. The nodes must be counted again for those, and for new rules.
    pub fn follow(&mut self, rules: &RuleSet, now: Instant) {
        let gone = self.current.extract_if(.., |uid, _| rules.by_uid(uid).is_none());
        self.retired.extend(gone.map(|(_, gone)| Ledger { tally: Tally::default(), ..gone }));
        for rule in rules.iter() {
            self.current.entry(rule.uid.clone()).or_insert_with(|| Ledger::new(rule)).follow(rule, now);
        }
    }

    /// Returns the nodes that have lost a place.
    pub fn take_back_excess(&mut self, is_being_written: impl Fn(&Text) -> bool) -> Vec<Text> {
        self.current.values_mut().flat_map(|ledger| ledger.take_back_excess(&is_being_written)).collect()
    }

    /// Returns the nodes that have got a place. None is given while a hold may still land for a rule that is gone, because
    /// that hold can pass to a new rule of the same name.
    pub fn give_places(&mut self) -> Vec<Text> {
        self.retired.retain(|ledger| !ledger.places.is_empty());
        if !self.retired.is_empty() {
            return Vec::new();
        }
        self.current.values_mut().flat_map(Ledger::give_places).collect()
    }

    /// When the first of the node's doubts runs out.
    pub fn wake_at(&self, node: &Text, now: Instant) -> Option<Later> {
        self.places(node).filter_map(|(_, place)| Later::at(place.in_doubt_until(now)?, now)).min()
    }

    /// When the node's doubts will be over, in the budgets for which the test is true of the node's group.
    fn doubts_end(&self, node: &Node, now: Instant, test: impl Fn(Usage) -> bool) -> Option<Instant> {
        let usage = |ledger: &Ledger| ledger.tally.usage(&ledger.rule, &ledger.rule.valid()?.group_of(node));
        let places = self.places(&node.name).filter(|(ledger, _)| usage(ledger).is_some_and(&test));
        places.filter_map(|(_, place)| place.in_doubt_until(now)).max().map(|until| until + AFTER_DOUBT)
    }

    /// Each retry that gets no answer would renew the doubt, and keep the place for ever. So while other nodes wait for
    /// that place, the retry waits until this instant, when the place has been given up.
    pub fn retry_not_before(&self, node: &Node, now: Instant) -> Option<Instant> {
        self.doubts_end(node, now, |usage| usage.has_waiting_nodes())
    }

    /// A place that is in doubt cannot be taken back, but once the room for it has gone, no new write may use it. If that
    /// is so for this node, it may not be written until this instant.
    pub fn write_not_before(&self, node: &Node, now: Instant) -> Option<Instant> {
        self.doubts_end(node, now, |usage| {
            usage.places_to_take_back().each().any(|(_, is_dead)| is_dead == node.is_dead())
        })
    }

    /// Takes out a node that is gone. Returns the names of the rules that had counted it.
    pub fn remove(&mut self, node: &Text) -> Vec<Text> {
        self.with_place_for(node).for_each(|ledger| _ = ledger.places.remove(node));
        let counting = self.current.values_mut().filter(|ledger| ledger.tally.get(node).is_some());
        let mut names = Vec::new();
        for ledger in counting {
            ledger.set_standing(node, Standing::default());
            names.push(ledger.rule.name.clone());
        }
        names
    }
}
