//! The failures of one node's writes, and when it is tried again.

use std::time::{Duration, Instant};

use crate::{
    fleet::{Evaluation, Refusal, timers::Later},
    pacing::{LONGEST_RETRY, backoff},
    policy::{
        plan::change::{RuleChange, TaintChange},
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

#[derive(Default, PartialEq)]
pub struct Retries {
    /// The setbacks since the last failure or success.
    setbacks: u32,
    failed_in_a_row: u32,
    failures: Vec<Failure>,
    retry_at: Option<Instant>,
}

/// How a turn of the node has ended. Rules are given by UID.
pub struct Outcome<'a> {
    pub refused: &'a [(TaintChange, Refusal)],
    /// The rules whose change was not sent. Their failures stand.
    pub untried: Vec<Text>,
    /// The rules for which the node waits for a place. Their failures stand too, but can lapse.
    pub without_place: Vec<Text>,
    /// The number of nodes that fail, or that wait for their first try and are likely to fail in the same way.
    pub in_trouble: usize,
    /// No retry may come before this.
    pub not_before: Option<Instant>,
}

impl Retries {
    pub fn failures(&self) -> &[Failure] {
        &self.failures
    }

    pub fn failed_in_a_row(&self) -> u32 {
        self.failed_in_a_row
    }

    pub fn is_failing(&self) -> bool {
        self.failed_in_a_row > 0
    }

    pub fn is_backing_off(&self, now: Instant) -> bool {
        self.retry_at > Some(now)
    }

    /// Whether this change was refused for what it holds, the last time that it was sent.
    pub fn was_refused(&self, change: &TaintChange) -> bool {
        let has_failure = |rule: &RuleChange| {
            let is_its =
                |failure: &Failure| failure.rule_uid == rule.uid && failure.reason == rule.operation().error_reason();
            self.failures.iter().any(|failure| is_its(failure) && failure.is_about_content)
        };
        !change.rules.is_empty() && change.rules.iter().all(has_failure)
    }

    /// Counts a write that met a setback, or a read of the rules that the node outdated before it was answered.
    pub fn count_setback(&mut self) {
        self.setbacks += 1;
    }

    pub fn has_too_many_setbacks(&self) -> bool {
        self.setbacks >= SETBACK_LIMIT
    }

    pub fn end_turn(&mut self, outcome: Outcome, now: Now, jitter: &mut fastrand::Rng) -> Evaluation {
        if outcome.refused.iter().any(|(_, refusal)| refusal.is_setback()) {
            self.count_setback();
            if !self.has_too_many_setbacks() {
                return Evaluation::Requeued;
            }
        }
        let have_waited = self.retry_at.is_some_and(|at| at + LAPSES_AFTER <= now.instant);
        for failure in self.failures.iter_mut().filter(|failure| outcome.without_place.contains(&failure.rule_uid)) {
            failure.has_lapsed |= have_waited;
        }
        self.setbacks = 0;
        self.replace_failures(&outcome, now);
        if !outcome.refused.is_empty() {
            self.back_off(&outcome, now, jitter);
            return Evaluation::Failed;
        } else if self.failures.is_empty() {
            *self = Self::default();
        }
        Evaluation::Succeeded
    }

    fn replace_failures(&mut self, Outcome { refused, untried, without_place, .. }: &Outcome, now: Now) {
        let mut earlier = std::mem::take(&mut self.failures);
        for (rule, refusal) in
            refused.iter().flat_map(|(change, refusal)| change.rules.iter().map(move |rule| (rule, refusal)))
        {
            let new = Failure {
                rule_uid: rule.uid.clone(),
                reason: rule.operation().error_reason(),
                message: shorten(&refusal.cause().message, MESSAGE_BYTES).as_str().into(),
                is_about_content: matches!(refusal, Refusal::Content(_)),
                since: now.wall,
                has_lapsed: false,
            };
            // A failure that goes on keeps its time, so that the status need not be written again.
            let old = earlier.extract_if(.., |old| old.rule_uid == rule.uid).next();
            self.failures.retain(|other| other.rule_uid != rule.uid);
            self.failures.push(old.filter(|old| *old == Failure { since: old.since, ..new.clone() }).unwrap_or(new));
        }
        let stands = |old: &Failure| untried.contains(&old.rule_uid) || without_place.contains(&old.rule_uid);
        self.failures.extend(earlier.into_iter().filter(stands));
        self.failures.shrink_to_fit();
    }

    fn back_off(&mut self, outcome: &Outcome, now: Now, jitter: &mut fastrand::Rng) {
        self.failed_in_a_row = self.failed_in_a_row.saturating_add(1);
        let spread = SPACING.saturating_mul(outcome.in_trouble.try_into().unwrap_or(u32::MAX)).min(LONGEST_RETRY);
        let spread = spread.mul_f64(1.0 - jitter.f64() / 5.0);
        let asked_for =
            outcome.refused.iter().filter_map(|(_, refusal)| refusal.cause().retry_after).max().unwrap_or_default();
        let delay = backoff(self.failed_in_a_row, LONGEST_RETRY, jitter.u64(..)).max(spread).max(asked_for);
        self.retry_at = Some(now.instant + delay).max(outcome.not_before);
    }

    pub fn postpone(&mut self, until: Option<Instant>) {
        self.retry_at = self.retry_at.max(until);
    }

    /// When the retry is due, or after that when the failures lapse.
    pub fn wake_at(&self, now: Instant) -> Option<Later> {
        let retry_at = self.retry_at?;
        Later::at(retry_at, now).or(Later::at(retry_at + LAPSES_AFTER, now))
    }
}
