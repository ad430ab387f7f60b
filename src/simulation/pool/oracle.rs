//! What must hold of a pool's pods, worked out from the model alone. [`super::debts`] judges the results.

use std::rc::Rc;

use super::{RULE_UID, pods::OVERDUE_AFTER};
use crate::simulation::{
    model::{CheckPod, KEYS, Node, Phase, SECOND},
    world::World,
};

const KEY: &str = KEYS[0];

impl World {
    /// Judges a write of the controller's, and stores what admission has made of it.
    pub fn land_in_pool(&mut self, before: &Node, asked: &Node, mut admitted: Node) -> Rc<Node> {
        if self.gives_machines_up() {
            self.check_write_to_machine(before, asked);
            return self.put_node(admitted);
        }
        let is_released = before.has_taint(KEY) && !asked.has_taint(KEY);
        self.check_debts(before, asked, &mut admitted);
        let is_tainted_now = !before.has_taint(KEY) && admitted.has_taint(KEY);
        let was_open = before.was_tainted || self.now > before.created + 100 * SECOND;
        let stays_released = is_released && !admitted.has_taint(KEY);
        admitted.has_served |= stays_released || (is_tainted_now && was_open && before.records.contains_key(RULE_UID));
        admitted.has_served |= is_tainted_now && !before.was_tainted && was_open;
        admitted.was_tainted |= is_tainted_now;
        self.put_node(admitted)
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
        for node in self.store.nodes.clone().values() {
            if rule.gates(node) && !rule.is_bypassed(self.now) {
                self.check_debt_at_rest(node);
            }
        }
    }
}
