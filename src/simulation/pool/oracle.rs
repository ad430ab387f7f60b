//! What must hold in a pool, worked out from the model alone.

use std::rc::Rc;

use serde_json::Value;

use super::{KEY, RULE_UID};
use crate::simulation::{
    model::{CheckPod, Node, Phase, SECOND},
    replica::Id,
    world::World,
};

/// Whether the node's annotation says that it has passed, on this machine and in this boot.
fn has_stored_pass(node: &Node) -> bool {
    let stored = node.checked.get(RULE_UID).map(|stored| serde_json::from_str::<Value>(stored).unwrap());
    stored.is_some_and(|stored| stored["node"] == *node.uid && stored["boot"] == *node.boot.to_string())
}

/// Whether the rule holds the node as joining, rejoined or adopted.
fn is_held_as_new(node: &Node) -> bool {
    let has_passed = !node.passes.is_empty();
    node.records
        .get(RULE_UID)
        .is_some_and(|record| record.began == "adopted" || (record.began == "joining" && !has_passed))
}

impl World {
    fn has_succeeded(&self, node: &Node) -> bool {
        self.pool.as_ref().unwrap().successes.contains(&(node.uid.clone(), node.boot))
    }

    pub(super) fn note_who_passes(&mut self) {
        let passes =
            |node: &&Rc<Node>| node.condition.is_good && (!self.pool_rule().has_check || self.has_succeeded(node));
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
        let is_let_off = before.is_exempt || self.oracle.was_bypassed_since(before.changed);
        if is_released && rule.has_check && is_held_as_new(before) && !is_let_off {
            self.oracle.ensure(self.has_succeeded(before), "released on no pass of this boot and machine", about);
            self.oracle.ensure(has_stored_pass(asked), "released before its pass was stored", about);
            self.trace.count("release on a pass");
        }
        let is_true = !has_stored_pass(asked) || self.has_succeeded(before);
        self.oracle.ensure(is_true, "stored a pass that never was", about);
        let is_taken_out = !before.records.contains_key(RULE_UID)
            && asked.records.get(RULE_UID).is_some_and(|record| record.began == "in-service")
            && !before.has_taint(KEY);
        let may_be_void = rule.rejoins && before.boot > 0;
        self.oracle.ensure(
            !is_taken_out || !before.condition.is_good || may_be_void,
            "a check tainted a node in service",
            about,
        );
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
            || self.pool.as_ref().unwrap().have_failed.contains(&node.uid)
    }

    /// `read` is the node as it was when the controller last read it.
    pub(super) fn check_launch(&mut self, read: &Node) {
        let has_rejoined = self.pool_rule().rejoins && read.boot > 0;
        self.oracle.ensure(
            read.has_taint(KEY) && (is_held_as_new(read) || has_rejoined),
            "a check ran in service",
            read,
        );
        let stored =
            self.store.nodes.get(read.name).filter(|stored| stored.uid == read.uid && stored.boot == read.boot);
        self.oracle.ensure(
            !stored.is_some_and(|stored| has_stored_pass(stored)),
            "a check that had passed ran again",
            read,
        );
        let pods = self.store.reports.check_pods.values();
        let is_active = |pod: &&CheckPod| matches!(pod.phase, Phase::Pending | Phase::Running);
        self.oracle.ensure(
            pods.filter(is_active).count() < 2,
            "more pods than parallelism",
            &self.store.reports.check_pods,
        );
        if let Some(stored) = read.checked.get(RULE_UID) {
            self.trace.count(if stored.contains(&read.uid) {
                "check run again after a reboot"
            } else {
                "check on a copied Node"
            });
        }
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
                pod.phase == Phase::Failed || (!rule.is_live() && node.records.contains_key(RULE_UID))
            });
            self.oracle.ensure(is_kept, "a pod is left over", (pod, node));
        }
        let is_paused = self.store.replacements.as_deref().is_some_and(|stored| stored.contains(r#""count":3"#));
        for node in self.store.nodes.clone().values() {
            let is_held = node.records.contains_key(RULE_UID);
            self.oracle.ensure(is_held || !node.has_timeout_condition, "the condition is stranded", node);
            if !rule.gates(node) || rule.is_bypassed(self.now) {
                continue;
            }
            let failures = pods.values().filter(|pod| pod.node_uid == node.uid && pod.phase == Phase::Failed).count();
            let is_sound = node.condition.is_good && node.boot == 0 && failures < 2;
            self.oracle.ensure(!is_held || !is_sound, "a node that passes is held", node);
            let has_failed =
                (failures >= 2 && is_held_as_new(node)) || (!node.condition.is_good && rule.hold_timeout.is_some());
            if is_held && has_failed && node.boot == 0 {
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
