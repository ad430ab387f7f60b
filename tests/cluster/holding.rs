use crate::support::*;

#[test]
fn a_node_is_held_and_released_with_its_record_in_the_same_write() {
    let cluster = Cluster::new();
    let (_controller, history) = (cluster.controller(), History::start(&cluster.api));
    let uid = cluster.add_rule("r", json!({"taint": {"value": "pending"}}));
    cluster.add_node(node("n", "False"));
    cluster.wait_tainted(&["n"]);
    let held = cluster.node("n");
    assert_eq!(held["spec"]["taints"], json!([{"key": KEY, "value": "pending", "effect": "NoSchedule"}]));
    let record = held.record(&uid).unwrap();
    assert_eq!(
        record,
        json!({"rule": "r", "key": KEY, "effect": "NoSchedule", "began": "joining", "neverOpen": true, "since": record["since"].text()})
    );

    cluster.set("n", "Up", "True");
    cluster.wait_tainted(&[]);
    cluster.set("n", "Up", "Unknown");
    cluster.wait_tainted(&["n"]);
    assert!(history.states().iter().all(|node| node.has_taint(KEY) == node.record(&uid).is_some()));

    for (reason, action, verb) in [("TaintAdded", "AddTaint", "added"), ("TaintRemoved", "RemoveTaint", "removed")] {
        let event = cluster.wait_event("n", reason);
        assert_eq!(
            [&event["type"], &event["action"], &event["reportingController"]],
            ["Normal", action, "node-readiness-controller"]
        );
        assert!(event["note"].text().starts_with(&format!("Taint '{KEY}:NoSchedule' {verb} by rule 'r'")));
    }
    assert_has(&cluster.kubectl("describe node n").ok(), &["TaintAdded", "TaintRemoved"]);
}

#[test]
fn a_taint_is_known_by_key_and_effect_and_keeps_its_value() {
    let cluster = Cluster::new();
    let taints = json!([{"key": KEY, "effect": "NoExecute"}, {"key": KEY, "effect": "NoSchedule", "value": "kubelet"}]);
    cluster.add_node(node("n", "False").with(json!({"spec": {"taints": taints}})));
    let uid = cluster.add_rule("r", json!({"taint": {"value": "ours"}}));
    let _controller = cluster.controller();
    assert_eq!(wait_for("the record", || cluster.node("n").record(&uid))["began"], "adopted");
    assert_eq!(cluster.node("n")["spec"]["taints"], taints);
    cluster.set("n", "Up", "True");
    wait_eq(|| cluster.node("n")["spec"]["taints"].clone(), json!([taints[0]]));
}

#[test]
fn a_met_node_loses_anyones_taint_and_a_leftover_record() {
    let cluster = Cluster::new();
    let uid = cluster.add_rule("r", json!({}));
    let record = json!({"rule": "r", "key": KEY, "effect": "NoSchedule"}).to_string();
    cluster.add_node(node("tainted", "True").tainted(&[KEY]));
    cluster.add_node(
        node("leftover", "True").with(json!({"metadata": {"annotations": {format!("{RECORD}{uid}"): record}}})),
    );
    cluster.controller().wait_until_done();
    assert_eq!((cluster.tainted().len(), cluster.node("leftover").annotated(RECORD).len()), (0, 0));
    assert_eq!((cluster.reasons("tainted"), cluster.reasons("leftover").len()), (vec!["TaintRemoved".to_owned()], 0));
}

#[test]
fn policies_and_defaults_decide_what_is_met() {
    let cluster = Cluster::new();
    let no_fault = json!([{"type": "Fault", "requiredStatus": "False", "defaultStatus": "False"}]);
    cluster.add_rule("all", json!({"conditions": wanting(&["Up", "Ready"]), "taint": {"key": "readiness.k8s.io/all"}}));
    cluster.add_rule("any", json!({"conditions": wanting(&["Up", "Fault"]), "conditionPolicy": "anyOf"}));
    cluster.add_rule("default", json!({"conditions": no_fault, "taint": {"key": "readiness.k8s.io/default"}}));
    for (name, up) in [("up", "True"), ("silent", ""), ("faulty", "False")] {
        cluster.add_node(node(name, up));
    }
    cluster.set("faulty", "Fault", "True");
    cluster.controller().wait_until_done();
    assert_eq!(cluster.tainted_with("readiness.k8s.io/all"), ["faulty", "silent"]);
    assert_eq!(cluster.tainted(), ["silent"]);
    assert_eq!(cluster.tainted_with("readiness.k8s.io/default"), ["faulty"]);
}

#[test]
fn bootstrap_only_gates_once_and_again_only_without_its_marker() {
    let cluster = Cluster::new();
    let (controller, history) = (cluster.controller(), History::start(&cluster.api));
    let uid = cluster.add_rule("r", json!({"enforcementMode": "bootstrap-only"}));
    let marker = format!("{MARKER}{uid}");
    cluster.add_node(node("n", "False"));
    cluster.add_node(node("healthy", "True"));
    cluster.add_node(node("older", "False").with(json!({"metadata": {"annotations": {format!("{MARKER}r"): "true"}}})));
    cluster.wait_tainted(&["n"]);
    cluster.set("n", "Up", "True");
    cluster.wait_tainted(&[]);
    let states = history.states();
    let mut since_held = states.iter().filter(|state| state.name() == "n").skip_while(|state| !state.has_taint(KEY));
    assert!(since_held.all(|state| state.has_taint(KEY) == state.annotated(MARKER).is_empty()));

    cluster.set("n", "Up", "False");
    controller.wait_until_done();
    assert!(cluster.tainted().is_empty());
    for name in ["n", "healthy"] {
        assert_eq!(cluster.node(name)["metadata"]["annotations"][&marker], r#"{"rule-name":"r"}"#);
    }

    cluster.patch_node("n", json!({}).tainted(&[KEY]));
    cluster.wait_event("n", "TaintAdopted");
    cluster.set("n", "Up", "True");
    cluster.wait_tainted(&[]);

    cluster.set("n", "Up", "False");
    cluster.annotate("n", &marker, None);
    cluster.wait_tainted(&["n"]);
}

#[test]
fn an_edit_leaves_no_gap_and_keeps_markers() {
    let cluster = Cluster::new();
    cluster.add_rule("r", json!({"enforcementMode": "bootstrap-only"}));
    cluster.add_node(node("held", "False"));
    cluster.add_node(node("done", "True"));
    let controller = cluster.controller();
    controller.wait_until_done();
    let history = History::start(&cluster.api);
    let selector = json!({"matchLabels": null, "matchExpressions": [{"key": "pool", "operator": "Exists"}]});
    cluster.edit_rule("r", json!({"conditions": wanting(&["Other"]), "nodeSelector": selector}));
    cluster.set("held", "Up", "True");
    controller.wait_until_done();
    assert_eq!((history.taints_of("held"), history.taints_of("done")), (vec![true], vec![false]));
    cluster.edit_rule("r", json!({"conditions": wanting(&["Up"])}));
    cluster.wait_tainted(&[]);
}

#[test]
fn a_restart_changes_nothing_and_catches_up_on_what_it_missed() {
    let cluster = Cluster::new();
    let once = json!({"enforcementMode": "bootstrap-only", "nodeSelector": on_pool("once")});
    cluster.add_rule("r", json!({}));
    cluster.add_rule("once", once);
    for name in ["deselected", "held", "recovers"] {
        cluster.add_node(node(name, "False"));
    }
    for name in ["fails", "released"] {
        cluster.add_node(node(name, "True"));
    }
    cluster.add_node(node("completed", "True").in_pool("once"));
    cluster.add_node(node("adopted", "False").tainted(&[KEY]));
    cluster.controller().wait_until_done();

    cluster.move_to_pool("deselected", "b");
    cluster.set("recovers", "Up", "True");
    cluster.set("fails", "Up", "False");
    cluster.set("completed", "Up", "False");
    let unchanged = || ["adopted", "completed", "held", "released"].map(|name| cluster.node(name));
    let before = unchanged();
    cluster.controller().wait_until_done();
    assert_eq!(cluster.tainted(), ["adopted", "fails", "held"]);
    assert_eq!(unchanged(), before);
}

#[test]
fn dry_run_writes_no_node_keeps_holds_and_stays_live() {
    let cluster = Cluster::new();
    let controller = cluster.controller();
    cluster.add_rule("r", json!({}));
    cluster.add_node(node("held", "False"));
    cluster.wait_tainted(&["held"]);
    cluster.edit_rule("r", json!({"dryRun": true}));
    cluster.wait_status("r", json!({"dryRunResults": {"affectedNodes": 1, "summary": "No changes needed"}}));

    let nodes = [
        cluster.add_node(node("failing", "False")),
        cluster.set("held", "Up", "True"),
        cluster.add_node(node("silent", "")),
        cluster.add_node(node("stranger", "False").tainted(&[KEY])),
    ];
    let summary = "would add 2 taints, would remove 1 taints, 1 nodes have missing conditions";
    let results =
        json!({"affectedNodes": 4, "taintsToAdd": 2, "taintsToRemove": 1, "riskyOperations": 1, "summary": summary});
    cluster.wait_status("r", json!({"dryRunResults": results}));
    cluster.wait_ready("r", "True", "DryRun");
    controller.wait_until_done();
    assert!(nodes.iter().all(|node| cluster.node(node.name()) == *node));

    cluster.delete_rule("r");
    cluster.wait_until_gone("r");
    assert_eq!(cluster.tainted(), ["stranger"]);
}

#[test]
fn heartbeats_cost_no_request() {
    let cluster = Cluster::new();
    let proxy = Proxy::to(&cluster);
    cluster.add_rule("r", json!({}));
    cluster.add_node(node("held", "False"));
    cluster.add_node(node("free", "True"));
    let controller = cluster.controller_at(&proxy.url, &[]);
    cluster.wait_status("r", json!({"appliedNodes": ["free", "held"], "summary": {"held": 1}}));
    controller.wait_until_done();
    let evaluations = || controller.metric(r#"workqueue_adds_total{controller="node""#).unwrap();
    let before = evaluations();
    assert!(!proxy.calls(Call::writes_node).is_empty() && !proxy.calls(Call::writes_status).is_empty());
    proxy.forget_calls();
    for beat in 0..200 {
        let (name, up) = if beat % 2 == 0 { ("held", "False") } else { ("free", "True") };
        cluster.report(
            name,
            json!({"type": "Up", "status": up, "lastHeartbeatTime": format!("{}-01-01T00:00:00Z", 2000 + beat)}),
        );
    }
    controller.wait_until_done();
    assert!(proxy.calls(|call| call.writes_node() || call.writes_status()).is_empty());
    assert_eq!(evaluations() - before, 2.0, "only the two sentinels are evaluated");
    assert!((1..=3).contains(&proxy.calls(Call::reads_rules).len()));
    cluster.set("held", "Up", "True");
    cluster.wait_tainted(&[]);
    assert!(
        controller.metric("node_readiness_api_conflicts_total") == Some(0.0),
        "heartbeats keep the version current"
    );
}
