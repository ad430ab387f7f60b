//! Whether nodes are being written so fast that everything else should give way.
//!
//! A long queue shows a wave only if its nodes change all at once. When each is prompted by its own report, the queue
//! stays short while the API server is just as busy.

use std::time::{Duration, Instant};

use super::{Effect, queue::Lane, timers::Later};
use crate::policy::time::sooner;

/// A wave begins once the writes are this far ahead of [`Wave::writes_per_second`].
const THRESHOLD: Duration = Duration::from_secs(1);
/// A wave is over no later than this after its last write.
const AFTERMATH: Duration = Duration::from_millis(500);
/// One read of the rules after another would take a good part of an API server that a wave keeps busy.
const READ_GAP: Duration = Duration::from_millis(250);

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
    wave: Wave,
    /// When the writes so far will have been worked off.
    booked_until: Option<Instant>,
    /// When to read the rules for the nodes that wait in a wave.
    read_at: Option<Later>,
    wave_began: Option<Instant>,
}

impl Pace {
    pub fn new(wave: Wave) -> Self {
        Self { wave, ..Self::default() }
    }

    pub fn note_write(&mut self, now: Instant) {
        let weight = Duration::from_secs(1) / self.wave.writes_per_second;
        let booked_until = self.booked_until.map_or(now, |until| until.max(now)) + weight;
        self.booked_until = Some(booked_until.min(now + THRESHOLD + AFTERMATH));
    }

    /// When the writes will stop counting as a wave if no further one comes, or `None` if they do not count as one.
    fn wave_ends(&self, now: Instant) -> Option<Later> {
        Later::at(self.booked_until?.checked_sub(THRESHOLD)?, now)
    }

    pub fn is_wave(&self, backlog: usize, now: Instant) -> bool {
        backlog >= self.wave.nodes_in_line || self.wave_ends(now).is_some()
    }

    pub fn note_backlog(&mut self, backlog: usize, now: Instant) {
        self.wave_began = self.is_wave(backlog, now).then(|| self.wave_began.unwrap_or(now));
    }

    /// When the wave began that was going on at the last [`Self::note_backlog`].
    pub fn wave_began(&self) -> Option<Instant> {
        self.wave_began
    }

    /// Asks for the read that a node in this lane waits for. In a wave reads are spaced, unless the node is joining.
    pub fn ask_for_rules(&mut self, after: Instant, lane: Lane, now: Instant) -> Option<Effect> {
        if lane == Lane::Joining || self.wave_ends(now).is_none() {
            return Some(Effect::ReadRules { after });
        }
        self.read_at = self.read_at.or(Later::after(READ_GAP, now));
        None
    }

    pub fn wake(&mut self, now: Instant) -> Option<Effect> {
        self.read_at.take_if(|at| at.has_come(now)).map(|_| Effect::ReadRules { after: now })
    }

    pub fn wake_at(&self, now: Instant) -> Option<Later> {
        sooner(self.read_at, self.wave_ends(now))
    }
}
