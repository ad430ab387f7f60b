//! What one rule wants of one node, before other rules that share its taint are heard.
//!
//! Two questions come first: where the node is in its [`Life`], and what the [`Evidence`] says. [`Case::table`] says what
//! follows from each pair of answers.

use std::time::Duration;

use super::{
    Context, Evidence, Forecast, Memory, checks,
    life::{Life, joining_for},
    timeout::time_left,
};
use crate::policy::{
    node::{Began, Node},
    requirements::{Basis, Verdict},
    rule::{Rule, ValidSpec},
    time::sooner,
};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Decision {
    /// The rule neither selects nor holds the node.
    Unrelated,
    /// The rule is in dry run, suspended or invalid, so whatever is on the node stays.
    Frozen,
    /// The requirements cannot be judged yet. A hold goes on, and no other rule may lift the taint.
    Undecided,
    /// A hold begins.
    Hold(Began),
    /// A hold goes on.
    Keep,
    /// The requirements are met, but not yet for `releaseAfter`.
    AwaitingRelease,
    /// The requirements are not met, and the rule does not hold the node all the same.
    Skip(SkipReason),
    Release(ReleaseReason),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum SkipReason {
    Completed,
    /// Nothing shows yet that the node fails.
    NotKnown,
    DaemonSetAtFault,
    HoldAfter,
    Budget,
    /// Only a check calls for the taint, and that never evicts the pods of a node in service.
    WouldEvict,
    /// The rule never adds its taint, and the node does not have it.
    RemoveOnly,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ReleaseReason {
    Met,
    TimedOut,
    Exempt,
    Deselected,
    Deleted,
    Bypassed,
    DaemonSetAtFault,
    /// Someone else has lifted the taint of a `removeOnly` rule.
    AlreadyLifted,
}

impl ReleaseReason {
    /// The value of a metric's label.
    pub fn label(self) -> &'static str {
        match self {
            Self::Met => "met",
            Self::TimedOut => "timed-out",
            Self::Exempt => "exempt",
            Self::Deselected => "deselected",
            Self::Deleted => "deleted",
            Self::Bypassed => "bypassed",
            Self::DaemonSetAtFault => "daemonset-at-fault",
            Self::AlreadyLifted => "already-lifted",
        }
    }

    pub fn describe(self) -> &'static str {
        match self {
            Self::Met => "the requirements are met",
            Self::TimedOut => "the hold timed out",
            Self::Exempt => "the node is exempt",
            Self::Deselected => "the node left the selector",
            Self::Deleted => "the rule was deleted",
            Self::Bypassed => "the rule is bypassed",
            Self::DaemonSetAtFault => "a DaemonSet is at fault, and the node is not",
            Self::AlreadyLifted => "something else has lifted the taint",
        }
    }
}

/// A decision, and what goes with it.
#[derive(Clone, Copy, Debug)]
pub struct Ruling {
    pub decision: Decision,
    /// How long until time alone could change the ruling.
    pub wake_in: Option<Duration>,
    /// Whether the node has earned the rule's marker.
    pub earns_marker: bool,
    /// Whether the decision comes from time passing with no news of a source. A watch that lags would look the same.
    pub rests_on_wait: bool,
    /// Whether a hold that begins needs no place in the budget, because the node is cordoned.
    pub relies_on_cordon: bool,
}

impl From<Decision> for Ruling {
    fn from(decision: Decision) -> Self {
        Self { decision, wake_in: None, earns_marker: false, rests_on_wait: false, relies_on_cordon: false }
    }
}

impl Ruling {
    fn waking_in(self, wait: Option<Duration>) -> Self {
        Self { wake_in: sooner(self.wake_in, wait), ..self }
    }
}

pub fn decide<'a>(rule: &'a Rule, node: &'a Node, memory: Memory<'a>, context: &Context<'a>) -> Ruling {
    let let_go =
        |concerns, reason| Ruling::from(if concerns { Decision::Release(reason) } else { Decision::Unrelated });
    let Some(spec) = rule.valid() else {
        let is_held = rule.record_on(node).is_some();
        return if rule.terminating { let_go(is_held, ReleaseReason::Deleted) } else { Decision::Frozen.into() };
    };
    let dry_run = spec.dry_run && context.forecast != Forecast::Enforcing(&rule.uid);
    let (life, selected) = (Life::of(rule, spec, node, context), spec.selector.matches(node));
    let concerns = selected || matches!(life, Life::Held { .. });
    let case =
        || Case { rule, spec, node, memory, context: *context, life, evidence: Evidence::of(rule, node, context) };

    if rule.terminating {
        let_go(if dry_run { rule.record_on(node).is_some() } else { concerns }, ReleaseReason::Deleted)
    } else if concerns && let Some(left) = spec.bypassed_for(context.now.wall) {
        let is_judged = selected && spec.is_enforced() && !node.is_exempt_from(&rule.name);
        if is_judged { case().under_bypass() } else { Decision::Release(ReleaseReason::Bypassed).into() }
            .waking_in(Some(left))
    } else if dry_run || (spec.suspend && !spec.obeys_exemptions()) {
        Decision::Frozen.into()
    } else if concerns && node.is_exempt_from(&rule.name) {
        Decision::Release(ReleaseReason::Exempt).into()
    } else if spec.suspend {
        Decision::Frozen.into()
    } else if !selected {
        let_go(concerns, ReleaseReason::Deselected)
    } else {
        let case = case();
        if spec.remove_only { case.remove_only_table() } else { case.table() }.waking_in(case.evidence.expires_in)
    }
}

/// A live rule and a node that it selects.
struct Case<'a> {
    rule: &'a Rule,
    spec: &'a ValidSpec,
    node: &'a Node,
    memory: Memory<'a>,
    context: Context<'a>,
    life: Life,
    evidence: Evidence,
}

impl Case<'_> {
    fn table(&self) -> Ruling {
        use Life::{Completed, Held, Joining, Serving, Unclaimed};
        use Verdict::{Excused, Met, Undecided, Unmet, Unproven};
        // Putting an evicting taint back could harm pods that have landed since, so the node must be known to fail.
        let would_evict = self.spec.evicts() && !self.node.has_taint(&self.spec.taint);
        match (self.life, self.evidence.actionable()) {
            (Held { .. }, Met) if !would_evict => self.after_release_delay(Decision::AwaitingRelease),
            (Unclaimed, Met) => self.after_release_delay(Decision::Hold(Began::Adopted)),
            (_, Met) => self.pass(),

            (Held { has_served: true }, Excused) => Decision::Release(ReleaseReason::DaemonSetAtFault).into(),
            (Held { .. }, Unproven) if would_evict => self.unless_timed_out(Decision::Undecided),
            (Held { .. }, Unmet | Unproven | Excused) => self.unless_timed_out(Decision::Keep),
            (Held { .. }, Undecided) => self.unless_timed_out(Decision::Undecided),

            (Unclaimed, Undecided) => Decision::Undecided.into(),
            // The taint has landed without its record. It was added for this rule, and must go on costing budget.
            (Unclaimed, _) if self.has_place() => Decision::Hold(Began::InService).into(),
            (Unclaimed, _) => Decision::Hold(Began::Adopted).into(),

            (Joining, Undecided) => Ruling::from(Decision::Undecided).waking_in(self.joining_for()),
            (Joining, _) => Ruling::from(Decision::Hold(Began::Joining)).waking_in(self.joining_for()),

            (Serving { .. } | Completed, Unmet) if self.is_wanted_for_a_check() => self.take_out_for_a_check(),
            (Serving { is_young }, Unmet) => self.take_out_of_service(is_young).waking_in(self.joining_for()),
            (Serving { .. }, Excused) => Decision::Skip(SkipReason::DaemonSetAtFault).into(),
            (Serving { .. }, Unproven | Undecided) => Decision::Skip(SkipReason::NotKnown).into(),

            (Completed, _) => Decision::Skip(SkipReason::Completed).into(),
        }
    }

    /// A `removeOnly` rule holds a node only while the taint is there. Once it is, it does not matter who put it there.
    fn remove_only_table(&self) -> Ruling {
        use Life::{Held, Joining, Serving};
        use Verdict::{Excused, Met, Undecided, Unmet, Unproven};
        match (self.node.has_taint(&self.spec.taint), self.life, self.evidence.actionable()) {
            (false, _, Met) => self.pass(),
            (false, Held { .. }, _) => Decision::Release(ReleaseReason::AlreadyLifted).into(),
            (false, ..) => Decision::Skip(SkipReason::RemoveOnly).into(),

            (true, Held { .. }, Excused) => self.unless_timed_out(Decision::Keep),
            (true, Joining | Serving { .. }, Unmet | Unproven | Excused) => Decision::Hold(Began::Adopted).into(),
            (true, Joining | Serving { .. }, Undecided) => Decision::Undecided.into(),
            (true, ..) => self.table(),
        }
    }

    /// A node that passes still earns its marker, but no wait and no read of its pods may keep its taint on it.
    fn under_bypass(&self) -> Ruling {
        let would_wait = self.evidence.has_waited && self.node.has_taint(&self.spec.taint);
        let passes = self.evidence.actionable() == Verdict::Met && !would_wait;
        if passes { self.pass() } else { Decision::Release(ReleaseReason::Bypassed).into() }
            .waking_in(self.evidence.expires_in)
    }

    fn pass(&self) -> Ruling {
        let (basis, joining_for) = (self.evidence.basis, self.joining_for());
        let (earns_marker, wake_in) = match self.spec.is_bootstrap_only() {
            // The taint may be one that goes by itself, and then the DaemonSet is meant for the node after all.
            true if basis == Basis::Taint => (joining_for.is_none(), joining_for),
            true => (true, None),
            // Without the marker, a young node that came to owe a check would be held as joining, with no budget.
            false if !self.spec.checks.is_empty() => (joining_for.is_some(), None),
            false => (joining_for.is_some() && basis >= Basis::Waited && !self.spec.hold_after.is_zero(), None),
        };
        let decision = Decision::Release(ReleaseReason::Met);
        Ruling { wake_in, earns_marker, rests_on_wait: self.evidence.has_waited, ..decision.into() }
    }

    fn after_release_delay(&self, meanwhile: Decision) -> Ruling {
        let delay = self.spec.release_after;
        match self.left_of(delay) {
            Some(left) => self.unless_timed_out(meanwhile).waking_in(Some(left)),
            None => Ruling { rests_on_wait: self.evidence.has_waited || !delay.is_zero(), ..self.pass() },
        }
    }

    /// Whether the node is in debt, and no requirement would have it held in the usual way. A cordon makes it easier to hold.
    fn is_wanted_for_a_check(&self) -> bool {
        let Self { rule, spec, node, context, .. } = self;
        let fails_otherwise =
            || self.life != Life::Completed && Evidence::of_requirements(rule, node, context).verdict == Verdict::Unmet;
        checks::is_in_debt(rule, node, context) && ((node.is_cordoned && !spec.evicts()) || !fails_otherwise())
    }

    /// However young the node is, it has been let in, and so the budget protects it.
    fn take_out_for_a_check(&self) -> Ruling {
        if self.spec.evicts() {
            Decision::Skip(SkipReason::WouldEvict).into()
        } else if self.node.is_cordoned && !self.would_lock_out_an_agent() {
            Ruling { relies_on_cordon: true, ..Decision::Hold(Began::InService).into() }
        } else {
            self.take_out_of_service(false)
        }
    }

    /// Whether the taint would keep away an agent that the node needs in order to pass again.
    fn would_lock_out_an_agent(&self) -> bool {
        self.context.awaited(self.spec, self.node).any(|agent| agent.placement().is_kept_off_by(&self.spec.whole_taint))
    }

    fn take_out_of_service(&self, is_young: bool) -> Ruling {
        if self.would_lock_out_an_agent() {
            Decision::Skip(SkipReason::DaemonSetAtFault).into()
        } else if let Some(left) = self.left_of(self.spec.hold_after) {
            Ruling::from(Decision::Skip(SkipReason::HoldAfter)).waking_in(Some(left))
        } else if self.spec.budget.is_some() && !is_young && !self.has_place() {
            Decision::Skip(SkipReason::Budget).into()
        } else {
            let began = if is_young { Began::Joining } else { Began::InService };
            Ruling { rests_on_wait: !self.spec.hold_after.is_zero(), ..Decision::Hold(began).into() }
        }
    }

    fn unless_timed_out(&self, held: Decision) -> Ruling {
        match time_left(self.rule, self.node, &self.context) {
            // A source that is being loaded may be about to show that the time has been standing still.
            Some(Duration::ZERO) if self.spec.releases_on_timeout() && self.evidence.is_current => {
                Ruling { earns_marker: true, ..Decision::Release(ReleaseReason::TimedOut).into() }
            }
            left => Ruling::from(held).waking_in(left.filter(|left| !left.is_zero())),
        }
    }

    fn has_place(&self) -> bool {
        self.memory.places.is_reserved(self.rule, self.node)
    }

    fn joining_for(&self) -> Option<Duration> {
        joining_for(self.rule, self.node, &self.context)
    }

    /// How much longer the verdict must last to have lasted for `period`, or `None` if it has.
    fn left_of(&self, period: Duration) -> Option<Duration> {
        if self.context.forecast == Forecast::AfterDelays
            || self.context.forecast == Forecast::Enforcing(&self.rule.uid)
        {
            return None;
        }
        let lasted = self.memory.streaks.length(self.rule, self.evidence.verdict, self.context.now);
        Some(period.saturating_sub(lasted)).filter(|left| !left.is_zero())
    }
}
