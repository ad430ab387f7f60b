//! The two slim forms in which rules are read.

use std::{
    borrow::Cow,
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
    sync::Arc,
};

use kube::{
    Resource,
    core::{ClusterResourceScope, ObjectMeta},
};
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::{
    api::{NodeReadinessRule, RuleSpec, RuleStatus},
    cluster::metadata,
    policy::{
        rule::{Invalid, Rule, ValidSpec},
        takeover,
        text::Text,
    },
};

/// A rule as stored. Its spec and status are decoded on demand, so that a rule which makes no sense fails no list.
#[derive(Clone, Debug, Default, Deserialize, Resource)]
#[resource(inherit = NodeReadinessRule)]
#[serde(default)]
pub struct StoredRule {
    #[serde(deserialize_with = "metadata::slim")]
    pub metadata: ObjectMeta,
    spec: Option<Box<RawValue>>,
    status: Option<Box<RawValue>>,
}

/// A rule's metadata alone. kube's `PartialObjectMeta` would also decode `managedFields`, which names every node in
/// the status.
#[derive(Clone, Debug, Deserialize)]
pub struct RuleMetadata {
    #[serde(deserialize_with = "metadata::slim")]
    pub metadata: ObjectMeta,
}

impl StoredRule {
    pub fn new(metadata: ObjectMeta, spec: Option<Box<RawValue>>) -> Self {
        Self { metadata, spec, status: None }
    }

    pub fn spec(&self) -> Result<RuleSpec, String> {
        self.decode_spec(&mut Vec::new())
    }

    /// Adds the path of each field that this build does not know to `unknown_fields`.
    fn decode_spec(&self, unknown_fields: &mut Vec<String>) -> Result<RuleSpec, String> {
        let mut json = serde_json::Deserializer::from_str(self.spec.as_deref().map_or("{}", RawValue::get));
        let mut note_unknown = |path: serde_ignored::Path| unknown_fields.push(field_path(&path));
        let json = serde_ignored::Deserializer::new(&mut json, &mut note_unknown);
        serde_path_to_error::deserialize(json).map_err(|error| {
            let cause = error.inner().to_string();
            format!("spec.{}: {}", error.path(), cause.split(" at line ").next().unwrap_or_default())
        })
    }

    /// A status that cannot be read counts as empty, and so the controller writes a new one over it.
    pub fn status(&self) -> RuleStatus {
        serde_json::from_str(self.status.as_deref().map_or("{}", RawValue::get)).unwrap_or_else(|error| {
            tracing::warn!(rule = self.metadata.name, "the rule's status cannot be read, and is ignored: {error}");
            RuleStatus::default()
        })
    }

    /// A hash of the status, which tells whether it has changed without decoding it.
    pub fn status_digest(&self) -> u64 {
        BuildHasherDefault::<DefaultHasher>::new().hash_one(self.status.as_deref().map(RawValue::get))
    }

    pub fn compile(&self) -> Rule {
        let mut unknown_fields = Vec::new();
        let decoded = self.decode_spec(&mut unknown_fields).map_err(Invalid::from);
        Rule {
            name: self.metadata.name.as_deref().unwrap_or_default().into(),
            uid: uid(&self.metadata),
            generation: self.metadata.generation.unwrap_or_default(),
            created: metadata::created(&self.metadata),
            terminating: self.metadata.deletion_timestamp.is_some(),
            has_unobserved_edit: false,
            deferred_in_status: 0,
            spec: decoded.and_then(|spec| ValidSpec::compile(&spec, &unknown_fields)),
            upstream_holds: Arc::default(),
        }
    }

    pub fn compile_with_status(&self) -> (Rule, RuleStatus) {
        let status = self.status();
        let rule = self.compile();
        let has_unobserved_edit =
            status.observed_generation.is_some_and(|observed| (1..rule.generation).contains(&observed));
        let (upstream_holds, deferred_in_status) =
            (takeover::holds_in(&status).into(), status.summary.unwrap_or_default().deferred);
        (Rule { upstream_holds, has_unobserved_edit, deferred_in_status, ..rule }, status)
    }
}

/// The path of a field in a spec, without the `?` that serde_ignored puts in for each `Option`.
pub fn field_path(path: &serde_ignored::Path) -> String {
    format!("spec.{path}").replace(".?", "")
}

pub fn uid(metadata: &ObjectMeta) -> Text {
    metadata.uid.as_deref().unwrap_or_default().into()
}

/// Whether `rule` was compiled from the spec that this metadata belongs to.
pub fn describes(metadata: &ObjectMeta, rule: &Rule) -> bool {
    metadata.uid.as_deref() == Some(&rule.uid)
        && metadata.generation.unwrap_or_default() == rule.generation
        && metadata.deletion_timestamp.is_some() == rule.terminating
}

/// Written by hand because the derive cannot set `metadata_api`, which makes `Api` ask for metadata alone.
impl Resource for RuleMetadata {
    type DynamicType = ();
    type Scope = ClusterResourceScope;

    fn kind((): &()) -> Cow<'_, str> {
        NodeReadinessRule::kind(&())
    }

    fn group((): &()) -> Cow<'_, str> {
        NodeReadinessRule::group(&())
    }

    fn version((): &()) -> Cow<'_, str> {
        NodeReadinessRule::version(&())
    }

    fn plural((): &()) -> Cow<'_, str> {
        NodeReadinessRule::plural(&())
    }

    fn metadata_api() -> bool {
        true
    }

    fn meta(&self) -> &ObjectMeta {
        &self.metadata
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.metadata
    }
}
