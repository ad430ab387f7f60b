//! A cluster that answers badly. Each file is one section of `docs/faults.md`.

mod answers;
mod gaps;
mod silence;
mod stuck;
mod writes;

use std::time::{Duration, Instant};

use crate::support::*;

/// Lets a time pass that is itself part of the fault, such as the length of an outage.
fn let_pass(seconds: u64) {
    let began = Instant::now();
    wait_until("the time to pass", || began.elapsed() > Duration::from_secs(seconds));
}
