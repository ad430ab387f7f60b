//! `delete-rules`: what the chart runs before `helm uninstall`, while the controller is still there to release nodes.

use std::{process::ExitCode, time::Duration};

use kube::{Client, core::ObjectMeta};

use crate::{
    cluster::{Error, RequestError, rules},
    pacing::ProblemLog,
    process,
};

const PAUSE: Duration = Duration::from_secs(1);
/// At this exit code the chart's Job fails, and does not try again.
const REFUSED: u8 = 3;
/// Helm leaves an object that has this annotation, with the value `keep`.
const POLICY_KEY: &str = "helm.sh/resource-policy";

/// It deletes nothing if some other rule would be left without a controller.
pub async fn run(client: &Client, names: &[String]) -> anyhow::Result<ExitCode> {
    let all = or_none(rules::list_whole_metadata(client).await)?;
    let others = Vec::from_iter(all.into_iter().filter(would_be_left).filter_map(|rule| rule.name));
    let others = Vec::from_iter(others.into_iter().filter(|name| !names.contains(name)));
    if !others.is_empty() {
        process::note(&refusal(&others.join(" ")));
        return Ok(ExitCode::from(REFUSED));
    }
    for name in names {
        rules::delete(client, name).await?;
    }
    wait_for_deletions(client).await?;
    tracing::info!("the rules are gone, and their nodes are released");
    Ok(ExitCode::SUCCESS)
}

fn would_be_left(rule: &ObjectMeta) -> bool {
    let policy = rule.annotations.as_ref().and_then(|annotations| annotations.get(POLICY_KEY));
    rule.deletion_timestamp.is_none() && policy.is_none_or(|policy| policy != "keep")
}

fn refusal(names: &str) -> String {
    format!(
        "Nothing has been deleted. These rules are not in the release, and without a controller nothing would release \
         their nodes: {names}\n\
         Delete them, and then uninstall again:\n  \
         kubectl delete nodereadinessrules {names}\n\
         Or, if another controller will take them over, mark them to be kept with their taints:\n  \
         kubectl annotate --overwrite nodereadinessrules {names} {POLICY_KEY}=keep"
    )
}

/// A rule keeps its finalizer until all its nodes are released, so this waits for each one that is being deleted, whoever
/// has deleted it. It sets itself no deadline, because its Job has one.
async fn wait_for_deletions(client: &Client) -> Result<(), Error> {
    let (mut log, mut last_left) = (ProblemLog::default(), Vec::new());
    loop {
        match being_deleted(client).await {
            Ok(left) if left.is_empty() => return Ok(()),
            Ok(left) if left != last_left => {
                tracing::info!("waiting for the controller to release the nodes of {}", left.join(", "));
                last_left = left;
            }
            Ok(_) => {}
            Err(error) if error.cause.lacks_permission() => return Err(error),
            Err(error) => log.will_retry(format_args!("{error}")),
        }
        tokio::time::sleep(PAUSE).await;
    }
}

async fn being_deleted(client: &Client) -> Result<Vec<String>, Error> {
    let all = or_none(rules::list_metadata(client).await)?;
    Ok(all.into_iter().filter(|rule| rule.deletion_timestamp.is_some()).filter_map(|rule| rule.name).collect())
}

/// With the CRD gone, so is every rule.
fn or_none(listed: Result<Vec<ObjectMeta>, Error>) -> Result<Vec<ObjectMeta>, Error> {
    match listed {
        Err(error) if error.cause.is_not_served() => Ok(Vec::new()),
        listed => listed,
    }
}
