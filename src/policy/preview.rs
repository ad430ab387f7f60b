//! Predictions, made by running the plans to their end on a copy of the fleet.

use super::{
    node::Node,
    plan::{
        Context, Memory,
        change::{RuleChange, TaintChange},
        decision::{Decision, SkipReason},
        plan, plan_for,
    },
    rule::Rule,
    status::{NodeState, Tally},
};

/// Releases make room in a budget and the next round fills it, so a few rounds are enough. This is a safety net.
const MOST_ROUNDS: usize = 16;

/// A node, with the memory that a controller would have of it on starting.
#[derive(Clone)]
pub struct NodeCopy {
    pub node: Node,
    pub memory: Memory,
    /// What has been written to the copy so far.
    pub written: Vec<TaintChange>,
}

impl From<Node> for NodeCopy {
    fn from(node: Node) -> Self {
        Self { node, memory: Memory::default(), written: Vec::new() }
    }
}

impl NodeCopy {
    pub fn state(&self) -> NodeState<'_> {
        NodeState { node: &self.node, memory: &self.memory, failures: &[] }
    }

    /// Whether it takes the rest of the fleet to say what becomes of this node.
    pub fn waits_for_budget(&self, context: &Context) -> bool {
        let mut decisions = context.rules.iter().map(|rule| plan_for(rule, &self.node, &self.memory, context).decision);
        decisions.any(|decision| decision == Decision::Skip(SkipReason::Budget))
    }
}

/// The write that leaves no trace of any rule on the node. Every rule in `context` must be terminating.
pub fn erase(node: &Node, context: &Context) -> Vec<TaintChange> {
    let mut copy = NodeCopy::from(node.clone());
    settle(std::slice::from_mut(&mut copy), context);
    // A running controller keeps a marker under a name for a rule that may yet come. Here no rule will.
    let rules: Vec<_> = copy.node.markers.iter().map(RuleChange::dropping).collect();
    copy.written.extend((!rules.is_empty()).then_some(TaintChange { taint: None, rules }));
    copy.written
}

/// Only the controller knows whose `holdAfter` has run out, and its status says no more than how many of them it has
/// `deferred`. This takes them to be those that have failed for longest, in the groups whose budget is full.
pub fn assume_deferred(fleet: &mut [NodeCopy], rule: &Rule, deferred: usize, context: &Context) {
    let Some(spec) = rule.live().filter(|spec| deferred > 0 && !spec.hold_after.is_zero()) else { return };
    let Some(long_ago) = context.now.instant.checked_sub(spec.hold_after) else { return };
    let tally = Tally::of(rule, fleet.iter().map(NodeCopy::state), context);
    let full: Vec<_> = tally.usages(rule).filter(|(_, usage)| usage.is_full()).map(|(group, _)| group).collect();
    let is_waiting = |NodeCopy { node, memory, .. }: &NodeCopy| {
        plan_for(rule, node, memory, context).decision == Decision::Skip(SkipReason::HoldAfter)
            && full.contains(&&spec.group_of(node))
    };
    let mut waiting: Vec<_> = fleet.iter_mut().filter(|copy| is_waiting(copy)).collect();
    waiting.sort_by_cached_key(|copy| {
        context.findings(rule, &copy.node).filter(|(_, found)| !found.is_met()).map(|(_, found)| found.transition).min()
    });
    waiting.into_iter().take(deferred).for_each(|copy| copy.memory.assume_unmet_since(rule, long_ago));
}

/// Shares out each budget as the controller does.
pub fn share_budgets(fleet: &mut [NodeCopy], context: &Context) {
    fleet.iter_mut().for_each(|copy| copy.memory.reservations.clear());
    for rule in context.rules.iter().filter(|rule| rule.has_live_budget()) {
        let next = Tally::of(rule, fleet.iter().map(NodeCopy::state), context).next_in_budget(rule);
        for copy in fleet.iter_mut().filter(|copy| next.binary_search(&copy.node.name).is_ok()) {
            copy.memory.reservations.push(rule.uid.clone());
        }
    }
}

/// Writes to the copies until nothing is left to write.
pub fn settle(fleet: &mut [NodeCopy], context: &Context) {
    for _ in 0..MOST_ROUNDS {
        share_budgets(fleet, context);
        let mut has_written = false;
        for copy in fleet.iter_mut() {
            for change in plan(&copy.node, &copy.memory, context) {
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
