//! The `Ready` and `NodesReleased` conditions.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;

use super::Counts;
use crate::{
    api::{NodeFailure, RuleStatus, TimeoutAction},
    policy::{
        condemn::breaker::{Breaker, Pause},
        plan::Context,
        rule::{Budget, Rule, ValidSpec, advice::hold_after_warning},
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

    /// The condition keeps the `lastTransitionTime` of the stored one, unless its status changes.
    pub fn as_condition(&self, type_: &str, stored: &[Condition], now: Moment) -> Condition {
        let status = if self.is_true { "True" } else { "False" };
        let unchanged = stored.iter().find(|old| old.type_ == type_ && old.status == status);
        Condition {
            type_: type_.to_owned(),
            status: status.to_owned(),
            reason: self.reason.to_owned(),
            message: self.message.clone(),
            observed_generation: None,
            last_transition_time: unchanged.map_or(now.api_time(), |old| old.last_transition_time.clone()),
        }
    }
}

fn answer(is_true: bool, reason: &'static str, message: impl Into<String>) -> Answer {
    Answer { is_true, reason, message: message.into() }
}

pub fn conditions(rule: &Rule, ready: &Answer, counts: &Counts, previous: &RuleStatus, now: Moment) -> Vec<Condition> {
    let condition = |type_: &str, answer: &Answer| Condition {
        message: shorten(&answer.message, MESSAGE_BYTES),
        observed_generation: Some(rule.generation),
        ..answer.as_condition(type_, previous.conditions.as_deref().unwrap_or_default(), now)
    };
    vec![condition("Ready", ready), condition("NodesReleased", &release(counts))]
}

/// Whether the rule is working.
pub fn readiness(rule: &Rule, counts: &Counts, failure: Option<&NodeFailure>, context: &Context) -> Answer {
    let spec = match &rule.spec {
        Ok(spec) => spec,
        Err(problem) => return answer(false, problem.reason, format!("The rule touches no node: {problem}")),
    };
    let mut ready = readiness_of_valid((rule, spec), counts, failure, context);
    ready.message.extend(context.notes(spec).map(|note| format!(" {note}")));
    ready
}

fn readiness_of_valid(
    (rule, spec): (&Rule, &ValidSpec),
    counts: &Counts,
    failure: Option<&NodeFailure>,
    context: &Context,
) -> Answer {
    let summary = &counts.summary;
    if summary.failed > 0 {
        let example = failure.map(|failure| format!(" {}: {}", failure.node_name, failure.message));
        let message = format!("{} cannot be written.{}", counted(summary.failed, "node"), example.unwrap_or_default());
        answer(false, NODES_FAILING, message)
    } else if rule.terminating {
        answer(true, "Enforcing", "The rule is being deleted, and is releasing its nodes.")
    } else if let Some(until) = spec.bypass_until
        && spec.bypassed_for(context.now.wall).is_some()
    {
        let (until, failing) = (until.timestamp(), summary.matched - summary.passing);
        let trouble = counts.trouble(rule, context).map(|trouble| format!(" After that: {}", trouble.message));
        let message = format!(
            "The rule holds no node until {until}. It selects {}, and {failing} of them fail.{}",
            counted(summary.matched, "node"),
            trouble.unwrap_or_default()
        );
        answer(true, "Bypassed", message)
    } else if let Some(trouble) = counts.trouble(rule, context) {
        answer(false, trouble.reason, trouble.message)
    } else if spec.dry_run {
        answer(true, "DryRun", "The rule changes no node. See dryRunResults.")
    } else if spec.suspend {
        answer(true, "Suspended", "The rule neither taints nor releases. Its holds stay.")
    } else if !counts.full_groups.is_empty() && spec.budget.is_some_and(|budget| !budget.gates_new_nodes_only()) {
        let sentences = counts.full_groups.iter().map(|(group, usage)| {
            let place = spec.describe_group(group).map(|group| format!(" for {group}")).unwrap_or_default();
            let (limit, left) = (usage.limit, counted(usage.deferred(), "node"));
            format!("The disruption budget of {limit}{place} is spent, which leaves {left} failing and untainted.")
        });
        answer(false, "DisruptionBudgetExhausted", Vec::from_iter(sentences.chain(about_default(spec))).join(" "))
    } else {
        // Most installs have no webhook, so this is where its author sees the warning.
        let warning = hold_after_warning(spec).map(|warning| format!(" {warning}.")).unwrap_or_default();
        answer(true, "Enforcing", format!("The rule selects {}.{warning}", counted(summary.matched, "node")))
    }
}

fn about_default(spec: &ValidSpec) -> Option<String> {
    let Budget::Default { percent, at_least } = spec.budget? else { return None };
    Some(format!(
        "That is the default budget, which is {percent}% of the selected nodes but at least {at_least}. To raise it, \
         set disruptionBudget, where 100% means no limit."
    ))
}

/// Whether it is too early to say that the rule is Ready. That is so while its own sources are first loaded. A rule
/// that was not Ready also waits for any source that is not current, because its trouble may lie with another rule's.
pub fn awaits_sources(rule: &Rule, previous: &RuleStatus, context: &Context) -> bool {
    let Some(spec) = rule
        .valid()
        .filter(|spec| !rule.terminating && (spec.sources().next().is_some() || context.awaits_inquiry(rule)))
    else {
        return false;
    };
    let was_not_ready = previous.conditions.iter().flatten().any(|old| old.type_ == "Ready" && old.status == "False");
    let is_bypassed = spec.bypassed_for(context.now.wall).is_some();
    let is_loading =
        spec.sources().any(|source| context.sources.get(&source).is_none()) || context.awaits_inquiry(rule);
    let some_are_awaited = || context.rules.sources().iter().any(|source| !context.sources.is_current(source));
    !is_bypassed && (is_loading || (was_not_ready && some_are_awaited()))
}

pub fn sources_loading() -> Answer {
    let message = "DaemonSets, pods, ResourceSlices or CSINodes are still being loaded, so it is not known whether the rule works.";
    answer(false, "SourcesLoading", message)
}

pub fn replacements_paused(rule: &Rule, status: &RuleStatus) -> Option<Answer> {
    let breaker = Breaker::as_stored(status.replacements.as_ref());
    let Pause { count, until, kind } = breaker.pause()?;
    let (done, does) = match rule.valid()?.on_timeout {
        TimeoutAction::Replace => ("been replaced", "replaces"),
        _ => ("got the condition", "gives that to"),
    };
    let (of_kind, such) = kind.map(|kind| (format!(" of one kind ({})", kind.describe()), " such")).unwrap_or_default();
    let message = format!(
        "{}{of_kind} have {done} with no{such} new node passing, so the fault may lie with the pool or the rule. Until \
         one passes, the rule {does} one{such} node an hour, and the next not before {}.",
        counted(count, "node"),
        until.timestamp()
    );
    Some(answer(false, "ReplacementsPaused", message))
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
