//! The pod of a check: its PodTemplate, pinned to one node.
//!
//! The template is kept as JSON. This crate is built for the oldest Kubernetes that it supports, whose types would drop
//! the fields that came later.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use serde_json::{Value, json};

use crate::{
    api::{API_VERSION, KIND},
    policy::{
        node::Node,
        requirements::check::{CHECK_LABEL, Check, MADE_FROM_ANNOTATION, NODE_ANNOTATION, RULE_LABEL},
        rule::Rule,
        text::Text,
    },
};

const TERMS: &str = "/affinity/nodeAffinity/requiredDuringSchedulingIgnoredDuringExecution/nodeSelectorTerms";

/// All that a check's pods have in common.
pub struct Mould {
    /// The `template` of the PodTemplate.
    pub template: Value,
    /// The keys of all rules' taints.
    pub tolerated: Vec<Text>,
}

/// The entries of the list at this JSON pointer, if there is one.
fn items(value: &Value, pointer: &str) -> Vec<Value> {
    value.pointer(pointer).and_then(Value::as_array).cloned().unwrap_or_default()
}

impl Mould {
    /// A pod that is stuck is made anew when this changes.
    pub fn digest(&self) -> Text {
        let hash = BuildHasherDefault::<DefaultHasher>::new().hash_one((&self.template, &self.tolerated));
        format!("{hash:016x}").as_str().into()
    }

    pub fn pod(&self, name: &str, check: &Check, rule: &Rule, node: &Node) -> Value {
        let of_template = |pointer| self.template.pointer(pointer).cloned().unwrap_or_else(|| json!({}));
        let mut pod = json!({
            "apiVersion": "v1",
            "kind": "Pod",
            "metadata": {"labels": of_template("/metadata/labels"), "annotations": of_template("/metadata/annotations")},
            "spec": of_template("/spec"),
        });
        let metadata = json!({
            "name": name,
            "labels": {CHECK_LABEL: check.id, RULE_LABEL: rule.uid},
            "annotations": {NODE_ANNOTATION: format!("{}/{}", node.name, node.uid), MADE_FROM_ANNOTATION: self.digest()},
            "ownerReferences": [{"apiVersion": API_VERSION, "kind": KIND, "name": rule.name, "uid": rule.uid, "controller": true}],
        });
        let spec = self.changes_to(&of_template("/spec"), check, node);
        json_patch::merge(&mut pod, &json!({"metadata": metadata, "spec": spec}));
        pod
    }

    fn changes_to(&self, spec: &Value, check: &Check, node: &Node) -> Value {
        // With `nodeName` the pod would pass by the scheduler, which is what allocates its devices. The template's own
        // terms stay, so that it never runs where they rule it out.
        let by_name = json!({"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node.name]}]});
        let mut terms = items(spec, TERMS);
        if terms.is_empty() {
            terms.push(json!({}));
        }
        terms.iter_mut().for_each(|term| json_patch::merge(term, &by_name));

        let mut tolerations = items(spec, "/tolerations");
        tolerations.extend(self.tolerated.iter().map(|key| json!({"key": key, "operator": "Exists"})));
        let with_node_name = |list| {
            let mut containers = items(spec, list);
            for container in &mut containers {
                // It comes first, so that the other variables can refer to it.
                let others = items(container, "/env")
                    .into_iter()
                    .filter(|variable| variable.get("name") != Some(&json!("NODE_NAME")));
                let env = Vec::from_iter([json!({"name": "NODE_NAME", "value": node.name})].into_iter().chain(others));
                json_patch::merge(container, &json!({"env": env}));
            }
            containers
        };
        let own_deadline =
            spec.get("activeDeadlineSeconds").and_then(Value::as_u64).unwrap_or(i32::MAX.unsigned_abs().into());
        json!({
            "nodeName": null,
            "affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}},
            "tolerations": tolerations,
            "restartPolicy": "Never",
            "activeDeadlineSeconds": (check.timeout.as_secs_f64().ceil() as u64).min(own_deadline),
            "initContainers": with_node_name("/initContainers"),
            "containers": with_node_name("/containers"),
        })
    }
}
