use crate::support::*;

#[test]
fn deleting_a_rule_removes_its_taints_records_and_markers_before_the_finalizer() {
    let cluster = Cluster::new();
    cluster.add_rule("r", json!({"enforcementMode": "bootstrap-only"}));
    cluster.add_node(node("held", "False"));
    cluster.add_node(node("done", "True"));
    cluster.add_node(node("older", "False").with(json!({"metadata": {"annotations": {format!("{MARKER}r"): "true"}}})));
    cluster.add_node(node("stranger", "False").in_pool("b").tainted(&[KEY]));
    let controller = cluster.controller();
    controller.wait_until_done();
    cluster.wait_ready("r", "True", "Enforcing");
    drop(controller);
    cluster.add_node(node("unrecorded", "False").tainted(&[KEY]));
    cluster.delete_rule("r");

    let _controller = cluster.controller();
    cluster.wait_until_gone("r");
    assert_eq!(cluster.tainted(), ["stranger"]);
    assert!(cluster.api.list(NODES).iter().all(|node| node.annotated("readiness.k8s.io/").is_empty()));
}

#[test]
fn the_finalizer_stays_while_a_node_cannot_be_written() {
    let cluster = Cluster::new();
    let _controller = cluster.controller();
    cluster.add_rule("r", json!({}));
    cluster.add_nodes(2, "False");
    cluster.wait_tainted(&["n0000", "n0001"]);
    cluster.refuse_writes("nodes", "object.metadata.name == 'n0001'");
    cluster.delete_rule("r");
    assert_has(&cluster.wait_ready("r", "False", "NodesFailing"), &["n0001", REFUSAL]);
    cluster.wait_event("r", "RemoveTaintError");
    cluster.wait_tainted(&["n0001"]);
    assert_eq!(cluster.rule("r")["metadata"]["finalizers"], json!([FINALIZER]));
    cluster.allow_writes();
    cluster.wait_until_gone("r");
    assert!(cluster.tainted().is_empty());
}

#[test]
fn a_stripped_finalizer_strands_nothing_and_a_rule_created_again_starts_afresh() {
    let cluster = Cluster::new();
    let once = json!({"enforcementMode": "bootstrap-only"});
    cluster.add_rule("r", once.clone());
    cluster.add_node(node("done", "True"));
    cluster.add_node(node("held", "False"));
    cluster.controller().wait_until_done();
    cluster.strip_and_delete("r");
    cluster.move_to_pool("held", "b");
    cluster.set("done", "Up", "False");
    let uid = cluster.add_rule("r", once);
    cluster.controller().wait_until_done();
    assert_eq!(cluster.tainted(), ["done"]);
    let done = cluster.node("done");
    assert_eq!((done.annotated(RECORD), done.annotated(MARKER)), (vec![&*uid], vec![]));
    assert!(cluster.node("held").annotated(RECORD).is_empty());
}

#[test]
fn another_finalizer_is_left_alone() {
    let cluster = Cluster::new();
    let _controller = cluster.controller();
    cluster.api.create(RULES, &rule("r", json!({})).with(json!({"metadata": {"finalizers": ["example.com/other"]}})));
    cluster.delete_rule("r");
    wait_eq(|| cluster.rule("r")["metadata"]["finalizers"].clone(), json!(["example.com/other"]));
}
