//! A node is held only if that can help.

use super::*;

#[test]
fn a_dead_node_never_keeps_a_live_one_from_being_held_and_gets_only_a_free_place() {
    let cluster = Cluster::new();
    let controller = cluster.controller();
    for name in ["dead-1", "dead-2"] {
        cluster.add_node(node(name, "False"));
        cluster.set(name, "Ready", "Unknown");
    }
    ["live-1", "live-2"].iter().for_each(|name| drop(cluster.add_node(node(name, "True"))));
    cluster.add_rule("r", in_service(json!({"disruptionBudget": 1})));
    cluster.wait_tainted(&["dead-1"]);
    cluster.set("live-2", "Up", "False");
    cluster.wait_tainted(&["dead-1", "live-2"]);
    cluster.set("live-1", "Up", "False");
    cluster.api.delete(&node_path("dead-1")).ok();
    controller.wait_until_done();
    assert_eq!(cluster.tainted(), ["live-2"]);
    cluster.set("live-2", "Up", "True");
    cluster.wait_tainted(&["live-1"]);
}

#[test]
fn deleting_a_broken_daemon_set_ends_the_holds_that_began_in_service_and_have_no_other_cause() {
    let cluster = Cluster::new();
    let controller = cluster.controller();
    add_agent(&cluster, "agent", json!({}));
    let uid =
        cluster.add_rule("r", waiting_for("agent").with(json!({"conditions": wanting(&["Up"]), "joinWindow": "1h"})));
    cluster.add_node(node("joining", "True"));
    cluster.wait_tainted(&["joining"]);
    cluster.edit_rule("r", in_service(json!({})));
    cluster.add_node(node("also-down", "False"));
    cluster.add_node(node("serving", "True"));
    cluster.wait_tainted(&["also-down", "joining", "serving"]);
    assert_eq!(cluster.node("serving").record(&uid).unwrap()["began"], "in-service");
    drop(controller);

    cluster.api.delete(&format!("{DAEMON_SETS}/agent")).ok();
    let proxy = Proxy::to(&cluster);
    proxy.inject(Fault::Refuse(500), |call| call.path.contains("/daemonsets"));
    let controller = cluster.controller_at(&proxy.url, &[]);
    cluster.wait_ready("r", "False", "DaemonSetUnreadable");
    controller.wait_until_done();
    assert_eq!(cluster.tainted().len(), 3);
    proxy.heal();
    cluster.wait_tainted(&["also-down", "joining"]);
    assert_has(cluster.wait_event("serving", "TaintRemoved")["note"].text(), &["a DaemonSet is at fault"]);
}

#[test]
fn no_node_in_service_gets_a_taint_that_would_lock_its_driver_out() {
    let cluster = Cluster::new();
    let controller = cluster.controller();
    let driver = add_agent(&cluster, "driver", json!({"nodeSelector": {"gpu": "true"}, "tolerations": []}));
    cluster.add_node(labelled("with-driver", json!({"gpu": "true"})));
    cluster.add_node(node("without", ""));
    add_ready_pod(&cluster, &driver, "with-driver");
    cluster
        .add_rule("r", needing(json!({"daemonSetSelectors": [agents()], "resources": [{"name": "example.com/gpu"}]})));
    cluster.wait_ready("r", "False", "MissingToleration");
    controller.wait_until_done();
    assert_eq!(cluster.tainted(), ["without"]);
    assert_has(&explain(&cluster, "with-driver"), &["is not tainted", "Add this toleration"]);
    cluster
        .api
        .patch(&format!("{DAEMON_SETS}/driver"), &json!({"spec": {"template": {"spec": tolerating_only_ours()}}}));
    cluster.wait_tainted(&["with-driver", "without"]);
}

#[test]
fn a_daemon_set_is_not_meant_for_a_node_that_kubernetes_keeps_it_off_for_good() {
    let cluster = Cluster::new();
    let (_manager, controller) = (cluster.daemon_set_controller(), cluster.controller());
    let by_selector = "readiness.k8s.io/by-selector";
    let tolerations = [KEY, by_selector].map(|key| json!({"key": key, "operator": "Exists"}));
    add_agent(&cluster, "agent", json!({"tolerations": tolerations}));
    cluster.add_node(node("control-plane", "").tainted(&["node-role.kubernetes.io/control-plane"]));
    cluster.add_node(node("starting", "").tainted(&["node.cilium.io/agent-not-ready"]));
    cluster.add_node(node("worker", ""));
    wait_eq(|| cluster.api.get(&format!("{DAEMON_SETS}/agent"))["status"]["desiredNumberScheduled"].clone(), 1);

    let once = json!({"enforcementMode": "bootstrap-only", "joinWindow": "1h"});
    let named = json!({"daemonSets": [{"namespace": "default", "name": "agent", "whereScheduled": true}]});
    let selected = json!({"daemonSetSelectors": [agents().with(json!({"minimum": 0}))], "taint": {"key": by_selector}});
    cluster.add_rule("r", needing(named).with(once.clone()));
    cluster.add_rule("selected", needing(selected).with(once));
    cluster.add_node(node("unknown-startup-taint", "").tainted(&["example.com/starting"]));
    ["r", "selected"].iter().for_each(|name| drop(cluster.wait_ready(name, "True", "Enforcing")));
    controller.wait_until_done();
    assert_eq!([cluster.tainted(), cluster.tainted_with(by_selector)], [["starting", "worker"]; 2]);
    assert!(cluster.api.list(NODES).iter().all(|node| node.annotated(MARKER).is_empty()));

    cluster.untaint("unknown-startup-taint", "example.com/starting");
    cluster.wait_tainted(&["starting", "unknown-startup-taint", "worker"]);
    ["r", "selected"].iter().for_each(|name| cluster.edit_rule(name, json!({"joinWindow": "10s"})));
    wait_eq(|| cluster.node("control-plane").annotated(MARKER).len(), 2);
}

#[test]
fn the_time_for_which_another_rules_taint_keeps_an_agent_away_does_not_count_towards_a_timeout() {
    let cluster = Cluster::new();
    add_agent(&cluster, "agent", tolerating_only_ours());
    cluster.add_rule("a", json!({"taint": {"key": "readiness.k8s.io/a"}}));
    let times_out = json!({"enforcementMode": "bootstrap-only", "holdTimeout": "5s", "timeoutAction": "Release"});
    let uid = cluster.add_rule("b", waiting_for("agent").with(times_out).with(json!({"joinWindow": "1h"})));
    let controller = cluster.controller();
    cluster.add_node(node("n", "False"));
    let since = wait_record(&cluster, "n", &uid)["since"].clone();
    let_pass(6);
    controller.wait_until_done();
    assert_eq!((cluster.node("n").taint_keys().len(), cluster.node("n").annotated(MARKER).len()), (2, 0));
    assert_has(&explain(&cluster, "n"), &["holdTimeout stands still"]);
    assert_eq!(cluster.node("n").record(&uid).unwrap()["since"], since);
    drop(controller);

    let unblocked = Instant::now();
    cluster.set("n", "Up", "True");
    let _controller = cluster.controller();
    wait_eq(|| cluster.node("n").annotated(MARKER).len(), 1);
    assert!(unblocked.elapsed() >= Duration::from_secs(4));
}
