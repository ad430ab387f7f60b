//! Taking in what has been seen of nodes, rules and sources.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use super::{Effect, Fleet, Role, RulesRead, Timer, contact::Contact, nodes::News, queue::Lane};
use crate::policy::{
    node::{Node, boot::Sight},
    requirements::sources::{Affected, SourceId, SourceUpdate},
    status::Standing,
    text::Text,
};

/// While a rule reads heartbeats, the rules are read this often. That notices an outage of the API server even when
/// the watch of nodes stays open through it.
const PROBE_INTERVAL: Duration = Duration::from_secs(1);
/// What was last known of a source stands for this long after the source has failed.
const SOURCE_GRACE: Duration = Duration::from_secs(30);

/// Whether a state of a node is known to follow the one that was seen before it.
#[derive(Clone, Copy, PartialEq)]
pub enum Versions {
    Consecutive,
    /// The state comes from a get or a list.
    MayBeSkipped,
}

impl Fleet {
    pub(super) fn list_began(&mut self) {
        self.abandon_catch_up();
        self.nodes.begin_list(self.now.instant);
        self.update_contact(Contact::watch_broke);
    }

    pub(super) fn node_listed(&mut self, node: Node) {
        if self.nodes.note_listed(&node) {
            self.store(node, Versions::MayBeSkipped);
        }
    }

    pub(super) fn list_ended(&mut self) {
        self.nodes.end_list().iter().for_each(|name| self.remove(name));
    }

    pub(super) fn watch_opened(&mut self) {
        if !self.view.contact.is_watching() {
            self.update_contact(Contact::watch_opened);
            // A deleted rule keeps its finalizer while nodes are not watched.
            self.announce_all_rules();
        }
    }

    /// Applies a step to the contact. If an outage begins or ends with it, stale heartbeats count differently.
    pub(super) fn update_contact(&mut self, step: impl FnOnce(&mut Contact, Instant)) {
        let before = self.view.contact.unbroken_since();
        step(&mut self.view.contact, self.now.instant);
        if self.view.contact.unbroken_since() != before {
            let tallies = self.tallies().filter(|(rule, _)| rule.valid().is_some_and(|spec| spec.reads_heartbeats));
            let may_be_stale = |standing: &Standing| standing.findings.iter().any(|(_, is_met)| !is_met);
            let names: Vec<_> = tallies.flat_map(|(_, tally)| tally.first(usize::MAX, may_be_stale)).collect();
            names.iter().for_each(|name| self.recount(name));
        }
    }

    pub(super) fn write_landed(&mut self) {
        match self.role {
            Role::Standby => self.update_contact(Contact::write_landed_while_standing_by),
            Role::Elected { .. } | Role::Leader { .. } => self.update_contact(Contact::write_landed),
        }
    }

    pub(super) fn node_seen(&mut self, node: Node, versions: Versions) {
        if !self.nodes.is_outdated(&node) {
            self.write_landed();
            self.store(node, versions);
        }
    }

    /// Takes in the answer to a request. It can be ahead of the watch, but it must not bring a deleted node back.
    pub(super) fn node_returned(&mut self, node: Node, versions: Versions) {
        if self.nodes.get(&node.name).is_some() {
            self.node_seen(node, versions);
        }
    }

    /// Removes the node. A newer Node with the same name has another UID, and is kept.
    pub(super) fn node_gone(&mut self, node: &Node) {
        self.catch_up.iter_mut().for_each(|catch_up| catch_up.note_gone(node));
        if self.nodes.has(node) {
            self.remove(&node.name);
        }
    }

    pub(super) fn store(&mut self, mut node: Node, versions: Versions) {
        let name = node.name.clone();
        if !self.nodes.has(&node) {
            self.remove(&name);
            node.note_future_heartbeats(versions == Versions::Consecutive, self.now);
        }
        let earlier = self.nodes.get(&name).map(|entry| &entry.node);
        let sight = match versions {
            Versions::Consecutive => Sight::Next,
            Versions::MayBeSkipped if self.view.contact.is_watching() => Sight::Soon,
            Versions::MayBeSkipped => Sight::AfterGap,
        };
        node.note_settling(earlier, self.now.wall);
        earlier.into_iter().for_each(|earlier| node.note_reboot_since(earlier, sight, self.now.wall));
        // A change during a write may be the write's own echo. That is sorted out when the write has its answer.
        let is_being_written = self.work.writes.get(&name).is_some_and(|write| write.is_for(&node));
        let news = self.nodes.store(node, self.now.instant);
        if let Some(entry) = self.nodes.get_mut(&name).filter(|_| versions == Versions::MayBeSkipped) {
            // The node may have changed and changed back, and that too must be judged by the rules of its time.
            entry.changed_at = self.now.instant;
            entry.memory.notice_missed_breaks(&entry.node, &self.view.context(self.now));
        }
        match news {
            News::Joined => self.changed(&name, Lane::Joining),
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
        self.work.contests.forget(name);
        self.work.lost_records.forget(name);
        self.deadlines.set(Timer::ContestOver(name.clone()), None);
        self.work.timeouts_told.remove(name);
        self.work.decisive.remove(name);
        self.deadlines.set(Timer::Node(name.clone()), None);
    }

    pub(super) fn rules_read(&mut self, RulesRead { rules, upstream_holds, as_of, statuses_as_of }: RulesRead) {
        self.update_contact(|contact, now| contact.read_answered(as_of, rules.reads_heartbeats(), now));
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
        self.work.deletions.retain(|uid, _| self.view.rules.by_uid(uid).is_some());
        for rule in self.view.rules.iter().filter(|rule| rule.terminating) {
            self.work.deletions.entry(rule.uid.clone()).or_insert(self.now.instant);
        }
        self.set_bypass_timer();
        self.clear_tallies();
        self.sweep();
    }

    pub(super) fn source_changed(&mut self, update: SourceUpdate) {
        if !self.leads() {
            return;
        }
        let (source, affected) = (update.source.clone(), self.view.sources.apply(update));
        let (is_in_doubt, timer) = (self.view.sources.is_in_doubt(&source), Timer::SourceLost(source.into()));
        if !(is_in_doubt && affected == Affected::NoNode) {
            self.deadlines.set(timer, is_in_doubt.then(|| self.now.instant + SOURCE_GRACE));
        }
        self.evaluate_affected(affected);
    }

    pub(super) fn source_lost(&mut self, source: &SourceId) {
        let affected = self.view.sources.give_up_on(source);
        self.evaluate_affected(affected);
    }

    fn evaluate_affected(&mut self, affected: Affected) {
        match affected {
            Affected::NoNode => {}
            Affected::Node(name) => self.changed(&name, Lane::Changed),
            Affected::AllNodes => {
                let context = self.view.context(self.now);
                for entry in self.nodes.iter_mut() {
                    entry.changed_at = self.now.instant;
                    entry.memory.notice_missed_breaks(&entry.node, &context);
                }
                self.sweep();
            }
        }
    }
}
