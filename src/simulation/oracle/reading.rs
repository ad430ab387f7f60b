//! What a rule's requirements said of a node when a write was planned, and for how long they had said it.

use super::{Oracle, Told, Write, machines, needs, shown::Shown};
use crate::simulation::model::{MILLISECOND, Need, Node, Reports, Rule, SECOND, Time};

/// The wall clock is cut to milliseconds on its way into the product.
pub const ROUNDING: Time = 2 * MILLISECOND;

#[derive(Clone, Copy)]
pub struct Reading<'a> {
    pub oracle: &'a Oracle,
    pub rule: &'a Rule,
    pub write: &'a Write<'a>,
    /// When the write landed.
    pub now: Time,
}

impl Reading<'_> {
    fn planned_at(&self) -> Time {
        self.write.evidence.planned_at
    }

    pub fn has_lasted(&self, since: Time, period: Time) -> bool {
        self.planned_at() + ROUNDING >= since + period
    }

    fn shown(&self) -> &Shown {
        &self.oracle.shown[&self.write.term.0]
    }

    fn told(&self, need: Need) -> Option<&Told> {
        self.write.evidence.sources.get(&need.source()?)
    }

    /// Applies a test to the reports that the replica last had. This is `None` if it has had none.
    fn by_last_reports<T>(&self, need: Need, test: fn(Need, &Node, &Reports) -> T) -> Option<T> {
        let none = Reports::default();
        let reports = if need.source().is_some() { self.told(need)?.reports.as_ref()? } else { &none };
        Some(test(need, self.write.before, reports))
    }

    fn was_last(&self, need: Need, is_good: bool) -> bool {
        self.by_last_reports(need, needs::is_good) == Some(is_good)
    }

    /// Whether all that the rule asks about is known. Nothing is known of a source that is failing.
    pub fn is_known(&self) -> bool {
        let is_current = |told: &Told| told.failing_since.is_none() && told.reports.is_some();
        let sources = &self.write.evidence.sources;
        !self.rule.has_unknown_field && self.rule.sources().all(|source| sources.get(&source).is_some_and(is_current))
    }

    /// Whether the date of the requirement's last change, if it has one, is at least this long ago.
    fn is_dated_before(&self, need: Need, period: Time) -> bool {
        self.by_last_reports(need, needs::date).flatten().is_none_or(|date| self.has_lasted(date, period))
    }

    /// A wait ends only once a fresh read has shown the same as the watch of each source.
    fn is_confirmed(&self, period: Time) -> bool {
        let agrees = |need: &Need| {
            let read = self.write.evidence.read_afresh.as_ref();
            read.is_some_and(|read| self.was_last(*need, needs::is_good(*need, self.write.before, read)))
        };
        period == 0 || self.rule.needs.iter().filter(|need| need.source().is_some()).all(agrees)
    }

    /// Whether the test holds for all that the replica was shown in the last `period`. It is given the node, the time, and
    /// a way to ask whether a requirement was known to be good, or bad, then.
    fn throughout(&self, period: Time, holds: impl Fn(&Node, Time, &dyn Fn(Need, bool) -> bool) -> bool) -> bool {
        let (shown, name, none) = (self.shown(), self.write.before.name, Reports::default());
        let holds_at = |time| {
            let Some(node) = shown.node(name, time).filter(|node| node.uid == self.write.before.uid) else {
                return false;
            };
            let reports = |need: Need| need.source().map_or(Some(&none), |source| shown.reports(source, time));
            let was = |need, is_good| reports(need).is_some_and(|all| needs::is_good(need, node, all) == is_good);
            holds(node, time, &was)
        };
        period == 0
            || shown
                .moments(name, (self.planned_at() + ROUNDING).saturating_sub(period), self.planned_at())
                .all(holds_at)
    }

    /// A heartbeat from a clock that is far behind is stale by its date, until it has been seen to change.
    fn may_look_stale(&self, node: &Node, time: Time) -> bool {
        let is_old = |age| node.heartbeat_date < 0 || time + ROUNDING >= node.heartbeat / SECOND * SECOND + age;
        self.rule.max_age.is_some_and(is_old)
    }

    /// Silence counts only if the reporter could have spoken.
    fn may_be_stale(&self) -> bool {
        let node = self.write.before;
        let could_have_spoken =
            self.oracle.missed_beats.contains(node.name) || self.now < self.oracle.stale_holds_excused_until;
        self.may_look_stale(node, self.planned_at()) && (could_have_spoken || node.heartbeat_date < 0)
    }

    fn is_surely_stale(&self, need: Need, node: &Node, time: Time) -> bool {
        let is_old = |age| time > self.shown().first_sight_of_report(node, time) + age + ROUNDING;
        need == Need::Condition && self.rule.max_age.is_some_and(is_old)
    }

    /// Whether the requirement may count as unmet because its report is too old, or from before the boot.
    fn may_have_expired(&self, need: Need) -> bool {
        (need == Need::Condition && self.may_be_stale())
            || machines::may_be_void(need, self.rule, self.write.before, self.planned_at())
    }

    fn may_be_unmet(&self, need: Need) -> bool {
        self.was_last(need, false) || self.may_have_expired(need)
    }

    fn may_be_at_fault(&self, need: Need) -> bool {
        let is_excused = needs::is_excused(need, self.rule, self.write.before, self.planned_at() + ROUNDING);
        (self.was_last(need, false) && !is_excused) || self.may_have_expired(need)
    }

    fn pod_may_be_old(&self, need: Need) -> bool {
        let reports = self.told(need).and_then(|told| told.reports.as_ref());
        reports.is_some_and(|reports| {
            machines::pod_may_be_old(need, self.write.before, reports, self.shown(), self.planned_at())
        })
    }

    /// Whether a node that is joining may be held. For that it is enough that nothing shows it to pass.
    pub fn may_not_have_passed(&self) -> bool {
        let node = self.write.before;
        // A heartbeat that cannot be judged yet keeps a taint that is already there.
        let awaits_heartbeat =
            |need| need == Need::Condition && self.rule.max_age.is_some() && node.has_taint(self.rule.key);
        !self.is_known()
            || self.rule.fails(|need| self.may_be_unmet(need) || self.pod_may_be_old(need) || awaits_heartbeat(need))
    }

    /// Whether the node is known not to meet the rule, whoever is at fault.
    pub fn is_unmet(&self) -> bool {
        let is_old_pod = |need| self.rule.is_any_of && self.pod_may_be_old(need);
        self.is_known()
            && self.rule.fails(|need| self.may_be_unmet(need) || is_old_pod(need))
            && self.rule.needs.iter().any(|need| self.may_be_unmet(*need))
    }

    /// Whether the node has failed the rule through its own fault, for the whole of `period`.
    pub fn has_failed(&self, period: Time) -> bool {
        // The rule may have had `rejoinOn` earlier in the wait.
        let earlier = Rule { rejoins: true, ..self.rule.clone() };
        let fails = |node: &Node, time, was: &dyn Fn(Need, bool) -> bool| {
            self.rule.fails(|need| {
                was(need, false)
                    || (need == Need::Condition && self.may_look_stale(node, time))
                    || machines::may_be_void(need, &earlier, node, time)
            })
        };
        // A date shows a break that a gap has hidden, unless the wait may have begun for another cause.
        let has_one_cause =
            self.rule.needs.len() == 1 && self.rule.max_age.is_none() && self.write.before.last_reboot.is_none();
        self.is_known()
            && self.rule.fails(|need| self.may_be_at_fault(need))
            && self.is_confirmed(period)
            && self.throughout(period, fails)
            && (!has_one_cause || self.is_dated_before(self.rule.needs[0], period))
    }

    /// Whether the node fails only where the DaemonSet is at fault.
    pub fn is_blameless(&self) -> bool {
        let is_excused = |need| needs::is_excused(need, self.rule, self.write.before, self.planned_at() - ROUNDING);
        self.is_known() && !self.rule.fails(|need| self.was_last(need, false) && !is_excused(need))
    }

    fn is_met(&self, need: Need) -> bool {
        let watched = self.oracle.watched_reboot(&self.rule.uid, self.write);
        self.was_last(need, true)
            && !self.is_surely_stale(need, self.write.before, self.planned_at())
            && !machines::rests_on_old_report(need, self.rule, self.write, self.told(need), watched)
    }

    /// Whether the node has met the rule for the whole of `period`. Under `anyOf`, requirements may have taken turns.
    pub fn has_passed(&self, period: Time) -> bool {
        let passes = |node: &Node, time, was: &dyn Fn(Need, bool) -> bool| {
            self.rule.is_met(|need| was(need, true) && !self.is_surely_stale(need, node, time))
        };
        self.is_known()
            && self.rule.is_met(|need| self.is_met(need) && (self.rule.is_any_of || self.is_dated_before(need, period)))
            && self.is_confirmed(period)
            && self.throughout(period, passes)
    }

    /// Whether the node meets the rule by what it has reported, and not because no pod is meant for it.
    pub fn has_really_passed(&self) -> bool {
        let needs_no_pod = |need| need == Need::PodWhereScheduled && !self.write.before.is_labelled;
        self.is_known() && self.rule.is_met(|need| self.is_met(need) && !needs_no_pod(need))
    }
}
