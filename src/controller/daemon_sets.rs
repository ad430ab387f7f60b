//! Following the DaemonSets that rules require, and only those.

use std::{collections::BTreeMap, sync::Arc};

use tokio::{
    sync::{Notify, mpsc},
    task::JoinSet,
};

use super::{Leadership, queue::Lane};
use crate::{
    cluster::{
        daemon_sets::{self, DaemonSet, PodUpdate, WireDaemonSet},
        error::ApiError,
        pacing::Retry,
        watch::Change,
    },
    policy::daemon_set::{DaemonSetId, DaemonSetState, Pods},
};

enum News {
    Loaded(Pods),
    Pod(PodUpdate),
    Lost(ApiError),
}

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
    let (changed, collection) = (Notify::new(), daemon_sets::collection(&id));
    // As with rules, the watch only asks for a read, so a late event cannot bring a deleted DaemonSet back.
    let watch =
        collection.follow(&leadership.controller.watch_client, None, |_: Change<WireDaemonSet>| changed.notify_one());
    let track = async {
        let mut retry = Retry::default();
        loop {
            let Err(error) = leadership.track(&id, &changed).await else {
                retry.succeeded();
                continue;
            };
            retry.complain(format!(
                "cannot read DaemonSet {id} or its pods, and will keep trying: {}",
                error.with_advice()
            ));
            leadership.set_daemon_set(&id, DaemonSetState::Unreadable(error.with_advice()));
            retry.wait_after(&error).await;
        }
    };
    tokio::select! {
        never = watch => never,
        () = track => {}
    }
}

impl Leadership {
    /// Returns when the DaemonSet is no longer what it was.
    async fn track(&self, id: &DaemonSetId, changed: &Notify) -> Result<(), ApiError> {
        let Some(daemon_set) = daemon_sets::get(&self.client, id).await? else {
            self.set_daemon_set(id, DaemonSetState::Missing);
            changed.notified().await;
            return Ok(());
        };
        let (sender, mut receiver) = mpsc::unbounded_channel();
        let apply = async {
            loop {
                let mut batch = Vec::new();
                let is_in_doubt = tokio::select! {
                    () = changed.notified() => true,
                    _ = receiver.recv_many(&mut batch, usize::MAX) => !batch.iter().all(is_good_news),
                };
                // Pods go when their DaemonSet does, and their watch can be the first to tell.
                if is_in_doubt && daemon_sets::get(&self.client, id).await?.as_ref() != Some(&daemon_set) {
                    return Ok(());
                }
                for news in batch {
                    match news {
                        News::Loaded(pods) => self.set_daemon_set(id, daemon_set.with(pods)),
                        News::Pod(update) => self.update_pod(id, update),
                        News::Lost(error) => return Err(error),
                    }
                }
            }
        };
        tokio::select! {
            never = self.watch_pods(id, &daemon_set, sender) => never,
            result = apply => result,
        }
    }

    async fn watch_pods(&self, id: &DaemonSetId, daemon_set: &DaemonSet, sender: mpsc::UnboundedSender<News>) -> ! {
        let (mut listed, mut has_loaded) = (None, false);
        let sink = |change| {
            let news = match change {
                Change::ListBegan => listed.replace(Pods::default()).and(None),
                Change::Listed(pod) => listed.as_mut().map(|pods| daemon_set.add_pod(pods, pod)).and(None),
                Change::ListDone => None,
                Change::Connected => listed.take().map(News::Loaded).inspect(|_| has_loaded = true),
                Change::Applied(pod) => daemon_set.read_pod(pod).map(News::Pod),
                Change::Deleted(pod) => daemon_set.read_pod(pod).map(|old| News::Pod(PodUpdate { pod: None, ..old })),
                Change::Interrupted(error) => (!has_loaded || error.code() != Some(410)).then_some(News::Lost(error)),
            };
            news.into_iter().for_each(|news| drop(sender.send(news)));
        };
        daemon_set.pods(id).follow(&self.controller.watch_client, None, sink).await
    }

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

fn is_good_news(news: &News) -> bool {
    matches!(news, News::Pod(PodUpdate { pod: Some(pod), .. }) if pod.ready)
}
