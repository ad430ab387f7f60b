//! Leader election on the Lease that upstream uses, so that the two exclude each other.
//!
//! No wall clock is trusted: a lease expires when this process has seen it unchanged for its duration.

mod candidate;

use std::time::{Duration, Instant};

use candidate::Candidate;
use k8s_openapi::{
    api::coordination::v1::Lease,
    apimachinery::pkg::apis::meta::v1::{MicroTime, ObjectMeta},
    jiff::Timestamp,
};
use kube::{Api, Client, api::PostParams};
use tokio::time::{sleep, timeout, timeout_at};

use super::{RequestError, client::Fence, error::optional};
use crate::{LEASE_NAME, pacing::ProblemLog};

pub const LEASE_SECONDS: i32 = 15;
/// The 5 s between this and the lease's end are for writes that are already on their way.
const RENEW_DEADLINE: Duration = Duration::from_secs(10);
pub const RETRY_PERIOD: Duration = Duration::from_secs(2);
/// The most that a handover adds to the time without a leader.
const STANDBY_POLL: Duration = Duration::from_secs(1);
/// Short enough for a second try on a new connection within the renew deadline.
const ATTEMPT_DEADLINE: Duration = Duration::from_secs(4);

#[derive(PartialEq)]
enum Holder {
    ThisProcess,
    Another,
    Unknown,
}

pub struct Elector {
    leases: Api<Lease>,
    candidate: Candidate,
    fence: Fence,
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
            candidate: Candidate::new(identity),
            fence,
            log: ProblemLog::default(),
            on_write: Box::new(on_write),
        }
    }

    /// Returns once this process leads.
    pub async fn acquire(&mut self) {
        while self.attempt().await != Holder::ThisProcess {
            sleep(self.candidate.must_wait(Instant::now()).map_or(STANDBY_POLL, |left| left.min(STANDBY_POLL))).await;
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
            if matches!(timeout_at(deadline, renewal).await, Err(_) | Ok(Holder::Another)) || !self.fence.is_open() {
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
                let Some(spec) = lease.spec.as_mut().filter(|spec| self.candidate.holds(spec)) else { return Ok(()) };
                spec.holder_identity = Some(String::new());
                spec.lease_duration_seconds = Some(1);
                match self.leases.replace(LEASE_NAME, &PostParams::default(), &lease).await {
                    Err(error) if error.code() == Some(409) => {}
                    result => return result.map(drop),
                }
            }
        };
        if let Err(cause) = in_time(release).await {
            tracing::warn!("cannot hand the lease over: {}. It will expire in {LEASE_SECONDS}s", cause.describe());
        }
    }

    /// Tries once to take or renew the lease.
    async fn attempt(&mut self) -> Holder {
        let began = Instant::now();
        match in_time(self.claim()).await {
            Ok(Holder::ThisProcess) => {
                self.fence.close_at(began + RENEW_DEADLINE);
                (self.on_write)(true);
                Holder::ThisProcess
            }
            Ok(holder) => holder,
            Err(error) if error.code() == Some(409) => Holder::Unknown,
            Err(cause) => {
                if cause.stops_any_write() {
                    (self.on_write)(false);
                }
                self.log.will_retry(format_args!("cannot claim Lease {LEASE_NAME}: {}", cause.with_advice()));
                Holder::Unknown
            }
        }
    }

    async fn claim(&mut self) -> kube::Result<Holder> {
        let stored = optional(self.leases.get(LEASE_NAME).await)?;
        // A holder does not know at once that its Lease was deleted, so what was last seen must still expire.
        if let Some(spec) = stored.as_ref().map(|lease| lease.spec.clone().unwrap_or_default()) {
            if self.candidate.shows_write_by_another(&spec) {
                (self.on_write)(true);
            }
            self.candidate.observe(&spec, Instant::now());
        }
        if self.candidate.must_wait(Instant::now()).is_some() {
            return Ok(Holder::Another);
        }
        let exists = stored.is_some();
        let metadata = || ObjectMeta { name: Some(LEASE_NAME.to_owned()), ..ObjectMeta::default() };
        let mut lease = stored.unwrap_or_else(|| Lease { metadata: metadata(), spec: None });
        self.candidate.claim(lease.spec.get_or_insert_default(), MicroTime(Timestamp::now()));
        match exists {
            true => self.leases.replace(LEASE_NAME, &PostParams::default(), &lease).await?,
            false => self.leases.create(&PostParams::default(), &lease).await?,
        };
        Ok(Holder::ThisProcess)
    }
}

/// Bounds a whole attempt, which is several requests, more tightly than the client bounds each of them.
async fn in_time<T>(attempt: impl Future<Output = kube::Result<T>>) -> kube::Result<T> {
    timeout(ATTEMPT_DEADLINE, attempt).await.map_err(|elapsed| kube::Error::Service(elapsed.into()))?
}
