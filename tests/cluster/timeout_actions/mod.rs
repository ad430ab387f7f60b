//! `timeoutAction: Condition` and `Replace`.

mod breaker;
mod condition;
mod history;
mod karpenter;
mod never_open;
mod own_fault;
mod replace;

use karpenter::{Karpenter, of_karpenter};

use crate::{
    checks::{Lab, checking, seconds, without_conditions},
    daemon_sets::{DAEMON_SETS, PODS, daemon_set, pod_of},
    kinds::explain,
    machines::wait_until_older,
    support::*,
};

const CONDITION: &str = "ReadinessTimedOut";

fn lab() -> Lab {
    let lab = Lab::new();
    lab.add_components(&["checks", "timeout-condition", "timeout-replace"]);
    lab
}

fn on_timeout(action: &str) -> Value {
    json!({"holdTimeout": "1s", "timeoutAction": action})
}

/// The nodes that either action has been taken on.
fn condemned(cluster: &Cluster) -> Vec<String> {
    let is_hit =
        |node: &&Value| node["metadata"]["deletionTimestamp"].is_string() || !node.condition(CONDITION).is_null();
    cluster.api.list(NODES).iter().filter(is_hit).map(|node| node.name().to_owned()).collect()
}

#[test]
fn the_default_install_has_neither_right_and_the_rule_says_which_it_lacks() {
    let cluster = Cluster::new();
    let controller = cluster.controller();
    let lacks = [("Condition", "may not patch nodes/status"), ("Replace", "may not delete nodes")];
    for (action, right) in lacks {
        let name = action.to_lowercase();
        cluster.add_rule(&name, on_timeout(action).with(json!({"nodeSelector": on_pool(&name)})));
        cluster.add_node(of_karpenter(node(&name, "False").in_pool(&name)));
        let remedy = [right, &format!("timeoutActions.{name}"), &format!("component timeout-{name}")];
        assert_has(&cluster.wait_ready(&name, "False", "MissingPermission"), &remedy);
        cluster.wait_event(&name, "HoldTimedOut");
        assert_has(&explain(&cluster, &name), &[right, "because the rule is at fault"]);
    }
    controller.wait_until_done();
    assert!(condemned(&cluster).is_empty());
    cluster.add_components(&["timeout-condition", "timeout-replace"]);
    wait_eq(|| condemned(&cluster), ["condition", "replace"]);
    assert_eq!(cluster.tainted(), ["condition", "replace"]);
}

#[test]
fn neither_action_fires_while_the_rule_is_at_fault() {
    let lab = lab();
    lab.revoke("list", "csinodes");
    lab.api.create(DAEMON_SETS, &daemon_set(json!([])));
    let controller = lab.controller();
    let faults = [
        ("missing", "DaemonSetNotFound", json!({"daemonSets": [{"namespace": "default", "name": "missing"}]})),
        ("intolerant", "MissingToleration", json!({"daemonSets": [{"namespace": "default", "name": "agent"}]})),
        ("unreadable", "CSINodeUnreadable", json!({"csiDrivers": [{"name": "disk"}]})),
        ("no-template", "CheckCannotRun", checking(json!({"podTemplate": "missing"}))),
    ];
    let add = |name: &str, changes: Value, up| {
        lab.add_rule(name, changes.with(json!({"nodeSelector": on_pool(name)})));
        lab.add_node(of_karpenter(node(name, up).in_pool(name)));
    };
    for action in ["Condition", "Replace"] {
        let name = |fault: &str| format!("{fault}-{}", action.to_lowercase());
        faults
            .iter()
            .for_each(|(fault, _, changes)| add(&name(fault), on_timeout(action).with(changes.clone()), "False"));
        // Its pod never starts, which is no verdict however long the hold has lasted.
        add(&name("pending"), on_timeout(action).with(checking(json!({}))), "True");
        for (fault, reason, _) in &faults {
            lab.wait_ready(&name(fault), "False", reason);
            lab.wait_status(&name(fault), json!({"summary": {"timedOut": 1}}));
        }
        lab.wait_status(&name("pending"), json!({"summary": {"timedOut": 1}}));
        assert_has(&explain(&lab, &name("pending")), &["because the check has reached no verdict"]);
        add(&name("z"), on_timeout(action), "False");
    }
    wait_eq(|| condemned(&lab), ["z-condition", "z-replace"]);
    controller.wait_until_done();
    assert_eq!(condemned(&lab).len(), 2);
}

#[test]
fn a_node_that_times_out_during_an_outage_gets_time_to_report() {
    let cluster = Cluster::new();
    cluster.add_components(&["timeout-condition", "timeout-replace"]);
    let controller = cluster.controller();
    for action in ["Condition", "Replace"] {
        let pool = action.to_lowercase();
        cluster.add_rule(&pool, json!({"holdTimeout": "20s", "timeoutAction": action, "nodeSelector": on_pool(&pool)}));
        for fate in ["fails", "recovers"] {
            cluster.add_node(of_karpenter(node(&format!("{fate}-{pool}"), "False").in_pool(&pool)));
        }
    }
    wait_eq(|| cluster.tainted().len(), 4);
    cluster.stop_server();
    let_pass(20);
    cluster.restart_server();
    controller.wait_until_done();
    controller.wait_metric("timed_out_nodes", 4);
    assert!(condemned(&cluster).is_empty());
    ["recovers-condition", "recovers-replace"].iter().for_each(|name| drop(cluster.set(name, "Up", "True")));
    wait_eq(|| condemned(&cluster), ["fails-condition", "fails-replace"]);
}
