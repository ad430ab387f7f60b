//! What a node's NodeReadinessEvaluation says of one rule.

use super::{dates, words};
use crate::{
    api::{ConditionResult, EntryDates, RuleEntry},
    policy::{
        node::{Began, Node},
        plan::{
            Context, Evidence,
            decision::{Decision, ReleaseReason, SkipReason},
            plan_for,
        },
        requirements::Verdict,
        rule::Rule,
        status::{Circles, NodeState, condition_results},
        time::Moment,
    },
};

/// Upstream's CRD takes no more results than this in one entry.
const MOST_RESULTS: usize = 32;
pub(super) const PRESENT: &str = "Present";
const SATISFIED: &str = "Satisfied";

#[derive(Clone)]
pub(super) struct Entry {
    pub content: RuleEntry,
    /// The requirements that keep the node from meeting the rule.
    pub blockers: Vec<String>,
    /// Whether the node is let in by an exemption or a bypass.
    pub let_in: Option<ReleaseReason>,
    /// When and how the rule's hold on the node began.
    pub hold: Option<(Moment, Began)>,
    doubt: Option<Doubt>,
}

/// Why this process may know less than the one that wrote the stored entry. A new leader starts with each of these.
#[derive(Clone, Copy)]
enum Doubt {
    /// It has yet to read something that the rule needs.
    Loading,
    /// It has not watched for long enough to judge a reporter's silence.
    TooEarly,
    /// It is counting `holdAfter`, which may have run out once already.
    Counting,
}

impl Entry {
    /// A rule that holds the node always has an entry, or a held node could be called available.
    pub fn of(rule: &Rule, state: NodeState, circles: &Circles, context: &Context) -> Option<Self> {
        let (node, hold) = (state.node, rule.hold_on(state.node));
        let gating = rule.valid().filter(|spec| !spec.dry_run && !rule.terminating && spec.selector.matches(node));
        let taint = gating.map(|spec| &spec.taint).or(hold.map(|record| &record.taint))?;
        let (decision, verdict) =
            (plan_for(rule, node, state.memory, context).decision, Evidence::of(rule, node, context).verdict);
        let (is_met, has_taint) = (rule.valid().is_some() && verdict == Verdict::Met, node.has_taint(taint));
        let blockers = if is_met { Vec::new() } else { context.blockers(rule, node) };
        let reason = match (is_met, has_taint) {
            (true, false) => "NodeReady",
            (true, true) => "TaintPendingRemoval",
            (false, _) => "ConditionsNotSatisfied",
        };
        let content = RuleEntry {
            rule_name: rule.name.to_string(),
            rule_uid: rule.uid.to_string(),
            taint_key: taint.key.to_string(),
            taint_effect: taint.effect.as_str().to_owned(),
            condition_policy: if rule.valid().is_some_and(|spec| spec.any_of) { "anyOf" } else { "allOf" }.to_owned(),
            rule_status: if is_met { SATISFIED } else { "Unsatisfied" }.to_owned(),
            taint_status: if has_taint { PRESENT } else { "Absent" }.to_owned(),
            reason: reason.to_owned(),
            message: words::message(rule, state, decision, &blockers, circles, context),
            readiness_conditions: results(rule, node, context),
            dates: EntryDates::default(),
        };
        let doubt = match decision {
            _ if gating.is_some_and(|spec| !context.is_current(spec) || context.awaits_inquiry(rule)) => {
                Some(Doubt::Loading)
            }
            Decision::Undecided | Decision::Skip(SkipReason::NotKnown) if verdict == Verdict::Undecided => {
                Some(Doubt::TooEarly)
            }
            Decision::Skip(SkipReason::HoldAfter) => Some(Doubt::Counting),
            _ => None,
        };
        let let_in = match decision {
            Decision::Release(reason @ (ReleaseReason::Exempt | ReleaseReason::Bypassed)) => Some(reason),
            _ => None,
        };
        let hold = hold.map(|record| (node.held_since(record), record.began));
        Some(Self { content, blockers, let_in, hold, doubt })
    }

    /// The entry with its dates. This is `None` for a new rule that has nothing to say yet.
    pub fn in_place_of(&self, stored: Option<&RuleEntry>, now: Moment) -> Option<Self> {
        let content = match (stored, self.doubt) {
            (Some(stored), Some(_)) if self.gives_way_to(stored) => stored.clone(),
            (None, Some(Doubt::Loading)) if !self.has_taint() => return None,
            _ => RuleEntry { dates: dates::carried_over(self, stored, now), ..self.content.clone() },
        };
        Some(Self { content, ..self.clone() })
    }

    /// Whether the stored entry is likely to be right, and would be written again as soon as the doubt is over.
    fn gives_way_to(&self, stored: &RuleEntry) -> bool {
        let finds_the_same = stored.readiness_conditions == self.content.readiness_conditions;
        stored.taint_status == self.content.taint_status
            && match self.doubt {
                None => false,
                Some(Doubt::Loading) => true,
                Some(Doubt::TooEarly) => finds_the_same,
                Some(Doubt::Counting) => finds_the_same && words::says_deferred(stored),
            }
    }

    pub fn is_loading(&self) -> bool {
        matches!(self.doubt, Some(Doubt::Loading))
    }

    pub fn has_taint(&self) -> bool {
        self.content.taint_status == PRESENT
    }

    pub fn is_satisfied(&self) -> bool {
        self.content.rule_status == SATISFIED
    }
}

/// If not all fit, those that are left out are requirements that the node meets. Upstream's CRD takes each type only once.
fn results(rule: &Rule, node: &Node, context: &Context) -> Vec<ConditionResult> {
    let mut all = Vec::from_iter(condition_results(rule, node, context));
    let is_check = |name: &str| rule.checks().iter().any(|check| *check.title == *name);
    all.sort_by_key(|(result, is_met)| (*is_met, *is_met && !is_check(&result.type_)));
    let mut kept = Vec::<ConditionResult>::new();
    for (result, _) in all {
        if kept.len() < MOST_RESULTS && kept.iter().all(|other| other.type_ != result.type_) {
            kept.push(result);
        }
    }
    kept
}
