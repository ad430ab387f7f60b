//! What one rule may do to one node, as a write found it.

use super::{Oracle, Told, Write, machines, needs};
use crate::simulation::model::{EVICTING_KEY, MILLISECOND, Need, Record, Reports, Rule, SECOND, Signal, Time};

/// The wall clock is cut to milliseconds on its way into the product.
const ROUNDING: Time = 2 * MILLISECOND;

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
    fn has_lasted(&self, since: Time, period: Time) -> bool {
        self.write.evidence.planned_at + ROUNDING >= since + period
    }

    fn told(&self) -> Option<&Told> {
        self.write.evidence.sources.get(&self.rule.needs.source()?)
    }

    /// What the rule asks about, or `None` if that is not known. Nothing is known of a source that is failing.
    fn signal(&self) -> Option<Signal> {
        let reports = match self.rule.needs.source() {
            _ if self.rule.has_unknown_field => return None,
            Some(_) => self.told().filter(|told| told.failing_since.is_none())?.reports.as_ref()?,
            None => &Reports::default(),
        };
        Some(needs::signal(self.rule, self.write.before, reports))
    }

    /// Whether the requirement has been met, or unmet, for the whole of `period`. A wait ends only on a fresh read.
    fn has_been(&self, is_good: bool, period: Time) -> bool {
        let bears_out = |reports| needs::signal(self.rule, self.write.before, reports).is_good == is_good;
        let needs_read = period > 0 && self.rule.needs.source().is_some();
        (!needs_read || self.write.evidence.read_afresh.as_ref().is_some_and(bears_out))
            && self.signal().is_some_and(|signal| signal.is_good == is_good && self.has_lasted(signal.since, period))
    }

    fn is_stale(&self) -> bool {
        let node = self.write.before;
        let could_have_spoken =
            self.oracle.missed_beats.contains(node.name) || self.now < self.oracle.stale_holds_excused_until;
        // A heartbeat from a clock that is far behind is stale by its date, until it has been seen to change.
        let is_old = |age| {
            node.heartbeat_date < 0 || (could_have_spoken && self.has_lasted(node.heartbeat / SECOND * SECOND, age))
        };
        !self.rule.has_unknown_field && self.rule.max_age.is_some_and(is_old)
    }

    fn is_marked_in(&self, markers: &[String]) -> bool {
        markers.contains(&self.rule.uid) && !machines::has_unstored_reboot(self.rule, self.write.before)
    }

    fn has_completed(&self) -> bool {
        self.is_marked_in(&self.write.before.markers)
    }

    fn has_passed(&self, period: Time) -> bool {
        self.has_been(true, period)
            && !machines::rests_on_old_report(self.rule, self.write, self.told(), self.oracle.has_faults)
    }

    pub fn has_really_passed(&self) -> bool {
        let needs_no_pod = self.rule.needs == Need::PodWhereScheduled && !self.write.before.is_labelled;
        self.rule.gates(self.write.before) && self.has_passed(0) && !needs_no_pod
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
                let is_twin = owner.needs.subject() == rule.needs.subject()
                    || (owner.has_unknown_field && rule.has_unknown_field);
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
        let rebooted = machines::restarts_timeout_at(self.rule, self.write.before, self.oracle.has_faults);
        let since = self.holds().map(|record| record.since.max(rebooted)).min();
        since.zip(self.rule.hold_timeout).is_some_and(|(since, timeout)| self.has_lasted(since, timeout))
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
        let (rule, node, now) = (self.rule, self.write.before, self.write.evidence.planned_at);
        if !rule.gates(node) || self.is_bypassed() {
            return false;
        } else if self.is_unclaimed() {
            return true;
        }
        let is_joining = self.may_be_young() && !self.is_marked_in(&node.passes);
        // A wait that began with a stale heartbeat or a void report goes on when the condition turns false.
        let has_other_cause = rule.max_age.is_some() || (rule.rejoins && node.boot > 0);
        let hold_after = if is_joining || has_other_cause { 0 } else { rule.delay() };
        let is_void = machines::may_be_void(rule, node, now);
        let is_in_doubt = self.signal().is_none()
            || machines::may_doubt_pod(rule, node)
            || rule.max_age.is_some() && node.has_taint(rule.key);
        let is_failing = self.has_been(false, hold_after) || self.is_stale() || is_void || (is_joining && is_in_doubt);
        let is_recorded = match self.write.asked.records.get(&rule.uid).map(|record| &*record.began) {
            Some("in-service") => true,
            Some("joining") => self.may_be_young(),
            _ => is_joining && node.has_taint(rule.key),
        };
        let is_spared = !is_joining && !is_void && needs::is_spared(rule, node, now + ROUNDING);
        !self.has_completed() && !is_spared && is_failing && is_recorded
    }

    /// A taint that has been removed comes back under the same record. One that evicts does so only if the node fails.
    fn may_put_taint_back(&self) -> bool {
        let (rule, node) = (self.rule, self.write.before);
        let kept = self.write.asked.records.get(&rule.uid);
        let is_same = |old: &Record| kept.is_some_and(|new| (new.since, &new.began) == (old.since, &old.began));
        let fails = self.has_been(false, 0)
            || self.is_stale()
            || machines::may_be_void(rule, node, self.write.evidence.planned_at);
        rule.gates(node) && !self.is_bypassed() && self.holds().any(is_same) && (rule.key != EVICTING_KEY || fails)
    }

    pub fn may_taint(&self) -> bool {
        if self.holds().next().is_some() { self.may_put_taint_back() } else { self.may_begin_hold() }
    }

    pub fn may_let_go(&self) -> bool {
        let (rule, node, now) = (self.rule, self.write.before, self.write.evidence.planned_at);
        let is_holding = self.holds().next().is_some();
        if rule.is_being_deleted || self.may_be_bypassed() || (node.is_exempt && !rule.is_dry_run) {
            return true;
        } else if !rule.is_live() {
            return !is_holding;
        } else if !rule.selects(node) {
            return true;
        } else if !is_holding && !self.is_unclaimed() {
            let is_joining = now + ROUNDING < node.created + rule.join_window && !self.is_marked_in(&node.passes);
            return !is_joining || self.has_completed() || self.has_passed(0);
        }
        let release_after = if rule.key == EVICTING_KEY && !node.has_taint(rule.key) { 0 } else { rule.release_after };
        let has_served = |record: &Record| {
            record.began == "in-service" || (record.began == "joining" && self.is_marked_in(&node.passes))
        };
        let is_blameless =
            self.signal().is_some() && needs::is_spared(rule, node, now - ROUNDING) && self.holds().any(has_served);
        self.has_passed(release_after) || self.has_timed_out() || is_blameless
    }

    pub fn may_complete(&self) -> bool {
        self.rule.is_bootstrap_only
            && self.rule.gates(self.write.before)
            && (self.has_passed(0) || self.has_timed_out())
    }
}
