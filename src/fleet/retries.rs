//! The nodes whose writes are not landing, and when each is tried again.

use std::{
    collections::HashMap,
    time::{Duration, Instant},
};

use super::Refusal;
use crate::{
    pacing::{LONGEST_RETRY, backoff},
    policy::{
        plan::change::RuleChange,
        status::Failure,
        text::{Text, shorten},
        time::Now,
    },
};

/// This many conflicts or throttled writes in a row are a failure.
const SETBACK_LIMIT: u32 = 10;
/// A retry waits this long for each node in trouble. That makes about 200 retries a second however many nodes fail,
/// which a struggling API server can bear.
const SPACING: Duration = Duration::from_millis(5);
/// A failure's message is cut to this, so that 250 failures fit in a status many times over.
const MESSAGE_BYTES: usize = 1024;

/// By node name. A node whose last write landed has no entry.
#[derive(Default)]
pub struct Retries(HashMap<Text, Attempts>);

#[derive(Default)]
struct Attempts {
    /// Conflicts and throttled writes since the last failure.
    setbacks: u32,
    failed_in_a_row: u32,
    failures: Box<[Failure]>,
    retry_at: Option<Instant>,
}

impl Retries {
    pub fn failures(&self, node: &Text) -> &[Failure] {
        self.0.get(node).map_or(&[], |attempts| &attempts.failures)
    }

    pub fn is_failing(&self, node: &Text) -> bool {
        !self.failures(node).is_empty()
    }

    pub fn retry_at(&self, node: &Text) -> Option<Instant> {
        self.0.get(node)?.retry_at
    }

    /// Counts a conflict or a throttled write. Returns whether there have been too many to try again at once.
    pub fn count_setback(&mut self, node: &Text) -> bool {
        let attempts = self.0.entry(node.clone()).or_default();
        attempts.setbacks += 1;
        attempts.setbacks >= SETBACK_LIMIT
    }

    /// Replaces the node's failures and sets the time of its retry. Returns how many tries in a row have failed.
    ///
    /// `backlog` is the number of nodes that wait for their first try, and are likely to fail in the same way.
    pub fn fail(
        &mut self,
        node: &Text,
        refused: &[(RuleChange, Refusal)],
        backlog: usize,
        now: Now,
        jitter: &mut fastrand::Rng,
    ) -> u32 {
        let in_trouble = u32::try_from(self.0.len() + backlog).unwrap_or(u32::MAX);
        let spread = SPACING.saturating_mul(in_trouble).min(LONGEST_RETRY).mul_f64(1.0 - jitter.f64() / 5.0);
        let asked_for = refused.iter().filter_map(|(_, refusal)| refusal.retry_after).max().unwrap_or_default();

        let attempts = self.0.entry(node.clone()).or_default();
        let failures = refused.iter().map(|(change, refusal)| {
            let (reason, message) = (change.operation().error_reason(), shorten(&refusal.message, MESSAGE_BYTES));
            let new =
                Failure { rule_uid: change.uid.clone(), reason, message: message.as_str().into(), since: now.wall };
            // A failure that goes on keeps its time, so that the status need not be written again.
            let is_same = |old: &&Failure| Failure { since: old.since, ..new.clone() } == **old;
            attempts.failures.iter().find(is_same).cloned().unwrap_or(new)
        });
        let failed_in_a_row = attempts.failed_in_a_row.saturating_add(1);
        let delay = backoff(failed_in_a_row, LONGEST_RETRY, jitter.u64(..)).max(spread).max(asked_for);
        *attempts = Attempts {
            setbacks: 0,
            failed_in_a_row,
            failures: failures.collect(),
            retry_at: Some(now.instant + delay),
        };
        failed_in_a_row
    }

    pub fn forget(&mut self, node: &Text) {
        self.0.remove(node);
    }
}
