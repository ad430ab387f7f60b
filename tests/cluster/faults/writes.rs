//! A write is done when the Node shows it.

use super::*;

const UNDONE: &str = "the node does not show it";

fn key(name: &str) -> String {
    format!("readiness.k8s.io/{name}")
}

#[test]
fn a_webhook_that_strips_records_breaks_no_budget_even_across_a_restart() {
    let cluster = Cluster::new();
    cluster.add_nodes(20, "False");
    cluster.add_rule("r", in_service(json!({"disruptionBudget": 2})));
    let _webhook = cluster.mutate_node_updates(|_, mut new| {
        if new.name() != SENTINEL {
            new["metadata"]["annotations"] = json!({});
        }
        new
    });
    for _ in ["the first run", "the restart"] {
        let controller = cluster.controller();
        wait_until("some retries", || controller.metric("node_readiness_failures_total") >= Some(6.0));
        assert_has(&cluster.wait_ready("r", "False", "NodesFailing"), &[UNDONE]);
        controller.wait_until_done();
        assert_eq!(cluster.tainted(), ["n0000", "n0001"]);
    }
}

#[test]
fn a_record_is_written_back_when_a_webhook_keeps_its_taint() {
    let cluster = Cluster::new();
    let controller = cluster.controller();
    let uid = cluster.add_rule("r", json!({}));
    cluster.add_node(node("n", "False"));
    cluster.wait_tainted(&["n"]);
    let record = cluster.node("n").record(&uid);
    let webhook = cluster.mutate_node_updates(|old, new| new.with(json!({"spec": old["spec"]})));
    cluster.move_to_pool("n", "b");
    wait_eq(|| cluster.status("r")["failedNodes"].each("reason"), ["RemoveTaintError"]);
    wait_until("a retry", || {
        controller.metric(r#"node_readiness_failures_total{reason="RemoveTaintError""#) >= Some(2.0)
    });
    wait_eq(|| cluster.node("n").record(&uid), record);
    drop(webhook);
    cluster.wait_tainted(&[]);
    cluster.wait_status("r", json!({"summary": {"failed": 0}}));
}

#[test]
fn a_rival_that_keeps_adding_the_taint_is_named_and_answered_ever_more_slowly() {
    let cluster = Cluster::new();
    let _controller = cluster.controller();
    cluster.add_rule("r", json!({}));
    cluster.add_node(node("n", "True"));
    let began = Instant::now();
    for _ in 0..8 {
        cluster.api.patch(&format!("{}?fieldManager=the-rival", node_path("n")), &json!({}).tainted(&[KEY]));
        cluster.wait_tainted(&[]);
    }
    assert!(began.elapsed() > Duration::from_millis(3800), "five back-offs add up to no less");
    for about in ["n", "r"] {
        let event = cluster.wait_event(about, "TaintContested");
        assert_eq!(event["type"], "Warning");
        assert_has(event["note"].text(), &["'the-rival' keeps adding", KEY]);
    }
}

#[test]
fn a_node_that_cannot_be_written_gives_up_its_place_in_the_budget() {
    let cluster = Cluster::new();
    cluster.add_nodes(4, "False");
    cluster.refuse_writes("nodes", "object.metadata.name in ['n0000', 'n0001']");
    cluster.add_rule("r", in_service(json!({"disruptionBudget": 1})));
    let _controller = cluster.controller();
    cluster.wait_tainted(&["n0002"]);
    wait_eq(|| cluster.status("r")["failedNodes"].each("nodeName"), ["n0000", "n0001"]);
    cluster.set("n0002", "Up", "True");
    cluster.wait_tainted(&["n0003"]);
    cluster.allow_writes();
    cluster.set("n0001", "Up", "True");
    cluster.set("n0003", "Up", "True");
    cluster.wait_tainted(&["n0000"]);
    cluster.wait_status("r", json!({"summary": {"failed": 0, "deferred": 0}}));
}

#[test]
fn only_the_rule_whose_taint_a_webhook_drops_fails() {
    let cluster = Cluster::new();
    for name in ["kept", "dropped"] {
        cluster.add_rule(name, json!({"taint": {"key": key(name)}}));
    }
    let _webhook = cluster.mutate_node_updates(|_, mut new| {
        new["spec"]["taints"] =
            new["spec"]["taints"].items().iter().filter(|taint| taint["key"] != key("dropped")).cloned().collect();
        new
    });
    cluster.add_node(node("n", "False"));
    let controller = cluster.controller();
    assert_has(&cluster.wait_ready("dropped", "False", "NodesFailing"), &[UNDONE]);
    cluster.wait_status("kept", json!({"summary": {"held": 1, "failed": 0}}));
    assert_eq!(controller.metric(r#"node_readiness_failures_total{reason="AddTaintError",rule="kept""#), Some(0.0));
}

#[test]
fn two_holds_that_a_webhook_trades_for_each_other_are_put_back_ever_more_slowly() {
    let cluster = Cluster::new();
    let proxy = Proxy::to(&cluster);
    let controller = cluster.controller_at(&proxy.url, &[]);
    cluster.add_rule("a", json!({"taint": {"key": key("a")}}));
    cluster.add_node(node("n", "False"));
    wait_eq(|| cluster.node("n").taint_keys().len(), 1);
    // It keeps only the taints and annotations that a write adds.
    let webhook = cluster.mutate_node_updates(|old, mut new| {
        if new.name() != SENTINEL {
            let (taints, annotations) = (&old["spec"]["taints"], &old["metadata"]["annotations"]);
            new["spec"]["taints"].as_array_mut().unwrap().retain(|taint| !taints.items().contains(taint));
            new["metadata"]["annotations"].as_object_mut().unwrap().retain(|key, _| annotations[key].is_null());
        }
        new
    });
    cluster.add_rule("b", json!({"taint": {"key": key("b")}}));
    let failures = || controller.metric(r#"controller_runtime_reconcile_errors_total{controller="node""#).unwrap();
    wait_until("a retry", || failures() >= 2.0);
    let requests = proxy.calls(Call::writes_node).len() as f64;
    assert!(requests <= 1.0 + 10.0 * (failures() + 1.0), "{requests}");
    let messages = || ["a", "b"].map(|name| cluster.status(name)["failedNodes"].to_string()).concat();
    wait_until("the cause in a status", || messages().contains("lost another taint"));
    drop(webhook);
    wait_eq(|| cluster.node("n").taint_keys().len(), 2);
    for name in ["a", "b"] {
        cluster.wait_status(name, json!({"summary": {"held": 1, "failed": 0}}));
    }
}

#[test]
fn once_the_refused_changes_are_known_a_retry_is_one_request() {
    let cluster = Cluster::new();
    let proxy = Proxy::to(&cluster);
    for name in ["a", "b", "c", "d", "e"] {
        cluster.add_rule(name, json!({"taint": {"key": key(name)}}));
    }
    cluster.add_node(node("n", "False"));
    cluster.refuse_writes("nodes", "true");
    let controller = cluster.controller_at(&proxy.url, &[]);
    let tries = || controller.metric(r#"controller_runtime_reconcile_errors_total{controller="node""#).unwrap();
    wait_until("three retries", || tries() >= 4.0);
    let requests = proxy.calls(Call::writes_node).len() as f64;
    assert!((9.0..=6.0 + tries()).contains(&requests), "{requests}");
    cluster.allow_writes();
    wait_eq(|| cluster.node("n").taint_keys().len(), 5);
}
