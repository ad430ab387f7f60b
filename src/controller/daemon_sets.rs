//! Following the DaemonSets that rules require, and only those.

use std::{collections::BTreeMap, sync::Arc};

use tokio::task::JoinSet;

use super::{Leadership, queue::Lane};
use crate::{
    cluster::daemon_sets,
    policy::daemon_set::{DaemonSetId, DaemonSetState, PodUpdate, Update},
};

pub async fn follow_required(leadership: Arc<Leadership>) {
    let (mut published, mut tasks, mut running) =
        (leadership.controller.rules.subscribe(), JoinSet::new(), BTreeMap::new());
    loop {
        let required = leadership.controller.fleet().view.rules.daemon_sets();
        for id in &required {
            running.entry(id.clone()).or_insert_with(|| tasks.spawn(follow(leadership.clone(), id.clone())));
        }
        running.extract_if(.., |id, _| !required.contains(id)).for_each(|(_, task)| task.abort());
        leadership.controller.fleet().view.daemon_sets.retain(|id, _| required.contains(id));
        tokio::select! {
            _ = published.changed() => {}
            Some(ended) = tasks.join_next() => if !ended.is_err_and(|error| error.is_cancelled()) { return },
        }
    }
}

async fn follow(leadership: Arc<Leadership>, id: DaemonSetId) {
    let apply = |update| match update {
        Update::State(state) => leadership.set_daemon_set(&id, state),
        Update::Pod(update) => leadership.update_pod(&id, update),
    };
    daemon_sets::follow(leadership.client.clone(), leadership.controller.watch_client.clone(), id.clone(), apply).await
}

impl Leadership {
    fn set_daemon_set(&self, id: &DaemonSetId, agent: DaemonSetState) {
        let mut fleet = self.controller.fleet();
        if fleet.view.daemon_sets.get(id) != Some(&agent) {
            fleet.view.daemon_sets.insert(id.clone(), agent);
            for name in fleet.nodes.keys().cloned().collect::<Vec<_>>() {
                fleet.changed(&name, Lane::Sweep);
            }
            fleet.revision += 1;
        }
    }

    fn update_pod(&self, id: &DaemonSetId, PodUpdate { node, name, pod }: PodUpdate) {
        let mut fleet = self.controller.fleet();
        if let Some(DaemonSetState::Found { pods, .. }) = fleet.view.daemon_sets.get_mut(id)
            && pods.update(&node, &name, pod)
        {
            fleet.changed(&node, Lane::Changed);
        }
    }
}
