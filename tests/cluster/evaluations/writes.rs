//! When the objects are written.

use super::*;
use crate::daemon_sets::*;

under_both_roles!(
    a_heartbeat_a_restart_and_a_change_of_leader_write_nothing,
    an_object_that_is_deleted_or_edited_is_put_right,
    taints_wait_for_no_object_and_in_a_wave_only_a_joining_nodes_is_written,
);

fn writes_object(call: &Call) -> bool {
    call.writes() && call.path.starts_with(EVALUATIONS)
}

/// Returns once the controller has been through the nodes that it had news of, which it takes in order.
fn send_marker(cluster: &Cluster, name: &str) {
    cluster.add_node(node(name, "").in_pool("none"));
    wait_summary(cluster, name, FREE);
}

fn a_heartbeat_a_restart_and_a_change_of_leader_write_nothing(cluster: &Cluster, roles: Roles) {
    let proxy = Proxy::to(cluster);
    let replica = || cluster.controller_at(&proxy.url, &[FLAG, "--leader-elect"]);
    let timed = json!({"disruptionBudget": 1, "holdAfter": "3s", "holdTimeout": "1h", "timeoutAction": "Release"});
    cluster.add_rule("r", in_service(timed).with(json!({"enforcementMode": "bootstrap-only"})));
    cluster.api.create(DAEMON_SETS, &daemon_set(json!([{"operator": "Exists"}])));
    cluster.add_rule(
        "agent",
        needs_agent().with(json!({"nodeSelector": on_pool("b"), "taint": {"key": "readiness.k8s.io/b"}})),
    );
    cluster.add_node(node("a-held", "False"));
    cluster.add_node(node("passing", "True"));
    cluster.add_node(node("waiting", "").in_pool("b"));
    let mut leader = replica();
    wait_summary(cluster, "a-held", HELD);
    cluster.add_node(node("deferred", "False"));
    wait_summary(cluster, "deferred", &format!("{FREE} It does not meet r (deferred)."));
    // Upstream's role does not let the controller read the DaemonSet, and it then takes no node out of service.
    let without_pod = match roles {
        Roles::Ours => "Held by agent for daemonset/default/agent (no pod scheduled).".to_owned(),
        Roles::Upstreams => format!("{FREE} It does not meet agent."),
    };
    wait_summary(cluster, "waiting", &without_pod);
    let before = cluster.api.list(EVALUATIONS);
    proxy.forget_calls();

    let mut standby = replica();
    for (name, up) in [("a-held", "False"), ("deferred", "False"), ("passing", "True")] {
        cluster.report(
            name,
            condition("Up", up).with(json!({"message": "Other words", "lastHeartbeatTime": "2001-01-01T00:00:00Z"})),
        );
    }
    send_marker(cluster, "z1");
    leader.terminate();
    send_marker(cluster, "z2");
    standby.terminate();
    let _restarted = replica();
    send_marker(cluster, "z3");
    cluster.wait_ready("r", "False", "DisruptionBudgetExhausted");
    send_marker(cluster, "z4");
    assert_eq!(cluster.api.list(EVALUATIONS)[..4], before);
    let of_others = |call: &Call| writes_object(call) && call.method != "POST" && !call.path.contains("/z");
    assert_eq!(proxy.calls(of_others).len(), 0);
}

fn an_object_that_is_deleted_or_edited_is_put_right(cluster: &Cluster, roles: Roles) {
    let proxy = Proxy::to(cluster);
    let _controller = cluster.controller_at(&proxy.url, &[FLAG]);
    cluster.add_rule("r", json!({}));
    let added = cluster.add_node(node("n", "False"));
    let first = wait_summary(cluster, "n", HELD);
    let lie = entry(&first, "r").clone().with(json!({"message": "All is well."}));
    for edit in [json!({"state": "Available"}), json!({"rules": [lie]}), json!({"conditions": null})] {
        cluster.api.patch(&format!("{}/status", path("n")), &json!({"status": edit}));
        let says = |object: &Value| {
            json!([
                object["status"]["state"],
                entry(object, "r")["message"],
                object["status"]["conditions"].each("message")
            ])
        };
        wait_eq(|| says(&object(cluster, "n")), says(&first));
    }
    assert_eq!(entry(&object(cluster, "n"), "r")["firstEvaluatedAt"], entry(&first, "r")["firstEvaluatedAt"]);
    cluster.api.delete(&path("n")).ok();
    assert_ne!(wait_summary(cluster, "n", HELD).uid(), first.uid());

    // A deletion that the watch misses is found by the next list.
    proxy.silence_watches();
    cluster.api.delete(&path("n")).ok();
    proxy.expire_watches_of(EVALUATIONS);
    wait_summary(cluster, "n", HELD);

    cluster.api.patch(&path("n"), &json!({"metadata": {"ownerReferences": null}}));
    match roles {
        Roles::Ours => wait_eq(|| object(cluster, "n")["metadata"]["ownerReferences"].each("uid"), [added.uid()]),
        Roles::Upstreams => {
            cluster.api.patch(&format!("{}/status", path("n")), &json!({"status": {"state": "Available"}}));
            wait_eq(|| object(cluster, "n")["status"]["state"].clone(), "NotAvailable");
        }
    }
}

fn taints_wait_for_no_object_and_in_a_wave_only_a_joining_nodes_is_written(cluster: &Cluster, _: Roles) {
    const WAVE: usize = 280;
    let proxy = Proxy::to(cluster);
    cluster.add_rule("r", in_service(json!({"disruptionBudget": "100%"})));
    // With three rules, a status waits for 30 s.
    for name in ["new", "unused"] {
        cluster.add_rule(
            name,
            json!({"nodeSelector": on_pool(name), "taint": {"key": format!("readiness.k8s.io/{name}")}}),
        );
    }
    cluster.add_node(node("a-passing", "True"));
    cluster.add_nodes(WAVE, "False");
    proxy.inject(Fault::Hold, |call| call.writes_node() && call.path != node_path("joining"));
    let _controller = cluster.controller_at(&proxy.url, &[FLAG]);
    wait_until("the wave", || !proxy.calls(Call::writes_node).is_empty());
    cluster.add_node(node("joining", "False").in_pool("new"));
    wait_summary(cluster, "joining", "Held by new for Up (False).");
    assert_eq!(cluster.api.list(EVALUATIONS).len(), 1);

    proxy.inject(Fault::Hold, writes_object);
    wait_eq(|| cluster.tainted().len(), WAVE);
    wait_until("an object's write", || proxy.calls(writes_object).len() > 2);
    cluster.set("a-passing", "Up", "False");
    wait_until("the taint", || cluster.node("a-passing").has_taint(KEY));
    proxy.heal();
    let is_held = |object: &&Value| object["status"]["state"] == "NotAvailable";
    wait_eq(|| cluster.api.list(EVALUATIONS).iter().filter(is_held).count(), WAVE + 2);

    let status_writes = proxy.calls(|call| writes_object(call) && call.path.contains("/n0"));
    assert_eq!(status_writes.len(), WAVE);
}
