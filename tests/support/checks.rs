//! Checks, with the caller playing the kubelet that runs their pods.

use super::*;

pub const CHECK_PODS: &str = "/api/v1/namespaces/node-checks/pods";
pub const TEMPLATES: &str = "/api/v1/namespaces/node-checks/podtemplates";
pub const RESULT: &str = "readiness.k8s.io/check-";

/// An entry of `checks` that uses the template of [`Cluster::allow_checks`].
pub fn check(name: &str) -> Value {
    json!({"name": name, "namespace": "node-checks", "podTemplate": "burn"})
}

pub fn pod_template(spec: Value) -> Value {
    let spec = json!({"containers": [{"name": "burn", "image": "burn"}]}).with(spec);
    json!({"apiVersion": "v1", "kind": "PodTemplate", "metadata": {"name": "burn"}, "template": {"spec": spec}})
}

/// The status of a pod whose one container is in this state.
pub fn pod_status(phase: &str, state: Value) -> Value {
    let container =
        json!({"name": "burn", "state": state, "image": "burn", "imageID": "", "ready": false, "restartCount": 0});
    json!({"phase": phase, "containerStatuses": [container]})
}

pub fn exited(code: i32, message: &str) -> Value {
    let state = json!({"terminated": {"exitCode": code, "message": message, "finishedAt": now()}});
    pod_status(if code == 0 { "Succeeded" } else { "Failed" }, state)
}

pub fn running() -> Value {
    pod_status("Running", json!({"running": {}})).with(json!({"startTime": now()}))
}

impl Cluster {
    /// Applies these kustomize components on top of the default install.
    pub fn add_components(&self, components: &[&str]) {
        self.kubectl(&format!("apply -k {}", self.overlay(components))).ok();
    }

    pub fn allow_checks(&self) {
        self.add_components(&["checks"]);
        self.api.create(TEMPLATES, &pod_template(json!({})));
    }

    /// All that the Node stores of checks.
    pub fn results(&self, node: &str) -> Vec<Value> {
        let node = self.node(node);
        let parse =
            |key| serde_json::from_str(node["metadata"]["annotations"][format!("{RESULT}{key}")].text()).unwrap();
        node.annotated(RESULT).into_iter().map(parse).collect()
    }

    /// The result of the node's only check, or null.
    pub fn result(&self, node: &str) -> Value {
        self.results(node).pop().unwrap_or_default()
    }

    #[track_caller]
    pub fn wait_result(&self, node: &str, state: &str) -> Value {
        let mut result = Value::Null;
        let read = || {
            result = self.result(node);
            if result["state"] == state { state.to_owned() } else { format!("{node}: {result}") }
        };
        wait_eq(read, state);
        result
    }

    /// The pods of checks that were made for this node, scheduled or not.
    pub fn check_pods(&self, node: &str) -> Vec<Value> {
        let is_its = |pod: &Value| {
            pod["metadata"]["annotations"]["readiness.k8s.io/node"].text().starts_with(&format!("{node}/"))
        };
        self.api.list(CHECK_PODS).into_iter().filter(is_its).collect()
    }

    /// Waits until the scheduler has bound a pod of a check to the node that has yet to start.
    #[track_caller]
    pub fn next_check_pod(&self, node: &str) -> Value {
        let is_next = |pod: &Value| {
            pod["spec"]["nodeName"] == node
                && pod["status"]["containerStatuses"].is_null()
                && pod["status"]["phase"] == "Pending"
        };
        wait_for(&format!("a check's pod on {node}"), || self.check_pods(node).into_iter().find(is_next))
    }

    #[track_caller]
    pub fn set_pod_status(&self, pod: &Value, status: Value) -> Value {
        self.api.patch(&format!("{CHECK_PODS}/{}/status", pod.name()), &json!({"status": status}))
    }

    /// Ends the node's next pod with this exit code.
    #[track_caller]
    pub fn run_check(&self, node: &str, code: i32) -> Value {
        self.set_pod_status(&self.next_check_pod(node), exited(code, "GPU 3 has fallen off the bus"))
    }

    /// Waits until the controller has deleted the pod, and finishes that as a kubelet would.
    #[track_caller]
    pub fn wait_until_deleted(&self, pod: &Value) {
        let find = || self.api.list(CHECK_PODS).into_iter().find(|other| other.uid() == pod.uid());
        wait_until("the pod's deletion", || find().is_none_or(|pod| pod["metadata"]["deletionTimestamp"].is_string()));
        let options = json!({"gracePeriodSeconds": 0, "preconditions": {"uid": pod.uid()}});
        wait_until("the pod to be gone", || {
            self.api.send("DELETE", &format!("{CHECK_PODS}/{}", pod.name()), JSON, &options);
            find().is_none()
        });
    }
}
