//! Objects that upstream has written, or that were written for an earlier Node.

use super::*;

under_both_roles!(upstreams_objects_keep_their_dates, a_node_that_is_made_anew_gets_a_right_owner);

const LONG_AGO: &str = "2020-01-02T03:04:05Z";

/// Stores the object as upstream would have, with these changes to its one entry.
fn add_upstreams_object(cluster: &Cluster, node: &Value, rule_uid: &str, changes: Value) -> Value {
    let owner = json!({"apiVersion": "v1", "kind": "Node", "name": node.name(), "uid": node.uid()});
    let object = json!({
        "apiVersion": "readiness.node.x-k8s.io/v1alpha1",
        "kind": "NodeReadinessEvaluation",
        "metadata": {"name": node.name(), "ownerReferences": [owner]},
        "spec": {"nodeName": node.name()},
    });
    cluster.api.create(EVALUATIONS, &object);
    let entry = json!({
        "ruleName": "r", "ruleUID": rule_uid, "taintKey": KEY, "taintEffect": "NoSchedule", "conditionPolicy": "allOf",
        "ruleStatus": "Unsatisfied", "taintStatus": "Present", "firstEvaluatedAt": LONG_AGO, "lastEvaluatedAt": LONG_AGO,
    });
    let evaluated = json!({"type": "Evaluated", "status": "True", "reason": "EvaluationSuccessful", "message": "", "lastTransitionTime": LONG_AGO});
    let status =
        json!({"state": "Available", "later": "theirs", "conditions": [evaluated], "rules": [entry.with(changes)]});
    cluster.api.patch(&format!("{}/status", path(node.name())), &json!({"status": status}))
}

fn upstreams_objects_keep_their_dates(cluster: &Cluster, roles: Roles) {
    if roles == Roles::Upstreams {
        install_crd_of(cluster, roles);
    }
    let uid = cluster.add_rule("r", json!({}));
    let (held, free) =
        (cluster.add_node(node("held", "False").tainted(&[KEY])), cluster.add_node(node("free", "True")));
    let theirs =
        add_upstreams_object(cluster, &held, &uid, json!({"taintObservedAt": LONG_AGO, "taintAddedAt": LONG_AGO}));
    let released = json!({"ruleStatus": "Satisfied", "taintStatus": "Absent", "taintRemovedAt": LONG_AGO});
    add_upstreams_object(cluster, &free, &uid, released);

    let mut controller = start(cluster);
    let (held, free) = (wait_summary(cluster, "held", HELD), wait_summary(cluster, "free", FREE));
    assert_eq!((held.uid(), &held["status"]["later"]), (theirs.uid(), &theirs["status"]["later"]));
    assert_eq!(
        ["firstEvaluatedAt", "taintObservedAt", "taintAddedAt"].map(|date| &entry(&held, "r")[date]),
        [LONG_AGO; 3]
    );
    assert_eq!(["firstEvaluatedAt", "taintRemovedAt"].map(|date| &entry(&free, "r")[date]), [LONG_AGO; 2]);
    assert_eq!(held.condition("Evaluated")["lastTransitionTime"], LONG_AGO);

    // A field that the CRD adds by itself is no reason to write again.
    controller.terminate();
    let proxy = Proxy::to(cluster);
    let _controller = cluster.controller_at(&proxy.url, &[FLAG]);
    for marker in ["z1", "z2"] {
        cluster.add_node(node(marker, "").in_pool("none"));
        wait_summary(cluster, marker, FREE);
    }
    assert_eq!(proxy.calls(|call| ["held", "free"].iter().any(|name| call.path.starts_with(&path(name)))).len(), 0);
}

fn a_node_that_is_made_anew_gets_a_right_owner(cluster: &Cluster, roles: Roles) {
    let uid = cluster.add_rule("r", json!({}));
    add_upstreams_object(cluster, &cluster.add_node(node("n", "False")), &uid, json!({}));
    cluster.api.delete(&node_path("n")).ok();
    let (anew, _controller) = (cluster.add_node(node("n", "False")), start(cluster));
    let owners = || object(cluster, "n")["metadata"]["ownerReferences"].each("uid");
    wait_summary(cluster, "n", HELD);
    // Upstream's role leaves this to the garbage collector.
    assert_eq!(owners() == [anew.uid()], roles == Roles::Ours);

    let _collector = cluster.controller_manager("garbagecollector");
    wait_eq(owners, [anew.uid()]);
    assert_ne!(entry(&wait_summary(cluster, "n", HELD), "r")["firstEvaluatedAt"], LONG_AGO);
    cluster.api.delete(&node_path("n")).ok();
    wait_until("the object to go with its Node", || object(cluster, "n").is_null());
}
