//! The nodes as last seen. They arrive from lists, the watch and the answers to requests, in any order.
//!
//! A catch-up is a list beside the watch, for when a watch that lags would not do: before a new leader spends a budget,
//! and before a finalizer is removed. It brings only newer states, and leaves deletions to the watch.

use std::{
    collections::{BTreeMap, HashSet},
    time::Instant,
};

use super::{Effect, view::View};
use crate::policy::{
    condemn::fault::FaultClock,
    node::{Id, Node, boot::Sight},
    plan::{Context, Streaks},
    rule::Rule,
    text::Text,
    time::Tick,
};

/// A fleet has few kinds of node, so one of the same kind is usually found among this many, the node included.
const NEIGHBOURS: usize = 32;

#[derive(Default)]
pub struct Inventory {
    /// Entries are boxed because a `BTreeMap` leaves about half of its slots empty.
    entries: BTreeMap<Text, Box<Entry>>,
    /// When the last complete list or catch-up began.
    listed_since: Option<Instant>,
    /// When the watch's latest list began, complete or not.
    listing_since: Option<Instant>,
    catch_up: Option<CatchUp>,
}

pub struct Entry {
    pub node: Node,
    pub streaks: Streaks,
    pub fault_clocks: Box<[FaultClock]>,
    /// When something last happened that calls for an evaluation. That needs rules which were read after this.
    pub changed_at: Tick,
    received_at: Tick,
    is_in_latest_list: bool,
}

impl Entry {
    pub fn track_faults(&mut self, may_have_missed_a_break: bool, context: &Context) {
        self.fault_clocks = FaultClock::track(&self.fault_clocks, may_have_missed_a_break, &self.node, context);
    }
}

struct CatchUp {
    began: Instant,
    /// The UIDs of the nodes that have gone since then. A later page may still have them.
    gone: HashSet<Id>,
}

#[derive(Debug, PartialEq)]
pub enum News {
    Seen {
        name: Text,
        change: Change,
        sight: Sight,
    },
    Gone(Text),
    /// etcd has been restored from a backup, so nothing that is known can be trusted until the nodes are listed again.
    Restored,
}

/// How a state of a node differs from the one before it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Change {
    Joined,
    Changed,
    /// Nothing differs but heartbeats and other people's taints.
    Heartbeat,
}

impl Inventory {
    pub fn get(&self, name: &Text) -> Option<&Entry> {
        self.entries.get(name).map(|entry| &**entry)
    }

    pub fn get_mut(&mut self, name: &Text) -> Option<&mut Entry> {
        self.entries.get_mut(name).map(|entry| &mut **entry)
    }

    pub fn node(&self, name: &Text) -> Option<&Node> {
        self.get(name).map(|entry| &entry.node)
    }

    pub fn nodes(&self) -> impl Iterator<Item = &Node> + Clone {
        self.entries.values().map(|entry| &entry.node)
    }

    pub fn listed_since(&self) -> Option<Instant> {
        self.listed_since
    }

    /// Whether a read that began at this instant has brought an older version than was known by then. Only a restore of
    /// etcd takes a version back.
    pub fn is_behind(&self, node: &Node, read_began: Option<Instant>) -> bool {
        self.get(&node.name)
            .is_some_and(|entry| entry.node.version > node.version && Some(entry.received_at.into()) <= read_began)
    }

    fn is_newer(&self, node: &Node) -> bool {
        self.node(&node.name).is_none_or(|known| known.version < node.version)
    }

    /// The watch's own list does all that a catch-up would, and may be of a cluster that has been restored since.
    pub fn begin_list(&mut self, now: Instant) -> Option<Effect> {
        self.listing_since = Some(now);
        self.entries.values_mut().for_each(|entry| entry.is_in_latest_list = false);
        self.catch_up.take().map(|_| Effect::AbandonCatchUp)
    }

    /// A listed state counts whatever its version, unless a newer one has come in during the list.
    pub fn listed(&mut self, node: Node, view: &View) -> Vec<News> {
        let is_overtaken = self.node(&node.name).is_some_and(|known| known.version > node.version)
            && !self.is_behind(&node, self.listing_since);
        if let Some(entry) = self.get_mut(&node.name) {
            entry.is_in_latest_list = true;
        }
        if is_overtaken { Vec::new() } else { self.store(node, Sight::AfterGap, view) }
    }

    /// The nodes that the list did not have were deleted while nobody was watching.
    pub fn end_list(&mut self) -> Vec<News> {
        self.listed_since = self.listing_since;
        self.entries.extract_if(.., |_, entry| !entry.is_in_latest_list).map(|(name, _)| News::Gone(name)).collect()
    }

    pub fn watched(&mut self, node: Node, view: &View) -> Vec<News> {
        if self.is_newer(&node) { self.store(node, Sight::Consecutive, view) } else { Vec::new() }
    }

    /// Takes in the answer to our own write. It can be ahead of the watch, but it must not bring a deleted node back.
    pub fn written(&mut self, node: Node, view: &View) -> Vec<News> {
        if self.get(&node.name).is_some() { self.watched(node, view) } else { Vec::new() }
    }

    /// Takes in the answer to a get, which does not bring a deleted node back either.
    pub fn read(&mut self, node: Node, began: Option<Instant>, view: &View) -> Vec<News> {
        if self.get(&node.name).is_some() { self.read_beside_watch(node, began, view) } else { Vec::new() }
    }

    fn read_beside_watch(&mut self, node: Node, began: Option<Instant>, view: &View) -> Vec<News> {
        let is_watching = view.contact.is_watching();
        if self.is_newer(&node) {
            self.store(node, if is_watching { Sight::BesideWatch } else { Sight::AfterGap }, view)
        } else if self.is_behind(&node, began) && (self.catch_up.take().is_some() || is_watching) {
            vec![News::Restored]
        } else {
            Vec::new()
        }
    }

    /// A newer Node with the same name has another UID, and is kept.
    pub fn gone(&mut self, node: &Node) -> Vec<News> {
        if let Some(catch_up) = &mut self.catch_up {
            catch_up.gone.insert(node.uid.clone());
        }
        let is_known = self.node(&node.name).is_some_and(|known| known.uid == node.uid);
        Vec::from_iter(is_known.then(|| self.remove(&node.name)).flatten())
    }

    pub fn remove(&mut self, name: &Text) -> Option<News> {
        let entry = self.entries.remove(name)?;
        if let Some(catch_up) = &mut self.catch_up {
            catch_up.gone.insert(entry.node.uid.clone());
        }
        Some(News::Gone(name.clone()))
    }

    /// Asks for a catch-up, unless a list has begun since `after`. Callers ask again for as long as they need it.
    pub fn catch_up_with(&mut self, after: Instant, view: &View) -> Option<Effect> {
        let under_way = self.catch_up.as_ref().map(|catch_up| catch_up.began);
        // Without a watch, nothing would tell of a node that is deleted during the list.
        (view.contact.is_watching() && self.listed_since.max(under_way) < Some(after)).then(|| {
            self.catch_up = Some(CatchUp { began: view.now.instant, gone: HashSet::new() });
            Effect::CatchUp
        })
    }

    pub fn caught_up(&mut self, page: Vec<Node>, view: &View) -> Vec<News> {
        let mut news = Vec::new();
        for node in page {
            if let Some(CatchUp { began, gone }) = &self.catch_up
                && (!gone.contains(&node.uid) || self.is_behind(&node, Some(*began)))
            {
                news.extend(self.read_beside_watch(node, Some(*began), view));
            }
        }
        news
    }

    pub fn end_catch_up(&mut self) {
        self.listed_since = self.listed_since.max(self.catch_up.take().map(|catch_up| catch_up.began));
    }

    fn store(&mut self, mut node: Node, sight: Sight, View { now, rules, .. }: &View) -> Vec<News> {
        let (name, at) = (node.name.clone(), Tick::from(now.instant));
        let is_replaced = self.node(&name).is_some_and(|known| known.uid != node.uid);
        let mut news = Vec::from_iter(is_replaced.then(|| self.remove(&name)).flatten());
        node.note_lifted(self.node(&name), rules.iter().filter_map(Rule::valid).map(|spec| &spec.taint));
        node.share_with(self.entries.range::<Text, _>(..=&name).rev().take(NEIGHBOURS).map(|(_, entry)| &entry.node));
        node.note_settling(self.node(&name), now.wall);
        let change = match self.get_mut(&name) {
            Some(entry) => {
                let is_same = node.reads_the_same_as(&entry.node, rules.taint_keys());
                let change = if is_same { Change::Heartbeat } else { Change::Changed };
                // Where states were skipped, the node may have changed and changed back.
                if change == Change::Changed || sight != Sight::Consecutive {
                    entry.changed_at = at;
                }
                node.note_reboot_since(&entry.node, sight, now.wall);
                node.note_changes_since(&entry.node, now.instant);
                (entry.node, entry.received_at) = (node, at);
                change
            }
            None => {
                node.note_future_heartbeats(sight == Sight::Consecutive, *now);
                let (streaks, fault_clocks) = Default::default();
                let entry =
                    Entry { node, streaks, fault_clocks, changed_at: at, received_at: at, is_in_latest_list: true };
                self.entries.insert(name.clone(), entry.into());
                Change::Joined
            }
        };
        news.push(News::Seen { name, change, sight });
        news
    }

    /// Notes that a whole source has changed, which is news for every node and may hide a break in its streaks.
    pub fn note_all_changed(&mut self, context: &Context) {
        for entry in self.entries.values_mut() {
            entry.changed_at = context.now.instant.into();
            entry.streaks.notice_missed_breaks(&entry.node, context);
            entry.track_faults(true, context);
        }
    }

    /// Updates the node's streaks and its fault clocks. `sight` says whether a break in them may have been missed.
    pub fn track(&mut self, name: &Text, sight: Sight, context: &Context) {
        let Some(entry) = self.get_mut(name) else { return };
        if sight != Sight::Consecutive {
            entry.streaks.notice_missed_breaks(&entry.node, context);
        }
        entry.streaks.track(&entry.node, context);
        entry.track_faults(sight != Sight::Consecutive, context);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::policy::fixtures::{Scene, node};

    fn at_version(version: u64, is_up: bool) -> Node {
        Node { version, ..node("n", "a", Some(is_up)) }
    }

    fn seen(change: Change, sight: Sight) -> News {
        News::Seen { name: "n".into(), change, sight }
    }

    #[test]
    fn each_state_is_news_of_one_kind_and_only_a_later_read_can_show_a_restore() {
        let (mut inventory, scene) = (Inventory::default(), Scene::new([]));
        let mut view = View::new(scene.at(1).now);
        view.contact.watch_opened(view.now.instant);
        assert_eq!(inventory.watched(at_version(2, true), &view), [seen(Change::Joined, Sight::Consecutive)]);
        assert_eq!(inventory.watched(at_version(3, true), &view), [seen(Change::Heartbeat, Sight::Consecutive)]);
        assert_eq!(inventory.read(at_version(4, false), None, &view), [seen(Change::Changed, Sight::BesideWatch)]);
        assert_eq!(inventory.watched(at_version(3, true), &view), []);
        assert_eq!(inventory.read(at_version(1, true), Some(scene.at(0).now.instant), &view), []);
        assert_eq!(inventory.read(at_version(1, true), Some(scene.at(2).now.instant), &view), [News::Restored]);
        let replaced = Node { uid: "another".into(), ..at_version(5, true) };
        assert_eq!(
            inventory.watched(replaced, &view),
            [News::Gone("n".into()), seen(Change::Joined, Sight::Consecutive)]
        );
    }
}
