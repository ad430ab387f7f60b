//! A cluster that answers badly. `docs/reference/faults.md` and `docs/contributing/internals.md` say what must happen.

mod answers;
mod gaps;
mod silence;
mod stuck;
mod writes;

use std::time::{Duration, Instant};

use crate::support::*;
