//! What only the leader keeps, and how each input reaches a node. The node is then counted in [`counting`] and queued,
//! and it is written in one of its [`turns`].
//!
//! Losing the Lease drops this one value, and with it every write, failure, place and timer.

mod counting;
mod turns;

use std::{sync::Arc, time::Instant};

use super::{
    Evaluation, Overview, Seen, Settings,
    announcer::Announcer,
    followed::Followed,
    inventory::Change,
    ledger::Ledgers,
    pace::Pace,
    queue::{Lane, Queue},
    timers::{Later, Timers},
    work::{Event, NodeWork, Progress, Workload},
};
use crate::policy::{
    node::boot::Sight,
    plan::{checks, life},
    requirements::{
        Topic, Trouble,
        check_facts::CheckReport,
        sources::{Affected, SourceId, SourceUpdate},
    },
    rule::{Revision, Rule, RuleSet, ValidSpec},
    status::{Circles, Standing},
    takeover,
    text::Text,
    time::sooner,
};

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
}
