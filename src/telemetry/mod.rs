//! How the process reports on itself.

pub mod health;
pub mod logging;
pub mod metrics;
