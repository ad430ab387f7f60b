//! Reading and following the pods that a label selector finds in a namespace, whoever owns them.

use futures::Stream;
use k8s_openapi::api::core::v1::Pod as CorePod;
use kube::{Client, Resource, core::ObjectMeta, runtime::watcher::Config};
use serde::Deserialize;

use super::{
    Outlet, api_in,
    changes::{Change, changes},
    list_params,
};
use crate::{
    api::PodState,
    cluster::{list::list, metadata, now, watch},
    policy::{
        requirements::{
            pods::{Pod, PodUpdate, Pods},
            sources::{State, Update},
        },
        text::Text,
        time::Moment,
    },
};

pub const PAGE: u32 = 250;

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
    phase: Text,
    conditions: Vec<PodCondition>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct PodCondition {
    r#type: Text,
    status: Text,
    last_transition_time: Option<Moment>,
}

/// News of a pod that is on a node, with the UID of the object that controls it.
pub struct News {
    pub owner: Option<Text>,
    pub update: PodUpdate,
}

impl PodStatus {
    fn condition(&self, type_: &str) -> Option<&PodCondition> {
        self.conditions.iter().find(|condition| &*condition.r#type == type_)
    }

    fn state(&self) -> Option<PodState> {
        let is_true = |type_| self.condition(type_).is_some_and(|condition| &*condition.status == "True");
        match &*self.phase {
            // A pod that is stopped early also ends as Succeeded, if its containers then exit with 0.
            "Succeeded" => (!is_true("DisruptionTarget")).then_some(PodState::Succeeded),
            // A pod that the kubelet has evicted or refused can keep the conditions that it had.
            "Failed" => None,
            _ => is_true("Ready").then_some(PodState::Ready),
        }
    }
}

fn read_one(SlimPod { metadata, spec, status }: SlimPod, is_gone: bool) -> Option<News> {
    let owner = metadata.owner_references.iter().flatten().find(|owner| owner.controller == Some(true));
    let name = Text::from(metadata.name.as_deref()?);
    let pod = (!is_gone).then(|| Pod {
        name: name.clone(),
        state: status.state().filter(|_| metadata.deletion_timestamp.is_none()),
        transition: status.condition("Ready").and_then(|ready| ready.last_transition_time).unwrap_or_default(),
        created: metadata::created(&metadata),
        since: Moment::default(),
    });
    let update = PodUpdate { node: spec.node_name?, name, pod, seen: now().wall };
    Some(News { owner: owner.map(|owner| owner.uid.as_str().into()), update })
}

/// Reads the pods in one namespace or in all, and on one node or on all.
pub async fn read(
    client: &Client,
    namespace: Option<&Text>,
    selector: &str,
    node: Option<&Text>,
) -> kube::Result<Vec<News>> {
    let params = list_params(PAGE, "spec.nodeName", node).labels(selector);
    let listed = list(&api_in(client.clone(), namespace), params, |pod| read_one(pod, false)).await?;
    Ok(listed.into_iter().flatten().collect())
}

/// Reads the pods of a source that asks for no owner.
pub async fn read_state(client: &Client, namespace: &Text, selector: &str, node: Option<&Text>) -> kube::Result<State> {
    read(client, Some(namespace), selector, node).await.map(as_state)
}

fn as_state(listed: Vec<News>) -> State {
    let mut pods = Pods::default();
    pods.extend(listed.into_iter().map(|news| news.update));
    State::Pods(pods)
}

pub fn watch(
    client: &Client,
    namespace: Text,
    selector: &str,
    page_size: u32,
) -> impl Stream<Item = kube::Result<Change<Vec<News>, News>>> + use<> {
    let config = Config::default().labels(selector).page_size(page_size);
    changes(watch::watch(client, move |client| api_in(client, Some(&namespace)), config), read_one)
}

pub async fn follow(watch_client: &Client, namespace: &Text, selector: &str, outlet: &Outlet) -> kube::Result<()> {
    let changes = watch(watch_client, namespace.clone(), selector, PAGE);
    outlet.relay(changes, as_state, |news| Update::SelectedPod(news.update)).await
}
