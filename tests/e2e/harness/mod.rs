//! A cluster with real nodes, inside the namespaces that `isolate` has made.

mod images;
mod machine;

use std::ops::Deref;

pub use images::{BUSYBOX, CONTROLLER_IMAGES};
pub use machine::Machine;

pub use crate::support::*;

pub const NODE_NAMES: [&str; 2] = ["node-1", "node-2"];
pub const PODS: &str = "/api/v1/namespaces/default/pods";
const MOST_NODES: u8 = 3;

pub struct RealCluster {
    _components: [Daemon; 2],
    cluster: Cluster,
}

impl Deref for RealCluster {
    type Target = Cluster;

    fn deref(&self) -> &Cluster {
        &self.cluster
    }
}

impl Drop for RealCluster {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("{}", self.kubectl("get nodes,nrr,pods,events --all-namespaces -o wide").stdout);
        }
    }
}

impl RealCluster {
    /// Starts a control plane and boots [`NODE_NAMES`], which are in the pool `a`.
    pub fn start() -> (Self, Vec<Machine>) {
        assert!(std::env::var_os("E2E_ISOLATED").is_some(), "these tests need a network of their own: run `make e2e`");
        let users = (1..=MOST_NODES).map(|n| format!("node-{n},system:node:node-{n},{n},system:nodes\n")).collect();
        let cluster = Cluster::bare_with(ServerSetup { serves_pods: true, users, ..ServerSetup::default() });
        let _components = [cluster.scheduler(), cluster.controller_manager("*")];
        images::build_all(&cluster.scratch);
        let machines = Vec::from([1, 2].map(|number| Machine::boot(&cluster, number)));
        NODE_NAMES.iter().for_each(|name| wait_until_schedulable(&cluster, name));
        (Self { _components, cluster }, machines)
    }

    /// Runs `make deploy` with these arguments, and waits until both replicas run from it.
    pub fn deploy(&self, arguments: &str) {
        self.make(&format!("deploy IMG={} {arguments}", CONTROLLER_IMAGES[0])).ok();
        self.wait_for_rollout(NAMESPACE);
    }

    pub fn wait_for_rollout(&self, namespace: &str) {
        self.kubectl(&format!("rollout status deployment -n {namespace} --timeout={}s", PATIENCE.as_secs())).ok();
    }

    /// The pod that holds the Lease.
    pub fn leader(&self) -> Value {
        wait_for("a leader", || {
            let lease: Value = serde_json::from_str(&self.api.fetch(LEASE).text).ok()?;
            self.replicas(NAMESPACE)
                .into_iter()
                .find(|pod| lease["spec"]["holderIdentity"].text().starts_with(pod.name()))
        })
    }
}

fn wait_until_schedulable(cluster: &Cluster, name: &str) {
    wait_until("the node to be Ready", || {
        let node = Some(cluster.api.fetch(&node_path(name))).filter(Reply::is_ok).map(Reply::ok).unwrap_or_default();
        node.condition("Ready")["status"] == "True" && node.taint_keys().is_empty()
    });
}

/// The spec of a pod that runs BusyBox with these arguments.
pub fn busybox(arguments: &[&str]) -> Value {
    let container = json!({"name": "c", "image": BUSYBOX, "command": ["/busybox"], "args": arguments});
    json!({"containers": [container], "terminationGracePeriodSeconds": 0})
}
