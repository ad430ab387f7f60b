//! Reading and writing NodeReadinessRules.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use serde::Deserialize;
use serde_json::{json, value::RawValue};

use super::{
    Metadata,
    client::{Client, TABLE},
    error::{ApiError, optional},
    watch::{Collection, Versioned},
};
use crate::{
    api::{FINALIZER, RuleSpec, RuleStatus, TaintStatus},
    policy::{
        rule::{Rule, ValidSpec},
        text::Text,
        time::Moment,
    },
};

const PATH: &str = "/apis/readiness.node.x-k8s.io/v1alpha1/nodereadinessrules";

/// A rule as stored. Its parts are decoded one by one, so that a rule which makes no sense fails no list.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct StoredRule {
    pub metadata: Metadata,
    spec: Option<Box<RawValue>>,
    status: Option<Box<RawValue>>,
}

impl Versioned for StoredRule {
    fn version(&self) -> u64 {
        self.metadata.resource_version
    }
}

impl StoredRule {
    pub fn spec(&self) -> Result<RuleSpec, String> {
        let mut json = serde_json::Deserializer::from_str(self.spec.as_deref().map_or("{}", RawValue::get));
        serde_path_to_error::deserialize(&mut json).map_err(|error| {
            let cause = error.inner().to_string();
            format!("spec.{}: {}", error.path(), cause.split(" at line ").next().unwrap_or_default())
        })
    }

    pub fn status(&self) -> RuleStatus {
        self.status.as_ref().and_then(|status| serde_json::from_str(status.get()).ok()).unwrap_or_default()
    }

    pub fn status_digest(&self) -> u64 {
        BuildHasherDefault::<DefaultHasher>::new().hash_one(self.status.as_deref().map(RawValue::get))
    }

    pub fn compile(&self) -> Rule {
        Rule {
            name: self.metadata.name.clone(),
            uid: self.metadata.uid.clone(),
            generation: self.metadata.generation,
            created: self.metadata.creation_timestamp.unwrap_or_default(),
            terminating: self.metadata.deletion_timestamp.is_some(),
            spec: self.spec().and_then(|spec| ValidSpec::compile(&spec)),
            upstream_holds: upstream_holds(self.status()),
        }
    }
}

/// Upstream keeps no record on a node. Its status, known by having no summary, is the only sign of its holds.
fn upstream_holds(status: RuleStatus) -> Vec<(Text, Moment)> {
    let entries = status.node_evaluations.filter(|_| status.summary.is_none()).into_iter().flatten();
    let present = entries.filter(|entry| entry.taint_status == TaintStatus::Present);
    let mut holds: Vec<_> = present.map(|e| (e.node_name.as_str().into(), e.last_evaluation_time.0.into())).collect();
    holds.sort();
    holds
}

/// In small pages, because a status can be a megabyte.
pub fn collection() -> Collection {
    Collection { page_size: 10, ..Collection::at(PATH) }
}

pub fn metadata_collection() -> Collection {
    Collection { metadata_only: true, ..Collection::at(PATH) }
}

/// What to do about an error in listing rules.
pub fn advice(error: &ApiError) -> String {
    match error.code() {
        Some(404) => "the NodeReadinessRule CRD is not installed. Run `kubectl apply -f crds`".to_owned(),
        _ => error.with_advice(),
    }
}

pub fn path(name: &str) -> String {
    format!("{PATH}/{name}")
}

pub async fn get(client: &Client, name: &str) -> Result<Option<StoredRule>, ApiError> {
    optional(client.get(&path(name)).await)
}

/// Whether the installed CRD is ours. Its columns tell, and reading those takes no permission on CRDs.
pub async fn keeps_whole_status(client: &Client, name: &str) -> Result<bool, ApiError> {
    let table: serde_json::Value = client.get_as(&format!("{}?includeObject=None", path(name)), TABLE).await?;
    let columns = table.get("columnDefinitions").and_then(|columns| columns.as_array());
    Ok(columns.into_iter().flatten().any(|column| column["name"] == "Held"))
}

/// Adds or removes our finalizer, and keeps the others.
pub async fn set_finalizer(client: &Client, rule: &Metadata, wanted: bool) -> Result<StoredRule, ApiError> {
    let others = rule.finalizers.iter().map(String::as_str).filter(|finalizer| *finalizer != FINALIZER);
    let finalizers: Vec<_> = others.chain(wanted.then_some(FINALIZER)).collect();
    let metadata = json!({"resourceVersion": rule.resource_version.to_string(), "finalizers": finalizers});
    client.patch(&path(&rule.name), &json!({"metadata": metadata})).await
}

pub async fn set_status(client: &Client, rule: &Metadata, status: &RuleStatus) -> Result<StoredRule, ApiError> {
    #[derive(serde::Serialize)]
    struct Patch<'a> {
        metadata: serde_json::Value,
        status: &'a RuleStatus,
    }
    let metadata = json!({"resourceVersion": rule.resource_version.to_string()});
    client.patch(&format!("{}/status", path(&rule.name)), &Patch { metadata, status }).await
}
