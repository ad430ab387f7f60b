//! Decoding a Node without ever allocating its images, `managedFields` or other people's annotations.

use std::{collections::BTreeMap, fmt};

use k8s_openapi::api::core::v1::Node as CoreNode;
use kube::{Resource, core::ObjectMeta};
use serde::{
    Deserialize, Deserializer,
    de::{self, MapAccess, Visitor},
};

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
    annotations: OurAnnotations,
}

#[derive(Default)]
struct OurAnnotations {
    records: Vec<(Text, Option<Record>)>,
    markers: Vec<Marker>,
    boots: Boots,
    exempt_from: Option<Text>,
    /// The size of all keys and values, other people's too.
    bytes: usize,
}

/// The length of a string that is not kept.
struct Length(usize);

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
        let boot_id = &status.node_info.boot_id;
        let mut node = Node {
            name: metadata.name,
            uid: metadata.uid,
            version: metadata.resource_version,
            created: metadata.creation_timestamp.unwrap_or_default(),
            labels: metadata.labels.into_iter().collect(),
            allocatable: status.allocatable.into(),
            taints: spec.taints,
            conditions: status.conditions.into_iter().map(|wire| wire.into_condition(boot_id)).collect(),
            records: metadata.annotations.records,
            markers: metadata.annotations.markers.into(),
            has_full_annotations: metadata.annotations.bytes > FULL_ANNOTATION_BYTES,
            exempt_from: metadata.annotations.exempt_from,
            boot_id: BootId::parse(boot_id),
            boots: metadata.annotations.boots,
            settles_at: Moment::default(),
        };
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
    fn into_condition(self, boot_id: &str) -> Condition {
        Condition {
            type_: self.r#type,
            status: match &*self.status {
                "True" => Some(ConditionStatus::True),
                "False" => Some(ConditionStatus::False),
                "Unknown" => Some(ConditionStatus::Unknown),
                _ => None,
            },
            heartbeat: self.last_heartbeat_time.unwrap_or_default(),
            transition: self.last_transition_time.unwrap_or_default(),
            boot: NamedBoot::in_message(&self.message.unwrap_or_default(), boot_id),
            seen_changing: None,
            is_unproven: false,
        }
    }
}

impl<'de> Deserialize<'de> for OurAnnotations {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self::default())
    }
}

impl<'de> Visitor<'de> for OurAnnotations {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a map of annotations")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut annotations: A) -> Result<Self, A::Error> {
        while let Some(key) = annotations.next_key::<String>()? {
            self.bytes += key.len();
            let mut value = || annotations.next_value::<String>().inspect(|value| self.bytes += value.len());
            if let Some(uid) = key.strip_prefix(RECORD_PREFIX) {
                self.records.push((uid.into(), Record::parse(&value()?)));
            } else if let Some(uid) = key.strip_prefix(BOOT_PREFIX).filter(|uid| !uid.is_empty()) {
                self.boots.insert(uid.into(), Boot::parse(&value()?));
            } else if key == EXEMPT_KEY {
                self.exempt_from = Some(value()?.as_str().into());
            } else {
                self.markers.extend(Marker::from_key(&key));
                self.bytes += annotations.next_value::<Length>()?.0;
            }
        }
        Ok(self)
    }
}

impl<'de> Deserialize<'de> for Length {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_str(Self(0))
    }
}

impl Visitor<'_> for Length {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a string")
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Self, E> {
        Ok(Self(text.len()))
    }
}
