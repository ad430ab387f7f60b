//! Taking in what has been seen of nodes, rules and sources.

use std::{sync::Arc, time::Duration};

use super::{Effect, Fleet, RulesRead, Timer, nodes::News, queue::Lane};
use crate::policy::{
    node::Node,
    requirements::sources::{Affected, SourceUpdate},
    text::Text,
};

/// While a rule reads heartbeats, the rules are read this often. That notices an outage of the API server even when
/// the watch of nodes stays open through it.
const PROBE_INTERVAL: Duration = Duration::from_secs(1);
/// A read of the rules that is this slow counts as an outage.
const STALL: Duration = Duration::from_secs(2);

impl Fleet {
    pub(super) fn list_began(&mut self) {
        self.nodes.begin_list(self.now.instant);
        self.watch_broke();
    }

    pub(super) fn node_listed(&mut self, node: Node) {
        if self.nodes.note_listed(&node) {
            self.store(node);
        }
    }

    pub(super) fn list_ended(&mut self) {
        self.nodes.end_list().iter().for_each(|name| self.remove(name));
    }

    pub(super) fn watch_opened(&mut self) {
        if self.view.watching_since.is_none() {
            self.view.watching_since = Some(self.now.instant);
            // A deleted rule keeps its finalizer while nodes are not watched.
            self.announce_all_rules();
        }
    }

    pub(super) fn watch_broke(&mut self) {
        if self.view.watching_since.take().is_some() {
            self.doubt_silence();
        }
    }

    pub(super) fn contact_lost(&mut self) {
        if self.view.in_contact_since.take().is_some() {
            self.doubt_silence();
        }
    }

    /// After a gap, a stale heartbeat proves nothing until its reporter has had time to speak again.
    fn doubt_silence(&mut self) {
        if self.view.rules.reads_heartbeats() {
            self.recount_all();
        }
    }

    pub(super) fn node_seen(&mut self, node: Node) {
        if !self.nodes.is_outdated(&node) {
            self.store(node);
        }
    }

    /// Takes in the answer to a request. It can be ahead of the watch, but it must not bring a deleted node back.
    pub(super) fn node_returned(&mut self, node: Node) {
        if self.nodes.get(&node.name).is_some() {
            self.node_seen(node);
        }
    }

    /// Removes the node. A newer Node with the same name has another UID, and is kept.
    pub(super) fn node_gone(&mut self, node: &Node) {
        if self.nodes.has(node) {
            self.remove(&node.name);
        }
    }

    fn store(&mut self, node: Node) {
        let name = node.name.clone();
        if !self.nodes.has(&node) {
            self.remove(&name);
        }
        // A change during a write may be the write's own echo. That is sorted out when the write has its answer.
        let is_being_written = self.work.writes.get(&name).is_some_and(|write| write.is_for(&node));
        match self.nodes.store(node, self.now.instant) {
            News::Joined => self.changed(&name, Lane::Urgent),
            News::Changed if !is_being_written => self.changed(&name, Lane::Changed),
            News::Changed | News::Heartbeat => self.recount(&name),
        }
    }

    fn remove(&mut self, name: &Text) {
        let Some(entry) = self.nodes.remove(name) else { return };
        self.uncount(&entry);
        self.view.takeover.forget(&entry.node);
        self.work.retries.forget(name);
        self.work.doubts.remove(name);
        self.work.timeouts_told.remove(name);
        self.deadlines.set(Timer::Node(name.clone()), None);
    }

    pub(super) fn rules_read(&mut self, RulesRead { rules, upstream_holds, as_of, statuses_as_of }: RulesRead) {
        if self.now.since(as_of) >= STALL {
            self.contact_lost();
        }
        self.view.in_contact_since.get_or_insert(self.now.instant);
        (self.view.rules_as_of, self.view.statuses_as_of) = (Some(as_of), Some(statuses_as_of));
        self.view.upstream_holds = upstream_holds;
        self.deadlines.set(Timer::Probe, rules.reads_heartbeats().then(|| self.now.instant + PROBE_INTERVAL));
        self.work.queue.unpark();
        let have_changed = !Arc::ptr_eq(&self.view.rules, &rules);
        self.view.rules = rules;
        if have_changed && self.leads() {
            self.enforce_rules_afresh();
        }
    }

    /// Counts and evaluates every node again, because the rules have changed or this replica has begun to lead.
    pub(super) fn enforce_rules_afresh(&mut self) {
        let needed = self.view.rules.sources();
        self.view.sources.keep_only(&needed);
        self.effects.push(Effect::FollowSources(needed));
        self.view.takeover.search(&self.view.rules, &self.view.upstream_holds, self.nodes.iter());
        self.clear_tallies();
        self.sweep();
    }

    pub(super) fn source_changed(&mut self, update: SourceUpdate) {
        if !self.leads() {
            return;
        }
        match self.view.sources.apply(update) {
            Affected::NoNode => {}
            Affected::Node(name) => self.changed(&name, Lane::Changed),
            Affected::AllNodes => {
                self.nodes.iter_mut().for_each(|entry| entry.changed_at = self.now.instant);
                self.sweep();
            }
        }
    }
}
