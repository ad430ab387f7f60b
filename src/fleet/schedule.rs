//! When a node is evaluated: after a change, in a sweep, or when its timer fires, and always under fresh rules.

use std::time::{Duration, Instant};

use super::{Effect, Fleet, Report, queue::Lane};
use crate::policy::{plan::life::joining_for, requirements::sources::SourceId, text::Text, time::sooner};

/// Most evaluations in a sweep need no write, so no answer paces them. They stop after this many to let inputs in.
const EVALUATIONS_IN_A_ROW: usize = 256;
/// One read of the rules after another would take a good part of an API server that a wave keeps busy.
const READ_GAP_IN_WAVE: Duration = Duration::from_millis(250);

/// Each node can have a timer, so no variant is larger than a name.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Timer {
    /// A wait of the node with this name has run out, or its retry is due.
    Node(Text),
    /// A write that was throttled has held on to its worker for long enough.
    Pause(Text),
    /// Nobody has fought over the taints of the node with this name for a while.
    ContestOver(Text),
    /// A source has been failing for too long to rely on what was last known of it.
    SourceLost(Box<SourceId>),
    /// A bypass is over, which changes its rule's status even if it changes no node.
    BypassOver,
    /// The rules with news are due to be reconciled.
    News,
    /// The API server is due to be asked whether it is still there.
    Probe,
    /// The nodes that a wave has brought have waited long enough for a read of the rules.
    ReadRules,
    /// The queue was left with nodes that could have gone on, or a wave is due to end.
    Resume,
}

impl Fleet {
    /// Queues a node to which something has happened. Its evaluation will wait for rules that are read from now on.
    pub(super) fn changed(&mut self, name: &Text, lane: Lane) {
        let Some(entry) = self.nodes.get_mut(name) else { return };
        entry.changed_at = self.now.instant;
        if self.leads() {
            self.enqueue(name, lane);
        }
        self.recount(name);
    }

    /// Queues a node. One that is joining takes the first lane for whatever happens to it, unless it is failing.
    pub(super) fn enqueue(&mut self, name: &Text, lane: Lane) {
        let is_joining = self.nodes.get(name).is_some_and(|entry| {
            let mut gating = self.view.rules.iter().filter(|rule| rule.live().is_some() && rule.selects(&entry.node));
            gating.any(|rule| joining_for(rule, &entry.node, &self.view.context(self.now)).is_some())
        });
        let lane = if is_joining && !self.work.retries.is_failing(name) { Lane::Joining } else { lane };
        self.work.queue.push(name, lane, self.now.instant);
    }

    /// Queues every node, behind those that have changed.
    pub(super) fn sweep(&mut self) {
        self.nodes.iter().for_each(|node| self.work.queue.push(&node.name, Lane::Sweep, self.now.instant));
        self.work.is_busy = true;
        self.nodes.names().iter().for_each(|name| self.recount(name));
        self.announce_all_rules();
    }

    /// A node has one timer, for whichever comes first: a change of its standing, its retry, the lapse of its
    /// failures, or the end of a doubt.
    pub(super) fn set_node_timer(&mut self, name: &Text, changes_in: Option<Duration>) {
        let now = self.now.instant;
        let retry_at =
            sooner(self.work.retries.backs_off_until(name, now), self.work.contests.held_back_until(name, now));
        let doubt_ends = self.work.doubts.get(name).and_then(|doubt| doubt.until);
        let changes_at = changes_in.and_then(|wait| now.checked_add(wait));
        let lapses_at = self.work.retries.lapses_at(name).filter(|at| *at > now);
        let first = [changes_at, retry_at, lapses_at, doubt_ends].into_iter().flatten().min();
        self.deadlines.set(Timer::Node(name.clone()), first);
    }

    pub(super) fn set_bypass_timer(&mut self) {
        let left = self.view.rules.iter().filter_map(|rule| rule.valid()?.bypassed_for(self.now.wall)).min();
        self.deadlines.set(Timer::BypassOver, left.and_then(|left| self.now.instant.checked_add(left)));
    }

    pub(super) fn fire_timers(&mut self) {
        while let Some(timer) = self.deadlines.pop_due(self.now.instant) {
            match timer {
                Timer::Node(name) if self.work.retries.is_failing(&name) => self.changed(&name, Lane::Retry),
                Timer::Node(name) => self.changed(&name, Lane::Changed),
                Timer::Pause(name) => self.conclude(&name),
                Timer::ContestOver(name) => self.work.contests.forget(&name),
                Timer::SourceLost(source) => self.source_lost(&source),
                Timer::BypassOver => {
                    self.announce_all_rules();
                    self.set_bypass_timer();
                }
                Timer::News => self.send_news(),
                Timer::Probe | Timer::ReadRules => self.effects.push(Effect::ReadRules { after: self.now.instant }),
                Timer::Resume => {}
            }
        }
    }

    /// Evaluates nodes until none is ready or every worker has a write.
    pub(super) fn work_through_queue(&mut self) {
        if self.leads() && !self.is_stopping {
            let has_more = (0..EVALUATIONS_IN_A_ROW).all(|_| self.evaluate_next());
            let resume_at = has_more.then_some(self.now.instant).or(self.work.pace.wave_ends(self.now.instant));
            self.deadlines.set(Timer::Resume, resume_at);
        }
        if let added @ 1.. = self.work.queue.take_added() {
            self.report(Report::Queued(added));
        }
        if self.is_in_wave() {
            self.work.is_busy = true;
        } else if self.work.queue.is_idle() && std::mem::take(&mut self.work.is_busy) {
            self.announce_all_rules();
        }
        self.set_news_timer();
    }

    /// Returns whether there was a node to evaluate.
    fn evaluate_next(&mut self) -> bool {
        self.share_budgets();
        let (rules_as_of, mut parked) = (self.view.rules_as_of, None::<(Instant, Lane)>);
        let changed_since_rules =
            |name: &Text| self.nodes.get(name).map(|entry| entry.changed_at).filter(|at| Some(*at) >= rules_as_of);
        let is_ready = |name: &Text, lane, waiting_since| {
            let Some(changed_at) = changed_since_rules(name) else { return true };
            // The node has had a read that began after it was queued, and has changed again during that read.
            let starves = rules_as_of > Some(waiting_since) && self.work.retries.count_setback(name);
            if !starves {
                let (newest, most_urgent) = parked.unwrap_or((changed_at, lane));
                parked = Some((newest.max(changed_at), most_urgent.min(lane)));
            }
            starves
        };
        let next = self.work.queue.pop(self.settings.workers, is_ready);
        let next = next.map(|(name, waiting_since)| (changed_since_rules(&name).is_some(), name, waiting_since));
        parked.into_iter().for_each(|(after, lane)| self.ask_for_rules(after, lane));
        let Some((starves, name, waiting_since)) = next else { return false };
        self.report(Report::Dequeued(self.now.since(waiting_since)));
        if starves {
            self.conclude_starved(&name);
        } else if let Some(until) = self.may_not_write_until(&name) {
            self.put_off(&name, until);
        } else {
            self.evaluate(&name);
        }
        true
    }

    /// Asks for the read that a node in this lane waits for. In a wave reads are spaced, unless the node is joining.
    fn ask_for_rules(&mut self, after: Instant, lane: Lane) {
        let may_wait = lane != Lane::Joining && self.work.pace.wave_ends(self.now.instant).is_some();
        if !may_wait {
            self.effects.push(Effect::ReadRules { after });
        } else if !self.deadlines.has(&Timer::ReadRules) {
            self.deadlines.set(Timer::ReadRules, Some(self.now.instant + READ_GAP_IN_WAVE));
        }
    }
}
