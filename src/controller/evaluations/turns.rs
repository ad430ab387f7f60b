//! Whose object may be written now. A `Controller` serves its queue in order and has no priorities. So a node that must give
//! way asks to be called again later, and that keeps the queue short for those that need not.

use std::{
    sync::Mutex,
    time::{Duration, Instant},
};

use tokio::sync::{Semaphore, SemaphorePermit};

use crate::{
    fleet::{Load, Precedence},
    pacing::RateLimit,
    process::lock,
};

/// How many objects of nodes that are not joining are written at once.
const OTHERS_AT_ONCE: usize = 4;
/// In a wave, two objects are written in a second for joining nodes, after a burst of ten. Other nodes get as many once they
/// have waited for as long as a status would.
const IN_A_WAVE: (Duration, u32) = (Duration::from_millis(500), 10);
/// Nodes that wait come back this far apart, so that their asking takes little CPU however many they are.
const BETWEEN_WAITING: Duration = Duration::from_millis(2);
const BETWEEN_FAILED: Duration = Duration::from_millis(50);
const SHORTEST_WAIT: Duration = Duration::from_millis(100);
const SHORTEST_RETRY: Duration = Duration::from_secs(1);
const LONGEST_WAIT: Duration = Duration::from_secs(10);
const LONGEST_RETRY: Duration = Duration::from_secs(300);
const BETWEEN_WARNINGS: Duration = Duration::from_secs(60);

pub struct Turns {
    joining: Mutex<Lane>,
    others: Mutex<Lane>,
    writes_of_others: Semaphore,
    failed: Mutex<RateLimit>,
    warnings: Mutex<RateLimit>,
}

struct Lane {
    writes_in_wave: RateLimit,
    waiting: RateLimit,
}

/// Books the next place in a line, and returns how long it is until then. A line that is `longest` long grows no more.
fn join(line: &mut RateLimit, longest: Duration) -> Duration {
    let now = Instant::now();
    if line.wait(now) < longest { line.book(now) } else { longest }
}

impl Turns {
    pub fn new() -> Self {
        let (interval, burst) = IN_A_WAVE;
        let lane =
            || Lane { writes_in_wave: RateLimit::new(interval, burst), waiting: RateLimit::new(BETWEEN_WAITING, 1) };
        Self {
            joining: lane().into(),
            others: lane().into(),
            writes_of_others: Semaphore::new(OTHERS_AT_ONCE),
            failed: RateLimit::new(BETWEEN_FAILED, 1).into(),
            warnings: RateLimit::new(BETWEEN_WARNINGS, 1).into(),
        }
    }

    fn lane(&self, precedence: Precedence) -> &Mutex<Lane> {
        if precedence.is_joining { &self.joining } else { &self.others }
    }

    /// For how long the node must give way, if it must.
    pub fn wait_for(&self, precedence: Precedence) -> Option<Duration> {
        let mut lane = lock(self.lane(precedence));
        let may_write = match (precedence.load, precedence.is_joining) {
            (Load::Calm, true) => true,
            (Load::Calm, false) => self.writes_of_others.available_permits() > 0,
            (Load::Wave, false) => false,
            (Load::Wave, true) | (Load::LongWave, _) => lane.writes_in_wave.wait(Instant::now()).is_zero(),
        };
        (!may_write).then(|| SHORTEST_WAIT + join(&mut lane.waiting, LONGEST_WAIT))
    }

    /// Counts a write. Hold on to the answer until the write has ended.
    pub fn take(&self, precedence: Precedence) -> Option<SemaphorePermit<'_>> {
        if precedence.load != Load::Calm {
            lock(self.lane(precedence)).writes_in_wave.book(Instant::now());
        }
        if precedence.is_joining { None } else { self.writes_of_others.try_acquire().ok() }
    }

    /// Failures are tried again at a rate that does not grow with their number.
    pub fn wait_after_failure(&self) -> Duration {
        SHORTEST_RETRY + join(&mut lock(&self.failed), LONGEST_RETRY)
    }

    pub fn may_warn(&self) -> bool {
        lock(&self.warnings).try_take_turn(Instant::now())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn of(is_joining: bool, load: Load) -> Precedence {
        Precedence { is_joining, load }
    }

    #[test]
    fn a_joining_node_waits_for_no_other() {
        let turns = Turns::new();
        let mut taken = Vec::from_iter((0..OTHERS_AT_ONCE).map(|_| turns.take(of(false, Load::Calm))));
        assert!(turns.wait_for(of(false, Load::Calm)).is_some());
        assert_eq!(turns.wait_for(of(true, Load::Calm)), None);
        taken.pop();
        assert_eq!(turns.wait_for(of(false, Load::Calm)), None);
    }

    #[test]
    fn a_wave_lets_only_a_few_writes_through_and_other_nodes_only_once_it_is_long() {
        let turns = Turns::new();
        let must_wait = || {
            [of(true, Load::Wave), of(false, Load::Wave), of(false, Load::LongWave)]
                .map(|precedence| turns.wait_for(precedence).is_some())
        };
        assert_eq!(must_wait(), [false, true, false]);
        (0..1000).for_each(|_| drop(turns.take(of(false, Load::LongWave))));
        assert_eq!(must_wait(), [false, true, true]);
        (0..1000).for_each(|_| drop(turns.take(of(true, Load::Wave))));
        assert_eq!(must_wait(), [true, true, true]);
    }

    #[test]
    fn nodes_that_wait_are_spread_out_and_none_waits_for_long() {
        let turns = Turns::new();
        let longest = (0..100_000).filter_map(|_| turns.wait_for(of(false, Load::Wave))).max();
        assert_eq!(longest, Some(SHORTEST_WAIT + LONGEST_WAIT));
    }
}
