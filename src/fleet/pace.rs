//! Whether nodes are being written so fast that everything else should give way.
//!
//! A long queue shows a wave only if its nodes change all at once. When each is prompted by its own report, the queue
//! stays short while the API server is just as busy.

use std::time::{Duration, Instant};

/// Each write counts for this long, so a wave takes more than 50 writes a second.
const WEIGHT: Duration = Duration::from_millis(20);
/// A wave begins once the writes are this far ahead of that rate.
const THRESHOLD: Duration = Duration::from_secs(1);
/// A wave is over no later than this after its last write.
const AFTERMATH: Duration = Duration::from_millis(500);

#[derive(Default)]
pub struct Pace {
    /// When the writes so far will have been worked off.
    booked_until: Option<Instant>,
}

impl Pace {
    pub fn note_write(&mut self, now: Instant) {
        let booked_until = self.booked_until.map_or(now, |until| until.max(now)) + WEIGHT;
        self.booked_until = Some(booked_until.min(now + THRESHOLD + AFTERMATH));
    }

    /// When the wave ends if no further write comes, or `None` if there is no wave.
    pub fn wave_ends(&self, now: Instant) -> Option<Instant> {
        self.booked_until?.checked_sub(THRESHOLD).filter(|end| *end > now)
    }
}
