//! Predictions, made by running the plans to their end on a copy of the fleet.

use super::{
    node::{MarkerKind, Node},
    plan::{
        Context, Memory, Places, Streaks,
        change::{RuleChange, TaintChange},
        checks::{edits::CheckEdit, rounds::only_seems_to_join},
        decision::{Decision, SkipReason},
        plan, plan_for,
    },
    rule::Rule,
    status::{NodeState, Tally},
    takeover,
    text::Text,
};

/// Releases make room in a budget and the next round fills it, so a few rounds are enough. This is a safety net.
const MOST_ROUNDS: usize = 16;

/// A node, with the memory that a controller would have of it on starting.
#[derive(Clone)]
pub struct NodeCopy {
    pub node: Node,
    pub streaks: Streaks,
    /// The UIDs of the rules that have a place in their budget reserved for the node.
    pub places: Vec<Text>,
    /// What has been written to the copy so far.
    pub written: Vec<TaintChange>,
}

impl From<Node> for NodeCopy {
    fn from(node: Node) -> Self {
        Self { node, streaks: Streaks::default(), places: Vec::new(), written: Vec::new() }
    }
}

impl Places for NodeCopy {
    fn is_reserved(&self, rule: &Rule, _: &Node) -> bool {
        self.places.contains(&rule.uid)
    }
}

impl NodeCopy {
    pub fn memory(&self) -> Memory<'_> {
        Memory { streaks: &self.streaks, places: self }
    }

    pub fn state(&self) -> NodeState<'_> {
        NodeState { node: &self.node, memory: self.memory(), fault_clocks: &[], failures: &[], is_backing_off: false }
    }

    /// Whether it takes the rest of the fleet to say what becomes of this node.
    pub fn waits_for_budget(&self, context: &Context) -> bool {
        let mut decisions =
            context.rules.iter().map(|rule| plan_for(rule, &self.node, self.memory(), context).decision);
        decisions.any(|decision| decision == Decision::Skip(SkipReason::Budget))
    }
}

/// The write that leaves no trace of any rule on the node. Every rule in `context` must be terminating.
pub fn erase(node: &Node, context: &Context) -> Vec<TaintChange> {
    // A request for a test would act again after the next install, so it goes too, and is not answered first.
    let mut copy = NodeCopy::from(Node { recheck: None, ..node.clone() });
    run_to_end(std::slice::from_mut(&mut copy), context);
    // A running controller keeps a marker under a name for a rule that may yet come. Here no rule will.
    let mut rules: Vec<_> = copy.node.markers.iter().map(RuleChange::dropping).collect();
    if node.recheck.is_some() {
        rules.push(CheckEdit::for_recheck(vec![CheckEdit::DropRecheck]));
    }
    if !rules.is_empty() {
        copy.written.push(TaintChange::of_annotations(rules));
    }
    copy.written
}

/// Only the controller knows whose `holdAfter` has run out, and its status says no more than how many of them it has
/// `deferred`. This takes them to be those that have failed for longest, in the groups whose budget is full.
pub fn assume_deferred(fleet: &mut [NodeCopy], rule: &Rule, deferred: usize, context: &Context) {
    let Some(spec) = rule.live().filter(|spec| deferred > 0 && !spec.hold_after.is_zero()) else { return };
    let Some(long_ago) = context.now.instant.checked_sub(spec.hold_after) else { return };
    let tally = Tally::of(rule, fleet.iter().map(NodeCopy::state), context);
    let full: Vec<_> = tally.usages(rule).filter(|(_, usage)| usage.is_full()).map(|(group, _)| group).collect();
    let is_waiting = |copy: &NodeCopy| {
        plan_for(rule, &copy.node, copy.memory(), context).decision == Decision::Skip(SkipReason::HoldAfter)
            && full.contains(&&spec.group_of(&copy.node))
    };
    let mut waiting: Vec<_> = fleet.iter_mut().filter(|copy| is_waiting(copy)).collect();
    waiting.sort_by_cached_key(|copy| {
        context.findings(rule, &copy.node).filter(|(_, found)| !found.is_met()).map(|(_, found)| found.transition).min()
    });
    waiting.into_iter().take(deferred).for_each(|copy| copy.streaks.assume_unmet_since(rule, long_ago));
}

/// Marks the nodes in service that an edit would make look new, as the controller would. `old` is the rule as it was.
pub fn spare_from_checks(fleet: &mut [NodeCopy], old: &Rule, context: &Context) {
    let Some(new) = context.rules.by_uid(&old.uid) else { return };
    for NodeCopy { node, .. } in fleet.iter_mut().filter(|copy| only_seems_to_join(Some(old), new, &copy.node, context))
    {
        node.markers.push(MarkerKind::Passed.of(&new.uid));
    }
}

/// Shares out each budget as the controller does.
pub fn share_budgets(fleet: &mut [NodeCopy], context: &Context) {
    fleet.iter_mut().for_each(|copy| copy.places.clear());
    for rule in context.rules.iter().filter(|rule| rule.has_live_budget()) {
        let tally = Tally::of(rule, fleet.iter().map(NodeCopy::state), context);
        let next = tally.next_in_budget(rule, tally.usages(rule).map(|(group, _)| group));
        for copy in fleet.iter_mut().filter(|copy| next.binary_search(&copy.node.name).is_ok()) {
            copy.places.push(rule.uid.clone());
        }
    }
}

/// Writes to the copies until nothing is left to write.
pub fn run_to_end(fleet: &mut [NodeCopy], context: &Context) {
    for NodeCopy { node, .. } in fleet.iter_mut() {
        let inherit = |rule: &Rule| Some((rule.uid.clone(), Some(takeover::record_for(rule, node, context.now.wall)?)));
        let inherited: Vec<_> = context.rules.iter().filter_map(inherit).collect();
        node.records.extend(inherited);
    }
    for _ in 0..MOST_ROUNDS {
        share_budgets(fleet, context);
        let mut has_written = false;
        for copy in fleet.iter_mut() {
            for change in plan(&copy.node, copy.memory(), context) {
                change.apply_to(&mut copy.node);
                copy.written.push(change);
                has_written = true;
            }
        }
        if !has_written {
            return;
        }
    }
}
