//! The `Ready` and `NodesReleased` conditions.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;

use crate::{
    api::{NodeFailure, RuleStatus},
    policy::{
        World, agent,
        census::Census,
        rule::Rule,
        text::{counted, shorten},
    },
};

const MESSAGE_BYTES: usize = 4096;

pub struct Answer {
    pub holds: bool,
    pub reason: &'static str,
    pub message: String,
}

fn answer(holds: bool, reason: &'static str, message: impl Into<String>) -> Answer {
    Answer { holds, reason, message: message.into() }
}

pub fn conditions(
    rule: &Rule,
    census: &Census,
    failure: Option<&NodeFailure>,
    previous: &RuleStatus,
    world: &World,
) -> Vec<Condition> {
    let condition = |type_: &str, answer: Answer| {
        let status = if answer.holds { "True" } else { "False" };
        let unchanged = previous.conditions.iter().flatten().find(|old| old.type_ == type_ && old.status == status);
        Condition {
            type_: type_.to_owned(),
            status: status.to_owned(),
            reason: answer.reason.to_owned(),
            message: shorten(&answer.message, MESSAGE_BYTES),
            observed_generation: Some(rule.generation),
            last_transition_time: unchanged.map_or(world.now.api_time(), |old| old.last_transition_time.clone()),
        }
    };
    vec![condition("Ready", readiness(rule, census, failure, world)), condition("NodesReleased", release(census))]
}

/// Whether the rule is working.
pub fn readiness(rule: &Rule, census: &Census, failure: Option<&NodeFailure>, world: &World) -> Answer {
    let summary = &census.summary;
    let terms = match &rule.terms {
        Ok(terms) => terms,
        Err(problem) => return answer(false, "InvalidSpec", format!("The rule touches no node: {problem}")),
    };
    if summary.failed > 0 {
        let example = failure.map(|failure| format!(" {}: {}", failure.node_name, failure.message));
        let message = format!("{} cannot be written.{}", counted(summary.failed, "node"), example.unwrap_or_default());
        answer(false, "NodesFailing", message)
    } else if rule.terminating {
        answer(true, "Enforcing", "The rule is being deleted, and is releasing its nodes.")
    } else if let Some((reason, message)) = agent::trouble(terms, world.agents) {
        answer(false, reason, message)
    } else if terms.dry_run {
        answer(true, "DryRun", "The rule changes no node. See dryRunResults.")
    } else if terms.suspend {
        answer(true, "Suspended", "The rule neither taints nor releases. Its holds stay.")
    } else if let Some(budget) = terms.budget.filter(|budget| summary.deferred > 0 && !budget.gates_new_nodes_only()) {
        let message = format!(
            "The disruption budget of {} is spent, which leaves {} failing and untainted.",
            budget.limit(summary.matched),
            counted(summary.deferred, "node")
        );
        answer(false, "DisruptionBudgetExhausted", message)
    } else {
        answer(true, "Enforcing", format!("The rule selects {}.", counted(summary.matched, "node")))
    }
}

fn release(census: &Census) -> Answer {
    if census.summary.held == 0 {
        return answer(true, "NoNodesHeld", "The rule holds no node.");
    }
    let blockers = census.top_blockers().into_iter().map(|(count, name, found)| format!("{count} on {name} ({found})"));
    let blockers = blockers.collect::<Vec<_>>().join(", ");
    let separator = if blockers.is_empty() { "" } else { ": " };
    answer(false, "NodesHeld", format!("{} held{separator}{blockers}", counted(census.summary.held, "node")))
}
