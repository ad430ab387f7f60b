//! `kubectl readiness cleanup`.

use crate::{join_gate, support::*};

/// A cluster whose controller is still running, over nodes in every state.
fn in_use(cluster: &Cluster) -> Controller {
    cluster.add_rule("r", json!({}));
    cluster.add_rule("once", json!({"enforcementMode": "bootstrap-only", "taint": {"key": "readiness.k8s.io/once"}}));
    cluster.add_nodes(30, "False");
    cluster.add_node(
        node("done", "True").with(json!({"metadata": {"annotations": {format!("{MARKER}long-gone"): "true"}}})),
    );
    cluster.add_node(node("mixed", "False").tainted(&["example.com/theirs"]));
    cluster.add_node(node("stranger", "False").in_pool("b").tainted(&[KEY]));
    let controller = cluster.controller_at(&cluster.api.url, &["--leader-elect", "--enable-node-readiness-evaluation"]);
    controller.wait_until_done();
    ["r", "once"].iter().for_each(|rule| drop(cluster.wait_ready(rule, "True", "Enforcing")));
    wait_eq(|| cluster.api.list(EVALUATIONS).iter().filter(|object| object.name() != SENTINEL).count(), 33);
    controller
}

fn assert_clean(cluster: &Cluster) {
    let nodes = cluster.api.list(NODES);
    let taints: Vec<_> =
        nodes.iter().flat_map(|node| node.taint_keys().into_iter().map(|key| (node.name(), key))).collect();
    assert_eq!(taints, [("mixed", "example.com/theirs"), ("stranger", KEY)]);
    assert!(nodes.iter().all(|node| node.annotated("readiness.k8s.io/").is_empty()));
    assert_eq!(cluster.kubectl("readiness cleanup --exit-code").ok(), "Nothing is left to clean up.\n");
}

#[test]
fn cleanup_refuses_under_a_live_controller_lists_first_and_then_leaves_nothing() {
    let cluster = Cluster::new();
    let mut controller = in_use(&cluster);
    assert_has(&cluster.kubectl("readiness cleanup --yes").failure(), &["renewing its Lease in namespace nrr-system"]);
    controller.kill();
    cluster.delete_rule("r");
    cluster.add_node(node("unrecorded", "False").tainted(&[KEY]));

    let before = cluster.api.list(NODES);
    assert_has(
        &cluster.kubectl("readiness cleanup").ok(),
        &["To clean: 33 nodes and 2 rules.", "n0029 2 readiness.k8s.io/", "--yes"],
    );
    assert_eq!(cluster.api.list(NODES), before);
    cluster.api.delete(LEASE);
    let done = cluster.kubectl("readiness cleanup --yes");
    assert_has(&done.stdout, &["To delete: 3", "NodeReadinessEvaluations."]);
    assert_has(&done.stderr, &["Cleaned 33 of 33 nodes.", "Removed the finalizer of rule r."]);
    assert_eq!(cluster.api.list(EVALUATIONS).len(), 0);
    assert_clean(&cluster);
    assert!(matches!(&cluster.api.list(RULES)[..], [once] if once["metadata"]["finalizers"].is_null()));
}

#[test]
fn cleanup_refuses_under_the_join_gate_and_works_from_the_records_once_the_crd_is_gone() {
    let cluster = Cluster::new();
    in_use(&cluster).terminate();
    join_gate::enable(&cluster);
    assert_has(
        &cluster.kubectl("readiness cleanup --yes").failure(),
        &["kubectl delete mutatingadmissionpolicybinding nrr-join-gate"],
    );
    cluster.kubectl("delete mutatingadmissionpolicybinding nrr-join-gate").ok();

    let viewer = cluster.kubeconfig_for(&cluster.api.url, &cluster.token_with(&["nrr-nodereadinessrule-viewer-role"]));
    assert_has(&cluster.kubectl(&format!("readiness cleanup --yes --kubeconfig {viewer}")).failure(), &["forbidden"]);
    ["r", "once"].iter().for_each(|rule| cluster.strip_and_delete(rule));
    cluster.kubectl("delete -f crds").ok();
    cluster.kubectl("readiness cleanup --yes").ok();
    assert_clean(&cluster);
}
