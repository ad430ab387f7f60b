//! The disruption budget: which failing nodes in service may be held next.

use super::{
    World,
    memory::Memory,
    node::Node,
    record::Began,
    rule::{Rule, Terms},
    sharing,
    stance::{Reprieve, Stance},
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
pub fn is_waiting<'a>(rule: &Rule, node: &'a Node, memory: &Memory, world: &World<'a>) -> bool {
    let stance = |terms: &Terms| sharing::decide(&terms.taint, node, memory, world).stance_of(rule);
    rule.live().map(stance) == Some(Stance::Spare(Reprieve::Budget))
}

/// The waiting nodes for which the rule has room. `nodes` is the whole fleet, in name order.
pub fn admit<'a>(rule: &Rule, nodes: impl Iterator<Item = (&'a Node, &'a Memory)>, world: &World<'a>) -> Vec<Text> {
    let Some((terms, budget)) = rule.valid().and_then(|terms| Some((terms, terms.budget?))) else {
        return Vec::new();
    };
    let (mut matched, mut spent, mut waiting) = (0, 0, Vec::new());
    for (node, memory) in nodes {
        matched += usize::from(terms.selector.matches(node));
        if costs_budget(rule, node, memory) {
            spent += 1;
        } else if is_waiting(rule, node, memory, world) {
            waiting.push(node.name.clone());
        }
    }
    waiting.truncate(budget.limit(matched).saturating_sub(spent));
    waiting
}
