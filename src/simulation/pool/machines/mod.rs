//! A pool whose rule gives machines up. The model knows which machines are broken, and which have run work.
//!
//! This file has what the machines do. Its [`people`] break and mend things, [`actions`] is the controller's shell, and
//! the [`oracle`] judges what becomes of each machine.

mod actions;
mod oracle;
mod people;

use std::collections::{BTreeMap, BTreeSet};

use super::RULE_UID;
use crate::simulation::{
    model::{
        Agents, Budget, Flaw, KEYS, Machine, NODE_NAMES, Need, Node, Record, Rule, SECOND, SHARED_KEY, SOFT_KEY,
        Signal, Time,
    },
    world::{CALM, START, World},
};

const KINDS: [&str; 2] = ["small", "large"];
/// A second rule holds a node until it has its network, which its agent needs.
const NETWORK: &str = "network";
/// A sound machine gets its network, and then its agent, within these times. Each is less than its rule's `holdTimeout`,
/// and together they are more than either.
const NETWORK_TAKES: Time = 50 * SECOND;
const AGENT_TAKES: Time = 15 * SECOND;

/// What is true of the whole run. What is true of one machine is in the store, so that a restore takes it back too.
#[derive(Default)]
pub struct Machines {
    /// The rule as people have last written it.
    rule: Rule,
    /// The kinds of which nearly every new machine is broken.
    doomed: &'static [&'static str],
    /// Whether people do nothing but scale nodes down. So many machines then fail that only the breaker limits the loss.
    is_left_alone: bool,
    has_slow_network: bool,
    has_repair_tool: bool,
    renames: usize,
    rule_edited: Time,
    /// How often people have done something that begins the breaker's count anew.
    fresh_starts: usize,
    /// The kind of the machine, for each pass and each repair.
    passes: Vec<&'static str>,
    /// The UIDs of the Nodes that registered with a hard taint, and have been held ever since.
    closed_from_birth: BTreeSet<String>,
    /// By the UID of the Node.
    given_up: BTreeMap<String, oracle::GivenUp>,
}

impl World {
    fn machines(&mut self) -> &mut Machines {
        self.pool().machines.as_mut().unwrap()
    }

    fn whole_truth(&self) -> &Machines {
        self.truth().machines.as_ref().unwrap()
    }

    pub fn gives_machines_up(&self) -> bool {
        self.pool.as_ref().is_some_and(|pool| pool.machines.is_some())
    }

    fn machine(&mut self, node: &Node) -> &mut Machine {
        self.store.machines.entry(node.uid.clone()).or_default()
    }

    /// The pool's rule, under each name that it has now.
    fn gate_rules(&self) -> Vec<Rule> {
        self.store.rules.iter().filter(|rule| rule.name != NETWORK).cloned().collect()
    }

    pub fn populate_machines(&mut self) {
        // The docs say that a controller with no Lease cannot notice every outage.
        (self.has_heartbeats, self.evicts, self.lease) = (false, false, Some(Default::default()));
        let has_check = self.chance(2);
        let rule = Rule {
            name: "pool",
            uid: RULE_UID.to_owned(),
            key: if self.chance(8) { SOFT_KEY } else { KEYS[0] },
            pool: "a",
            needs: vec![self.pick(&[Need::Condition, Need::Pod])],
            is_bootstrap_only: self.chance(3),
            join_window: self.pick(&[20, 120]) * SECOND,
            hold_after: Some(0),
            release_after: self.pick(&[0, 0, 100]) * SECOND,
            hold_timeout: (!has_check || !self.chance(4)).then_some(25 * SECOND),
            action: self.pick(&[Some("Condition"), Some("Replace"), Some("Replace"), None]),
            has_check,
            rejoins: self.chance(3),
            ..Rule::default()
        };
        let network = Rule {
            name: NETWORK,
            uid: "00000000-0000-0000-0000-000000000000".to_owned(),
            key: SHARED_KEY,
            pool: "a",
            needs: vec![Need::Device],
            join_window: 120 * SECOND,
            hold_after: Some(0),
            budget: Some(Budget::Percent(100)),
            hold_timeout: Some(60 * SECOND),
            ..Rule::default()
        };
        let is_left_alone = self.chance(3);
        self.pool().machines = Some(Machines {
            rule: rule.clone(),
            doomed: self.pick(&[&KINDS[..0], &KINDS[..1], &KINDS[..]]),
            is_left_alone,
            has_slow_network: !is_left_alone && self.chance(2),
            has_repair_tool: !self.chance(3),
            ..Machines::default()
        });
        for (name, kind) in NODE_NAMES.into_iter().zip(KINDS.into_iter().cycle()) {
            let up = Signal { is_good: true, since: 0 };
            let node = Node { condition: up, has_device: true, ..self.new_node(name, kind) };
            *self.machine(&node) = Machine { has_run_work: true, has_passed: true, ..Machine::default() };
            self.store.reports.pods.insert(name, up);
            self.put_node(node);
        }
        for rule in [rule, network] {
            self.put_rule(rule.name, Some(rule));
        }
        self.at(START, Self::act_on_machines);
        self.at(START, Self::run_machines);
        self.at(START, Self::run_kubelets);
        self.at(CALM, Self::mend_everything);
    }

    /// The API server keeps whole seconds of a creation time.
    fn new_node(&mut self, name: &'static str, kind: &'static str) -> Node {
        let created = self.now / SECOND * SECOND;
        Node { created, kind, is_labelled: true, is_faulty: false, ..self.new_machine(name) }
    }

    /// The node registers with the pool's taint, gets it from the join gate, or has none.
    fn buy_machine(&mut self, name: &'static str, kind: &'static str) {
        if !self.takes_writes() {
            return self.after(SECOND..2 * SECOND, move |world| world.buy_machine(name, kind));
        } else if self.store.nodes.contains_key(name) {
            return;
        }
        let (rule, is_doomed) = (self.whole_truth().rule.clone(), self.whole_truth().doomed.contains(&kind));
        let is_broken = self.now < CALM && if is_doomed { !self.chance(8) } else { self.chance(3) };
        let mut flaws = Vec::new();
        flaws.extend(rule.hold_timeout.iter().flat_map(|_| [Flaw::NoAgent, Flaw::NoAgent, Flaw::Dies]));
        if rule.has_check {
            flaws.extend([Flaw::FailsTest; 3]);
        }
        let cannot_test = rule.has_check && name == NODE_NAMES[0] && self.chance(2);
        let flaw = if cannot_test { Some(Flaw::CannotTest) } else { is_broken.then(|| self.pick(&flaws)) };

        let mut node = Node { is_faulty: flaw == Some(Flaw::FailsTest), ..self.new_node(name, kind) };
        node.has_device = !self.whole_truth().has_slow_network;
        node.set_taint(SHARED_KEY, !node.has_device);
        let is_tainted = !self.chance(4);
        node.set_taint(rule.key, is_tainted);
        if is_tainted && self.chance(2) {
            for Rule { name, uid, key, .. } in self.gate_rules().into_iter().filter(Rule::is_live) {
                let [rule, key, began] = [name, key, "joining"].map(str::to_owned);
                let is_never_open = key != SOFT_KEY;
                node.records
                    .insert(uid, Record { rule, key, since: node.created, began, is_never_open, ..Record::default() });
            }
        }
        *self.machine(&node) =
            Machine { flaw, network_at: self.now + self.random.u64(..NETWORK_TAKES), ..Machine::default() };
        if is_tainted && rule.key != SOFT_KEY {
            self.machines().closed_from_birth.insert(node.uid.clone());
        }
        self.store.reports.pods.insert(name, Signal { is_good: false, since: self.now });
        self.notify_sources();
        self.put_node(node);
    }

    /// Karpenter makes another machine of the same kind soon after.
    fn replace_machine(&mut self, node: &Node) {
        let (name, kind) = (node.name, node.kind);
        self.note_pass(node);
        self.delete_node(name);
        self.after(SECOND..5 * SECOND, move |world| world.buy_machine(name, kind));
    }

    fn run_machines(&mut self) {
        self.after(SECOND / 2..SECOND * 3 / 2, Self::run_machines);
        for node in self.store.nodes.clone().values().filter(|_| self.takes_writes()).cloned().collect::<Vec<_>>() {
            let (now, machine) = (self.now, self.machine(&node).clone());
            if node.has_timeout_condition && self.whole_truth().has_repair_tool && self.chance(4) {
                self.replace_machine(&node);
            } else if machine.flaw == Some(Flaw::Dies) && !node.is_dead && self.chance(8) {
                self.edit_node(node.name, |node| (node.is_dead, node.ready_date) = (true, now.cast_signed()));
            } else if !node.is_dead {
                if now >= machine.network_at {
                    self.edit_node(node.name, |node| node.has_device = true);
                }
                self.run_agent(&node);
                self.run_work(&node);
            }
            self.note_pass(&node);
        }
    }

    fn run_agent(&mut self, node: &Node) {
        let is_kept_off = self.store.reports.agents == Agents::Intolerant && node.has_taint(KEYS[0]);
        let can_start = self.machine(node).flaw != Some(Flaw::NoAgent)
            && node.has_device
            && !is_kept_off
            && self.store.reports.agents != Agents::Crashing;
        let (now, takes) = (self.now, self.random.u64(..AGENT_TAKES));
        let machine = self.machine(node);
        machine.agent_at = (can_start && !node.condition.is_good).then(|| machine.agent_at.unwrap_or(now + takes));
        if machine.agent_at.is_some_and(|at| at <= now) {
            machine.has_crashed_agent = false;
            self.set_agent(node.name, true);
        }
    }

    /// The agent has a pod, and reports a condition.
    fn set_agent(&mut self, name: &'static str, is_up: bool) {
        let (now, before) = (self.now, self.store.nodes[name].clone());
        self.note_pass(&before);
        if self.store.reports.pods[name].is_good != is_up {
            self.store.reports.pods.insert(name, Signal { is_good: is_up, since: now });
            self.notify_sources();
        }
        self.edit_node(name, |node| node.report(is_up, now));
    }

    /// Work lands on any node that has no hard taint, and most of it soon ends.
    fn run_work(&mut self, node: &Node) {
        let (is_open, happens) = (node.taints.iter().all(|key| key == SOFT_KEY), self.chance(2));
        // Nothing can show that a job has come and gone before a new node was first held. The docs say so.
        let must_last = self.now < node.created + 100 * SECOND && !self.machine(node).was_held;
        let machine = self.machine(node);
        if happens && machine.has_work {
            machine.has_work = machine.has_lasting_work;
        } else if happens && is_open {
            (machine.has_work, machine.has_run_work, machine.has_lasting_work) = (true, true, must_last);
        }
    }
}
