//! Reading and following the pods that a label selector finds in a namespace, whoever owns them.

use futures::Stream;
use k8s_openapi::api::core::v1::Pod as CorePod;
use kube::{Api, Client, Resource, core::ObjectMeta, runtime::watcher::Config};
use serde::Deserialize;

use super::{
    changes::{Change, changes},
    list_params,
};
use crate::{
    cluster::{list::list, metadata, now, watch},
    policy::{
        requirements::pods::{Pod, PodUpdate},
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

fn read_one(SlimPod { metadata, spec, status }: SlimPod, is_gone: bool) -> Option<News> {
    let owner = metadata.owner_references.iter().flatten().find(|owner| owner.controller == Some(true));
    let ready = status.conditions.iter().find(|condition| &*condition.r#type == "Ready");
    // A pod that the kubelet has evicted or refused can keep the conditions that it had.
    let is_over = metadata.deletion_timestamp.is_some() || matches!(&*status.phase, "Failed" | "Succeeded");
    let name = Text::from(metadata.name.as_deref()?);
    let pod = (!is_gone).then(|| Pod {
        name: name.clone(),
        ready: ready.is_some_and(|ready| &*ready.status == "True") && !is_over,
        transition: ready.and_then(|ready| ready.last_transition_time).unwrap_or_default(),
        created: metadata::created(&metadata),
        ready_since: Moment::default(),
    });
    let update = PodUpdate { node: spec.node_name?, name, pod, seen: now().wall };
    Some(News { owner: owner.map(|owner| owner.uid.as_str().into()), update })
}

/// Reads the pods on one node, or on all.
pub async fn read(client: &Client, namespace: &str, selector: &str, node: Option<&Text>) -> kube::Result<Vec<News>> {
    let params = list_params(PAGE, "spec.nodeName", node).labels(selector);
    let listed = list(&Api::namespaced(client.clone(), namespace), params, |pod| read_one(pod, false)).await?;
    Ok(listed.into_iter().flatten().collect())
}

pub fn watch(
    client: &Client,
    namespace: Text,
    selector: &str,
    page_size: u32,
) -> impl Stream<Item = kube::Result<Change<Vec<News>, News>>> + use<> {
    let config = Config::default().labels(selector).page_size(page_size);
    changes(watch::watch(client, move |client| Api::namespaced(client, &namespace), config), read_one)
}
