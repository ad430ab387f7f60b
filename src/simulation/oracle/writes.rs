//! What each write must be able to say for itself.

use super::{Oracle, Told, Write, machines, needs};
use crate::simulation::model::{FOREIGN_KEYS, KEYS, MILLISECOND, Node, Reports, Rule, SECOND, Signal, Time};

/// The wall clock is cut to milliseconds on its way into the product.
const ROUNDING: Time = 2 * MILLISECOND;
const SOURCE_GRACE: Time = 30 * SECOND;

impl Oracle {
    /// Returns what kinds of thing the write did.
    pub fn check_write(&mut self, write: &Write, now: Time) -> Vec<&'static str> {
        let Write { before, asked, after, .. } = *write;
        let foreign = |node: &Node| FOREIGN_KEYS.map(|key| node.has_taint(key));
        self.ensure(foreign(before) == foreign(asked), "a foreign taint was lost or brought back", write);
        let is_repeated = |key: &String| asked.taints.iter().filter(|other| *other == key).count() > 1;
        self.ensure(!asked.taints.iter().any(is_repeated), "a taint was added twice", write);
        for (_, new) in asked.records.iter().filter(|(uid, _)| !before.records.contains_key(*uid)) {
            let earlier = before.records.values().filter(|old| old.rule == new.rule && before.has_taint(&old.key));
            let began = Vec::from_iter(earlier.map(|old| &old.began));
            self.ensure(began.is_empty() || began.contains(&&new.began), "a restored hold forgot how it began", write);
        }

        // The rules must be no older than the node's last change.
        let first = self.rule_sets.iter().rposition(|(since, _)| *since <= before.changed).unwrap_or(0);
        let fresh = self.rule_sets[first..].iter().take_while(|(since, _)| *since <= write.evidence.planned_at);
        let fresh: Vec<_> = fresh.map(|(_, rules)| rules.clone()).collect();
        let objections: Vec<_> = fresh.iter().map(|rules| self.objection(write, rules, now)).collect();
        self.ensure(
            objections.contains(&None),
            "no fresh rules call for this write",
            (&objections, write, fresh.last()),
        );

        let mut done = Vec::from_iter(self.check_budgets(write, &fresh).then_some("place spent"));
        for key in KEYS {
            if after.has_taint(key) && !after.has_record_for(key) {
                // A replica that has seen its own write lose a record can write it back. A webhook's stripping is for good.
                let can_mend = write.is_answered && before.has_record_for(key) && !asked.has_taint(key);
                self.just_stripped.extend(before.has_record_for(key).then_some((after.version, key, write.term)));
                self.unrecorded.push((after.uid.clone(), key.to_owned(), can_mend.then_some(write.term)));
            }
            done.extend((!before.has_taint(key) && after.has_taint(key)).then_some("hold"));
            done.extend((before.has_taint(key) && !after.has_taint(key)).then_some("release"));
        }
        if write.is_late || !write.is_answered {
            self.written_unseen.extend(after.records.keys().chain(&after.markers).chain(after.boots.keys()).cloned());
        }
        self.last_write = now;
        done.extend((after.markers.len() > before.markers.len()).then_some("completion"));
        done.extend(
            (after.markers.len() < before.markers.len()
                && after.boots.len() == before.boots.len()
                && !after.boots.is_empty())
            .then_some("rejoining"),
        );
        done.extend((after.has_timeout_label && !before.has_timeout_label).then_some("timeout label"));
        done.extend(write.is_late.then_some("late write"));
        done
    }

    /// Why these rules would not have asked for the write.
    fn objection(&self, write: &Write, rules: &[Rule], now: Time) -> Option<&'static str> {
        let Write { before, asked, .. } = *write;
        let case = |rule| Case { oracle: self, rule, write, now };
        for key in KEYS {
            let mut sharers = rules.iter().filter(|rule| rule.key == key).map(case);
            let is_ours = before.has_record_for(key)
                || self.just_stripped.contains(&(before.version, key, write.term))
                || sharers.clone().any(|case| case.rule.selects(before) && !case.rule.is_dry_run);
            match (before.has_taint(key), asked.has_taint(key)) {
                (false, true) if !sharers.any(|case| case.may_taint()) => return Some("tainted for no rule"),
                (true, false) if !is_ours => return Some("removed a taint that no rule owns"),
                (true, false) if !sharers.all(|case| case.may_let_go()) => return Some("released too early"),
                (true, true) if before.has_record_for(key) && !asked.has_record_for(key) => {
                    return Some("left no record");
                }
                _ => {}
            }
        }
        let rule = |uid: &String| rules.iter().find(|rule| rule.uid == *uid);
        let mut marked = asked.markers.iter().filter(|uid| !before.markers.contains(uid));
        let mut unmarked = before.markers.iter().filter(|uid| !asked.markers.contains(uid));
        if !marked.all(|uid| rule(uid).is_some_and(|rule| case(rule).may_complete())) {
            Some("completed while unmet")
        } else if !unmarked.all(|uid| {
            rule(uid).is_none_or(|rule| rule.is_being_deleted || machines::has_unstored_reboot(rule, before))
        }) {
            Some("removed a marker")
        } else if asked.has_timeout_label
            && !before.has_timeout_label
            && !rules.iter().any(|rule| rule.labels_on_timeout && case(rule).has_held_too_long())
        {
            Some("labelled too early")
        } else {
            None
        }
    }
}

/// One rule, and the node as a write found it.
#[derive(Clone, Copy)]
struct Case<'a> {
    oracle: &'a Oracle,
    rule: &'a Rule,
    write: &'a Write<'a>,
    now: Time,
}

impl Case<'_> {
    fn has_lasted(&self, since: Time, period: Time) -> bool {
        self.write.evidence.planned_at + ROUNDING >= since + period
    }

    fn told(&self) -> Option<&Told> {
        self.write.evidence.sources.get(&self.rule.needs.source()?)
    }

    /// What the rule asks about, or `None` if that cannot be known.
    fn signal(&self) -> Option<Signal> {
        let is_known =
            |told: &&Told| told.failing_since.is_none_or(|since| !self.has_lasted(since, SOURCE_GRACE + 2 * ROUNDING));
        let reports = match self.rule.needs.source() {
            _ if self.rule.has_unknown_field => return None,
            Some(_) => self.told().filter(is_known)?.reports.as_ref()?,
            None => &Reports::default(),
        };
        Some(needs::signal(self.rule, self.write.before, reports))
    }

    /// Whether the requirement has been met, or unmet, for the whole of `period`. No wait ends on a source in doubt.
    fn has_been(&self, is_good: bool, period: Time) -> bool {
        let is_in_doubt = period > 0 && self.told().is_some_and(|told| told.failing_since.is_some());
        !is_in_doubt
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

    fn has_completed(&self) -> bool {
        self.write.before.markers.contains(&self.rule.uid)
            && !machines::has_unstored_reboot(self.rule, self.write.before)
    }

    fn has_passed(&self, period: Time) -> bool {
        self.has_been(true, period)
            && !machines::rests_on_old_report(self.rule, self.write, self.told(), self.oracle.has_faults)
    }

    fn has_timed_out(&self) -> bool {
        self.rule.releases_on_timeout && self.has_held_too_long()
    }

    fn has_held_too_long(&self) -> bool {
        let hold = self.write.before.records.get(&self.rule.uid).zip(self.rule.hold_timeout);
        hold.is_some_and(|(record, timeout)| self.has_lasted(record.since, timeout))
    }

    fn may_taint(&self) -> bool {
        let (rule, node) = (self.rule, self.write.before);
        let now = self.write.evidence.planned_at;
        let is_joining =
            now < node.created + rule.join_window + ROUNDING || machines::may_be_joining_again(rule, node, now);
        // A wait that began with a stale heartbeat or a void report goes on when the condition turns false.
        let has_other_cause = rule.max_age.is_some() || (rule.rejoins && node.boot > 0);
        let hold_after = if is_joining || has_other_cause { 0 } else { rule.hold_after };
        let is_void = machines::may_be_void(rule, node, now);
        let is_in_doubt = self.signal().is_none() || machines::may_doubt_pod(rule, node);
        let is_failing = self.has_been(false, hold_after) || self.is_stale() || is_void || (is_joining && is_in_doubt);
        let began = self.write.asked.records.get(&rule.uid).map(|record| &*record.began);
        let is_recorded = began == Some("in-service") || (is_joining && began == Some("joining"));
        let is_spared =
            !is_joining && !is_void && needs::is_spared(rule, node, self.write.evidence.planned_at + ROUNDING);
        rule.gates(node) && !self.has_completed() && !is_spared && is_failing && is_recorded
    }

    fn may_let_go(&self) -> bool {
        let (rule, node) = (self.rule, self.write.before);
        let is_holding = node.records.contains_key(&rule.uid);
        if rule.is_being_deleted || (node.is_exempt && !rule.is_dry_run) {
            true
        } else if !rule.is_live() {
            !is_holding
        } else {
            let has_given_way = rule.releases_on_timeout && self.has_completed() && !is_holding;
            !rule.selects(node) || self.has_passed(rule.release_after) || self.has_timed_out() || has_given_way
        }
    }

    fn may_complete(&self) -> bool {
        self.rule.is_bootstrap_only
            && self.rule.gates(self.write.before)
            && (self.has_passed(0) || self.has_timed_out())
    }
}
