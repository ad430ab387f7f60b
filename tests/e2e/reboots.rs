//! A real node that loses its power.

use crate::{gates::*, harness::*};

#[test]
fn a_node_that_reboots_with_its_agent_broken_is_held_in_both_modes_until_the_agent_is_back() {
    let (cluster, mut machines) = RealCluster::start();
    cluster.deploy("");
    start_agent(&cluster);
    NODE_NAMES.iter().for_each(|name| set_agent_healthy(&cluster, name, true));
    cluster.kubectl("apply -f config/samples/cni-bootstrap.yaml -f config/samples/cni-reporter.yaml").ok();
    // With these, nothing but a reboot can hold a node.
    let guarded = json!({"rejoinOn": ["Reboot"], "joinWindow": "0s", "disruptionBudget": 0});
    cluster.edit_rule("cni", guarded.clone());
    let once_key = "readiness.k8s.io/once";
    for (name, mode, key) in [("always", "continuous", KEY), ("once", "bootstrap-only", once_key)] {
        let agent = json!([{"namespace": "default", "name": "agent"}]);
        let mut changes =
            guarded.clone().with(json!({"enforcementMode": mode, "taint": {"key": key}, "daemonSets": agent}));
        changes["conditions"] = Value::Null;
        cluster.add_rule(name, changes);
    }
    let state = |name: &str| {
        let node = cluster.node(name);
        ([KEY, once_key, CNI_KEY].map(|key| node.has_taint(key)), node.annotated(MARKER).len())
    };
    wait_eq(|| NODE_NAMES.map(state), [([false; 3], 2); 2]);

    let number = if cluster.leader()["spec"]["nodeName"] == "node-1" { 2 } else { 1 };
    let name = format!("node-{number}");
    wait_eq(|| cluster.node(&name).annotated("readiness.k8s.io/boot-").len(), 3);
    let history = History::start(&cluster.api);
    machines.retain(|machine| machine.name != name);
    set_agent_healthy(&cluster, &name, false);
    let _machine = Machine::boot(&cluster, number);
    wait_eq(|| state(&name), ([true; 3], 0));
    cluster.wait_event(&name, "NodeRejoined");
    for (rule, found) in [("cni", "(False)"), ("always", "(pod not Ready)"), ("once", "(pod not Ready)")] {
        wait_until(found, || cluster.rule(rule).condition("NodesReleased")["message"].text().ends_with(found));
    }
    assert_eq!(history.taints_of(&name), [false, true]);

    set_agent_healthy(&cluster, &name, true);
    wait_eq(|| state(&name), ([false; 3], 2));
}
