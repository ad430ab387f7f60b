//! Which pods of checks are of no more use. None is deleted while it has an outcome that the Node does not show yet.

use std::collections::BTreeSet;

use super::{Order, Step, tries::pause_left};
use crate::policy::{
    node::{
        Disposal, Node,
        check_result::{CheckResult, CheckState},
    },
    plan::{Context, checks::Case},
    requirements::{
        check_pod::Attempt,
        pod_outcome::{OutcomeKind, Stage},
    },
    rule::{Check, Rule},
    text::Text,
};

/// The check that a pod was made for, as the first rule that is staying has it.
fn check_of<'a>(attempt: Attempt, context: &Context<'a>) -> Option<(&'a Rule, &'a Check)> {
    let staying = context.rules.iter().filter(|rule| !rule.terminating);
    let mut checks = staying.flat_map(|rule| rule.checks().iter().map(move |check| (rule, check)));
    // A pod from before pods named their check's key can be told only by its own rule.
    let can_tell = |rule: &Rule| attempt.run.check_key.is_some() || attempt.run.rule_uid.as_ref() == Some(&rule.uid);
    checks.find(|(rule, check)| can_tell(rule) && check.has_made(attempt))
}

/// A rule looks after the pods that it has made. If it is deleted, they pass to another rule that has their check.
pub(super) fn looks_after(rule: &Rule, attempt: Attempt, context: &Context) -> bool {
    let maker = attempt.run.rule_uid.as_ref().and_then(|uid| context.rules.by_uid(uid));
    let heir = || check_of(attempt, context).map(|(heir, _)| heir);
    maker.filter(|maker| !maker.terminating).or_else(heir).or(maker).is_some_and(|keeper| keeper.uid == rule.uid)
}

/// The pods that the rule looks after, each with its namespace and the name of its node.
pub(super) fn pods_of<'a>(
    rule: &'a Rule,
    context: &Context<'a>,
) -> impl Iterator<Item = (&'a Text, &'a Text, Attempt<'a>)> + use<'a> {
    let context = *context;
    let current = context.sources.check_pods().filter(move |(source, ..)| context.sources.is_known(source));
    let all = current.flat_map(|(_, namespace, pods)| {
        pods.iter().filter_map(move |(node, pod)| Some((namespace, node, Attempt::of(pod)?)))
    });
    all.filter(move |(.., attempt)| looks_after(rule, *attempt, &context))
}

pub(super) fn deletions<'a>(
    rule: &'a Rule,
    withdrawn: &BTreeSet<Text>,
    find: impl Fn(&Text) -> Option<&'a Node>,
    context: &Context<'a>,
) -> Vec<Order> {
    let orders = pods_of(rule, context).filter_map(|(namespace, node_name, attempt)| {
        let node = find(node_name);
        let is_kept = match node.filter(|node| node.uid == attempt.run.node_uid) {
            _ if matches!(attempt.run.stage, Stage::Deleting(_)) => true,
            // Karpenter would wait for ever to drain a pod that asks not to be disrupted.
            Some(node) if node.disposal == Disposal::UnderWay && attempt.run.is_alive => false,
            Some(node) if !rule.terminating && !withdrawn.contains(&attempt.pod.name) => {
                is_of_use(rule, attempt, node, context)
            }
            _ => false,
        };
        (!is_kept).then(|| Order {
            node_name: node_name.clone(),
            node: node.cloned(),
            namespace: namespace.clone(),
            pod: attempt.pod.name.clone(),
            step: Step::Delete(attempt.run.uid.clone()),
        })
    });
    // In a fixed order, the same pods always lead to the same list of orders.
    let mut orders = Vec::from_iter(orders);
    orders.sort_by(|one, other| one.pod.cmp(&other.pod));
    orders
}

fn is_of_use(rule: &Rule, attempt: Attempt, node: &Node, context: &Context) -> bool {
    let has_failed = matches!(&attempt.run.stage, Stage::Ended(outcome) if outcome.kind == OutcomeKind::Failed);
    let Some((_, check)) = check_of(attempt, context) else {
        // The log of a failure stays, unless the rule now has another check whose pods could need the name.
        let has_namesake =
            rule.checks().iter().any(|check| attempt.name_parts().is_some_and(|(name, ..)| name == &*check.name));
        return rule.valid().is_none() || (has_failed && !has_namesake);
    };
    let case = Case { check, node, context: *context };
    match (case.current(), case.stored()) {
        (None, _) => has_failed,
        (Some(current), _) if attempt.is_open_in(&current.result) => {
            matches!(attempt.run.stage, Stage::Ended(_)) || case.rules().any(|(rule, _)| rule.record_on(node).is_some())
        }
        (Some(current), Some(stored)) if *current.result == *stored => is_worth_reading(attempt, stored, context),
        // The result is about to be written, and until then the pod may be all that shows it.
        (Some(_), _) => true,
    }
}

/// Whether to keep a pod whose outcome is stored, for the sake of its log.
fn is_worth_reading(attempt: Attempt, result: &CheckResult, context: &Context) -> bool {
    if !result.spent.contains(&attempt.pod.name) {
        // A pod that came to nothing stays until the next is due.
        let is_last =
            attempt.name_parts().is_some_and(|(_, series, number)| (series, number) == (result.series, result.pods));
        return result.state == CheckState::Owed
            && is_last
            && !attempt.run.is_alive
            && !pause_left(result, context.now).is_zero();
    }
    match attempt.run.stage {
        // A sidecar that runs on would keep the devices from the next attempt. But a kubelet reports the end of the test
        // a moment before the end of its pod, so the pod gets until then.
        Stage::Ended(_) => {
            !attempt.run.is_alive || result.state == CheckState::Failed || !pause_left(result, context.now).is_zero()
        }
        Stage::Running { .. } => attempt.has_outstayed(context.now.wall),
        Stage::Pending(_) | Stage::Deleting(_) => false,
    }
}
