//! Reading and following a DaemonSet and the pods that it owns.

use std::{future::ready, pin::pin};

use futures::{Stream, StreamExt};
use k8s_openapi::api::{
    apps::v1::DaemonSet as CoreDaemonSet,
    core::v1::{Pod as CorePod, Toleration},
};
use kube::{
    Api, Client, Resource,
    api::ListParams,
    core::ObjectMeta,
    runtime::watcher::{Config, Event},
};
use serde::Deserialize;

use crate::{
    api::NodeSelector,
    cluster::{
        Error, RequestError,
        error::optional,
        list::list,
        metadata,
        watch::{Watched, watch},
    },
    pacing::{ProblemLog, Retry},
    policy::{
        node::Selector,
        requirements::daemon_set::{DaemonSetId, DaemonSetState, Pod, PodUpdate, Pods, Update},
        text::Text,
        time::Moment,
    },
};

const POD_PAGE: u32 = 250;
/// Events that arrive together are taken together, so that they cost one read of the DaemonSet between them.
const BATCH: usize = 1000;

#[derive(Clone, Debug, Default, Deserialize, Resource)]
#[resource(inherit = CoreDaemonSet)]
#[serde(default)]
struct SlimDaemonSet {
    #[serde(deserialize_with = "metadata::slim")]
    metadata: ObjectMeta,
    spec: DaemonSetSpec,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct DaemonSetSpec {
    selector: NodeSelector,
    template: PodTemplate,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct PodTemplate {
    spec: TemplateSpec,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct TemplateSpec {
    tolerations: Vec<Toleration>,
}

#[derive(Clone, Debug, Default, Deserialize, Resource)]
#[resource(inherit = CorePod)]
#[serde(default)]
struct SlimPod {
    #[serde(deserialize_with = "metadata::slim")]
    metadata: ObjectMeta,
    spec: PodSpec,
    status: PodStatus,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct PodSpec {
    node_name: Option<Text>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct PodStatus {
    conditions: Vec<PodCondition>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct PodCondition {
    r#type: Text,
    status: Text,
    last_transition_time: Option<Moment>,
}

/// What matters about a DaemonSet that exists and is not being deleted.
#[derive(Clone, PartialEq)]
struct DaemonSet {
    uid: String,
    selector: String,
    tolerations: Vec<Toleration>,
}

impl DaemonSet {
    async fn get(client: &Client, id: &DaemonSetId) -> kube::Result<Option<Self>> {
        let found = optional(Api::<SlimDaemonSet>::namespaced(client.clone(), &id.namespace).get(&id.name).await)?;
        Ok(found.filter(|found| found.metadata.deletion_timestamp.is_none()).map(|found| Self {
            uid: found.metadata.uid.unwrap_or_default(),
            selector: Selector::from(&found.spec.selector).to_string(),
            tolerations: found.spec.template.spec.tolerations,
        }))
    }

    fn with(&self, pods: Pods) -> DaemonSetState {
        DaemonSetState::Found { tolerations: self.tolerations.clone(), pods }
    }

    /// Returns `None` for a pod that is on no node. A pod with the right labels and another owner counts as absent.
    fn read_pod(&self, SlimPod { metadata, spec, status }: SlimPod) -> Option<PodUpdate> {
        let mut owners = metadata.owner_references.iter().flatten();
        let is_owned = owners.any(|owner| owner.controller == Some(true) && owner.uid == self.uid);
        let ready = status.conditions.iter().find(|condition| &*condition.r#type == "Ready");
        let name = Text::from(metadata.name.as_deref()?);
        let pod = is_owned.then(|| Pod {
            name: name.clone(),
            ready: ready.is_some_and(|ready| &*ready.status == "True") && metadata.deletion_timestamp.is_none(),
            transition: ready.and_then(|ready| ready.last_transition_time).unwrap_or_default(),
        });
        Some(PodUpdate { node: spec.node_name?, name, pod })
    }

    /// Yields all the pods once a watch on them is open, and then each change. An error means that they are unknown.
    fn watch_pods(&self, client: &Client, namespace: &str) -> impl Stream<Item = kube::Result<Update>> {
        let config = Config::default().labels(&self.selector).page_size(POD_PAGE);
        let (mut listed, mut has_loaded) = (None::<Pods>, false);
        watch(client, |client| Api::namespaced(client, namespace), config).filter_map(move |watched| {
            ready(match watched {
                Watched::Event(Event::Init) => {
                    listed = Some(Pods::default());
                    None
                }
                Watched::Event(Event::InitApply(pod)) => {
                    listed.get_or_insert_default().extend(self.read_pod(pod));
                    None
                }
                Watched::Event(Event::InitDone) => None,
                Watched::Opened => {
                    has_loaded = true;
                    listed.take().map(|pods| Ok(Update::State(self.with(pods))))
                }
                Watched::Event(Event::Apply(pod)) => self.read_pod(pod).map(|update| Ok(Update::Pod(update))),
                Watched::Event(Event::Delete(pod)) => {
                    self.read_pod(pod).map(|update| Ok(Update::Pod(PodUpdate { pod: None, ..update })))
                }
                // An expired watch is routine, and the list that follows it brings the pods up to date.
                Watched::Interrupted(cause) if has_loaded && cause.code() == Some(410) => None,
                Watched::Interrupted(cause) => Some(Err(cause)),
            })
        })
    }
}

/// The DaemonSet and its pods as they are now.
pub async fn read(client: &Client, id: &DaemonSetId) -> Update {
    let state = async {
        let Some(daemon_set) = DaemonSet::get(client, id).await? else { return Ok(DaemonSetState::Missing) };
        let (api, mut pods) = (Api::namespaced(client.clone(), &id.namespace), Pods::default());
        let params = ListParams::default().labels(&daemon_set.selector).limit(POD_PAGE);
        list(&api, params, |pod| pods.extend(daemon_set.read_pod(pod))).await?;
        Ok(daemon_set.with(pods))
    };
    Update::State(state.await.unwrap_or_else(|cause: kube::Error| DaemonSetState::Unreadable(cause.with_advice())))
}

/// Tells `send` how the DaemonSet and its pods are, and then of each change, for ever.
pub async fn follow(client: Client, watch_client: Client, id: DaemonSetId, mut send: impl FnMut(Update)) -> ! {
    // This watch only prompts a read, so that a late event cannot bring a deleted DaemonSet back.
    let config = Config::default().fields(&format!("metadata.name={}", id.name));
    let changes = watch(&watch_client, |client| Api::<SlimDaemonSet>::namespaced(client, &id.namespace), config);
    let mut changes = pin!(changes.ready_chunks(BATCH));
    let (mut retry, mut log) = (Retry::default(), ProblemLog::default());
    loop {
        match follow_while_unchanged(&client, &watch_client, &id, &mut changes, &mut send).await {
            Ok(()) => retry.succeeded(),
            Err(cause) => {
                send(Update::State(DaemonSetState::Unreadable(cause.with_advice())));
                let pause = retry.failed(cause.retry_after());
                log.will_retry(Error::ReadDaemonSet { id: id.to_string(), cause });
                tokio::time::sleep(pause).await;
            }
        }
    }
}

async fn follow_while_unchanged(
    client: &Client,
    watch_client: &Client,
    id: &DaemonSetId,
    changes: &mut (impl Stream + Unpin),
    send: &mut impl FnMut(Update),
) -> kube::Result<()> {
    let Some(daemon_set) = DaemonSet::get(client, id).await? else {
        send(Update::State(DaemonSetState::Missing));
        changes.next().await;
        return Ok(());
    };
    let mut pods = pin!(daemon_set.watch_pods(watch_client, &id.namespace).ready_chunks(BATCH));
    let is_ready_pod =
        |update: &_| matches!(update, Ok(Update::Pod(PodUpdate { pod: Some(Pod { ready: true, .. }), .. })));
    loop {
        let updates = tokio::select! {
            _ = changes.next() => Vec::new(),
            Some(updates) = pods.next() => updates,
        };
        // Pods go when their DaemonSet does, and their watch can be the first to tell. A node must not be tainted
        // for that, so the DaemonSet is read again before any bad news is passed on.
        let may_have_changed = updates.is_empty() || !updates.iter().all(is_ready_pod);
        if may_have_changed && DaemonSet::get(client, id).await?.as_ref() != Some(&daemon_set) {
            return Ok(());
        }
        for update in updates {
            send(update?);
        }
    }
}
