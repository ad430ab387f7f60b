//! A pool of Karpenter's under one rule that has a check, a timeout action or both. The replicas and the faults are those of
//! every other seed. This file has what its people and its machines do.

mod oracle;
mod pods;
mod shell;

use std::collections::BTreeSet;

pub use pods::pod_news;

use super::{
    model::{KEYS, MILLISECOND, NODE_NAMES, Need, Node, Phase, Record, Rule, SECOND, Signal},
    world::{CALM, START, World},
};

const KEY: &str = KEYS[0];
const RULE: &str = "pool";
const RULE_UID: &str = "00000000-0000-0000-0000-000000000001";

/// What has truly happened. No restore of etcd takes it back.
#[derive(Default)]
pub struct Pool {
    /// In a third of these seeds every new machine is faulty, and so the breaker must trip.
    is_doomed: bool,
    /// The UID of each Node on which a check has succeeded, with the boot in which it ran.
    successes: BTreeSet<(String, u32)>,
    /// The UIDs of the Nodes on which one has failed, and of those that have ever met the rule.
    have_failed: BTreeSet<String>,
    have_passed: BTreeSet<String>,
    /// The replica that deleted each Node.
    deleters: Vec<usize>,
}

impl World {
    fn pool(&mut self) -> &mut Pool {
        self.pool.as_mut().unwrap()
    }

    fn pool_rule(&self) -> &Rule {
        &self.store.rules[0]
    }

    pub fn populate_pool(&mut self) {
        (self.has_heartbeats, self.evicts, self.pool().is_doomed) = (false, false, self.chance(3));
        let has_check = !self.chance(4);
        let rule = Rule {
            name: RULE,
            uid: RULE_UID.to_owned(),
            key: KEY,
            pool: "a",
            needs: vec![Need::Condition],
            is_bootstrap_only: self.chance(2),
            join_window: 20 * SECOND,
            hold_timeout: (!has_check || self.chance(2)).then_some(25 * SECOND),
            action: Some(self.pick(&["Condition", "Replace", "Replace"])),
            has_check,
            rejoins: self.chance(2),
            ..Rule::default()
        };
        for name in NODE_NAMES {
            self.store.reports.pods.insert(name, Signal::default());
            let old = Node { is_faulty: false, ..self.new_machine(name) };
            self.put_node(Node { condition: Signal { is_good: true, since: 0 }, has_served: true, ..old });
        }
        self.put_rule(RULE, Some(rule));
        self.at(START, Self::act_in_pool);
        self.at(START, Self::run_kubelets);
    }

    fn new_machine(&mut self, name: &'static str) -> Node {
        let (is_faulty, date) = (self.pool().is_doomed || self.chance(2), self.now.cast_signed());
        Node {
            name,
            uid: format!("{name}-{:08x}", self.random.u32(..)),
            created: self.now,
            changed: self.now,
            pool: "a",
            condition: Signal { is_good: false, since: self.now },
            heartbeat: self.now,
            heartbeat_date: date,
            transition_date: date,
            ready_date: date,
            is_karpenters: !self.chance(10),
            is_protected: self.chance(10),
            is_faulty,
            ..Node::default()
        }
    }

    /// The node registers with the taint, gets it from the join gate, or has none. Its driver comes up a little later.
    /// `earlier` is a Node whose annotations it is given, as by a restore from a backup.
    fn launch(&mut self, name: &'static str, earlier: Option<&Node>) {
        if !self.takes_writes() {
            return self.after(SECOND..2 * SECOND, move |world| world.launch(name, None));
        } else if self.store.nodes.contains_key(name) || self.now > CALM + 60 * SECOND {
            // Without an end to new machines, the pool might never come to rest.
            return;
        }
        let mut node = self.new_machine(name);
        if let Some(earlier) = earlier {
            (node.checked, node.boot) = (earlier.checked.clone(), earlier.boot);
        }
        node.was_tainted = !self.chance(3);
        node.set_taint(KEY, node.was_tainted);
        if node.was_tainted && self.pool_rule().is_live() && self.chance(2) {
            let [rule, key, began] = [RULE, KEY, "joining"].map(str::to_owned);
            node.records
                .insert(RULE_UID.to_owned(), Record { rule, key, since: self.now / MILLISECOND * MILLISECOND, began });
        }
        let (uid, comes_up) = (node.uid.clone(), self.pool_rule().has_check || !node.is_faulty);
        self.put_node(node);
        self.after(0..8 * SECOND, move |world| {
            if comes_up && world.store.nodes.get(name).is_some_and(|node| node.uid == uid && !node.condition.is_good) {
                world.flip(name);
            }
        });
    }

    fn act_in_pool(&mut self) {
        if self.now >= CALM {
            return;
        }
        self.after(0..5 * SECOND, Self::act_in_pool);
        let name = self.pick(&NODE_NAMES);
        let Some(node) = self.store.nodes.get(name).filter(|_| self.takes_writes()).cloned() else { return };
        match self.random.u8(..32) {
            deed @ 0..10 => {
                self.delete_node(name);
                self.launch(name, Some(&*node).filter(|_| deed < 4));
            }
            10..15 => self.reboot(name),
            15..20 if self.pool_rule().has_check || !node.is_faulty => self.flip(name),
            20..23 => {
                let is_exempt = self.chance(2);
                self.edit_node(name, |node| node.is_exempt = is_exempt);
            }
            23 | 24 => self.edit_node(name, |node| node.set_taint(KEY, false)),
            25 => self.edit_node(name, |node| node.is_protected ^= true),
            26 => self.change_bypass(RULE),
            27 => {
                let (is_suspended, is_dry_run) = (self.chance(4), self.chance(4));
                self.put_rule(RULE, Some(Rule { is_suspended, is_dry_run, ..self.pool_rule().clone() }));
            }
            28 | 29 => {
                self.store.reports.check_pods.retain(|_, pod| pod.node != name || pod.phase != Phase::Failed);
                self.notify_sources();
            }
            _ => {}
        }
    }
}
