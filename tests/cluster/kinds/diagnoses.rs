//! What is said about a gate that cannot open.

use super::*;

fn key(name: &str) -> String {
    format!("readiness.k8s.io/{name}")
}

fn tolerating(rules: &[&str]) -> Value {
    json!({"tolerations": Value::from_iter(rules.iter().map(|name| json!({"key": key(name), "operator": "Exists"})))})
}

/// The changes for a rule that has a taint, and waits for a DaemonSet, of this name.
fn waiting_for(name: &str) -> Value {
    needing(json!({"daemonSets": [{"namespace": "default", "name": name}], "taint": {"key": key(name)}}))
}

#[test]
fn a_circle_of_rules_is_reported_while_they_share_a_node_and_have_no_way_out() {
    let cluster = Cluster::new();
    // Each of the first three waits behind the next, and `d` only waits behind `a`.
    for (name, tolerated) in
        [("a", ["a", "c", "d"]), ("b", ["a", "b", "d"]), ("c", ["b", "c", "d"]), ("d", ["b", "c", "d"])]
    {
        add_agent(&cluster, name, tolerating(&tolerated));
    }
    cluster.add_node(node("n", "False"));
    let names = ["a", "b", "c", "d"];
    let circle =
        "a needs DaemonSet default/a, which does not tolerate the taint readiness.k8s.io/b:NoSchedule of b; b needs";
    assert_has(&plan(&cluster, &names.map(|name| rule(name, waiting_for(name)))), &[circle]);

    let controller = cluster.controller();
    names.iter().for_each(|name| drop(cluster.add_rule(name, waiting_for(name))));
    let wait_reasons = |in_circle: &str| {
        let reasons = || names.map(|name| cluster.rule(name).condition("Ready")["reason"] == "MissingToleration");
        wait_eq(reasons, names.map(|name| in_circle.contains(name)));
    };
    wait_reasons("abc");
    assert_has(&cluster.wait_ready("a", "False", "MissingToleration"), &[circle]);
    cluster.wait_event("a", "MissingToleration");
    wait_eq(|| cluster.node("n").taint_keys().len(), 4);
    assert_has(&explain(&cluster, "n"), &[circle]);
    assert_has(&cluster.kubectl("readiness status").ok(), &["MissingToleration"]);

    let ways_out = [
        (json!({"conditions": wanting(&["Up"]), "conditionPolicy": "anyOf"}), json!({"conditionPolicy": "allOf"})),
        (json!({"suspend": true}), json!({"suspend": false})),
        (
            json!({"nodeSelector": {"matchLabels": {"gpu": "true"}}}),
            json!({"nodeSelector": {"matchLabels": {"gpu": "false"}}}),
        ),
    ];
    cluster.patch_node("n", json!({"metadata": {"labels": {"gpu": "false"}}}));
    for (way_out, back) in ways_out {
        cluster.edit_rule("c", way_out);
        wait_reasons("");
        cluster.edit_rule("c", back);
        wait_reasons("abc");
    }
    cluster.api.patch(&format!("{DAEMON_SETS}/c"), &json!({"spec": {"template": {"spec": tolerating(&names)}}}));
    wait_reasons("");
    controller.wait_until_done();
    assert_eq!(cluster.node("n").taint_keys().len(), 4);
}

#[test]
fn explain_and_plan_name_the_label_or_the_taint_that_keeps_a_pod_away() {
    let cluster = Cluster::new();
    add_agent(&cluster, "a", tolerating(&["a"]).with(json!({"nodeSelector": {"gpu": "true"}})));
    cluster.add_node(node("unlabelled", ""));
    // Kubernetes lets every DaemonSet's pods tolerate the first of these.
    let taints = ["node.kubernetes.io/unschedulable", "example.com/dedicated"];
    cluster.add_node(labelled("tainted", json!({"gpu": "true"})).tainted(&taints));
    let causes = [
        ("unlabelled", "needs the label gpu=true."),
        ("tainted", "does not tolerate the taint example.com/dedicated:NoSchedule."),
    ];
    let planned = plan(&cluster, &[rule("a", waiting_for("a"))]);
    cluster.add_rule("a", waiting_for("a"));
    for (node, cause) in causes {
        let sentence = format!("DaemonSet default/a has no pod there, because it {cause}");
        assert_has(&planned, &[&format!("On 1 node ({node}): {sentence}")]);
        assert_has(&explain(&cluster, node), &[&sentence]);
    }
}

#[test]
fn plan_warns_of_a_name_that_no_node_has() {
    let cluster = Cluster::new();
    let stored = cluster.add_node(node("n", "True"));
    cluster.api.create(CSI_NODES, &csi_node(&stored, &["disk.example.com"]));
    let asking = |resource, driver, condition| {
        let changes = json!({"resources": [{"name": resource}], "csiDrivers": [{"name": driver}], "conditions": wanting(&[condition])});
        plan(&cluster, &[rule("r", changes)])
    };
    let warnings = [
        "No node advertises memroy. The nearest that some do is memory.",
        "No node has the CSI driver disc.example.com. The nearest that some do is disk.example.com.",
        "No node reports up. The nearest that some do is Up.",
    ];
    assert_has(&asking("memroy", "disc.example.com", "up"), &warnings);
    assert!(!asking("memory", "disk.example.com", "Up").contains("The nearest"));
}

#[test]
fn a_bad_entry_that_a_looser_crd_has_let_through_is_named_and_touches_no_node() {
    let cluster = Cluster::with_a_loose_crd();
    cluster.add_node(node("n", "False"));
    let _controller = cluster.controller();
    let cases = [
        (json!({"resources": [{"name": "cpu", "atLeast": "many"}]}), "spec.resources[0].atLeast"),
        (json!({"resources": [{"name": "cpu", "atLeast": 0.5}]}), "spec.resources[0].atLeast"),
        (json!({"csiDrivers": [{"name": "a b"}]}), "spec.csiDrivers[0].name"),
        (json!({"labels": [{"key": "a", "operator": "In"}]}), "spec.labels[0]"),
        (
            json!({"daemonSetSelectors": [agents().with(json!({"selector": {"matchLabels": {"a": "b,c"}}}))]}),
            "spec.daemonSetSelectors[0].selector",
        ),
    ];
    for (n, (changes, field)) in cases.into_iter().enumerate() {
        cluster.add_rule(&format!("r{n}"), changes);
        assert_has(&cluster.wait_ready(&format!("r{n}"), "False", "InvalidSpec"), &[field]);
    }
    assert!(cluster.tainted().is_empty());
}
