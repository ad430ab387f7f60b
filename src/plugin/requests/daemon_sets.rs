//! Reading DaemonSets as they are written, without their pods.

use std::collections::BTreeMap;

use k8s_openapi::api::apps::v1::DaemonSet as CoreDaemonSet;
use kube::{Api, Client, Resource, api::ListParams, core::ObjectMeta};
use serde::Deserialize;

use crate::{
    cluster::{Error, cannot, list::list, metadata},
    policy::{
        node::Placement,
        requirements::{Blueprint, known_daemon_set::DaemonSet, pods::Pods},
        text::Text,
    },
};

const PAGE: u32 = 100;

#[derive(Clone, Debug, Default, Deserialize, Resource)]
#[resource(inherit = CoreDaemonSet)]
#[serde(default)]
pub struct WrittenDaemonSet {
    pub metadata: ObjectMeta,
    spec: Spec,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct Spec {
    template: Template,
}

/// The template of a pod, as a DaemonSet or a PodTemplate has it.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Template {
    metadata: ObjectMeta,
    pub spec: Placement,
}

impl From<WrittenDaemonSet> for Blueprint {
    fn from(WrittenDaemonSet { metadata, spec: Spec { template } }: WrittenDaemonSet) -> Self {
        let text = |field: &Option<String>| Text::from(field.as_deref().unwrap_or_default());
        let labels = |labels: &Option<BTreeMap<String, String>>| {
            labels.iter().flatten().map(|(key, value)| (key.as_str(), value.as_str())).collect()
        };
        Self {
            labels: labels(&metadata.labels),
            pod_labels: labels(&template.metadata.labels),
            daemon_set: DaemonSet {
                namespace: text(&metadata.namespace),
                name: text(&metadata.name),
                uid: text(&metadata.uid),
                created: metadata::created(&metadata),
                placement: template.spec,
                pods: Pods::default(),
            },
        }
    }
}

/// The DaemonSets in all namespaces that are not being deleted.
pub async fn list_all(client: &Client) -> Result<Vec<Blueprint>, Error> {
    let keep = |written: WrittenDaemonSet| written.metadata.deletion_timestamp.is_none().then(|| written.into());
    let listed = list(&Api::all(client.clone()), ListParams::default().limit(PAGE), keep).await;
    Ok(listed.map_err(cannot("list DaemonSets"))?.into_iter().flatten().collect())
}
