//! What `controller::timeout_actions` does, with time for anything to happen between two requests.

use std::collections::BTreeMap;

use crate::{
    api::{Replacements, RuleStatus},
    fleet::Input,
    policy::{
        condemn::{Action, Condemned, Fresh, FreshPods, Spared, turns::Turns},
        rule::Rule,
    },
    simulation::{
        model::{self, Node},
        oracle::Term,
        pool::pods::template_digest,
        replica::Id,
        translate,
        world::World,
    },
};

/// What the rule controller remembers: its term, and whose turn it is under each rule, by UID.
#[derive(Default)]
pub struct Memory {
    term: Term,
    turns: BTreeMap<String, Turns>,
}

/// One reconcile of one rule. A write of its status is conditional on the rule and the counts being as they are here.
struct Reconcile {
    id: Id,
    memory: Memory,
    stored: model::Rule,
    counts: Option<String>,
}

impl Reconcile {
    fn turns(&mut self) -> &mut Turns {
        self.memory.turns.entry(self.stored.uid.clone()).or_default()
    }
}

impl World {
    pub fn take_timeout_actions(&mut self, id: Id, memory: Memory) {
        let term = self.replicas[id].term;
        let memory = if memory.term == term { memory } else { Memory { term, ..Memory::default() } };
        let stored = self.random.choice(self.gate_rules());
        let Some((rule, stored)) = stored.and_then(|stored| Some((self.led_rule(id, &stored)?, stored))) else {
            return self.later(id, move |world| world.take_timeout_actions(id, memory));
        };
        if let Some(topic) = rule.valid().unwrap().topics().next().filter(|_| stored.action.is_some()) {
            self.feed(id, Input::Inquired { rule_uid: rule.uid.clone(), topic, trouble: None });
        }
        let counts = self.store.replacements.get(&stored.uid).cloned();
        let replacements = counts.as_deref().map(|stored| serde_json::from_str(stored).unwrap());
        let status = RuleStatus { replacements, ..RuleStatus::default() };
        let mut reconcile = Reconcile { id, memory, stored, counts };
        let Some(fleet) = self.replicas[id].fleet.overview() else { return self.end_reconcile(reconcile) };
        let counted = fleet.breaker(&rule, &status).into_stored();
        let suspect = fleet.next_suspect(&rule, &status, reconcile.turns());
        match suspect.and_then(|suspect| self.store.nodes.get(&*suspect.name)).cloned() {
            Some(node) => self.judge_afresh(reconcile, rule, status, &node),
            None => {
                if counted != status.replacements {
                    self.store_counts(&reconcile, counted.as_ref());
                }
                self.end_reconcile(reconcile);
            }
        }
    }

    fn end_reconcile(&mut self, Reconcile { id, memory, .. }: Reconcile) {
        self.later(id, move |world| world.take_timeout_actions(id, memory));
    }

    fn store_counts(&mut self, Reconcile { id, stored, counts, .. }: &Reconcile, new: Option<&Replacements>) -> bool {
        let is_unchanged =
            self.store.rules.contains(stored) && self.store.replacements.get(&stored.uid) == counts.as_ref();
        let lands = self.can_write(*id) && is_unchanged;
        if lands {
            self.store.replacements.remove(&stored.uid);
            self.store.replacements.extend(new.map(|new| (stored.uid.clone(), serde_json::to_string(new).unwrap())));
            self.tell(format_args!("the replacements of {} are {new:?}", stored.name));
        }
        lands
    }

    fn judge_afresh(&mut self, mut reconcile: Reconcile, rule: Rule, status: RuleStatus, node: &Node) {
        let template = template_digest(self.store.template);
        let fresh = Fresh {
            node: translate::node(node),
            sources: self.states_of(&rule.valid().unwrap().sources().collect()),
            templates: rule.checks().iter().map(|check| (check.key.clone(), template)).collect(),
            pods: if self.machine(node).has_work { FreshPods::Work("work".to_owned()) } else { FreshPods::NoWork },
        };
        let (id, node, judged_at) = (reconcile.id, node.clone(), self.now);
        let was_beyond_reproach = self.is_beyond_reproach(&node);
        self.after_request(id, move |world| {
            world.feed(id, Input::TimePassed);
            let judged = world.replicas[id].fleet.overview().map(|fleet| fleet.condemn(&rule, &status, &fresh));
            let (condemned, status) = match judged {
                Some(Ok(condemned)) => condemned,
                Some(Err(Spared::HasWork(_))) => {
                    world.trace.count("machine spared for its work");
                    return world.end_reconcile(reconcile);
                }
                _ => {
                    reconcile.turns().try_again(&fresh.node, world.instant());
                    return world.end_reconcile(reconcile);
                }
            };
            world.after_request(id, move |world| {
                if !world.store_counts(&reconcile, status.replacements.as_ref()) {
                    reconcile.turns().try_again_first(condemned.node());
                    return world.end_reconcile(reconcile);
                }
                world.note_counted(&node, judged_at);
                world.after_request(id, move |world| {
                    if !world.give_up(id, &condemned, was_beyond_reproach) {
                        reconcile.turns().try_again_first(condemned.node());
                    }
                    world.end_reconcile(reconcile);
                });
            });
        });
    }

    /// Returns whether the request has landed.
    fn give_up(&mut self, id: Id, condemned: &Condemned, was_beyond_reproach: bool) -> bool {
        let judged = condemned.node();
        let stored = self.store.nodes.get(&*judged.name).filter(|node| node.version == judged.version);
        let Some(node) = stored.filter(|_| self.can_write(id)).cloned() else { return false };
        self.check_giving_up(&node, condemned.action() != Action::SetCondition, was_beyond_reproach);
        match condemned.action() {
            Action::Delete(_) => self.replace_machine(&node),
            Action::SetCondition => {
                drop(self.put_node(translate::patched(&node, &condemned.condition_patch()).unwrap()))
            }
        }
        true
    }
}
