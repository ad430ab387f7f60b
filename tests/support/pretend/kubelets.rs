//! A node's kubelet, and what the GPU Operator's agents do once they run. A write that fails is made again next round.

use super::*;

/// The machine with this name fails every check.
const BROKEN: &str = "gpu-1";

pub fn act(api: &Api, node: &Value, seen: &Seen) {
    for pod in seen.pods_on(node) {
        if is_being_deleted(pod) {
            remove_pod(api, pod);
        } else if let Some(status) = next_status(pod, node) {
            api.send("PATCH", &format!("{}/status", pod_path(pod)), STRATEGIC, &json!({"status": status}));
        }
    }
    if node["metadata"]["labels"]["pool"] == "gpu" {
        bring_up_gpus(api, node, seen);
    }
}

/// A pod starts in one round. That of a check ends in the next.
fn next_status(pod: &Value, node: &Value) -> Option<Value> {
    let is_check = pod["metadata"]["labels"]["readiness.k8s.io/check"].is_string();
    let mut status = match pod["status"]["phase"].text() {
        "Pending" if is_check => running(),
        "Pending" => {
            let ready = json!({"type": "Ready", "status": "True", "lastTransitionTime": now()});
            return Some(json!({"phase": "Running", "conditions": [ready]}));
        }
        "Running" if is_check && node.name() == BROKEN => exited(1, "GPU 3 has fallen off the bus"),
        "Running" if is_check => exited(0, "All GPUs answer"),
        _ => return None,
    };
    status["containerStatuses"][0]["name"] = pod["spec"]["containers"][0]["name"].clone();
    Some(status)
}

/// The labels come only once discovery runs on the node, and the GPUs only once the two agents do that select on those.
fn bring_up_gpus(api: &Api, node: &Value, seen: &Seen) {
    let runs = |agent: &str| {
        seen.pods_on(node).any(|pod| {
            pod["metadata"]["labels"]["app.kubernetes.io/component"] == agent && pod["status"]["phase"] == "Running"
        })
    };
    let path = node_path(node.name());
    if runs("node-feature-discovery-worker") && node["metadata"]["labels"]["nvidia.com/gpu.present"].is_null() {
        let labels =
            ["present", "deploy.driver", "deploy.device-plugin"].map(|end| (format!("nvidia.com/gpu.{end}"), "true"));
        api.send("PATCH", &path, MERGE, &json!({"metadata": {"labels": Value::from_iter(labels)}}));
    }
    if runs("nvidia-driver") && runs("nvidia-device-plugin") && node["status"]["capacity"]["nvidia.com/gpu"].is_null() {
        let gpus = json!({"nvidia.com/gpu": "8"});
        api.send(
            "PATCH",
            &format!("{path}/status"),
            MERGE,
            &json!({"status": {"allocatable": gpus, "capacity": gpus}}),
        );
    }
}
