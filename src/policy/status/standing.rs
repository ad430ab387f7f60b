//! Where one node stands with one rule. Every count, of a status, a metric or a budget, is a sum of these.

use std::time::Duration;

use super::{Circles, deadlock, other_effect};
use crate::policy::{
    condemn::{
        Spared, Suspect,
        fault::{Excuse, FaultClock},
        history,
    },
    node::{Began, Node},
    plan::{
        Context, Forecast, Memory, RulePlan,
        checks::findings::UNTESTED,
        decision::{Decision, SkipReason},
        handover, plan_for, reboot,
        sharing::Edit,
        timeout::time_left,
    },
    requirements::Found,
    rule::{Claim, Group, Rule, ValidSpec},
    text::Text,
    time::{Moment, sooner},
};

/// A rule's share of a write that the API server did not take.
#[derive(Clone, Debug, PartialEq)]
pub struct Failure {
    pub rule_uid: Text,
    pub reason: &'static str,
    pub message: Text,
    /// Whether the write was refused for what it holds, so that a part of it might pass.
    pub is_about_content: bool,
    pub since: Moment,
    /// Whether the write has long gone untried, for lack of a place in the budget. The failure may well be over, so it
    /// is no longer reported, and only keeps the node behind those that have not failed.
    pub has_lapsed: bool,
}

/// A node, and what the process knows about it.
#[derive(Clone, Copy)]
pub struct NodeState<'a> {
    pub node: &'a Node,
    pub memory: Memory<'a>,
    pub fault_clocks: &'a [FaultClock],
    pub failures: &'a [Failure],
    /// Whether a write to the node has failed, and its retry is not due yet.
    pub is_backing_off: bool,
}

impl<'a> NodeState<'a> {
    pub fn failure(&self, rule: &Rule) -> Option<&'a Failure> {
        self.failures.iter().find(|failure| failure.rule_uid == rule.uid && !failure.has_lapsed)
    }

    /// Whether a write for the rule has failed, however long ago.
    fn has_failed_for(&self, rule: &Rule) -> bool {
        self.failures.iter().any(|failure| failure.rule_uid == rule.uid)
    }

    /// Whether a place that is reserved for the node is still to be used. It is not once it has turned into a hold, when
    /// the node has recovered, or while a write that failed waits for its retry.
    pub fn needs_place(&self, rule: &Rule, context: &Context) -> bool {
        let Some(spec) = rule.live().filter(|spec| spec.budget.is_some()) else { return false };
        let has_landed = context.rules.is_unclaimed(&spec.taint, self.node);
        let gives_way = self.has_failed_for(rule) && self.is_backing_off && !has_landed;
        !gives_way && plan_for(rule, self.node, self.memory, context).decision == Decision::Hold(Began::InService)
    }

    /// Whether the node's write has failed, and it has given up its place in the budget. That failure stands until the node
    /// is tried again, which keeps it behind the nodes that have not failed.
    pub fn fails_without_place(&self, rule: &Rule, context: &Context) -> bool {
        self.has_failed_for(rule)
            && rule.valid().and_then(|spec| spec.budget).is_some_and(|budget| !budget.gates_new_nodes_only())
            && plan_for(rule, self.node, self.memory, context).decision == Decision::Skip(SkipReason::Budget)
    }
}

/// The default is the standing of a node that has nothing to do with the rule.
///
/// A standing holds no node's name and no time, so that nodes which are alike can share one.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Standing {
    pub is_matched: bool,
    pub is_held: bool,
    /// Whether the node carries the rule's taint, on whichever rule's account.
    pub is_tainted: bool,
    pub is_exempt: bool,
    pub is_dead: bool,
    /// Whether the node was in service before one of the rule's checks applied to it.
    pub is_untested: bool,
    /// Whether the node is in debt, and is left in service because the rule's taint would evict its pods.
    pub is_spared_eviction: bool,
    pub is_timed_out: bool,
    /// Whether the node is to be given up, unless it has pods or the breaker has tripped.
    pub is_suspect: bool,
    /// Whether the Node says that it has failed one of the rule's checks.
    pub has_failed_check: bool,
    pub has_failed: bool,
    /// Whether the node gets a place in the budget only after the others, because its last write failed.
    pub goes_last: bool,
    /// Whether something has yet to be written to the node for this rule.
    pub has_work: bool,
    pub claim: Option<Claim>,
    /// Whether the node is in service, and it is too early to say whether it needs a place in the budget.
    pub may_need_place: bool,
    pub group: Group,
    /// What a rule in dry run would do to its taint if it were enforced. A node that needs a place has a claim instead.
    pub dry_run_edit: Option<Edit>,
    /// Why the gate can never open on the node.
    pub deadlock: Option<Text>,
    /// What the rule's author should hear of a taint on the node that has the rule's key and another effect.
    pub other_effect: Option<Text>,
    /// For each of the rule's requirements and checks in order, what was found and whether that meets it.
    pub findings: Vec<(Found, bool)>,
}

impl Standing {
    /// The node's standing, and how long until time alone could change it.
    pub fn of<'a>(
        rule: &'a Rule,
        state: NodeState<'a>,
        circles: &Circles,
        context: &Context<'a>,
    ) -> (Self, Option<Duration>) {
        let NodeState { node, memory, .. } = state;
        let (plan, time_left) = (plan_for(rule, node, memory, context), time_left(rule, node, context));
        let mut changes_in = sooner(plan.wake_in, time_left.filter(|left| !left.is_zero()));
        changes_in = sooner(changes_in, reboot::settles_for_storing_in(rule, node, context.now.wall));
        let is_held = rule.hold_on(node).is_some();
        let mut standing = Self {
            is_matched: rule.selects(node),
            is_held,
            is_timed_out: is_held && time_left == Some(Duration::ZERO),
            has_failed: state.failure(rule).is_some(),
            goes_last: state.has_failed_for(rule),
            has_work: plan.has_work,
            claim: claim(rule, state, &plan, context),
            ..Self::default()
        };
        if standing == Self::default() {
            return (standing, changes_in);
        }
        let Some(spec) = rule.valid() else { return (standing, changes_in) };

        standing.group = spec.group_of(node);
        standing.is_tainted = node.has_taint(&spec.taint);
        standing.is_exempt = node.is_exempt_from(&rule.name);
        standing.is_dead = node.is_dead();
        standing.has_failed_check = !spec.dry_run && history::stored_failures(rule, node).next().is_some();
        standing.deadlock = deadlock(rule, node, circles, context).as_deref().map(Text::from);
        standing.other_effect = other_effect(rule, node, context).as_deref().map(Text::from);
        standing.may_need_place = spec.budget.is_some()
            && matches!(plan.decision, Decision::Skip(SkipReason::HoldAfter | SkipReason::NotKnown));
        standing.is_spared_eviction = plan.decision == Decision::Skip(SkipReason::WouldEvict);
        standing.findings.reserve_exact(spec.names().count());
        for (_, finding) in context.findings(rule, node) {
            standing.is_untested |= finding.found == UNTESTED;
            standing.findings.push((finding.found, finding.is_met()));
            changes_in = sooner(changes_in, finding.expires_in);
        }
        if standing.is_timed_out && spec.condemns_on_timeout() {
            match Suspect::of(rule, node, state.fault_clocks, context) {
                Ok(_) => standing.is_suspect = true,
                Err(Spared::Excused(Excuse::TooShort(left))) => changes_in = sooner(changes_in, Some(left)),
                Err(_) => {}
            }
        }
        if spec.dry_run {
            let enforced =
                plan_for(rule, node, memory, &Context { forecast: Forecast::Enforcing(&rule.uid), ..*context });
            standing.claim = claim(rule, state, &enforced, context);
            standing.dry_run_edit = match enforced.decision {
                Decision::Hold(_) | Decision::Keep | Decision::AwaitingRelease => enforced.edit,
                Decision::Release(_) => enforced.edit.filter(|edit| *edit == Edit::Remove),
                _ => None,
            };
            changes_in = sooner(changes_in, enforced.wake_in);
        }
        (standing, changes_in)
    }

    /// Whether the node meets the rule's requirements.
    pub fn passes(&self, spec: &ValidSpec) -> bool {
        let mut met = self.findings.iter().map(|(_, is_met)| *is_met);
        if spec.any_of { met.any(|is_met| is_met) } else { met.all(|is_met| is_met) }
    }
}

fn claim(
    rule: &Rule,
    state @ NodeState { node, memory, .. }: NodeState,
    plan: &RulePlan,
    context: &Context,
) -> Option<Claim> {
    let spec = rule.valid().filter(|spec| spec.budget.is_some())?;
    let has_failed = state.failure(rule).is_some();
    let hold = handover::hold(rule, node, context);
    let has_unrecorded_taint = context.rules.is_unclaimed(&spec.taint, node);
    if hold.is_some_and(|record| record.cordoned && node.is_cordoned) {
        None
    } else if hold.is_some_and(|record| record.began == Began::InService) {
        Some(if matches!(plan.decision, Decision::Release(_)) { Claim::Returning } else { Claim::Spent })
    } else if rule.record_on(node).is_some_and(|own| own.began == Began::InService) {
        // An older hold that costs no budget is about to take the place of the rule's own.
        Some(Claim::Returning)
    } else if memory.places.is_reserved(rule, node) {
        Some(Claim::Reserved)
    } else if has_unrecorded_taint && (plan.has_work || plan.decision == Decision::Undecided) {
        // This rule may have added the taint, on a cluster that drops records. So the taint takes a place until a
        // record has landed or the taint has gone.
        Some(if has_failed { Claim::Spent } else { Claim::Returning })
    } else {
        let gives_way = has_failed && state.is_backing_off;
        (plan.decision == Decision::Skip(SkipReason::Budget) && !gives_way).then_some(Claim::Waiting)
    }
}
