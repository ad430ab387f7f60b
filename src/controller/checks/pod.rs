//! The pod of a check: its PodTemplate, pinned to one node.
//!
//! The template is kept as JSON. This crate is built for the oldest Kubernetes that it supports, whose types would drop
//! the fields that came later.

use serde::Deserialize;
use serde_json::{Value, json};

use crate::{
    api::{API_VERSION, KIND},
    policy::{
        digest::Digest,
        launches::{Template, node_pools::hides_room},
        node::{Node, Placement, claims::Claims},
        requirements::check_pod::{
            CHECK_LABEL, CONTAINERS_ANNOTATION, KEY_ANNOTATION, LARGE_ANNOTATION, MADE_FROM_ANNOTATION,
            NODE_ANNOTATION, RULE_LABEL, TEMPLATE_ANNOTATION,
        },
        rule::{Check, Rule},
        text::Text,
    },
};

const TERMS: &str = "/affinity/nodeAffinity/requiredDuringSchedulingIgnoredDuringExecution/nodeSelectorTerms";
const CORDON: &str = "node.kubernetes.io/unschedulable";

/// All that a check's pods have in common.
pub struct PodMaker {
    /// The `template` of the PodTemplate.
    template: Value,
    digest: Digest,
    /// The keys of all rules' taints.
    tolerated: Vec<Text>,
}

/// The keys of a JSON object are written in order, so equal templates have one digest.
pub fn digest_of(template: &Value) -> Digest {
    Digest::of(&template.to_string())
}

/// The entries of the list at this JSON pointer, if there is one.
fn items(value: &Value, pointer: &str) -> Vec<Value> {
    value.pointer(pointer).and_then(Value::as_array).cloned().unwrap_or_default()
}

impl PodMaker {
    pub fn new(template: Value, tolerated: Vec<Text>) -> Self {
        Self { digest: digest_of(&template), template, tolerated }
    }

    /// What decisions need to know of the template.
    pub fn summary(&self) -> Template {
        let mut spec = self.template.get("spec").cloned().unwrap_or_default();
        let changes = json!({"nodeName": null, "tolerations": self.tolerations(&spec)});
        json_patch::merge(&mut spec, &changes);
        let placement = Placement::deserialize(&spec).unwrap_or_default();
        Template { digest: self.digest, made_from: self.made_from(), placement, claims: self.claims() }
    }

    fn claims(&self) -> Claims {
        self.template.get("spec").and_then(|spec| Claims::deserialize(spec).ok()).unwrap_or_default()
    }

    fn made_from(&self) -> Digest {
        Digest::of(&json!([self.digest, self.tolerated]).to_string())
    }

    /// A cordon is tolerated too, because that is the state of every node under repair.
    fn tolerations(&self, spec: &Value) -> Vec<Value> {
        let keys = self.tolerated.iter().map(|key| &**key).chain([CORDON]);
        items(spec, "/tolerations")
            .into_iter()
            .chain(keys.map(|key| json!({"key": key, "operator": "Exists"})))
            .collect()
    }

    /// A native sidecar is left out, because it is stopped when the test has ended.
    fn own_containers(&self) -> String {
        let all = [items(&self.template, "/spec/containers"), items(&self.template, "/spec/initContainers")].concat();
        let own = all.iter().filter(|container| container.get("restartPolicy") != Some(&json!("Always")));
        Vec::from_iter(own.filter_map(|container| container.get("name")?.as_str())).join(",")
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
            "labels": {CHECK_LABEL: check.name, RULE_LABEL: rule.uid},
            "annotations": {
                NODE_ANNOTATION: format!("{}/{}", node.name, node.uid),
                KEY_ANNOTATION: check.key,
                TEMPLATE_ANNOTATION: self.digest,
                MADE_FROM_ANNOTATION: self.made_from(),
                CONTAINERS_ANNOTATION: self.own_containers(),
                LARGE_ANNOTATION: hides_room(&self.claims(), node).then_some("true"),
                // Karpenter takes a node with nothing but a check on it for idle, and would remove it under the test.
                "karpenter.sh/do-not-disrupt": "true",
            },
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

        let prepared = |list| {
            let mut containers = items(spec, list);
            for container in &mut containers {
                // It comes first, so that the other variables can refer to it.
                let others = items(container, "/env")
                    .into_iter()
                    .filter(|variable| variable.get("name") != Some(&json!("NODE_NAME")));
                let env = Vec::from_iter([json!({"name": "NODE_NAME", "value": node.name})].into_iter().chain(others));
                // An image for another processor fails like any test, and only the end of its log tells the two apart.
                json_patch::merge(container, &json!({"env": env, "terminationMessagePolicy": "FallbackToLogsOnError"}));
            }
            containers
        };
        let own_deadline =
            spec.get("activeDeadlineSeconds").and_then(Value::as_u64).unwrap_or(i32::MAX.unsigned_abs().into());
        json!({
            "nodeName": null,
            "affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}},
            "tolerations": self.tolerations(spec),
            "restartPolicy": "Never",
            "activeDeadlineSeconds": (check.timeout.as_secs_f64().ceil() as u64).min(own_deadline),
            "initContainers": prepared("/initContainers"),
            "containers": prepared("/containers"),
        })
    }
}
