//! What the `Controller` for NodeReadinessEvaluations would have written. It acts only on what the fleet announces, so a
//! change that the fleet forgets to announce shows here as an object that is out of date.

use std::collections::BTreeMap;

use super::{
    model::{SECOND, Time},
    replica::Id,
    world::World,
};
use crate::{api::EvaluationStatus, policy::text::Text};

/// Each node's status, and when it was last written.
pub type Evaluations = BTreeMap<Text, (EvaluationStatus, Time)>;

impl World {
    pub fn reconcile_all_nodes(&mut self, id: Id) {
        let nodes = self.replicas[id].fleet.overview().into_iter().flat_map(|fleet| fleet.nodes());
        Vec::from_iter(nodes.map(|node| node.name.clone())).into_iter().for_each(|name| self.reconcile_node(id, name));
    }

    pub fn reconcile_node(&mut self, id: Id, name: Text) {
        let draft = self.replicas[id].fleet.overview().and_then(|fleet| fleet.draft(&name));
        let Some((draft, evaluations)) = draft.zip(self.evaluations.as_mut()) else { return };
        let (stored, written_at) = evaluations.entry(name).or_default();
        let status = draft.status(stored);
        if status != *stored {
            (*stored, *written_at) = (status, self.now);
        }
    }

    /// `is_quiet` says whether the story leaves the nodes alone towards its end, but for their heartbeats.
    pub fn check_evaluations(&self, leader: Id, is_quiet: bool, end: Time) {
        let Some((fleet, evaluations)) = self.replicas[leader].fleet.overview().zip(self.evaluations.as_ref()) else {
            return;
        };
        for draft in fleet.nodes().filter_map(|node| fleet.draft(&node.name)) {
            let name = &draft.node_name;
            let (stored, written_at) = evaluations.get(name).cloned().unwrap_or_default();
            let status = draft.status(&stored);
            self.oracle.ensure(status == stored, "an evaluation is out of date", (name, &stored, &status));
            if is_quiet {
                let node = self.store.nodes.values().find(|node| node.name == &**name).unwrap();
                let is_held = node.records.values().any(|record| node.has_taint(&record.key));
                self.oracle.ensure(!is_held || stored.state == "NotAvailable", "a held node is available", node);
                self.oracle.ensure(end > written_at + 10 * SECOND, "an evaluation is still being written", &stored);
            }
        }
    }
}
