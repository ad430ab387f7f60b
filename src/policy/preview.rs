//! Predictions, made by running the plans to their end on a copy of the fleet.

use super::{
    node::Node,
    plan::{
        Context, Memory,
        change::{RuleChange, TaintChange},
        decision::{Decision, SkipReason},
        plan, plan_for,
    },
    status::{NodeState, Tally},
    text::Text,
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
    let drop_marker =
        |marker: &Text| RuleChange { drop_markers: vec![marker.clone()], ..RuleChange::for_rule(marker, marker) };
    let rules: Vec<_> = copy.node.markers.iter().map(drop_marker).collect();
    copy.written.extend((!rules.is_empty()).then_some(TaintChange { taint: None, rules }));
    copy.written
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
