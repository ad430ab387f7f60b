//! One process of the controller: the real fleet, in a shell that does what `controller::driver` does.

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use super::{
    election::Candidate,
    model::{MILLISECOND, SECOND, Time},
    oracle::{Evidence, Term, Way},
    requests::RuleReads,
    translate,
    watches::Watches,
    world::World,
};
use crate::{
    fleet::{Effect, Fleet, Input, Notice, Settings, Wave},
    policy::{node::Node, text::Text, time::Now},
};

/// A replica's place in [`World::replicas`].
pub type Id = usize;

pub struct Replica {
    pub fleet: Fleet,
    pub is_running: bool,
    /// This changes when the replica stops leading, after which its requests are answered to nobody.
    pub term: Term,
    pub candidate: Candidate,
    pub watches: Watches,
    pub rule_reads: RuleReads,
    /// What the replica had been told when it began each write that is under way, by node name.
    pub evidence: BTreeMap<Text, Evidence>,
    paused_until: Time,
    alarm: Option<Time>,
}

impl World {
    pub fn instant(&self) -> Instant {
        self.origin + Duration::from_micros(self.now)
    }

    pub fn clocks(&self) -> Now {
        Now { wall: translate::moment(self.now), instant: self.instant() }
    }

    pub fn start_replica(&mut self) {
        let (id, workers) = (self.replicas.len(), self.pick(&[2, 4, 16]));
        self.tell(format_args!("replica {id} starts"));
        // Six nodes make no wave of the usual size.
        let wave = self.pick(&[Wave::default(), Wave { nodes_in_line: 3, writes_per_second: 1 }]);
        let fleet = Fleet::new(
            Settings { workers, wave, announces_nodes: self.evaluations.is_some() },
            self.random.u64(..),
            self.clocks(),
        );
        self.replicas.push(Replica {
            fleet,
            is_running: true,
            term: (id, 0),
            candidate: Candidate::default(),
            watches: Watches::default(),
            rule_reads: RuleReads::default(),
            evidence: BTreeMap::new(),
            paused_until: 0,
            alarm: None,
        });
        self.stand_for_election(id);
        self.list_and_watch(id);
        self.want_rules(id);
        if self.pool.is_some() {
            self.start_pool_controllers(id);
        }
    }

    pub fn running(&self) -> Vec<Id> {
        (0..self.replicas.len()).filter(|id| self.replicas[*id].is_running).collect()
    }

    /// The leader more often than not.
    fn pick_replica(&mut self) -> Option<Id> {
        let mut choices = self.running();
        choices.extend(self.running().into_iter().filter(|id| self.replicas[*id].fleet.overview().is_some()));
        self.random.choice(choices)
    }

    pub fn kill_a_replica(&mut self, downtime: Time) {
        let Some(id) = self.pick_replica() else { return };
        self.tell(format_args!("FAULT replica {id} is killed"));
        self.replicas[id].is_running = false;
        self.after(0..downtime, Self::start_replica);
    }

    pub fn stop_a_replica(&mut self) {
        if let Some(id) = self.pick_replica() {
            self.stop_replica(id);
        }
    }

    pub fn stop_replica(&mut self, id: Id) {
        self.on_replica(id, 0, move |world| {
            world.feed(id, Input::Stopping);
            let drain = world.random.u64(..500 * MILLISECOND);
            world.on_replica(id, drain, move |world| {
                world.replicas[id].is_running = false;
                world.release_lease(id);
                world.after(0..SECOND, Self::start_replica);
            });
        });
    }

    pub fn pause_a_replica(&mut self, length: Time) {
        let Some(id) = self.pick_replica() else { return };
        self.tell(format_args!("FAULT replica {id} is paused"));
        self.replicas[id].paused_until = self.now + length;
    }

    /// Has the replica do something after `delay`. What falls due while it is paused happens in any order when it wakes.
    pub fn on_replica(&mut self, id: Id, delay: Time, task: impl FnOnce(&mut Self) + 'static) {
        self.at(self.now + delay, move |world| match world.replicas[id].paused_until.checked_sub(world.now) {
            _ if !world.replicas[id].is_running => {}
            Some(left) => {
                let delay = left + world.random.u64(1..MILLISECOND);
                world.on_replica(id, delay, task);
            }
            None => task(world),
        });
    }

    pub fn feed(&mut self, id: Id, input: Input) {
        self.now += 1;
        self.tell(format_args!("    {id} <- {input:?}"));
        self.note_shown(id, &input);
        let now = self.clocks();
        for effect in self.replicas[id].fleet.handle(input, now) {
            self.tell(format_args!("    {id} -> {effect:?}"));
            self.carry_out(id, effect);
        }
        self.set_alarm(id);
    }

    /// Tells the oracle which states of nodes the input shows to the replica.
    fn note_shown(&mut self, id: Id, input: &Input) {
        let is_watching = self.replicas[id].watches.is_open();
        let mut show = |node: &Node, way| {
            if is_watching {
                self.oracle.note_watched(id, node.version, self.now);
            }
            self.oracle.note_shown(id, node.version, way, self.now);
        };
        match input {
            Input::NodeListed(node) => show(node, Way::List),
            Input::NodeSeen(node) => show(node, Way::Watch),
            Input::CatchUpListed(page) => page.iter().for_each(|node| show(node, Way::Watch)),
            Input::Patched { result: Ok(node), .. }
            | Input::Fetched { result: Ok(Some(node)), .. }
            | Input::Checked { node: Some(node), .. } => show(node, Way::Answer),
            Input::NodeGone(node) => self.oracle.note_shown_gone(id, &node.name, &node.uid.to_string(), self.now),
            Input::Fetched { name, result: Ok(None) } => self.oracle.note_not_found(id, name, self.now),
            _ => {}
        }
    }

    fn set_alarm(&mut self, id: Id) {
        let replica = &mut self.replicas[id];
        let Some(deadline) = replica.fleet.next_deadline() else { return };
        let due = Time::try_from((deadline - self.origin).as_micros()).unwrap() + 1;
        if replica.alarm.is_none_or(|alarm| due < alarm) {
            replica.alarm = Some(due);
            self.on_replica(id, due.saturating_sub(self.now), move |world| {
                if world.replicas[id].alarm.take_if(|alarm| *alarm == due).is_some() {
                    world.feed(id, Input::TimePassed);
                }
            });
        }
    }

    fn carry_out(&mut self, id: Id, effect: Effect) {
        match effect {
            Effect::PatchNode { node, changes } => self.patch_node(id, &node, &changes),
            Effect::ReadSources { name, sources } => self.read_sources(id, name, sources),
            Effect::GetNode(name) => {
                self.oracle.note_asked_for(id, &name, self.now);
                self.get_node(id, name, |name, result| Input::Fetched { name, result });
            }
            Effect::CheckNode(name) => {
                self.get_node(id, name, |name, result| Input::Checked { name, node: result.ok().flatten() })
            }
            Effect::AbandonRequests => {
                self.replicas[id].term.1 += 1;
                self.replicas[id].evidence.clear();
            }
            Effect::CatchUp => self.catch_up(id),
            Effect::AbandonCatchUp => self.replicas[id].watches.abandon_catch_up(),
            Effect::WatchAfresh => self.list_and_watch(id),
            Effect::ReadRules { after } if self.replicas[id].rule_reads.began > Some(after) => {}
            Effect::ReadRules { .. } => self.want_rules(id),
            Effect::ReadStatuses { .. } => {
                self.replicas[id].rule_reads.wants_statuses = true;
                self.want_rules(id);
            }
            Effect::Probe => self.want_probe(id),
            Effect::FollowSources(needed) => self.follow(id, &needed),
            Effect::ReconcileRule(name) => self.reconcile_rule(id, name, MILLISECOND),
            Effect::ReconcileNodes(names) => names.into_iter().for_each(|name| self.reconcile_node(id, name)),
            Effect::ReconcileAllNodes => self.reconcile_all_nodes(id),
            Effect::Tell(Notice::Evaluated { node, .. }) => drop(self.replicas[id].evidence.remove(&node)),
            Effect::TellOfContest { .. } | Effect::Tell(_) => {}
        }
    }
}
