//! The metadata of slim types, which skips `managedFields`, labels and other people's annotations.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{OwnerReference, Time};
use kube::core::ObjectMeta;
use serde::{Deserialize, Deserializer, de};

use crate::policy::{
    node::Id,
    requirements::check_pod::{
        CONTAINERS_ANNOTATION, KEY_ANNOTATION, LARGE_ANNOTATION, MADE_FROM_ANNOTATION, NODE_ANNOTATION,
        TEMPLATE_ANNOTATION,
    },
    time::Moment,
};

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Wire {
    name: Option<String>,
    namespace: Option<String>,
    uid: Option<String>,
    #[serde(deserialize_with = "parse_version")]
    resource_version: u64,
    generation: Option<i64>,
    creation_timestamp: Option<Time>,
    deletion_timestamp: Option<Time>,
    finalizers: Option<Vec<String>>,
    owner_references: Option<Vec<OwnerReference>>,
    annotations: Option<OwnAnnotations>,
}

/// The annotations of a check's pod.
#[derive(Deserialize)]
struct OwnAnnotations {
    #[serde(rename = "readiness.k8s.io/node")]
    node: Option<String>,
    #[serde(rename = "readiness.k8s.io/check-key")]
    key: Option<String>,
    #[serde(rename = "readiness.k8s.io/template")]
    template: Option<String>,
    #[serde(rename = "readiness.k8s.io/made-from")]
    made_from: Option<String>,
    #[serde(rename = "readiness.k8s.io/containers")]
    containers: Option<String>,
    #[serde(rename = "readiness.k8s.io/large")]
    large: Option<String>,
}

impl OwnAnnotations {
    fn into_map(self) -> BTreeMap<String, String> {
        let all = [
            (NODE_ANNOTATION, self.node),
            (KEY_ANNOTATION, self.key),
            (TEMPLATE_ANNOTATION, self.template),
            (MADE_FROM_ANNOTATION, self.made_from),
            (CONTAINERS_ANNOTATION, self.containers),
            (LARGE_ANNOTATION, self.large),
        ];
        all.into_iter().filter_map(|(key, value)| value.map(|value| (key.to_owned(), value))).collect()
    }
}

/// Decodes only the fields that this program reads. Use it with `#[serde(deserialize_with)]`.
pub fn slim<'de, D: Deserializer<'de>>(deserializer: D) -> Result<ObjectMeta, D::Error> {
    let wire = Wire::deserialize(deserializer)?;
    Ok(ObjectMeta {
        name: wire.name,
        namespace: wire.namespace,
        uid: wire.uid,
        resource_version: Some(wire.resource_version.to_string()),
        generation: wire.generation,
        creation_timestamp: wire.creation_timestamp,
        deletion_timestamp: wire.deletion_timestamp,
        finalizers: wire.finalizers,
        owner_references: wire.owner_references,
        annotations: wire.annotations.map(OwnAnnotations::into_map),
        ..ObjectMeta::default()
    })
}

/// The versions of one kind of resource are increasing integers, which is how a late event is told from a new one.
pub(super) fn parse_version<'de, D: Deserializer<'de>>(deserializer: D) -> Result<u64, D::Error> {
    String::deserialize(deserializer)?.parse().map_err(de::Error::custom)
}

/// The `resourceVersion` as a number. [`slim`] has already refused any that is not one.
pub fn version(metadata: &ObjectMeta) -> u64 {
    metadata.resource_version.as_deref().and_then(|version| version.parse().ok()).unwrap_or_default()
}

pub fn created(metadata: &ObjectMeta) -> Moment {
    metadata.creation_timestamp.as_ref().map(|time| time.0.into()).unwrap_or_default()
}

/// The UID of the Node that owns the object, if one does.
pub fn owning_node(metadata: &ObjectMeta) -> Option<Id> {
    metadata.owner_references.iter().flatten().find(|owner| owner.kind == "Node").map(|owner| owner.uid.as_str().into())
}
