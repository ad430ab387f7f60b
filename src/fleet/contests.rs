//! Taints that another writer keeps putting back, or keeps taking away.
//!
//! Answering each of its writes at once would make two controllers fight as fast as the API server lets them.

use std::{
    collections::HashMap,
    time::{Duration, Instant},
};

use crate::{
    pacing::{LONGEST_RETRY, backoff},
    policy::{
        node::{Node, TaintId},
        plan::change::{TaintChange, TaintEdit},
        text::Text,
    },
};

/// This many rounds are answered at once, because a person with kubectl may well try twice.
const FREE_ROUNDS: u32 = 2;
/// A contest is forgotten when it has had no round for this long.
pub const QUIET: Duration = Duration::from_secs(60);

/// By node name.
#[derive(Default)]
pub struct Contests(HashMap<Text, Vec<Contest>>);

struct Contest {
    taint: TaintId,
    rounds: u32,
    not_before: Instant,
    is_told: bool,
}

/// The taint, if the change undoes someone else's edit: it removes a taint with no record, or adds one that has one.
fn undone_taint<'a>(node: &Node, change: &'a TaintChange) -> Option<&'a TaintId> {
    match change.taint.as_ref()? {
        TaintEdit::Add(taint, _) => node.has_record_for(taint).then_some(taint),
        TaintEdit::Remove(taint) => (!node.has_record_for(taint)).then_some(taint),
    }
}

impl Contests {
    /// Notes a change that has landed on the node. Returns whether it was a round of a contest.
    pub fn note_written(&mut self, before: &Node, change: &TaintChange, now: Instant, seed: u64) -> bool {
        let Some(taint) = undone_taint(before, change) else { return false };
        let contests = self.0.entry(before.name.clone()).or_default();
        let earlier = contests.extract_if(.., |contest| contest.taint == *taint).next();
        let rounds = earlier.map_or(1, |contest| contest.rounds.saturating_add(1));
        let wait =
            if rounds > FREE_ROUNDS { backoff(rounds - FREE_ROUNDS, LONGEST_RETRY, seed) } else { Duration::ZERO };
        contests.push(Contest { taint: taint.clone(), rounds, not_before: now + wait, is_told: false });
        true
    }

    /// Whether the change must wait. If so, the answer says whether this is the first time in this round.
    pub fn hold_back(&mut self, node: &Node, change: &TaintChange, now: Instant) -> Option<bool> {
        let (contests, taint) = (self.0.get_mut(&node.name)?, undone_taint(node, change)?);
        let contest = contests.iter_mut().find(|contest| contest.taint == *taint && contest.not_before > now)?;
        Some(!std::mem::replace(&mut contest.is_told, true))
    }

    /// When the first of the node's changes that are held back may be written.
    pub fn held_back_until(&self, node: &Text, now: Instant) -> Option<Instant> {
        let held_back = self.0.get(node)?.iter().filter(|contest| contest.is_told && contest.not_before > now);
        held_back.map(|contest| contest.not_before).min()
    }

    pub fn forget(&mut self, node: &Text) {
        self.0.remove(node);
    }
}
