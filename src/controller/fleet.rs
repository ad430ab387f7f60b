//! The nodes as last seen, and all else that a decision reads.

use std::{
    collections::{BTreeMap, HashSet},
    sync::Arc,
    time::{Duration, Instant},
};

use kube::runtime::watcher::Event;

use super::{
    entry::{Attempts, Entry},
    queue::{Lane, Queue},
};
use crate::{
    cluster::{self, nodes::SlimNode, rule_cache::Snapshot, watch::Watched},
    policy::{Context, Forecast, counts::NodeState, daemon_set::DaemonSets, node::Node, rule::RuleSet, text::Text},
};

#[derive(Default)]
pub struct Fleet {
    pub view: View,
    pub nodes: BTreeMap<Text, Box<Entry>>,
    /// Only the leader has one.
    pub queue: Option<Queue>,
    /// Moves whenever a status or a budget may have to.
    pub revision: u64,
    /// When the last complete list began.
    pub listed_since: Option<Instant>,
    listing_since: Option<Instant>,
    /// The rules whose status has been searched for upstream's holds in this leadership. It is evidence only once.
    inherited: HashSet<Text>,
}

/// Apart from the nodes, so that a [`World`] can be borrowed while one of them is changed.
#[derive(Default)]
pub struct View {
    pub rules: Arc<RuleSet>,
    pub rules_as_of: Option<Instant>,
    pub daemon_sets: DaemonSets,
    pub watching_since: Option<Instant>,
    in_contact_since: Option<Instant>,
}

impl View {
    pub fn context(&self) -> Context<'_> {
        let tick = Instant::now();
        let unbroken_since = self.watching_since.zip(self.in_contact_since).map(|(watch, reads)| watch.max(reads));
        Context {
            rules: &self.rules,
            daemon_sets: &self.daemon_sets,
            now: cluster::now(),
            tick,
            watched_for: unbroken_since.map_or(Duration::ZERO, |since| tick.saturating_duration_since(since)),
            forecast: Forecast::Now,
        }
    }
}

impl Fleet {
    pub fn members(&self) -> impl DoubleEndedIterator<Item = NodeState<'_>> + Clone {
        self.nodes.values().map(|entry| entry.member())
    }

    pub fn backlog(&self) -> usize {
        self.queue.as_ref().map_or(0, Queue::backlog)
    }

    /// Returns whether the rules have changed.
    pub fn use_rules(&mut self, snapshot: &Snapshot) -> bool {
        self.view.rules_as_of = Some(snapshot.as_of);
        self.view.in_contact_since = Some(snapshot.in_contact_since);
        let changed = !Arc::ptr_eq(&self.view.rules, &snapshot.rules);
        if changed {
            self.view.rules = snapshot.rules.clone();
            self.inherit();
            self.sweep();
        }
        changed
    }

    pub fn begin_leading(&mut self, queue: Queue) {
        self.queue = Some(queue);
        self.inherit();
        self.sweep();
    }

    pub fn stop_leading(&mut self) {
        self.queue = None;
        self.inherited.clear();
        self.view.daemon_sets.clear();
        for entry in self.nodes.values_mut() {
            (entry.attempts, entry.wake_at) = (Attempts::default(), None);
            entry.memory.admitted.clear();
            entry.memory.inherited.clear();
        }
    }

    fn inherit(&mut self) {
        self.inherited.retain(|uid| self.view.rules.by_uid(uid).is_some());
        for rule in self.view.rules.iter().filter(|_| self.queue.is_some()) {
            if self.inherited.insert(rule.uid.clone()) && !rule.upstream_holds.is_empty() {
                self.nodes.values_mut().for_each(|entry| entry.memory.inherit(rule, &entry.node));
            }
        }
    }

    pub fn apply(&mut self, change: Watched<SlimNode>) {
        match change {
            Watched::Event(Event::Init) => {
                (self.listing_since, self.view.watching_since) = (Some(Instant::now()), None);
                self.nodes.values_mut().for_each(|entry| entry.is_in_latest_list = false);
            }
            Watched::Event(Event::InitApply(SlimNode { node, .. })) => self.observe_listed(node),
            Watched::Event(Event::InitDone) => {
                self.nodes.retain(|_, entry| entry.is_in_latest_list);
                self.listed_since = self.listing_since;
                self.revision += 1;
            }
            Watched::Opened if self.view.watching_since.is_none() => {
                self.view.watching_since = Some(Instant::now());
                self.revision += 1;
            }
            Watched::Opened => {}
            Watched::Event(Event::Apply(SlimNode { node, .. }))
                if self.nodes.get(&node.name).is_none_or(|old| old.node.version < node.version) =>
            {
                self.store(node);
            }
            Watched::Event(Event::Apply(_)) => {}
            Watched::Event(Event::Delete(SlimNode { node, .. })) => self.forget(&node),
            Watched::Interrupted(_) => self.view.watching_since = None,
        }
    }

    fn observe_listed(&mut self, node: Node) {
        if let Some(entry) = self.nodes.get_mut(&node.name) {
            entry.is_in_latest_list = true;
            // A lower version wins over what was received before the list: the cluster is back from a backup.
            let is_overtaken = entry.node.version > node.version && Some(entry.received_at) > self.listing_since;
            if is_overtaken || entry.node.version == node.version {
                return;
            }
            entry.memory.break_streaks();
        }
        self.store(node);
    }

    /// The answer to a request. It can be ahead of the watch, but must not bring a deleted node back.
    pub fn observe_fetched(&mut self, node: Node) {
        if self.nodes.get(&node.name).is_some_and(|old| old.node.version < node.version) {
            self.store(node);
        }
    }

    /// Unless a later node has taken its name.
    pub fn forget(&mut self, node: &Node) {
        if self.nodes.get(&node.name).is_some_and(|old| old.node.uid == node.uid) {
            self.nodes.remove(&node.name);
            self.revision += 1;
        }
    }

    fn store(&mut self, mut node: Node) {
        let (name, now) = (node.name.clone(), Instant::now());
        let Some(entry) = self.nodes.get_mut(&name).filter(|old| old.node.uid == node.uid) else {
            self.nodes.insert(name.clone(), Box::new(Entry::new(node, now)));
            return self.changed(&name, Lane::Urgent);
        };
        let is_relevant = !node.reads_the_same_as(&entry.node);
        node.note_changes_since(&entry.node, now);
        (entry.node, entry.received_at) = (node, now);
        entry.memory.track(&entry.node, &self.view.context());
        if is_relevant {
            entry.changed_in = entry.node.version;
            self.revision += 1;
        }
        // Only the writer can tell its own change from another's, once it has its answer.
        match (entry.is_being_written(), is_relevant) {
            (true, _) => {}
            (false, true) => self.changed(&name, Lane::Changed),
            (false, false) => self.recheck(&name),
        }
    }
}
