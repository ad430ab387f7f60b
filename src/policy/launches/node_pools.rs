//! Keeping Karpenter from running away.
//!
//! Karpenter takes the requests of a check's pod off its node's room. So for a waiting pod it buys another node, which would
//! get a check too, and so on. A node that waits for its check looks empty, and that ends the chain.

use std::collections::BTreeMap;

use super::survey::{may_start, next_debt};
use crate::policy::{
    node::{Node, claims::Claims},
    plan::{Context, checks::Case},
    requirements::{
        check_pod::Attempt,
        pod_outcome::{Obstacle, ObstacleKind, Stage},
    },
    rule::Rule,
    text::Text,
    time::Moment,
};

/// For each NodePool, the node that has been under a large test for longest, and since when.
pub struct LargeTests<'a>(BTreeMap<&'a Text, (Moment, &'a Node)>);

/// Whether a pod with these claims could make Karpenter take this node for full.
pub fn hides_room(claims: &Claims, node: &Node) -> bool {
    node.node_pool().is_some() && claims.is_large_for(node)
}

impl<'a> LargeTests<'a> {
    pub fn among(nodes: impl Iterator<Item = &'a Node>, rule: &'a Rule, context: &Context<'a>) -> Self {
        let mut oldest = BTreeMap::<_, (Moment, &Node)>::new();
        for (pool, node) in nodes.filter_map(|node| Some((node.node_pool()?, node))) {
            if let Some(since) = tested_since(rule, node, context)
                && oldest.get(pool).is_none_or(|(earlier, _)| since < *earlier)
            {
                oldest.insert(pool, (since, node));
            }
        }
        Self(oldest)
    }

    /// The node whose test a large check on this one must wait for. Karpenter may have bought this node because of it.
    pub fn ahead_of(&self, node: &Node) -> Option<&'a Node> {
        let (since, other) = self.0.get(node.node_pool()?)?;
        (*since < node.created && other.uid != node.uid).then_some(other)
    }
}

/// When the node's large test began, if one is under way.
fn tested_since<'a>(rule: &'a Rule, node: &'a Node, context: &Context<'a>) -> Option<Moment> {
    let pods = context.sources.attempts_on(&node.name).map(|(_, attempt)| attempt);
    let is_under_way = |attempt: &Attempt| {
        attempt.run.hides_room
            && attempt.run.node_uid == node.uid
            && matches!(attempt.run.stage, Stage::Pending(_) | Stage::Running { .. })
            && !is_unschedulable(*attempt)
            && !attempt.has_outstayed(context.now.wall)
    };
    pods.filter(is_under_way).map(|attempt| attempt.pod.created).chain(round_began(rule, node, context)).min()
}

/// A node's later attempts and later checks belong to the test that its first pod began, or two nodes would be full at
/// once. That ends when a pod comes to nothing, because such pods can follow each other for ever.
fn round_began<'a>(rule: &'a Rule, node: &'a Node, context: &Context<'a>) -> Option<Moment> {
    rule.record_on(node)?;
    let (check, result) = next_debt(rule, node, context)?;
    let open = check.open_attempt(&result, node, context.sources);
    let is_held_up = open.is_some_and(|(_, attempt)| is_unschedulable(attempt));
    if result.wasted > 0 || is_held_up || !may_start(rule, check, node, context) {
        return None;
    }
    let results = Case::all(rule, node, context).filter_map(|case| case.current());
    results.filter_map(|current| current.result.large_since).min()
}

fn is_unschedulable(attempt: Attempt) -> bool {
    matches!(attempt.run.stage, Stage::Pending(Some(Obstacle { kind: ObstacleKind::Unschedulable, .. })))
}
