//! Keeping each rule's tally up to date as nodes change, so that neither a status nor a budget needs a scan.

use std::time::Duration;

use super::{Effect, Fleet, Timer, nodes::Entry, queue::Lane};
use crate::policy::{
    node::Node,
    plan::{change::TaintChange, decision::ReleaseReason},
    status::{NodeState, Standing, Tally},
    text::Text,
    time::sooner,
    waits,
};

/// News for the rules is gathered for this long, so that a burst of changes costs each rule one reconcile.
const GATHER: Duration = Duration::from_millis(200);

impl Fleet {
    /// Works out again where the node stands with each rule, and sets its timer. This follows everything that can
    /// change a standing. It makes no request, which is why a heartbeat costs none unless it calls for a write.
    pub(super) fn recount(&mut self, name: &Text) {
        let Some(entry) = self.nodes.get_mut(name) else { return };
        entry.memory.track(&entry.node, &self.view.context(self.now));
        entry.memory.is_backing_off = self.work.retries.backs_off_until(name, self.now.instant).is_some();
        let must_wait =
            entry.memory.is_backing_off || self.work.contests.held_back_until(name, self.now.instant).is_some();
        if !self.leads() {
            return;
        }
        self.give_up_unused_places(name);
        let (needs_evaluation, changes_in) = self.update_standings(name);
        self.set_node_timer(name, changes_in);
        if needs_evaluation && !self.work.queue.has(name) && !must_wait {
            self.changed(name, Lane::Changed);
        }
    }

    /// Returns whether the node needs an evaluation, and how long until time alone could change one of its standings.
    fn update_standings(&mut self, name: &Text) -> (bool, Option<Duration>) {
        let (mut needs_evaluation, mut changes_in) = (false, None);
        let Some(Entry { node, memory, standings, .. }) = self.nodes.get_mut(name) else { return (false, None) };
        if standings.len() != self.work.tallies.len() {
            *standings = vec![None; self.work.tallies.len()].into();
        }
        let state = NodeState { node, memory, failures: self.work.retries.failures(name) };
        let (context, unrelated) = (self.view.context(self.now), Standing::default());
        for ((rule, tally), shared) in context.rules.iter().zip(&mut self.work.tallies).zip(standings) {
            let (old, (new, wait)) = (shared.as_deref().unwrap_or(&unrelated), Standing::of(rule, state, &context));
            needs_evaluation |= new.has_work || (new.is_timed_out && !old.is_timed_out);
            changes_in = sooner(changes_in, wait);
            if new != *old {
                let decisive = rule.valid().map(|spec| waits::newly_decisive(spec, old, &new)).unwrap_or_default();
                if !decisive.is_empty() {
                    self.work.decisive.entry(name.clone()).or_default().insert(rule.uid.clone(), decisive);
                }
                tally.remove(name, old);
                *shared = tally.add(name, new);
                self.work.rules_with_news.insert(rule.name.clone());
            }
        }
        (needs_evaluation, changes_in)
    }

    /// For each hold that these changes end as met, the rule's UID and the requirement that came last.
    pub(super) fn take_last_requirements(&mut self, before: &Node, changes: &[TaintChange]) -> Vec<(Text, Text)> {
        let (mut seen, context) =
            (self.work.decisive.remove(&before.name).unwrap_or_default(), self.view.context(self.now));
        let ended = changes.iter().flat_map(|change| &change.rules).filter(|change| change.ends_hold.is_some());
        let last = ended.filter_map(|change| {
            let seen = seen.remove(&change.uid).unwrap_or_default();
            let rule = context.rules.by_uid(&change.uid).filter(|_| change.ends_hold == Some(ReleaseReason::Met))?;
            Some((rule.uid.clone(), waits::came_last(rule, before, &seen, &context)?))
        });
        let last = last.collect();
        self.work.decisive.extend((!seen.is_empty()).then(|| (before.name.clone(), seen)));
        last
    }

    /// Takes a node that is gone out of the tallies.
    pub(super) fn uncount(&mut self, entry: &Entry) {
        for ((rule, tally), standing) in self.view.rules.iter().zip(&mut self.work.tallies).zip(&entry.standings) {
            if let Some(standing) = standing {
                tally.remove(&entry.node.name, standing);
                self.work.rules_with_news.insert(rule.name.clone());
            }
        }
    }

    /// Starts an empty tally for each rule. Every node must be counted again after this.
    pub(super) fn clear_tallies(&mut self) {
        self.work.tallies = self.view.rules.iter().map(|_| Tally::default()).collect();
        self.nodes.iter_mut().for_each(|entry| entry.standings.fill(None));
        self.work.decisive.clear();
    }

    pub(super) fn announce_all_rules(&mut self) {
        if self.leads() {
            self.work.rules_with_news.extend(self.view.rules.iter().map(|rule| rule.name.clone()));
        }
    }

    pub(super) fn set_news_timer(&mut self) {
        if !self.work.rules_with_news.is_empty() && !self.deadlines.has(&Timer::News) {
            self.deadlines.set(Timer::News, Some(self.now.instant + GATHER));
        }
    }

    pub(super) fn send_news(&mut self) {
        self.effects.extend(std::mem::take(&mut self.work.rules_with_news).into_iter().map(Effect::ReconcileRule));
    }
}
