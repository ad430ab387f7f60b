//! Reboots, replaced machines, budgets by zone and the label of a hold that has timed out.

mod late_reboots;
mod reboots;
mod replaced;
mod zones_and_labels;

use k8s_openapi::jiff::{SignedDuration, Timestamp};

use crate::support::*;

pub const BOOT: &str = "readiness.k8s.io/boot-";
pub const TIMED_OUT: &str = "readiness.k8s.io/timed-out";

pub fn ago(seconds: i64) -> String {
    (Timestamp::now() - SignedDuration::from_secs(seconds)).strftime("%Y-%m-%dT%H:%M:%SZ").to_string()
}

pub fn dated(type_: &str, status: &str, seconds_ago: i64) -> Value {
    json!({"type": type_, "status": status, "lastHeartbeatTime": ago(seconds_ago), "lastTransitionTime": ago(seconds_ago)})
}

/// A node that has been Ready for a day in the boot `first`, and was last reported `Up` an hour ago.
pub fn machine(name: &str) -> Value {
    let conditions = [dated("Ready", "True", 86_400), dated("Up", "True", 3600)];
    node(name, "").with(json!({"status": {"conditions": conditions, "nodeInfo": {"bootID": "first"}}}))
}

pub fn reboot(cluster: &Cluster, node: &str, id: &str) -> Value {
    cluster.api.patch(&format!("{}/status", node_path(node)), &json!({"status": {"nodeInfo": {"bootID": id}}}))
}

pub fn rejoining(changes: Value) -> Value {
    changes.with(json!({"rejoinOn": ["Reboot"], "joinWindow": "0s"}))
}

/// What the rule has stored of the node's boot.
pub fn stored_boot(cluster: &Cluster, node: &str, rule_uid: &str) -> Value {
    serde_json::from_str(cluster.node(node)["metadata"]["annotations"][format!("{BOOT}{rule_uid}")].text())
        .unwrap_or_default()
}

pub fn wait_for_boot(cluster: &Cluster, node: &str, rule_uid: &str, id: &str) {
    wait_eq(|| stored_boot(cluster, node, rule_uid)["id"].clone(), id);
}

/// Dates are in whole seconds, so only what is made after this is younger than the object.
pub fn wait_until_older(object: &Value, seconds: i64) {
    wait_until("the clock", || ago(seconds).as_str() >= object["metadata"]["creationTimestamp"].text());
}
