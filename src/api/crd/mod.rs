//! The CustomResourceDefinitions, generated from the types.

pub mod checks;

use anyhow::Context;
use kube::CustomResourceExt;
use serde_json::{Value, json};

use super::{NodeReadinessEvaluation, NodeReadinessRule};

/// Two YAML documents, of which the first is the rules' CRD.
pub fn crd_yaml() -> anyhow::Result<String> {
    let mut rules = serde_json::to_value(NodeReadinessRule::crd())?;
    let mut evaluations = serde_json::to_value(NodeReadinessEvaluation::crd())?;
    [&mut rules, &mut evaluations].into_iter().for_each(tidy);
    add_status_defaults(&mut rules).context("the schema has no status")?;
    let document =
        |crd| anyhow::Ok(format!("# Generated from src/api by `make crds`.\n{}", serde_saphyr::to_string(crd)?));
    Ok(format!("{}---\n{}", document(&rules)?, document(&evaluations)?))
}

/// GitOps tools take an object with no `observedGeneration` for current, though no controller has seen it.
fn add_status_defaults(crd: &mut Value) -> Option<()> {
    let status = crd.pointer_mut("/spec/versions/0/schema/openAPIV3Schema/properties/status")?;
    let defaults = json!({"default": {"observedGeneration": 0}, "properties": {"observedGeneration": {"default": 0}}});
    json_patch::merge(status, &defaults);
    Some(())
}

/// Drops what the Rust types imply and the API should not have: defaults (a stored spec is what the user applied),
/// nulls and unsigned formats. Also unwraps doc comments, because `kubectl explain` wraps them again.
fn tidy(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            fields.retain(|key, value| match key.as_str() {
                "default" | "nullable" | "categories" => false,
                "format" => value != "uint",
                _ => true,
            });
            if let Some(Value::String(description)) = fields.get_mut("description") {
                *description = description.replace('\n', " ");
            }
            fields.values_mut().for_each(tidy);
        }
        Value::Array(items) => {
            items.retain(|item| !item.is_null());
            items.iter_mut().for_each(tidy);
        }
        _ => {}
    }
}
