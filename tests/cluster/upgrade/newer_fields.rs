//! What an earlier release does with the fields and the stored data that it does not know.

use super::build::Build;
use crate::{
    checks::{Lab, checking},
    daemon_sets::*,
    machines::*,
    support::*,
};

pub fn after_a_rollback(first: &Build) {
    let cluster = Cluster::new();
    let gpu = json!([{"name": "example.com/gpu"}]);
    let elsewhere = json!({"spec": {"template": {"spec": {"nodeSelector": {"pool": "elsewhere"}}}}});
    cluster.api.create(DAEMON_SETS, &daemon_set(json!([{"operator": "Exists"}])).with(elsewhere));
    let where_scheduled = json!([{"namespace": "default", "name": "agent", "whereScheduled": true}]);
    let rules = [
        ("mixed", json!({"resources": gpu})),
        ("only-new", json!({"resources": gpu, "conditions": null})),
        ("suspended", json!({"resources": gpu})),
        ("where-scheduled", json!({"daemonSets": where_scheduled, "joinWindow": "0s"})),
    ];
    for (name, mut changes) in rules {
        changes["nodeSelector"] = on_pool(name);
        cluster.add_rule(name, changes);
        cluster.add_node(node(name, "True").in_pool(name));
    }
    let mut today = cluster.controller();
    cluster.wait_tainted(&["mixed", "only-new", "suspended"]);
    cluster.edit_rule("suspended", json!({"suspend": true}));
    today.terminate();

    let release = first.replica(&cluster, &cluster.api.url);
    cluster.wait_ready("only-new", "False", "InvalidSpec");
    cluster.wait_tainted(&["only-new", "suspended", "where-scheduled"]);
    release.wait_until_done();
    ["only-new", "suspended"].iter().for_each(|name| cluster.delete_rule(name));
    cluster.wait_tainted(&["where-scheduled"]);
}

pub fn boots_there_and_back(first: &Build) {
    let cluster = Cluster::new();
    let uid = cluster.add_rule("r", rejoining(json!({"enforcementMode": "bootstrap-only"})));
    cluster.add_rule("labels", json!({"nodeSelector": on_pool("b"), "holdTimeout": "1s", "timeoutAction": "Label"}));
    cluster.add_node(node("timed-out", "False").in_pool("b"));
    let mut today = cluster.controller();
    for name in ["quiet", "rebooted-before", "rebooted-between"] {
        cluster.add_node(machine(name));
        wait_for_boot(&cluster, name, &uid, "first");
    }
    reboot(&cluster, "rebooted-before", "second");
    cluster.wait_tainted(&["rebooted-before", "timed-out"]);
    wait_eq(|| cluster.node("timed-out")["metadata"]["labels"][TIMED_OUT].clone(), "true");
    today.terminate();
    let untouched = || ["quiet", "timed-out"].map(|name| cluster.node(name));
    let before = untouched();

    let mut release = first.replica(&cluster, &cluster.api.url);
    reboot(&cluster, "rebooted-between", "second");
    cluster.wait_tainted(&["timed-out"]);
    cluster.wait_ready("labels", "False", "InvalidSpec");
    release.wait_until_done();
    release.terminate();

    let today = cluster.controller();
    cluster.wait_tainted(&["rebooted-between", "timed-out"]);
    today.wait_until_done();
    assert_eq!(untouched(), before);
}

/// `status` and `reason` are those of the `Ready` condition that the release gives the rule.
pub fn checks_there_and_back(release: &Build, (status, reason): (&str, &str)) {
    let lab = Lab::new();
    lab.add_components(&["checks", "timeout-replace"]);
    lab.add_rule("r", checking(json!({"attempts": 1})).with(json!({"timeoutAction": "Replace"})));
    let mut today = lab.controller();
    lab.add_node(machine("passed"));
    lab.wait_until_deleted(&lab.run_check("passed", 0));
    lab.add_node(machine("replaced").with(json!({"metadata": {"finalizers": ["karpenter.sh/termination"]}})));
    lab.run_check("replaced", 1);
    lab.add_node(machine("running"));
    let pod = lab.set_pod_status(&lab.next_check_pod("running"), running());
    lab.wait_event("r", "NodeReplaced");
    today.terminate();
    let stored = || (lab.api.list(NODES), lab.api.list(CHECK_PODS), lab.status("r")["replacements"].clone());
    let before = stored();
    assert!(before.2["count"] == 1 && lab.node("passed").annotated("readiness.k8s.io/").len() == 3, "{before:?}");

    // The condition comes back only once the next controller has judged the rule.
    let wipe_conditions =
        || lab.api.patch(&format!("{}/status", rule_path("r")), &json!({"status": {"conditions": null}}));
    wipe_conditions();
    let mut old = release.replica(&lab, &lab.api.url);
    lab.wait_ready("r", status, reason);
    old.wait_until_done();
    old.terminate();
    wipe_conditions();
    let today = lab.controller();
    lab.wait_ready("r", "True", "Enforcing");
    today.wait_until_done();
    assert_eq!(stored(), before);
    lab.set_pod_status(&pod, exited(0, ""));
    lab.wait_tainted(&["replaced"]);
}
