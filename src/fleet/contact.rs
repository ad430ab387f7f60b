//! Since when reporters could have spoken and been heard. Only silence within that time makes a heartbeat stale.
//!
//! The time starts again after an outage. There are two kinds: the API server takes no writes, or this process cannot
//! tell whether it does. One failed request is neither.

use std::time::{Duration, Instant};

/// A gap that is shorter than this is no outage. The Lease is renewed, and the API server is probed, more often than that.
const SHORTEST_OUTAGE: Duration = Duration::from_secs(3);
/// A standby that has seen no write for this long has missed a renewal of the Lease.
const LONGEST_LEASE_GAP: Duration = Duration::from_secs(5);

#[derive(Default)]
pub struct Contact {
    /// When the last outage ended.
    since: Option<Instant>,
    is_watching: bool,
    watch_broke_at: Option<Instant>,
    /// When the API server last showed that it was there. This is `None` while it is not asked every second.
    last_sign: Option<Instant>,
    failed_reads: u32,
    /// Whether the only read to fail was refused, so that the silence since then is our own back-off.
    is_backing_off: bool,
    last_write: Option<Instant>,
    failed_writes: u32,
    takes_no_writes: bool,
}

fn is_long_ago(instant: Instant, now: Instant) -> bool {
    now.saturating_duration_since(instant) >= SHORTEST_OUTAGE
}

impl Contact {
    /// When the last outage ended, or `None` during one.
    pub fn unbroken_since(&self) -> Option<Instant> {
        if self.is_watching && !self.takes_no_writes { self.since } else { None }
    }

    pub fn is_watching(&self) -> bool {
        self.is_watching
    }

    pub fn watch_opened(&mut self, now: Instant) {
        if !std::mem::replace(&mut self.is_watching, true) && self.watch_broke_at.is_none_or(|at| is_long_ago(at, now))
        {
            self.since = Some(now);
        }
    }

    pub fn watch_broke(&mut self, now: Instant) {
        if std::mem::take(&mut self.is_watching) {
            self.watch_broke_at = Some(now);
        }
    }

    /// `is_probing` says whether the next read follows within a second.
    pub fn read_answered(&mut self, began: Instant, is_probing: bool, now: Instant) {
        if std::mem::take(&mut self.is_backing_off) {
            self.last_sign = self.last_sign.map(|sign| sign.max(began));
        }
        self.note_sign(now);
        (self.last_sign, self.failed_reads) = (is_probing.then_some(now), 0);
    }

    pub fn read_failed(&mut self, was_refused: bool, now: Instant) {
        // The answer that ends this silence may bring the first rule that reads heartbeats.
        self.last_sign.get_or_insert(now);
        self.failed_reads = self.failed_reads.saturating_add(1);
        let is_one_refusal = was_refused && self.failed_reads == 1;
        if is_one_refusal {
            self.note_sign(now);
        }
        self.is_backing_off = is_one_refusal;
    }

    /// Notes that a write has landed, whoever made it.
    pub fn write_landed(&mut self, now: Instant) {
        self.note_sign(now);
        if std::mem::take(&mut self.takes_no_writes) {
            self.since = Some(now);
        }
        (self.last_write, self.failed_writes) = (Some(now), 0);
    }

    /// Does the same for a standby. It makes no writes that could fail, so a time without any counts as an outage.
    pub fn write_landed_while_standing_by(&mut self, now: Instant) {
        let silent_since = self.last_write.or(self.since);
        self.takes_no_writes |= silent_since.is_some_and(|at| now.saturating_duration_since(at) >= LONGEST_LEASE_GAP);
        self.write_landed(now);
    }

    /// Notes that a write has failed in a way that a reporter's would too. That is no outage while other writes land.
    pub fn write_failed(&mut self, now: Instant) {
        self.failed_writes = self.failed_writes.saturating_add(1);
        self.takes_no_writes |= self.failed_writes > 1 && self.last_write.is_none_or(|at| is_long_ago(at, now));
    }

    /// The API server has answered. If it had been silent for long enough to count as an outage, that outage is over. A
    /// pause of this process looks like such a silence, and counts as one.
    fn note_sign(&mut self, now: Instant) {
        if let Some(last) = &mut self.last_sign
            && is_long_ago(std::mem::replace(last, now), now)
            && !self.is_backing_off
        {
            self.since = Some(now);
        }
    }
}
