//! No hold that begins in service may take a rule, or one of its zones, over its budget.

use super::{Oracle, Write};
use crate::simulation::model::{NODE_NAMES, Node, Rule, SHARED_KEY, Time};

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
}

impl Place {
    pub fn is_kept_by(&self, node: &Node) -> bool {
        let record = node.records.values().find(|record| record.rule == self.rule);
        node.has_taint(&self.key)
            && record
                .map_or(!self.has_record && node.changed == self.node_changed, |record| record.began == "in-service")
    }
}

impl Oracle {
    /// `fresh` has the sets of rules that the write may have been planned under. Returns whether it spent a place.
    pub(super) fn check_budgets(&mut self, write: &Write, fresh: &[Vec<Rule>]) -> bool {
        let Write { before, asked, after, .. } = *write;
        let mut has_spent = false;
        for (uid, record) in asked.records.iter().filter(|(_, record)| record.began == "in-service") {
            // The successor could not know of a hold that lands late, so it counts only from when it is seen.
            if before.has_taint(&record.key)
                || !after.has_taint(&record.key)
                || write.is_late
                || before.records.get(uid) == Some(record)
            {
                continue;
            }
            let versions = fresh.iter().flatten().filter(|rule| rule.uid == *uid);
            let room_under = |rule: &Rule| {
                let is_in_group = |node: &str| rule.has_one_budget_for(node, after.name);
                let spent = self
                    .places
                    .iter()
                    .filter(|place| place.rule == record.rule && is_in_group(place.node_name))
                    .count();
                let limit = rule.limit(NODE_NAMES.into_iter().filter(|node| is_in_group(node)).count());
                limit.map_or(usize::MAX, |limit| limit.saturating_sub(spent))
            };
            let Some(room) = versions.map(room_under).max() else { continue };
            // A budget may have been lowered or set, and filled, while this write was on its way.
            let mut later = self.rule_sets.iter().filter(|(since, _)| *since > write.evidence.planned_at);
            let find = |rules: &[Rule]| rules.iter().find(|rule| rule.uid == *uid).map(|rule| rule.generation);
            let planned_under = fresh.last().and_then(|rules| find(rules));
            if later.any(|(_, rules)| find(rules) != planned_under) {
                continue;
            }
            self.ensure(room > 0, "a budget is overspent", (&self.places, write));
            has_spent |= room < usize::MAX;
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
            }));
        }
        has_spent
    }
}
