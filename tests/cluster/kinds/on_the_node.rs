//! `resources` and `labels`, which need only the Node.

use super::*;

const GPU: &str = "example.com/gpu";

fn advertise(cluster: &Cluster, node: &str, amounts: Value) {
    cluster.api.patch(&format!("{}/status", node_path(node)), &json!({"status": {"allocatable": amounts}}));
}

#[test]
fn a_node_is_held_until_enough_is_allocatable_and_again_when_it_no_longer_is() {
    let cluster = Cluster::new();
    let controller = cluster.controller();
    cluster.add_node(node("n", "").with(json!({"status": {"capacity": {GPU: "8"}}})));
    cluster.add_rule("r", needing(json!({"resources": [{"name": GPU}]})));
    wait_blockers(&cluster, "1 node held: 1 on resource/example.com/gpu (not advertised)");
    controller.wait_metric(r#"blocked_nodes{condition="resource/example.com/gpu""#, 1);
    assert_has(cluster.wait_event("n", "TaintAdded")["note"].text(), &["resource/example.com/gpu"]);
    advertise(&cluster, "n", json!({GPU: "1"}));
    cluster.wait_tainted(&[]);
    advertise(&cluster, "n", json!({GPU: "0"}));
    wait_blockers(&cluster, "1 node held: 1 on resource/example.com/gpu (too little allocatable)");
    assert_has(&explain(&cluster, "n"), &["The node has 0, and needs at least 1."]);

    // The node has 16Gi.
    let amounts = [
        (json!(17_179_869_184_u64), true),
        (json!(17_179_869_185_u64), false),
        (json!("17G"), true),
        (json!("16.5Gi"), false),
    ];
    for (at_least, is_enough) in amounts {
        cluster.edit_rule("r", json!({"resources": [{"name": "memory", "atLeast": at_least}]}));
        wait_eq(|| cluster.tainted().is_empty(), is_enough);
    }
}

#[test]
fn each_operator_on_a_label_holds_the_nodes_that_kubernetes_would_not_select() {
    let cluster = Cluster::new();
    let _controller = cluster.controller();
    for (name, value) in [("done", json!("done")), ("other", json!("other")), ("without", Value::Null)] {
        cluster.add_node(labelled(name, json!({"setup": value})));
    }
    let term = |operator: &str, values: &[&str]| json!({"key": "setup", "operator": operator, "values": values});
    cluster.add_rule("r", json!({}));
    let cases = [
        (json!([term("In", &["done"])]), "setup=done"),
        (json!([term("NotIn", &["done"])]), "setup!=done"),
        (json!([term("Exists", &[])]), "setup"),
        (json!([term("DoesNotExist", &[])]), "!setup"),
        (json!([term("Exists", &[]), term("In", &["done"])]), "setup,setup=done"),
    ];
    for (labels, selector) in cases {
        cluster.edit_rule("r", json!({"conditions": null, "labels": labels}));
        let selected = cluster.api.list(&format!("{NODES}?labelSelector={selector}"));
        let mut others = vec!["done", "other", "without"];
        others.retain(|name| selected.iter().all(|node| node.name() != *name));
        cluster.wait_tainted(&others);
    }
    wait_blockers(&cluster, "2 nodes held: 1 on label/setup (label not as wanted), 1 on label/setup (no such label)");
    assert_has(&explain(&cluster, "other"), &["The node needs setup=done, and has setup=other."]);
    cluster.patch_node("other", json!({"metadata": {"labels": {"setup": "done"}}}));
    cluster.wait_tainted(&["without"]);
}

#[test]
fn dry_run_budgets_timeouts_completion_and_any_of_treat_them_as_conditions() {
    let cluster = Cluster::new();
    let _controller = cluster.controller();
    cluster.add_nodes(3, "");
    let either = json!({"resources": [{"name": GPU}], "labels": [{"key": "spare", "operator": "Exists"}], "conditionPolicy": "anyOf"});
    cluster.add_rule("r", needing(either).with(json!({"dryRun": true, "disruptionBudget": 1, "holdAfter": "1s"})));
    cluster.wait_status("r", json!({"dryRunResults": {"taintsToAdd": 1, "riskyOperations": 3}}));
    cluster.edit_rule("r", json!({"dryRun": false}));
    cluster.wait_tainted(&["n0000"]);
    advertise(&cluster, "n0000", json!({GPU: "1"}));
    cluster.wait_tainted(&["n0001"]);
    cluster.patch_node("n0001", json!({"metadata": {"labels": {"spare": ""}}}));
    cluster.wait_tainted(&["n0002"]);
    let shown = || cluster.status("r")["nodeEvaluations"][0]["conditionResults"].each("type");
    wait_eq(shown, ["resource/example.com/gpu", "label/spare"]);
    cluster.delete_rule("r");

    let once = json!({"resources": [{"name": GPU}], "enforcementMode": "bootstrap-only", "holdTimeout": "1s", "timeoutAction": "Release"});
    let uid = cluster.add_rule("once", needing(once));
    wait_until("all to complete", || cluster.api.list(NODES).iter().all(|node| node.annotated(MARKER) == [&uid]));
    cluster.wait_event("n0001", "HoldTimedOut");
    cluster.wait_tainted(&[]);
}

#[test]
fn past_the_node_limit_a_status_leaves_out_the_requirements_that_are_met() {
    let cluster = Cluster::new();
    let _controller = cluster.controller_at(&cluster.api.url, &["--status-node-limit=1"]);
    cluster.add_rule("r", json!({"resources": [{"name": "cpu"}, {"name": GPU}]}));
    let shown = || cluster.status("r")["nodeEvaluations"][0]["conditionResults"].each("type");
    cluster.add_node(node("first", "True"));
    wait_eq(shown, ["Up", "resource/cpu", "resource/example.com/gpu"]);
    cluster.add_node(node("second", "True"));
    wait_eq(shown, ["resource/example.com/gpu"]);
}
