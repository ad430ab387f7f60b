//! `delete-rules`: what the chart runs before `helm uninstall`, while the controller is still there to release nodes.

use std::time::Duration;

use kube::Client;

use crate::{
    cluster::{Error, RequestError, rules},
    pacing::ProblemLog,
};

const PAUSE: Duration = Duration::from_secs(1);

/// A rule keeps its finalizer until all its nodes are released, so this ends once the rules are gone. It sets itself no
/// deadline, because its Job has one.
pub async fn run(client: &Client, names: &[String]) -> anyhow::Result<()> {
    for name in names {
        rules::delete(client, name).await?;
    }
    let (mut log, mut last_left) = (ProblemLog::default(), Vec::new());
    loop {
        match still_there(client, names).await {
            Ok(left) if left.is_empty() => break,
            Ok(left) if left != last_left => {
                tracing::info!("waiting for the controller to release the nodes of {}", left.join(", "));
                last_left = left;
            }
            Ok(_) => {}
            Err(error) if error.cause.lacks_permission() => return Err(error.into()),
            Err(error) => log.will_retry(format_args!("{error}")),
        }
        tokio::time::sleep(PAUSE).await;
    }
    tracing::info!("the rules are gone, and their nodes are released");
    Ok(())
}

/// A rule that is not being deleted has been made anew, and is not waited for. With the CRD gone, so is every rule.
async fn still_there(client: &Client, names: &[String]) -> Result<Vec<String>, Error> {
    let all = match rules::list_metadata(client).await {
        Err(error) if error.cause.is_not_served() => Vec::new(),
        listed => listed?,
    };
    let ending = all.into_iter().filter(|rule| rule.deletion_timestamp.is_some()).filter_map(|rule| rule.name);
    Ok(ending.filter(|name| names.contains(name)).collect())
}
