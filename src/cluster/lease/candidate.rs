//! What one replica makes of the Lease: whether it may take it, and what it then writes.

use std::time::{Duration, Instant};

use k8s_openapi::{api::coordination::v1::LeaseSpec, apimachinery::pkg::apis::meta::v1::MicroTime};

use super::LEASE_SECONDS;

pub struct Candidate {
    identity: String,
    /// The Lease as last seen, and since when it has been so.
    observed: Option<(LeaseSpec, Instant)>,
}

impl Candidate {
    pub fn new(identity: String) -> Self {
        Self { identity, observed: None }
    }

    pub fn holds(&self, spec: &LeaseSpec) -> bool {
        spec.holder_identity.as_ref() == Some(&self.identity)
    }

    /// Whether another process has written the Lease since it was last seen.
    pub fn shows_write_by_another(&self, spec: &LeaseSpec) -> bool {
        self.observed.as_ref().is_some_and(|(seen, _)| seen != spec) && !self.holds(spec)
    }

    pub fn observe(&mut self, spec: &LeaseSpec, now: Instant) {
        if self.observed.as_ref().is_none_or(|(seen, _)| seen != spec) {
            self.observed = Some((spec.clone(), now));
        }
    }

    /// How long another process's hold on the Lease has left, or `None` if this one may take it.
    pub fn must_wait(&self, now: Instant) -> Option<Duration> {
        let (spec, since) = self.observed.as_ref()?;
        spec.holder_identity.as_ref().filter(|holder| !holder.is_empty() && !self.holds(spec))?;
        let seconds = spec.lease_duration_seconds.unwrap_or(LEASE_SECONDS).try_into().unwrap_or(0);
        Duration::from_secs(seconds).checked_sub(now - *since).filter(|left| !left.is_zero())
    }

    pub fn claim(&self, spec: &mut LeaseSpec, now: MicroTime) {
        if !self.holds(spec) {
            (spec.holder_identity, spec.acquire_time) = (Some(self.identity.clone()), Some(now.clone()));
            spec.lease_transitions = Some(spec.lease_transitions.map_or(0, |count| count.saturating_add(1)));
        }
        (spec.lease_duration_seconds, spec.renew_time) = (Some(LEASE_SECONDS), Some(now));
    }
}

#[cfg(test)]
mod tests {
    use k8s_openapi::jiff::Timestamp;

    use super::*;

    fn claimed(mut spec: LeaseSpec, holder: &str, second: i64) -> LeaseSpec {
        Candidate::new(holder.to_owned()).claim(&mut spec, MicroTime(Timestamp::from_second(second).unwrap()));
        spec
    }

    #[test]
    fn a_lease_expires_once_it_has_been_seen_unchanged_for_its_duration_whatever_its_dates() {
        let (start, mut candidate) = (Instant::now(), Candidate::new("me".to_owned()));
        let mut seconds_to_wait = |spec: &LeaseSpec, second| {
            let now = start + Duration::from_secs(second);
            candidate.observe(spec, now);
            candidate.must_wait(now).map(|left| left.as_secs())
        };
        let (first, renewed) = (claimed(LeaseSpec::default(), "other", 1), claimed(LeaseSpec::default(), "other", 0));
        assert_eq!([seconds_to_wait(&first, 0), seconds_to_wait(&first, 14)], [Some(15), Some(1)]);
        assert_eq!([seconds_to_wait(&renewed, 14), seconds_to_wait(&renewed, 29)], [Some(15), None]);
        assert_eq!(seconds_to_wait(&LeaseSpec { lease_duration_seconds: Some(60), ..first.clone() }, 30), Some(60));
        for holder in ["", "me"] {
            assert_eq!(seconds_to_wait(&claimed(first.clone(), holder, 2), 31), None);
        }
    }

    #[test]
    fn only_a_change_of_holder_is_a_transition_and_only_anothers_change_is_news() {
        let theirs = claimed(LeaseSpec::default(), "other", 0);
        let (taken, mut candidate) = (claimed(theirs.clone(), "me", 1), Candidate::new("me".to_owned()));
        let renewed = claimed(taken.clone(), "me", 2);
        assert_eq!((renewed.lease_transitions, &renewed.acquire_time), (Some(1), &taken.renew_time));
        assert!(!candidate.shows_write_by_another(&theirs), "the first sight shows no write");
        candidate.observe(&taken, Instant::now());
        assert_eq!([&theirs, &renewed].map(|spec| candidate.shows_write_by_another(spec)), [true, false]);
    }
}
