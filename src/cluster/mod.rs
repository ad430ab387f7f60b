//! Talking to the API server.

pub mod client;
pub mod daemon_sets;
pub mod error;
pub mod events;
pub mod join_gate;
pub mod lease;
pub mod nodes;
pub mod pacing;
mod page;
pub mod rule_cache;
pub mod rules;
pub mod watch;

use std::sync::{Mutex, MutexGuard, PoisonError};

use k8s_openapi::jiff::Timestamp;
use serde::{Deserialize, Deserializer};

use crate::policy::{rule::Rule, text::Text, time::Moment};

pub fn now() -> Moment {
    Timestamp::now().into()
}

/// A core task that panics ends the process, so poisoning carries no news.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The metadata that this program reads, without `managedFields` and its like.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Metadata {
    pub name: Text,
    pub uid: Text,
    #[serde(deserialize_with = "version")]
    pub resource_version: u64,
    pub generation: i64,
    pub creation_timestamp: Option<Moment>,
    pub deletion_timestamp: Option<Moment>,
    pub finalizers: Vec<String>,
}

impl Metadata {
    /// Whether `rule` was compiled from this very spec.
    pub fn describes(&self, rule: &Rule) -> bool {
        (&self.uid, self.generation, self.deletion_timestamp.is_some())
            == (&rule.uid, rule.generation, rule.terminating)
    }
}

/// The versions of one kind of resource are increasing integers, which is how a late event is told from a new one.
fn version<'de, D: Deserializer<'de>>(deserializer: D) -> Result<u64, D::Error> {
    String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
}
