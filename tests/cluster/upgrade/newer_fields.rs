//! What the first release does with the kinds of requirement that it does not know.

use super::build::Build;
use crate::{daemon_sets::*, support::*};

pub fn after_a_rollback(first: &Build) {
    let cluster = Cluster::disposable();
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
    release.settle();
    ["only-new", "suspended"].iter().for_each(|name| cluster.delete_rule(name));
    cluster.wait_tainted(&["where-scheduled"]);
}
