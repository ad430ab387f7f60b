//! Building and reading nodes and rules as plain JSON.

use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, json};

pub const KEY: &str = "readiness.k8s.io/gate";
pub const RECORD: &str = "readiness.k8s.io/held-by-";
pub const MARKER: &str = "readiness.k8s.io/bootstrap-completed-";
pub const PASSED: &str = "readiness.k8s.io/passed-";
pub const EXEMPT: &str = "readiness.k8s.io/exempt-from";
pub const FINALIZER: &str = "readiness.node.x-k8s.io/cleanup-taints";

pub fn now() -> String {
    Timestamp::now().strftime("%Y-%m-%dT%H:%M:%SZ").to_string()
}

/// The objects in a YAML stream.
pub fn objects(yaml: &str) -> Vec<Value> {
    serde_saphyr::from_multiple::<Value>(yaml).unwrap().into_iter().filter(Value::is_object).collect()
}

/// The objects in a file of this project.
pub fn objects_in(path: &str) -> Vec<Value> {
    objects(&std::fs::read_to_string(format!("{}/{path}", super::ROOT)).unwrap())
}

/// The two CRDs, as the controller prints them.
pub fn committed_crds() -> String {
    let read = |kind| std::fs::read_to_string(format!("{}/crds/nodereadiness{kind}.yaml", super::ROOT)).unwrap();
    ["rules", "evaluations"].map(read).join("---\n")
}

pub fn merged(mut base: Value, changes: &Value) -> Value {
    json_patch::merge(&mut base, changes);
    base
}

pub fn condition(type_: &str, status: &str) -> Value {
    json!({"type": type_, "status": status, "lastHeartbeatTime": now(), "lastTransitionTime": now()})
}

pub fn taint(key: &str) -> Value {
    json!({"key": key, "effect": "NoSchedule"})
}

/// A node with the label `pool=a`, and the condition `Up` unless `up` is empty.
pub fn node(name: &str, up: &str) -> Value {
    let conditions = [condition("Ready", "True")].into_iter().chain((!up.is_empty()).then(|| condition("Up", up)));
    let room = json!({"cpu": "4", "memory": "16Gi", "pods": "110"});
    json!({
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": name, "labels": {"pool": "a", "kubernetes.io/os": "linux", "kubernetes.io/hostname": name}},
        "status": {"conditions": Vec::from_iter(conditions), "capacity": room, "allocatable": room},
    })
}

/// A continuous rule on `pool=a` that wants `Up=True` and has the taint [`KEY`], unless `changes` say otherwise.
pub fn rule(name: &str, changes: Value) -> Value {
    let spec = json!({
        "conditions": [{"type": "Up", "requiredStatus": "True"}],
        "enforcementMode": "continuous",
        "taint": taint(KEY),
        "nodeSelector": {"matchLabels": {"pool": "a"}},
    });
    json!({
        "apiVersion": "readiness.node.x-k8s.io/v1alpha1",
        "kind": "NodeReadinessRule",
        "metadata": {"name": name},
        "spec": merged(spec, &changes),
    })
}

/// The part of a spec that wants these conditions to be `True`.
pub fn wanting(types: &[&str]) -> Value {
    types.iter().map(|type_| json!({"type": type_, "requiredStatus": "True"})).collect()
}

/// The changes to a spec, with every node in service from its creation.
pub fn in_service(changes: Value) -> Value {
    changes.with(json!({"joinWindow": "0s"}))
}

pub fn on_pool(pool: &str) -> Value {
    json!({"matchLabels": {"pool": pool}})
}

pub trait Object {
    fn with(self, changes: Value) -> Value;
    fn in_pool(self, pool: &str) -> Value;
    fn tainted(self, keys: &[&str]) -> Value;
    fn text(&self) -> &str;
    fn items(&self) -> &[Value];
    fn name(&self) -> &str;
    fn uid(&self) -> &str;
    fn version(&self) -> u64;
    fn taint_keys(&self) -> Vec<&str>;
    fn has_taint(&self, key: &str) -> bool;
    /// What follows `prefix` in the keys of annotations.
    fn annotated(&self, prefix: &str) -> Vec<&str>;
    fn record(&self, rule_uid: &str) -> Option<Value>;
    fn condition(&self, type_: &str) -> &Value;
    /// One field of each item of a list.
    fn each(&self, field: &str) -> Vec<String>;
}

impl Object for Value {
    fn with(self, changes: Value) -> Value {
        merged(self, &changes)
    }

    fn in_pool(self, pool: &str) -> Value {
        self.with(json!({"metadata": {"labels": {"pool": pool}}}))
    }

    fn tainted(self, keys: &[&str]) -> Value {
        self.with(json!({"spec": {"taints": Value::from_iter(keys.iter().map(|key| taint(key)))}}))
    }

    fn text(&self) -> &str {
        self.as_str().unwrap_or_default()
    }

    fn items(&self) -> &[Value] {
        self.as_array().map_or(&[], Vec::as_slice)
    }

    fn name(&self) -> &str {
        self["metadata"]["name"].text()
    }

    fn uid(&self) -> &str {
        self["metadata"]["uid"].text()
    }

    fn version(&self) -> u64 {
        self["metadata"]["resourceVersion"].text().parse().unwrap()
    }

    fn taint_keys(&self) -> Vec<&str> {
        self["spec"]["taints"].items().iter().map(|taint| taint["key"].text()).collect()
    }

    fn has_taint(&self, key: &str) -> bool {
        self.taint_keys().contains(&key)
    }

    fn annotated(&self, prefix: &str) -> Vec<&str> {
        let keys = self["metadata"]["annotations"].as_object().into_iter().flat_map(|annotations| annotations.keys());
        keys.filter_map(|key| key.strip_prefix(prefix)).collect()
    }

    fn record(&self, rule_uid: &str) -> Option<Value> {
        serde_json::from_str(self["metadata"]["annotations"][format!("{RECORD}{rule_uid}")].as_str()?).ok()
    }

    fn condition(&self, type_: &str) -> &Value {
        self["status"]["conditions"].items().iter().find(|found| found["type"] == type_).unwrap_or(&Value::Null)
    }

    fn each(&self, field: &str) -> Vec<String> {
        self.items().iter().map(|item| item[field].text().to_owned()).collect()
    }
}
