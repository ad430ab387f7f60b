//! A node's turn: it leaves the queue, gets a plan, and is written if it needs that.

use std::time::{Duration, Instant};

use super::Leader;
use crate::{
    fleet::{
        Effect, Evaluation, Load, Notice, Refusal, Seen,
        queue::Lane,
        timers::Later,
        work::{Attempt, Event, Outcome, Progress, Surroundings},
    },
    policy::{
        plan::{change::TaintChange, plan, timeout},
        requirements::sources::{SourceId, State},
        text::Text,
    },
};

/// Most evaluations in a sweep need no write, so no answer paces them. They stop after this many to let inputs in.
const EVALUATIONS_IN_A_ROW: usize = 256;

impl Leader {
    /// Evaluates nodes until none is ready or every worker has a write.
    pub fn work_through_queue(&mut self, seen: &mut Seen) {
        let now = seen.view.now.instant;
        self.resume_at = Later::after(Duration::ZERO, now);
        for _ in 0..EVALUATIONS_IN_A_ROW {
            self.share_budgets(seen);
            let Some(name) = self.next_in_line(seen) else {
                self.resume_at = None;
                break;
            };
            self.evaluate(&name, seen);
        }
        if let added @ 1.. = self.queue.take_added() {
            seen.tell(Notice::Queued(added));
        }
        self.pace.note_backlog(self.queue.backlog(), now);
        if self.overview(seen).load() != Load::Wave {
            self.announcer.announce_nodes(&mut seen.effects);
        }
        if self.overview(seen).is_in_wave() {
            self.announcer.note_wave();
        } else if self.queue.is_idle() {
            self.announcer.note_idle(&seen.view);
        }
        let deleted = seen.view.rules.iter().filter(|rule| rule.terminating);
        let deletion_seen = deleted.filter_map(|rule| self.overview(seen).seems_done_with(rule)).max();
        seen.effects.extend(deletion_seen.and_then(|since| seen.inventory.catch_up_with(since, &seen.view)));
    }

    /// A node that has changed since the rules were read waits for another read, unless it has done so too often.
    fn next_in_line(&mut self, seen: &mut Seen) -> Option<Text> {
        let mut parked = None::<(Instant, Lane)>;
        let next = self.queue.pop(self.workers, |name, lane, waiting_since| {
            let Some(changed_at) = seen.changed_since_rules(name) else { return true };
            if seen.view.rules_as_of() > Some(waiting_since) {
                // The node has had a read that began after it was queued, and has changed again during that read.
                self.work.update(name, |work| work.retries.count_setback());
            }
            if self.work.get(name).retries.has_too_many_setbacks() {
                return true;
            }
            parked =
                Some(parked.map_or((changed_at, lane), |(newest, first)| (newest.max(changed_at), first.min(lane))));
            false
        });
        seen.effects
            .extend(parked.and_then(|(after, lane)| self.pace.ask_for_rules(after, lane, seen.view.now.instant)));
        let (name, waiting_since) = next?;
        seen.tell(Notice::Dequeued(seen.view.now.since(waiting_since)));
        Some(name)
    }

    /// What the node needs written now.
    fn wanted(&mut self, name: &Text, seen: &mut Seen) -> Vec<TaintChange> {
        let overview = self.overview(seen);
        let plan = overview.state(name).map(|state| plan(state.node, state.memory, &overview.context));
        let (Some(plan), Some(node)) = (plan, seen.inventory.node(name)) else { return Vec::new() };
        let mut around =
            Surroundings { now: seen.view.now.instant, jitter: &mut self.jitter, effects: &mut seen.effects };
        self.work.update(name, |work| work.choose(node, plan, &mut around))
    }

    /// Plans for a node that has just left the queue, and begins its write if it needs one.
    fn evaluate(&mut self, name: &Text, seen: &mut Seen) {
        let (changes, now) = (self.wanted(name, seen), seen.view.now.instant);
        let not_before = seen.inventory.node(name).and_then(|node| self.ledgers.write_not_before(node, now));
        let result = if seen.changed_since_rules(name).is_some() {
            // What the node needs counts as failed. Its last change has yet to be judged under fresh rules.
            let starved = changes.into_iter().map(|change| (change, Refusal::Starved)).collect();
            let result = self.note_refusals(name, starved, Vec::new(), seen);
            self.enqueue(name, Lane::Retry, seen);
            result
        } else if not_before.is_some() {
            self.work.update(name, |work| work.retries.postpone(not_before));
            Evaluation::Requeued
        } else if !changes.is_empty()
            && let Some(node) = seen.inventory.node(name)
        {
            self.pace.note_write(now);
            let request = self.work.update(name, |work| work.begin(node, self.rules.clone(), changes, now));
            return seen.effects.extend(request);
        } else {
            self.tell_timeouts(name, seen);
            self.note_refusals(name, Vec::new(), Vec::new(), seen)
        };
        self.end_turn(name, result, now, seen);
    }

    /// The read is not taken in, because the watch would then roll it back.
    pub fn sources_read(&mut self, name: &Text, states: &[(SourceId, State)], seen: &mut Seen) {
        // If the watch has brought news meanwhile, it may agree with the read, and the plan be out of date all the same.
        let has_news = seen.inventory.get(name).map(|entry| entry.changed_at)
            > self.work.get(name).attempt().map(|attempt| attempt.began.into());
        let check = |(source, read): &(SourceId, State)| match (self.followed.sources.get(source), read) {
            (_, State::Unreadable(why)) => Some((source.clone(), Refusal::Unconfirmed(source.clone(), why.clone()))),
            (Some(watched), _) if watched.agrees_on(read, name) && !has_news => None,
            _ => Some((source.clone(), Refusal::WatchLags(source.clone()))),
        };
        self.step(name, Event::SourcesRead(states.iter().filter_map(check).collect()), seen);
    }

    pub fn step(&mut self, name: &Text, event: Event, seen: &mut Seen) {
        let now = seen.view.now.instant;
        if let (Event::Patched(Err(Refusal::InDoubt(_))), Some(attempt)) = (&event, self.work.get(name).attempt()) {
            self.ledgers.with_place_for(name).for_each(|ledger| ledger.doubt_write(&attempt.node, now));
        }
        let mut around = Surroundings { now, jitter: &mut self.jitter, effects: &mut seen.effects };
        match self.work.update(name, |work| work.step(event, &mut around)) {
            Progress::Waiting => self.review(name, seen),
            Progress::Done(attempt) => self.conclude(name, *attempt, seen),
            Progress::Abandoned(began) => self.end_turn(name, Evaluation::Succeeded, began, seen),
        }
    }

    fn conclude(&mut self, name: &Text, attempt: Attempt, seen: &mut Seen) {
        // A finalizer may have waited for this write, and a failure may have a new message.
        self.announce(&attempt.sharers, seen);
        let has_changed = seen
            .inventory
            .node(name)
            .is_some_and(|node| !node.reads_the_same_as(&attempt.node, self.rules.taint_keys()));
        let untried = attempt.untried().cloned().collect();
        let result = self.note_refusals(name, attempt.refused, untried, seen);
        let is_backing_off = self.work.get(name).retries.is_backing_off(seen.view.now.instant);
        if result == Evaluation::Requeued {
            self.enqueue(name, Lane::Requeued, seen);
        } else {
            self.tell_timeouts(name, seen);
            // The node may have changed in a way that the plan neither knew nor made, or some of the plan may be left.
            if (!self.wanted(name, seen).is_empty() && !is_backing_off) || has_changed {
                self.enqueue(name, Lane::Changed, seen);
            }
        }
        self.end_turn(name, result, attempt.began, seen);
    }

    /// `untried` has the UIDs of the rules whose change was not sent. Their failures stand.
    fn note_refusals(
        &mut self,
        name: &Text,
        refused: Vec<(TaintChange, Refusal)>,
        untried: Vec<Text>,
        seen: &mut Seen,
    ) -> Evaluation {
        let now = seen.view.now;
        let conflicts = refused.iter().filter(|(_, refusal)| matches!(refusal, Refusal::Conflict(_)));
        seen.effects.extend(conflicts.map(|(change, _)| Effect::Tell(Notice::Conflict(change.clone()))));
        let without_place =
            self.overview(seen).rules_where(name, |state, rule, context| state.fails_without_place(rule, context));
        let not_before = seen.inventory.node(name).and_then(|node| self.ledgers.retry_not_before(node, now.instant));
        let in_trouble = self.work.failing() + self.queue.backlog();
        let outcome = Outcome { refused: &refused, untried, without_place, in_trouble, not_before };
        let result = self.work.update(name, |work| work.retries.end_turn(outcome, now, &mut self.jitter));
        let tries = self.work.get(name).retries.failed_in_a_row();
        if result == Evaluation::Failed {
            for (change, refusal) in refused {
                seen.tell(Notice::Failed { node: name.clone(), change, refusal, tries });
            }
        }
        result
    }

    /// Each hold that has timed out and goes on gets one Warning.
    fn tell_timeouts(&mut self, name: &Text, seen: &mut Seen) {
        let told = &self.work.get(name).timeouts_told;
        let timed_out = self.overview(seen).rules_where(name, |state, rule, context| {
            timeout::is_overdue(rule, state.node, told.contains(&rule.uid), context)
        });
        for rule_uid in timed_out.iter().filter(|uid| !told.contains(uid)).cloned() {
            seen.tell(Notice::TimedOut { node: name.clone(), rule_uid });
        }
        self.work.update(name, |work| work.timeouts_told = timed_out);
    }

    pub(super) fn end_turn(&mut self, name: &Text, result: Evaluation, began: Instant, seen: &mut Seen) {
        self.queue.done(name);
        seen.tell(Notice::Evaluated { node: name.clone(), result, took: seen.view.now.since(began) });
        self.review(name, seen);
    }
}
