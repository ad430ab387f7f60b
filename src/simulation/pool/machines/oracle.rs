//! What may become of a machine, by what is true of it. Nothing here reads a timeout, a proof or a count of the product's.

use super::KINDS;
use crate::simulation::{
    model::{Agents, Flaw, Node, SECOND, Time},
    world::World,
};

/// A machine on which the controller has set out to act.
pub(super) struct GivenUp {
    kind: &'static str,
    judged_at: Time,
    has_landed: bool,
    is_repaired: bool,
}

impl World {
    /// This comes before each change of a node, with the node as it is about to be.
    pub fn note_openings(&mut self, node: &Node) {
        let (now, key) = (self.now, self.whole_truth().rule.key);
        let is_late = now > node.created + 50 * SECOND;
        let (is_held, machine) = (node.has_record_for(key), self.machine(node));
        // A hold that the controller could not store in time, or that a webhook has wiped, leaves nothing to go by.
        let has_gap = if machine.was_held { !is_held } else { is_late };
        machine.was_held |= is_held;
        if has_gap || !node.has_taint(key) {
            self.machines().closed_from_birth.remove(&node.uid);
        }
    }

    fn is_closed_from_birth(&self, node: &Node) -> bool {
        self.whole_truth().closed_from_birth.contains(&node.uid)
    }

    /// Judges a write of the fleet's.
    pub fn check_write_to_machine(&mut self, before: &Node, asked: &Node) {
        let (key, edited) = (self.whole_truth().rule.key, self.whole_truth().rule_edited);
        // A node that is let in has been let in, even if a webhook puts its taint back.
        if before.is_exempt || !asked.has_taint(key) {
            self.machines().closed_from_birth.remove(&before.uid);
        }
        if before.has_timeout_condition && !asked.has_timeout_condition {
            let set = self.whole_truth().given_up.get(&before.uid).map(|given_up| given_up.judged_at);
            let machine = self.machine(before).clone();
            let still_stands =
                self.is_closed_from_birth(before) && machine.flaw == Some(Flaw::NoAgent) && set > Some(edited);
            let has_new_round = self.whole_truth().rule.has_check && self.store.template > 0;
            self.oracle.ensure(
                !still_stands || has_new_round || self.was_restored,
                "a condition was taken back",
                before,
            );
        }
    }

    pub(super) fn note_pass(&mut self, node: &Node) {
        let Some(node) = self.store.nodes.get(node.name).filter(|stored| stored.uid == node.uid).cloned() else {
            return;
        };
        let is_crashing = self.store.reports.agents == Agents::Crashing;
        self.machine(&node).has_crashed_agent |= is_crashing;
        if !node.condition.is_good {
            return;
        }
        let is_tested = !self.whole_truth().rule.has_check || self.has_ever_passed(&node);
        let is_first = is_tested && !std::mem::replace(&mut self.machine(&node).has_passed, true);
        let given_up = self.machines().given_up.get_mut(&node.uid).filter(|_| is_tested);
        let is_repair = given_up.is_some_and(|given_up| !std::mem::replace(&mut given_up.is_repaired, true));
        if is_first || is_repair {
            self.machines().passes.push(node.kind);
        }
    }

    /// Whether the machine is sound, and nothing is wrong that all machines suffer from and that no controller could see.
    pub(super) fn is_beyond_reproach(&mut self, node: &Node) -> bool {
        let has_broken_template = self.whole_truth().rule.has_check && self.store.template % 2 == 1;
        let machine = self.machine(node);
        matches!(machine.flaw, None | Some(Flaw::CannotTest))
            && !has_broken_template
            && !machine.has_crashed_agent
            && !machine.was_interrupted_twice
    }

    pub(super) fn note_counted(&mut self, node: &Node, judged_at: Time) {
        let has_landed = self.whole_truth().given_up.get(&node.uid).is_some_and(|earlier| earlier.has_landed);
        let given_up = GivenUp { kind: node.kind, judged_at, has_landed, is_repaired: false };
        self.machines().given_up.insert(node.uid.clone(), given_up);
    }

    /// `was_beyond_reproach` is as of the controller's last reads.
    pub(super) fn check_giving_up(&mut self, node: &Node, is_delete: bool, was_beyond_reproach: bool) {
        let machine = self.machine(node).clone();
        let about = (node, &machine);
        self.oracle.ensure(!is_delete || !machine.has_run_work, "a machine that had run work was deleted", about);
        self.oracle.ensure(!was_beyond_reproach, "a sound machine was given up", about);
        let is_ours = !node.is_exempt && (!is_delete || (node.is_karpenters && !node.is_protected));
        self.oracle.ensure(is_ours, "a node was not ours to give up", about);

        self.store.nodes.clone().values().for_each(|node| self.note_pass(node));
        self.machines().given_up.get_mut(&node.uid).unwrap().has_landed = true;
        let truth = self.whole_truth();
        // A restore of etcd takes the count back with everything else.
        let starts = 1 + truth.fresh_starts + usize::from(self.was_restored);
        let mut happened = vec![if is_delete { "replacement" } else { "timeout condition" }];
        for kinds in [&KINDS[..], &[node.kind]] {
            let count = truth.given_up.values().filter(|one| one.has_landed && kinds.contains(&one.kind)).count();
            let passes = truth.passes.iter().filter(|kind| kinds.contains(kind)).count();
            self.oracle.ensure(
                count <= 3 * (starts + passes),
                "the breaker did not hold",
                (kinds, count, starts, passes),
            );
            happened.extend((count > 3).then_some("replacement after a reset"));
        }
        for (what, has_happened) in [
            ("dead machine given up", node.is_dead),
            (
                "machine given up after a rename",
                is_delete && node.created < self.gate_rules().last().map_or(0, |rule| rule.created),
            ),
            ("machine given up for a broken agent", machine.flaw.is_none() && machine.has_crashed_agent),
            ("machine given up for a broken template", machine.flaw.is_none() && self.store.template % 2 == 1),
            ("machine given up by a later leader", self.replicas.len() > 2),
        ] {
            if has_happened {
                happened.push(what);
            }
        }
        happened.into_iter().for_each(|what| self.trace.count(what));
    }

    /// Sound machines of each kind have passed, and nothing has happened for a long time.
    pub fn check_machines_at_rest(&mut self) {
        let rule = self.whole_truth().rule.clone();
        for node in self.store.nodes.clone().values() {
            let (machine, is_held) = (self.machine(node).clone(), node.has_record_for(rule.key));
            let about = (node, &machine, &self.store.replacements);
            let may_have_condition = is_held && !rule.is_suspended && rule.action == Some("Condition");
            self.oracle.ensure(may_have_condition || !node.has_timeout_condition, "the condition is stranded", about);
            let is_broken = matches!(machine.flaw, Some(Flaw::NoAgent | Flaw::Dies | Flaw::FailsTest));
            let is_dealt_with = match rule.action {
                Some("Condition") => node.has_timeout_condition,
                _ => !node.is_karpenters || node.is_protected,
            };
            let is_due = is_broken && self.is_closed_from_birth(node) && !machine.has_passed && !rule.is_suspended;
            self.oracle.ensure(!is_due || is_dealt_with, "a broken machine was never given up", about);
            if is_broken && is_held && machine.has_run_work && rule.action == Some("Replace") {
                self.trace.count("served node spared");
            }
        }
    }
}
