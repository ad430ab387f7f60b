use super::*;
use crate::machines::{machine, reboot, rejoining, wait_for_boot, wait_until_older};

fn needs_pod(changes: Value) -> Value {
    let entry = json!({"name": "agent", "namespace": "default", "selector": {"matchLabels": {"app": "agent"}}});
    needing(json!({"pods": [entry.with(changes)]}))
}

/// A pod that nothing owns.
fn add_pod(cluster: &Cluster, name: &str, node: &str, changes: Value) -> Value {
    let own = json!({"metadata": {"name": name}, "spec": {"nodeName": node}});
    cluster.api.create(PODS, &daemon_set(json!([]))["spec"]["template"].clone().with(own).with(changes))
}

fn end_pod(cluster: &Cluster, name: &str, status: Value) {
    cluster.api.patch(&format!("{PODS}/{name}/status"), &json!({"status": status}));
}

fn run_to_success(cluster: &Cluster, name: &str, node: &str) -> Value {
    let pod = add_pod(cluster, name, node, json!({}));
    end_pod(cluster, name, json!({"phase": "Succeeded"}));
    pod
}

#[test]
fn a_ready_pod_that_matches_opens_the_gate_whoever_owns_it() {
    let cluster = Cluster::new();
    let controller = cluster.controller();
    let stored = ["bare", "static", "wrong"].map(|name| cluster.add_node(node(name, "")));
    assert_has(
        &plan(&cluster, &[rule("r", needs_pod(json!({})))]),
        &[r#"No node has a pod in default that matches "app=agent""#],
    );
    cluster.add_rule("r", needs_pod(json!({})));
    wait_blockers(&cluster, "3 nodes held: 3 on pods/agent (no pod scheduled)");
    assert_has(&explain(&cluster, "bare"), &["pods/agent", "Find out why this node has no pod in default"]);
    controller.wait_metric(r#"blocked_nodes{condition="pods/agent""#, 3);

    let owner =
        json!({"apiVersion": "v1", "kind": "Node", "name": "static", "uid": stored[1].uid(), "controller": true});
    add_pod(&cluster, "bare", "bare", json!({}));
    add_pod(&cluster, "static", "static", json!({"metadata": {"ownerReferences": [owner]}}));
    add_pod(&cluster, "other-label", "wrong", json!({"metadata": {"labels": {"app": "other"}}}));
    start_pod(&cluster, &add_daemon_set_in(&cluster, "elsewhere", "agent", json!({}), json!([])), "wrong");
    wait_blockers(&cluster, "3 nodes held: 2 on pods/agent (pod not Ready), 1 on pods/agent (no pod scheduled)");
    assert_has(&explain(&cluster, "bare"), &["kubectl describe pod -n default bare"]);
    ["other-label", "bare", "static"].iter().for_each(|pod| drop(set_ready(&cluster, pod, "True")));
    cluster.wait_tainted(&["wrong"]);

    end_pod(&cluster, "bare", json!({"phase": "Succeeded"}));
    cluster.api.patch(&format!("{PODS}/static"), &json!({"metadata": {"labels": {"app": "other"}}}));
    cluster.wait_tainted(&["bare", "static", "wrong"]);
    assert_has(
        cluster.wait_event("wrong", "TaintAdded")["note"].text(),
        &["waiting for pods/agent (no pod scheduled)"],
    );
}

#[test]
fn only_a_pod_that_has_run_to_its_end_counts_as_succeeded() {
    let cluster = Cluster::new();
    let controller = cluster.controller();
    let nodes = ["deleted", "done", "evicted", "failed", "running"];
    for name in nodes {
        cluster.add_node(node(name, ""));
        add_pod(&cluster, name, name, json!({"metadata": {"finalizers": ["example.com/keep"]}}));
    }
    let uid = cluster
        .add_rule("r", needs_pod(json!({"state": "Succeeded"})).with(json!({"enforcementMode": "bootstrap-only"})));
    cluster.wait_tainted(&nodes);
    set_ready(&cluster, "running", "True");
    end_pod(&cluster, "failed", json!({"phase": "Failed"}));
    end_pod(
        &cluster,
        "evicted",
        json!({"phase": "Succeeded", "conditions": [{"type": "DisruptionTarget", "status": "True"}]}),
    );
    cluster.api.delete(&format!("{PODS}/deleted")).ok();
    ["deleted", "done"].iter().for_each(|pod| end_pod(&cluster, pod, json!({"phase": "Succeeded"})));
    wait_blockers(&cluster, "4 nodes held: 4 on pods/agent (pod not Succeeded)");
    controller.wait_until_done();
    assert_eq!(cluster.node("done").annotated(MARKER), [uid]);

    run_to_success(&cluster, "second-try", "failed");
    cluster.wait_tainted(&["deleted", "evicted", "running"]);
}

#[test]
fn a_dead_machines_pod_opens_no_gate_and_one_that_succeeded_does_not_count_after_a_reboot() {
    let cluster = Cluster::new();
    add_pod(&cluster, "old-agent", "n", json!({}));
    set_ready(&cluster, "old-agent", "True");
    wait_until_older(&run_to_success(&cluster, "old-job", "n"), 1);
    let joining = json!({"joinWindow": "1h"});
    let job = needs_pod(json!({"state": "Succeeded"})).with(json!({"taint": {"key": "readiness.k8s.io/job"}}));
    cluster.add_rule("r", needs_pod(json!({})).with(joining.clone()));
    let uid = cluster.add_rule("job", rejoining(job).with(joining));
    let mut controller = cluster.controller();
    cluster.add_node(machine("n"));
    wait_blockers(&cluster, "1 node held: 1 on pods/agent (pod older than the Node)");
    // The Ready pod counts once the node has been Ready for 20 s, and the one that has ended never does.
    cluster.wait_tainted(&[]);
    controller.wait_until_done();
    assert_eq!(cluster.node("n").taint_keys(), ["readiness.k8s.io/job"]);
    assert_has(&explain(&cluster, "n"), &["The pod ended before this Node was made"]);
    run_to_success(&cluster, "first-boot", "n");
    wait_eq(|| cluster.node("n").taint_keys().len(), 0);

    reboot(&cluster, "n", "second");
    wait_for_boot(&cluster, "n", &uid, "second");
    wait_eq(|| crate::machines::stored_boot(&cluster, "n", &uid)["settling"].clone(), Value::Null);
    controller.kill();
    let controller = cluster.controller();
    cluster.wait_ready("job", "True", "Enforcing");
    controller.wait_until_done();
    assert_eq!(cluster.node("n").taint_keys(), ["readiness.k8s.io/job"]);
    assert_has(&explain(&cluster, "n"), &["reported before the boot", "Run a new pod"]);
    run_to_success(&cluster, "second-boot", "n");
    wait_eq(|| cluster.node("n").taint_keys().len(), 0);
}

#[test]
fn pods_are_watched_by_their_selector_only_while_needed_and_while_unreadable_only_joining_nodes_are_held() {
    let cluster = Cluster::new();
    let (proxy, is_about_them) = (Proxy::to(&cluster), |call: &Call| call.path.ends_with("/pods"));
    let controller = cluster.controller_at(&proxy.url, &[]);
    cluster.add_node(node("serving", ""));
    cluster.add_node(node("joining", "").in_pool("new"));
    add_pod(&cluster, "p", "joining", json!({}));
    set_ready(&cluster, "p", "True");
    proxy.inject(Fault::Refuse(403), is_about_them);
    cluster.add_rule("r", needs_pod(json!({})));
    cluster.add_rule("new", needs_pod(json!({})).with(json!({"joinWindow": "1h", "nodeSelector": on_pool("new")})));
    assert_has(&cluster.wait_ready("r", "False", "PodsUnreadable"), &["Pods in default cannot be read"]);
    cluster.wait_tainted(&["joining"]);
    proxy.heal();
    cluster.wait_tainted(&["serving"]);
    let is_selective = |call: &Call| call.checks_version() || call.parameter("labelSelector") == "app=agent";
    assert!(proxy.calls(is_about_them).iter().all(|call| call.path == PODS && is_selective(call)));

    ["r", "new"].iter().for_each(|name| cluster.delete_rule(name));
    assert_no_longer_followed(&proxy, &controller, is_about_them);
}
