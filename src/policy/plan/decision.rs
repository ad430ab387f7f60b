//! What one rule wants of one node, before other rules that share its taint are heard.

use std::time::Duration;

use super::{Context, Forecast, Memory, reboot};
use crate::policy::{
    node::{Began, Node, boot::Rejoined},
    requirements::Verdict,
    rule::{Rule, ValidSpec},
    time::sooner,
};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Decision {
    /// The rule neither selects nor holds the node.
    Unrelated,
    /// The rule is in dry run, suspended or invalid, so whatever is on the node stays.
    Frozen,
    /// The requirements cannot be judged yet. Whatever is on the node stays, and no other rule may lift the taint.
    Undecided,
    /// A hold begins.
    Hold(Began),
    /// A hold goes on.
    Keep,
    /// The requirements are met, but not yet for `releaseAfter`.
    AwaitingRelease,
    /// The requirements are unmet, and the node stays untainted all the same.
    Skip(SkipReason),
    Release(ReleaseReason),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum SkipReason {
    Completed,
    SourceAtFault,
    HoldAfter,
    Budget,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ReleaseReason {
    Met,
    TimedOut,
    Exempt,
    Deselected,
    Deleted,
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
        }
    }

    pub fn describe(self) -> &'static str {
        match self {
            Self::Met => "the requirements are met",
            Self::TimedOut => "the hold timed out",
            Self::Exempt => "the node is exempt",
            Self::Deselected => "the node left the selector",
            Self::Deleted => "the rule was deleted",
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct TimedDecision {
    pub decision: Decision,
    /// How long until time alone could change the decision.
    pub wake_in: Option<Duration>,
}

impl From<Decision> for TimedDecision {
    fn from(decision: Decision) -> Self {
        Self { decision, wake_in: None }
    }
}

/// What the rule wants of the node. `tainted` says whether the node has the rule's taint, or gets it from another rule
/// in this same write.
pub fn decide(rule: &Rule, node: &Node, memory: &Memory, tainted: bool, context: &Context) -> TimedDecision {
    let recorded = rule.record_on(node).is_some();
    let Some(spec) = rule.valid() else {
        return if rule.terminating { let_go(recorded, ReleaseReason::Deleted) } else { Decision::Frozen }.into();
    };
    let selected = spec.selector.matches(node);
    let dry_run = spec.dry_run && context.forecast != Forecast::Enforcing(&rule.uid);
    let owned = recorded || (tainted && !dry_run && context.takeover.has_hold(rule, node));
    if rule.terminating {
        let_go(owned || (selected && !dry_run), ReleaseReason::Deleted).into()
    } else if dry_run {
        Decision::Frozen.into()
    } else if (selected || owned) && node.is_exempt_from(&rule.name) {
        Decision::Release(ReleaseReason::Exempt).into()
    } else if spec.suspend {
        Decision::Frozen.into()
    } else if !selected {
        let_go(owned, ReleaseReason::Deselected).into()
    } else {
        Case { rule, spec, node, memory, context }.decide(tainted, owned)
    }
}

fn let_go(concerned: bool, reason: ReleaseReason) -> Decision {
    if concerned { Decision::Release(reason) } else { Decision::Unrelated }
}

/// How long until the rule's hold on the node times out. It is zero once it has.
pub fn time_left(rule: &Rule, node: &Node, context: &Context) -> Option<Duration> {
    let timeout = rule.valid()?.hold_timeout?;
    Some(timeout.saturating_sub(context.now.wall.since(node.held_since(rule.hold_on(node)?))))
}

/// For how much longer the node counts as joining, or `None` if it is in service.
pub fn joining_for(rule: &Rule, node: &Node, context: &Context) -> Option<Duration> {
    let rejoined = reboot::present_boot(rule, node, context).filter(|boot| boot.rejoined == Rejoined::Joining);
    let joined = rejoined.as_ref().map_or(node.created, |boot| boot.seen.max(node.created));
    let left = rule.valid()?.join_window.saturating_sub(context.now.wall.since(joined));
    // However short the window is, the write that stores a recent reboot finds the node joining.
    let least =
        if rejoined.is_some() && rule.has_unrecorded_reboot(node) { Duration::from_secs(1) } else { Duration::ZERO };
    Some(left.max(least)).filter(|left| !left.is_zero())
}

/// A live rule and a node that it selects.
struct Case<'a> {
    rule: &'a Rule,
    spec: &'a ValidSpec,
    node: &'a Node,
    memory: &'a Memory,
    context: &'a Context<'a>,
}

impl Case<'_> {
    fn decide(&self, tainted: bool, owned: bool) -> TimedDecision {
        let (verdict, expires_in) = self.context.verdict(self.rule, self.node);
        let timed = match verdict {
            Verdict::Undecided => Decision::Undecided.into(),
            Verdict::Unknowable if tainted && owned => self.unless_timed_out(Decision::Undecided.into()),
            Verdict::Unknowable => self.hold_if_joining(tainted).unwrap_or(Decision::Undecided.into()),
            Verdict::Met => match self.wait(self.spec.release_after, verdict).filter(|_| tainted) {
                Some(left) => {
                    self.unless_timed_out(TimedDecision { decision: Decision::AwaitingRelease, wake_in: Some(left) })
                }
                None => Decision::Release(ReleaseReason::Met).into(),
            },
            _ if tainted && owned => self.unless_timed_out(Decision::Keep.into()),
            // The taint has landed without its record. It was added for this rule, and must go on costing budget.
            _ if tainted && self.has_place() => Decision::Hold(Began::InService).into(),
            _ if tainted && !self.has_given_way() => Decision::Hold(Began::Adopted).into(),
            _ => self.begin_hold(verdict),
        };
        TimedDecision { wake_in: sooner(timed.wake_in, expires_in), ..timed }
    }

    /// Whether the rule has timed out on this node, and the taint is there only for another rule. Without this check
    /// it would adopt that taint again in the very next plan.
    fn has_given_way(&self) -> bool {
        self.spec.release_on_timeout
            && self.rule.has_completed(self.node)
            && (!self.node.has_taint(&self.spec.taint) || self.node.has_record_for(&self.spec.taint))
    }

    fn has_place(&self) -> bool {
        self.memory.reservations.contains(&self.rule.uid)
    }

    fn hold_if_joining(&self, tainted: bool) -> Option<TimedDecision> {
        let left = joining_for(self.rule, self.node, self.context).filter(|_| !self.rule.has_completed(self.node))?;
        let began = if tainted { Began::Adopted } else { Began::Joining };
        Some(TimedDecision { decision: Decision::Hold(began), wake_in: Some(left) })
    }

    fn begin_hold(&self, verdict: Verdict) -> TimedDecision {
        if self.rule.has_completed(self.node) {
            Decision::Skip(SkipReason::Completed).into()
        } else if let Some(hold) = self.hold_if_joining(false) {
            hold
        } else if verdict == Verdict::Excused {
            Decision::Skip(SkipReason::SourceAtFault).into()
        } else if let Some(left) = self.wait(self.spec.hold_after, verdict) {
            TimedDecision { decision: Decision::Skip(SkipReason::HoldAfter), wake_in: Some(left) }
        } else if self.spec.budget.is_some() && !self.has_place() {
            Decision::Skip(SkipReason::Budget).into()
        } else {
            Decision::Hold(Began::InService).into()
        }
    }

    fn unless_timed_out(&self, held: TimedDecision) -> TimedDecision {
        match time_left(self.rule, self.node, self.context) {
            Some(Duration::ZERO) if self.spec.release_on_timeout => Decision::Release(ReleaseReason::TimedOut).into(),
            Some(Duration::ZERO) | None => held,
            left => TimedDecision { wake_in: sooner(held.wake_in, left), ..held },
        }
    }

    /// How much longer the verdict must last to have lasted for `period`, or `None` if it has.
    fn wait(&self, period: Duration, verdict: Verdict) -> Option<Duration> {
        if self.context.forecast == Forecast::Settled || self.context.forecast == Forecast::Enforcing(&self.rule.uid) {
            return None;
        }
        if !period.is_zero() && self.spec.sources().any(|source| self.context.sources.is_in_doubt(&source)) {
            // A break may be going unseen, so no wait ends. The node is evaluated again when the doubt is over.
            return Some(period);
        }
        Some(period.saturating_sub(self.memory.streak(self.rule, verdict, self.context.now))).filter(|d| !d.is_zero())
    }
}
