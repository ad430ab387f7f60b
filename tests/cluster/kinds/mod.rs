//! Resources, devices, CSI drivers, labels, pods and DaemonSets by selector, and what is said when a gate cannot open.

mod csi_drivers;
mod daemon_set_selectors;
pub mod devices;
mod diagnoses;
mod every_daemon_set;
mod meant_for;
mod on_the_node;
mod pods;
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

/// Adds a DaemonSet with these labels and tolerations, and makes its namespace if need be.
pub fn add_daemon_set_in(cluster: &Cluster, namespace: &str, name: &str, labels: Value, tolerations: Value) -> Value {
    cluster.kubectl(&format!("create namespace {namespace}"));
    let own = json!({"app": name, "app.kubernetes.io/name": name});
    let spec = json!({"selector": {"matchLabels": own}, "template": {"metadata": {"labels": own}}});
    let wanted = daemon_set(tolerations).with(json!({"metadata": {"name": name, "labels": labels}, "spec": spec}));
    cluster.api.create(&DAEMON_SETS.replace("default", namespace), &wanted)
}

/// Adds a Ready pod in the DaemonSet's namespace, and returns its path.
pub fn start_pod(cluster: &Cluster, daemon_set: &Value, node: &str) -> String {
    let (pods, name) = (PODS.replace("default", daemon_set["metadata"]["namespace"].text()), daemon_set.name());
    cluster.api.create(&pods, &pod_of(daemon_set, node).with(json!({"metadata": {"name": format!("{name}-{node}")}})));
    let path = format!("{pods}/{name}-{node}");
    cluster
        .api
        .patch(&format!("{path}/status"), &json!({"status": {"conditions": [{"type": "Ready", "status": "True"}]}}));
    path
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

/// Ends every watch, and checks that those of a source do not come back.
fn assert_no_longer_followed(proxy: &Proxy, controller: &Controller, is_about_it: impl Fn(&Call) -> bool) {
    controller.wait_until_done();
    proxy.forget_calls();
    proxy.expire_watches();
    wait_until("the node watch to reopen", || !proxy.calls(Call::watches_nodes).is_empty());
    controller.wait_until_done();
    assert!(proxy.calls(is_about_it).is_empty());
}

pub fn explain(cluster: &Cluster, node: &str) -> String {
    cluster.kubectl(&format!("readiness explain {node}")).ok()
}

pub fn plan(cluster: &Cluster, rules: &[Value]) -> String {
    cluster.kubectl_with("readiness plan -f -", &json!({"kind": "List", "items": rules}).to_string()).ok()
}
