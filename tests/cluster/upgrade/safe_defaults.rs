//! The upgrade from the last release that had no default budget or delay, and the way back to it.

use std::collections::BTreeSet;

use super::build::Build;
use crate::{daemon_sets::*, kinds::*, support::*};

const CONTROL_PLANE: &str = "node-role.kubernetes.io/control-plane";

fn held(cluster: &Cluster) -> BTreeSet<String> {
    cluster.api.list(NODES).iter().filter(|node| node.has_taint(KEY)).map(|node| node.name().to_owned()).collect()
}

/// Adds a rule, and failing nodes for it alone, which are named after it and numbered.
fn add_pool(cluster: &Cluster, rule: &str, mut changes: Value, nodes: usize) {
    changes["nodeSelector"] = on_pool(rule);
    cluster.add_rule(rule, changes);
    (0..nodes).for_each(|number| drop(cluster.add_node(node(&format!("{rule}-{number}"), "False").in_pool(rule))));
}

/// The changes for a rule that waits for this DaemonSet alone, and leaves `holdAfter` out.
fn waiting_for(name: &str, join_window: &str) -> Value {
    let daemon_sets = json!([{"namespace": "default", "name": name, "whereScheduled": true}]);
    json!({"conditions": null, "daemonSets": daemon_sets, "joinWindow": join_window})
}

pub fn only_useless_holds_end(release: &Build, today: &Build) {
    let cluster = Cluster::bare();
    release.install(&cluster);
    add_agent(&cluster, "agent", json!({"tolerations": [{"key": KEY, "operator": "Exists"}]}));
    add_agent(&cluster, "deleted", json!({}));
    let csi = json!({"conditions": null, "csiDrivers": [{"name": "disk.example.com"}], "rejoinOn": ["Reboot"]});
    add_pool(&cluster, "over-budget", in_service(json!({})), 12);
    add_pool(&cluster, "evicting", in_service(json!({"taint": {"effect": "NoExecute"}})), 3);
    add_pool(&cluster, "unsafe-rejoin", csi, 1);
    add_pool(&cluster, "podless", waiting_for("agent", "0s"), 1);
    add_pool(&cluster, "orphaned", waiting_for("deleted", "0s"), 1);
    add_pool(&cluster, "joining", waiting_for("deleted", "1h"), 1);
    cluster.add_node(node("control-plane", "").in_pool("podless").tainted(&[CONTROL_PLANE]));
    cluster.add_rule("adopter", in_service(json!({"nodeSelector": on_pool("over-budget"), "disruptionBudget": 0})));
    let mut old = release.replica(&cluster, &cluster.api.url);
    wait_eq(|| held(&cluster).len(), 20);
    cluster.wait_status("adopter", json!({"summary": {"held": 12}}));
    cluster.set("over-budget-0", "Ready", "Unknown");
    cluster.api.delete(&format!("{DAEMON_SETS}/deleted")).ok();
    cluster.wait_ready("orphaned", "False", "DaemonSetNotFound");
    old.wait_until_done();
    let (mut expected, history) = (held(&cluster), History::start(&cluster.api));
    assert!(expected.remove("orphaned-0") && expected.remove("control-plane"));

    today.install(&cluster);
    let new = today.replica(&cluster, &cluster.api.url);
    old.terminate();
    cluster.wait_ready("unsafe-rejoin", "False", "UnsafeRejoin");
    wait_eq(|| held(&cluster), expected.clone());
    new.wait_until_done();
    for name in &expected {
        assert!(!history.taints_of(name).contains(&false), "{name} lost its taint");
    }
}

pub fn there_and_back(release: &Build) {
    let cluster = Cluster::new();
    let other_key = "readiness.k8s.io/other";
    add_agent(&cluster, "agent", json!({"tolerations": [{"key": KEY, "operator": "Exists"}]}));
    add_pool(&cluster, "deferring", in_service(json!({})), 11);
    add_pool(&cluster, "bypassed", json!({"bypassUntil": "2999-01-01T00:00:00Z", "joinWindow": "1h"}), 1);
    add_pool(&cluster, "young", json!({"joinWindow": "1h", "holdAfter": "1h"}), 1);
    add_pool(&cluster, "paused", waiting_for("agent", "1h"), 1);
    cluster.edit_rule("paused", json!({"holdTimeout": "1h"}));
    cluster.add_rule("other", json!({"nodeSelector": on_pool("paused"), "taint": {"key": other_key}}));
    cluster.set("young-0", "Up", "True");
    let mut today = cluster.controller();
    cluster.wait_status("deferring", json!({"summary": {"held": 10, "deferred": 1}}));
    let uid = cluster.rule("paused").uid().to_owned();
    wait_until("the pause", || cluster.node("paused-0").record(&uid).is_some_and(|it| it["timeout"].is_object()));
    wait_eq(|| cluster.node("young-0").annotated(PASSED).len(), 1);
    today.terminate();
    let untouched = || ["paused-0", "young-0"].map(|name| cluster.node(name));
    let before = untouched();

    let mut old = release.replica(&cluster, &cluster.api.url);
    cluster.wait_status("deferring", json!({"summary": {"held": 11}}));
    cluster.wait_ready("bypassed", "False", "UnknownField");
    wait_until("the bypass to be ignored", || cluster.node("bypassed-0").has_taint(KEY));
    old.wait_until_done();
    old.terminate();

    let today = cluster.controller();
    wait_until("the bypass to be back", || !cluster.node("bypassed-0").has_taint(KEY));
    today.wait_until_done();
    assert_eq!(untouched(), before);
}
