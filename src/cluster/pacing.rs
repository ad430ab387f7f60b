//! Doing things less often: back-off, rate limits, and not repeating a complaint.

use std::time::{Duration, Instant};

use super::error::ApiError;

pub const LONGEST_RETRY: Duration = Duration::from_secs(30);

/// Doubles from a quarter of a second up to `ceiling`, less a little jitter so that retries spread out.
pub fn backoff(failures: u32, ceiling: Duration) -> Duration {
    jitter((Duration::from_millis(250) * (1 << failures.saturating_sub(1).min(10))).min(ceiling))
}

pub fn jitter(delay: Duration) -> Duration {
    delay.mul_f64(1.0 - fastrand::f64() / 5.0)
}

/// A token bucket.
pub struct RateLimit {
    interval: Duration,
    burst: Duration,
    booked_until: Instant,
}

impl RateLimit {
    pub fn new(interval: Duration, burst: u32) -> Self {
        Self { interval, burst: interval.saturating_mul(burst.max(1)), booked_until: Instant::now() }
    }

    /// Books a turn, and says how long to wait for it.
    pub fn book(&mut self, now: Instant) -> Duration {
        self.booked_until = self.booked_until.max(now) + self.interval;
        (self.booked_until - now).saturating_sub(self.burst)
    }

    /// Takes a turn only if one is free now.
    pub fn allow(&mut self, now: Instant) -> bool {
        let is_free = self.booked_until.saturating_duration_since(now) + self.interval <= self.burst;
        is_free && self.book(now).is_zero()
    }
}

/// The state of a loop that keeps trying: it backs off, and logs a lasting problem once a minute.
#[derive(Default)]
pub struct Retry {
    failures: u32,
    logged: Option<(String, Instant)>,
}

impl Retry {
    /// These loops make one request at a time, so they can afford to notice a repair soon.
    const CEILING: Duration = Duration::from_secs(5);

    pub fn complain(&mut self, line: String) {
        if self.logged.as_ref().is_none_or(|(last, at)| *last != line || at.elapsed() > Duration::from_secs(60)) {
            tracing::error!("{line}");
            self.logged = Some((line, Instant::now()));
        }
    }

    pub async fn wait_after(&mut self, error: &ApiError) {
        self.failures = self.failures.saturating_add(1);
        tokio::time::sleep(backoff(self.failures, Self::CEILING).max(error.retry_after().unwrap_or_default())).await;
    }

    pub fn succeeded(&mut self) {
        self.failures = 0;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_burst_is_free_and_then_turns_are_spaced() {
        let mut limit = RateLimit::new(Duration::from_secs(1), 2);
        let now = Instant::now();
        assert_eq!([(); 4].map(|()| limit.book(now).as_secs()), [0, 0, 1, 2]);
        assert!(!limit.allow(now + Duration::from_secs(2)));
        assert!(limit.allow(now + Duration::from_secs(3)));
    }

    #[test]
    fn back_off_grows_and_never_passes_its_ceiling() {
        assert!(backoff(1, LONGEST_RETRY) <= Duration::from_millis(250));
        assert!((Duration::from_secs(24)..=LONGEST_RETRY).contains(&backoff(u32::MAX, LONGEST_RETRY)));
    }
}
