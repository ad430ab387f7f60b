//! A replica's lists and watches of nodes and rules.

use std::{collections::BTreeMap, ops::Range};

use super::{
    faults::Fault,
    model::{MILLISECOND, SECOND, Source, Time},
    oracle::Told,
    replica::Id,
    translate,
    world::World,
};
use crate::fleet::Input;

#[derive(Default)]
pub struct Watches {
    /// How much of the log of nodes has been delivered, while a watch is open.
    position: Option<usize>,
    /// These two count the lists that were begun, so that one which was replaced can be dropped.
    lists: u32,
    catch_ups: u32,
    /// The sources that are followed.
    pub sources: BTreeMap<Source, Told>,
}

impl Watches {
    /// Once a replica has started, only a fault closes its watch of nodes.
    pub fn is_open(&self) -> bool {
        self.position.is_some()
    }

    pub fn abandon_catch_up(&mut self) {
        self.catch_ups += 1;
    }
}

impl World {
    pub fn notify_all_watches(&mut self) {
        self.notify_node_watches();
        self.notify_rule_watches();
        self.notify_sources();
    }

    pub fn notify_node_watches(&mut self) {
        self.notify(Self::deliver_nodes);
    }

    pub fn notify_rule_watches(&mut self) {
        self.notify(Self::want_rules);
    }

    pub fn notify(&mut self, deliver: fn(&mut Self, Id)) {
        for id in self.running() {
            let latency = self.latency();
            self.on_replica(id, latency, move |world| {
                if !world.is_lagging(id) {
                    deliver(world, id);
                }
            });
        }
    }

    /// Ends each watch of nodes after `noticed_after`. In an outage nothing more comes on it meanwhile.
    pub fn break_watches(&mut self, noticed_after: Range<Time>) {
        for id in self.running() {
            if self.has(Fault::Outage) {
                let watches = &mut self.replicas[id].watches;
                (watches.position, watches.lists) = (None, watches.lists + 1);
            }
            let delay = self.random.u64(noticed_after.clone());
            self.on_replica(id, delay, move |world| {
                world.feed(id, Input::WatchBroke);
                world.list_and_watch(id);
            });
        }
    }

    /// Most lists are quick, as a small fleet's are.
    fn time_for_list(&mut self) -> Time {
        if self.chance(4) { self.random.u64(..5 * SECOND) } else { self.latency() }
    }

    pub fn list_and_watch(&mut self, id: Id) {
        let watches = &mut self.replicas[id].watches;
        (watches.position, watches.lists) = (None, watches.lists + 1);
        let (list, pause) = (watches.lists, self.random.u64(..500 * MILLISECOND));
        let is_replaced = move |world: &Self| world.replicas[id].watches.lists != list;
        self.on_replica(id, pause, move |world| {
            if is_replaced(world) {
                return;
            }
            world.feed(id, Input::ListBegan);
            let (nodes, position, took) = (world.store.nodes.clone(), world.node_log.len(), world.time_for_list());
            let has_failed = world.has(Fault::Outage);
            world.on_replica(id, if has_failed { SECOND } else { took }, move |world| {
                if is_replaced(world) {
                    return;
                } else if has_failed {
                    world.feed(id, Input::WatchBroke);
                    return world.list_and_watch(id);
                }
                nodes.values().for_each(|node| world.feed(id, Input::NodeListed(translate::node(node))));
                world.feed(id, Input::ListEnded);
                world.feed(id, Input::WatchOpened);
                world.replicas[id].watches.position = Some(position);
                world.notify_node_watches();
            });
        });
    }

    /// Delivers one event, so that an answer can come between two.
    fn deliver_nodes(&mut self, id: Id) {
        let Some(position) = &mut self.replicas[id].watches.position else { return };
        let Some((node, is_gone)) = self.node_log.get(*position) else { return };
        *position += 1;
        let input = if *is_gone { Input::NodeGone } else { Input::NodeSeen }(translate::node(node));
        if *position < self.node_log.len() {
            self.on_replica(id, 100, move |world| world.deliver_nodes(id));
        }
        self.feed(id, input);
    }

    pub fn catch_up(&mut self, id: Id) {
        self.replicas[id].watches.abandon_catch_up();
        let (catch_up, took) = (self.replicas[id].watches.catch_ups, self.time_for_list());
        let nodes = Some(self.store.nodes.clone()).filter(|_| !self.has(Fault::Outage));
        let was_restored = self.was_restored;
        self.on_replica(id, took, move |world| match nodes.filter(|_| world.was_restored == was_restored) {
            _ if world.replicas[id].watches.catch_ups != catch_up => {}
            None => world.catch_up(id),
            Some(nodes) => {
                world.feed(id, Input::CatchUpListed(nodes.values().map(|node| translate::node(node)).collect()));
                world.feed(id, Input::CatchUpEnded);
            }
        });
    }
}
