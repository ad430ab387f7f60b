//! The work of all nodes, by name. Only the few nodes that have any take up memory.

use std::collections::BTreeMap;

use super::NodeWork;
use crate::policy::text::Text;

static NO_WORK: NodeWork = NodeWork::NONE;

#[derive(Default)]
pub struct Workload {
    nodes: BTreeMap<Text, Box<NodeWork>>,
    failing: usize,
}

impl Workload {
    pub fn get(&self, node: &Text) -> &NodeWork {
        self.nodes.get(node).map_or(&NO_WORK, |work| work)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&Text, &NodeWork)> {
        self.nodes.iter().map(|(name, work)| (name, &**work))
    }

    /// How many nodes are failing.
    pub fn failing(&self) -> usize {
        self.failing
    }

    /// Forgets which requirements were seen to be met last, for the rules that are gone or have been edited.
    pub fn forget_notes_unless(&mut self, is_kept: impl Fn(&Text) -> bool) {
        self.nodes.values_mut().for_each(|work| work.decisive.keep_only(&is_kept));
        self.nodes.retain(|_, work| !work.is_empty());
    }

    pub fn forget_markers_unless(&mut self, is_kept: impl Fn(&Text) -> bool) {
        self.nodes.values_mut().for_each(|work| work.owed_markers.retain(|change| is_kept(&change.uid)));
        self.nodes.retain(|_, work| !work.is_empty());
    }

    pub fn update<T>(&mut self, node: &Text, step: impl FnOnce(&mut NodeWork) -> T) -> T {
        let mut work = self.nodes.remove(node).unwrap_or_else(|| NodeWork::NONE.into());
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
