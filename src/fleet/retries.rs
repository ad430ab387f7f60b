//! The nodes whose writes are not landing, and when each is tried again.

use std::{
    collections::HashMap,
    time::{Duration, Instant},
};

use super::Refusal;
use crate::{
    pacing::{LONGEST_RETRY, backoff},
    policy::{
        plan::change::{RuleChange, TaintChange},
        rule::Rule,
        status::Failure,
        text::{Text, shorten},
        time::Now,
    },
};

/// This many setbacks in a row are a failure.
const SETBACK_LIMIT: u32 = 10;
/// A retry waits this long for each node in trouble. That makes about 200 retries a second however many nodes fail,
/// which a struggling API server can bear.
const SPACING: Duration = Duration::from_millis(5);
/// A failure lapses once its retry has waited this long for a place in a budget.
const LAPSES_AFTER: Duration = Duration::from_secs(30);
/// A failure's message is cut to this, so that 250 failures fit in a status many times over.
const MESSAGE_BYTES: usize = 1024;

/// By node name. A node whose last write landed has no entry.
#[derive(Default)]
pub struct Retries(HashMap<Text, Attempts>);

#[derive(Default)]
struct Attempts {
    /// The setbacks since the last failure or success.
    setbacks: u32,
    failed_in_a_row: u32,
    failures: Vec<Failure>,
    retry_at: Option<Instant>,
}

impl Retries {
    pub fn failures(&self, node: &Text) -> &[Failure] {
        self.0.get(node).map_or(&[], |attempts| &attempts.failures)
    }

    pub fn is_failing(&self, node: &Text) -> bool {
        !self.failures(node).is_empty()
    }

    pub fn has_failed(&self, node: &Text, rule: &Rule) -> bool {
        self.failures(node).iter().any(|failure| failure.rule_uid == rule.uid)
    }

    pub fn failed_in_a_row(&self, node: &Text) -> u32 {
        self.0.get(node).map_or(0, |attempts| attempts.failed_in_a_row)
    }

    /// When the node's back-off ends, unless it has ended.
    pub fn backs_off_until(&self, node: &Text, now: Instant) -> Option<Instant> {
        self.0.get(node)?.retry_at.filter(|at| *at > now)
    }

    /// When the node's failures lapse, if it is not tried before then.
    pub fn lapses_at(&self, node: &Text) -> Option<Instant> {
        Some(self.0.get(node)?.retry_at? + LAPSES_AFTER)
    }

    /// Lets the failures of the rules with these UIDs lapse, if it is time for that.
    pub fn let_lapse(&mut self, node: &Text, rules: &[Text], now: Instant) {
        let is_due = self.lapses_at(node).is_some_and(|at| at <= now);
        let failures = self.0.get_mut(node).into_iter().flat_map(|attempts| &mut attempts.failures);
        failures.for_each(|failure| failure.has_lapsed |= is_due && rules.contains(&failure.rule_uid));
    }

    /// Whether this change was refused for what it holds, the last time that it was sent.
    pub fn was_refused(&self, node: &Text, change: &TaintChange) -> bool {
        change.rules.iter().all(|rule| {
            let is_its =
                |failure: &&Failure| failure.rule_uid == rule.uid && failure.reason == rule.operation().error_reason();
            self.failures(node).iter().find(is_its).is_some_and(|failure| failure.is_about_content)
        })
    }

    /// Counts a write that met a setback, or a read of the rules that the node outdated before it was answered.
    /// Returns whether there have been too many to try again at once.
    pub fn count_setback(&mut self, node: &Text) -> bool {
        let attempts = self.0.entry(node.clone()).or_default();
        attempts.setbacks += 1;
        attempts.setbacks >= SETBACK_LIMIT
    }

    /// Ends the node's failures, except those of the rules with these UIDs.
    pub fn keep_only(&mut self, node: &Text, rules: &[Text]) {
        let Some(attempts) = self.0.get_mut(node) else { return };
        attempts.failures.retain(|failure| rules.contains(&failure.rule_uid));
        attempts.setbacks = 0;
        if attempts.failures.is_empty() {
            self.forget(node);
        }
    }

    /// Notes these failures in place of any earlier ones of their rules, and sets the time of the node's retry.
    ///
    /// `backlog` is the number of nodes that wait for their first try, and are likely to fail in the same way.
    pub fn fail(
        &mut self,
        node: &Text,
        refused: &[(RuleChange, Refusal)],
        backlog: usize,
        now: Now,
        jitter: &mut fastrand::Rng,
    ) {
        let in_trouble = u32::try_from(self.0.len() + backlog).unwrap_or(u32::MAX);
        let spread = SPACING.saturating_mul(in_trouble).min(LONGEST_RETRY).mul_f64(1.0 - jitter.f64() / 5.0);
        let asked_for = refused.iter().filter_map(|(_, refusal)| refusal.retry_after).max().unwrap_or_default();

        let attempts = self.0.entry(node.clone()).or_default();
        for (change, refusal) in refused {
            let new = Failure {
                rule_uid: change.uid.clone(),
                reason: change.operation().error_reason(),
                message: shorten(&refusal.message, MESSAGE_BYTES).as_str().into(),
                is_about_content: refusal.is_about_content,
                since: now.wall,
                has_lapsed: false,
            };
            match attempts.failures.iter_mut().find(|old| old.rule_uid == new.rule_uid) {
                // A failure that goes on keeps its time, so that the status need not be written again.
                Some(old) if old.reason == new.reason && old.message == new.message && !old.has_lapsed => {}
                Some(old) => *old = new,
                None => attempts.failures.push(new),
            }
        }
        attempts.failures.shrink_to_fit();
        attempts.failed_in_a_row = attempts.failed_in_a_row.saturating_add(1);
        let delay = backoff(attempts.failed_in_a_row, LONGEST_RETRY, jitter.u64(..)).max(spread).max(asked_for);
        attempts.retry_at = Some(now.instant + delay);
    }

    pub fn postpone(&mut self, node: &Text, until: Instant) {
        self.0.get_mut(node).into_iter().for_each(|attempts| attempts.retry_at = attempts.retry_at.max(Some(until)));
    }

    pub fn forget(&mut self, node: &Text) {
        self.0.remove(node);
    }
}
