//! Whether a timeout is the node's own fault. `Condition` and `Replace` can cost a machine, so they act only if it is.

use std::time::Duration;

use super::{Context, checks, timeout};
use crate::policy::{node::Node, requirements::Verdict, rule::Rule};

/// After an outage, kubelets and agents that have been backing off get this long to be heard from again.
const RECOVERY: Duration = Duration::from_secs(120);
/// A pod that has ended needs no time to recover. This only shows that there is no outage now.
const SHORTEST_RECOVERY: Duration = Duration::from_secs(1);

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
    /// The API server has had an outage, or the controller has only just started. The excuse lasts this much longer.
    Outage(Duration),
}

impl Excuse {
    pub fn describe(self) -> &'static str {
        match self {
            Self::NotTimedOut => "the hold has not timed out",
            Self::RuleNotLive => "the rule does not enforce on this node now",
            Self::RuleAtFault => "the rule is at fault, and the node may not be",
            Self::NotKnown => "nothing shows for certain that the node fails",
            Self::CheckHasNoVerdict => "the check has reached no verdict",
            Self::Outage(_) => "the API server has just had an outage",
        }
    }

    pub fn ends_in(self) -> Option<Duration> {
        if let Self::Outage(left) = self { Some(left) } else { None }
    }
}

/// This is `None` if the rule's hold on the node has timed out through the node's own fault.
pub fn excuse(rule: &Rule, node: &Node, context: &Context) -> Option<Excuse> {
    if rule.hold_on(node).is_none() || !timeout::has_timed_out(rule, node, context) {
        return Some(Excuse::NotTimedOut);
    }
    let gates_node = rule.selects(node) && !node.is_exempt_from(&rule.name);
    let Some(spec) = rule.live().filter(|spec| gates_node && spec.bypassed_for(context.now.wall).is_none()) else {
        return Some(Excuse::RuleNotLive);
    };
    let others = Vec::from_iter(context.requirement_findings(rule, node).map(|(_, finding)| finding));
    let is_locked_out = context.awaited(spec, node).any(|agent| agent.placement().is_kept_off_by(&spec.whole_taint));
    let has_excused = others.iter().any(|finding| finding.verdict == Verdict::Excused);
    let fails_another = match spec.any_of {
        true => others.iter().all(|finding| finding.verdict == Verdict::Unmet),
        false => others.iter().any(|finding| finding.verdict == Verdict::Unmet),
    };
    if context.trouble_for(rule, node).is_some()
        || is_locked_out
        || has_excused
        || timeout::stands_still(spec, node, context)
    {
        Some(Excuse::RuleAtFault)
    } else if !context.knows_sources(spec) || context.awaits_inquiry(rule) {
        Some(Excuse::NotKnown)
    } else if checks::has_stored_failure(rule, node, context) {
        left_to_recover(Duration::ZERO, context).map(Excuse::Outage)
    } else if fails_another {
        left_to_recover(spec.hold_timeout.unwrap_or_default(), context).map(Excuse::Outage)
    } else if checks::is_in_debt(rule, node, context) {
        Some(Excuse::CheckHasNoVerdict)
    } else {
        Some(Excuse::NotKnown)
    }
}

/// How much longer a node's silence may be due to the last outage. It gets no more time to recover than the `timeout`
/// that it had in the first place.
pub(super) fn left_to_recover(timeout: Duration, context: &Context) -> Option<Duration> {
    let left = timeout.clamp(SHORTEST_RECOVERY, RECOVERY).saturating_sub(context.watched_for);
    (!left.is_zero()).then_some(left)
}
