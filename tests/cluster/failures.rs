use std::sync::atomic::{AtomicUsize, Ordering};

use crate::support::*;

#[test]
fn a_failure_goes_when_the_node_is_deleted_or_no_longer_concerned() {
    let cluster = Cluster::new();
    let _controller = cluster.controller();
    cluster.refuse_writes("nodes", "true");
    cluster.add_rule("r", json!({}));
    cluster.add_nodes(4, "False");
    cluster.wait_status("r", json!({"summary": {"failed": 4}}));
    cluster.api.delete(&node_path("n0000")).ok();
    cluster.move_to_pool("n0001", "b");
    cluster.set("n0002", "Up", "True");
    wait_eq(|| cluster.status("r")["failedNodes"].each("nodeName"), ["n0003"]);
}

#[test]
fn repeats_become_a_series_and_a_rule_gets_a_summary() {
    let cluster = Cluster::new();
    cluster.add_rule("r", json!({}));
    cluster.add_nodes(60, "False");
    cluster.refuse_writes("nodes", "true");
    let controller = cluster.controller();
    wait_until("a series", || cluster.reasons("n0059").len() >= 3);
    assert_eq!(cluster.events("n0059").len(), 1);
    let on_rule = cluster.events("r");
    assert!(on_rule.len() < 10 && on_rule.iter().any(|event| event["note"].text().contains(" nodes, such as 'n0")));
    assert!(controller.log().matches("AddTaintError").count() < 120, "the log is rate-limited");
}

#[test]
fn only_ten_conflicts_in_a_row_are_a_failure() {
    let cluster = Cluster::new();
    let proxy = Proxy::to(&cluster);
    let controller = cluster.controller_at(&proxy.url, &[]);
    cluster.add_rule("r", json!({}));
    for (name, conflicts, reasons) in [("nine", 9, &["TaintAdded"][..]), ("ten", 10, &["AddTaintError", "TaintAdded"])]
    {
        let writes = AtomicUsize::new(0);
        proxy.inject(Fault::Refuse(409), move |call| {
            call.writes_node() && writes.fetch_add(1, Ordering::SeqCst) < conflicts
        });
        cluster.add_node(node(name, "False"));
        cluster.wait_event(name, "TaintAdded");
        assert_eq!(cluster.reasons(name), reasons);
    }
    controller.wait_metric(r#"failures_total{reason="AddTaintError""#, 1);
}

#[test]
fn retry_after_is_respected() {
    let cluster = Cluster::new();
    let proxy = Proxy::to(&cluster);
    let _controller = cluster.controller_at(&proxy.url, &[]);
    proxy.inject(Fault::Refuse(429), Call::writes_node);
    cluster.add_rule("r", json!({}));
    cluster.add_node(node("n", "False"));
    let calls = wait_for("three tries", || Some(proxy.calls(Call::writes_node)).filter(|calls| calls.len() >= 3));
    assert!(calls.windows(2).all(|pair| (pair[1].at - pair[0].at).as_secs() >= 1));
    proxy.heal();
    cluster.wait_tainted(&["n"]);
}

#[test]
fn a_write_whose_reply_is_lost_is_no_failure_and_no_adoption() {
    let cluster = Cluster::new();
    let proxy = Proxy::to(&cluster);
    let controller = cluster.controller_at(&proxy.url, &[]);
    proxy.inject(Fault::LoseReply, Call::writes_node);
    cluster.add_rule("r", json!({}));
    cluster.add_node(node("n", "False"));
    controller.wait_until_done();
    assert_eq!((cluster.reasons("n"), proxy.calls(Call::writes_node).len()), (vec!["TaintAdded".to_owned()], 1));
}

#[test]
fn refused_status_finalizers_and_events_delay_no_taint() {
    let cluster = Cluster::new();
    let proxy = Proxy::to(&cluster);
    let controller = cluster.controller_at(&proxy.url, &[]);
    cluster.refuse_writes("nodereadinessrules", "true");
    cluster.add_rule("r", json!({}));
    assert_has(cluster.wait_event("r", "FinalizerError")["note"].text(), &[REFUSAL]);
    cluster.refuse_writes("nodereadinessrules/status", "true");
    cluster.add_node(node("a", "False"));
    assert_has(cluster.wait_event("r", "StatusUpdateError")["note"].text(), &[REFUSAL]);
    cluster.wait_tainted(&["a"]);

    proxy.inject(Fault::Refuse(500), |call| call.path.starts_with(EVENTS));
    cluster.add_node(node("b", "False"));
    cluster.wait_tainted(&["a", "b"]);
    wait_until("a dropped event", || controller.metric("node_readiness_events_dropped_total") > Some(0.0));
    cluster.allow_writes();
    cluster.wait_status("r", json!({"summary": {"held": 2, "failed": 0}}));
}

#[test]
fn a_status_that_is_refused_is_tried_less_and_less_often_and_does_not_delay_a_deletion() {
    let cluster = Cluster::new();
    let proxy = Proxy::to(&cluster);
    cluster.refuse_writes("nodereadinessrules/status", "true");
    let _controller = cluster.controller_at(&proxy.url, &[]);
    cluster.add_rule("r", json!({}));
    let mut times = Vec::new();
    wait_until("a pause that is several times the usual one", || {
        let tries = proxy.calls(|call| call.path.ends_with("/r/status")).len();
        times.resize(tries, std::time::Instant::now());
        tries > 3 && times[tries - 1].elapsed().as_secs() >= 4
    });
    cluster.delete_rule("r");
    cluster.wait_until_gone("r");
}
