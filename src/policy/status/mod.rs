//! A rule's status, derived from the fleet.

mod conditions;
mod lists;

pub use conditions::readiness;

use super::{
    Context,
    counts::{Counts, NodeState},
    rule::Rule,
};
use crate::api::{DryRunResults, RuleStatus, Summary};

/// `members` is the whole fleet in name order. Times that say "since" are carried over from `previous`.
pub fn status<'a>(
    rule: &'a Rule,
    members: impl Iterator<Item = NodeState<'a>> + Clone,
    previous: &RuleStatus,
    node_limit: usize,
    context: &Context<'a>,
) -> RuleStatus {
    let counts = Counts::take(rule, members.clone(), context);
    let lists = lists::Lists::make(rule, members, counts.summary.matched, previous, node_limit, context);
    let dry_run = rule.valid().is_some_and(|spec| spec.dry_run);
    RuleStatus {
        observed_generation: Some(rule.generation),
        // Upstream's entries count as evidence only in a status with no summary.
        summary: (!lists.carries_evidence).then_some(Summary { omitted: lists.omitted, ..counts.summary }),
        conditions: Some(conditions::conditions(rule, &counts, lists.failed.first(), previous, context)),
        applied_nodes: unless_empty(lists.applied),
        node_evaluations: unless_empty(lists.evaluations),
        failed_nodes: unless_empty(lists.failed),
        dry_run_results: dry_run.then(|| dry_run_results(&counts)),
    }
}

fn unless_empty<T>(list: Vec<T>) -> Option<Vec<T>> {
    (!list.is_empty()).then_some(list)
}

/// The wording, "1 taints" included, is upstream's: scripts match on it.
pub fn dry_run_results(counts: &Counts) -> DryRunResults {
    let parts = [
        (counts.to_add, format!("would add {} taints", counts.to_add)),
        (counts.to_remove, format!("would remove {} taints", counts.to_remove)),
        (counts.lacking, format!("{} nodes have missing conditions", counts.lacking)),
    ];
    let parts: Vec<_> = parts.into_iter().filter(|(count, _)| *count > 0).map(|(_, text)| text).collect();
    DryRunResults {
        affected_nodes: counts.summary.matched,
        taints_to_add: counts.to_add,
        taints_to_remove: counts.to_remove,
        risky_operations: counts.lacking,
        summary: if parts.is_empty() { "No changes needed".to_owned() } else { parts.join(", ") },
    }
}
