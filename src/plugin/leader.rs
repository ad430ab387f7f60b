//! What the Lease shows of the controller.

use std::collections::BTreeSet;

use k8s_openapi::api::coordination::v1::LeaseSpec;
use kube::Client;
use serde::Serialize;

use super::{
    layout::{BAD, PLAIN, Page, age},
    requests::lease,
};
use crate::{
    USUAL_NAMESPACE,
    cluster::{self, RequestError},
};

/// In JSON this is the Lease, or null.
#[derive(Clone, Default, Serialize)]
#[serde(untagged)]
pub enum Leader {
    /// The user may not read the Lease.
    #[default]
    Unknown,
    NoLease,
    Lease(LeaseView),
}

#[derive(Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct LeaseView {
    namespace: String,
    /// This is `None` after a controller has shut down and given the Lease up.
    holder: Option<String>,
    /// The time since the last renewal, by this machine's clock.
    age_seconds: u64,
    expired: bool,
}

impl Leader {
    /// A user who may not look in every namespace may still be allowed to in their own, or in the usual one.
    pub async fn read(client: &Client) -> Self {
        let (mut leases, mut if_none) = (Vec::new(), Self::Unknown);
        match lease::find(client, None).await {
            Ok(found) => (leases, if_none) = (found, Self::NoLease),
            Err(error) if error.cause.lacks_permission() => {
                for namespace in BTreeSet::from([client.default_namespace(), USUAL_NAMESPACE]) {
                    leases.extend(lease::find(client, Some(namespace)).await.unwrap_or_default());
                }
            }
            Err(_) => {}
        }
        let views = leases.into_iter().filter_map(LeaseView::new);
        views.min_by_key(|lease| (lease.expired, lease.age_seconds)).map_or(if_none, Self::Lease)
    }

    pub fn has_lease(&self) -> bool {
        matches!(self, Self::Lease(_))
    }

    /// Without a Lease, the controller is known to be neither up nor down.
    pub fn is_up(&self) -> bool {
        self.has_lease() && !self.is_down()
    }

    pub fn is_down(&self) -> bool {
        matches!(self, Self::Lease(lease) if lease.expired)
    }

    /// `is_awaited` says whether some node waits for the controller to write to it.
    pub fn write(&self, page: &mut Page, is_awaited: bool) {
        let text = match self {
            Self::Lease(lease) => lease.describe(is_awaited),
            Self::NoLease if is_awaited => "There is no Lease: no controller has run with --leader-elect.".to_owned(),
            Self::Unknown if is_awaited => "The controller's Lease would show more, and you cannot read it.".to_owned(),
            Self::NoLease | Self::Unknown => return,
        };
        page.gap();
        page.say(if self.is_down() { BAD } else { PLAIN }, &text);
    }
}

impl LeaseView {
    fn new((namespace, spec): (String, LeaseSpec)) -> Option<Self> {
        let age_seconds = cluster::now().wall.since(spec.renew_time.or(spec.acquire_time)?.0.into()).as_secs();
        let holder = spec.holder_identity.filter(|holder| !holder.is_empty());
        let duration = spec.lease_duration_seconds.unwrap_or_default().unsigned_abs();
        Some(Self { namespace, expired: holder.is_none() || age_seconds > duration.into(), holder, age_seconds })
    }

    fn describe(&self, is_awaited: bool) -> String {
        let (namespace, age) = (&self.namespace, age(self.age_seconds));
        match &self.holder {
            None => {
                format!("The controller is down: its Lease in {namespace} has no holder, and was renewed {age} ago.")
            }
            Some(holder) if self.expired => {
                format!("The controller is down: its Lease in {namespace} was last renewed {age} ago, by {holder}.")
            }
            Some(holder) => {
                let advice = if is_awaited { " If a node stays unwritten, see that replica's log." } else { "" };
                format!("The controller's Lease in {namespace} is held by {holder}, and was renewed {age} ago.{advice}")
            }
        }
    }
}
