//! A cluster that answers badly. `docs/faults.md` and `docs/internals.md` say what must happen.

mod answers;
mod gaps;
mod silence;
mod stuck;
mod writes;

use std::time::{Duration, Instant};

use crate::support::*;
