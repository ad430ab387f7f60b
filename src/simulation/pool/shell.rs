//! What `controller::checks` and `controller::timeout_actions` do, with time for anything to happen between two requests.

use std::collections::BTreeMap;

use super::pods::template_digest;
use crate::{
    api::{Replacements, RuleStatus},
    fleet::Input,
    policy::{
        launches::{Creation, Launcher, Order, Step, Template},
        node::{Node, Placement},
        requirements::{Topic, check_facts::CheckReport},
        rule::Rule,
        status::breaker,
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

/// What a write of the rule's status is conditional on: its generation, and what the status held.
type Version = (u64, Option<String>);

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
        if self.pool_rule().action.is_some() {
            self.later(id, move |world| world.look_for_victim(id));
        }
    }

    fn later(&mut self, id: Id, step: impl FnOnce(&mut Self) + 'static) {
        let pause = self.random.u64(SECOND / 5..2 * SECOND);
        self.on_replica(id, pause, step);
    }

    fn after_request(&mut self, id: Id, step: impl FnOnce(&mut Self) + 'static) {
        let took = 2 * self.latency();
        self.on_replica(id, took, step);
    }

    fn can_write(&self, id: Id) -> bool {
        self.may_write(id) && self.takes_writes()
    }

    /// The rule as the replica has it, if it leads and that is the stored version.
    fn led_rule(&self, id: Id, stored: &model::Rule) -> Option<Rule> {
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
        let templates = [(key.clone(), Template { digest, made_from: digest, placement: Placement::default() })].into();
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
                        world.check_launch(&node);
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

    fn status_version(&self) -> Version {
        (self.pool_rule().generation, self.store.replacements.clone())
    }

    fn store_replacements(&mut self, id: Id, version: &Version, new: Option<&Replacements>) -> bool {
        let lands = self.can_write(id) && self.status_version() == *version;
        if lands {
            self.store.replacements = new.map(|new| serde_json::to_string(new).unwrap());
            self.tell(format_args!("the replacements are {new:?}"));
        }
        lands
    }

    fn look_for_victim(&mut self, id: Id) {
        let again = move |world: &mut Self| world.later(id, move |world| world.look_for_victim(id));
        let Some(rule) = self.led_rule(id, self.pool_rule()) else { return again(self) };
        let topic =
            if self.pool_rule().action == Some("Replace") { Topic::RightToReplace } else { Topic::RightToSetCondition };
        self.feed(id, Input::Inquired { rule_uid: rule.uid.clone(), topic, trouble: None });
        let (version, Some(fleet)) = (self.status_version(), self.replicas[id].fleet.overview()) else {
            return again(self);
        };
        let replacements = version.1.as_deref().map(|stored| serde_json::from_str(stored).unwrap());
        let status = RuleStatus { replacements, ..RuleStatus::default() };
        let counted = fleet.replacements(&rule, &status);
        let victim =
            fleet.condemned(&rule).find(|node| breaker::allows(node, counted.as_ref(), fleet.context.now.wall));
        let Some(fresh) = victim.and_then(|victim| self.read_node(&victim.name)) else {
            if counted != status.replacements {
                self.store_replacements(id, &version, counted.as_ref());
            }
            return again(self);
        };
        let states = self.states_of(&rule.valid().unwrap().sources().collect());
        self.after_request(id, move |world| {
            world.feed(id, Input::TimePassed);
            let approved = world.replicas[id]
                .fleet
                .overview()
                .and_then(|fleet| fleet.approve_replacement(&rule, &status, &fresh, &states));
            let Some(counted) = approved else { return again(world) };
            world.after_request(id, move |world| match world.store_replacements(id, &version, Some(&counted)) {
                true => world.after_request(id, move |world| {
                    world.delete_victim(id, &fresh);
                    again(world);
                }),
                false => again(world),
            });
        });
    }

    /// Karpenter makes another machine soon after.
    fn delete_victim(&mut self, id: Id, judged: &Node) {
        let stored =
            self.store.nodes.get(&*judged.name).filter(|node| node.version == judged.version && self.can_write(id));
        let Some(node) = stored.cloned() else { return };
        self.check_replacement(id, &node);
        self.delete_node(node.name);
        self.after(SECOND..5 * SECOND, move |world| world.launch(node.name, None));
    }
}
