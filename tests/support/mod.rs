//! A real control plane on loopback, and the means to drive it. The tests, the benchmark and the demo share it.
#![allow(dead_code, unused_imports, reason = "each of the three uses a part")]
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic, clippy::indexing_slicing)]

mod api;
mod checks;
mod cluster;
mod contents;
mod control_plane;
mod controller;
mod mutations;
mod objects;
mod pretend;
mod process;
mod proxy;
mod refusals;
mod watch;

use std::time::{Duration, Instant};

pub use api::*;
pub use checks::*;
pub use cluster::*;
pub use control_plane::*;
pub use controller::*;
pub use objects::*;
pub use pretend::PretendMachines;
pub use process::*;
pub use proxy::*;
pub use refusals::*;
pub use serde_json::{Value, json};
pub use watch::*;

/// This is far above what anything takes, so that a loaded machine fails no test.
pub const PATIENCE: Duration = Duration::from_secs(90);

/// The benchmark is the only optimized build of this module. It has the machine to itself, and times some of its waits.
const IS_BENCHMARK: bool = !cfg!(debug_assertions);

/// Polls until `probe` gives something.
#[track_caller]
pub fn wait_for<T>(what: &str, mut probe: impl FnMut() -> Option<T>) -> T {
    let began = Instant::now();
    loop {
        if let Some(found) = probe() {
            return found;
        }
        assert!(began.elapsed() < PATIENCE, "timed out waiting for {what}");
        // Many tests wait at once, and quick polling would take the processor from what they wait for.
        let (share, least, most) = if IS_BENCHMARK { (10, 5, 100) } else { (4, 10, 400) };
        std::thread::sleep((began.elapsed() / share).clamp(Duration::from_millis(least), Duration::from_millis(most)));
    }
}

#[track_caller]
pub fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    wait_for(what, || holds().then_some(()));
}

/// Polls until `read` gives `expected`, and shows the last value if it never does.
#[track_caller]
pub fn wait_eq<T: PartialEq<U> + std::fmt::Debug, U: std::fmt::Debug>(mut read: impl FnMut() -> T, expected: U) {
    let began = Instant::now();
    wait_until("a value", || {
        let found = read();
        assert!(found == expected || began.elapsed() < PATIENCE * 9 / 10, "expected {expected:?}, still {found:?}");
        found == expected
    });
}

/// Lets a time pass that is itself part of what is tested, such as the length of an outage.
pub fn let_pass(seconds: u64) {
    std::thread::sleep(Duration::from_secs(seconds));
}

#[track_caller]
pub fn assert_has(text: &str, parts: &[&str]) {
    let squeezed = text.split_whitespace().collect::<Vec<_>>().join(" ");
    for part in parts {
        assert!(squeezed.contains(part), "{part:?} is not in:\n{text}");
    }
}

/// Calls `work` with each of `0..count`, from 16 threads.
pub fn in_parallel(count: usize, work: impl Fn(usize) + Sync) {
    let next = std::sync::atomic::AtomicUsize::new(0);
    let take = || Some(next.fetch_add(1, std::sync::atomic::Ordering::Relaxed)).filter(|index| *index < count);
    std::thread::scope(|scope| (0..16).for_each(|_| drop(scope.spawn(|| std::iter::from_fn(take).for_each(&work)))));
}
