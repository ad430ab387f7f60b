//! No hold that begins in service may take a rule, or one of its zones, over its budget.

use super::{Oracle, Write, shown::Shown};
use crate::simulation::model::{Budget, NODE_NAMES, Node, Rule, SHARED_KEY, Time};

/// A hold that the controller began in service. It goes by the rule's name, which outlives a restore of the rule.
#[derive(Debug)]
pub struct Place {
    rule: String,
    key: String,
    node_name: &'static str,
    pub node_uid: String,
    /// A webhook may have stripped the record. The taint then counts for as long as nothing about it changes.
    pub has_record: bool,
    node_changed: Time,
    planned_at: Time,
    taken_at: Time,
}

impl Place {
    pub fn is_kept_by(&self, node: &Node) -> bool {
        let record = node.records.values().find(|record| record.rule == self.rule);
        let is_unchanged = !self.has_record && node.has_taint(&self.key) && node.changed == self.node_changed;
        record.map_or(is_unchanged, |record| record.began == "in-service")
    }

    /// Whether the place was in the way of this write at that time. A dead node's never keeps a live node from being held.
    fn counts_against(&self, write: &Write, shown: &Shown, time: Time) -> bool {
        match write.before.is_dead {
            // A live node may have been given a place while this write was on its way.
            true => self.taken_at < write.evidence.planned_at,
            false => self.planned_at <= time && !self.seemed_dead(shown, time),
        }
    }

    /// A node that has come back counts again only from when the replica is shown that.
    fn seemed_dead(&self, shown: &Shown, time: Time) -> bool {
        shown.node(self.node_name, time).is_some_and(|node| node.is_dead)
    }
}

impl Oracle {
    /// `fresh` has the sets of rules that the write may have been planned under. Returns what kinds of place
    /// it took.
    pub(super) fn check_budgets(&mut self, write: &Write, fresh: &[Vec<Rule>], now: Time) -> Vec<&'static str> {
        let Write { before, asked, after, .. } = *write;
        let (mut taken, shown) = (Vec::new(), &self.shown[&write.term.0]);
        let planned_at = write.evidence.planned_at;
        for (uid, record) in asked.records.iter().filter(|(_, record)| record.began == "in-service") {
            // The successor could not know of a hold that lands late, so it counts only from when it is seen.
            let is_old = before.records.values().any(|old| old.key == record.key && old.since == record.since);
            let was_unclaimed = before.has_taint(&record.key) && !before.has_record_for(&record.key);
            if is_old || was_unclaimed || !after.has_taint(&record.key) || write.is_late {
                continue;
            }
            let versions = fresh.iter().flatten().filter(|rule| rule.uid == *uid);
            let room_under = |rule: &Rule| {
                let is_in_group = |node: &str| rule.has_one_budget_for(node, after.name);
                let places =
                    self.places.iter().filter(|place| place.rule == record.rule && is_in_group(place.node_name));
                let room_at = |time| {
                    let spent = places.clone().filter(|place| place.counts_against(write, shown, time)).count();
                    let known = NODE_NAMES.into_iter().filter_map(|name| shown.node(name, time));
                    let limit = rule.limit(known.filter(|node| is_in_group(node.name) && rule.selects(node)).count());
                    limit.map_or(usize::MAX, |limit| limit.saturating_sub(spent))
                };
                // A hold that was planned later and landed sooner had to leave room for this one, as things stood then.
                let overtaking = places.clone().filter(|place| place.planned_at > planned_at && !before.is_dead);
                overtaking.map(|place| room_at(place.planned_at)).fold(room_at(planned_at), usize::min)
            };
            let Some(room) = versions.clone().map(room_under).max() else { continue };
            // A budget may have been lowered or set, and filled, while this write was on its way.
            let mut later = self.rule_sets.iter().filter(|(since, _)| *since > planned_at);
            let budget = |rule: &Rule| (rule.budget, rule.has_budget_per_zone, rule.pool);
            let find = |rules: &[Rule]| rules.iter().find(|rule| rule.uid == *uid).map(budget);
            let planned_under = fresh.last().and_then(|rules| find(rules));
            if later.any(|(_, rules)| find(rules) != planned_under) {
                continue;
            }
            self.ensure(room > 0, "a budget is overspent", (&self.places, write));
            let has_dead_holder =
                self.places.iter().any(|place| place.rule == record.rule && place.seemed_dead(shown, planned_at));
            taken.extend((room < usize::MAX).then_some("place spent"));
            taken.extend((room == 1 && has_dead_holder).then_some("place beside a dead node's"));
            taken.extend(
                (room == 1 && versions.clone().all(|rule| rule.budget.is_none()))
                    .then_some("place in a default budget"),
            );
            let is_percentage = |rule: &Rule| matches!(rule.budget, Some(Budget::Percent(..100)));
            taken.extend(versions.clone().all(is_percentage).then_some("place in a percentage"));
            // Without a record, nothing shows on whose account a taint is there, if it is shared or if the rule has
            // let go of the node since it was read.
            let mut current = self.rule_sets.last().into_iter().flat_map(|(_, rules)| rules);
            let is_its_own = record.key != SHARED_KEY && current.any(|rule| rule.uid == *uid && rule.gates(after));
            let has_record = after.records.contains_key(uid);
            self.places.extend((has_record || is_its_own).then(|| Place {
                rule: record.rule.clone(),
                key: record.key.clone(),
                node_name: after.name,
                node_uid: after.uid.clone(),
                has_record,
                node_changed: after.changed,
                planned_at,
                taken_at: now,
            }));
        }
        taken
    }
}
