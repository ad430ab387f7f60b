//! Resources, CSI drivers, labels and DaemonSets by selector, and what is said when a gate cannot open.

mod csi_drivers;
mod daemon_set_selectors;
mod diagnoses;
mod meant_for;
mod on_the_node;
mod samples;

use crate::{daemon_sets::*, support::*};

pub const CSI_NODES: &str = "/apis/storage.k8s.io/v1/csinodes";

/// The changes that make these a rule's only requirements, with every node in service and no delay.
pub fn needing(mut requirements: Value) -> Value {
    requirements["conditions"] = Value::Null;
    (requirements["joinWindow"], requirements["holdAfter"]) = (json!("0s"), json!("0s"));
    requirements
}

/// A requirement for the DaemonSets that [`add_agent`] makes.
pub fn agents() -> Value {
    json!({"name": "agents", "namespace": "default", "selector": {"matchLabels": {"role": "agent"}}})
}

/// Adds a DaemonSet whose pods tolerate everything, unless the changes to their spec say otherwise.
pub fn add_agent(cluster: &Cluster, name: &str, pod: Value) -> Value {
    let labels = json!({"app": name});
    let own = json!({
        "metadata": {"name": name, "labels": {"role": "agent"}},
        "spec": {"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}},
    });
    cluster.api.create(DAEMON_SETS, &daemon_set(json!([{"operator": "Exists"}])).with(own))
}

/// Adds a Ready pod named `DAEMONSET-NODE`.
pub fn add_ready_pod(cluster: &Cluster, daemon_set: &Value, node: &str) {
    let name = format!("{}-{node}", daemon_set.name());
    cluster.api.create(PODS, &pod_of(daemon_set, node).with(json!({"metadata": {"name": name}})));
    set_ready(cluster, &name, "True");
}

pub fn csi_node(node: &Value, drivers: &[&str]) -> Value {
    let owner = json!({"apiVersion": "v1", "kind": "Node", "name": node.name(), "uid": node.uid()});
    let drivers = Value::from_iter(drivers.iter().map(|name| json!({"name": name, "nodeID": "id"})));
    json!({"metadata": {"name": node.name(), "ownerReferences": [owner]}, "spec": {"drivers": drivers}})
}

pub fn labelled(name: &str, labels: Value) -> Value {
    node(name, "").with(json!({"metadata": {"labels": labels}}))
}

fn wait_blockers(cluster: &Cluster, expected: &str) {
    wait_eq(|| cluster.rule("r").condition("NodesReleased")["message"].clone(), expected);
}

pub fn explain(cluster: &Cluster, node: &str) -> String {
    cluster.kubectl(&format!("readiness explain {node}")).ok()
}

pub fn plan(cluster: &Cluster, rules: &[Value]) -> String {
    cluster.kubectl_with("readiness plan -f -", &json!({"kind": "List", "items": rules}).to_string()).ok()
}
