//! What `explain` says of `timeoutAction: Condition` and `Replace`, for a node that has timed out.

use kube::Client;

use crate::{
    api::{TIMED_OUT_CONDITION, TimeoutAction},
    cluster::nodes,
    plugin::facts::Facts,
    policy::{
        condemn::{
            Action, Spared,
            breaker::Breaker,
            fault::{Fault, patience},
        },
        node::Node,
        plan::{Context, timeout::has_timed_out},
        rule::Rule,
        time::brief,
    },
};

/// What the rule's action does to the node, or why it does nothing.
pub async fn action(client: &Client, rule: &Rule, node: &Node, facts: &Facts, context: &Context<'_>) -> Option<String> {
    let spec = rule.valid().filter(|spec| spec.condemns_on_timeout() && has_timed_out(rule, node, context))?;
    let sets_condition = format!("The rule sets the condition {TIMED_OUT_CONDITION}");
    Some(match outlook(client, rule, node, facts, context).await {
        Ok((Action::Delete(_), when)) => {
            format!("The controller deletes the Node {when}, so that Karpenter replaces it.")
        }
        Ok((Action::SetCondition, when)) => format!("{sets_condition} {when}."),
        Err(Spared::AlreadyHasCondition) => format!("{sets_condition}, on which a repair tool may act."),
        Err(Spared::AlreadyDeleted) => "The Node is being deleted.".to_owned(),
        Err(why) if spec.on_timeout == TimeoutAction::Replace => format!("The node is not replaced, because {why}."),
        Err(why) => format!("The node does not get the condition {TIMED_OUT_CONDITION}, because {why}."),
    })
}

/// The action, and when it is taken. Only the controller knows for how long the node's fault has lasted so far.
async fn outlook(
    client: &Client,
    rule: &Rule,
    node: &Node,
    facts: &Facts,
    context: &Context<'_>,
) -> Result<(Action, String), Spared> {
    let action = Action::of(rule, node)?;
    let mut when = match (Fault::of(rule, node, context).map_err(Spared::Excused)?, patience(rule, node, context)) {
        (Fault::FailedCheck, _) | (_, None) => "now".to_owned(),
        (_, Some(patience)) => format!("once its own fault has lasted for {} with no break", brief(patience)),
    };
    if let Action::Delete(_) = action {
        match nodes::workload_on(client, &node.name).await {
            Ok(Some(pod)) => return Err(Spared::HasWork(pod)),
            Ok(None) => {}
            Err(error) => when += &format!(" (unless it has pods, and you {error})"),
        }
    }
    let breaker = Breaker::as_stored(facts.status_of(rule).and_then(|status| status.replacements.as_ref()));
    breaker.paused_until(node, context.now.wall).map_or(Ok((action, when)), |until| Err(Spared::PausedUntil(until)))
}
