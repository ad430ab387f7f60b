//! Sources: what requirements read besides the Node. Everything outside this folder handles them by these types.

use std::collections::{BTreeMap, BTreeSet};

use super::daemon_set::{self, DaemonSetId, DaemonSetState};
use crate::policy::text::Text;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum SourceId {
    DaemonSet(DaemonSetId),
}

#[derive(Clone, Debug)]
pub enum SourceUpdate {
    DaemonSet(DaemonSetId, daemon_set::Update),
}

/// What is known of each source. A source with no entry is still loading.
#[derive(Default)]
pub struct Sources {
    pub(super) daemon_sets: BTreeMap<DaemonSetId, DaemonSetState>,
}

/// The nodes for which an update may change a verdict.
#[derive(Debug, PartialEq)]
pub enum Affected {
    NoNode,
    Node(Text),
    AllNodes,
}

impl Sources {
    pub fn apply(&mut self, update: SourceUpdate) -> Affected {
        let SourceUpdate::DaemonSet(id, update) = update;
        match update {
            daemon_set::Update::State(state) if self.daemon_sets.get(&id) == Some(&state) => Affected::NoNode,
            daemon_set::Update::State(state) => {
                self.daemon_sets.insert(id, state);
                Affected::AllNodes
            }
            daemon_set::Update::Pod(update) => {
                let node = self.daemon_sets.get_mut(&id).and_then(|state| state.update_pod(update));
                node.map_or(Affected::NoNode, Affected::Node)
            }
        }
    }

    /// Whether the source has been heard from, even if only to say that it cannot be read.
    pub fn has(&self, source: &SourceId) -> bool {
        let SourceId::DaemonSet(id) = source;
        self.daemon_sets.contains_key(id)
    }

    pub fn keep_only(&mut self, needed: &BTreeSet<SourceId>) {
        self.daemon_sets.retain(|id, _| needed.contains(&SourceId::DaemonSet(id.clone())));
    }
}
