//! What only the leader keeps, and the order in which its parts act on a node: count it, queue it, write it.
//!
//! Losing the Lease drops this one value, and with it every write, failure, place and timer.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use super::{
    Effect, Evaluation, Load, Notice, Overview, Refusal, Seen, Settings,
    announcer::Announcer,
    followed::Followed,
    inventory::Change,
    ledger::Ledgers,
    pace::Pace,
    queue::{Lane, Queue},
    timers::{Later, Timers},
    work::{Attempt, Event, NodeWork, Outcome, Progress, Surroundings, Workload},
};
use crate::policy::{
    node::boot::Sight,
    plan::{change::TaintChange, checks, life, plan, timeout, timeout_condition, timeout_label},
    requirements::{
        Topic, Trouble,
        check_facts::CheckReport,
        sources::{Affected, SourceId, SourceUpdate, State},
    },
    rule::{Revision, Rule, RuleSet, ValidSpec},
    status::{Circles, Standing},
    takeover,
    text::Text,
    time::sooner,
    waits::Decisive,
};

/// Most evaluations in a sweep need no write, so no answer paces them. They stop after this many to let inputs in.
const EVALUATIONS_IN_A_ROW: usize = 256;

pub struct Leader {
    /// No other replica has written since this instant.
    alone_since: Instant,
    workers: usize,
    /// The rules that the ledgers were last brought in step with.
    rules: Arc<RuleSet>,
    followed: Followed,
    circles: Circles,
    ledgers: Ledgers,
    work: Workload,
    queue: Queue,
    /// Each node has one timer, for whichever comes first of all that it waits for.
    timers: Timers,
    /// When to go on with a queue that was left to let inputs in.
    resume_at: Option<Later>,
    pace: Pace,
    announcer: Announcer,
    jitter: fastrand::Rng,
}

/// What counting a node under some rules has found.
#[derive(Default)]
struct Count {
    /// Whether a rule has something to write, or a hold has just timed out.
    needs_evaluation: bool,
    is_timed_out: bool,
    wake_at: Option<Later>,
}

impl Leader {
    /// Every node is queued, because it may bear the annotations of rules that are gone.
    pub fn new(alone_since: Instant, settings: Settings, jitter: fastrand::Rng, seen: &mut Seen) -> Self {
        let mut leader = Self {
            alone_since,
            workers: settings.workers,
            rules: Arc::default(),
            followed: Followed::default(),
            circles: Circles::default(),
            ledgers: Ledgers::default(),
            work: Workload::default(),
            queue: Queue::default(),
            timers: Timers::default(),
            resume_at: None,
            pace: Pace::new(settings.wave),
            announcer: Announcer::new(settings.announces_nodes),
            jitter,
        };
        seen.inventory.nodes().for_each(|node| leader.queue.push(&node.name, Lane::Sweep, seen.view.now.instant));
        leader.rules_read(seen);
        leader
    }

    pub fn overview<'a>(&'a self, Seen { inventory, view, .. }: &'a Seen) -> Overview<'a> {
        let Self { circles, ledgers, work, queue, pace, announcer, .. } = self;
        let context = view.context(&self.followed.sources);
        Overview { context, view, inventory, circles, ledgers, work, queue, pace, announcer }
    }

    pub fn wake_at(&self, now: Instant) -> Option<Later> {
        let of_parts = [self.followed.wake_at(), self.pace.wake_at(now), self.announcer.wake_at(), self.timers.next()];
        sooner(self.resume_at, of_parts.into_iter().flatten().min())
    }

    pub fn wake(&mut self, seen: &mut Seen) {
        let now = seen.view.now.instant;
        self.resume_at = None;
        for name in self.timers.take_due(now) {
            match self.work.get(&name).is_paused() {
                true => self.step(&name, Event::TimePassed, seen),
                false => self.changed(&name, self.usual_lane(&name), seen),
            }
        }
        self.followed.wake(now).iter().for_each(|source| self.whole_source_changed(source, seen));
        seen.effects.extend(self.pace.wake(now).into_iter().chain(self.announcer.wake(&seen.view)));
    }

    pub fn node_seen(&mut self, name: &Text, change: Change, sight: Sight, seen: &mut Seen) {
        if sight != Sight::Consecutive {
            seen.inventory.track(name, sight, &seen.view.context(&self.followed.sources));
        }
        match change {
            Change::Joined => self.changed(name, Lane::Joining, seen),
            // A change during a write may be the write's own echo. That is sorted out when the write has its answer.
            Change::Changed if self.work.get(name).attempt().is_none() => self.changed(name, Lane::Changed, seen),
            Change::Changed | Change::Heartbeat => self.review(name, seen),
        }
    }

    pub fn node_gone(&mut self, name: &Text, seen: &mut Seen) {
        let sharers = self.work.get(name).attempt().map(|attempt| attempt.sharers.clone()).unwrap_or_default();
        self.announce(&sharers, seen);
        if let Progress::Abandoned(began) = self.work.update(name, NodeWork::abandon) {
            self.end_turn(name, Evaluation::Succeeded, began, seen);
        }
        self.ledgers.remove(name).iter().for_each(|rule| self.announcer.announce(rule, seen.view.now.instant));
        self.timers.set(name, None);
        self.followed.sources.checks.set_notes(name, Vec::new());
        self.announcer.note_news_of_node(name);
    }

    pub fn node_checked(&mut self, name: &Text, seen: &mut Seen) {
        self.ledgers.with_place_for(name).for_each(|ledger| ledger.note_checked(name));
        self.review(name, seen);
    }

    /// Stale heartbeats and timeouts count differently during an outage and just after one.
    pub fn outage_began_or_ended(&mut self, seen: &mut Seen) {
        let tallies =
            self.overview(seen).tallies().filter(|(rule, _)| rule.valid().is_some_and(ValidSpec::minds_outages));
        let may_be_stale = |standing: &Standing| standing.findings.iter().any(|(_, is_met)| !is_met);
        let names: Vec<_> = tallies.flat_map(|(_, tally)| tally.first(usize::MAX, may_be_stale)).collect();
        names.iter().for_each(|name| self.review(name, seen));
    }

    pub fn announce_all_rules(&mut self, seen: &mut Seen) {
        self.announcer.announce_all(&seen.view);
    }

    fn announce(&mut self, rule_uids: &[Text], Seen { view, .. }: &Seen) {
        let rules = rule_uids.iter().filter_map(|uid| view.rules.by_uid(uid));
        rules.for_each(|rule| self.announcer.announce(&rule.name, view.now.instant));
    }

    /// The nodes that were waiting for a read of the rules can go on, whether or not a rule has changed.
    pub fn rules_read(&mut self, seen: &mut Seen) {
        self.queue.unpark();
        let (rules, now) = (seen.view.rules.clone(), seen.view.now);
        if Arc::ptr_eq(&self.rules, &rules) {
            return;
        }
        self.announcer.note_bypasses(&seen.view);
        self.announcer.note_news_of_all_nodes();
        seen.effects.push(self.followed.follow_for(&rules));
        let Revision { added, edited, rewritten, concerns_all } = Revision::between(&self.rules, &rules);
        self.announce(&rewritten, seen);
        self.work.follow(&rules, &edited);
        let is_edited =
            |rule: &&Rule| edited.contains(&rule.uid) || (added.contains(&rule.uid) && rule.has_unobserved_edit);
        rules.iter().filter(is_edited).for_each(|rule| self.spare_from_checks(rule, seen));
        self.rules = rules.clone();
        self.ledgers.follow(&rules, now.instant);
        for rule in rules.iter().filter(|rule| added.contains(&rule.uid)) {
            for (name, record) in takeover::records(rule, |name| seen.inventory.node(name), now.wall) {
                self.work.update(name, |work| work.owe_record(rule, record));
            }
        }
        if concerns_all || !edited.is_empty() {
            self.sweep(|rule| concerns_all || edited.contains(&rule.uid), concerns_all, seen);
        }
    }

    /// Marks the nodes in service that an edit has made look new. This must come while `self.rules` is still the old set.
    fn spare_from_checks(&mut self, new: &Rule, seen: &Seen) {
        let (old, context) = (self.rules.by_uid(&new.uid), seen.view.context(&self.followed.sources));
        for node in seen.inventory.nodes().filter(|node| checks::rounds::only_seems_to_join(old, new, node, &context)) {
            self.work.update(&node.name, |work| work.owe_marker(new));
        }
    }

    pub fn checks_reported(&mut self, rule_uid: &Text, report: CheckReport, seen: &mut Seen) {
        let stuck = Vec::from_iter(report.stuck.iter().map(|(node, _)| node.clone()));
        let changed = self.followed.sources.checks.take_in(rule_uid, report);
        if !changed.is_empty() {
            self.sweep(|rule| rule.checks().iter().any(|check| changed.contains(&check.key)), false, seen);
        }
        stuck.iter().for_each(|name| self.review(name, seen));
    }

    /// Notes what the node's pods cannot show later: that a requirement went while one ran, and whether it has a witness.
    fn watch_attempts(&mut self, name: &Text, seen: &Seen) {
        let Some(node) = seen.inventory.node(name) else { return };
        let context = seen.view.context(&self.followed.sources);
        let notes = checks::notes::of_pods(node, || seen.inventory.nodes(), &context);
        self.followed.sources.checks.set_notes(name, notes);
    }

    pub fn inquired(&mut self, rule_uid: &Text, topic: Topic, trouble: Option<Trouble>, seen: &mut Seen) {
        if self.followed.sources.note_inquiry(rule_uid, topic, trouble) {
            self.sweep(|rule| rule.uid == *rule_uid, false, seen);
        }
    }

    pub fn source_changed(&mut self, update: SourceUpdate, seen: &mut Seen) {
        let source = update.source.clone();
        match self.followed.apply(update, seen.view.now.instant) {
            Affected::NoNode => {}
            Affected::Node(name) => self.changed(&name, Lane::Changed, seen),
            Affected::AllNodes => self.whole_source_changed(&source, seen),
        }
    }

    fn whole_source_changed(&mut self, source: &SourceId, seen: &mut Seen) {
        seen.inventory.note_all_changed(&seen.view.context(&self.followed.sources));
        self.sweep(|rule| rule.valid().is_some_and(|spec| spec.sources().any(|own| own == *source)), false, seen);
        // A rule that is not Ready waits for the sources of the others too.
        self.announce_all_rules(seen);
    }

    /// Counts every node again under the rules that have changed, and under those that depend on them. It queues the nodes
    /// that may need an evaluation, or with `queues_all` every node, behind those that have changed.
    fn sweep(&mut self, has_changed: impl Fn(&Rule) -> bool, queues_all: bool, seen: &mut Seen) {
        let (rules, now) = (seen.view.rules.clone(), seen.view.now.instant);
        let affected = self.circles.update(has_changed, &rules, &seen.view.context(&self.followed.sources));
        let is_partial = affected.len() < rules.iter().len();
        for name in Vec::from_iter(seen.inventory.nodes().map(|node| node.name.clone())) {
            self.watch_attempts(&name, seen);
            let Some(entry) = seen.inventory.get_mut(&name) else { continue };
            let context = seen.view.context(&self.followed.sources);
            match is_partial {
                true => affected.iter().for_each(|rule| entry.streaks.track_rule(rule, &entry.node, &context)),
                false => entry.streaks.track(&entry.node, &context),
            }
            entry.track_faults(false, &context);
            let is_flagged = timeout_label::is_on(&entry.node) || timeout_condition::on(&entry.node).is_some();
            self.review_places(&name, seen);
            let count = self.count(&name, affected.iter().copied(), seen);
            // The rules that were not counted may have set the timer too.
            let set_by_others = if is_partial { self.timers.get(&name) } else { None };
            self.timers.set(&name, sooner(count.wake_at, set_by_others));
            let may_need_write = count.needs_evaluation || count.is_timed_out || is_flagged;
            if queues_all || may_need_write || !self.work.get(&name).is_empty() {
                self.queue.push(&name, Lane::Sweep, now);
            }
        }
        affected.iter().for_each(|rule| self.announcer.announce_sweep(&rule.name, now));
        self.announcer.note_news_of_all_nodes();
    }

    /// Queues and counts a node to which something has happened, whether or not it seems to need a write.
    fn changed(&mut self, name: &Text, lane: Lane, seen: &mut Seen) {
        if seen.inventory.node(name).is_some() {
            self.enqueue_for_fresh_rules(name, lane, seen);
            self.recount(name, seen);
        }
    }

    /// Counts a node, and queues it only if it turns out to need a write. That is why a heartbeat mostly costs no request.
    fn review(&mut self, name: &Text, seen: &mut Seen) {
        let count = self.recount(name, seen);
        if count.needs_evaluation && !self.queue.has(name) && !self.work.get(name).must_wait(seen.view.now.instant) {
            self.enqueue_for_fresh_rules(name, Lane::Changed, seen);
        }
        if self.announcer.announces_nodes() {
            self.announce_node(name, seen);
        }
    }

    /// A joining node is announced at once, and any other when no wave is in its way.
    fn announce_node(&mut self, name: &Text, seen: &mut Seen) {
        match self.overview(seen).precedence(name) {
            Some(precedence) if precedence.is_joining => {
                seen.effects.push(Effect::ReconcileNodes([name.clone()].into()))
            }
            Some(_) => self.announcer.note_news_of_node(name),
            // The node is queued, and is reviewed again at the end of its turn.
            None => {}
        }
    }

    /// The node's evaluation will wait for rules that are read from now on.
    fn enqueue_for_fresh_rules(&mut self, name: &Text, lane: Lane, seen: &mut Seen) {
        let Some(entry) = seen.inventory.get_mut(name) else { return };
        entry.changed_at = seen.view.now.instant.into();
        self.enqueue(name, lane, seen);
    }

    /// A node that is joining takes the first lane for whatever happens to it, unless it is failing.
    fn enqueue(&mut self, name: &Text, lane: Lane, seen: &Seen) {
        let is_joining = |node| life::is_joining(node, &seen.view.context(&self.followed.sources));
        let goes_first = !self.work.get(name).retries.is_failing() && seen.inventory.node(name).is_some_and(is_joining);
        self.queue.push(name, if goes_first { Lane::Joining } else { lane }, seen.view.now.instant);
    }

    fn usual_lane(&self, name: &Text) -> Lane {
        if self.work.get(name).retries.is_failing() { Lane::Retry } else { Lane::Changed }
    }

    /// Works out again where the node stands with every rule, and sets its timer. This follows everything that can change
    /// a standing. It never queues the node, and its only request is the read in [`Self::review_places`].
    fn recount(&mut self, name: &Text, seen: &mut Seen) -> Count {
        self.watch_attempts(name, seen);
        seen.inventory.track(name, Sight::Consecutive, &seen.view.context(&self.followed.sources));
        self.review_places(name, seen);
        let count = self.count(name, seen.view.rules.iter(), seen);
        self.timers.set(name, count.wake_at);
        count
    }

    /// Frees the places that the node will not use. If the doubt about a write has run out, this asks for a read of the node.
    fn review_places(&mut self, name: &Text, seen: &mut Seen) {
        if self.ledgers.with_place_for(name).next().is_none() {
            return;
        }
        let (Some(node), now) = (seen.inventory.node(name), seen.view.now.instant) else { return };
        let to_check = self.ledgers.with_place_for(name).filter_map(|ledger| ledger.review_doubt(node, now));
        seen.effects.extend(to_check.last().map(Effect::CheckNode));
        if self.work.get(name).attempt().is_none() {
            let needed = self.overview(seen).rules_where(name, |state, rule, context| state.needs_place(rule, context));
            self.ledgers.with_place_for(name).for_each(|ledger| ledger.free_place(name, &needed));
        }
    }

    /// Enters the node's standing in the ledger of each of these rules. It only reads `seen`, so it can make no request.
    fn count<'a>(&mut self, name: &Text, rules: impl Iterator<Item = &'a Rule>, seen: &Seen) -> Count {
        let (now, unrelated, overview) = (seen.view.now.instant, Standing::default(), self.overview(seen));
        let Some(state) = overview.state(name) else { return Count::default() };
        let mut count = Count { wake_at: self.ledgers.wake_at(name, now), ..Count::default() };
        let standings =
            Vec::from_iter(rules.map(|rule| (rule, Standing::of(rule, state, &self.circles, &overview.context))));
        for (rule, (new, changes_in)) in standings {
            let Some(ledger) = self.ledgers.get_mut(rule) else { continue };
            let old = ledger.tally().get(name).unwrap_or(&unrelated);
            count.needs_evaluation |= new.has_work || (new.is_timed_out && !old.is_timed_out);
            count.is_timed_out |= new.is_timed_out;
            count.wake_at = sooner(count.wake_at, changes_in.and_then(|wait| Later::after(wait, now)));
            if new != *old {
                if let Some(positions) = rule.valid().and_then(|spec| Decisive::between(spec, old, &new)) {
                    self.work.update(name, |work| work.decisive.set(rule, positions));
                }
                if new.has_failed_check
                    && let Some(node) = seen.inventory.node(name)
                {
                    ledger.note_failed_checks(node, seen.view.now.wall);
                }
                ledger.set_standing(name, new);
                self.announcer.announce(&rule.name, now);
            }
        }
        Count { wake_at: sooner(count.wake_at, self.work.get(name).wake_at(now)), ..count }
    }

    fn share_budgets(&mut self, seen: &mut Seen) {
        if !seen.view.rules.iter().any(Rule::has_live_budget) {
            return;
        }
        let taken_back = self.ledgers.take_back_excess(|name| self.work.get(name).attempt().is_some());
        taken_back.iter().for_each(|name| self.review(name, seen));
        // A watch can lag, so only a list shows for certain what the last leader spent.
        seen.effects.extend(seen.inventory.catch_up_with(self.alone_since, &seen.view));
        if seen.inventory.listed_since() >= Some(self.alone_since) {
            self.ledgers.give_places().iter().for_each(|name| self.changed(name, self.usual_lane(name), seen));
        }
    }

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

    fn end_turn(&mut self, name: &Text, result: Evaluation, began: Instant, seen: &mut Seen) {
        self.queue.done(name);
        seen.tell(Notice::Evaluated { node: name.clone(), result, took: seen.view.now.since(began) });
        self.review(name, seen);
    }
}
