//! Which machines need a test, by what has truly happened to them, and what must hold of those.
//!
//! A machine needs one from when it is held on its way in, is asked to be tested, is found to have rebooted under
//! `rejoinOn`, or is swapped. It needs one until a test that began after that has succeeded on it.

use serde_json::Value;

use super::RULE_UID;
use crate::simulation::{
    model::{Budget, EVICTING_KEY, Node, Record},
    replica::Id,
    translate::{RECHECK, RESULT},
    world::World,
};

const RECHECK_SEEN: &str = "readiness.k8s.io/recheck-seen";

/// The result that the Node shows, if it is about this Node.
fn result_on(node: &Node) -> Option<Value> {
    let (_, stored) = node.checked.iter().find(|(key, _)| key.starts_with(RESULT))?;
    serde_json::from_str(stored).ok().filter(|result: &Value| result["node"] == *node.uid)
}

fn shows(node: &Node, state: &str) -> bool {
    result_on(node).is_some_and(|result| result["state"] == state)
}

impl World {
    pub(super) fn has_result(&self, name: &str) -> bool {
        self.store.nodes.get(name).is_some_and(|node| result_on(node).is_some())
    }

    pub(super) fn has_ever_passed(&self, node: &Node) -> bool {
        self.truth().successes.iter().any(|success| success.node_uid == node.uid && success.machine == node.machine)
    }

    pub(super) fn may_have_failed(&self, node: &Node) -> bool {
        self.truth().have_failed.contains(&node.uid) || self.truth().were_interrupted.contains(&node.uid)
    }

    fn needs_test(&self, node: &Node) -> bool {
        let mut own = self
            .truth()
            .successes
            .iter()
            .filter(|success| success.node_uid == node.uid && success.machine == node.machine);
        node.needs_test_since.is_some_and(|since| !own.any(|success| success.began >= since))
    }

    /// Judges a write of the controller's. It is conditional on the node's version, so the controller has seen `before`.
    pub(super) fn check_debts(&mut self, before: &Node, asked: &Node, admitted: &mut Node) {
        let (rule, about) = (self.pool_rule().clone(), (before, asked));
        // A taint with no record is all that shows that a node is joining, whoever has put it there.
        admitted.may_owe |= before.has_taint(rule.key) && !before.has_record_for(rule.key);
        let new_holds = || asked.records.values().filter(|_| !before.has_record_for(rule.key));
        let is_held_on_its_way_in = before.needs_test_since.is_none()
            && !before.has_served
            && before.passes.is_empty()
            && before.markers.is_empty()
            && asked.records.values().any(|record| record.began != "in-service")
            && rule.selects(before)
            && !self.truth().has_dry_runs
            && !self.has_ever_passed(before);
        let takes_request =
            asked.checked.contains_key(RECHECK) && asked.checked.get(RECHECK_SEEN) != before.checked.get(RECHECK_SEEN);
        let finds_reboot =
            asked.boots.iter().any(|(uid, new)| before.boots.get(uid).is_some_and(|old| old.boot != new.boot));
        let is_newly_due = if takes_request && rule.selects(before) && !self.truth().has_dry_runs {
            // The request is the time at which it was made.
            Some(before.checked[RECHECK].parse::<u64>().unwrap())
        } else if finds_reboot {
            before.last_reboot.as_ref().map(|reboot| reboot.at)
        } else {
            is_held_on_its_way_in.then_some(before.created)
        };
        let since = before.needs_test_since.max(is_newly_due);
        let needs_test = self.needs_test(&Node { needs_test_since: since, ..before.clone() });
        // A write that a webhook has stripped has not been made.
        if admitted.checked == asked.checked {
            admitted.needs_test_since = since;
        }

        let is_completed = asked.markers.iter().any(|uid| !before.markers.contains(uid));
        let is_let_off = before.is_exempt || !rule.selects(before) || self.oracle.was_bypassed_since(before.changed);
        let is_let_off = is_let_off || self.truth().has_had_an_idle_heir;
        let is_released = before.has_taint(rule.key) && !asked.has_taint(rule.key);
        let stores_pass = shows(asked, "passed") && result_on(asked) != result_on(before);
        self.oracle.ensure(!needs_test || !is_completed, "a node that needs a test was completed", about);
        self.oracle.ensure(!needs_test || !is_released || is_let_off, "a node that needs a test was released", about);
        self.oracle.ensure(
            !stores_pass || (self.has_ever_passed(before) && !needs_test),
            "stored a pass that never was",
            about,
        );
        let is_wronged = shows(asked, "failed") && !self.may_have_failed(before);
        self.oracle.ensure(!is_wronged, "a sound machine has failed", about);
        // A new rule takes young nodes for joining, and a restore of etcd or a dry run can lose the marker that spares one.
        let is_only_edited = rule.uid == RULE_UID && !self.was_restored && !self.truth().has_dry_runs;
        let comes_to_owe = shows(asked, "owed") && !before.may_owe && !before.has_taint(rule.key);
        self.oracle.ensure(!comes_to_owe || !is_only_edited, "a node in service has come to owe a test", about);
        let is_for_the_check =
            before.condition.is_good && !(rule.rejoins && before.boot > 0) && !before.has_taint(rule.key);
        let takes_out = is_for_the_check && new_holds().any(|Record { began, .. }| began == "in-service");
        self.oracle.ensure(
            !takes_out || rule.key != EVICTING_KEY,
            "a check has evicted the pods of a node in service",
            about,
        );
        self.oracle.ensure(!takes_out || before.may_owe, "a check has tainted an untested node", about);

        let is_spent_on_a_doubt = result_on(asked).is_some_and(|result| {
            shows(asked, "failed")
                && result["last"]["cause"].as_str().is_some_and(|cause| cause.starts_with("was running"))
        });
        for (what, has_happened) in [
            ("release on a pass", is_released && stores_pass),
            ("debt held in service", takes_out),
            (
                "debt through a rename",
                needs_test && before.records.keys().any(|uid| !asked.records.contains_key(uid)) && !is_released,
            ),
            ("node spared by a wider joinWindow", !before.may_owe && asked.passes.len() > before.passes.len()),
            ("attempt spent on a witness's word", is_spent_on_a_doubt),
            (
                "check run again for a new template",
                shows(before, "failed") && shows(asked, "owed") && !takes_request && before.boot == 0,
            ),
            (
                "check on a copied Node",
                result_on(before).is_none()
                    && before.checked.keys().any(|key| key.starts_with(RESULT))
                    && shows(asked, "owed"),
            ),
        ] {
            if has_happened {
                self.trace.count(what);
            }
        }
    }

    pub(super) fn note_reason_for_test(&mut self, node: &Node) {
        for (what, has_happened) in [
            (
                "check run again after a reboot",
                self.truth().successes.iter().any(|success| success.node_uid == node.uid && success.boot < node.boot),
            ),
            ("check on a swapped machine", node.machine > 0),
            ("check asked for", node.checked.contains_key(RECHECK)),
            ("check on a cordoned node", node.is_cordoned && self.pool_rule().budget == Some(Budget::Count(0))),
        ] {
            if has_happened {
                self.trace.count(what);
            }
        }
    }

    /// A replica that has a node as it is stored has all that it needs to know of its debt.
    pub(super) fn check_who_is_counted_as_passing(&mut self, id: Id) {
        let Some(fleet) = self.replicas[id].fleet.overview() else { return };
        for (rule, tally) in fleet.tallies().filter(|(rule, _)| !rule.terminating) {
            for node in self.store.nodes.values().filter(|node| self.needs_test(node)) {
                let name = node.name.into();
                let is_up_to_date = fleet.state(&name).is_some_and(|state| state.node.version == node.version);
                let passes = tally
                    .get(&name)
                    .is_some_and(|standing| standing.is_matched && standing.passes(rule.valid().unwrap()));
                self.oracle.ensure(!is_up_to_date || !passes, "a node that needs a test is counted as passing", node);
            }
        }
    }

    /// The node is one that a live rule gates, and nothing has happened for a long time.
    pub(super) fn check_debt_at_rest(&mut self, node: &Node) {
        let rule = self.pool_rule().clone();
        let is_held = node.records.contains_key(&rule.uid);
        let is_sound = node.condition.is_good && node.boot == 0 && !node.is_faulty && !self.may_have_failed(node);
        self.oracle.ensure(!is_held || !is_sound, "a node that passes is held", node);
        if self.needs_test(node) && !is_held {
            let spent = self
                .store
                .nodes
                .values()
                .filter_map(|node| node.records.get(&rule.uid))
                .filter(|record| record.began == "in-service");
            let is_over_budget = !node.is_cordoned && rule.limit(6).is_some_and(|limit| spent.count() >= limit);
            self.oracle.ensure(
                rule.key == EVICTING_KEY || is_over_budget,
                "a node that needs a test is in service",
                node,
            );
            if rule.key == EVICTING_KEY {
                self.trace.count("debt spared an eviction");
            }
        }
    }
}
