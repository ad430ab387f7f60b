//! One node, and what the process knows about it.

use std::time::{Duration, Instant};

use crate::policy::{
    counts::{Failure, NodeState},
    memory::Memory,
    node::Node,
    text::Text,
};

/// The API server gives up on a write after 34 s.
const LONGEST_DOUBT: Duration = Duration::from_secs(40);

pub struct Entry {
    pub node: Node,
    pub memory: Memory,
    /// A decision needs rules that were read after this.
    pub changed_at: Instant,
    /// The last version that differed in what rules read.
    pub changed_in: u64,
    /// When this state of the node was received.
    pub received_at: Instant,
    pub is_in_latest_list: bool,
    pub wake_at: Option<Instant>,
    pub attempts: Attempts,
}

/// How the leader's writes to the node are going.
#[derive(Default)]
pub struct Attempts {
    /// The rules that have a share in the write that is on its way.
    pub in_flight: Vec<Text>,
    /// The version that an unanswered write was made for, and when. It can land only while the node has that version.
    pub in_doubt: Option<(u64, Instant)>,
    /// Conflicts and throttled writes in a row.
    pub setbacks: u32,
    pub failed_in_a_row: u32,
    pub failures: Vec<Failure>,
    /// The rules that have given their Warning for a hold that timed out.
    pub timeouts_told: Vec<Text>,
}

impl Entry {
    pub fn new(node: Node, now: Instant) -> Self {
        Self {
            changed_in: node.version,
            node,
            memory: Memory::default(),
            changed_at: now,
            received_at: now,
            is_in_latest_list: true,
            wake_at: None,
            attempts: Attempts::default(),
        }
    }

    pub fn member(&self) -> NodeState<'_> {
        NodeState { node: &self.node, memory: &self.memory, failures: &self.attempts.failures }
    }

    pub fn is_being_written(&self) -> bool {
        !self.attempts.in_flight.is_empty()
    }

    pub fn is_failing(&self) -> bool {
        !self.attempts.failures.is_empty()
    }

    /// Room in a budget stays set aside while a write that uses it could still land.
    pub fn give_up_admission(&mut self) {
        let can_land =
            |(version, since): (u64, Instant)| version == self.node.version && since.elapsed() < LONGEST_DOUBT;
        if !self.is_being_written() && !self.attempts.in_doubt.is_some_and(can_land) {
            self.memory.admitted = Vec::new();
        }
    }
}
