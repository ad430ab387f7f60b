//! Reading and writing Nodes, without ever allocating their images, `managedFields` or foreign annotations.

use std::{borrow::Cow, collections::BTreeMap};

use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use super::{
    client::Client,
    error::{ApiError, optional},
    watch::{Collection, Versioned},
};
use crate::{
    api::ConditionStatus,
    policy::{
        change::{TaintChange, patch},
        node::{Condition, Node, Taint},
        record::{EXEMPT_KEY, MARKER_PREFIX, RECORD_PREFIX, Record},
        text::Text,
        time::Moment,
    },
};

const PATH: &str = "/api/v1/nodes";

pub fn collection() -> Collection {
    Collection::at(PATH)
}

pub fn path(name: &str) -> String {
    format!("{PATH}/{}", form_urlencoded::byte_serialize(name.as_bytes()).collect::<String>())
}

pub async fn get(client: &Client, name: &str) -> Result<Option<Node>, ApiError> {
    optional(client.get(&path(name)).await)
}

/// One write, conditional on the version of `node`.
pub async fn write(client: &Client, node: &Node, changes: &[TaintChange]) -> Result<Node, ApiError> {
    client.patch(&path(&node.name), &patch(node, changes)).await
}

#[derive(Default, Deserialize)]
#[serde(default, bound = "'de: 'a")]
struct Wire<'a> {
    metadata: WireMetadata<'a>,
    spec: WireSpec,
    status: WireStatus,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound = "'de: 'a")]
struct WireMetadata<'a> {
    name: Text,
    uid: Text,
    #[serde(deserialize_with = "super::version")]
    resource_version: u64,
    creation_timestamp: Option<Moment>,
    labels: BTreeMap<Text, Text>,
    annotations: BTreeMap<Cow<'a, str>, &'a RawValue>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct WireSpec {
    taints: Vec<Taint>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct WireStatus {
    conditions: Vec<WireCondition>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct WireCondition {
    #[serde(default)]
    r#type: Text,
    #[serde(default)]
    status: Text,
    last_heartbeat_time: Option<Moment>,
    last_transition_time: Option<Moment>,
}

impl From<WireCondition> for Condition {
    fn from(wire: WireCondition) -> Self {
        Self {
            type_: wire.r#type,
            status: match &*wire.status {
                "True" => Some(ConditionStatus::True),
                "False" => Some(ConditionStatus::False),
                "Unknown" => Some(ConditionStatus::Unknown),
                _ => None,
            },
            heartbeat: wire.last_heartbeat_time.unwrap_or_default(),
            transition: wire.last_transition_time.unwrap_or_default(),
            seen_changing: None,
        }
    }
}

impl<'de> Deserialize<'de> for Node {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let Wire { metadata, spec, status } = Wire::deserialize(deserializer)?;
        let mut node = Self {
            name: metadata.name,
            uid: metadata.uid,
            version: metadata.resource_version,
            created: metadata.creation_timestamp.unwrap_or_default(),
            labels: metadata.labels.into_iter().collect(),
            taints: spec.taints,
            conditions: status.conditions.into_iter().map(Condition::from).collect(),
            records: Vec::new(),
            markers: Vec::new(),
            exempt_from: None,
        };
        for (key, value) in metadata.annotations {
            let text = || serde_json::from_str::<String>(value.get()).unwrap_or_default();
            if let Some(uid) = key.strip_prefix(RECORD_PREFIX) {
                node.records.push((uid.into(), Record::parse(&text())));
            } else if let Some(id) = key.strip_prefix(MARKER_PREFIX) {
                node.markers.push(id.into());
            } else if key == EXEMPT_KEY {
                node.exempt_from = Some(text().as_str().into());
            }
        }
        node.taints.shrink_to_fit();
        node.records.shrink_to_fit();
        node.markers.shrink_to_fit();
        Ok(node)
    }
}

impl Versioned for Node {
    fn version(&self) -> u64 {
        self.version
    }
}
