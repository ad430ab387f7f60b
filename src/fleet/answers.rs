//! What the rest of the controller may ask the fleet. Each answer is as of the last input.

use std::time::Duration;

use super::{Fleet, Role};
use crate::{
    api::RuleStatus,
    policy::{
        node::Node,
        plan::Context,
        rule::Rule,
        status::{Answer, NodeState, Tally, awaits_sources, status},
        takeover,
        text::Text,
    },
};

/// In a wave a status waits this long for each rule that there is, up to [`LONGEST_PATIENCE`].
const WAVE_PATIENCE: Duration = Duration::from_secs(10);
const NEW_SPEC_PATIENCE: Duration = Duration::from_secs(1);
const LONGEST_PATIENCE: Duration = Duration::from_secs(30);

impl Fleet {
    /// Whether nodes and rules have been loaded.
    pub fn is_ready(&self) -> bool {
        self.view.rules_as_of.is_some() && self.nodes.listed_since.is_some()
    }

    pub fn is_watching_nodes(&self) -> bool {
        self.view.contact.is_watching()
    }

    pub fn leads(&self) -> bool {
        matches!(self.role, Role::Leader { .. })
    }

    /// Whether the process is shutting down, and no write is on its way any more.
    pub fn has_stopped(&self) -> bool {
        self.is_stopping && self.work.writes.is_empty()
    }

    /// Whether some node would be written sooner if the API server had less else to do.
    pub fn has_nodes_in_line(&self) -> bool {
        !self.is_stopping && (self.work.queue.in_line() > 0 || self.is_in_wave())
    }

    pub(super) fn is_in_wave(&self) -> bool {
        self.work.queue.backlog() >= self.settings.wave.nodes_in_line
            || self.work.pace.wave_ends(self.now.instant).is_some()
    }

    pub fn queue_depth(&self) -> usize {
        self.work.queue.depth()
    }

    pub fn context(&self) -> Context<'_> {
        self.view.context(self.now)
    }

    pub fn nodes(&self) -> impl Iterator<Item = &Node> {
        self.nodes.iter()
    }

    pub fn node(&self, name: &Text) -> Option<NodeState<'_>> {
        let entry = self.nodes.get(name)?;
        Some(NodeState { node: &entry.node, memory: &entry.memory, failures: self.work.retries.failures(name) })
    }

    /// Each rule with its tally. Only the leader has any.
    pub fn tallies(&self) -> impl Iterator<Item = (&Rule, &Tally)> {
        self.view.rules.iter().zip(&self.work.tallies)
    }

    /// The rule's tally, unless the rule has been edited since the caller read it.
    fn tally_of(&self, rule: &Rule) -> Option<&Tally> {
        let is_same = |known: &Rule| {
            known.uid == rule.uid && known.generation == rule.generation && known.terminating == rule.terminating
        };
        self.tallies().find(|(known, _)| is_same(known)).map(|(_, tally)| tally)
    }

    /// Whether a deleted rule has left nothing on any node, so that its finalizer can go.
    pub fn is_done_with(&self, rule: &Rule) -> bool {
        let is_listed_since_deletion = |seen: &_| self.nodes.listed_since >= Some(*seen);
        self.is_watching_nodes()
            && self.work.deletions.get(&rule.uid).is_some_and(is_listed_since_deletion)
            && self.knows_of_no_trace(rule)
    }

    pub(super) fn knows_of_no_trace(&self, rule: &Rule) -> bool {
        self.tally_of(rule).is_some_and(|tally| tally.count(|standing| standing.has_work) == 0)
            && !self.work.writes.values().any(|write| write.concerns(rule))
            && !self.work.lost_records.concern(rule)
    }

    /// For how long the rule's status should be held back, because it is about to change again. The rule is
    /// reconciled when the cause has passed.
    pub fn status_patience(&self, rule: &Rule, previous: &RuleStatus) -> Duration {
        let is_taking_over = rule.live().is_some()
            && takeover::is_upstreams(previous)
            && self.tally_of(rule).is_some_and(|tally| tally.count(|node| node.is_inherited && !node.has_failed) > 0);
        if is_taking_over || awaits_sources(rule, previous, &self.context()) {
            LONGEST_PATIENCE
        } else if self.is_in_wave() {
            self.view.rules.iter().map(|_| WAVE_PATIENCE).sum::<Duration>().min(LONGEST_PATIENCE)
        } else if previous.observed_generation != Some(rule.generation) && self.work.is_busy {
            // `kubectl wait` should not see a new rule holding no node just before it holds them all.
            NEW_SPEC_PATIENCE
        } else {
            Duration::ZERO
        }
    }

    /// The rule's status and its `Ready` answer, unless the rule has been edited since the caller read it.
    pub fn status(&self, rule: &Rule, previous: &RuleStatus, node_limit: usize) -> Option<(RuleStatus, Answer)> {
        Some(status(rule, self.tally_of(rule)?, |name| self.node(name), previous, node_limit, &self.context()))
    }
}
