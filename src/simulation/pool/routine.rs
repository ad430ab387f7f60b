//! The routine work of a platform team. None of it may make a node forget that it has yet to pass its test.

use crate::simulation::{
    model::{Rule, SECOND},
    translate::RECHECK,
    world::World,
};

const NAMES: [&str; 3] = ["pool", "renamed", "renamed-again"];

impl World {
    pub(super) fn do_routine_work(&mut self, name: &'static str) {
        let now = self.now;
        match self.random.u8(..20) {
            0..6 => self.ask_for_test(name),
            6..8 => self.edit_node(name, |node| node.is_cordoned ^= true),
            // A machine breaks or is repaired, and nothing shows that until it is tested.
            8..11 => self.edit_node(name, |node| node.is_faulty ^= true),
            11 => {
                self.reboot_in_pool(name);
                let (is_faulty, was_tested) = (self.chance(2), self.has_result(name));
                self.edit_node(name, |node| {
                    (node.machine, node.is_faulty, node.may_owe) = (node.machine + 1, is_faulty, true);
                    node.needs_test_since = if was_tested { Some(now) } else { node.needs_test_since };
                });
            }
            12..14 => {
                self.edit_node(name, |node| (node.pool, node.may_owe) = ("b", true));
                self.after(0..20 * SECOND, move |world| world.edit_node(name, |node| node.pool = "a"));
            }
            14..16 => self.store.template += 1,
            16..18 => {
                let join_window = self.pick(&[0, 20, 3600]) * SECOND;
                self.edit_pool_rules(|rule| rule.join_window = join_window);
            }
            _ => self.rename_rule(),
        }
    }

    fn ask_for_test(&mut self, name: &str) {
        let value = self.now.to_string();
        self.edit_node(name, |node| {
            node.checked.insert(RECHECK.to_owned(), value.into());
            node.may_owe = true;
        });
    }

    /// As the guide says: the rule is applied under its new name, and then the old one is deleted.
    fn rename_rule(&mut self) {
        let old = self.pool_rule().clone();
        let next = NAMES.iter().position(|name| *name == old.name).map_or(0, |position| position + 1);
        let Some(name) = NAMES.get(next).filter(|_| self.store.rules.len() == 1) else { return };
        let uid = format!("00000000-0000-0000-0000-{:012x}", next + 1);
        self.pool().has_had_an_idle_heir |= !old.is_live();
        self.put_rule(name, Some(Rule { name, uid, ..old.clone() }));
        self.after(0..10 * SECOND, move |world| world.delete_old_rule(old.name));
    }

    fn delete_old_rule(&mut self, name: &'static str) {
        let old = self.store.rules.iter().find(|rule| rule.name == name && rule.uid != self.pool_rule().uid);
        match old.cloned() {
            Some(old) if self.takes_writes() => self.put_rule(name, Some(Rule { is_being_deleted: true, ..old })),
            Some(_) => self.after(SECOND..2 * SECOND, move |world| world.delete_old_rule(name)),
            None => {}
        }
    }
}
