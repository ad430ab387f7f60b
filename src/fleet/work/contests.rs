//! Taints that another writer keeps putting back on one node, or keeps taking away.
//!
//! Answering each of its writes at once would make two controllers fight as fast as the API server lets them.

use std::time::{Duration, Instant};

use crate::{
    fleet::timers::Later,
    pacing::{LONGEST_RETRY, backoff},
    policy::{
        node::{Node, TaintId},
        plan::change::TaintChange,
    },
};

/// This many rounds are answered at once, because a person with kubectl may well try twice.
const FREE_ROUNDS: u32 = 2;
/// A contest is forgotten when it has had no round for this long.
const QUIET: Duration = Duration::from_secs(60);

#[derive(Default)]
pub struct Contests(Vec<Contest>);

struct Contest {
    taint: TaintId,
    rounds: u32,
    last_round: Instant,
    not_before: Instant,
    /// Whether the other writer has struck again since the last round, and our answer waits.
    has_answer_waiting: bool,
}

impl Contests {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Notes a change that has landed on the node. `seed` picks the jitter.
    pub fn note_written(&mut self, before: &Node, change: &TaintChange, now: Instant, seed: u64) {
        let Some(taint) = change.disputed_taint(before) else { return };
        let earlier = self.0.extract_if(.., |contest| contest.taint == *taint).next();
        let rounds = earlier.map_or(1, |contest| contest.rounds.saturating_add(1));
        let wait =
            if rounds > FREE_ROUNDS { backoff(rounds - FREE_ROUNDS, LONGEST_RETRY, seed) } else { Duration::ZERO };
        let (taint, not_before) = (taint.clone(), now + wait);
        self.0.push(Contest { taint, rounds, last_round: now, not_before, has_answer_waiting: false });
    }

    /// Takes the changes that must wait out of the plan. Returns those that wait for the first time in their round.
    pub fn hold_back(&mut self, node: &Node, plan: &mut Vec<TaintChange>, now: Instant) -> Vec<TaintChange> {
        let mut newly_held = Vec::new();
        for contest in self.0.iter_mut().filter(|contest| contest.not_before > now) {
            let held = plan.extract_if(.., |change| change.disputed_taint(node) == Some(&contest.taint)).next();
            if let Some(change) = held
                && !contest.has_answer_waiting
            {
                contest.has_answer_waiting = true;
                newly_held.push(change);
            }
        }
        newly_held
    }

    /// When the first of the changes that are held back may be written.
    pub fn held_back_until(&self, now: Instant) -> Option<Later> {
        let waiting = self.0.iter().filter(|contest| contest.has_answer_waiting);
        waiting.filter_map(|contest| Later::at(contest.not_before, now)).min()
    }

    pub fn forget_quiet_ones(&mut self, now: Instant) {
        self.0.retain(|contest| contest.last_round + QUIET > now);
    }

    pub fn wake_at(&self, now: Instant) -> Option<Later> {
        let ends = self.0.iter().filter_map(|contest| Later::at(contest.last_round + QUIET, now));
        ends.chain(self.held_back_until(now)).min()
    }
}
