//! Whether nodes are being written so fast that everything else should give way.
//!
//! A long queue shows a wave only if its nodes change all at once. When each is prompted by its own report, the queue
//! stays short while the API server is just as busy.

use std::time::{Duration, Instant};

/// A wave begins once the writes are this far ahead of [`Wave::writes_per_second`].
const THRESHOLD: Duration = Duration::from_secs(1);
/// A wave is over no later than this after its last write.
const AFTERMATH: Duration = Duration::from_millis(500);

/// How much work counts as a wave. Either figure is enough.
#[derive(Clone, Copy)]
pub struct Wave {
    pub nodes_in_line: usize,
    pub writes_per_second: u32,
}

impl Default for Wave {
    /// Status gives way from here on, because one write of it costs the API server as much as 70 taints.
    fn default() -> Self {
        Self { nodes_in_line: 250, writes_per_second: 50 }
    }
}

#[derive(Default)]
pub struct Pace {
    /// When the writes so far will have been worked off.
    booked_until: Option<Instant>,
}

impl Pace {
    pub fn note_write(&mut self, wave: Wave, now: Instant) {
        let weight = Duration::from_secs(1) / wave.writes_per_second;
        let booked_until = self.booked_until.map_or(now, |until| until.max(now)) + weight;
        self.booked_until = Some(booked_until.min(now + THRESHOLD + AFTERMATH));
    }

    /// When the wave ends if no further write comes, or `None` if there is no wave.
    pub fn wave_ends(&self, now: Instant) -> Option<Instant> {
        self.booked_until?.checked_sub(THRESHOLD).filter(|end| *end > now)
    }
}
