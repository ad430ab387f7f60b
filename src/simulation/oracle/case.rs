//! What one rule may do to one node, as a write found it.

use super::{
    Oracle, Write, machines,
    reading::{ROUNDING, Reading},
};
use crate::simulation::model::{EVICTING_KEY, Need, Record, Rule, Time};

#[derive(Clone, Copy)]
pub struct Case<'a> {
    pub oracle: &'a Oracle,
    pub rule: &'a Rule,
    /// All the rules, this one included.
    pub rules: &'a [Rule],
    pub write: &'a Write<'a>,
    pub now: Time,
}

impl Case<'_> {
    fn reading(&self) -> Reading<'_> {
        Reading { oracle: self.oracle, rule: self.rule, write: self.write, now: self.now }
    }

    fn is_marked_in(&self, markers: &[String]) -> bool {
        markers.contains(&self.rule.uid) && !machines::has_unstored_reboot(self.rule, self.write.before)
    }

    fn has_completed(&self) -> bool {
        self.is_marked_in(&self.write.before.markers)
    }

    pub fn has_really_passed(&self) -> bool {
        self.rule.gates(self.write.before) && self.reading().has_really_passed()
    }

    pub fn may_be_bypassed(&self) -> bool {
        self.rule.is_bypassed(self.write.evidence.planned_at - ROUNDING)
    }

    fn is_bypassed(&self) -> bool {
        self.rule.is_bypassed(self.write.evidence.planned_at + ROUNDING)
    }

    /// The rule's own record, and those of other rules that pass to it.
    fn holds(&self) -> impl Iterator<Item = &Record> {
        let (rule, node) = (self.rule, self.write.before);
        let gates = !rule.is_dry_run && rule.selects(node) && !self.has_completed();
        let fills_gap = !rule.is_suspended && !node.records.contains_key(&rule.uid);
        let is_its = move |(uid, record): &(&String, &Record)| match self.rules.iter().find(|owner| owner.uid == **uid)
        {
            _ if **uid == rule.uid => true,
            None => record.rule == rule.name || (gates && fills_gap),
            Some(owner) => {
                let has_left = owner.is_being_deleted || (owner.is_live() && !owner.selects(node));
                let is_shared = |need: &Need| rule.needs.iter().any(|own| own.subject() == need.subject());
                let is_twin = owner.needs.iter().any(is_shared) || (owner.has_unknown_field && rule.has_unknown_field);
                has_left && gates && (is_twin || (fills_gap && record.began != "in-service"))
            }
        };
        node.records.iter().filter(|(_, record)| record.key == rule.key).filter(is_its).map(|(_, record)| record)
    }

    fn has_timed_out(&self) -> bool {
        self.rule.releases_on_timeout && self.has_held_too_long()
    }

    /// A reboot starts the time anew.
    pub fn has_held_too_long(&self) -> bool {
        let watched = self.oracle.watched_reboot(&self.rule.uid, self.write);
        let rebooted = machines::restarts_timeout_at(self.rule, self.write.before, watched);
        let since = self.holds().map(|record| record.since.max(rebooted)).min();
        since.zip(self.rule.hold_timeout).is_some_and(|(since, timeout)| self.reading().has_lasted(since, timeout))
    }

    fn may_be_young(&self) -> bool {
        let (rule, node, now) = (self.rule, self.write.before, self.write.evidence.planned_at);
        now < node.created + rule.join_window + ROUNDING || machines::may_be_joining_again(rule, node, now)
    }

    fn is_unclaimed(&self) -> bool {
        self.write.before.has_taint(self.rule.key) && !self.write.before.has_record_for(self.rule.key)
    }

    /// Whether the write gives the rule a record, for a node that neither it nor a rule before it held.
    pub fn begins_hold(&self) -> bool {
        let Write { before, asked, .. } = self.write;
        let is_written_back =
            |new: &Record| self.is_unclaimed() && self.oracle.lost_records.contains(&(before.uid.clone(), new.clone()));
        asked.records.get(&self.rule.uid).is_some_and(|new| !is_written_back(new)) && self.holds().next().is_none()
    }

    pub fn drops_record(&self) -> bool {
        self.write.before.records.contains_key(&self.rule.uid) && !self.write.asked.records.contains_key(&self.rule.uid)
    }

    pub fn may_begin_hold(&self) -> bool {
        let (rule, node) = (self.rule, self.write.before);
        if !rule.gates(node) || self.is_bypassed() {
            return false;
        } else if self.is_unclaimed() || rule.is_remove_only() {
            return node.has_taint(rule.key);
        }
        let is_joining = self.may_be_young() && !self.is_marked_in(&node.passes);
        let began = self.write.asked.records.get(&rule.uid).map(|record| &*record.began);
        let is_failing = match is_joining && began != Some("in-service") {
            true => self.reading().may_not_have_passed(),
            false => self.reading().has_failed(rule.delay()),
        };
        let is_recorded = match began {
            Some("in-service") => true,
            Some("joining") => self.may_be_young(),
            _ => is_joining && node.has_taint(rule.key),
        };
        !self.has_completed() && is_failing && is_recorded
    }

    /// A taint that has been removed comes back under the same record. One that evicts does so only if the node fails.
    fn may_put_taint_back(&self) -> bool {
        let (rule, node) = (self.rule, self.write.before);
        let kept = self.write.asked.records.get(&rule.uid);
        let is_same = |old: &Record| kept.is_some_and(|new| (new.since, &new.began) == (old.since, &old.began));
        rule.gates(node)
            && !self.is_bypassed()
            && self.holds().any(is_same)
            && (rule.key != EVICTING_KEY || self.reading().is_unmet())
    }

    pub fn may_taint(&self) -> bool {
        if self.holds().next().is_some() { self.may_put_taint_back() } else { self.may_begin_hold() }
    }

    pub fn may_let_go(&self) -> bool {
        let (rule, node, now) = (self.rule, self.write.before, self.write.evidence.planned_at);
        let is_holding = self.holds().next().is_some();
        let is_lifted = rule.is_remove_only() && !node.has_taint(rule.key);
        if rule.is_being_deleted || self.may_be_bypassed() || ((node.is_exempt || is_lifted) && !rule.is_dry_run) {
            return true;
        } else if !rule.is_live() {
            return !is_holding;
        } else if !rule.selects(node) {
            return true;
        } else if !is_holding && !self.is_unclaimed() {
            let is_joining = now + ROUNDING < node.created + rule.join_window && !self.is_marked_in(&node.passes);
            return !is_joining || self.has_completed() || self.reading().has_passed(0);
        }
        let release_after = if rule.key == EVICTING_KEY && !node.has_taint(rule.key) { 0 } else { rule.release_after };
        let has_served = |record: &Record| {
            record.began == "in-service" || (record.began == "joining" && self.is_marked_in(&node.passes))
        };
        let is_blameless = self.reading().is_blameless() && self.holds().any(has_served);
        self.reading().has_passed(release_after) || self.has_timed_out() || is_blameless
    }

    /// Whether a rule with `removeOnly` may lift its taint, which takes more than letting go of the node.
    pub fn may_lift(&self) -> bool {
        let (rule, node) = (self.rule, self.write.before);
        let is_done = || node.is_exempt || self.reading().has_passed(rule.release_after) || self.has_timed_out();
        !rule.is_being_deleted && rule.selects(node) && (self.may_be_bypassed() || (rule.is_live() && is_done()))
    }

    pub fn may_complete(&self) -> bool {
        self.rule.is_bootstrap_only
            && self.rule.gates(self.write.before)
            && (self.reading().has_passed(0) || self.has_timed_out())
    }
}
