//! Telling the evictions that a taint has caused from those that Kubernetes makes by mistake.
//!
//! Its eviction controller watches nodes and pods separately. If it stalls for 10 ms just as a NoExecute taint goes, it
//! can see the first pod that is bound there before it sees that the taint has gone, and evicts that pod. This happens
//! whoever lifts the taint.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex},
};

use crate::support::*;

#[derive(Clone, Debug)]
pub struct Eviction {
    pub node: String,
    pub was_healthy: bool,
    /// The cluster's versions when the pod was bound, and when it was evicted.
    pub bound_at: u64,
    pub evicted_at: u64,
    /// The reason of the pod's condition `DisruptionTarget`.
    pub reason: String,
}

/// For each version of a node, whether it had a NoExecute taint.
type Versions = BTreeMap<u64, bool>;

pub struct TaintHistory {
    api: Api,
    nodes: Arc<Mutex<BTreeMap<String, Versions>>>,
    _watch: Watch,
}

impl TaintHistory {
    /// It must start before the first node is created.
    pub fn start(api: &Api) -> Self {
        let nodes = Arc::new(Mutex::new(BTreeMap::<_, Versions>::new()));
        let sink = nodes.clone();
        let watch = Watch::start(api, NODES, api.get(NODES).version(), move |line| {
            let node = &serde_json::from_str::<Value>(line).unwrap()["object"];
            let evicts = node["spec"]["taints"].items().iter().any(|taint| taint["effect"] == "NoExecute");
            sink.lock().unwrap().entry(node.name().to_owned()).or_default().insert(node.version(), evicts);
        });
        Self { api: api.clone(), nodes, _watch: watch }
    }

    pub fn shows_a_mistake_of_kubernetes(&self, eviction: &Eviction) -> bool {
        let latest = self.api.get(&node_path(&eviction.node)).version();
        let versions = wait_for("the watch of nodes to catch up", || {
            self.nodes.lock().unwrap().get(&eviction.node).filter(|versions| versions.contains_key(&latest)).cloned()
        });
        is_for_a_lifted_taint(eviction, &versions)
    }
}

/// Whether the pod was evicted for a taint that had gone before the pod was bound, and that did not come back.
fn is_for_a_lifted_taint(eviction: &Eviction, versions: &Versions) -> bool {
    let mut before = versions.range(..eviction.bound_at).rev().map(|(_, evicts)| *evicts);
    let mut while_bound = versions.range(eviction.bound_at..eviction.evicted_at).map(|(_, evicts)| *evicts);
    let had_gone = before.next() == Some(false) && before.any(|evicts| evicts);
    eviction.reason == "DeletionByTaintManager" && had_gone && !while_bound.any(|evicts| evicts)
}

#[test]
fn a_taint_that_was_there_at_any_moment_while_the_pod_was_bound_is_to_blame() {
    let reason = "DeletionByTaintManager".to_owned();
    let eviction = Eviction { node: "n".to_owned(), was_healthy: true, bound_at: 10, evicted_at: 20, reason };
    let judge = |versions: &[(u64, bool)]| is_for_a_lifted_taint(&eviction, &versions.iter().copied().collect());
    assert!(judge(&[(1, true), (9, false), (15, false), (21, true)]));
    assert!(!judge(&[(1, true), (11, false)]), "it went after the pod was bound");
    assert!(!judge(&[(1, true), (9, false), (12, true), (13, false)]), "it came back for a moment");
    assert!(!judge(&[(1, false), (15, true)]), "it came to a node in service");
    assert!(!judge(&[(1, false)]), "there never was one");
}
