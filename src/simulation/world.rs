//! The clock, the things that are due to happen, and the cluster that they happen to.

use std::{
    collections::BTreeMap,
    fmt,
    hash::{DefaultHasher, Hasher},
    ops::Range,
    rc::Rc,
    time::Instant,
};

use fastrand::Rng;

use super::{
    election::Lease,
    evaluations::Evaluations,
    faults::Fault,
    model::{MILLISECOND, Node, Rule, SECOND, Store, Time},
    oracle::Oracle,
    pool::Pool,
    replica::Replica,
};

/// The first nodes are older than any join window by the time that anything else happens.
pub const START: Time = 100 * SECOND;
/// People and faults have stopped by then.
pub const CALM: Time = START + 150 * SECOND;
/// The longest chain of waits after that is a bypass, an election, a doubt, a back-off, a stale heartbeat, a `holdAfter`
/// and a hold's timeout.
const END: Time = CALM + 230 * SECOND;
/// The default `holdAfter` of a rule that evicts.
const LONGEST_DELAY: Time = 300 * SECOND;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Script {
    Usual,
    /// The cluster is a pool whose rule gives machines up.
    Machines,
}

type Task = Box<dyn FnOnce(&mut World)>;

pub struct World {
    pub now: Time,
    /// What the replicas' monotonic clocks read when the simulation begins.
    pub origin: Instant,
    pub random: Rng,
    pub store: Store,
    /// Each state of each node in order, as a watch gives them. The flag marks a deletion.
    pub node_log: Vec<(Rc<Node>, bool)>,
    /// Without a Lease there is only one replica.
    pub lease: Option<Lease>,
    /// The faults that are in force.
    pub faults: Vec<Fault>,
    pub was_restored: bool,
    /// Heartbeats make a slow write meet a conflict, so in half the seeds there are none, and such writes land.
    pub has_heartbeats: bool,
    /// In a third of the seeds every rule has a small budget and is seldom edited, so that budgets stay full.
    pub has_tight_budgets: bool,
    /// In a sixth of the seeds nothing goes wrong.
    has_faults: bool,
    /// In a third of the seeds one rule's taint is NoExecute.
    pub evicts: bool,
    /// Whether a vendor taints nodes. Unless it evicts, the rule that shares no taint then has the vendor's.
    pub has_vendor: bool,
    /// In a fifth of the seeds the cluster is a pool with a check, which has its own people and oracle.
    pub pool: Option<Pool>,
    /// Every replica that was ever started.
    /// These are kept for only some seeds, because making them is slow.
    pub evaluations: Option<Evaluations>,
    pub replicas: Vec<Replica>,
    pub oracle: Oracle,
    pub trace: Trace,
    tasks: BTreeMap<(Time, u64), Task>,
    tasks_so_far: u64,
}

#[derive(Default)]
pub struct Trace {
    is_printed: bool,
    hasher: DefaultHasher,
    pub counts: BTreeMap<&'static str, u64>,
}

impl Trace {
    pub fn count(&mut self, what: &'static str) {
        *self.counts.entry(what).or_default() += 1;
    }

    /// A hash of the time of everything that happened, and of the cluster's version at that time.
    pub fn digest(&self) -> u64 {
        self.hasher.finish()
    }
}

impl World {
    /// Panics if the oracle objects.
    pub fn run(seed: u64, script: Script, is_printed: bool) -> Trace {
        let mut random = Rng::with_seed(seed);
        let mut world = Self {
            now: 0,
            origin: Instant::now(),
            lease: (random.u8(..4) > 0).then(Lease::default),
            has_heartbeats: random.bool(),
            has_tight_budgets: random.u8(..3) == 0,
            has_faults: random.u8(..6) > 0,
            evicts: random.u8(..3) == 0,
            has_vendor: random.u8(..3) == 0,
            pool: (random.u8(..5) == 0 || script == Script::Machines).then(Pool::default),
            random,
            store: Store::default(),
            node_log: Vec::new(),
            faults: Vec::new(),
            was_restored: false,
            replicas: Vec::new(),
            oracle: Oracle::new(seed),
            trace: Trace { is_printed, ..Trace::default() },
            tasks: BTreeMap::new(),
            tasks_so_far: 0,
            evaluations: seed.is_multiple_of(7).then(Evaluations::new),
        };
        match (script, &world.pool) {
            (Script::Machines, _) => world.populate_machines(),
            (Script::Usual, Some(_)) => world.populate_pool(),
            (Script::Usual, None) => world.populate(),
        }
        world.now = START;
        if world.has_faults {
            world.plan_faults();
        }
        (0..if world.lease.is_some() { 2 } else { 1 }).for_each(|_| world.start_replica());
        let end = END + if world.evicts || script == Script::Machines { LONGEST_DELAY } else { 0 };
        while let Some(((due, _), task)) = world.tasks.pop_first().filter(|((due, _), _)| *due < end) {
            world.now = due.max(world.now + 1);
            task(&mut world);
        }
        let leader = world.replicas.iter().find(|replica| replica.is_running && replica.fleet.overview().is_some());
        let term = leader.expect("a replica leads").term;
        world.check_evaluations(term.0, world.pool.is_none(), end);
        match world.pool {
            Some(_) if script == Script::Machines => world.check_machines_at_rest(),
            Some(_) => world.check_pool_at_rest(),
            None => world.oracle.check_at_rest(&world.store, term, end),
        }
        world.trace
    }

    pub fn tell(&mut self, line: fmt::Arguments) {
        self.trace.hasher.write_u64(self.now ^ self.store.revision.rotate_left(40));
        if self.trace.is_printed {
            println!("{:>8.3} {line}", self.now as f64 / SECOND as f64);
        }
    }

    pub fn at(&mut self, due: Time, task: impl FnOnce(&mut Self) + 'static) {
        self.tasks_so_far += 1;
        self.tasks.insert((due, self.tasks_so_far), Box::new(task));
    }

    pub fn after(&mut self, delay: Range<Time>, task: impl FnOnce(&mut Self) + 'static) {
        let due = self.now + self.random.u64(delay);
        self.at(due, task);
    }

    /// How long a message takes one way.
    pub fn latency(&mut self) -> Time {
        let longest = if self.chance(20) { 400 } else { 20 };
        self.random.u64(MILLISECOND..longest * MILLISECOND)
    }

    pub fn chance(&mut self, one_in: u32) -> bool {
        self.random.u32(..one_in) == 0
    }

    pub fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.random.usize(..choices.len())].clone()
    }

    /// Stores the node under a new version. Like the API server, it keeps the version if nothing has changed.
    pub fn put_node(&mut self, node: Node) -> Rc<Node> {
        if let Some(same) = self.store.nodes.get(node.name).filter(|stored| ***stored == node) {
            return same.clone();
        }
        self.note_interruption(&node);
        if self.gives_machines_up() {
            self.note_openings(&node);
        }
        let node = Rc::new(Node { version: self.store.next_version(), ..node });
        self.tell(format_args!("stored {node:?}"));
        self.oracle.note_node(self.store.nodes.get(node.name).map(|old| &**old), &node);
        self.store.nodes.insert(node.name, node.clone());
        self.node_log.push((node.clone(), false));
        self.notify_node_watches();
        node
    }

    /// Does nothing if there is no such node, or if the cluster takes no writes.
    pub fn edit_node(&mut self, name: &str, edit: impl FnOnce(&mut Node)) {
        if self.takes_writes()
            && let Some(mut node) = self.store.nodes.get(name).map(|node| (**node).clone())
        {
            let read_by_rules = |node: &Node| {
                let labels = (node.pool, node.noise, node.is_labelled);
                (labels, node.is_exempt, node.condition, node.has_device, node.boot, node.is_dead)
            };
            let before = read_by_rules(&node);
            edit(&mut node);
            if read_by_rules(&node) != before {
                node.changed = self.now;
            }
            self.put_node(node);
        }
    }

    pub fn delete_node(&mut self, name: &str) {
        let Some(node) = self.store.nodes.remove(name) else { return };
        let node = Rc::new(Node { version: self.store.next_version(), ..(*node).clone() });
        self.tell(format_args!("deleted {name}"));
        self.oracle.note_deleted(&node);
        self.node_log.push((node, true));
        self.notify_node_watches();
    }

    /// Stores the rule with this name, or removes it.
    pub fn put_rule(&mut self, name: &str, rule: Option<Rule>) {
        let generation = self.store.next_version();
        self.tell(format_args!("rule {name} is {rule:?}"));
        self.store.rules.retain(|rule| rule.name != name);
        self.store.rules.extend(rule.map(|rule| Rule { generation, ..rule }));
        self.oracle.note_rules(&self.store.rules, self.now);
        self.notify_rule_watches();
    }
}
