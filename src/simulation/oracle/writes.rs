//! What each write must be able to say for itself.

use super::{Oracle, Write, case::Case, machines};
use crate::simulation::model::{EVICTING_KEY, FOREIGN_KEYS, KEYS, Need, Node, Record, Rule, Time, VENDOR_KEY};

impl Oracle {
    /// Returns what kinds of thing the write did.
    pub fn check_write(&mut self, write: &Write, now: Time) -> Vec<&'static str> {
        let Write { before, asked, after, .. } = *write;
        let foreign = |node: &Node| FOREIGN_KEYS.map(|key| node.has_taint(key));
        self.ensure(foreign(before) == foreign(asked), "a foreign taint was lost or brought back", write);
        let is_repeated = |key: &String| asked.taints.iter().filter(|other| *other == key).count() > 1;
        self.ensure(!asked.taints.iter().any(is_repeated), "a taint was added twice", write);
        for (_, new) in asked.records.iter().filter(|(uid, _)| !before.records.contains_key(*uid)) {
            let mut earlier = before.records.values().filter(|old| old.rule == new.rule).peekable();
            // The proof that the node was never open goes with the taint, and is never gained.
            let has_kept_proof = |old: &Record| old.is_never_open && before.has_taint(&old.key);
            let is_same = |old: &Record| {
                *new == Record { is_never_open: new.is_never_open && has_kept_proof(old), ..old.clone() }
            };
            let is_as_it_was = earlier.peek().is_none() || earlier.any(is_same);
            self.ensure(is_as_it_was, "a restored hold forgot when or how it began", write);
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

        let mut done = self.check_budgets(write, &fresh, now);
        done.extend(self.note_stored_reboots(write));
        let lost =
            before.records.iter().filter(|(uid, old)| !after.records.contains_key(*uid) && !asked.has_taint(&old.key));
        self.lost_records.extend(lost.map(|(_, old)| (before.uid.clone(), old.clone())));
        for key in KEYS {
            if after.has_taint(key) && !after.has_record_for(key) {
                // A replica that has seen its own write lose a record can write it back. A webhook's stripping is for good.
                let can_mend = write.is_answered && before.has_record_for(key) && !asked.has_taint(key);
                self.just_stripped.extend(before.has_record_for(key).then_some((after.version, key, write.term)));
                self.unrecorded.push((after.uid.clone(), key.to_owned(), can_mend.then_some(write.term)));
            }
            done.extend((!before.has_taint(key) && after.has_taint(key)).then_some("hold"));
            done.extend((before.has_taint(key) && !after.has_taint(key)).then_some("release"));
            done.extend(
                (!before.has_taint(key) && after.has_taint(key) && before.has_record_for(key))
                    .then_some("taint put back"),
            );
            let is_bypassed = fresh.iter().flatten().any(|rule| rule.key == key && rule.is_bypassed(now));
            done.extend(
                (is_bypassed && before.has_taint(key) && !after.has_taint(key)).then_some("release under a bypass"),
            );
        }
        let is_passed_on = |new: &Record| {
            before.records.values().any(|old| old.rule != new.rule && old.since == new.since && old.key == new.key)
        };
        let mut new_records = asked.records.iter().filter(|(uid, _)| !before.records.contains_key(*uid));
        done.extend(new_records.any(|(_, new)| is_passed_on(new)).then_some("hold passed on"));
        done.extend((after.passes.len() > before.passes.len()).then_some("young node marked"));
        done.extend(write.evidence.read_afresh.as_ref().map(|_| "fresh read"));
        if write.is_late || !write.is_answered {
            let deleted =
                self.rule_sets.last().into_iter().flat_map(|(_, rules)| rules).filter(|rule| rule.is_being_deleted);
            self.written_after_deletion.extend(deleted.map(|rule| (rule.uid.clone(), after.uid.clone())));
        }
        done.extend(fresh.last().into_iter().flatten().flat_map(|rule| rare_cases(rule, before, after)));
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
        let case = |rule| Case { oracle: self, rule, rules, write, now };
        for key in KEYS {
            let mut sharers = rules.iter().filter(|rule| rule.key == key).map(case);
            let is_ours = before.has_record_for(key)
                || self.just_stripped.contains(&(before.version, key, write.term))
                || sharers
                    .clone()
                    .any(|case| case.rule.selects(before) && (!case.rule.is_dry_run || case.may_be_bypassed()));
            match (before.has_taint(key), asked.has_taint(key)) {
                (false, true) if key == VENDOR_KEY => return Some("added a vendor's taint"),
                (true, false) if key == VENDOR_KEY && !sharers.clone().any(|case| case.may_lift()) => {
                    return Some("lifted a vendor's taint for no rule");
                }
                (false, true) if !sharers.any(|case| case.may_taint()) => return Some("tainted for no rule"),
                (true, false) if !is_ours => return Some("removed a taint that no rule owns"),
                (true, false) if !sharers.all(|case| case.may_let_go()) => return Some("released too early"),
                (_, _) if sharers.clone().any(|case| case.begins_hold() && !case.may_begin_hold()) => {
                    return Some("began a hold against its own guard rails");
                }
                (_, _) if sharers.any(|case| case.drops_record() && !case.may_let_go()) => {
                    return Some("dropped a hold");
                }
                (true, true) if key != VENDOR_KEY && before.has_record_for(key) && !asked.has_record_for(key) => {
                    return Some("left no record");
                }
                _ => {}
            }
        }
        let rule = |uid: &String| rules.iter().find(|rule| rule.uid == *uid);
        let mut marked = asked.markers.iter().filter(|uid| !before.markers.contains(uid));
        let mut passed = asked.passes.iter().filter(|uid| !before.passes.contains(uid));
        let unmarked = before.markers.iter().filter(|uid| !asked.markers.contains(uid));
        let mut unmarked = unmarked.chain(before.passes.iter().filter(|uid| !asked.passes.contains(uid)));
        if !marked.all(|uid| rule(uid).is_some_and(|rule| case(rule).may_complete())) {
            Some("completed while unmet")
        } else if !passed.all(|uid| rule(uid).is_some_and(|rule| case(rule).has_really_passed())) {
            Some("marked a young node that has not passed")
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

/// The rarer kinds of thing that a write has done for this rule.
fn rare_cases(rule: &Rule, before: &Node, after: &Node) -> impl Iterator<Item = &'static str> + use<> {
    let (old, new) = (before.records.get(&rule.uid), after.records.get(&rule.uid));
    let leaves_service = old.is_none() && new.is_some_and(|record| record.began == "in-service");
    let (is_delayed, ends_hold) = (leaves_service && rule.delay() > 0, old.is_some() && new.is_none());
    let cases = [
        (leaves_service && rule.key == EVICTING_KEY, "eviction"),
        (leaves_service && rule.needs.len() > 1, "hold for several requirements"),
        (ends_hold && rule.is_any_of, "release under anyOf"),
        (ends_hold && before.has_taint(VENDOR_KEY) && !after.has_taint(VENDOR_KEY), "vendor's taint lifted"),
        (ends_hold && rule.is_remove_only() && after.has_taint(VENDOR_KEY), "vendor's taint left"),
        (ends_hold && rule.is_remove_only() && !before.has_taint(VENDOR_KEY), "hold ended by the vendor"),
        (leaves_service && rule.needs == [Need::DraDevice], "hold for DRA devices"),
        (leaves_service && rule.needs == [Need::HealthyDevice], "hold for an unhealthy device"),
        (leaves_service && rule.needs == [Need::PodOfAnyOwner], "hold for a pod of any owner"),
        (ends_hold && rule.needs == [Need::PodInAnyNamespace], "release beside a skipped DaemonSet"),
        (is_delayed && rule.max_age.is_some(), "delayed hold under maxConditionAge"),
        (is_delayed && rule.rejoins && before.boot > 0, "delayed hold after a reboot"),
    ];
    cases.into_iter().filter_map(|(has_happened, what)| has_happened.then_some(what))
}
