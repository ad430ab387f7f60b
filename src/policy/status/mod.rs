//! A rule's status, derived from the fleet.

mod conditions;
mod lists;

pub use conditions::readiness;

use super::{
    World,
    census::{Census, Member},
    rule::Rule,
};
use crate::api::{DryRunResults, RuleStatus, Summary};

/// `members` is the whole fleet in name order. Times that say "since" are carried over from `previous`.
pub fn status<'a>(
    rule: &'a Rule,
    members: impl Iterator<Item = Member<'a>> + Clone,
    previous: &RuleStatus,
    node_limit: usize,
    world: &World<'a>,
) -> RuleStatus {
    let census = Census::take(rule, members.clone(), world);
    let lists = lists::Lists::make(rule, members, census.summary.matched, previous, node_limit, world);
    let dry_run = rule.valid().is_some_and(|terms| terms.dry_run);
    RuleStatus {
        observed_generation: Some(rule.generation),
        // Upstream's entries count as evidence only in a status with no summary.
        summary: (!lists.carries_evidence).then_some(Summary { omitted: lists.omitted, ..census.summary }),
        conditions: Some(conditions::conditions(rule, &census, lists.failed.first(), previous, world)),
        applied_nodes: unless_empty(lists.applied),
        node_evaluations: unless_empty(lists.evaluations),
        failed_nodes: unless_empty(lists.failed),
        dry_run_results: dry_run.then(|| dry_run_results(&census)),
    }
}

fn unless_empty<T>(list: Vec<T>) -> Option<Vec<T>> {
    (!list.is_empty()).then_some(list)
}

/// The wording, "1 taints" included, is upstream's: scripts match on it.
pub fn dry_run_results(census: &Census) -> DryRunResults {
    let parts = [
        (census.to_add, format!("would add {} taints", census.to_add)),
        (census.to_remove, format!("would remove {} taints", census.to_remove)),
        (census.lacking, format!("{} nodes have missing conditions", census.lacking)),
    ];
    let parts: Vec<_> = parts.into_iter().filter(|(count, _)| *count > 0).map(|(_, text)| text).collect();
    DryRunResults {
        affected_nodes: census.summary.matched,
        taints_to_add: census.to_add,
        taints_to_remove: census.to_remove,
        risky_operations: census.lacking,
        summary: if parts.is_empty() { "No changes needed".to_owned() } else { parts.join(", ") },
    }
}
