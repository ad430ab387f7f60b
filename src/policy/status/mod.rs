//! A rule's status, derived from where each node stands with the rule.

mod conditions;
mod counts;
mod deadlock;
mod lists;
mod standing;
mod tally;

pub use conditions::{Answer, awaits_sources, readiness};
pub use counts::{Counts, oldest_hold, other_effect, our_taints, unowned_taints};
pub use deadlock::{Circles, deadlock};
use lists::Lists;
pub use lists::condition_results;
pub use standing::{Failure, NodeState, Standing};
pub use tally::Tally;

use super::{plan::Context, rule::Rule, text::Text};
use crate::api::{DryRunResults, RuleStatus, Summary};

/// The rule's status, and the answer that its `Ready` condition gives.
///
/// `find` looks a node up by name. The breaker's counts, the history and the times that say "since" are carried over from
/// `previous`.
pub fn status<'a>(
    rule: &Rule,
    tally: &Tally,
    find: impl Fn(&Text) -> Option<NodeState<'a>>,
    previous: &RuleStatus,
    node_limit: usize,
    context: &Context,
) -> (RuleStatus, Answer) {
    let counts = Counts::of(rule, tally);
    let lists = Lists::make(rule, tally, find, previous, node_limit, context);
    let ready = match readiness(rule, &counts, lists.failed.first(), context) {
        ready if ready.is_true && awaits_sources(rule, previous, context) => conditions::sources_loading(),
        ready if ready.reason == "Enforcing" && !rule.terminating => {
            conditions::replacements_paused(rule, previous).unwrap_or(ready)
        }
        ready => ready,
    };
    let summary = Summary { omitted: lists.omitted, ..counts.summary };
    let status = RuleStatus {
        observed_generation: Some(rule.generation),
        summary: Some(summary),
        conditions: Some(conditions::conditions(rule, &ready, &counts, previous, context.now.wall)),
        applied_nodes: unless_empty(lists.applied),
        node_evaluations: unless_empty(lists.evaluations),
        failed_nodes: unless_empty(lists.failed),
        dry_run_results: rule.valid().filter(|spec| spec.dry_run).map(|_| dry_run_results(&counts)),
        replacements: previous.replacements.clone(),
        history: previous.history.clone(),
    };
    (status, ready)
}

fn unless_empty<T>(list: Vec<T>) -> Option<Vec<T>> {
    (!list.is_empty()).then_some(list)
}

/// The wording is upstream's, even in "1 taints", because scripts match on it.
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
