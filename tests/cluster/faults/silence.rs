//! Silence counts only if the reporter could have spoken.

use std::sync::atomic::{AtomicUsize, Ordering};

use super::*;

#[test]
fn a_read_only_etcd_gets_no_healthy_node_tainted_with_or_without_a_lease() {
    let cluster = Cluster::new();
    for flags in [&[][..], &["--leader-elect"]] {
        cluster.add_nodes(3, "True");
        cluster.add_rule("r", in_service(json!({"maxConditionAge": "6s"})));
        let (mut controller, history) = (cluster.controller_at(&cluster.api.url, flags), History::start(&cluster.api));
        let report = || ["n0000", "n0001"].map(|name| cluster.set(name, "Up", "True"));
        wait_until("the dead reporter to be noticed", || report().len() == 2 && cluster.tainted() == ["n0002"]);

        cluster.set_etcd_read_only(true);
        let_pass(9);
        cluster.set_etcd_read_only(false);
        // The controller is at work again, with every heartbeat stale, before the first reporter is.
        // Its events are still backing off, and waiting for those would use up the reporters' time.
        controller.send_sentinel();
        let_pass(2);
        wait_until("the next reporter to die", || {
            cluster.set("n0000", "Up", "True");
            cluster.tainted() == ["n0001", "n0002"]
        });
        assert_eq!(history.taints_of("n0000"), [false], "{flags:?}");
        controller.terminate();
        cluster.strip_and_delete("r");
        cluster.api.delete(NODES).ok();
    }
}

#[test]
fn a_read_that_is_throttled_now_and_then_hides_no_dead_reporter() {
    let cluster = Cluster::new();
    let (proxy, reads) = (Proxy::to(&cluster), AtomicUsize::new(0));
    let is_list = |call: &Call| call.reads_rules() && call.path == RULES;
    proxy.inject(Fault::Refuse(429), move |call| is_list(call) && reads.fetch_add(1, Ordering::SeqCst) % 3 == 2);
    cluster.add_node(node("n", "True"));
    cluster.add_rule("r", in_service(json!({"maxConditionAge": "8s"})));
    let controller = cluster.controller_at(&proxy.url, &[]);
    cluster.wait_tainted(&["n"]);
    assert!(controller.metric(r#"rest_client_requests_total{code="429""#) >= Some(2.0));
}

#[test]
fn a_heartbeat_from_the_future_goes_stale_and_after_a_restart_decides_nothing_until_it_changes() {
    let cluster = Cluster::new();
    let dated =
        |year: u32| json!({"type": "Up", "status": "True", "lastHeartbeatTime": format!("{year}-01-01T00:00:00Z")});
    cluster.add_rule("r", in_service(json!({"maxConditionAge": "4s"})));
    cluster.add_node(node("n", ""));
    let controller = cluster.controller();
    cluster.wait_tainted(&["n"]);
    cluster.report("n", dated(2999));
    cluster.wait_tainted(&[]);
    cluster.wait_tainted(&["n"]);

    drop(controller);
    cluster.edit_rule("r", json!({"maxConditionAge": "1h"}));
    let controller = cluster.controller();
    controller.wait_until_done();
    assert_eq!(cluster.tainted(), ["n"]);
    cluster.report("n", dated(3000));
    cluster.wait_tainted(&[]);
}
