//! Waiting for the CRD and the permissions. Helm installs no new CRD at an upgrade, and a swap of the image changes no role.

use std::time::Duration;

use kube::Client;

use crate::{
    api::GROUP,
    cluster::{Error, RequestError, evaluations, rights},
};

const ASK_AGAIN: Duration = Duration::from_secs(5);
const RESOURCE: &str = "nodereadinessevaluations";
/// Each verb with its subresource. The right to patch the object itself is left out, because upstream's role lacks it.
const NEEDED: [(&str, Option<&str>); 5] =
    [("list", None), ("watch", None), ("get", None), ("create", None), ("patch", Some("status"))];

/// Logs what is missing, once for each thing.
pub async fn wait_until_granted(client: &Client) {
    let mut logged = None;
    loop {
        match what_is_missing(client).await {
            Ok(None) => break,
            Ok(Some(missing)) if logged.as_ref() != Some(&missing) => {
                tracing::warn!("NodeReadinessEvaluations are not kept, because {missing}. Rules are enforced as usual");
                logged = Some(missing);
            }
            Ok(Some(_)) => {}
            // The watches of nodes and rules report an outage.
            Err(error) => tracing::debug!("{error}"),
        }
        tokio::time::sleep(ASK_AGAIN).await;
    }
    tracing::info!("keeping a NodeReadinessEvaluation for each node");
}

async fn what_is_missing(client: &Client) -> Result<Option<String>, Error> {
    match evaluations::probe(client).await {
        Err(error) if error.cause.is_not_served() => {
            return Ok(Some("their CRD is not installed. Run `kubectl apply -f crds`".to_owned()));
        }
        Err(error) if !error.cause.lacks_permission() => return Err(error),
        _ => {}
    }
    for (verb, subresource) in NEEDED {
        if !rights::has(client, verb, GROUP, RESOURCE, subresource).await? {
            let part = subresource.map(|part| format!("/{part}")).unwrap_or_default();
            return Ok(Some(format!("the controller may not {verb} {RESOURCE}{part}. The roles are in config/rbac")));
        }
    }
    Ok(None)
}
