//! All that the leader keeps for one node: its write, its failures, and what it has yet to write or to tell.

mod all;
mod attempt;
mod contests;
mod retries;

use std::{
    collections::BTreeSet,
    sync::Arc,
    time::{Duration, Instant},
};

pub use all::Workload;
pub use attempt::Attempt;
use contests::Contests;
pub use retries::Outcome;
use retries::Retries;

use super::{Effect, Notice, Refusal, timers::Later};
use crate::policy::{
    node::{MarkerKind, Node, Record},
    plan::{
        change::{RuleChange, TaintChange},
        comparison::Comparison,
    },
    requirements::sources::SourceId,
    rule::{Rule, RuleSet},
    text::Text,
    waits::Decisive,
};

/// The wait after a 429 that has no `Retry-After`.
const DEFAULT_PAUSE: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct NodeWork {
    write: Write,
    pub retries: Retries,
    contests: Contests,
    /// Records for taints that are on the node without one, by rule UID. Without its record a taint could be stranded, so
    /// these are written before anything else.
    owed_records: Vec<(Text, Record)>,
    /// Markers that keep an edited rule from taking the node for one that is joining. These too come before any plan.
    owed_markers: Vec<RuleChange>,
    /// The UIDs of the rules that have given their Warning for a hold that timed out.
    pub timeouts_told: Vec<Text>,
    pub decisive: Decisive,
}

/// The node keeps its worker in every state but the first.
#[derive(Default)]
enum Write {
    #[default]
    Idle,
    /// The sources are being read afresh, before the first patch.
    Confirming(Box<Attempt>),
    Patching(Box<Attempt>),
    /// After a conflict or a lost answer, the node has been read again since this instant, to see where things stand.
    Rereading(Box<Attempt>, Box<Refusal>, Instant),
    /// The write was throttled. Keeping its worker until this instant is what slows the whole wave down.
    Paused(Box<Attempt>, Instant),
    /// The node is gone. The answer to the request that began then is still to come, and is of no use.
    Abandoned(Instant),
}

pub enum Event {
    /// The sources have been read. These are the ones that did not bear out their watch.
    SourcesRead(Vec<(SourceId, Refusal)>),
    Patched(Result<Node, Refusal>),
    /// This is `None` if the node could not be read.
    Reread(Option<Node>),
    TimePassed,
}

/// How a node's write stands after a step.
pub enum Progress {
    Waiting,
    Done(Box<Attempt>),
    /// The write began at this instant, and its node is gone.
    Abandoned(Instant),
}

/// What a step works with besides the node's own work.
pub struct Surroundings<'a> {
    pub now: Instant,
    pub jitter: &'a mut fastrand::Rng,
    pub effects: &'a mut Vec<Effect>,
}

impl NodeWork {
    pub fn is_empty(&self) -> bool {
        matches!(self.write, Write::Idle)
            && self.retries == Retries::default()
            && self.contests.is_empty()
            && self.owed_records.is_empty()
            && self.owed_markers.is_empty()
            && self.timeouts_told.is_empty()
            && self.decisive.is_empty()
    }

    pub fn attempt(&self) -> Option<&Attempt> {
        match &self.write {
            Write::Confirming(attempt)
            | Write::Patching(attempt)
            | Write::Rereading(attempt, ..)
            | Write::Paused(attempt, _) => Some(attempt),
            Write::Idle | Write::Abandoned(_) => None,
        }
    }

    pub fn is_paused(&self) -> bool {
        matches!(self.write, Write::Paused(..))
    }

    pub fn rereading_since(&self) -> Option<Instant> {
        if let Write::Rereading(_, _, since) = self.write { Some(since) } else { None }
    }

    pub fn owes_record(&self, rule: &Rule) -> bool {
        self.owed_records.iter().any(|(uid, _)| *uid == rule.uid)
    }

    pub fn owes_marker(&self, rule: &Rule) -> bool {
        self.owed_markers.iter().any(|owed| owed.uid == rule.uid)
    }

    /// Whether something of the rule's is on its way to the node, or is owed to it.
    pub fn concerns(&self, rule: &Rule) -> bool {
        self.owes_record(rule) || self.attempt().is_some_and(|attempt| attempt.sharers.contains(&rule.uid))
    }

    /// Whether a retry or a contest keeps the node from being written, unless it changes.
    pub fn must_wait(&self, now: Instant) -> bool {
        self.retries.is_backing_off(now) || self.contests.held_back_until(now).is_some()
    }

    pub fn wake_at(&self, now: Instant) -> Option<Later> {
        match self.write {
            Write::Paused(_, until) => Later::after(until.saturating_duration_since(now), now),
            _ => self.retries.wake_at(now).into_iter().chain(self.contests.wake_at(now)).min(),
        }
    }

    pub fn owe_record(&mut self, rule: &Rule, record: Record) {
        self.owed_records.push((rule.uid.clone(), record));
    }

    pub fn owe_marker(&mut self, rule: &Rule) {
        self.owed_markers
            .push(RuleChange { mark: Some(MarkerKind::Passed), ..RuleChange::for_rule(&rule.uid, &rule.name) });
    }

    /// Forgets everything, because the node is gone. Only a request that is on its way still has to be waited for.
    pub fn abandon(&mut self) -> Progress {
        match std::mem::take(self).write {
            Write::Paused(attempt, _) => Progress::Abandoned(attempt.began),
            Write::Confirming(attempt) | Write::Patching(attempt) | Write::Rereading(attempt, ..) => {
                self.wait(Write::Abandoned(attempt.began))
            }
            other => self.wait(other),
        }
    }

    /// What to write of the node's plan. That is only what is owed, if anything is, and nothing that is contested.
    pub fn choose(&mut self, node: &Node, mut plan: Vec<TaintChange>, around: &mut Surroundings) -> Vec<TaintChange> {
        self.owed_records.retain(|(_, record)| node.lacks_record_for(&record.taint));
        if !self.owed_records.is_empty() {
            return vec![TaintChange::of_records(&self.owed_records)];
        }
        self.owed_markers.retain(|owed| !node.markers.contains(&MarkerKind::Passed.of(&owed.uid)));
        if !self.owed_markers.is_empty() {
            return vec![TaintChange::of_annotations(self.owed_markers.clone())];
        }
        self.contests.forget_quiet_ones(around.now);
        let contested = self.contests.hold_back(node, &mut plan, around.now).into_iter();
        around.effects.extend(contested.map(|change| Effect::TellOfContest { node: node.clone().into(), change }));
        plan
    }

    /// Begins to write these changes, and returns the first request.
    pub fn begin(
        &mut self,
        node: &Node,
        rules: Arc<RuleSet>,
        changes: Vec<TaintChange>,
        now: Instant,
    ) -> Option<Effect> {
        let (mut left_out, mut sent): (Vec<_>, Vec<_>) =
            changes.into_iter().partition(|change| self.retries.was_refused(change));
        if sent.is_empty() {
            // The refused changes take turns, so that one which is allowed again is found.
            sent.push(left_out.remove((self.retries.failed_in_a_row() as usize).checked_rem(left_out.len())?));
        }
        let sharers =
            sent.iter().chain(&left_out).flat_map(|change| &change.rules).map(|rule| rule.uid.clone()).collect();
        let sources = BTreeSet::from_iter(sent.iter().flat_map(|change| change.sources_to_confirm(&rules)));
        let (unsent, refused) = Default::default();
        let mut attempt =
            Box::new(Attempt { node: node.clone(), rules, began: now, sharers, sent, unsent, left_out, refused });
        let request;
        (request, self.write) = match sources.is_empty() {
            true => (attempt.next_patch(), Write::Patching(attempt)),
            false => (Some(Effect::ReadSources { name: node.name.clone(), sources }), Write::Confirming(attempt)),
        };
        request
    }

    pub fn step(&mut self, event: Event, around: &mut Surroundings) -> Progress {
        match (std::mem::take(&mut self.write), event) {
            (Write::Confirming(mut attempt), Event::SourcesRead(unconfirmed)) => {
                unconfirmed.iter().for_each(|(source, refusal)| attempt.refuse_what_rests_on(source, refusal));
                self.go_on(attempt, around)
            }
            (Write::Patching(mut attempt), Event::Patched(Ok(node))) => {
                self.compare(&mut attempt, &node, &Refusal::NotShown, around);
                attempt.node = node;
                self.go_on(attempt, around)
            }
            (Write::Patching(attempt), Event::Patched(Err(refusal))) => self.patch_refused(attempt, refusal, around),
            (Write::Rereading(mut attempt, refusal, _), Event::Reread(node)) => {
                match (&*refusal, node) {
                    (Refusal::InDoubt(_), Some(node)) => self.compare(&mut attempt, &node, &refusal, around),
                    _ => attempt.refuse_sent(&refusal),
                }
                // What has not been sent was planned for a version of the node that may be gone.
                Progress::Done(attempt)
            }
            (Write::Paused(attempt, until), Event::TimePassed) if until <= around.now => Progress::Done(attempt),
            (Write::Abandoned(began), Event::SourcesRead(_) | Event::Patched(_) | Event::Reread(_)) => {
                Progress::Abandoned(began)
            }
            (write, _) => self.wait(write),
        }
    }

    fn patch_refused(&mut self, mut attempt: Box<Attempt>, refusal: Refusal, around: &mut Surroundings) -> Progress {
        match &refusal {
            Refusal::Conflict(_) | Refusal::NotFound(_) | Refusal::InDoubt(_) => {
                around.effects.push(Effect::GetNode(attempt.node.name.clone()));
                return self.wait(Write::Rereading(attempt, refusal.into(), around.now));
            }
            Refusal::Throttled(cause) => {
                attempt.refuse_sent(&refusal);
                return self.wait(Write::Paused(attempt, around.now + cause.retry_after.unwrap_or(DEFAULT_PAUSE)));
            }
            Refusal::Content(_) if attempt.sent.len() > 1 => attempt.unsent.extend(std::mem::take(&mut attempt.sent)),
            _ => attempt.refuse_sent(&refusal),
        }
        self.go_on(attempt, around)
    }

    /// Counts a change as written only if the node shows it. The others are refused with `refusal`.
    fn compare(&mut self, attempt: &mut Attempt, after: &Node, refusal: &Refusal, around: &mut Surroundings) {
        let Comparison { shown, not_shown, has_other_loss, lost_records } =
            Comparison::of(&attempt.node, std::mem::take(&mut attempt.sent), after);
        attempt.refused.extend(not_shown.into_iter().map(|change| (change, refusal.clone())));
        if has_other_loss {
            // The plan had counted on what is gone, so the node needs a new one.
            attempt.refused.extend(shown.iter().map(|change| (change.clone(), Refusal::OtherLoss)));
        }
        if !lost_records.is_empty() {
            self.owed_records.extend(lost_records);
            attempt.unsent.push_front(TaintChange::of_records(&self.owed_records));
        }
        for change in &shown {
            self.contests.note_written(&attempt.node, change, around.now, around.jitter.u64(..));
        }
        if !shown.is_empty() {
            let (before, rules, decisive) =
                (attempt.node.clone().into(), attempt.rules.clone(), self.decisive.take_for(&shown));
            around.effects.push(Effect::Tell(Notice::Written { before, changes: shown, rules, decisive }));
        }
    }

    fn go_on(&mut self, mut attempt: Box<Attempt>, around: &mut Surroundings) -> Progress {
        let Some(patch) = attempt.next_patch() else { return Progress::Done(attempt) };
        around.effects.push(patch);
        self.wait(Write::Patching(attempt))
    }

    fn wait(&mut self, write: Write) -> Progress {
        self.write = write;
        Progress::Waiting
    }
}
