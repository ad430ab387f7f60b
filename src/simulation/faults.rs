//! The ways in which the cluster misbehaves, and when. Three may be in force at once.

use super::{
    model::{KEYS, MILLISECOND, NODE_NAMES, Node, SECOND, Time},
    replica::Id,
    world::{CALM, START, World},
};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    /// No request is answered.
    Outage,
    /// etcd takes no writes. Reads and watches work.
    ReadOnly,
    /// A gateway answers half of the controller's writes and reads of nodes with this code and `Retry-After`.
    Gateway(u16, u32),
    /// The controller's role does not let it patch nodes.
    NoPermission,
    /// Every third read of the rules gets a 429. This one lasts to the end.
    ThrottledReads,
    LostAnswers,
    /// Writes take up to the 34 s that the API server allows them.
    SlowWrites,
    /// The watches of every replica lag, except those of the one that is named.
    LaggingWatches(Option<Id>),
    UnreadableSources,
    WebhookStripsRecords,
    /// A webhook puts back the taints that a write removes.
    WebhookKeepsTaints,
    WebhookDropsTaint(&'static str),
    /// A policy refuses any write to this node, with this code.
    PolicyRefusesNode(&'static str, u16),
    /// A policy refuses any write that adds or removes this taint, with this code.
    PolicyRefusesTaint(&'static str, u16),
    /// Another controller keeps adding this taint to this node, or keeps removing it.
    Rival(&'static str, &'static str, bool),
    /// An agent changes a label of this node all the time.
    LabelStorm(&'static str),
}

impl World {
    pub fn has(&self, fault: Fault) -> bool {
        self.faults.contains(&fault)
    }

    pub fn is_lagging(&self, id: Id) -> bool {
        self.faults.iter().any(|fault| matches!(fault, Fault::LaggingWatches(spared) if *spared != Some(id)))
    }

    pub fn takes_writes(&self) -> bool {
        !self.has(Fault::Outage) && !self.has(Fault::ReadOnly)
    }

    pub fn plan_faults(&mut self) {
        if self.chance(4) {
            self.faults.push(Fault::ThrottledReads);
        }
        self.plan_series(|world, length| match world.random.u8(..12) {
            0 => world.begin(Fault::Outage, length),
            1 | 2 => world.begin(Fault::ReadOnly, length),
            3 => world.restore_later(length),
            4..7 => world.begin(Fault::LaggingWatches(None), length),
            9 | 10 => world.hand_over_to_a_lagging_standby(length),
            7 => world.break_watches(0..1),
            8 => world.begin(Fault::UnreadableSources, length),
            _ => {}
        });
        self.plan_series(|world, length| match world.random.u8(..6) {
            0 => world.kill_a_replica(length),
            1 => world.stop_a_replica(),
            2 => world.pause_a_replica(length),
            _ => {}
        });
        self.plan_series(|world, length| {
            let (name, key, code) = (world.pick(&NODE_NAMES), world.pick(&KEYS), world.pick(&[400, 403, 413, 422]));
            let faults = [
                Fault::Gateway(world.pick(&[404, 429, 429, 502]), world.pick(&[0, 2, 9])),
                Fault::NoPermission,
                Fault::LostAnswers,
                Fault::SlowWrites,
                Fault::SlowWrites,
                Fault::WebhookStripsRecords,
                Fault::WebhookKeepsTaints,
                Fault::WebhookDropsTaint(key),
                Fault::PolicyRefusesNode(name, code),
                Fault::PolicyRefusesTaint(key, code),
                Fault::Rival(name, key, world.random.bool()),
                Fault::LabelStorm(name),
            ];
            let fault = world.pick(&faults);
            world.begin(fault, length);
        });
    }

    /// Plans one fault after another. Between two of them every reporter has a turn.
    fn plan_series(&mut self, begin: fn(&mut Self, Time)) {
        let mut time = START + self.random.u64(..20 * SECOND);
        loop {
            let length = self.random.u64(SECOND..45 * SECOND);
            if time + length > CALM {
                return;
            }
            self.at(time, move |world| begin(world, length));
            time += length + self.random.u64(7 * SECOND..20 * SECOND);
        }
    }

    fn begin(&mut self, fault: Fault, length: Time) {
        self.tell(format_args!("FAULT {fault:?} begins"));
        self.faults.push(fault);
        match fault {
            Fault::Outage => self.break_watches_sooner_or_later(),
            // The docs say that a controller with no Lease cannot notice this.
            Fault::ReadOnly if self.lease.is_none() => self.oracle.excuse_stale_holds(self.now + length + 7 * SECOND),
            // A watch that is silent for longer is given up, and the nodes are listed again.
            Fault::LaggingWatches(_) if length > 29 * SECOND => self.break_watches(29 * SECOND..30 * SECOND),
            Fault::UnreadableSources => self.notify_sources(),
            Fault::Rival(..) | Fault::LabelStorm(_) => self.meddle(fault),
            _ => {}
        }
        self.after(length..length + 1, move |world| {
            world.tell(format_args!("FAULT {fault:?} ends"));
            world.faults.retain(|other| *other != fault);
            world.notify_all_watches();
        });
    }

    fn break_watches_sooner_or_later(&mut self) {
        let latest = self.pick(&[1, 29 * SECOND]);
        self.break_watches(0..latest);
        self.notify_sources();
    }

    fn meddle(&mut self, fault: Fault) {
        let gap = match fault {
            _ if !self.has(fault) => return,
            // A taint that goes and comes back while no controller looks leaves no trace of the work that ran meanwhile.
            Fault::Rival(.., true) if self.gives_machines_up() => return,
            Fault::Rival(name, key, adds) => {
                self.edit_node(name, |node| node.set_taint(key, adds));
                if adds && let Some(node) = self.store.nodes.get(name) {
                    self.oracle.excuse_stranding(node, key);
                }
                500 * MILLISECOND
            }
            Fault::LabelStorm(name) => {
                self.edit_node(name, |node| node.noise += 1);
                // The storm comes in bursts, which keeps the seed short.
                if self.chance(60) { 20 * SECOND } else { 20 * MILLISECOND }
            }
            _ => return,
        };
        self.after(0..gap, move |world| world.meddle(fault));
    }

    fn hand_over_to_a_lagging_standby(&mut self, length: Time) {
        let leader = self.running().into_iter().find(|id| self.may_write(*id));
        let length = length.min(29 * SECOND);
        self.begin(Fault::LaggingWatches(leader), length);
        if let Some(id) = leader {
            self.after(length / 2..length, move |world| world.stop_replica(id));
        }
    }

    /// Takes a snapshot now, and restores it during an outage at the end of `length`.
    fn restore_later(&mut self, length: Time) {
        const DOWNTIME: Time = 5 * SECOND;
        let Some(delay) = length.checked_sub(DOWNTIME).filter(|_| !self.was_restored) else { return };
        let snapshot = self.store.clone();
        self.after(delay..delay + 1, |world| {
            world.begin(Fault::Outage, DOWNTIME);
            world.tell(format_args!("FAULT etcd is restored"));
            (world.store, world.was_restored) = (snapshot, true);
            world.store.revision += 1;
            world.oracle.note_restore(&world.store, world.now);
        });
    }

    /// What admission makes of a write, or the code with which it refuses it.
    pub fn admit(&self, before: &Node, mut node: Node) -> Result<Node, u16> {
        for fault in &self.faults {
            match *fault {
                Fault::WebhookStripsRecords => node.records.clear(),
                Fault::WebhookKeepsTaints => before.taints.iter().for_each(|key| node.set_taint(key, true)),
                Fault::WebhookDropsTaint(key) if !before.has_taint(key) => node.set_taint(key, false),
                Fault::PolicyRefusesNode(name, code) if name == node.name => return Err(code),
                Fault::PolicyRefusesTaint(key, code) if node.has_taint(key) != before.has_taint(key) => {
                    return Err(code);
                }
                _ => {}
            }
        }
        Ok(node)
    }
}
