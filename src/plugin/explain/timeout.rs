//! What `explain` says of `timeoutAction: Condition` and `Replace`, for a node that has timed out.

use kube::Client;

use crate::{
    api::{TIMED_OUT_CONDITION, TimeoutAction},
    cluster::nodes,
    plugin::facts::Facts,
    policy::{
        node::Node,
        plan::{Context, blame, replacement, timeout::has_timed_out, timeout_condition},
        rule::Rule,
        status::breaker,
    },
};

/// What the rule's action does to the node, or why it does nothing.
pub async fn action(client: &Client, rule: &Rule, node: &Node, facts: &Facts, context: &Context<'_>) -> Option<String> {
    let spec = rule.valid().filter(|spec| spec.condemns_on_timeout() && has_timed_out(rule, node, context))?;
    if spec.on_timeout == TimeoutAction::Condition {
        return Some(match blame::excuse(rule, node, context).filter(|_| timeout_condition::on(node).is_none()) {
            Some(excuse) => {
                format!("The node does not get the condition {TIMED_OUT_CONDITION}, because {}.", excuse.describe())
            }
            None => format!("The rule sets the condition {TIMED_OUT_CONDITION}, on which a repair tool may act."),
        });
    }
    let counted = facts.status_of(rule).and_then(|status| status.replacements.as_ref());
    let why_not = if let Some(reprieve) = replacement::reprieve((rule, spec), node, context) {
        reprieve.describe().to_owned()
    } else {
        match (nodes::workload_on(client, &node.name).await, counted.and_then(breaker::paused_until)) {
            (Ok(Some(pod)), _) => format!("the pod {pod} is on it"),
            (_, Some(until)) if !breaker::allows(node, counted, context.now.wall) => {
                format!("replacements are paused until {}, or until a new node passes", until.timestamp())
            }
            (Ok(None), _) => {
                return Some("The controller deletes the Node now, so that Karpenter replaces it.".to_owned());
            }
            (Err(error), _) => {
                return Some(format!("The controller deletes the Node unless it has pods, and you {error}."));
            }
        }
    };
    Some(format!("The node is not replaced, because {why_not}."))
}
