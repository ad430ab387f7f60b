//! A cluster that answers badly. Each file is one section of `docs/faults.md`.

mod answers;
mod gaps;
mod silence;
mod stuck;
mod writes;

use std::time::{Duration, Instant};

use crate::support::*;
