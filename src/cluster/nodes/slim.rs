//! Decoding a Node without ever allocating its images or `managedFields`, and without keeping other people's annotations.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::Node as CoreNode;
use kube::{Resource, core::ObjectMeta};
use serde::Deserialize;

use crate::{
    api::{ConditionStatus, syntax},
    cluster::metadata::parse_version,
    policy::{
        digest::Digest,
        node::{Condition, Disposal, Id, Node, Resources, Taint, boot::NamedBoot, check_result::excerpt},
        text::Text,
        time::Moment,
    },
};

/// What kube decodes a Node into. It cannot be serialized, so it can never replace a whole Node by mistake.
#[derive(Clone, Debug, Deserialize, Resource)]
#[resource(inherit = CoreNode)]
#[serde(from = "Wire")]
pub struct SlimNode {
    /// Holds only the version, from which the watcher resumes.
    metadata: ObjectMeta,
    pub node: Node,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Wire {
    metadata: WireMetadata,
    spec: WireSpec,
    status: WireStatus,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct WireMetadata {
    name: Text,
    uid: Id,
    #[serde(deserialize_with = "parse_version")]
    resource_version: u64,
    creation_timestamp: Option<Moment>,
    deletion_timestamp: Option<Moment>,
    finalizers: Vec<Text>,
    labels: BTreeMap<Text, Text>,
    annotations: BTreeMap<String, String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct WireSpec {
    taints: Vec<Taint>,
    unschedulable: bool,
    #[serde(rename = "providerID")]
    provider_id: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct WireStatus {
    node_info: WireNodeInfo,
    allocatable: BTreeMap<Text, Text>,
    capacity: BTreeMap<Text, Text>,
    conditions: Vec<WireCondition>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct WireNodeInfo {
    #[serde(rename = "bootID")]
    boot_id: String,
    #[serde(rename = "systemUUID")]
    system_uuid: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct WireCondition {
    #[serde(default)]
    r#type: Text,
    #[serde(default)]
    status: Text,
    message: Option<String>,
    last_heartbeat_time: Option<Moment>,
    last_transition_time: Option<Moment>,
}

impl From<Wire> for SlimNode {
    fn from(Wire { metadata, spec, status }: Wire) -> Self {
        let boot_id = &status.node_info.boot_id;
        let mut node = Node {
            disposal: metadata.disposal(),
            name: metadata.name,
            uid: metadata.uid,
            version: metadata.resource_version,
            created: metadata.creation_timestamp.unwrap_or_default(),
            labels: metadata.labels.into_iter().collect(),
            resources: Resources {
                unequal_capacity: status.unequal_capacity().collect(),
                allocatable: status.allocatable,
            }
            .into(),
            taints: spec.taints.into(),
            is_cordoned: spec.unschedulable,
            provider_id: excerpt(&spec.provider_id),
            conditions: status.conditions.iter().map(|wire| wire.to_condition(boot_id)).collect(),
            boot_id: Id::parse(boot_id),
            machine: Digest::unless_empty(&status.node_info.system_uuid),
            ..Node::from_annotations(&metadata.annotations)
        };
        node.date_settling();
        let metadata = ObjectMeta { resource_version: Some(node.version.to_string()), ..ObjectMeta::default() };
        Self { metadata, node }
    }
}

impl WireMetadata {
    fn disposal(&self) -> Disposal {
        if self.deletion_timestamp.is_some() {
            Disposal::UnderWay
        } else if !self.finalizers.iter().any(|finalizer| &**finalizer == "karpenter.sh/termination") {
            Disposal::Unmanaged
        } else if self.annotations.contains_key("karpenter.sh/do-not-disrupt") {
            Disposal::Protected
        } else {
            Disposal::Terminates
        }
    }
}

impl WireStatus {
    /// The API server writes equal quantities in the same way, so they can be compared as text.
    fn unequal_capacity(&self) -> impl Iterator<Item = (Text, Text)> {
        let extended = self.allocatable.iter().filter(|(resource, _)| syntax::is_extended_resource(resource));
        extended.filter_map(|(resource, allocatable)| {
            let capacity = self.capacity.get(resource).cloned().unwrap_or_else(|| "0".into());
            (capacity != *allocatable).then(|| (resource.clone(), capacity))
        })
    }
}

impl WireCondition {
    fn to_condition(&self, boot_id: &str) -> Condition {
        Condition {
            type_: self.r#type.clone(),
            status: match &*self.status {
                "True" => Some(ConditionStatus::True),
                "False" => Some(ConditionStatus::False),
                "Unknown" => Some(ConditionStatus::Unknown),
                _ => None,
            },
            heartbeat: self.last_heartbeat_time.unwrap_or_default(),
            transition: self.last_transition_time.unwrap_or_default(),
            boot: NamedBoot::in_message(self.message.as_deref().unwrap_or_default(), boot_id),
            seen_changing: None,
            is_unproven: false,
        }
    }
}
