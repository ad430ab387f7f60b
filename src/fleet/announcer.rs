//! When the `Controller`s are told to look at a rule's status and finalizer, or at a node's NodeReadinessEvaluation.

use std::{
    collections::BTreeSet,
    time::{Duration, Instant},
};

use super::{Effect, timers::Later, view::View};
use crate::policy::{text::Text, time::sooner};

/// News is gathered for this long, so that a burst of changes costs each rule one reconcile.
const GATHER: Duration = Duration::from_millis(200);

/// Rules are given by name.
#[derive(Default)]
pub struct Announcer {
    with_news: BTreeSet<Text>,
    send_at: Option<Later>,
    /// The end of a bypass changes its rule's status even if it changes no node.
    bypass_ends: Option<Later>,
    /// The rules whose status may be held back until the queue is idle, and that are announced again then.
    held_back: BTreeSet<Text>,
    has_had_wave: bool,
    announces_nodes: bool,
    /// Whether any node may stand differently, and that has yet to be announced.
    are_all_nodes_due: bool,
    /// The nodes whose announcement waits for the end of a wave.
    nodes_due: BTreeSet<Text>,
}

impl Announcer {
    pub fn new(announces_nodes: bool) -> Self {
        Self { announces_nodes, ..Self::default() }
    }

    pub fn announces_nodes(&self) -> bool {
        self.announces_nodes
    }

    pub fn note_news_of_node(&mut self, node: &Text) {
        if self.announces_nodes {
            self.nodes_due.insert(node.clone());
        }
    }

    pub fn note_news_of_all_nodes(&mut self) {
        self.are_all_nodes_due = self.announces_nodes;
    }

    pub fn announce_nodes(&mut self, effects: &mut Vec<Effect>) {
        if !self.nodes_due.is_empty() {
            effects.push(Effect::ReconcileNodes(std::mem::take(&mut self.nodes_due)));
        }
        if std::mem::take(&mut self.are_all_nodes_due) {
            effects.push(Effect::ReconcileAllNodes);
        }
    }

    pub fn announce(&mut self, rule: &Text, now: Instant) {
        self.with_news.insert(rule.clone());
        self.send_at = self.send_at.or(Later::after(GATHER, now));
    }

    pub fn announce_all(&mut self, view: &View) {
        view.rules.iter().for_each(|rule| self.announce(&rule.name, view.now.instant));
    }

    /// Announces a rule whose nodes have just been queued, now and again once they are done.
    pub fn announce_sweep(&mut self, rule: &Text, now: Instant) {
        self.announce(rule, now);
        self.held_back.insert(rule.clone());
    }

    pub fn is_busy(&self) -> bool {
        self.has_had_wave || !self.held_back.is_empty()
    }

    pub fn note_wave(&mut self) {
        self.has_had_wave = true;
    }

    pub fn note_idle(&mut self, view: &View) {
        if std::mem::take(&mut self.has_had_wave) {
            self.announce_all(view);
        }
        std::mem::take(&mut self.held_back).iter().for_each(|rule| self.announce(rule, view.now.instant));
    }

    pub fn note_bypasses(&mut self, View { rules, now, .. }: &View) {
        let left = rules.iter().filter_map(|rule| rule.valid()?.bypassed_for(now.wall)).min();
        self.bypass_ends = left.and_then(|left| Later::after(left, now.instant));
    }

    pub fn wake(&mut self, view: &View) -> Vec<Effect> {
        let has_come = |at: &mut Later| at.has_come(view.now.instant);
        if self.bypass_ends.take_if(has_come).is_some() {
            self.announce_all(view);
            self.note_bypasses(view);
        }
        let due = self.send_at.take_if(has_come).map(|_| std::mem::take(&mut self.with_news));
        due.into_iter().flatten().map(Effect::ReconcileRule).collect()
    }

    pub fn wake_at(&self) -> Option<Later> {
        sooner(self.send_at, self.bypass_ends)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::policy::fixtures::Scene;

    #[test]
    fn a_swept_rule_is_announced_once_soon_and_once_more_when_the_queue_is_idle() {
        let (mut announcer, scene, rule) = (Announcer::default(), Scene::new([]), Text::from("r"));
        let at = |seconds| View::new(scene.at(seconds).now);
        announcer.announce_sweep(&rule, at(0).now.instant);
        announcer.announce(&rule, at(0).now.instant);
        assert_eq!([0, 1, 2].map(|seconds| announcer.wake(&at(seconds)).len()), [0, 1, 0]);
        assert!(announcer.is_busy());
        announcer.note_idle(&at(2));
        assert_eq!((announcer.wake(&at(3)).len(), announcer.is_busy(), announcer.wake_at()), (1, false, None));
    }
}
