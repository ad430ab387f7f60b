//! Doing things less often: back-off, rate limits, and a log that does not repeat itself.

use std::{
    fmt::Display,
    time::{Duration, Instant},
};

use backon::{BackoffBuilder, ExponentialBuilder};

/// No failed write waits longer than this for its next try, whatever the API server asks for.
pub const LONGEST_RETRY: Duration = Duration::from_secs(30);

/// The wait after this many failures in a row. It starts at about a quarter of a second and doubles up to `ceiling`.
/// `seed` picks the jitter, which keeps many retries from arriving together.
pub fn backoff(failures: u32, ceiling: Duration, seed: u64) -> Duration {
    // The library's jitter adds up to the whole delay again, so both bounds are given as halves.
    let mut delays = ExponentialBuilder::new()
        .with_min_delay(Duration::from_millis(125))
        .with_max_delay(ceiling / 2)
        .with_jitter()
        .with_jitter_seed(seed)
        .without_max_times()
        .build();
    // Ten doublings reach any ceiling in use, so there is no need to step through more.
    delays.nth(failures.saturating_sub(1).min(10) as usize).unwrap_or(ceiling)
}

/// A token bucket.
#[derive(Clone)]
pub struct RateLimit {
    interval: Duration,
    burst: Duration,
    booked_until: Instant,
}

impl RateLimit {
    pub fn new(interval: Duration, burst: u32) -> Self {
        Self { interval, burst: interval.saturating_mul(burst.max(1)), booked_until: Instant::now() }
    }

    /// Books a turn, and returns how long to wait for it.
    pub fn book(&mut self, now: Instant) -> Duration {
        self.booked_until = self.booked_until.max(now) + self.interval;
        (self.booked_until - now).saturating_sub(self.burst)
    }

    /// How long it is until a turn is free.
    pub fn wait(&self, now: Instant) -> Duration {
        (self.refilled_in(now) + self.interval).saturating_sub(self.burst)
    }

    /// How long it is until the whole burst is free.
    pub fn refilled_in(&self, now: Instant) -> Duration {
        self.booked_until.saturating_duration_since(now)
    }

    /// Takes a turn only if one is free now.
    pub fn try_take_turn(&mut self, now: Instant) -> bool {
        self.wait(now).is_zero() && self.book(now).is_zero()
    }
}

/// Logs a lasting problem once a minute, however often it is met.
#[derive(Default)]
pub struct ProblemLog {
    last: Option<(String, Instant)>,
}

impl ProblemLog {
    pub fn error(&mut self, problem: impl Display) {
        let line = problem.to_string();
        if self.last.as_ref().is_none_or(|(last, at)| *last != line || at.elapsed() > Duration::from_secs(60)) {
            tracing::error!("{line}");
            self.last = Some((line, Instant::now()));
        }
    }

    /// Logs a problem that the caller does not give up on.
    pub fn will_retry(&mut self, problem: impl Display) {
        self.error(format_args!("{problem} (will keep trying)"));
    }
}

/// The back-off of a loop that never gives up.
#[derive(Default)]
pub struct Retry {
    failures: u32,
}

impl Retry {
    /// Such a loop makes one request at a time, so it can afford to look for a repair often.
    const CEILING: Duration = Duration::from_secs(5);

    /// Counts a failure, and returns how long to wait. `asked_for` is the API server's `Retry-After`.
    pub fn failed(&mut self, asked_for: Option<Duration>) -> Duration {
        self.failures = self.failures.saturating_add(1);
        backoff(self.failures, Self::CEILING, fastrand::u64(..)).max(asked_for.unwrap_or_default())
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
        assert!(!limit.try_take_turn(now + Duration::from_secs(2)));
        assert!(limit.try_take_turn(now + Duration::from_secs(3)));
    }

    #[test]
    fn back_off_grows_and_never_passes_its_ceiling() {
        for seed in 0..100 {
            let millis = |failures| backoff(failures, LONGEST_RETRY, seed).as_millis();
            assert!((125..=250).contains(&millis(1)));
            assert!((1000..=2000).contains(&millis(4)));
            assert!((15_000..=30_000).contains(&millis(u32::MAX)));
        }
    }
}
