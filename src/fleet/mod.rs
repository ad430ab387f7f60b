//! When to act on each node: a state machine with no I/O and no clock.
//!
//! [`Fleet::handle`] takes an [`Input`] and the time, and returns the [`Effect`]s to carry out. The result of each
//! request comes back as another input. So any race can be written down as a list of inputs, and repeats exactly.
//!
//! The fleet only routes inputs to its parts. Every replica keeps an [`inventory`] of the nodes and a [`view`] of the
//! rules. The [`leader`] also has the [`work`] of each node, a [`ledger`] for each rule, and a [`queue`].

mod announcer;
mod contact;
mod followed;
mod inventory;
mod leader;
mod ledger;
mod messages;
mod overview;
mod pace;
mod queue;
mod refusal;
#[cfg(test)]
mod tests;
mod timers;
mod view;
mod work;

use std::time::Instant;

use inventory::{Inventory, News};
use leader::Leader;
pub use messages::{Effect, Evaluation, Input, Notice, RulesRead};
pub use overview::{Load, Overview, Precedence};
pub use pace::Wave;
pub use refusal::{Cause, Refusal};
use view::View;
use work::Event;

use crate::policy::{
    node::{Node, boot::Sight},
    plan::Context,
    requirements::sources::Sources,
    text::Text,
    time::{Now, sooner},
};

pub struct Fleet {
    seen: Seen,
    role: Role,
    settings: Settings,
    /// Whether the process is shutting down, and so starts no more writes.
    is_stopping: bool,
    jitter: fastrand::Rng,
}

#[derive(Clone, Copy)]
pub struct Settings {
    /// How many nodes may be written at the same time.
    pub workers: usize,
    pub wave: Wave,
    /// Whether an object is kept for each node, so that someone wants to hear when a node may stand differently.
    pub announces_nodes: bool,
}

/// What every replica knows, and the effects that the present input has had so far.
struct Seen {
    inventory: Inventory,
    view: View,
    effects: Vec<Effect>,
}

impl Seen {
    fn tell(&mut self, notice: Notice) {
        self.effects.push(Effect::Tell(notice));
    }

    /// When the node last changed, if the rules have not been read since.
    fn changed_since_rules(&self, name: &Text) -> Option<Instant> {
        self.inventory.get(name).map(|entry| entry.changed_at.into()).filter(|at| Some(*at) >= self.view.rules_as_of())
    }
}

enum Role {
    /// A standby follows nodes and rules, so that it can take over quickly.
    Standby,
    /// The replica has won the election, and waits for what it must read before it writes.
    Elected {
        alone_since: Instant,
    },
    Leader(Box<Leader>),
}

impl Fleet {
    /// `seed` picks the jitter of retries.
    pub fn new(settings: Settings, seed: u64, now: Now) -> Self {
        let seen = Seen { inventory: Inventory::default(), view: View::new(now), effects: Vec::new() };
        Self { seen, role: Role::Standby, settings, is_stopping: false, jitter: fastrand::Rng::with_seed(seed) }
    }

    pub fn handle(&mut self, input: Input, now: Now) -> Vec<Effect> {
        // Timers go first, because the input may set a node's timer anew, and one that was due would then be lost.
        self.seen.effects.extend(self.seen.view.advance_to(now));
        self.if_leading(Leader::wake);
        let contact_since = self.seen.view.contact.unbroken_since();
        self.route(input);
        if self.seen.view.contact.unbroken_since() != contact_since {
            self.if_leading(Leader::outage_began_or_ended);
        }
        if let Role::Elected { alone_since } = self.role
            && self.is_ready()
            && self.seen.view.has_statuses_from(alone_since)
        {
            self.role =
                Role::Leader(Leader::new(alone_since, self.settings, self.jitter.fork(), &mut self.seen).into());
        }
        if !self.is_stopping {
            self.if_leading(Leader::work_through_queue);
        }
        std::mem::take(&mut self.seen.effects)
    }

    fn route(&mut self, input: Input) {
        let Seen { inventory, view, effects } = &mut self.seen;
        let now = view.now.instant;
        match input {
            Input::ListBegan => {
                view.contact.watch_broke(now);
                effects.extend(inventory.begin_list(now));
            }
            Input::NodeListed(node) => self.take_from_watch(node, Inventory::listed),
            Input::ListEnded => self.update_inventory(|inventory, _| inventory.end_list()),
            Input::WatchOpened if view.contact.is_watching() => {}
            Input::WatchOpened => {
                view.contact.watch_opened(now);
                // A deleted rule keeps its finalizer while nodes are not watched.
                self.if_leading(Leader::announce_all_rules);
            }
            Input::WatchBroke => view.contact.watch_broke(now),
            Input::NodeSeen(node) => self.take_from_watch(node, Inventory::watched),
            Input::NodeGone(node) => self.update_inventory(|inventory, _| inventory.gone(&node)),
            Input::CatchUpListed(page) => self.update_inventory(|inventory, view| inventory.caught_up(page, view)),
            Input::CatchUpEnded => {
                inventory.end_catch_up();
                self.if_leading(Leader::announce_all_rules);
            }
            Input::RulesRead(read) => {
                view.take_in(read);
                self.if_leading(Leader::rules_read);
            }
            Input::Probed { began } => view.note_answer(began),
            Input::RuleReadFailed { was_refused } => view.contact.read_failed(was_refused, now),
            Input::WriteLanded => self.write_landed(),
            Input::WriteFailed => view.contact.write_failed(now),
            Input::SourceChanged(update) => self.if_leading(|leader, seen| leader.source_changed(update, seen)),
            Input::Inquired { rule_uid, topic, trouble } => {
                self.if_leading(|leader, seen| leader.inquired(&rule_uid, topic, trouble, seen));
            }
            Input::ChecksReported { rule_uid, report } => {
                self.if_leading(|leader, seen| leader.checks_reported(&rule_uid, report, seen));
            }
            Input::SourcesRead { name, states } => {
                self.if_leading(|leader, seen| leader.sources_read(&name, &states, seen))
            }
            Input::Patched { name, result } => self.patched(&name, result),
            Input::Fetched { name, result } => self.fetched(&name, result),
            Input::Checked { name, node } => {
                if let Some(node) = node {
                    self.update_inventory(|inventory, view| inventory.read(node, None, view));
                }
                self.if_leading(|leader, seen| leader.node_checked(&name, seen));
            }
            Input::Elected { alone_since } => {
                self.role = Role::Elected { alone_since };
                // The last leader may have been upstream, whose holds are known only from the statuses that it left.
                effects.push(Effect::ReadStatuses { after: alone_since });
            }
            Input::Deposed => {
                self.role = Role::Standby;
                effects.extend([Effect::AbandonRequests, Effect::FollowSources([].into())]);
            }
            Input::Stopping => self.is_stopping = true,
            Input::TimePassed => {}
        }
    }

    fn if_leading(&mut self, step: impl FnOnce(&mut Leader, &mut Seen)) {
        if let Role::Leader(leader) = &mut self.role {
            step(leader, &mut self.seen);
        }
    }

    /// A standby has no timers. So it must look whether a heartbeat has gone stale, before the next one hides that.
    fn take_from_watch(&mut self, node: Node, take: fn(&mut Inventory, Node, &View) -> Vec<News>) {
        if self.leader().is_none() && self.seen.view.rules.minds_outages() {
            self.seen.inventory.track(&node.name, Sight::Consecutive, &self.seen.view.context(Sources::NONE));
        }
        self.update_inventory(|inventory, view| take(inventory, node, view));
    }

    fn patched(&mut self, name: &Text, result: Result<Node, Refusal>) {
        match &result {
            Ok(node) => {
                self.write_landed();
                self.update_inventory(|inventory, view| inventory.written(node.clone(), view));
            }
            Err(Refusal::InDoubt(_) | Refusal::Throttled(_)) => {
                self.seen.view.contact.write_failed(self.seen.view.now.instant)
            }
            Err(_) => {}
        }
        self.if_leading(|leader, seen| leader.step(name, Event::Patched(result), seen));
    }

    fn fetched(&mut self, name: &Text, result: Result<Option<Node>, Refusal>) {
        // This is `None` if the node has gone meanwhile. Its name may then be another node's by now.
        let asked_at = self.overview().and_then(|overview| overview.work.get(name).rereading_since());
        match &result {
            Ok(Some(node)) => self.update_inventory(|inventory, view| inventory.read(node.clone(), asked_at, view)),
            Ok(None) if asked_at.is_some() => {
                self.update_inventory(|inventory, _| Vec::from_iter(inventory.remove(name)))
            }
            Ok(None) | Err(_) => {}
        }
        // The inventory does not take a state from before a restore, and that shows nothing of the write either.
        let node = result.ok().flatten().filter(|node| !self.seen.inventory.is_behind(node, asked_at));
        self.if_leading(|leader, seen| leader.step(name, Event::Reread(node), seen));
    }

    /// Takes a step on the inventory, and passes its news on.
    fn update_inventory(&mut self, step: impl FnOnce(&mut Inventory, &View) -> Vec<News>) {
        for news in step(&mut self.seen.inventory, &self.seen.view) {
            match news {
                News::Seen { name, change, sight } => {
                    if sight == Sight::Consecutive {
                        self.write_landed();
                    }
                    match &mut self.role {
                        Role::Leader(leader) => leader.node_seen(&name, change, sight, &mut self.seen),
                        _ => self.seen.inventory.track(&name, sight, &self.seen.view.context(Sources::NONE)),
                    }
                }
                News::Gone(name) => self.if_leading(|leader, seen| leader.node_gone(&name, seen)),
                News::Restored => {
                    self.seen.view.contact.watch_broke(self.seen.view.now.instant);
                    self.seen.effects.extend([Effect::AbandonCatchUp, Effect::WatchAfresh]);
                }
            }
        }
    }

    fn write_landed(&mut self) {
        let View { contact, now, .. } = &mut self.seen.view;
        match self.role {
            Role::Standby => contact.write_landed_while_standing_by(now.instant),
            Role::Elected { .. } | Role::Leader(_) => contact.write_landed(now.instant),
        }
    }

    fn leader(&self) -> Option<&Leader> {
        if let Role::Leader(leader) = &self.role { Some(leader) } else { None }
    }

    /// When to send [`Input::TimePassed`], if no other input comes first.
    pub fn next_deadline(&self) -> Option<Instant> {
        let of_leader = self.leader().and_then(|leader| leader.wake_at(self.seen.view.now.instant));
        sooner(self.seen.view.wake_at(), of_leader).map(Instant::from)
    }

    /// Whether nodes and rules have been loaded.
    pub fn is_ready(&self) -> bool {
        self.seen.view.rules_as_of().is_some() && self.seen.inventory.listed_since().is_some()
    }

    pub fn is_watching_nodes(&self) -> bool {
        self.seen.view.contact.is_watching()
    }

    /// Whether the process is shutting down, and no write is on its way any more.
    pub fn has_stopped(&self) -> bool {
        self.is_stopping && self.overview().is_none_or(|overview| !overview.queue.has_busy_nodes())
    }

    /// Whether some node would be written sooner if the API server had less else to do.
    pub fn has_nodes_in_line(&self) -> bool {
        !self.is_stopping
            && self.overview().is_some_and(|overview| overview.queue.in_line() > 0 || overview.is_in_wave())
    }

    /// What the leader knows. A standby has none.
    pub fn overview(&self) -> Option<Overview<'_>> {
        self.leader().map(|leader| leader.overview(&self.seen))
    }

    pub fn context(&self) -> Context<'_> {
        self.overview().map_or_else(|| self.seen.view.context(Sources::NONE), |overview| overview.context)
    }

    pub fn node(&self, name: &Text) -> Option<&Node> {
        self.seen.inventory.node(name)
    }
}
