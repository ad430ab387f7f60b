//! What an earlier release does with the fields and the stored data that it does not know.

use super::build::Build;
use crate::{daemon_sets::*, machines::*, support::*};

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
