//! No rule takes a fleet down, drops a hold, or strands a node unseen.

mod defaults;
mod evidence;
mod failing_open;
mod handovers;
mod reboots;
mod useless_holds;

use std::time::{Duration, Instant};

use crate::{daemon_sets::*, kinds::*, machines::*, support::*};

/// The changes for a rule that waits for the DaemonSet of this name, with every node in service and no delay.
fn waiting_for(name: &str) -> Value {
    needing(json!({"daemonSets": [{"namespace": "default", "name": name}]}))
}

/// The changes to a pod's spec that make it tolerate only the taint [`KEY`].
fn tolerating_only_ours() -> Value {
    json!({"tolerations": [{"key": KEY, "operator": "Exists"}]})
}

fn is_about_pods(call: &Call) -> bool {
    call.path == PODS
}

fn wait_record(cluster: &Cluster, node: &str, rule_uid: &str) -> Value {
    wait_for("the record", || cluster.node(node).record(rule_uid))
}

/// The most nodes that have had the taint [`KEY`] at once.
fn most_tainted(history: &History) -> usize {
    let (states, mut tainted) = (history.states(), std::collections::HashSet::new());
    let counts = states.iter().map(|state| {
        let _ = if state.has_taint(KEY) { tainted.insert(state.name()) } else { tainted.remove(state.name()) };
        tainted.len()
    });
    counts.max().unwrap()
}
