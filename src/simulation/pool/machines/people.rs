//! What people and bad luck do to a pool whose rule gives machines up.

use super::{KINDS, NETWORK};
use crate::simulation::{
    model::{Agents, Flaw, NODE_NAMES, Node, Reboot, Rule, SECOND},
    world::{CALM, World},
};

const NAMES: [&str; 3] = ["renamed", "renamed-again", "renamed-once-more"];
/// These are for the sound machines that come at the end, when every other name may be a broken one's.
const SPARE_NAMES: [&str; 2] = ["n6", "n7"];

impl World {
    pub(super) fn act_on_machines(&mut self) {
        if self.now >= CALM {
            return;
        }
        let is_left_alone = self.whole_truth().is_left_alone;
        self.after(0..if is_left_alone { 2 } else { 6 } * SECOND, Self::act_on_machines);
        let (name, key) = (self.pick(&NODE_NAMES), self.whole_truth().rule.key);
        let Some(node) = self.store.nodes.get(name).filter(|_| self.takes_writes()).cloned() else { return };
        let (has_run_work, is_unlucky) = (self.machine(&node).has_run_work, self.chance(4) && !is_left_alone);
        match self.random.u8(..if is_left_alone { 24 } else { 64 }) {
            // A node is scaled down, and another comes.
            0..24 if has_run_work || is_unlucky => self.replace_machine(&node),
            24..34 => self.interrupt(&node),
            // A machine that has served breaks.
            34..38 if has_run_work => {
                self.machine(&node).flaw = Some(Flaw::NoAgent);
                self.set_agent(name, false);
            }
            38 | 39 => {
                self.edit_node(name, |node| node.is_exempt = true);
                self.after(0..10 * SECOND, move |world| world.edit_node(name, |node| node.is_exempt = false));
            }
            40 | 41 => self.edit_node(name, |node| node.set_taint(key, false)),
            42 => self.edit_node(name, |node| node.is_protected ^= true),
            43 => {
                self.store.reports.check_pods.retain(|_, pod| pod.node != name);
                self.notify_sources();
            }
            44 | 45 => self.store.template += 1,
            46..49 => self.change_agents(),
            49 => {
                let bypass_until = Some((self.now / SECOND + self.pick(&[5, 20])) * SECOND);
                self.edit_gate(move |rule| rule.bypass_until = bypass_until);
            }
            50 => {
                self.edit_gate(|rule| rule.is_suspended = true);
                self.after(0..20 * SECOND, |world| world.edit_gate(|rule| rule.is_suspended = false));
            }
            51..54 => {
                let action = self.pick(&[Some("Condition"), Some("Replace"), Some("Replace"), None]);
                self.machines().fresh_starts += usize::from(action.is_none());
                self.edit_gate(move |rule| rule.action = action);
            }
            54 | 55 => self.rename_gate(),
            _ => {}
        }
    }

    /// The agent restarts, or the machine reboots. Twice under a test is a failure, so it happens to a machine only once.
    fn interrupt(&mut self, node: &Node) {
        let (now, is_reboot) = (self.now, self.chance(3));
        if node.is_dead || !node.condition.is_good || std::mem::replace(&mut self.machine(node).was_interrupted, true) {
            return;
        }
        self.set_agent(node.name, false);
        if is_reboot {
            self.edit_node(node.name, |node| {
                node.last_reboot =
                    Some(Reboot { at: now, is_evident: true, came_after_a_pause: true, known_to: Vec::new() });
                (node.boot, node.ready_date) = (node.boot + 1, now.cast_signed());
            });
        }
    }

    /// Agents that lack a toleration run on where they are. Those that crash do so everywhere.
    fn change_agents(&mut self) {
        let loses_toleration = self.whole_truth().rule.sources().next().is_some() && !self.chance(3);
        self.store.reports.agents = match self.store.reports.agents {
            Agents::Sound if loses_toleration => Agents::Intolerant,
            Agents::Sound => Agents::Crashing,
            Agents::Intolerant | Agents::Crashing => Agents::Sound,
        };
        self.tell(format_args!("the agents are {:?}", self.store.reports.agents.clone()));
        self.notify_sources();
        if self.store.reports.agents == Agents::Crashing {
            for node in self.store.nodes.clone().values().filter(|node| !node.is_dead) {
                let machine = self.machine(node);
                machine.was_interrupted_twice |= std::mem::replace(&mut machine.was_interrupted, true);
                self.set_agent(node.name, false);
            }
        }
    }

    fn edit_gate(&mut self, edit: impl Fn(&mut Rule) + 'static) {
        if !self.takes_writes() {
            return self.after(SECOND..2 * SECOND, move |world| world.edit_gate(edit));
        }
        edit(&mut self.machines().rule);
        self.machines().rule_edited = self.now;
        for mut rule in self.gate_rules() {
            edit(&mut rule);
            self.put_rule(rule.name, Some(rule));
        }
    }

    /// The guide says to apply the new rule before deleting the old one. Some people do it the other way round.
    fn rename_gate(&mut self) {
        let (old, renames) = (self.whole_truth().rule.name, self.whole_truth().renames);
        let Some(name) = NAMES.get(renames).filter(|_| self.gate_rules().len() == 1) else { return };
        let machines = self.machines();
        (machines.renames, machines.fresh_starts) = (renames + 1, machines.fresh_starts + 1);
        (machines.rule.name, machines.rule.uid) = (name, format!("00000000-0000-0000-0000-{:012x}", renames + 2));
        if self.chance(2) {
            self.apply_gate();
            self.after(0..10 * SECOND, move |world| world.delete_gate(old));
        } else {
            self.delete_gate(old);
            self.after(0..5 * SECOND, Self::apply_gate);
        }
    }

    fn apply_gate(&mut self) {
        if !self.takes_writes() {
            return self.after(SECOND..2 * SECOND, Self::apply_gate);
        }
        let rule = self.whole_truth().rule.clone();
        let stored = self.store.rules.iter().find(|stored| stored.uid == rule.uid);
        let created = stored.map_or(self.now / SECOND * SECOND, |stored| stored.created);
        self.machines().rule_edited = self.now;
        self.put_rule(rule.name, Some(Rule { created, ..rule }));
    }

    fn delete_gate(&mut self, name: &'static str) {
        if !self.takes_writes() {
            return self.after(SECOND..2 * SECOND, move |world| world.delete_gate(name));
        }
        self.machines().rule_edited = self.now;
        if let Some(old) = self.store.rules.iter().find(|rule| rule.name == name).cloned() {
            self.put_rule(name, Some(Rule { is_being_deleted: true, ..old }));
        }
    }

    /// From now on the template, the agents and all new machines are sound. Now and then the rule is left suspended.
    pub(super) fn mend_everything(&mut self) {
        self.store.template += self.store.template % 2;
        self.store.reports.agents = Agents::Sound;
        self.notify_sources();
        self.after(20 * SECOND..21 * SECOND, |world| {
            let is_suspended = world.chance(8);
            let rule = &mut world.machines().rule;
            (rule.action, rule.is_suspended) = (rule.action.or(Some("Replace")), is_suspended);
            let name = rule.name;
            let others =
                world.store.rules.iter().map(|rule| rule.name).filter(|other| ![name, NETWORK].contains(other));
            Vec::from_iter(others).into_iter().for_each(|other| world.delete_gate(other));
            world.apply_gate();
        });
        for round in 0..3 {
            self.at(CALM + (30 + round * 100) * SECOND, |world| {
                for (name, kind) in SPARE_NAMES.into_iter().zip(KINDS) {
                    world.delete_node(name);
                    world.buy_machine(name, kind);
                }
            });
        }
    }
}
