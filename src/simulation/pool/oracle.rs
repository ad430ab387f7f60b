//! What must hold of a pool's pods and timeout actions, worked out from the model alone. [`super::debts`] judges the results.

use std::rc::Rc;

use super::{RULE_UID, pods::OVERDUE_AFTER};
use crate::simulation::{
    model::{CheckPod, KEYS, Node, Phase, SECOND},
    replica::Id,
    world::World,
};

/// The taint of a rule that has a timeout action.
const KEY: &str = KEYS[0];

/// Whether the rule holds the node as joining, rejoined or adopted.
fn is_held_as_new(node: &Node) -> bool {
    let has_passed = !node.passes.is_empty();
    node.records
        .get(RULE_UID)
        .is_some_and(|record| record.began == "adopted" || (record.began == "joining" && !has_passed))
}

impl World {
    pub(super) fn note_who_passes(&mut self) {
        let passes =
            |node: &&Rc<Node>| node.condition.is_good && (!self.pool_rule().has_check || self.has_ever_passed(node));
        let passing = Vec::from_iter(
            self.store.nodes.values().filter(|node| node.created > 0).filter(passes).map(|node| node.uid.clone()),
        );
        self.pool().have_passed.extend(passing);
    }

    /// Judges a write of the controller's, and stores what admission has made of it.
    pub fn land_in_pool(&mut self, before: &Node, asked: &Node, mut admitted: Node) -> Rc<Node> {
        self.note_who_passes();
        let (rule, about) = (self.pool_rule().clone(), (before, asked));
        let is_released = before.has_taint(KEY) && !asked.has_taint(KEY);
        self.check_debts(before, asked, &mut admitted);
        if asked.has_timeout_condition && !before.has_timeout_condition {
            self.oracle.ensure(
                rule.action == Some("Condition") && self.has_timed_out(before),
                "the condition came too early",
                about,
            );
            self.trace.count("timeout condition");
        }

        let is_tainted_now = !before.has_taint(KEY) && admitted.has_taint(KEY);
        let was_open = before.was_tainted || self.now > before.created + 100 * SECOND;
        let stays_released = is_released && !admitted.has_taint(KEY);
        admitted.has_served |= stays_released || (is_tainted_now && was_open && before.records.contains_key(RULE_UID));
        admitted.has_served |= is_tainted_now && !before.was_tainted && was_open;
        admitted.was_tainted |= is_tainted_now;
        self.put_node(admitted)
    }

    fn has_timed_out(&self, node: &Node) -> bool {
        let Some(record) = node.records.get(RULE_UID).filter(|_| node.has_taint(KEY)) else { return false };
        self.pool_rule().hold_timeout.is_some_and(|timeout| self.now >= record.since + timeout)
            || self.may_have_failed(node)
    }

    /// `read` is the node as it was when the controller last read it.
    pub(super) fn check_launch(&mut self, read: &Node) {
        self.oracle.ensure(read.has_taint(self.pool_rule().key), "a check ran in service", read);
        self.note_reason_for_test(read);
        let pods = self.store.reports.check_pods.values();
        // A pod that is past its timeout has no slot. While a rule is being renamed, each of the two has its own slots.
        let is_active = |pod: &&CheckPod| {
            let is_in_time = self.now + SECOND < pod.since + OVERDUE_AFTER;
            (pod.phase == Phase::Pending || (pod.phase == Phase::Running && is_in_time))
                && self.pool_rule().uid == RULE_UID
        };
        self.oracle.ensure(
            pods.filter(is_active).count() < 2,
            "more pods than parallelism",
            &self.store.reports.check_pods,
        );
    }

    pub(super) fn check_replacement(&mut self, deleter: Id, node: &Node) {
        self.note_who_passes();
        self.oracle.ensure(!node.has_served, "a node that had served was deleted", node);
        self.oracle.ensure(
            node.is_karpenters && !node.is_protected && !node.is_exempt,
            "a node was not ours to delete",
            node,
        );
        self.oracle.ensure(
            self.pool_rule().action == Some("Replace") && self.has_timed_out(node),
            "deleted too early",
            node,
        );
        self.pool().deleters.push(deleter);
        let pool = self.pool.as_ref().unwrap();
        // A restore of etcd takes the count back with everything else.
        let allowed = 3 * (1 + pool.have_passed.len() + usize::from(self.was_restored));
        self.oracle.ensure(
            pool.deleters.len() <= allowed,
            "the breaker did not hold",
            (&pool.deleters, &pool.have_passed),
        );
        let rare = match pool.deleters[..] {
            [first, _, third] if first != third && pool.have_passed.is_empty() => "third replacement by a later leader",
            [_, _, _, _, ..] => "replacement after a reset",
            _ => "replacement",
        };
        self.trace.count(rare);
    }

    pub fn check_pool_at_rest(&mut self) {
        let (rule, pods) = (self.pool_rule().clone(), self.store.reports.check_pods.clone());
        for pod in pods.values() {
            let node = self.store.nodes.get(pod.node).filter(|node| node.uid == pod.node_uid);
            let is_kept = node.is_some_and(|node| {
                // A test that comes to nothing is run again and again, and a rule that is not live leaves things be.
                let is_still_tested = node.records.contains_key(&rule.uid) && (node.is_faulty || !rule.is_live());
                let has_a_log = matches!(pod.phase, Phase::Failed | Phase::Hanging | Phase::Refused)
                    || (pod.phase == Phase::Evicted && self.truth().were_interrupted.contains(&node.uid));
                has_a_log || is_still_tested || rule.is_dry_run
            });
            self.oracle.ensure(is_kept, "a pod is left over", (pod, node));
        }
        let is_paused = self.store.replacements.as_deref().is_some_and(|stored| stored.contains(r#""count":3"#));
        for node in self.store.nodes.clone().values() {
            let is_held = node.records.contains_key(&rule.uid);
            self.oracle.ensure(is_held || !node.has_timeout_condition, "the condition is stranded", node);
            if !rule.gates(node) || rule.is_bypassed(self.now) {
                continue;
            }
            self.check_debt_at_rest(node);
            let failures = pods.values().filter(|pod| pod.node_uid == node.uid && pod.phase == Phase::Failed).count();
            let has_failed =
                (failures >= 2 && is_held_as_new(node)) || (!node.condition.is_good && rule.hold_timeout.is_some());
            if is_held && has_failed && node.boot == 0 && rule.action.is_some() {
                let began_at_once = node.records[RULE_UID].since < node.created + 20 * SECOND && is_held_as_new(node);
                let may_go = node.is_karpenters && !node.is_protected && node.served.is_empty() && began_at_once;
                let is_dealt_with =
                    if rule.action == Some("Condition") { node.has_timeout_condition } else { !may_go || is_paused };
                self.oracle.ensure(is_dealt_with, "a timeout has had no effect", (node, &self.store.replacements));
                if rule.action == Some("Replace") && node.has_served && node.created > 0 && !is_paused {
                    self.trace.count("served node spared");
                }
            }
        }
    }
}
