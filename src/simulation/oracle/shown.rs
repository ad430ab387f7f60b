//! What each replica has been shown of nodes and sources, and when.
//!
//! A wait or a percentage cannot be judged by the truth alone, because a watch may lag or have a gap. But a replica must
//! never act against what it has been shown.

use std::{collections::BTreeMap, rc::Rc};

use crate::simulation::model::{Node, Reports, Source, Time};

/// How a state of a node reached a replica.
#[derive(Clone, Copy, PartialEq)]
pub enum Way {
    List,
    Watch,
    Answer,
}

/// A reboot that reached a replica while its watch was open.
#[derive(Clone, Copy)]
pub struct WatchedReboot {
    /// When the last report was written that the replica had been shown before. An answer that overtakes the watch can
    /// make it skip a later one.
    pub last_report: Time,
}

/// Each state in order, with the time from which it stood.
type Timeline<T> = Vec<(Time, T)>;

#[derive(Default)]
pub struct Shown {
    /// `None` stands for a node that is gone.
    nodes: BTreeMap<&'static str, Timeline<Option<Rc<Node>>>>,
    sources: BTreeMap<Source, Timeline<Reports>>,
    /// The UID of the node that each name stood for when it was last asked for.
    asked_for: BTreeMap<&'static str, String>,
    /// By the node's UID and the boot that began.
    reboots: BTreeMap<(String, u32), WatchedReboot>,
    pub last_listed: Time,
}

fn at<T>(timeline: &Timeline<T>, time: Time) -> Option<&T> {
    timeline[..timeline.partition_point(|(since, _)| *since <= time)].last().map(|(_, state)| state)
}

impl Shown {
    /// An older state than the last is no news, unless the last was lost in a restore.
    pub fn note_node(&mut self, node: &Rc<Node>, way: Way, is_lost: impl Fn(&Node) -> bool, now: Time) {
        let is_news = match self.node(node.name, now) {
            Some(last) => node.version > last.version || (way != Way::Answer && is_lost(last) && !is_lost(node)),
            None => way != Way::Answer,
        };
        if is_news {
            self.nodes.entry(node.name).or_default().push((now, Some(node.clone())));
        }
        if way == Way::List {
            self.last_listed = now;
        }
    }

    pub fn note_any_reboot(&mut self, node: &Node, now: Time) {
        let is_earlier_boot = |last: &&Node| last.uid == node.uid && last.boot < node.boot;
        if let Some(last) = self.node(node.name, now).filter(is_earlier_boot) {
            let watched = WatchedReboot { last_report: last.heartbeat };
            self.reboots.insert((node.uid.clone(), node.boot), watched);
        }
    }

    pub fn watched_reboot(&self, node: &Node) -> Option<WatchedReboot> {
        self.reboots.get(&(node.uid.clone(), node.boot)).copied()
    }

    /// A restore of etcd can take back the write that stored a reboot, and the replica then finds that reboot late.
    pub fn forget_reboots(&mut self) {
        self.reboots.clear();
    }

    /// The longest that the replica has known the node to be Ready without a break, in this boot and up to this time.
    pub fn longest_ready(&self, node: &Node, time: Time) -> Time {
        let (mut longest, mut ready_until, mut first) = (0, time, None::<&Node>);
        for (since, old) in self.nodes[node.name].iter().rev().skip_while(|(since, _)| *since > time) {
            match old.as_deref() {
                Some(old) if old.uid == node.uid && old.boot != node.boot => return longest,
                Some(old) if old.uid == node.uid => {
                    if old.is_dead {
                        ready_until = *since;
                    }
                    (longest, first) = (longest.max(ready_until - since), Some(old));
                }
                _ => break,
            }
        }
        // For the time before it first saw the node, the replica goes by the node's own dates.
        let first_date = first.filter(|first| !first.is_dead).map(|first| first.ready_date.max(0).cast_unsigned());
        longest.max(first_date.map_or(0, |date| ready_until.saturating_sub(date.max(node.created))))
    }

    pub fn note_asked_for(&mut self, name: &str, now: Time) {
        let known = self.node(name, now).map(|node| (node.name, node.uid.clone()));
        self.asked_for.extend(known);
    }

    /// The answer to a get says nothing of a node that has taken the name since it was asked for.
    pub fn note_not_found(&mut self, name: &str, now: Time) {
        if let Some(uid) = self.asked_for.get(name).cloned() {
            self.note_gone(name, &uid, now);
        }
    }

    pub fn note_gone(&mut self, name: &str, uid: &str, now: Time) {
        if self.node(name, now).is_some_and(|last| last.uid == uid) {
            self.nodes.get_mut(name).unwrap().push((now, None));
        }
    }

    pub fn note_source(&mut self, source: Source, reports: &Reports, now: Time) {
        self.sources.entry(source).or_default().push((now, reports.clone()));
    }

    pub fn node(&self, name: &str, time: Time) -> Option<&Node> {
        at(self.nodes.get(name)?, time)?.as_deref()
    }

    pub fn reports(&self, source: Source, time: Time) -> Option<&Reports> {
        at(self.sources.get(&source)?, time)
    }

    /// `from`, and each later time up to `to` at which the node or a source was shown anew.
    pub fn moments(&self, name: &str, from: Time, to: Time) -> impl Iterator<Item = Time> {
        let of_node = self.nodes.get(name).into_iter().flatten().map(|(time, _)| *time);
        let of_sources = self.sources.values().flatten().map(|(time, _)| *time);
        of_node.chain(of_sources).filter(move |time| (from..=to).contains(time)).chain([from])
    }

    /// When the replica was first shown the report that the node had at this time.
    pub fn first_sight_of_report(&self, node: &Node, time: Time) -> Time {
        let report = |node: &Node| (node.condition.is_good, node.heartbeat_date, node.transition_date);
        let is_same = |old: &Rc<Node>| old.uid == node.uid && report(old) == report(node);
        let earlier = self.nodes[node.name].iter().rev().skip_while(|(since, _)| *since > time);
        earlier.take_while(|(_, old)| old.as_ref().is_some_and(is_same)).last().map_or(time, |(since, _)| *since)
    }
}

#[test]
fn a_late_answer_that_a_node_is_gone_says_nothing_of_its_successor() {
    let node = |uid: &str, version| Rc::new(Node { name: "n", uid: uid.to_owned(), version, ..Node::default() });
    let mut shown = Shown::default();
    shown.note_node(&node("first", 1), Way::Watch, |_| false, 1);
    shown.note_asked_for("n", 2);
    shown.note_node(&node("second", 2), Way::Watch, |_| false, 3);
    shown.note_not_found("n", 4);
    assert!(shown.node("n", 4).is_some());
    shown.note_asked_for("n", 5);
    shown.note_not_found("n", 6);
    assert!(shown.node("n", 6).is_none());
}

#[test]
fn a_node_has_been_ready_by_its_own_dates_until_it_is_seen_to_die_or_reboot() {
    let first = Node { name: "n", version: 1, created: 10, ready_date: 30, ..Node::default() };
    let dead = Node { version: 2, is_dead: true, ..first.clone() };
    let back = Node { version: 3, ..first.clone() };
    let rebooted = Node { version: 4, boot: 1, ..first.clone() };
    let mut shown = Shown::default();
    for (node, time) in [(&first, 40), (&dead, 50), (&back, 60), (&rebooted, 100)] {
        shown.note_node(&Rc::new(node.clone()), Way::Watch, |_| false, time);
    }
    let asked = [(&first, 45), (&dead, 55), (&back, 70), (&back, 90), (&rebooted, 105)];
    assert_eq!(asked.map(|(node, time)| shown.longest_ready(node, time)), [15, 20, 20, 30, 5]);
}
