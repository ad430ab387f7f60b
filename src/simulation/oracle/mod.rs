//! What must hold, worked out from the model alone. Each excuse here is a limit that the docs state.

mod at_rest;
mod budgets;
mod case;
mod machines;
mod needs;
mod reading;
mod shown;
mod writes;

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt::Debug,
    rc::Rc,
};

use super::model::{KEYS, Node, Record, Reports, Rule, Source, Store, Time};
use budgets::Place;
pub use shown::Way;
use shown::{Shown, WatchedReboot};

/// A replica, and how often it has stopped leading.
pub type Term = (usize, u32);

/// A write of the controller's that has landed.
#[derive(Debug)]
pub struct Write<'a> {
    pub before: &'a Node,
    pub asked: &'a Node,
    /// What admission made of it.
    pub after: &'a Node,
    pub evidence: Evidence,
    pub term: Term,
    /// Whether the replica had stopped leading by the time that the write landed.
    pub is_late: bool,
    pub is_answered: bool,
}

/// A write is conditional on the Node's version, but not on the time or on sources. So for those, what counts is what the
/// replica had been told when it planned the write.
#[derive(Clone, Debug)]
pub struct Evidence {
    pub planned_at: Time,
    pub sources: BTreeMap<Source, Told>,
    /// What the sources truly said at that time, if the replica read them before it wrote.
    pub read_afresh: Option<Reports>,
}

#[derive(Clone, Debug, Default)]
pub struct Told {
    pub reports: Option<Reports>,
    pub failing_since: Option<Time>,
    /// When a change of each node's pod or slice was last passed on.
    pub news_heard: BTreeMap<&'static str, Time>,
}

#[derive(Debug, PartialEq)]
pub struct Status {
    pub matched: usize,
    pub held: usize,
    pub failed: usize,
}

#[derive(Default)]
pub struct Oracle {
    seed: u64,
    /// Every set of rules that there has been, with the time from which it stood.
    rule_sets: Vec<(Time, Vec<Rule>)>,
    /// By rule UID.
    statuses: BTreeMap<String, Status>,
    dead_reporters: BTreeSet<&'static str>,
    /// The nodes whose reporter could have spoken since its last heartbeat, and did not.
    missed_beats: BTreeSet<&'static str>,
    stale_holds_excused_until: Time,
    places: Vec<Place>,
    /// Taints that have lacked a record, as node UID and key. Only the term that is named, if any, can still own one.
    unrecorded: Vec<(String, String, Option<Term>)>,
    /// The node's version and the taint's key, for each write in which a webhook stripped a record. The replica that wrote it
    /// still knows whose taint that is.
    just_stripped: Vec<(u64, &'static str, Term)>,
    /// The records that were to go with their taint, each with its node's UID. They are written back if the taint stayed.
    lost_records: Vec<(String, Record)>,
    /// The rules and nodes, by UID, for which a write has landed unseen after the rule had been deleted.
    written_after_deletion: BTreeSet<(String, String)>,
    /// When etcd was restored, and the versions that were lost in that.
    restore: Option<(Time, BTreeSet<u64>)>,
    /// Every state of every node, by version.
    states: BTreeMap<u64, Rc<Node>>,
    /// By replica.
    shown: BTreeMap<usize, Shown>,
    /// What the replica that stored each reboot had seen of it, by the node's UID, the rule's UID and the boot.
    stored_reboots: BTreeMap<(String, String, u32), Option<WatchedReboot>>,
    /// Until when a term may not write the node with this UID, because it was given a `Retry-After`.
    throttled: BTreeMap<(Term, String), Time>,
    last_write: Time,
}

impl Oracle {
    pub fn new(seed: u64) -> Self {
        Self { seed, ..Self::default() }
    }

    #[track_caller]
    pub fn ensure(&self, holds: bool, wrong: &str, about: impl Debug) {
        assert!(holds, "seed {}: {wrong}: {about:?}", self.seed);
    }

    pub fn note_rules(&mut self, rules: &[Rule], now: Time) {
        self.rule_sets.push((now, rules.to_vec()));
        self.places.retain(|place| place.has_record);
    }

    /// Whether a rule that is no older than this time may have been bypassed.
    pub fn was_bypassed_since(&self, time: Time) -> bool {
        let first = self.rule_sets.iter().rposition(|(since, _)| *since <= time).unwrap_or(0);
        self.rule_sets[first..].iter().flat_map(|(_, rules)| rules).any(|rule| rule.is_bypassed(time))
    }

    pub fn note_node(&mut self, before: Option<&Node>, node: &Rc<Node>) {
        self.states.insert(node.version, node.clone());
        if before.is_none_or(|before| before.heartbeat != node.heartbeat) {
            self.missed_beats.remove(node.name);
        }
        self.places.retain(|place| place.node_uid != node.uid || place.is_kept_by(node));
    }

    pub fn note_shown(&mut self, replica: usize, version: u64, way: Way, now: Time) {
        let is_lost = |node: &Node| self.restore.as_ref().is_some_and(|(_, lost)| lost.contains(&node.version));
        self.shown.entry(replica).or_default().note_node(&self.states[&version], way, is_lost, now);
    }

    /// The replica's watch is open, and it is about to be shown this version of a node.
    pub fn note_watched(&mut self, replica: usize, version: u64, now: Time) {
        self.shown.entry(replica).or_default().note_any_reboot(&self.states[&version], now);
    }

    /// What was seen of the node's last reboot by the replica that has stored it for the rule, or else by the one that
    /// writes now. This is `None` if the reboot fell in a gap of that replica's watch.
    fn watched_reboot(&self, rule_uid: &str, write: &Write) -> Option<WatchedReboot> {
        let node = write.before;
        match node.boots.get(rule_uid)?.boot == node.boot {
            true => *self.stored_reboots.get(&(node.uid.clone(), rule_uid.to_owned(), node.boot))?,
            false => self.shown[&write.term.0].watched_reboot(node),
        }
    }

    /// Returns what kinds of reboot the write has stored.
    fn note_stored_reboots(&mut self, write: &Write) -> Vec<&'static str> {
        let (before, after, mut kinds) = (write.before, write.after, Vec::new());
        for (rule_uid, new) in &after.boots {
            if before.boots.get(rule_uid).is_some_and(|old| old.boot != new.boot) {
                let watched = self.watched_reboot(rule_uid, write);
                self.stored_reboots.insert((after.uid.clone(), rule_uid.clone(), new.boot), watched);
                kinds.push(if watched.is_some() { "watched reboot" } else { "reboot in a gap" });
            }
        }
        kinds
    }

    pub fn note_asked_for(&mut self, replica: usize, name: &str, now: Time) {
        self.shown.entry(replica).or_default().note_asked_for(name, now);
    }

    pub fn note_not_found(&mut self, replica: usize, name: &str, now: Time) {
        self.shown.entry(replica).or_default().note_not_found(name, now);
    }

    pub fn note_shown_gone(&mut self, replica: usize, name: &str, uid: &str, now: Time) {
        self.shown.entry(replica).or_default().note_gone(name, uid, now);
    }

    pub fn note_source_shown(&mut self, replica: usize, source: Source, reports: &Reports, now: Time) {
        self.shown.entry(replica).or_default().note_source(source, reports, now);
    }

    pub fn note_throttled(&mut self, term: Term, node_uid: &str, until: Time) {
        self.throttled.insert((term, node_uid.to_owned()), until);
    }

    pub fn check_not_throttled(&self, term: Term, node_uid: &str, now: Time) {
        let until = self.throttled.get(&(term, node_uid.to_owned()));
        self.ensure(until <= Some(&now), "a write did not wait out Retry-After", (node_uid, until));
    }

    pub fn note_deleted(&mut self, node: &Node) {
        self.places.retain(|place| place.node_uid != node.uid);
    }

    pub fn note_restore(&mut self, store: &Store, now: Time) {
        self.note_rules(&store.rules, now);
        let lost = self.states.range(store.revision..).map(|(version, _)| *version).collect();
        (self.places, self.restore) = (Vec::new(), Some((now, lost)));
        self.throttled.clear();
        self.shown.values_mut().for_each(Shown::forget_reboots);
        self.missed_beats.extend(store.nodes.keys());
        for (node, key) in store.nodes.values().flat_map(|node| KEYS.map(|key| (node, key))) {
            if node.has_taint(key) && !node.has_record_for(key) {
                self.excuse_stranding(node, key);
            }
        }
    }

    pub fn note_status(&mut self, rule: &Rule, status: Status) {
        self.statuses.insert(rule.uid.clone(), status);
    }

    pub fn kill_or_revive_reporter(&mut self, node: &'static str) {
        if !self.dead_reporters.remove(node) {
            self.dead_reporters.insert(node);
        }
    }

    pub fn has_live_reporter(&self, node: &str) -> bool {
        !self.dead_reporters.contains(node)
    }

    pub fn note_missed_beat(&mut self, node: &'static str) {
        self.missed_beats.insert(node);
    }

    pub fn excuse_stale_holds(&mut self, until: Time) {
        self.stale_holds_excused_until = until;
    }

    pub fn excuse_stranding(&mut self, node: &Node, key: &str) {
        self.unrecorded.push((node.uid.clone(), key.to_owned(), None));
    }

    pub fn check_finalizer_may_go(&self, replica: usize, rule: &Rule, store: &Store) {
        let has_missed_restore = self.restore.as_ref().is_some_and(|(at, _)| self.shown[&replica].last_listed < *at);
        for node in store.nodes.values() {
            let is_excused =
                has_missed_restore || self.written_after_deletion.contains(&(rule.uid.clone(), node.uid.clone()));
            let has_trace = node.records.contains_key(&rule.uid)
                || node.markers.contains(&rule.uid)
                || node.passes.contains(&rule.uid)
                || node.boots.contains_key(&rule.uid);
            self.ensure(is_excused || !has_trace, "a finalizer went while its rule was on a node", (rule, node));
        }
    }
}
