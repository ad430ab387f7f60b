//! Leader election on the Lease that upstream uses, so that the two exclude each other.
//!
//! No wall clock is trusted: a lease expires when this process has seen it unchanged for its duration.

use std::time::{Duration, Instant};

use k8s_openapi::{
    api::coordination::v1::{Lease, LeaseSpec},
    apimachinery::pkg::apis::meta::v1::{MicroTime, ObjectMeta},
    jiff::Timestamp,
};
use kube::{
    Api, Client,
    api::{ListParams, PostParams},
};
use tokio::time::{sleep, timeout, timeout_at};

use super::{Error, RequestError, client::Fence, error::optional, list::list};
use crate::{LEASE_NAME, pacing::ProblemLog};

const LEASE_SECONDS: i32 = 15;
/// The 5 s between this and the lease's end are for writes that are already on their way.
const RENEW_DEADLINE: Duration = Duration::from_secs(10);
const RETRY_PERIOD: Duration = Duration::from_secs(2);
/// The most that a handover adds to the time without a leader.
const STANDBY_POLL: Duration = Duration::from_secs(1);
/// Short enough for a second try on a new connection within the renew deadline.
const ATTEMPT_DEADLINE: Duration = Duration::from_secs(4);

/// The controller's Lease in this namespace, or those in every namespace, each with its namespace.
pub async fn find(client: &Client, namespace: Option<&str>) -> Result<Vec<(String, LeaseSpec)>, Error> {
    let by_name = ListParams::default().fields(&format!("metadata.name={LEASE_NAME}"));
    let leases = match namespace {
        Some(namespace) => {
            optional(Api::namespaced(client.clone(), namespace).get(LEASE_NAME).await).map(Vec::from_iter)
        }
        None => list(&Api::<Lease>::all(client.clone()), by_name, |lease| lease).await,
    };
    let leases = leases.map_err(Error::FindController)?.into_iter();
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
        spec.renew_time.as_ref().map_or(Duration::MAX, |time| super::now().wall.since(time.0.into()))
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

pub struct Elector {
    leases: Api<Lease>,
    identity: String,
    fence: Fence,
    /// The lease as last seen, and since when it has been so.
    observed: Option<(LeaseSpec, Instant)>,
    log: ProblemLog,
    on_write: Box<dyn Fn(bool)>,
}

impl Elector {
    /// `client` must not share a rate limit or connections with other work. `fence` is kept open while leading.
    ///
    /// The Lease is written every two seconds, which shows whether the API server takes writes. `on_write` is told of
    /// each write that is seen to land, and of each that fails as anyone's would.
    pub fn new(
        client: Client,
        namespace: &str,
        identity: String,
        fence: Fence,
        on_write: impl Fn(bool) + 'static,
    ) -> Self {
        Self {
            leases: Api::namespaced(client, namespace),
            identity,
            fence,
            observed: None,
            log: ProblemLog::default(),
            on_write: Box::new(on_write),
        }
    }

    /// Returns once this process leads.
    pub async fn acquire(&mut self) {
        while self.attempt().await != Some(true) {
            sleep(self.expires_in().filter(|left| !left.is_zero()).map_or(STANDBY_POLL, |left| left.min(STANDBY_POLL)))
                .await;
        }
    }

    /// Returns once this process no longer leads.
    pub async fn keep(&mut self) {
        loop {
            let deadline = self.fence.closes_at().into();
            let renewal = async {
                sleep(RETRY_PERIOD).await;
                self.attempt().await
            };
            if matches!(timeout_at(deadline, renewal).await, Err(_) | Ok(Some(false))) || !self.fence.is_open() {
                return self.fence.close_at(Instant::now());
            }
        }
    }

    /// Lets a standby take over at its next try.
    pub async fn release(&self) {
        self.fence.close_at(Instant::now());
        let release = async {
            // A renewal that was abandoned on its way can still land between the read and the write.
            loop {
                let mut lease = self.leases.get(LEASE_NAME).await?;
                let Some(spec) = lease.spec.as_mut().filter(|spec| self.holds(spec)) else { return Ok(()) };
                spec.holder_identity = Some(String::new());
                spec.lease_duration_seconds = Some(1);
                match self.leases.replace(LEASE_NAME, &PostParams::default(), &lease).await {
                    Err(error) if error.code() == Some(409) => {}
                    result => return result.map(drop),
                }
            }
        };
        if let Err(cause) = in_time(release).await {
            tracing::warn!("{}. It will expire in {LEASE_SECONDS}s", Error::ReleaseLease(cause));
        }
    }

    fn holds(&self, spec: &LeaseSpec) -> bool {
        spec.holder_identity.as_ref() == Some(&self.identity)
    }

    /// How long another process's hold on the lease has left, or `None` if no other process holds it.
    fn expires_in(&self) -> Option<Duration> {
        let (spec, since) = self.observed.as_ref()?;
        spec.holder_identity.as_ref().filter(|holder| !holder.is_empty() && !self.holds(spec))?;
        let seconds = spec.lease_duration_seconds.unwrap_or(LEASE_SECONDS).try_into().unwrap_or(0);
        Some(Duration::from_secs(seconds).saturating_sub(since.elapsed()))
    }

    /// Tries once to take or renew the lease. Returns whether this process leads, or `None` if that is not known.
    async fn attempt(&mut self) -> Option<bool> {
        let began = Instant::now();
        match in_time(self.claim()).await {
            Ok(true) => {
                self.fence.close_at(began + RENEW_DEADLINE);
                (self.on_write)(true);
                Some(true)
            }
            Ok(false) => Some(false),
            Err(error) if error.code() == Some(409) => None,
            Err(cause) => {
                if cause.stops_any_write() {
                    (self.on_write)(false);
                }
                self.log.will_retry(Error::ClaimLease(cause));
                None
            }
        }
    }

    async fn claim(&mut self) -> kube::Result<bool> {
        let stored = optional(self.leases.get(LEASE_NAME).await)?;
        // A holder does not know at once that its Lease was deleted, so what was last seen must still expire.
        if let Some(spec) = stored.as_ref().map(|lease| lease.spec.clone().unwrap_or_default())
            && self.observed.as_ref().is_none_or(|(seen, _)| *seen != spec)
        {
            // A change under our own name is the last renewal, which has been told already.
            if self.observed.is_some() && !self.holds(&spec) {
                (self.on_write)(true);
            }
            self.observed = Some((spec, Instant::now()));
        }
        if self.expires_in().is_some_and(|left| !left.is_zero()) {
            return Ok(false);
        }
        let exists = stored.is_some();
        let metadata = || ObjectMeta { name: Some(LEASE_NAME.to_owned()), ..ObjectMeta::default() };
        let mut lease = stored.unwrap_or_else(|| Lease { metadata: metadata(), spec: None });
        let (spec, now) = (lease.spec.get_or_insert_default(), Some(MicroTime(Timestamp::now())));
        if !self.holds(spec) {
            spec.holder_identity = Some(self.identity.clone());
            spec.acquire_time.clone_from(&now);
            spec.lease_transitions = Some(spec.lease_transitions.map_or(0, |count| count.saturating_add(1)));
        }
        spec.lease_duration_seconds = Some(LEASE_SECONDS);
        spec.renew_time = now;
        if exists {
            self.leases.replace(LEASE_NAME, &PostParams::default(), &lease).await?;
        } else {
            self.leases.create(&PostParams::default(), &lease).await?;
        }
        Ok(true)
    }
}

/// Bounds a whole attempt, which is several requests, more tightly than the client bounds each of them.
async fn in_time<T>(attempt: impl Future<Output = kube::Result<T>>) -> kube::Result<T> {
    timeout(ATTEMPT_DEADLINE, attempt).await.map_err(|elapsed| kube::Error::Service(elapsed.into()))?
}
