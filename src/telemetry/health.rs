//! Liveness: each core loop must come round now and then, even if only to fail again.

use std::{
    sync::{Arc, Mutex, Weak},
    time::{Duration, Instant},
};

use crate::process::lock;

/// This is well above the longest that a loop can wait on a request and its back-off. An outage is not a hang.
const PATIENCE: Duration = Duration::from_secs(180);

type LastReset = Mutex<Instant>;

#[derive(Default)]
pub struct Health(Mutex<Vec<(&'static str, Weak<LastReset>)>>);

/// A task is watched until it drops this, as the leader's tasks do when it steps down.
pub struct Watchdog(Arc<LastReset>);

impl Watchdog {
    pub fn reset(&self) {
        *lock(&self.0) = Instant::now();
    }
}

impl Health {
    pub fn watchdog(&self, task: &'static str) -> Watchdog {
        let watchdog = Watchdog(Arc::new(Mutex::new(Instant::now())));
        let mut watched = lock(&self.0);
        watched.retain(|(_, last)| last.strong_count() > 0);
        watched.push((task, Arc::downgrade(&watchdog.0)));
        watchdog
    }

    pub fn hung_task(&self, now: Instant) -> Option<&'static str> {
        let hangs = |last: Arc<LastReset>| now.saturating_duration_since(*lock(&last)) > PATIENCE;
        lock(&self.0).iter().find(|(_, last)| last.upgrade().is_some_and(hangs)).map(|(task, _)| *task)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_silent_task_is_named_until_it_ends() {
        let health = Health::default();
        let watchdog = health.watchdog("node watch");
        assert_eq!(health.hung_task(Instant::now()), None);
        assert_eq!(health.hung_task(Instant::now() + 2 * PATIENCE), Some("node watch"));
        drop(watchdog);
        assert_eq!(health.hung_task(Instant::now() + 2 * PATIENCE), None);
    }
}
