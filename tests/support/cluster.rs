//! A control plane for one test, and the things that tests do to it.

use std::{ops::Deref, sync::Mutex};

use k8s_openapi::jiff::Timestamp;

use super::{contents::Contents, *};

pub const LEASE: &str = "/apis/coordination.k8s.io/v1/namespaces/nrr-system/leases/ba65f13e.readiness.node.x-k8s.io";

/// Control planes are used again, because starting one costs more than most tests do.
static POOL: Mutex<Vec<(ControlPlane, Contents)>> = Mutex::new(Vec::new());

/// The API server builds handlers from these kinds, and nothing shows when it has dropped the old ones. So a control plane
/// is not used again after a test has changed one of them.
const HARD_TO_UNDO: [&str; 3] = ["customresourcedefinitions", "admissionpolic", "webhookconfigurations"];

pub struct Cluster {
    plane: Option<ControlPlane>,
    /// What the wipe puts back. A control plane without this is not used again.
    installed: Option<Contents>,
    /// An event that the last test's controller had on its way can land after the wipe.
    taken_at: Timestamp,
}

impl Deref for Cluster {
    type Target = ControlPlane;

    fn deref(&self) -> &ControlPlane {
        self.plane.as_ref().unwrap()
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        if let Some(mut installed) = self.installed.take()
            && !std::thread::panicking()
            && self.wipe(&mut installed)
        {
            POOL.lock().unwrap().push((self.plane.take().unwrap(), installed));
        }
    }
}

pub fn node_path(name: &str) -> String {
    format!("{NODES}/{name}")
}

pub fn rule_path(name: &str) -> String {
    format!("{RULES}/{name}")
}

impl Cluster {
    /// A cluster with the default install and nothing else. Other tests may have used its control plane before.
    pub fn new() -> Self {
        let pooled = POOL.lock().unwrap().pop();
        let (plane, installed) = pooled.unwrap_or_else(|| {
            let plane = ControlPlane::installed();
            let installed = Contents::of(&plane);
            (plane, installed)
        });
        Self { plane: Some(plane), installed: Some(installed), taken_at: Timestamp::now() }
    }

    /// The same, but its control plane is stopped afterwards.
    pub fn disposable() -> Self {
        let mut cluster = Self::new();
        cluster.installed = None;
        cluster
    }

    pub fn bare() -> Self {
        Self::bare_with(ServerSetup::default())
    }

    pub fn bare_with(setup: ServerSetup) -> Self {
        Self { plane: Some(ControlPlane::start(setup)), installed: None, taken_at: Timestamp::now() }
    }

    /// A cluster with upstream's looser CRD and its role.
    pub fn as_upstream_left_it() -> Self {
        let cluster = Self::bare();
        cluster.install_crd("tests/fixtures/upstream-crd.yaml");
        cluster.kubectl("apply -f tests/fixtures/upstream-install.yaml").ok();
        cluster
    }

    /// Puts the roles of upstream's v0.7 in place of ours. The wipe undoes this.
    pub fn use_upstreams_roles(&self) {
        let roles = objects_in("tests/fixtures/upstream-install.yaml");
        let roles = roles.into_iter().filter(|object| object["kind"].text().contains("Role"));
        self.apply(&Vec::from_iter(roles.chain(objects_in("tests/fixtures/upstream-v0.7-roles.yaml"))));
        self.wait_for_authorizer();
    }

    /// A cluster with the default install, whose CRD takes any spec.
    pub fn with_a_loose_crd() -> Self {
        let (cluster, mut crd) = (Self::bare(), objects_in("crds/nodereadinessrules.yaml").remove(0));
        crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"] =
            json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
        crd["spec"]["versions"][0]["selectableFields"] = json!([]);
        cluster.install_crd(&cluster.scratch.write("crd.json", crd.to_string()));
        cluster.kubectl("apply -k config/default").ok();
        cluster
    }

    /// Undoes all that the test has stored. Returns whether the control plane is then fit for another test.
    fn wipe(&self, installed: &mut Contents) -> bool {
        self.allow_writes();
        let changed = installed.changed_keys(self);
        let has_changed = |kind: &str| changed.iter().any(|key| key.contains(kind));
        if HARD_TO_UNDO.into_iter().any(has_changed) {
            return false;
        }
        installed.put_back(&changed, self);
        if has_changed("roles/") || has_changed("rolebindings/") {
            self.wait_for_authorizer();
        }
        // A write can land just after the process that sent it was killed.
        installed.put_back(&installed.changed_keys(self), self);
        true
    }

    #[track_caller]
    pub fn add_node(&self, node: Value) -> Value {
        self.api.create(NODES, &node)
    }

    /// Adds nodes that are named `n0000` and so on.
    pub fn add_nodes(&self, count: usize, up: &str) {
        in_parallel(count, |index| drop(self.add_node(node(&format!("n{index:04}"), up))));
    }

    /// Creates the rule, and returns its UID.
    #[track_caller]
    pub fn add_rule(&self, name: &str, changes: Value) -> String {
        self.api.create(RULES, &rule(name, changes)).uid().to_owned()
    }

    #[track_caller]
    pub fn edit_rule(&self, name: &str, changes: Value) {
        self.api.patch(&rule_path(name), &json!({"spec": changes}));
    }

    #[track_caller]
    pub fn delete_rule(&self, name: &str) {
        wait_until("the finalizer", || self.rule(name)["metadata"]["finalizers"].items().contains(&json!(FINALIZER)));
        self.api.delete(&rule_path(name)).ok();
    }

    #[track_caller]
    pub fn wait_until_gone(&self, rule: &str) {
        wait_eq(|| self.api.fetch(&rule_path(rule)).code, 404);
    }

    pub fn strip_and_delete(&self, rule: &str) {
        self.api.delete(&rule_path(rule));
        self.api.send("PATCH", &rule_path(rule), MERGE, &json!({"metadata": {"finalizers": null}}));
    }

    #[track_caller]
    pub fn node(&self, name: &str) -> Value {
        self.api.get(&node_path(name))
    }

    #[track_caller]
    pub fn rule(&self, name: &str) -> Value {
        self.api.get(&rule_path(name))
    }

    #[track_caller]
    pub fn status(&self, rule: &str) -> Value {
        self.rule(rule)["status"].clone()
    }

    #[track_caller]
    pub fn set(&self, node: &str, type_: &str, status: &str) -> Value {
        self.report(node, condition(type_, status))
    }

    #[track_caller]
    pub fn report(&self, node: &str, condition: Value) -> Value {
        self.api.report(node, condition).ok()
    }

    #[track_caller]
    pub fn patch_node(&self, node: &str, patch: Value) -> Value {
        self.api.patch(&node_path(node), &patch)
    }

    pub fn move_to_pool(&self, node: &str, pool: &str) {
        self.patch_node(node, json!({}).in_pool(pool));
    }

    #[track_caller]
    pub fn untaint(&self, node: &str, key: &str) {
        wait_until("kubectl to meet no conflict", || self.kubectl(&format!("taint node {node} {key}-")).code == 0);
    }

    #[track_caller]
    pub fn patch_node_status(&self, node: &str, status: Value) -> Value {
        self.api.patch(&format!("{}/status", node_path(node)), &json!({"status": status}))
    }

    pub fn annotate(&self, node: &str, key: &str, value: Option<&str>) {
        self.patch_node(node, json!({"metadata": {"annotations": {key: value}}}));
    }

    /// The names of the nodes that have this taint.
    pub fn tainted_with(&self, key: &str) -> Vec<String> {
        self.api.list(NODES).iter().filter(|node| node.has_taint(key)).map(|node| node.name().to_owned()).collect()
    }

    pub fn tainted(&self) -> Vec<String> {
        self.tainted_with(KEY)
    }

    /// Waits until exactly these nodes have the taint [`KEY`].
    #[track_caller]
    pub fn wait_tainted(&self, nodes: &[&str]) {
        wait_eq(|| self.tainted(), nodes);
    }

    /// Waits until the status has all that `expected` has.
    #[track_caller]
    pub fn wait_status(&self, rule: &str, expected: Value) {
        let differing = || Some(self.status(rule)).filter(|status| merged(status.clone(), &expected) != *status);
        wait_eq(|| differing().unwrap_or(expected.clone()), expected.clone());
    }

    /// Waits for the rule's `Ready` condition, and returns its message.
    #[track_caller]
    pub fn wait_ready(&self, rule: &str, status: &str, reason: &str) -> String {
        let mut ready = Value::Null;
        let read = || {
            ready = self.rule(rule).condition("Ready").clone();
            format!("{} {}", ready["status"].text(), ready["reason"].text())
        };
        wait_eq(read, format!("{status} {reason}"));
        ready["message"].text().to_owned()
    }

    /// The pods of the controller that are not being deleted, the tolerant one first.
    pub fn replicas(&self, namespace: &str) -> Vec<Value> {
        let mut pods = self.api.list(&format!("/api/v1/namespaces/{namespace}/pods?labelSelector=control-plane"));
        pods.retain(|pod| pod["metadata"]["deletionTimestamp"].is_null());
        pods.sort_by_key(|pod| pod.name().contains("-strict-"));
        pods
    }

    pub fn events(&self, about: &str) -> Vec<Value> {
        let mut events = self.api.list(&format!("{EVENTS}?fieldSelector=regarding.name={about}"));
        events.retain(|event| event["eventTime"].text().parse().is_ok_and(|time: Timestamp| time >= self.taken_at));
        events.sort_by_key(|event| event["eventTime"].text().to_owned());
        events
    }

    /// The reasons of the object's events in order, each as often as it has happened.
    pub fn reasons(&self, about: &str) -> Vec<String> {
        let repeats = |event: &Value| {
            vec![event["reason"].text().to_owned(); event["series"]["count"].as_u64().unwrap_or(1) as usize]
        };
        self.events(about).iter().flat_map(repeats).collect()
    }

    #[track_caller]
    pub fn wait_event(&self, about: &str, reason: &str) -> Value {
        wait_for(reason, || self.events(about).into_iter().find(|event| event["reason"] == reason))
    }
}
