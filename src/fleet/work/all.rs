//! The work of all nodes, by name. Only the few nodes that have any take up memory.

use std::collections::BTreeMap;

use super::NodeWork;
use crate::policy::{rule::RuleSet, text::Text};

#[derive(Default)]
pub struct Workload {
    nodes: BTreeMap<Text, Box<NodeWork>>,
    /// This stays empty. [`Self::get`] lends it out for each node that has no work, so that callers need no `Option`.
    empty_work: NodeWork,
    failing: usize,
}

impl Workload {
    pub fn get(&self, node: &Text) -> &NodeWork {
        self.nodes.get(node).map_or(&self.empty_work, |work| work)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&Text, &NodeWork)> {
        self.nodes.iter().map(|(name, work)| (name, &**work))
    }

    /// How many nodes are failing.
    pub fn failing(&self) -> usize {
        self.failing
    }

    /// Forgets what was kept for the rules that are gone. An edited rule also loses the note of which requirement was met
    /// last, and a deleted one is owed no marker.
    pub fn follow(&mut self, rules: &RuleSet, edited: &[Text]) {
        self.nodes.retain(|_, work| {
            work.decisive.keep_only(|uid| rules.by_uid(uid).is_some() && !edited.contains(uid));
            work.owed_markers.retain(|owed| rules.by_uid(&owed.uid).is_some_and(|rule| !rule.terminating));
            !work.is_empty()
        });
    }

    pub fn update<T>(&mut self, node: &Text, step: impl FnOnce(&mut NodeWork) -> T) -> T {
        let mut work = self.nodes.remove(node).unwrap_or_default();
        self.failing -= usize::from(work.retries.is_failing());
        let result = step(&mut work);
        self.failing += usize::from(work.retries.is_failing());
        if !work.is_empty() {
            self.nodes.insert(node.clone(), work);
        }
        result
    }
}

#[cfg(test)]
mod tests {
    use std::{sync::Arc, time::Instant};

    use super::*;
    use crate::{
        fleet::{
            Refusal,
            work::{Event, Progress, Surroundings},
        },
        policy::{fixtures::node, plan::change::TaintChange},
    };

    #[test]
    fn a_node_that_is_gone_takes_up_memory_only_until_its_request_is_answered() {
        let (mut all, node, now) = (Workload::default(), node("n", "a", None), Instant::now());
        let mut around = Surroundings { now, jitter: &mut fastrand::Rng::with_seed(0), effects: &mut Vec::new() };
        assert!(
            all.update(&node.name, |work| work.begin(&node, Arc::default(), vec![TaintChange::default()], now))
                .is_some()
        );
        assert!(matches!(all.update(&node.name, NodeWork::abandon), Progress::Waiting));
        assert!(all.get(&node.name).attempt().is_none() && all.iter().count() == 1);
        let progress = all.update(&node.name, |work| work.step(Event::Patched(Err(Refusal::NotShown)), &mut around));
        assert!(matches!(progress, Progress::Abandoned(began) if began == now));
        assert!(all.iter().count() == 0 && around.effects.is_empty());
    }
}
