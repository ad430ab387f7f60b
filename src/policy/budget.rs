//! The disruption budget: which failing nodes in service may be held next.

use super::{
    Context,
    decision::{Decision, SkipReason},
    memory::Memory,
    node::Node,
    record::Began,
    rule::{Rule, ValidSpec},
    sharing,
    text::Text,
};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Budget {
    Count(usize),
    Percent(usize),
}

impl Budget {
    pub fn limit(self, matched: usize) -> usize {
        match self {
            Self::Count(count) => count,
            Self::Percent(percent) => (matched * percent).div_ceil(100),
        }
    }

    pub fn gates_new_nodes_only(self) -> bool {
        matches!(self, Self::Count(0) | Self::Percent(0))
    }
}

/// A node costs budget from its admission, before the write, so concurrent writes cannot overspend.
pub fn costs_budget(rule: &Rule, node: &Node, memory: &Memory) -> bool {
    memory.admitted.contains(&rule.uid) || rule.hold_on(node).is_some_and(|record| record.began == Began::InService)
}

/// Whether only the budget keeps the rule from tainting the node.
pub fn is_waiting<'a>(rule: &Rule, node: &'a Node, memory: &Memory, context: &Context<'a>) -> bool {
    let decision = |spec: &ValidSpec| sharing::decide(&spec.taint, node, memory, context).decision_of(rule);
    rule.live().map(decision) == Some(Decision::Skip(SkipReason::Budget))
}

/// The waiting nodes for which the rule has room. `nodes` is the whole fleet, in name order.
pub fn admit<'a>(rule: &Rule, nodes: impl Iterator<Item = (&'a Node, &'a Memory)>, context: &Context<'a>) -> Vec<Text> {
    let Some((spec, budget)) = rule.valid().and_then(|spec| Some((spec, spec.budget?))) else {
        return Vec::new();
    };
    let (mut matched, mut spent, mut waiting) = (0, 0, Vec::new());
    for (node, memory) in nodes {
        matched += usize::from(spec.selector.matches(node));
        if costs_budget(rule, node, memory) {
            spent += 1;
        } else if is_waiting(rule, node, memory, context) {
            waiting.push(node.name.clone());
        }
    }
    waiting.truncate(budget.limit(matched).saturating_sub(spent));
    waiting
}
