//! Pods that reach no verdict: how soon the next may be made, and when their cause counts as lasting.
//!
//! This is kept only in memory. A new leader that has lost it makes one pod sooner than the last would have.

use std::time::{Duration, Instant};

use crate::policy::{text::Text, time::Now};

const FIRST_PAUSE: Duration = Duration::from_secs(10);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);

/// The pods that have been made under one name, for one attempt on one node.
#[derive(Clone, Debug)]
pub(super) struct Tries {
    pub pod: Text,
    pub count: u32,
    pub last_at: Instant,
    /// Why the last one did not run, if that is known and none has run since.
    pub cause: Option<String>,
}

impl Tries {
    /// How long until another pod may be made.
    pub fn pause_left(&self, now: Now) -> Duration {
        let pause = FIRST_PAUSE.saturating_mul(2_u32.saturating_pow(self.count.saturating_sub(1))).min(LONGEST_PAUSE);
        pause.saturating_sub(now.since(self.last_at))
    }

    /// One eviction or one refused request can be bad luck.
    pub fn lasting_cause(&self) -> Option<&str> {
        if self.count > 1 { self.cause.as_deref() } else { None }
    }
}
