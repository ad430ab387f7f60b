//! What must have come to hold once the faults have stopped.

use super::{Oracle, Status, Term, machines, needs, shown::Shown};
use crate::simulation::model::{EVICTING_KEY, KEYS, Need, Node, Rule, SECOND, Store, Time, VENDOR_KEY};

impl Oracle {
    pub fn check_at_rest(&self, store: &Store, leader: Term, now: Time) {
        self.ensure(now > self.last_write + 20 * SECOND, "the controller is still writing", self.last_write);
        store.rules.iter().for_each(|rule| self.check_rule(rule, store, &self.shown[&leader.0], now));
        for node in store.nodes.values() {
            let exists = |uid: &String| store.rules.iter().any(|rule| rule.uid == *uid);
            self.ensure(
                node.records.keys().chain(&node.markers).chain(&node.passes).chain(node.boots.keys()).all(exists),
                "an annotation is stranded",
                node,
            );
            let holders = store.rules.iter().filter(|rule| node.records.contains_key(&rule.uid));
            let labelling =
                Vec::from_iter(holders.filter(|rule| rule.labels_on_timeout && rule.hold_timeout.is_some()));
            let is_right = if node.has_timeout_label {
                !labelling.is_empty()
            } else {
                !labelling.iter().any(|rule| rule.is_live())
            };
            self.ensure(is_right, "the timeout label is wrong", node);
            for key in KEYS.into_iter().filter(|key| node.has_taint(key) && !node.has_record_for(key)) {
                let is_excused =
                    |(uid, lost, term): &(_, String, _)| *uid == node.uid && lost == key && *term != Some(leader);
                let is_gated = |rule: &Rule| rule.key == key && rule.gates(node);
                self.ensure(
                    (key == VENDOR_KEY || self.unrecorded.iter().any(is_excused)) && !store.rules.iter().any(is_gated),
                    "a taint is stranded",
                    node,
                );
            }
        }
    }

    fn check_rule(&self, rule: &Rule, store: &Store, shown: &Shown, now: Time) {
        self.ensure(!rule.is_being_deleted, "a deleted rule is stuck", rule);
        let count = |is_counted: &dyn Fn(&Node) -> bool| store.nodes.values().filter(|node| is_counted(node)).count();
        let is_held = |node: &Node| node.records.contains_key(&rule.uid) && node.has_taint(rule.key);
        let (matched, status) = (count(&|node| rule.selects(node)), self.statuses.get(&rule.uid));
        let expected = Status { matched, held: count(&is_held), failed: 0 };
        self.ensure(status == Some(&expected), "a status is wrong", (status, expected, rule));

        if rule.is_bypassed(now) {
            return self.ensure(
                count(&|node| node.records.contains_key(&rule.uid)) == 0,
                "a bypassed rule holds a node",
                rule,
            );
        }
        if !rule.is_live() {
            return;
        }
        for node in store.nodes.values() {
            let (has_record, has_completed) = (node.records.contains_key(&rule.uid), node.markers.contains(&rule.uid));
            let is_in_group = |other: &Node| rule.has_one_budget_for(node.name, other.name);
            let began_in_service =
                |other: &Node| other.records.get(&rule.uid).is_some_and(|record| record.began == "in-service");
            let spent =
                count(&|other| is_in_group(other) && began_in_service(other) && (node.is_dead || !other.is_dead));
            let has_room =
                rule.limit(count(&|other| is_in_group(other) && rule.selects(other))).is_none_or(|limit| spent < limit);
            let is_fresh =
                |need| need != Need::Condition || rule.max_age.is_none() || self.has_live_reporter(node.name);
            let is_good = |need| needs::is_good(need, node, &store.reports) && is_fresh(need);
            let is_met = rule.is_met(is_good);
            let has_old_pod = |need| machines::pod_may_be_old(need, node, &store.reports, shown, now);
            let may_never_count = |need: &Need| machines::may_never_count(*need, rule, node, has_old_pod(*need));
            let is_spared = !rule.fails(|need| !is_good(need) && !needs::is_excused(need, rule, node, Time::MAX));
            let may_go_untainted = match rule.is_remove_only() {
                true => !node.has_taint(rule.key),
                false => has_completed || !has_room || is_spared,
            };
            // A report that does not count is neither a pass nor a sure failure, which leaves it to the other requirements.
            let is_open = match rule.is_any_of {
                true => rule.needs.iter().any(|need| may_never_count(need) && is_good(*need)),
                false => is_spared && rule.needs.iter().any(may_never_count),
            };
            let (holds, wrong) = if !rule.gates(node) {
                (!has_record, "a node is held by a rule that has no say")
            } else if has_record && !is_held(node) && rule.key != EVICTING_KEY {
                (false, "a taint that was removed has not come back")
            } else if rule.has_unknown_field || is_open {
                continue;
            } else if began_in_service(node) && !is_met && is_spared {
                (false, "a node is held for a fault of its DaemonSet")
            } else if is_met {
                (!has_record && has_completed == rule.is_bootstrap_only, "a node that passes is not released")
            } else if rule.releases_on_timeout {
                (!is_held(node) && may_go_untainted, "a hold has not timed out")
            } else {
                (is_held(node) || (may_go_untainted && !has_record), "a failing node is not held")
            };
            self.ensure(holds, wrong, (rule, node));
        }
    }
}
