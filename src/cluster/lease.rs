//! Leader election on the Lease that upstream uses, so that the two exclude each other.
//!
//! No wall clock is trusted: a lease expires when this process has seen it unchanged for its duration.

use std::{
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use k8s_openapi::{
    api::coordination::v1::{Lease, LeaseSpec},
    apimachinery::pkg::apis::meta::v1::{MicroTime, ObjectMeta},
    jiff::Timestamp,
};
use tokio::time::{sleep, timeout, timeout_at};

use super::{
    client::Client,
    error::{ApiError, optional},
    lock,
    pacing::Retry,
    watch::Collection,
};

pub const LEASE_NAME: &str = "ba65f13e.readiness.node.x-k8s.io";
const LEASE_SECONDS: i32 = 15;
/// The 5 s between this and the lease's end are for writes that are already on their way.
const RENEW_DEADLINE: Duration = Duration::from_secs(10);
const RETRY_PERIOD: Duration = Duration::from_secs(2);
/// The most that a handover adds to the time without a leader.
const STANDBY_POLL: Duration = Duration::from_secs(1);
/// Short enough for a second try on a new connection within the renew deadline.
const ATTEMPT_DEADLINE: Duration = Duration::from_secs(4);

/// Until when this process may write.
#[derive(Clone)]
pub struct Fence(Arc<Mutex<Instant>>);

impl Fence {
    pub fn is_open(&self) -> bool {
        Instant::now() < self.closes_at()
    }

    fn closes_at(&self) -> Instant {
        *lock(&self.0)
    }

    fn close_at(&self, instant: Instant) {
        *lock(&self.0) = instant;
    }
}

/// The namespace in which some controller is renewing the Lease. Only a change proves that, so a Lease with a holder
/// is watched for two renewals, or until it expires by the clock if that is later. `announce` is told how long.
pub async fn renewed_in(client: &Client, announce: impl FnOnce(Duration)) -> Result<Option<String>, ApiError> {
    let held = async || {
        let leases =
            Collection::at("/apis/coordination.k8s.io/v1/leases").named(LEASE_NAME).list::<Lease>(client).await?;
        let specs = leases.into_iter().filter_map(|lease| lease.metadata.namespace.zip(lease.spec));
        let is_held = |spec: &LeaseSpec| spec.holder_identity.as_ref().is_some_and(|holder| !holder.is_empty());
        Ok::<Vec<_>, ApiError>(specs.filter(|(_, spec)| is_held(spec)).collect())
    };
    let (first, began) = (held().await?, Instant::now());
    let age =
        |spec: &LeaseSpec| spec.renew_time.as_ref().map_or(Duration::MAX, |time| super::now().since(time.0.into()));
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
    client: Client,
    leases: String,
    identity: String,
    fence: Fence,
    /// The lease as last seen, and since when it has been so.
    observed: Option<(LeaseSpec, Instant)>,
    retry: Retry,
}

impl Elector {
    /// `client` must not share a rate limit or connections with other work.
    pub fn new(client: Client, namespace: &str, identity: String) -> Self {
        Self {
            client,
            leases: format!("/apis/coordination.k8s.io/v1/namespaces/{namespace}/leases"),
            identity,
            fence: Fence(Arc::new(Mutex::new(Instant::now()))),
            observed: None,
            retry: Retry::default(),
        }
    }

    pub fn fence(&self) -> Fence {
        self.fence.clone()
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
                let mut lease: Lease = self.client.get(&self.path()).await?;
                let Some(spec) = lease.spec.as_mut().filter(|spec| self.holds(spec)) else { return Ok(()) };
                spec.holder_identity = Some(String::new());
                spec.lease_duration_seconds = Some(1);
                match self.client.replace::<Lease>(&self.path(), &lease).await {
                    Err(error) if error.code() == Some(409) => {}
                    result => return result.map(drop),
                }
            }
        };
        if let Err(error) =
            timeout(ATTEMPT_DEADLINE, release).await.unwrap_or(Err(ApiError::timed_out(ATTEMPT_DEADLINE)))
        {
            tracing::warn!("cannot hand the lease over, so it will expire in {LEASE_SECONDS}s: {error}");
        }
    }

    fn path(&self) -> String {
        format!("{}/{LEASE_NAME}", self.leases)
    }

    fn holds(&self, spec: &LeaseSpec) -> bool {
        spec.holder_identity.as_ref() == Some(&self.identity)
    }

    /// `None` when nobody else holds the lease.
    fn expires_in(&self) -> Option<Duration> {
        let (spec, since) = self.observed.as_ref()?;
        spec.holder_identity.as_ref().filter(|holder| !holder.is_empty() && !self.holds(spec))?;
        let seconds = spec.lease_duration_seconds.unwrap_or(LEASE_SECONDS).try_into().unwrap_or(0);
        Some(Duration::from_secs(seconds).saturating_sub(since.elapsed()))
    }

    /// Whether this process leads, or `None` if the API server did not say.
    async fn attempt(&mut self) -> Option<bool> {
        let began = Instant::now();
        match timeout(ATTEMPT_DEADLINE, self.claim()).await.unwrap_or(Err(ApiError::timed_out(ATTEMPT_DEADLINE))) {
            Ok(true) => {
                self.fence.close_at(began + RENEW_DEADLINE);
                Some(true)
            }
            Ok(false) => Some(false),
            Err(error) if error.code() == Some(409) => None,
            Err(error) => {
                let line = format!("cannot claim Lease {LEASE_NAME}, and will keep trying: {}", error.with_advice());
                self.retry.complain(line);
                None
            }
        }
    }

    async fn claim(&mut self) -> Result<bool, ApiError> {
        let stored: Option<Lease> = optional(self.client.get(&self.path()).await)?;
        // A holder does not know at once that its Lease was deleted, so what was last seen must still expire.
        if let Some(spec) = stored.as_ref().map(|lease| lease.spec.clone().unwrap_or_default())
            && self.observed.as_ref().is_none_or(|(seen, _)| *seen != spec)
        {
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
        let _: Lease = if exists {
            self.client.replace(&self.path(), &lease).await?
        } else {
            self.client.create(&self.leases, &lease).await?
        };
        Ok(true)
    }
}
