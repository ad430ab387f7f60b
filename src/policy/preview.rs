//! Running the decisions to their end on a copy of the fleet, for predictions.

use super::{
    Context, budget,
    change::{RuleChange, TaintChange},
    counts::NodeState,
    memory::Memory,
    node::Node,
    plan::plan,
    rule::RuleSet,
    text::Text,
};

/// A node with the memory that a controller would have of it on starting.
#[derive(Clone)]
pub struct NodeCopy {
    pub node: Node,
    pub memory: Memory,
    /// What has been written so far.
    pub written: Vec<TaintChange>,
}

impl NodeCopy {
    pub fn new(node: Node, rules: &RuleSet) -> Self {
        let mut memory = Memory::default();
        rules.iter().for_each(|rule| memory.inherit(rule, &node));
        Self { node, memory, written: Vec::new() }
    }

    pub fn member(&self) -> NodeState<'_> {
        NodeState { node: &self.node, memory: &self.memory, failures: &[] }
    }
}

/// Whether it takes the rest of the fleet to say what becomes of this node.
pub fn waits_for_budget(member: &NodeCopy, context: &Context) -> bool {
    context.rules.iter().any(|rule| budget::is_waiting(rule, &member.node, &member.memory, context))
}

/// The write that leaves no trace of any rule on the node. Every rule in `world` must be terminating.
pub fn erase(node: &Node, context: &Context) -> Vec<TaintChange> {
    let mut member = NodeCopy::new(node.clone(), context.rules);
    settle(std::slice::from_mut(&mut member), context);
    // A running controller keeps a marker under a name for a rule that may yet come. Here none will.
    let drop_marker =
        |marker: &Text| RuleChange { drop_markers: vec![marker.clone()], ..RuleChange::for_rule(marker, marker) };
    let rules: Vec<_> = member.node.markers.iter().map(drop_marker).collect();
    member.written.extend((!rules.is_empty()).then_some(TaintChange { taint: None, rules }));
    member.written
}

/// Shares out each budget as the controller does. `fleet` is in name order.
pub fn admit(fleet: &mut [NodeCopy], context: &Context) {
    fleet.iter_mut().for_each(|member| member.memory.admitted.clear());
    for rule in context.rules.iter().filter(|rule| rule.live().is_some()) {
        let admitted = budget::admit(rule, fleet.iter().map(|member| (&member.node, &member.memory)), context);
        for member in fleet.iter_mut().filter(|member| admitted.binary_search(&member.node.name).is_ok()) {
            member.memory.admitted.push(rule.uid.clone());
        }
    }
}

/// Writes until nothing is left to write.
pub fn settle(fleet: &mut [NodeCopy], context: &Context) {
    // Releases make room in a budget and the next round fills it, so a few rounds do. The bound is a safety net.
    for _ in 0..16 {
        admit(fleet, context);
        let mut changed = false;
        for member in fleet.iter_mut() {
            for change in plan(&member.node, &member.memory, context).changes {
                change.apply_to(&mut member.node);
                member.written.push(change);
                changed = true;
            }
        }
        if !changed {
            return;
        }
    }
}
