//! Only the API server's answer counts.

use super::*;
use crate::daemon_sets::{DAEMON_SETS, PODS, daemon_set, needs_agent, pod_of, set_ready};

fn reads_daemon_sets(call: &Call) -> bool {
    call.path.starts_with(DAEMON_SETS) || call.path == PODS
}

#[test]
fn a_gateways_404_is_no_deletion() {
    let cluster = Cluster::new();
    let proxy = Proxy::to(&cluster);
    let _controller = cluster.controller_at(&proxy.url, &[]);
    cluster.add_rule("r", json!({}));
    proxy.inject(Fault::RefuseInHtml(404), |call| call.path == node_path("n"));
    cluster.add_node(node("n", "False"));
    cluster.wait_status("r", json!({"summary": {"matched": 1, "failed": 1}}));
    proxy.heal();
    cluster.wait_tainted(&["n"]);
}

#[test]
fn a_gateways_404_is_no_missing_crd() {
    let cluster = Cluster::new();
    let proxy = Proxy::to(&cluster);
    proxy.inject(Fault::RefuseInHtml(404), |call| call.path == RULES);
    let kubeconfig = cluster.kubeconfig_for(&proxy.url, cluster.api.token.as_ref().unwrap());
    let error = cluster.kubectl(&format!("readiness cleanup --kubeconfig {kubeconfig}")).failure();
    assert_has(&error, &["cannot read rules: <h1>No route</h1>"]);
}

#[test]
fn a_daemon_set_that_cannot_be_read_lets_no_joining_node_in_and_changes_no_other() {
    let cluster = Cluster::new();
    let proxy = Proxy::to(&cluster);
    let stored = cluster.api.create(DAEMON_SETS, &daemon_set(json!([{"operator": "Exists"}])));
    cluster.add_node(node("serving", ""));
    cluster.api.create(PODS, &pod_of(&stored, "serving"));
    set_ready(&cluster, "serving", "True");
    cluster.add_rule("r", needs_agent().with(json!({"joinWindow": "10s", "holdTimeout": "2s"})));
    let (controller, history) = (cluster.controller_at(&proxy.url, &[]), History::start(&cluster.api));
    cluster.wait_ready("r", "True", "Enforcing");

    proxy.inject(Fault::Refuse(429), reads_daemon_sets);
    let failing_since = Instant::now();
    proxy.expire_watches();
    controller.wait_for_log("cannot read DaemonSet");
    cluster.add_node(node("on-last-known", ""));
    cluster.wait_tainted(&["on-last-known"]);
    cluster.wait_ready("r", "False", "DaemonSetUnreadable");
    assert!(failing_since.elapsed() > Duration::from_secs(30));

    drop(controller);
    let _controller = cluster.controller_at(&proxy.url, &[]);
    cluster.add_node(node("with-none-known", ""));
    cluster.wait_tainted(&["on-last-known", "with-none-known"]);
    cluster.wait_event("with-none-known", "HoldTimedOut");
    assert_eq!(history.taints_of("serving"), [false]);
}
