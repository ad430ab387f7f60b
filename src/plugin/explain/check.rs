//! What `explain` says of one check on a node. All of it is about that node's own result and its own pod.

use k8s_openapi::api::core::v1::{Pod, PodTemplate};
use kube::Client;
use serde::Deserialize;

use crate::{
    cluster::nodes,
    plugin::requests::{get_plain, list_nodes},
    policy::{
        launches::node_pools::{LargeTests, hides_room},
        node::{Placement, check_result::CheckState, claims::Claims},
        plan::checks::Case,
        requirements::{
            check_pod::Attempt,
            pod_outcome::{ObstacleKind, Stage},
        },
        rule::Rule,
    },
};

/// Why the node's check does not start, if that is to keep Karpenter from buying node after node.
pub async fn wait_for_pool(client: &Client, rule: &Rule, Case { check, node, context }: Case<'_>) -> Option<String> {
    let pool = node.node_pool()?;
    if check.attempts_on(node, context.sources).any(|attempt| attempt.run.is_alive) {
        return None;
    }
    // Not everyone may read the template. Its check is then taken to be as large as the one that is running.
    let template = get_plain::<PodTemplate>(client, &check.namespace, &check.template).await.ok().flatten();
    let claims = template.and_then(|template| Claims::deserialize(template.pointer("/template/spec")?).ok());
    if claims.is_some_and(|claims| !hides_room(&claims, node)) {
        return None;
    }
    let nodes = list_nodes(client).await.ok()?;
    let ahead = LargeTests::among(nodes.iter(), rule, &context).ahead_of(node)?;
    Some(format!(
        "It waits for the check on {}, which began in NodePool {pool} before this node was created. Karpenter takes a \
         node for full while such a large check runs, and would otherwise buy node after node.",
        ahead.name
    ))
}

/// More about the result.
pub async fn details(client: &Client, case: Case<'_>) -> Option<String> {
    let Some(current) = case.current() else {
        return Some("The node was in service before this check applied to it.".to_owned());
    };
    let (check, result) = (case.check, &*current.result);
    match result.state {
        CheckState::Passed => result.last.as_ref()?.message.as_deref().map(str::to_owned),
        CheckState::Failed => Some(check.describe_last_pod(result)),
        CheckState::Owed => {
            let open = check.open_attempt(result, case.node, case.context.sources);
            let now = match open {
                Some((_, attempt)) => Some(about_pod(client, case, attempt).await),
                None => None,
            };
            let sentences = Vec::from_iter(check.describe_progress(result).into_iter().chain(now));
            (!sentences.is_empty()).then(|| sentences.join(" "))
        }
    }
}

/// Commands for the node, each after what it is for.
pub fn commands(case @ Case { check, node, context }: Case) -> Vec<(&'static str, String)> {
    let recheck = format!("kubectl readiness recheck {}", node.name);
    match case.current() {
        None => vec![("To test the node", recheck)],
        Some(current) if current.result.state == CheckState::Failed => {
            let is_there = |pod: &&_| check.attempts_on(node, context.sources).any(|attempt| attempt.pod.name == **pod);
            let logs =
                current.result.spent.iter().rfind(is_there).map(|pod| {
                    ("To read the log", format!("kubectl logs -n {} {pod} --all-containers", check.namespace))
                });
            logs.into_iter().chain([("To try again", recheck)]).collect()
        }
        Some(_) => Vec::new(),
    }
}

async fn about_pod(client: &Client, case: Case<'_>, attempt: Attempt<'_>) -> String {
    let describe = format!("kubectl describe pod -n {} {}", case.check.namespace, attempt.pod.name);
    let Stage::Pending(Some(obstacle)) = &attempt.run.stage else { return describe };
    let in_its_way = match obstacle.kind {
        ObstacleKind::Unschedulable => what_it_waits_for(client, case, attempt).await,
        ObstacleKind::CannotStart | ObstacleKind::Other => None,
    };
    format!("{}{}. {describe}", in_its_way.unwrap_or_default(), obstacle.words.trim_end_matches('.'))
}

/// The scheduler's message is about all nodes, and names no taint and no pod. If a read fails, it is all that is shown.
async fn what_it_waits_for(
    client: &Client,
    Case { check, node, context }: Case<'_>,
    attempt: Attempt<'_>,
) -> Option<String> {
    let pod = get_plain::<Pod>(client, &check.namespace, &attempt.pod.name).await.ok()??;
    let placement = Placement::deserialize(pod.get("spec")?).ok()?;
    if let Some(need) = placement.unmet_need(node) {
        return Some(format!("Its pod needs {need}. "));
    }
    if let Some(taint) = node.taints.iter().find(|taint| placement.is_kept_off_by(taint)) {
        return Some(format!("Its pod does not tolerate the taint {taint}, and waits for that to go. "));
    }
    let of_checks = context.sources.attempts_on(&node.name).find(|(_, other)| other.takes_room());
    let of_checks = of_checks.map(|(namespace, other)| format!("{namespace}/{}", other.pod.name));
    let work = nodes::workload_on(client, &node.name).await.ok().flatten().or(of_checks)?;
    Some(format!("Its pod waits for the node's work to end, such as the pod {work}. "))
}
