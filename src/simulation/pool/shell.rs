//! What `controller::checks` does, with time for anything to happen between two requests.

use std::collections::BTreeMap;

use super::pods::template_digest;
use crate::{
    fleet::Input,
    policy::{
        launches::{Creation, Launcher, Order, Step, Template},
        node::Node,
        requirements::{Topic, check_facts::CheckReport},
        rule::Rule,
    },
    simulation::{
        faults::Fault,
        model::{self, CheckPod, Phase, SECOND},
        oracle::Term,
        replica::Id,
        translate,
        world::World,
    },
};

/// What the controller for checks remembers: its term, and a launcher for each rule by UID.
#[derive(Default)]
struct Memory {
    term: Term,
    launchers: BTreeMap<String, Launcher>,
}

/// The orders of one reconcile that have yet to be carried out, with the rule and the template that they are for.
struct Errands {
    rule_uid: String,
    template: u32,
    orders: Vec<Order>,
}

impl World {
    pub fn start_pool_controllers(&mut self, id: Id) {
        self.later(id, move |world| world.reconcile_checks(id, Memory::default()));
        if self.gives_machines_up() {
            self.later(id, move |world| world.take_timeout_actions(id, Default::default()));
        }
    }

    pub(super) fn later(&mut self, id: Id, step: impl FnOnce(&mut Self) + 'static) {
        let pause = self.random.u64(SECOND / 5..2 * SECOND);
        self.on_replica(id, pause, step);
    }

    pub(super) fn after_request(&mut self, id: Id, step: impl FnOnce(&mut Self) + 'static) {
        let took = 2 * self.latency();
        self.on_replica(id, took, step);
    }

    pub(super) fn can_write(&self, id: Id) -> bool {
        self.may_write(id) && self.takes_writes()
    }

    /// The rule as the replica has it, if it leads and that is the stored version.
    pub(super) fn led_rule(&self, id: Id, stored: &model::Rule) -> Option<Rule> {
        let rule = self.replicas[id].fleet.overview()?.context.rules.by_uid(&stored.uid.as_str().into())?;
        (rule.generation == stored.generation.cast_signed() && !self.has(Fault::Outage)).then(|| rule.clone())
    }

    fn read_node(&self, name: &str) -> Option<Node> {
        self.store.nodes.get(name).map(|node| translate::node(node))
    }

    fn reconcile_checks(&mut self, id: Id, memory: Memory) {
        // A replica that has lost the Lease has lost what it remembered too.
        let term = self.replicas[id].term;
        let mut memory = if memory.term == term { memory } else { Memory { term, ..Memory::default() } };
        let stored = self.pick(&self.store.rules.clone());
        let Some(rule) = self.led_rule(id, &stored).filter(|_| stored.has_check) else {
            return self.later(id, move |world| world.reconcile_checks(id, memory));
        };
        let (template, key) = (self.store.template, rule.checks()[0].key.clone());
        let digest = template_digest(template);
        let (placement, claims) = Default::default();
        let templates = [(key.clone(), Template { digest, made_from: digest, placement, claims })].into();
        self.after_request(id, move |world| {
            world.feed(id, Input::TimePassed);
            let fleet = world.replicas[id].fleet.overview().filter(|_| world.replicas[id].term == term);
            let launcher = memory.launchers.entry(stored.uid.clone()).or_default();
            let Some(launches) = fleet.and_then(|fleet| fleet.launches(&rule, &templates, launcher)) else {
                return world.later(id, move |world| world.reconcile_checks(id, memory));
            };
            if launches.awaits_rules {
                world.want_rules(id);
            }
            let (topic, report) =
                (Topic::Checks, CheckReport { templates: vec![(key, digest)], stuck: launches.stuck });
            world.feed(id, Input::ChecksReported { rule_uid: rule.uid.clone(), report });
            world.feed(
                id,
                Input::Inquired { rule_uid: rule.uid, topic, trouble: launches.obstacle.map(|why| topic.trouble(why)) },
            );
            world.check_who_is_counted_as_passing(id);
            world.follow_orders(id, Errands { rule_uid: stored.uid, template, orders: launches.orders }, memory);
        });
    }

    fn follow_orders(&mut self, id: Id, mut errands: Errands, mut memory: Memory) {
        let term = memory.term;
        let Some(order) = errands.orders.pop().filter(|_| self.replicas[id].term == term && !self.has(Fault::Outage))
        else {
            return self.later(id, move |world| world.reconcile_checks(id, memory));
        };
        let (read, fresh) = (self.store.nodes.get(&*order.node_name).cloned(), self.read_node(&order.node_name));
        let was_restored = self.was_restored;
        self.after_request(id, move |world| {
            let is_sent = world.can_write(id) && world.replicas[id].term == term && world.was_restored == was_restored;
            match (&order.step, read) {
                _ if !is_sent || !order.stands_for(fresh.as_ref()) => {}
                (Step::Make(key), Some(node)) => {
                    let is_taken = world.store.reports.check_pods.contains_key(&*order.pod);
                    let creation = if is_taken { Creation::NameTaken } else { Creation::Made };
                    memory.launchers.entry(errands.rule_uid.clone()).or_default().note_try(
                        &order.pod,
                        creation,
                        world.clocks(),
                    );
                    if !is_taken {
                        if !world.gives_machines_up() {
                            world.check_launch(&node);
                        }
                        let pod = CheckPod {
                            uid: format!("pod-{}", world.now),
                            node: node.name,
                            node_uid: node.uid.clone(),
                            rule_uid: errands.rule_uid.clone(),
                            check_key: key.to_string(),
                            template: errands.template,
                            created: world.now,
                            phase: Phase::Pending,
                            since: world.now,
                        };
                        world.store.reports.check_pods.insert(order.pod.to_string(), pod);
                    }
                }
                (Step::Make(_), None) => {}
                (Step::Delete(uid), _) => world.store.reports.check_pods.retain(|_, pod| pod.uid != uid.to_string()),
            }
            world.tell(format_args!("{term:?} has had the order {} {:?}", order.pod, order.step));
            world.notify_sources();
            world.follow_orders(id, errands, memory);
        });
    }
}
