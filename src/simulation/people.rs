//! What users, autoscalers, reporters and other controllers do to the cluster.

use super::{
    model::{
        Budget, EVICTING_KEY, FOREIGN_KEYS, FORGER, KEYS, MILLISECOND, NODE_NAMES, Need, Node, Reboot, Record, Rule,
        SECOND, SHARED_KEY, Signal, VENDOR_KEY, YEAR,
    },
    world::{CALM, START, World},
};

const RULES: [(&str, &str); 3] = [("alone", KEYS[0]), ("shared-1", SHARED_KEY), ("shared-2", SHARED_KEY)];

impl World {
    pub fn populate(&mut self) {
        for name in NODE_NAMES {
            self.join(name);
            self.write_csi_node(name);
            self.write_slice(name);
            self.store.reports.pods.insert(name, Signal { is_good: self.random.bool(), since: 0 });
            if self.has_heartbeats {
                self.at(START, move |world| world.beat(name));
            }
        }
        for rule in RULES {
            self.create_rule(rule);
        }
        // In a slow seed, waits run out. In a fast one, changes overtake each other.
        let longest_gap = self.pick(&[1, 3, 8]) * SECOND;
        self.at(START, move |world| world.act(longest_gap));
    }

    fn act(&mut self, longest_gap: u64) {
        if self.now >= CALM {
            return;
        }
        let gap = if self.chance(3) { 50 * MILLISECOND } else { longest_gap };
        self.after(0..gap, move |world| world.act(longest_gap));
        if !self.takes_writes() {
            return;
        }
        let (name, rule) = (self.pick(&NODE_NAMES), self.pick(&RULES));
        match self.random.u8(..129) {
            0..84 if !self.store.nodes.contains_key(name) => self.join(name),
            0..20 => self.flip(name),
            20..24 => self.edit_node(name, |node| node.has_device ^= true),
            24..28 => self.edit_node(name, |node| node.is_labelled ^= true),
            28..32 => self.write_csi_node(name),
            115..120 if self.store.nodes.contains_key(name) => self.write_slice(name),
            120..128 if self.has_vendor => self.edit_node(name, |node| node.set_taint(VENDOR_KEY, true)),
            128 => self.forge_record(name),
            115.. => {}
            32..36 => {
                for name in NODE_NAMES {
                    self.flip(name);
                }
            }
            36..48 => {
                let is_good = !self.store.reports.pods[name].is_good;
                self.tell(format_args!("the pod on {name} is ready: {is_good}"));
                self.store.reports.pods.insert(name, Signal { is_good, since: self.now });
                self.notify_sources();
            }
            48..54 => {
                let pool = self.pick_pool();
                self.edit_node(name, |node| node.pool = pool);
            }
            54..57 => {
                let is_exempt = self.chance(3);
                self.edit_node(name, |node| node.is_exempt = is_exempt);
            }
            57..63 => self.reboot(name),
            63..66 => {
                let key = self.pick(&FOREIGN_KEYS);
                self.edit_node(name, |node| node.set_taint(key, !node.has_taint(key)));
            }
            66..68 | 87..90 => self.oracle.kill_or_revive_reporter(name),
            68..70 => self.delete_node(name),
            70..75 => {
                self.delete_node(name);
                self.join(name);
            }
            75..80 => {
                let key = self.pick(&KEYS);
                self.edit_node(name, |node| node.set_taint(key, false));
            }
            80..84 => self.kill_or_revive(name),
            84..87 => self.change_bypass(rule.0),
            _ if self.has_tight_budgets && !self.chance(6) => self.flip(name),
            _ => self.change_rule(rule),
        }
    }

    fn pick_pool(&mut self) -> &'static str {
        self.pick(&["a", "a", "a", "a", "b"])
    }

    pub fn flip(&mut self, name: &str) {
        let now = self.now;
        self.edit_node(name, |node| node.report(!node.condition.is_good, now));
    }

    fn kill_or_revive(&mut self, name: &str) {
        let now = self.now;
        self.edit_node(name, |node| {
            node.is_dead ^= true;
            // The control plane dates a death, and the node's own clock its return.
            node.ready_date = now.cast_signed() + if node.is_dead { 0 } else { node.clock_error };
            node.revived = if node.is_dead { node.revived } else { now };
            if let Some(reboot) = &mut node.last_reboot {
                reboot.is_evident &= node.clock_error == 0;
            }
        });
    }

    fn change_bypass(&mut self, name: &str) {
        let Some(rule) = self.store.rules.iter().find(|rule| rule.name == name).cloned() else { return };
        let length = self.pick(&[None, Some(5), Some(20), Some(20), Some(3600)]);
        let bypass_until = length.map(|seconds| (self.now / SECOND + seconds) * SECOND);
        self.put_rule(name, Some(Rule { bypass_until, ..rule }));
    }

    fn pick_clock_error(&mut self) -> i64 {
        self.pick(&[0, 0, 0, 0, YEAR, -YEAR])
    }

    /// The machine comes back with all its old reports. Most often its reporter speaks again before long.
    pub fn reboot(&mut self, name: &'static str) {
        let (now, clock_error, turns_ready) = (self.now, self.pick_clock_error(), self.chance(2));
        self.edit_node(name, |node| {
            let is_evident =
                turns_ready && clock_error == 0 && node.heartbeat_date.max(node.transition_date) < now.cast_signed();
            let (came_after_a_pause, known_to) =
                (node.heartbeat + 2 * SECOND < now, node.boots.keys().cloned().collect());
            node.last_reboot = Some(Reboot { at: now, is_evident, came_after_a_pause, known_to });
            (node.boot, node.clock_error) = (node.boot + 1, clock_error);
            if turns_ready {
                node.revived = if std::mem::take(&mut node.is_dead) { now } else { node.revived };
                node.ready_date = now.cast_signed() + clock_error;
            }
        });
        if !self.has_heartbeats && !self.chance(4) {
            self.after(2 * SECOND..30 * SECOND, move |world| {
                let now = world.now;
                world.edit_node(name, |node| node.report(node.condition.is_good, now));
            });
        }
    }

    fn write_csi_node(&mut self, name: &'static str) {
        let has_driver = !self.chance(3);
        self.tell(format_args!("the CSINode of {name} has the driver: {has_driver}"));
        self.store.reports.csi_nodes.insert(name, (self.store.nodes[name].uid.as_str().into(), has_driver));
        self.notify_sources();
    }

    fn write_slice(&mut self, name: &'static str) {
        let is_good = !self.chance(3);
        self.tell(format_args!("the ResourceSlice of {name} has enough devices: {is_good}"));
        let slice = (self.store.nodes[name].uid.as_str().into(), Signal { is_good, since: self.now });
        self.store.reports.slices.insert(name, slice);
        self.notify_sources();
    }

    /// A node claims that a rule which is gone has held it with someone else's taint.
    fn forge_record(&mut self, name: &str) {
        let (uid, since) = (self.new_rule_uid(), self.now / MILLISECOND * MILLISECOND);
        let [rule, key, began] = [FORGER, self.pick(&[FOREIGN_KEYS[0], VENDOR_KEY]), "adopted"].map(str::to_owned);
        self.edit_node(name, |node| {
            drop(node.records.insert(uid, Record { rule, key, since, began, ..Record::default() }))
        });
    }

    /// A reporter that fails to write waits a whole period before it tries again.
    fn beat(&mut self, name: &'static str) {
        let now = self.now;
        if self.oracle.has_live_reporter(name) {
            self.edit_node(name, |node| node.report(node.condition.is_good, now));
        } else if self.takes_writes() {
            self.oracle.note_missed_beat(name);
        }
        self.after(4 * SECOND..6 * SECOND, move |world| world.beat(name));
    }

    fn join(&mut self, name: &'static str) {
        let clock_error = self.pick_clock_error();
        let date = self.now.cast_signed() + clock_error;
        let mut node = Node {
            name,
            uid: format!("{name}-{:08x}", self.random.u32(..)),
            created: self.now,
            changed: self.now,
            pool: self.pick_pool(),
            condition: Signal { is_good: self.random.bool(), since: self.now },
            heartbeat: self.now,
            has_device: self.random.bool(),
            is_labelled: !self.chance(3),
            clock_error,
            heartbeat_date: date,
            transition_date: date,
            ready_date: date,
            ..Node::default()
        };
        node.set_taint(VENDOR_KEY, self.has_vendor && !self.chance(4));
        // The join gate gives a node its taints and records as it is created.
        if self.chance(2) {
            let adding = self.store.rules.iter().filter(|rule| rule.is_live() && !rule.is_remove_only());
            let pool = node.pool;
            for rule in adding.filter(|rule| rule.pool == pool) {
                let [name, key, began] = [rule.name, rule.key, "joining"].map(str::to_owned);
                node.records.insert(
                    rule.uid.clone(),
                    Record { rule: name, key, since: self.now / MILLISECOND * MILLISECOND, began, ..Record::default() },
                );
                node.set_taint(rule.key, true);
            }
        }
        self.put_node(node);
    }

    fn new_rule_uid(&mut self) -> String {
        format!("00000000-0000-0000-0000-{:012x}", self.random.u32(..))
    }

    /// Most rules have one requirement, and the others have two or three different ones.
    fn pick_needs(&mut self) -> Vec<Need> {
        use Need::*;
        let pods = [Pod, Pod, PodWhereScheduled, PodBySelector, PodInAnyNamespace, PodOfAnyOwner];
        let (mut needs, others) =
            (Vec::new(), [&pods[..], &[Device, HealthyDevice, DraDevice, Label, Driver]].concat());
        for _ in 0..self.pick(&[1, 1, 1, 2, 3]) {
            let need = if self.chance(2) { Condition } else { self.pick(&others) };
            if needs.iter().all(|other: &Need| other.subject() != need.subject()) {
                needs.push(need);
            }
        }
        needs
    }

    fn create_rule(&mut self, (name, key): (&'static str, &'static str)) {
        let (needs, is_bootstrap_only) = (self.pick_needs(), self.chance(4));
        let hold_timeout = self.chance(3).then_some(25 * SECOND);
        let releases_on_timeout = is_bootstrap_only && hold_timeout.is_some() && self.chance(2);
        let rule = Rule {
            name,
            key: match key {
                SHARED_KEY => key,
                _ if self.evicts => EVICTING_KEY,
                _ if self.has_vendor => VENDOR_KEY,
                _ => key,
            },
            uid: self.new_rule_uid(),
            is_any_of: needs.len() > 1 && self.chance(2),
            is_bootstrap_only,
            max_age: (self.has_heartbeats && needs.contains(&Need::Condition) && self.chance(2)).then_some(18 * SECOND),
            needs,
            hold_timeout,
            releases_on_timeout,
            ..Rule::default()
        };
        let rule = self.with_new_settings(rule);
        self.put_rule(name, Some(rule));
    }

    fn with_new_settings(&mut self, rule: Rule) -> Rule {
        let tight = [Budget::Count(0), Budget::Count(1), Budget::Count(1), Budget::Count(2), Budget::Percent(30)];
        let budget = match self.has_tight_budgets || self.chance(2) {
            true if rule.key == EVICTING_KEY && self.chance(2) => None,
            true => Some(self.pick(&tight)),
            false => self.pick(&[None, Some(Budget::Percent(100))]),
        };
        Rule {
            pool: self.pick_pool(),
            is_dry_run: self.chance(12),
            is_suspended: self.chance(12),
            has_unknown_field: self.chance(12),
            rejoins: self.chance(2),
            has_budget_per_zone: self.chance(3),
            labels_on_timeout: !rule.releases_on_timeout && self.chance(2),
            join_window: self.pick(&[0, 20]) * SECOND,
            hold_after: self.pick(&[Some(0), Some(0), Some(6 * SECOND), None]),
            release_after: self.pick(&[0, 0, 6]) * SECOND,
            budget,
            ..rule
        }
    }

    fn change_rule(&mut self, (name, key): (&'static str, &'static str)) {
        let Some(rule) = self.store.rules.iter().find(|rule| rule.name == name).cloned() else {
            return self.create_rule((name, key));
        };
        let changed = match self.random.u8(..20) {
            // Someone strips the finalizer and deletes the rule.
            0 => None,
            _ if rule.is_being_deleted => return,
            // The rule is restored from a backup.
            1..3 => Some(Rule { uid: self.new_rule_uid(), ..rule }),
            3..6 => Some(Rule { is_being_deleted: true, ..rule }),
            6..14 => Some(self.with_new_settings(rule)),
            _ => return,
        };
        self.put_rule(name, changed);
    }
}
