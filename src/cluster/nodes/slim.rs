//! Decoding a Node without ever allocating its images or `managedFields`, and without keeping other people's annotations.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::Node as CoreNode;
use kube::{Resource, core::ObjectMeta};
use serde::Deserialize;

use crate::{
    api::ConditionStatus,
    cluster::metadata::parse_version,
    policy::{
        node::{
            Condition, Marker, Node, Record, Taint,
            boot::{BOOT_PREFIX, Boot, BootId, Boots, NamedBoot},
            record::{EXEMPT_KEY, RECORD_PREFIX},
        },
        text::Text,
        time::Moment,
    },
};

/// The API server allows 256 KiB of annotations. Within 32 KiB of that, the largest of ours might not fit.
const FULL_ANNOTATION_BYTES: usize = 224 << 10;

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
    uid: Text,
    #[serde(deserialize_with = "parse_version")]
    resource_version: u64,
    creation_timestamp: Option<Moment>,
    labels: BTreeMap<Text, Text>,
    annotations: BTreeMap<String, String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct WireSpec {
    taints: Vec<Taint>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct WireStatus {
    node_info: WireNodeInfo,
    allocatable: BTreeMap<Text, Text>,
    conditions: Vec<WireCondition>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct WireNodeInfo {
    #[serde(rename = "bootID")]
    boot_id: String,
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
        let (boot_id, annotations) = (&status.node_info.boot_id, &metadata.annotations);
        let under =
            |prefix| annotations.iter().filter_map(move |(key, value)| Some((key.strip_prefix(prefix)?, value)));
        let annotation_bytes: usize = annotations.iter().map(|(key, value)| key.len() + value.len()).sum();
        let mut node = Node {
            name: metadata.name,
            uid: metadata.uid,
            version: metadata.resource_version,
            created: metadata.creation_timestamp.unwrap_or_default(),
            labels: metadata.labels.into_iter().collect(),
            allocatable: status.allocatable.into(),
            taints: spec.taints,
            conditions: status.conditions.iter().map(|wire| wire.to_condition(boot_id)).collect(),
            records: under(RECORD_PREFIX).map(|(uid, value)| (uid.into(), Record::parse(value))).collect(),
            markers: annotations.keys().filter_map(|key| Marker::from_key(key)).collect(),
            has_full_annotations: annotation_bytes > FULL_ANNOTATION_BYTES,
            exempt_from: annotations.get(EXEMPT_KEY).map(|rules| rules.as_str().into()),
            boot_id: BootId::parse(boot_id),
            boots: Boots::default(),
            settles_at: Moment::default(),
        };
        for (uid, value) in under(BOOT_PREFIX).filter(|(uid, _)| !uid.is_empty()) {
            node.boots.insert(uid.into(), Boot::parse(value));
        }
        node.date_settling();
        node.taints.shrink_to_fit();
        node.records.shrink_to_fit();
        Self {
            metadata: ObjectMeta { resource_version: Some(node.version.to_string()), ..ObjectMeta::default() },
            node,
        }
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
