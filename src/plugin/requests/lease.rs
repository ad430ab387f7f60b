//! Finding the controller's Lease, in whatever namespace it is.

use std::time::{Duration, Instant};

use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
use kube::{Api, Client, api::ListParams};
use tokio::time::sleep;

use crate::{
    LEASE_NAME,
    cluster::{
        self, Error, cannot,
        lease::{LEASE_SECONDS, RETRY_PERIOD},
        list::list,
        optional,
    },
};

/// The controller's Lease in this namespace, or those in every namespace, each with its namespace.
pub async fn find(client: &Client, namespace: Option<&str>) -> Result<Vec<(String, LeaseSpec)>, Error> {
    let by_name = ListParams::default().fields(&format!("metadata.name={LEASE_NAME}"));
    let leases = match namespace {
        Some(namespace) => {
            optional(Api::namespaced(client.clone(), namespace).get(LEASE_NAME).await).map(Vec::from_iter)
        }
        None => list(&Api::<Lease>::all(client.clone()), by_name, |lease| lease).await,
    };
    let leases = leases.map_err(cannot("check for a running controller"))?.into_iter();
    Ok(leases.filter_map(|lease| lease.metadata.namespace.zip(lease.spec)).collect())
}

/// The namespace in which some controller is renewing the Lease. Only a change proves that, so a Lease with a holder
/// is watched for two renewals, or until it expires by the clock if that is later. `announce` is told how long.
pub async fn renewed_in(client: &Client, announce: impl FnOnce(Duration)) -> Result<Option<String>, Error> {
    let held = async || {
        let specs = find(client, None).await?.into_iter();
        let is_held = |spec: &LeaseSpec| spec.holder_identity.as_ref().is_some_and(|holder| !holder.is_empty());
        Ok::<Vec<_>, Error>(specs.filter(|(_, spec)| is_held(spec)).collect())
    };
    let (first, began) = (held().await?, Instant::now());
    let age = |spec: &LeaseSpec| {
        spec.renew_time.as_ref().map_or(Duration::MAX, |time| cluster::now().wall.since(time.0.into()))
    };
    let Some(youngest) = first.iter().map(|(_, spec)| age(spec)).min() else { return Ok(None) };
    let duration = Duration::from_secs(LEASE_SECONDS.unsigned_abs().into());
    let wait = duration.saturating_sub(youngest).max(RETRY_PERIOD * 5 / 2);
    announce(wait);
    while began.elapsed() < wait {
        sleep(RETRY_PERIOD / 4).await;
        if let Some((namespace, _)) = held().await?.into_iter().find(|lease| !first.contains(lease)) {
            return Ok(Some(namespace));
        }
    }
    Ok(None)
}
