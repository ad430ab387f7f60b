//! When to act on each node: a state machine with no I/O and no clock.
//!
//! [`Fleet::handle`] takes an [`Input`] and the time, and returns the [`Effect`]s to carry out. The result of each
//! request comes back as another input. So any race can be written down as a list of inputs, and repeats exactly.
//!
//! The steps are in [`observe`], [`counting`], [`budgets`], [`schedule`], [`writes`] and [`outcomes`], in the order in
//! which a node meets them. Each of the other files keeps one part of the state.

mod answers;
mod budgets;
mod catch_up;
mod contact;
mod contests;
mod counting;
mod deadlines;
mod lost_records;
mod messages;
mod nodes;
mod observe;
mod outcomes;
mod pace;
mod queue;
mod retries;
mod schedule;
#[cfg(test)]
mod tests;
mod view;
mod writes;

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    time::Instant,
};

use budgets::Doubt;
use catch_up::CatchUp;
use contact::Contact;
use contests::Contests;
use deadlines::Deadlines;
use lost_records::LostRecords;
pub use messages::{Effect, Evaluation, Input, Refusal, Report, RulesRead};
use nodes::Nodes;
use observe::Versions;
use pace::Pace;
pub use pace::Wave;
use queue::Queue;
use retries::Retries;
use schedule::Timer;
use view::View;
use writes::Write;

use crate::policy::{status::Tally, text::Text, time::Now};

pub struct Fleet {
    /// The time of the last input.
    now: Now,
    nodes: Nodes,
    catch_up: Option<CatchUp>,
    view: View,
    role: Role,
    work: Work,
    deadlines: Deadlines<Timer>,
    settings: Settings,
    /// Whether the process is shutting down, and so starts no more writes.
    is_stopping: bool,
    jitter: fastrand::Rng,
    /// What the present call of [`Fleet::handle`] will return.
    effects: Vec<Effect>,
}

#[derive(Clone, Copy)]
pub struct Settings {
    /// How many nodes may be written at the same time.
    pub workers: usize,
    pub wave: Wave,
}

/// `alone_since` is the instant since which no other replica has written.
#[derive(Clone, Copy)]
enum Role {
    /// A standby follows nodes and rules, so that it can take over quickly.
    Standby,
    /// The replica has won the election, and waits for what it must read before it writes.
    Elected {
        alone_since: Instant,
    },
    Leader {
        alone_since: Instant,
    },
}

/// What only the leader keeps. Its maps are by node name, and have entries only for the few nodes that need one.
#[derive(Default)]
struct Work {
    queue: Queue,
    writes: BTreeMap<Text, Write>,
    retries: Retries,
    contests: Contests,
    lost_records: LostRecords,
    doubts: HashMap<Text, Doubt>,
    /// The UIDs of the rules that have given their Warning for a hold that timed out.
    timeouts_told: HashMap<Text, Vec<Text>>,
    /// For a held node that has come to pass, the positions of the requirements that made it so, by the rule's UID.
    decisive: HashMap<Text, HashMap<Text, Vec<usize>>>,
    /// There is one tally for each rule, in the order of the rules.
    tallies: Vec<Tally>,
    /// The names of the rules whose status or finalizer may have to change.
    rules_with_news: BTreeSet<Text>,
    /// Whether a sweep or a wave is under way, during which statuses may be held back.
    is_busy: bool,
    /// When each rule that is being deleted was first seen so, by UID.
    deletions: BTreeMap<Text, Instant>,
    pace: Pace,
}

impl Fleet {
    /// `seed` picks the jitter of retries.
    pub fn new(settings: Settings, seed: u64, now: Now) -> Self {
        Self {
            now,
            nodes: Nodes::default(),
            catch_up: None,
            view: View::default(),
            role: Role::Standby,
            work: Work::default(),
            deadlines: Deadlines::default(),
            settings,
            is_stopping: false,
            jitter: fastrand::Rng::with_seed(seed),
            effects: Vec::new(),
        }
    }

    pub fn handle(&mut self, input: Input, now: Now) -> Vec<Effect> {
        self.now = now;
        // Timers go first, because the input may set a node's timer anew, and one that was due would then be lost.
        self.fire_timers();
        match input {
            Input::ListBegan => self.list_began(),
            Input::NodeListed(node) => self.node_listed(node),
            Input::ListEnded => self.list_ended(),
            Input::WatchOpened => self.watch_opened(),
            Input::WatchBroke => self.update_contact(Contact::watch_broke),
            Input::NodeSeen(node) => self.node_seen(node, Versions::Consecutive),
            Input::NodeGone(node) => self.node_gone(&node),
            Input::CatchUpListed(page) => self.catch_up_listed(page),
            Input::CatchUpEnded => self.catch_up_ended(),
            Input::RulesRead(read) => self.rules_read(read),
            Input::RuleReadFailed { was_refused } => {
                self.update_contact(|contact, now| contact.read_failed(was_refused, now))
            }
            Input::WriteLanded => self.write_landed(),
            Input::WriteFailed => self.update_contact(Contact::write_failed),
            Input::SourceChanged(update) => self.source_changed(update),
            Input::SourcesRead { name, states } => self.sources_read(&name, &states),
            Input::Patched { name, result } => self.patched(&name, result),
            Input::Fetched { name, result } => self.fetched(&name, result),
            Input::Checked { name, node } => self.node_checked(&name, node),
            Input::Elected { alone_since } => self.elected(alone_since),
            Input::Deposed => self.deposed(),
            Input::Stopping => self.is_stopping = true,
            Input::TimePassed => {}
        }
        self.lead_if_ready();
        self.work_through_queue();
        self.catch_up_for_deleted_rules();
        std::mem::take(&mut self.effects)
    }

    /// When to send [`Input::TimePassed`], if no other input comes first.
    pub fn next_deadline(&self) -> Option<Instant> {
        self.deadlines.next()
    }

    fn report(&mut self, report: Report) {
        self.effects.push(Effect::Report(report));
    }

    fn elected(&mut self, alone_since: Instant) {
        self.role = Role::Elected { alone_since };
        // The last leader may have been upstream, whose holds are known only from the statuses that it left.
        self.effects.push(Effect::ReadStatuses { after: alone_since });
    }

    fn lead_if_ready(&mut self) {
        if let Role::Elected { alone_since } = self.role
            && self.is_ready()
            && self.view.statuses_as_of > Some(alone_since)
        {
            self.role = Role::Leader { alone_since };
            self.enforce_rules_afresh();
        }
    }

    fn deposed(&mut self) {
        (self.role, self.work) = (Role::Standby, Work::default());
        (self.view.sources, self.view.takeover) = Default::default();
        self.deadlines.retain(|timer| *timer == Timer::Probe);
        for entry in self.nodes.iter_mut() {
            (entry.standings, entry.memory.reservations, entry.memory.is_backing_off) = Default::default();
        }
        self.effects.extend([Effect::AbandonRequests, Effect::FollowSources(BTreeSet::new())]);
    }
}
