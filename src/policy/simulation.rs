//! Running the decisions to their end on a copy of the fleet, for predictions.

use super::{
    World, budget,
    census::Member,
    memory::Memory,
    node::Node,
    plan::plan,
    rule::RuleSet,
    text::Text,
    write::{Part, Step},
};

/// A node with the memory that a controller would have of it on starting.
#[derive(Clone)]
pub struct Simulated {
    pub node: Node,
    pub memory: Memory,
    /// What has been written so far.
    pub written: Vec<Part>,
}

impl Simulated {
    pub fn new(node: Node, rules: &RuleSet) -> Self {
        let mut memory = Memory::default();
        rules.iter().for_each(|rule| memory.inherit(rule, &node));
        Self { node, memory, written: Vec::new() }
    }

    pub fn member(&self) -> Member<'_> {
        Member { node: &self.node, memory: &self.memory, failures: &[] }
    }
}

/// Whether it takes the rest of the fleet to say what becomes of this node.
pub fn waits_for_budget(member: &Simulated, world: &World) -> bool {
    world.rules.iter().any(|rule| budget::is_waiting(rule, &member.node, &member.memory, world))
}

/// The write that leaves no trace of any rule on the node. Every rule in `world` must be terminating.
pub fn erase(node: &Node, world: &World) -> Vec<Part> {
    let mut member = Simulated::new(node.clone(), world.rules);
    settle(std::slice::from_mut(&mut member), world);
    // A running controller keeps a marker under a name for a rule that may yet come. Here none will.
    let drop_marker = |marker: &Text| Step { drop_markers: vec![marker.clone()], ..Step::for_rule(marker, marker) };
    let steps: Vec<_> = member.node.markers.iter().map(drop_marker).collect();
    member.written.extend((!steps.is_empty()).then_some(Part { taint: None, steps }));
    member.written
}

/// Shares out each budget as the controller does. `fleet` is in name order.
pub fn admit(fleet: &mut [Simulated], world: &World) {
    fleet.iter_mut().for_each(|member| member.memory.admitted.clear());
    for rule in world.rules.iter().filter(|rule| rule.live().is_some()) {
        let admitted = budget::admit(rule, fleet.iter().map(|member| (&member.node, &member.memory)), world);
        for member in fleet.iter_mut().filter(|member| admitted.binary_search(&member.node.name).is_ok()) {
            member.memory.admitted.push(rule.uid.clone());
        }
    }
}

/// Writes until nothing is left to write.
pub fn settle(fleet: &mut [Simulated], world: &World) {
    // Releases make room in a budget and the next round fills it, so a few rounds do. The bound is a safety net.
    for _ in 0..16 {
        admit(fleet, world);
        let mut changed = false;
        for member in fleet.iter_mut() {
            for part in plan(&member.node, &member.memory, world).parts {
                part.apply_to(&mut member.node);
                member.written.push(part);
                changed = true;
            }
        }
        if !changed {
            return;
        }
    }
}
