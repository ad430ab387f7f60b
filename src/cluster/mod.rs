//! Talking to the API server, through kube.
//!
//! [`kubeconfig`] finds the cluster, [`client`] builds the `kube::Client`, and [`watch`] wraps `watcher()`. Most other files
//! serve one kind of object.

pub mod client;
mod error;
pub mod evaluations;
pub mod events;
pub mod kubeconfig;
pub mod lease;
pub mod list;
pub mod metadata;
pub mod nodes;
pub mod rights;
pub mod rule_cache;
pub mod rules;
pub mod sources;
pub mod taint_keys;
pub mod watch;

use std::time::Instant;

#[cfg(test)]
pub use error::NotLeader;
pub use error::{Error, RequestError, cannot, optional, root_cause};
use k8s_openapi::jiff::Timestamp;

use crate::policy::time::Now;

pub fn now() -> Now {
    Now { wall: Timestamp::now().into(), instant: Instant::now() }
}
