//! Whether a node fails through its own fault, and for how long it has.

use std::time::Duration;

use super::history;
use crate::policy::{
    node::{Node, TaintId, boot::Rejoined},
    plan::{Context, Evidence, checks, reboot, timeout, transitions},
    requirements::{Presence, Topic, Verdict},
    rule::{Rule, ValidSpec},
    text::Text,
    time::{Tick, brief},
};

/// What is wrong with a node at this instant.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    FailedCheck,
    Dead,
    LacksRequirement,
}

/// Why a node is not to blame.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Excuse {
    NotTimedOut,
    RuleNotLive,
    RuleAtFault,
    /// Nothing that is current shows that the node fails.
    NotKnown,
    /// The node waits only for a check, which has a timeout of its own.
    CheckHasNoVerdict,
    /// The node has met another rule, whose taint is about to go. That will start the clock again.
    GateIsOpening,
    /// The fault must last for this much longer.
    TooShort(Duration),
}

/// A fault that has lasted for long enough. Only [`OwnFault::of`] can make one.
pub struct OwnFault(Fault);

/// Since when a node has been at fault under one rule, with no break. It is kept in memory only, so a restart makes the
/// wait longer, and never shorter.
#[derive(Debug)]
pub struct FaultClock {
    rule_uid: Text,
    since: Tick,
    /// The taints of other rules that the node has. An agent may have been waiting for one of them to go.
    gates: Box<[TaintId]>,
    /// This changes with the transition time of any requirement.
    transitions: i64,
}

impl Fault {
    pub fn of(rule: &Rule, node: &Node, context: &Context) -> Result<Self, Excuse> {
        let spec = rule.enforced_on(node, context.now.wall).ok_or(Excuse::RuleNotLive)?;
        if rule.hold_on(node).is_none() {
            Err(Excuse::NotTimedOut)
        } else if is_rule_at_fault((rule, spec), node, context) {
            Err(Excuse::RuleAtFault)
        } else if !context.knows_sources(spec) || context.awaits_inquiry(rule) {
            Err(Excuse::NotKnown)
        } else if checks::has_stored_failure(rule, node, context) {
            Ok(Self::FailedCheck)
        } else if node.is_dead() && Evidence::of(rule, node, context).verdict != Verdict::Met {
            Ok(Self::Dead)
        } else if Evidence::of_requirements(rule, node, context).verdict == Verdict::Unmet {
            let is_opening = |other: &Rule| {
                other.live().is_some()
                    && holds(other, node)
                    && Evidence::of(other, node, context).verdict == Verdict::Met
            };
            if context.rules.iter().any(is_opening) { Err(Excuse::GateIsOpening) } else { Ok(Self::LacksRequirement) }
        } else if checks::is_in_debt(rule, node, context) {
            Err(Excuse::CheckHasNoVerdict)
        } else {
            Err(Excuse::NotKnown)
        }
    }
}

/// Whether something that no machine can mend stands in this node's way. What only other nodes suffer from is no excuse.
fn is_rule_at_fault((rule, spec): (&Rule, &ValidSpec), node: &Node, context: &Context) -> bool {
    let has_trouble = |topic| {
        context.sources.trouble_on(&rule.uid, topic).is_some_and(|trouble| match topic {
            Topic::Checks => trouble.named_node().is_none() && checks::is_in_debt(rule, node, context),
            Topic::RightToSetCondition | Topic::RightToReplace => true,
        })
    };
    let has_rejoined = || reboot::present_boot(rule, node, context).is_some_and(|boot| boot.rejoined != Rejoined::No);
    let mut findings = context.requirement_findings(rule, node).map(|(_, finding)| finding);
    spec.topics().any(has_trouble)
        || findings.any(|one| one.verdict == Verdict::Excused || one.found.presence == Presence::Unknowable)
        || context.awaited(spec, node).any(|agent| agent.placement().is_kept_off_by(&spec.whole_taint))
        || timeout::stands_still(spec, node, context)
        || (spec.rejoins_on_drivers_alone && has_rejoined())
}

/// Whether the rule has a record on the node, or is about to adopt its taint there.
fn holds(rule: &Rule, node: &Node) -> bool {
    rule.record_on(node).is_some()
        || rule.live().is_some_and(|spec| spec.selector.matches(node) && node.lacks_record_for(&spec.taint))
}

/// The rule and the other rules that hold the node with a longer `holdTimeout`. A node that may take an hour to get its
/// network must not be given up after ten minutes for an agent that needs the network.
fn with_slower_holders<'a>(rule: &'a Rule, node: &'a Node, context: &Context<'a>) -> impl Iterator<Item = &'a Rule> {
    let hold_timeout = |rule: &Rule| rule.valid()?.hold_timeout;
    let is_slower = move |other: &&Rule| hold_timeout(other) > hold_timeout(rule) && holds(other, node);
    context.rules.iter().filter(is_slower).chain([rule])
}

/// For how long a fault other than a failed check must last.
pub fn patience(rule: &Rule, node: &Node, context: &Context) -> Option<Duration> {
    rule.valid()?.hold_timeout?;
    with_slower_holders(rule, node, context).filter_map(|holder| holder.valid()?.hold_timeout).max()
}

impl OwnFault {
    pub fn of(rule: &Rule, node: &Node, clocks: &[FaultClock], context: &Context) -> Result<Self, Excuse> {
        if !timeout::has_timed_out(rule, node, context) {
            return Err(Excuse::NotTimedOut);
        }
        let fault = Fault::of(rule, node, context)?;
        let left = if fault == Fault::FailedCheck {
            context.left_to_recover(Duration::ZERO).unwrap_or_default()
        } else {
            let clock = clocks.iter().find(|clock| clock.rule_uid == rule.uid);
            // No agent could report during an outage, so that is an excuse too.
            let lasted = clock.map_or(Duration::ZERO, |clock| context.now.since(clock.since.into()));
            let own = patience(rule, node, context).ok_or(Excuse::NotKnown)?;
            let others =
                with_slower_holders(rule, node, context).filter_map(|one| timeout::time_left(one, node, context));
            others.fold(own.saturating_sub(lasted.min(context.watched_for)), Duration::max)
        };
        if left.is_zero() { Ok(Self(fault)) } else { Err(Excuse::TooShort(left)) }
    }

    pub fn describe(&self, rule: &Rule, node: &Node, context: &Context) -> String {
        let (blockers, lasted) = (context.blockers(rule, node).join(", "), patience(rule, node, context));
        let lasted = brief(lasted.unwrap_or_default());
        match (self.0, checks::failure(rule, node, context)) {
            (Fault::FailedCheck, Some((check, result))) => history::describe_failure(check, &result),
            (Fault::Dead, _) => format!("The node had not passed in {lasted}, and had stopped reporting: {blockers}"),
            (Fault::FailedCheck | Fault::LacksRequirement, _) => format!("The node had waited {lasted} for {blockers}"),
        }
    }
}

impl FaultClock {
    /// The node's clocks as they should be now. This must be called for every state of the node, or a break would go
    /// unnoticed. `may_have_missed_one` says that states were skipped, so that a new transition time is the only sign.
    pub fn track(earlier: &[Self], may_have_missed_one: bool, node: &Node, context: &Context) -> Box<[Self]> {
        let next = |rule: &Rule| {
            let spec = rule.valid().filter(|spec| spec.condemns_on_timeout() && rule.hold_on(node).is_some())?;
            // A failed check needs no clock, and must not lend its time to a requirement that goes in the next round.
            Fault::of(rule, node, context).ok().filter(|fault| *fault != Fault::FailedCheck)?;
            let of_kubelet = node.ready_condition().map_or(0, |ready| ready.transition.0);
            let transitions = transitions(rule, node, context).wrapping_add(of_kubelet);
            let goes_on = |clock: &&Self| {
                clock.rule_uid == rule.uid
                    && clock.gates.iter().all(|gate| node.has_taint(gate))
                    && (!may_have_missed_one || clock.transitions == transitions)
            };
            let of_rules = context.rules.iter().filter_map(Rule::valid).map(|other| &other.taint);
            let gates = of_rules.chain(node.holds().map(|record| &record.taint));
            Some(Self {
                rule_uid: rule.uid.clone(),
                since: earlier.iter().find(goes_on).map_or(context.now.instant.into(), |clock| clock.since),
                gates: gates.filter(|gate| **gate != spec.taint && node.has_taint(gate)).cloned().collect(),
                transitions,
            })
        };
        context.rules.iter().filter_map(next).collect()
    }
}

impl Excuse {
    pub fn describe(self) -> &'static str {
        match self {
            Self::NotTimedOut => "the hold has not timed out",
            Self::RuleNotLive => "the rule does not enforce on this node now",
            Self::RuleAtFault => "the rule is at fault, and the node may not be",
            Self::NotKnown => "nothing shows for certain that the node fails",
            Self::CheckHasNoVerdict => "the check has reached no verdict",
            Self::GateIsOpening => "another rule's taint is about to go, and an agent may be waiting for that",
            Self::TooShort(_) => "its own fault has not lasted for long enough",
        }
    }
}
