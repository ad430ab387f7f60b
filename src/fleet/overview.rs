//! Questions about the fleet, for the leader itself and for the rest of the controller. Asking changes nothing.

use std::time::{Duration, Instant};

use super::{
    announcer::Announcer, inventory::Inventory, ledger::Ledgers, pace::Pace, queue::Queue, view::View, work::Workload,
};
use crate::{
    api::RuleStatus,
    policy::{
        condemn::{Condemned, Fresh, Spared, Suspect, breaker::Breaker, condemn, turns::Turns},
        evaluation::Draft,
        launches::{Launcher, Launches, Step, Templates},
        node::Node,
        plan::{Context, Memory, life},
        rule::Rule,
        status::{Answer, Circles, NodeState, Tally, awaits_sources, status},
        takeover,
        text::Text,
    },
};

/// In a wave a status waits this long for each rule that there is, up to [`LONGEST_PATIENCE`].
const WAVE_PATIENCE: Duration = Duration::from_secs(10);
const NEW_SPEC_PATIENCE: Duration = Duration::from_secs(1);
const LONGEST_PATIENCE: Duration = Duration::from_secs(30);

/// How busy the writes of nodes keep the API server.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Load {
    Calm,
    Wave,
    /// The wave has lasted for longer than a status waits.
    LongWave,
}

/// What decides how soon a node's NodeReadinessEvaluation is written.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Precedence {
    pub is_joining: bool,
    pub load: Load,
}

/// Each answer is as of the last input.
#[derive(Clone, Copy)]
pub struct Overview<'a> {
    pub context: Context<'a>,
    pub(super) view: &'a View,
    pub(super) inventory: &'a Inventory,
    pub(super) circles: &'a Circles,
    pub(super) ledgers: &'a Ledgers,
    pub(super) work: &'a Workload,
    pub(super) queue: &'a Queue,
    pub(super) pace: &'a Pace,
    pub(super) announcer: &'a Announcer,
}

impl<'a> Overview<'a> {
    pub fn nodes(self) -> impl Iterator<Item = &'a Node> + Clone {
        self.inventory.nodes()
    }

    pub fn state(self, name: &Text) -> Option<NodeState<'a>> {
        let (entry, retries) = (self.inventory.get(name)?, &self.work.get(name).retries);
        Some(NodeState {
            node: &entry.node,
            memory: Memory { streaks: &entry.streaks, places: self.ledgers },
            fault_clocks: &entry.fault_clocks,
            failures: retries.failures(),
            is_backing_off: retries.is_backing_off(self.context.now.instant),
        })
    }

    pub fn tallies(self) -> impl Iterator<Item = (&'a Rule, &'a Tally)> {
        self.context.rules.iter().filter_map(|rule| Some((rule, self.ledgers.get(rule)?.tally())))
    }

    pub fn queue_depth(self) -> usize {
        self.queue.depth()
    }

    pub(super) fn is_in_wave(self) -> bool {
        self.pace.is_wave(self.queue.backlog(), self.context.now.instant)
    }

    fn wave_patience(self) -> Duration {
        self.context.rules.iter().map(|_| WAVE_PATIENCE).sum::<Duration>().min(LONGEST_PATIENCE)
    }

    pub(super) fn load(self) -> Load {
        match self.pace.wave_began() {
            None => Load::Calm,
            Some(began) if self.context.now.since(began) < self.wave_patience().max(WAVE_PATIENCE) => Load::Wave,
            Some(_) => Load::LongWave,
        }
    }

    /// The node's state, unless it waits for its turn or is being written. It is announced once that is over.
    fn state_at_rest(self, name: &Text) -> Option<NodeState<'a>> {
        if self.queue.has(name) { None } else { self.state(name) }
    }

    pub fn precedence(self, name: &Text) -> Option<Precedence> {
        let is_joining = life::is_joining(self.state_at_rest(name)?.node, &self.context);
        Some(Precedence { is_joining, load: self.load() })
    }

    /// What the node's NodeReadinessEvaluation should say.
    pub fn draft(self, name: &Text) -> Option<Draft> {
        Some(Draft::of(self.state_at_rest(name)?, self.circles, &self.context))
    }

    /// The UIDs of the rules for which the test is true of this node.
    pub(super) fn rules_where(self, name: &Text, test: impl Fn(NodeState, &Rule, &Context) -> bool) -> Vec<Text> {
        let passes = |rule: &&Rule| self.state(name).is_some_and(|state| test(state, rule, &self.context));
        self.context.rules.iter().filter(passes).map(|rule| rule.uid.clone()).collect()
    }

    /// The rule's tally, unless the rule has been edited since the caller read it.
    fn tally_of(self, rule: &Rule) -> Option<&'a Tally> {
        if self.has(rule) { Some(self.ledgers.get(rule)?.tally()) } else { None }
    }

    /// Whether the fleet has this very version of the rule.
    fn has(self, rule: &Rule) -> bool {
        let known = self.context.rules.by_uid(&rule.uid);
        known.is_some_and(|known| known.generation == rule.generation && known.terminating == rule.terminating)
    }

    /// When a deleted rule was first seen so, if it seems to have left nothing on any node. A later list makes that sure.
    pub(super) fn seems_done_with(self, rule: &Rule) -> Option<Instant> {
        if !rule.terminating {
            return None;
        }
        let deletion_seen = self.ledgers.get(rule)?.deletion_seen()?;
        let has_trace = self.tally_of(rule)?.count(|standing| standing.has_work) > 0
            || self.work.iter().any(|(_, work)| work.concerns(rule));
        (!has_trace).then_some(deletion_seen)
    }

    /// Whether a deleted rule has left nothing on any node, so that its finalizer can go.
    pub fn is_done_with(self, rule: &Rule) -> bool {
        self.view.contact.is_watching()
            && self.seems_done_with(rule).is_some_and(|seen| self.inventory.listed_since() >= Some(seen))
    }

    /// The nodes that upstream has tainted for the rule, and that still lack its record.
    fn not_taken_over(self, rule: &'a Rule) -> impl Iterator<Item = &'a Text> {
        let all = self.work.iter().take_while(|_| !rule.upstream_holds.is_empty());
        all.filter(|(name, work)| work.owes_record(rule) && rule.upstream_holds.contains_key(*name))
            .map(|(name, _)| name)
    }

    /// For how long the rule's status should be held back, because it is about to change again. The rule is
    /// reconciled when the cause has passed.
    pub fn status_patience(self, rule: &'a Rule, previous: &RuleStatus) -> Duration {
        let is_taking_over = self.not_taken_over(rule).any(|name| !self.work.get(name).retries.is_failing());
        if is_taking_over || awaits_sources(rule, previous, &self.context) {
            LONGEST_PATIENCE
        } else if self.is_in_wave() {
            self.wave_patience()
        } else if previous.observed_generation != Some(rule.generation) && self.announcer.is_busy() {
            // `kubectl wait` should not see a new rule holding no node just before it holds them all.
            NEW_SPEC_PATIENCE
        } else {
            Duration::ZERO
        }
    }

    /// Which pods of the rule's checks to make and to delete, unless the rule has been edited since the caller read it.
    pub fn launches(self, rule: &Rule, templates: &Templates, launcher: &mut Launcher) -> Option<Launches> {
        if !self.has(rule) {
            return None;
        }
        let rule = self.context.rules.by_uid(&rule.uid)?;
        let mut launches =
            launcher.decide(rule, templates, self.nodes(), |name| self.inventory.node(name), &self.context);
        // As for a taint, the rules must be newer than the node's last change. The rule may have been suspended just before.
        let all = launches.orders.len();
        launches.orders.retain(|order| {
            let changed_at = self.inventory.get(&order.node_name).map(|entry| Instant::from(entry.changed_at));
            matches!(order.step, Step::Delete(_)) || changed_at < self.view.rules_as_of()
        });
        Some(Launches { awaits_rules: launches.orders.len() < all, ..launches })
    }

    pub fn breaker(self, rule: &Rule, status: &RuleStatus) -> Breaker {
        Breaker::of(status.replacements.as_ref(), rule, self.nodes(), &self.context)
    }

    /// The node to read afresh next, with a view to giving it up.
    pub fn next_suspect(self, rule: &Rule, status: &RuleStatus, turns: &mut Turns) -> Option<&'a Node> {
        let (now, names) = (self.context.now, self.tally_of(rule)?.first(usize::MAX, |standing| standing.is_suspect));
        turns.forget_gone(|name| self.inventory.node(name));
        if names.is_empty() || turns.wake_at(now.instant).is_some() {
            return None;
        }
        let breaker = self.breaker(rule, status);
        let suspects = names.iter().filter_map(|name| self.inventory.node(name));
        turns.next(suspects.filter(|node| breaker.paused_until(node, now.wall).is_none()), now.instant)
    }

    /// Judges a node that has been read afresh. If it is to be given up, this also returns the status to store before that.
    pub fn condemn(self, rule: &Rule, status: &RuleStatus, fresh: &Fresh) -> Result<(Condemned, RuleStatus), Spared> {
        let known = self.ledgers.get(rule).zip(self.state(&fresh.node.name)).filter(|_| self.has(rule));
        let (ledger, state) = known.ok_or(Spared::HasChanged)?;
        let suspect = Suspect::of(rule, state.node, state.fault_clocks, &self.context)?;
        let condemned = condemn(suspect, fresh, &self.breaker(rule, status), self.nodes(), &self.context)?;
        let mut status = status.clone();
        ledger.add_failed_checks_to(&mut status.history);
        condemned.enter_in(&mut status);
        Ok((condemned, status))
    }

    /// The rule's status and its `Ready` answer, unless the rule has been edited since the caller read it.
    pub fn status(self, rule: &'a Rule, previous: &RuleStatus, node_limit: usize) -> Option<(RuleStatus, Answer)> {
        let replacements = self.breaker(rule, previous).into_stored();
        let previous = match replacements == previous.replacements {
            true => previous,
            false => &RuleStatus { replacements, ..previous.clone() },
        };
        let (mut status, ready) =
            status(rule, self.tally_of(rule)?, |name| self.state(name), previous, node_limit, &self.context);
        // An older `observedGeneration` is what tells the next leader that nodes have yet to be marked for an edit.
        if !rule.checks().is_empty() && self.work.iter().any(|(_, work)| work.owes_marker(rule)) {
            status.observed_generation = previous.observed_generation;
        }
        self.ledgers.get(rule)?.add_failed_checks_to(&mut status.history);
        takeover::keep_evidence(rule, &mut status, self.not_taken_over(rule));
        Some((status, ready))
    }
}
