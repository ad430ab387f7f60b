//! The `Ready` and `NodesReleased` conditions.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;

use super::Counts;
use crate::{
    api::{NodeFailure, RuleStatus},
    policy::{
        plan::Context,
        rule::{Rule, advice::hold_after_warning},
        text::{counted, shorten},
        time::Moment,
    },
};

const MESSAGE_BYTES: usize = 4096;
const NODES_FAILING: &str = "NodesFailing";

/// What one condition says.
#[derive(Debug)]
pub struct Answer {
    pub is_true: bool,
    pub reason: &'static str,
    pub message: String,
}

impl Answer {
    /// Whether this answer for `Ready` calls for a Warning on the rule. Failing nodes have Warnings of their own.
    pub fn calls_for_warning(&self) -> bool {
        !self.is_true && self.reason != NODES_FAILING
    }
}

fn answer(is_true: bool, reason: &'static str, message: impl Into<String>) -> Answer {
    Answer { is_true, reason, message: message.into() }
}

pub fn conditions(rule: &Rule, ready: &Answer, counts: &Counts, previous: &RuleStatus, now: Moment) -> Vec<Condition> {
    let condition = |type_: &str, answer: &Answer| {
        let status = if answer.is_true { "True" } else { "False" };
        let unchanged = previous.conditions.iter().flatten().find(|old| old.type_ == type_ && old.status == status);
        Condition {
            type_: type_.to_owned(),
            status: status.to_owned(),
            reason: answer.reason.to_owned(),
            message: shorten(&answer.message, MESSAGE_BYTES),
            observed_generation: Some(rule.generation),
            last_transition_time: unchanged.map_or(now.api_time(), |old| old.last_transition_time.clone()),
        }
    };
    vec![condition("Ready", ready), condition("NodesReleased", &release(counts))]
}

/// Whether the rule is working.
pub fn readiness(rule: &Rule, counts: &Counts, failure: Option<&NodeFailure>, context: &Context) -> Answer {
    let summary = &counts.summary;
    let spec = match &rule.spec {
        Ok(spec) => spec,
        Err(problem) => return answer(false, "InvalidSpec", format!("The rule touches no node: {problem}")),
    };
    if summary.failed > 0 {
        let example = failure.map(|failure| format!(" {}: {}", failure.node_name, failure.message));
        let message = format!("{} cannot be written.{}", counted(summary.failed, "node"), example.unwrap_or_default());
        answer(false, NODES_FAILING, message)
    } else if rule.terminating {
        answer(true, "Enforcing", "The rule is being deleted, and is releasing its nodes.")
    } else if let Some(trouble) = counts.trouble(spec, context) {
        answer(false, trouble.reason, trouble.message)
    } else if spec.dry_run {
        answer(true, "DryRun", "The rule changes no node. See dryRunResults.")
    } else if spec.suspend {
        answer(true, "Suspended", "The rule neither taints nor releases. Its holds stay.")
    } else if summary.deferred > 0 && spec.budget.is_some_and(|budget| !budget.gates_new_nodes_only()) {
        let sentences = counts.full_groups.iter().map(|(group, usage)| {
            let place = spec.describe_group(group).map(|group| format!(" for {group}")).unwrap_or_default();
            let (limit, left) = (usage.limit, counted(usage.deferred(), "node"));
            format!("The disruption budget of {limit}{place} is spent, which leaves {left} failing and untainted.")
        });
        answer(false, "DisruptionBudgetExhausted", sentences.collect::<Vec<_>>().join(" "))
    } else {
        // Most installs have no webhook, so this is where its author sees the warning.
        let warning = hold_after_warning(spec).map(|warning| format!(" {warning}.")).unwrap_or_default();
        answer(true, "Enforcing", format!("The rule selects {}.{warning}", counted(summary.matched, "node")))
    }
}

fn release(counts: &Counts) -> Answer {
    if counts.summary.held == 0 {
        return answer(true, "NoNodesHeld", "The rule holds no node.");
    }
    let blockers = counts.top_blockers().into_iter().map(|(count, name, found)| format!("{count} on {name} ({found})"));
    let blockers = blockers.collect::<Vec<_>>().join(", ");
    let separator = if blockers.is_empty() { "" } else { ": " };
    answer(false, "NodesHeld", format!("{} held{separator}{blockers}", counted(counts.summary.held, "node")))
}
