//! Reading a DaemonSet and the pods that it owns.

use k8s_openapi::api::core::v1::Toleration;
use serde::Deserialize;

use super::{
    Metadata,
    client::Client,
    error::{ApiError, optional},
    watch::{Collection, Versioned},
};
use crate::{
    api::NodeSelector,
    policy::{
        daemon_set::{DaemonSetId, DaemonSetState, Pod, Pods},
        selector::Selector,
        text::Text,
        time::Moment,
    },
};

/// What matters about a DaemonSet that exists and is not being deleted.
#[derive(Clone, PartialEq)]
pub struct DaemonSet {
    uid: Text,
    selector: String,
    tolerations: Vec<Toleration>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct WireDaemonSet {
    metadata: Metadata,
    spec: DaemonSetSpec,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct DaemonSetSpec {
    selector: NodeSelector,
    template: WirePod,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct WirePod {
    metadata: PodMetadata,
    spec: PodSpec,
    status: PodStatus,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct PodMetadata {
    name: Text,
    #[serde(deserialize_with = "super::version")]
    resource_version: u64,
    deletion_timestamp: Option<Moment>,
    owner_references: Vec<Owner>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Owner {
    uid: Text,
    controller: bool,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct PodSpec {
    node_name: Option<Text>,
    tolerations: Vec<Toleration>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct PodStatus {
    conditions: Vec<PodCondition>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct PodCondition {
    r#type: String,
    status: String,
    last_transition_time: Option<Moment>,
}

/// The arguments of [`Pods::update`].
pub struct PodUpdate {
    pub node: Text,
    pub name: Text,
    pub pod: Option<Pod>,
}

impl Versioned for WireDaemonSet {
    fn version(&self) -> u64 {
        self.metadata.resource_version
    }
}

impl Versioned for WirePod {
    fn version(&self) -> u64 {
        self.metadata.resource_version
    }
}

impl WireDaemonSet {
    pub fn unless_terminating(self) -> Option<DaemonSet> {
        self.metadata.deletion_timestamp.is_none().then(|| DaemonSet {
            uid: self.metadata.uid,
            selector: Selector::from(&self.spec.selector).to_string(),
            tolerations: self.spec.template.spec.tolerations,
        })
    }
}

impl DaemonSet {
    pub fn pods(&self, id: &DaemonSetId) -> Collection {
        let path = format!("/api/v1/namespaces/{}/pods", id.namespace);
        Collection { selectors: vec![("labelSelector", self.selector.clone())], ..Collection::at(path) }
    }

    pub fn with(&self, pods: Pods) -> DaemonSetState {
        DaemonSetState::Found { tolerations: self.tolerations.clone(), pods }
    }

    /// `None` for a pod that is on no node. A pod with the right labels and another owner counts as absent.
    pub fn read_pod(&self, pod: WirePod) -> Option<PodUpdate> {
        let WirePod { metadata, spec, status } = pod;
        let is_owned = metadata.owner_references.iter().any(|owner| owner.controller && owner.uid == self.uid);
        let ready = status.conditions.iter().find(|condition| condition.r#type == "Ready");
        let pod = is_owned.then(|| Pod {
            name: metadata.name.clone(),
            ready: ready.is_some_and(|ready| ready.status == "True") && metadata.deletion_timestamp.is_none(),
            transition: ready.and_then(|ready| ready.last_transition_time).unwrap_or_default(),
        });
        Some(PodUpdate { node: spec.node_name?, name: metadata.name, pod })
    }

    pub fn add_pod(&self, pods: &mut Pods, pod: WirePod) {
        if let Some(update) = self.read_pod(pod) {
            pods.update(&update.node, &update.name, update.pod);
        }
    }
}

fn path(id: &DaemonSetId) -> String {
    format!("/apis/apps/v1/namespaces/{}/daemonsets", id.namespace)
}

pub fn collection(id: &DaemonSetId) -> Collection {
    Collection::at(path(id)).named(&id.name)
}

pub async fn get(client: &Client, id: &DaemonSetId) -> Result<Option<DaemonSet>, ApiError> {
    let found = optional(client.get(&format!("{}/{}", path(id), id.name)).await)?;
    Ok(found.and_then(WireDaemonSet::unless_terminating))
}

/// The DaemonSet and its pods as they are now.
pub async fn read(client: &Client, id: &DaemonSetId) -> Result<DaemonSetState, ApiError> {
    let Some(daemon_set) = get(client, id).await? else { return Ok(DaemonSetState::Missing) };
    let mut pods = Pods::default();
    daemon_set.pods(id).for_each(client, |pod| daemon_set.add_pod(&mut pods, pod)).await?;
    Ok(daemon_set.with(pods))
}
