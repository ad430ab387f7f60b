use crate::support::*;

#[test]
fn a_shared_taint_stays_until_every_rule_lets_go() {
    let cluster = Cluster::new();
    let (controller, history) = (cluster.controller(), History::start(&cluster.api));
    cluster.add_rule("up", json!({}));
    let other = cluster.add_rule("other", json!({"conditions": wanting(&["Other"])}));
    cluster.add_node(node("n", "False"));
    cluster.wait_tainted(&["n"]);
    cluster.set("n", "Up", "True");
    wait_eq(|| cluster.node("n").annotated(RECORD).join(","), other);
    cluster.edit_rule("other", json!({"dryRun": true}));
    cluster.set("n", "Other", "True");
    controller.wait_until_done();
    assert_eq!(history.taints_of("n"), [false, true], "a frozen rule's record keeps the taint too");
    cluster.set("n", "Up", "False");
    cluster.delete_rule("other");
    cluster.wait_until_gone("other");
    cluster.set("n", "Up", "True");
    cluster.wait_tainted(&[]);
    assert_eq!(history.taints_of("n"), [false, true, false]);
}

#[test]
fn passing_between_rules_leaves_no_gap() {
    let cluster = Cluster::new();
    let (_controller, history) = (cluster.controller(), History::start(&cluster.api));
    cluster.add_rule("a", json!({}));
    let b = cluster.add_rule("b", json!({"nodeSelector": on_pool("b")}));
    cluster.add_node(node("n", "False"));
    cluster.wait_tainted(&["n"]);
    cluster.move_to_pool("n", "b");
    wait_eq(|| cluster.node("n").annotated(RECORD).join(","), b);
    let successor = cluster.add_rule("successor", json!({"nodeSelector": on_pool("b")}));
    cluster.delete_rule("b");
    wait_eq(|| cluster.node("n").annotated(RECORD).join(","), successor);
    assert_eq!(history.taints_of("n"), [false, true]);
}

#[test]
fn all_rules_changes_to_a_node_go_in_one_write() {
    let cluster = Cluster::new();
    let proxy = Proxy::to(&cluster);
    for name in ["a", "b", "c"] {
        cluster.add_rule(name, json!({"taint": {"key": format!("readiness.k8s.io/{name}")}}));
    }
    let controller = cluster.controller_at(&proxy.url, &[]);
    cluster.add_node(node("n", "False"));
    controller.wait_until_done();
    assert_eq!((cluster.node("n").taint_keys().len(), proxy.calls(Call::writes_node).len()), (3, 1));
}
