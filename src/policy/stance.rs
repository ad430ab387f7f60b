//! What one rule wants of one node, before other rules that share its taint are heard.

use std::time::Duration;

use super::{
    Outlook, World,
    memory::Memory,
    node::Node,
    record::Began,
    requirement::{Verdict, sooner},
    rule::{Rule, Terms},
};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Stance {
    /// The rule neither selects nor holds the node.
    Unrelated,
    /// Dry run, suspended or invalid: whatever is there stays.
    Frozen,
    /// The requirements cannot be judged yet: whatever is there stays, and nobody else may lift the taint.
    Undecided,
    /// A new hold.
    Hold(Began),
    /// A hold that goes on.
    Keep,
    /// The requirements are met, but not yet for `releaseAfter`.
    Linger,
    /// The requirements are unmet, and the node stays untainted all the same.
    Spare(Reprieve),
    Release(Ground),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Reprieve {
    Completed,
    DaemonSetAtFault,
    HoldAfter,
    Budget,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Ground {
    Met,
    TimedOut,
    Exempt,
    Deselected,
    Deleted,
}

impl Ground {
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
pub struct Judgement {
    pub stance: Stance,
    /// When time alone could change the stance.
    pub wake_in: Option<Duration>,
}

impl From<Stance> for Judgement {
    fn from(stance: Stance) -> Self {
        Self { stance, wake_in: None }
    }
}

/// `tainted` says whether the node has the rule's taint, or gets it from another rule in this same write.
pub fn judge(rule: &Rule, node: &Node, memory: &Memory, tainted: bool, world: &World) -> Judgement {
    let recorded = rule.record_on(node).is_some();
    let Some(terms) = rule.valid() else {
        return if rule.terminating { let_go(recorded, Ground::Deleted) } else { Stance::Frozen }.into();
    };
    let selected = terms.selector.matches(node);
    let dry_run = terms.dry_run && world.outlook != Outlook::Enforcing(&rule.uid);
    let owned = recorded || (tainted && !dry_run && memory.inherited_from(rule).is_some());
    if rule.terminating {
        let_go(owned || (selected && !dry_run), Ground::Deleted).into()
    } else if dry_run {
        Stance::Frozen.into()
    } else if (selected || owned) && node.is_exempt_from(&rule.name) {
        Stance::Release(Ground::Exempt).into()
    } else if terms.suspend {
        Stance::Frozen.into()
    } else if !selected {
        let_go(owned, Ground::Deselected).into()
    } else {
        Case { rule, terms, node, memory, world }.judge(tainted, owned)
    }
}

fn let_go(concerned: bool, ground: Ground) -> Stance {
    if concerned { Stance::Release(ground) } else { Stance::Unrelated }
}

/// How long until the rule's hold on the node times out: zero once it has.
pub fn time_left(rule: &Rule, node: &Node, world: &World) -> Option<Duration> {
    let timeout = rule.valid()?.hold_timeout?;
    Some(timeout.saturating_sub(world.now.since(node.held_since(rule.hold_on(node)?))))
}

/// A live rule and a node that it selects.
struct Case<'a> {
    rule: &'a Rule,
    terms: &'a Terms,
    node: &'a Node,
    memory: &'a Memory,
    world: &'a World<'a>,
}

impl Case<'_> {
    fn judge(&self, tainted: bool, owned: bool) -> Judgement {
        let (verdict, expires_in) = self.terms.verdict(self.node, self.world);
        let judgement = match verdict {
            Verdict::Undecided => Stance::Undecided.into(),
            Verdict::Met => match self.wait(self.terms.release_after, verdict).filter(|_| tainted) {
                Some(left) => self.unless_timed_out(Judgement { stance: Stance::Linger, wake_in: Some(left) }),
                None => Stance::Release(Ground::Met).into(),
            },
            _ if tainted && owned => self.unless_timed_out(Stance::Keep.into()),
            _ if tainted && !self.has_given_way() => Stance::Hold(Began::Adopted).into(),
            _ => self.begin_hold(verdict),
        };
        Judgement { wake_in: sooner(judgement.wake_in, expires_in), ..judgement }
    }

    /// A rule that releases on a timeout would otherwise adopt a sibling's taint again in the very next plan.
    fn has_given_way(&self) -> bool {
        let mut records = self.node.records.iter().filter_map(|(_, record)| record.as_ref());
        self.terms.release_on_timeout
            && self.rule.has_completed(self.node)
            && (!self.node.has_taint(&self.terms.taint) || records.any(|record| record.taint == self.terms.taint))
    }

    fn begin_hold(&self, verdict: Verdict) -> Judgement {
        if self.rule.has_completed(self.node) {
            Stance::Spare(Reprieve::Completed).into()
        } else if self.world.now.since(self.node.created) < self.terms.join_window {
            Stance::Hold(Began::Joining).into()
        } else if verdict == Verdict::Excused {
            Stance::Spare(Reprieve::DaemonSetAtFault).into()
        } else if let Some(left) = self.wait(self.terms.hold_after, verdict) {
            Judgement { stance: Stance::Spare(Reprieve::HoldAfter), wake_in: Some(left) }
        } else if self.terms.budget.is_some() && !self.memory.admitted.contains(&self.rule.uid) {
            Stance::Spare(Reprieve::Budget).into()
        } else {
            Stance::Hold(Began::InService).into()
        }
    }

    fn unless_timed_out(&self, held: Judgement) -> Judgement {
        match time_left(self.rule, self.node, self.world) {
            Some(Duration::ZERO) if self.terms.release_on_timeout => Stance::Release(Ground::TimedOut).into(),
            Some(Duration::ZERO) | None => held,
            left => Judgement { wake_in: sooner(held.wake_in, left), ..held },
        }
    }

    /// What is left of `period`, for which the verdict must last.
    fn wait(&self, period: Duration, verdict: Verdict) -> Option<Duration> {
        if self.world.outlook == Outlook::Settled || self.world.outlook == Outlook::Enforcing(&self.rule.uid) {
            return None;
        }
        Some(period.saturating_sub(self.memory.streak(self.rule, verdict, self.world.tick))).filter(|d| !d.is_zero())
    }
}
