//! The nodes as last seen. They arrive from lists, the watch and the answers to requests, in any order.

use std::{collections::BTreeMap, sync::Arc, time::Instant};

use crate::policy::{node::Node, plan::Memory, status::Standing, text::Text};

/// A fleet has few kinds of node, so one of the same kind is usually found among this many, the node included.
const NEIGHBOURS: usize = 32;

#[derive(Default)]
pub struct Nodes {
    /// Entries are boxed because a `BTreeMap` leaves about half of its slots empty.
    entries: BTreeMap<Text, Box<Entry>>,
    /// When the last complete list began.
    pub listed_since: Option<Instant>,
    /// When the watch's latest list began, complete or not.
    listing_since: Option<Instant>,
}

pub struct Entry {
    pub node: Node,
    pub memory: Memory,
    /// On the leader, the node's standing with each rule, in the order of the rules.
    pub standings: Box<[Option<Arc<Standing>>]>,
    /// When something last happened that calls for an evaluation. That needs rules which were read after this.
    pub changed_at: Instant,
    /// The last version of the node that differed from the one before in what rules read.
    pub changed_in: u64,
    received_at: Instant,
    is_in_latest_list: bool,
}

/// How a state of a node differs from the one before it.
#[derive(Debug, PartialEq)]
pub enum News {
    Joined,
    Changed,
    /// Nothing differs but heartbeats and other people's taints.
    Heartbeat,
}

impl Nodes {
    pub fn get(&self, name: &Text) -> Option<&Entry> {
        self.entries.get(name).map(|entry| &**entry)
    }

    pub fn get_mut(&mut self, name: &Text) -> Option<&mut Entry> {
        self.entries.get_mut(name).map(|entry| &mut **entry)
    }

    pub fn iter(&self) -> impl Iterator<Item = &Node> + Clone {
        self.entries.values().map(|entry| &entry.node)
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = &mut Entry> {
        self.entries.values_mut().map(|entry| &mut **entry)
    }

    pub fn names(&self) -> Vec<Text> {
        self.entries.keys().cloned().collect()
    }

    /// Whether this very Node is known, and not merely another one with its name.
    pub fn has(&self, node: &Node) -> bool {
        self.get(&node.name).is_some_and(|entry| entry.node.uid == node.uid)
    }

    /// Whether what is known under the node's name is as new as this, or newer.
    pub fn is_outdated(&self, node: &Node) -> bool {
        self.get(&node.name).is_some_and(|entry| entry.node.version >= node.version)
    }

    /// Whether a newer state under the node's name was already known before this instant.
    pub fn was_newer_before(&self, node: &Node, instant: Instant) -> bool {
        self.get(&node.name).is_some_and(|entry| entry.node.version > node.version && entry.received_at < instant)
    }

    pub fn begin_list(&mut self, now: Instant) {
        self.listing_since = Some(now);
        self.iter_mut().for_each(|entry| entry.is_in_latest_list = false);
    }

    /// Notes that the node is in the list. Returns whether the listed state should be stored.
    pub fn note_listed(&mut self, node: &Node) -> bool {
        let Some(entry) = self.entries.get_mut(&node.name) else { return true };
        entry.is_in_latest_list = true;
        // A higher version stands only if it came in during the list. Otherwise the cluster is back from a backup.
        entry.node.version <= node.version || Some(entry.received_at) <= self.listing_since
    }

    /// Returns the names of the nodes that the list did not have. They were deleted while nobody was watching.
    pub fn end_list(&mut self) -> Vec<Text> {
        self.listed_since = self.listing_since;
        self.entries.iter().filter(|(_, entry)| !entry.is_in_latest_list).map(|(name, _)| name.clone()).collect()
    }

    /// Stores a state of a node. An earlier Node with the same name must have been removed.
    pub fn store(&mut self, mut node: Node, now: Instant) -> News {
        let nearby = self.entries.range::<Text, _>(..=&node.name).rev().take(NEIGHBOURS);
        node.share_with(nearby.map(|(_, entry)| &entry.node));
        let Some(entry) = self.entries.get_mut(&node.name) else {
            self.entries.insert(node.name.clone(), Box::new(Entry::new(node, now)));
            return News::Joined;
        };
        let news = if node.reads_the_same_as(&entry.node) { News::Heartbeat } else { News::Changed };
        if news == News::Changed {
            entry.changed_in = node.version;
        }
        node.note_changes_since(&entry.node, now);
        (entry.node, entry.received_at) = (node, now);
        news
    }

    pub fn remove(&mut self, name: &Text) -> Option<Box<Entry>> {
        self.entries.remove(name)
    }
}

impl Entry {
    fn new(node: Node, now: Instant) -> Self {
        Self {
            changed_in: node.version,
            node,
            memory: Memory::default(),
            standings: Box::default(),
            changed_at: now,
            received_at: now,
            is_in_latest_list: true,
        }
    }
}
