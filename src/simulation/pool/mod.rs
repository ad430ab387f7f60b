//! A pool of Karpenter's under a rule that has a check. The replicas and the faults are those of every other seed.
//! This file has what its people and its machines do. In [`machines`] the rule has a timeout action, and the people differ.

mod debts;
mod machines;
mod oracle;
mod pods;
mod routine;
mod shell;

use std::collections::BTreeSet;

pub use pods::pod_news;

use super::{
    model::{
        Budget, EVICTING_KEY, KEYS, MILLISECOND, NODE_NAMES, Need, Node, Phase, Record, Rule, SECOND, Signal, Time,
    },
    world::{CALM, START, World},
};

const RULE: &str = "pool";
const RULE_UID: &str = "00000000-0000-0000-0000-000000000001";

/// What has truly happened. No restore of etcd takes it back.
#[derive(Default)]
pub struct Pool {
    /// In a third of these seeds every new machine is faulty.
    is_doomed: bool,
    /// In half of them people do all that is in [`routine`].
    has_routine: bool,
    /// In a quarter the rule is put in dry run now and then, and what is asked of it meanwhile may come to nothing.
    has_dry_runs: bool,
    /// Whether the rule has been suspended or in dry run under a new name. The end of the old rule can then let a node go.
    has_had_an_idle_heir: bool,
    /// Each test that has succeeded.
    successes: Vec<Success>,
    /// The UIDs of the Nodes that have rebooted, or lost their driver, while they had the pod of a check.
    were_interrupted: BTreeSet<String>,
    /// The UIDs of the Nodes on which a test has failed.
    have_failed: BTreeSet<String>,
    machines: Option<machines::Machines>,
}

struct Success {
    node_uid: String,
    machine: u32,
    boot: u32,
    began: Time,
}

impl World {
    fn truth(&self) -> &Pool {
        self.pool.as_ref().unwrap()
    }

    fn pool(&mut self) -> &mut Pool {
        self.pool.as_mut().unwrap()
    }

    /// While the rule is being renamed there are two, which differ only in their names. This is the newer.
    fn pool_rule(&self) -> &Rule {
        self.store.rules.iter().max_by_key(|rule| &rule.uid).unwrap()
    }

    fn edit_pool_rules(&mut self, edit: impl Fn(&mut Rule)) {
        for mut rule in self.store.rules.clone() {
            edit(&mut rule);
            self.pool().has_had_an_idle_heir |= rule.uid != RULE_UID && (rule.is_suspended || rule.is_dry_run);
            self.put_rule(rule.name, Some(rule));
        }
    }

    pub fn populate_pool(&mut self) {
        (self.has_heartbeats, self.evicts, self.pool().is_doomed) = (false, false, self.chance(3));
        let (has_routine, has_dry_runs) = (self.chance(2), self.chance(4));
        (self.pool().has_routine, self.pool().has_dry_runs) = (has_routine, has_dry_runs);
        let rule = Rule {
            name: RULE,
            uid: RULE_UID.to_owned(),
            key: if has_routine && self.chance(4) { EVICTING_KEY } else { KEYS[0] },
            budget: Some(self.pick(&[Budget::Count(0), Budget::Count(2), Budget::Count(6)])).filter(|_| has_routine),
            pool: "a",
            needs: vec![Need::Condition],
            is_bootstrap_only: self.chance(2),
            join_window: 20 * SECOND,
            hold_timeout: self.chance(2).then_some(25 * SECOND),
            has_check: true,
            rejoins: self.chance(2),
            ..Rule::default()
        };
        for name in NODE_NAMES {
            self.store.reports.pods.insert(name, Signal::default());
            let old = Node { is_faulty: false, ..self.new_machine(name) };
            self.put_node(Node {
                condition: Signal { is_good: true, since: 0 },
                has_served: true,
                may_owe: false,
                ..old
            });
        }
        self.put_rule(RULE, Some(rule));
        // The first nodes are in service under the rule, so some controller has seen it.
        self.store.observed.insert(RULE_UID.to_owned(), self.pool_rule().generation);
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
            may_owe: true,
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
        let (mut node, rule) = (self.new_machine(name), self.pool_rule().clone());
        if let Some(earlier) = earlier {
            (node.checked, node.boot) = (earlier.checked.clone(), earlier.boot);
        }
        node.was_tainted = !self.chance(3);
        node.set_taint(rule.key, node.was_tainted);
        if node.was_tainted && rule.is_live() && self.chance(2) {
            let ([name, key, began], since) =
                ([rule.name, rule.key, "joining"].map(str::to_owned), self.now / MILLISECOND * MILLISECOND);
            node.records.insert(rule.uid, Record { rule: name, key, since, began, ..Record::default() });
        }
        let uid = node.uid.clone();
        self.put_node(node);
        self.after(0..8 * SECOND, move |world| {
            if world.store.nodes.get(name).is_some_and(|node| node.uid == uid && !node.condition.is_good) {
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
        let key = self.pool_rule().key;
        if self.truth().has_routine && self.chance(2) {
            return self.do_routine_work(name);
        }
        match self.random.u8(..32) {
            deed @ 0..10 => {
                self.delete_node(name);
                self.launch(name, Some(&*node).filter(|_| deed < 4));
            }
            10..15 => self.reboot_in_pool(name),
            15..20 => self.flip(name),
            20..23 => {
                let is_exempt = self.chance(2);
                self.edit_node(name, |node| node.is_exempt = is_exempt);
            }
            23 | 24 => self.edit_node(name, |node| node.set_taint(key, false)),
            25 | 26 => {
                let bypass_until = self
                    .pick(&[None, Some(5), Some(20), Some(20), Some(3600)])
                    .map(|seconds| (self.now / SECOND + seconds) * SECOND);
                self.edit_pool_rules(|rule| rule.bypass_until = bypass_until);
            }
            27 => {
                let (is_suspended, is_dry_run) = (self.chance(4), self.truth().has_dry_runs && self.chance(2));
                self.edit_pool_rules(|rule| (rule.is_suspended, rule.is_dry_run) = (is_suspended, is_dry_run));
            }
            // The node is drained, or pods that have ended are cleaned up.
            28 | 29 => {
                self.store
                    .reports
                    .check_pods
                    .retain(|_, pod| pod.node != name || matches!(pod.phase, Phase::Pending | Phase::Running));
                self.notify_sources();
            }
            _ => {}
        }
    }

    fn reboot_in_pool(&mut self, name: &'static str) {
        let rejoins = self.pool_rule().rejoins;
        self.edit_node(name, |node| node.may_owe |= rejoins);
        self.reboot(name);
    }
}
