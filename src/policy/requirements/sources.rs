//! Sources: what requirements read besides the Node. Everything outside this folder handles them by these types.

use std::collections::{BTreeMap, BTreeSet};

use super::daemon_set::{self, DaemonSetId, DaemonSetState};
use crate::policy::text::Text;

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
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
    /// The sources that have just failed, each with the news of that. What was last known of them still stands.
    doubted: BTreeMap<SourceId, SourceUpdate>,
}

impl SourceUpdate {
    pub fn source(&self) -> SourceId {
        let Self::DaemonSet(id, _) = self;
        SourceId::DaemonSet(id.clone())
    }
}

/// The nodes for which an update may change a verdict.
#[derive(Debug, PartialEq)]
pub enum Affected {
    NoNode,
    Node(Text),
    AllNodes,
}

impl Sources {
    /// Takes in an update. The failure of a source that was known only puts it in doubt, until [`Self::give_up_on`].
    pub fn apply(&mut self, update: SourceUpdate) -> Affected {
        let (source, SourceUpdate::DaemonSet(id, news)) = (update.source(), &update);
        let is_readable = |state: &DaemonSetState| !matches!(state, DaemonSetState::Unreadable(_));
        let is_failure = matches!(news, daemon_set::Update::State(state) if !is_readable(state));
        if is_failure && self.daemon_sets.get(id).is_some_and(is_readable) {
            return self.doubted.insert(source, update).map_or(Affected::AllNodes, |_| Affected::NoNode);
        }
        let affected = self.store(update);
        self.doubted.remove(&source).map_or(affected, |_| Affected::AllNodes)
    }

    pub fn is_in_doubt(&self, source: &SourceId) -> bool {
        self.doubted.contains_key(source)
    }

    /// Stops relying on what was last known of a source that is in doubt.
    pub fn give_up_on(&mut self, source: &SourceId) -> Affected {
        self.doubted.remove(source).map_or(Affected::NoNode, |failure| self.store(failure))
    }

    fn store(&mut self, update: SourceUpdate) -> Affected {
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
        self.doubted.retain(|source, _| needed.contains(source));
        self.daemon_sets.retain(|id, _| needed.contains(&SourceId::DaemonSet(id.clone())));
    }
}
