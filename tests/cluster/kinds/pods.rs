use super::*;
use crate::machines::{machine, reboot, rejoining, wait_for_boot, wait_until_older};

const SUCCESS: &str = "readiness.k8s.io/succeeded-";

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

/// Deletes finished pods, as the pod garbage collector and `kubectl drain` do.
fn clean_up(cluster: &Cluster, pods: &[&str]) {
    pods.iter().for_each(|pod| drop(cluster.api.delete(&format!("{PODS}/{pod}")).ok()));
}

fn wait_for_success(cluster: &Cluster, node: &str, pod: &str) {
    let stored = || {
        let node = cluster.node(node);
        let key = format!("{SUCCESS}{}", node.annotated(SUCCESS).first()?);
        Some(serde_json::from_str::<Value>(node["metadata"]["annotations"][key].text()).unwrap()["pod"].clone())
    };
    wait_eq(stored, Some(json!(pod)));
}

#[test]
fn a_success_outlasts_its_pod_a_restart_and_a_rename_and_goes_with_the_last_rule() {
    let (cluster, job) = (Cluster::new(), needs_pod(json!({"state": "Succeeded"})));
    let mut controller = cluster.controller();
    cluster.add_node(node("serving", ""));
    cluster.add_node(node("unlabelled", "").in_pool("none"));
    cluster.add_rule("r", job.clone());
    for name in ["serving", "unlabelled"] {
        run_to_success(&cluster, name, name);
        wait_for_success(&cluster, name, name);
    }
    // This is the digest of `default/app=agent`.
    assert_eq!(cluster.node("serving").annotated(SUCCESS), ["aa80dd2c520931ca"]);
    let history = History::start(&cluster.api);
    run_to_success(&cluster, "again", "serving");
    clean_up(&cluster, &["serving", "unlabelled", "again"]);
    cluster.move_to_pool("unlabelled", "a");
    cluster.wait_status("r", json!({"summary": {"passing": 2}}));
    controller.kill();

    assert!(!plan(&cluster, &[rule("r", job.clone())]).contains("No node has a pod"));
    let annotations = cluster.node("serving")["metadata"]["annotations"].clone();
    cluster.add_node(node("copy", "").with(json!({"metadata": {"annotations": annotations}})));
    let controller = cluster.controller();
    cluster.add_rule("renamed", job);
    cluster.delete_rule("r");
    cluster.wait_until_gone("r");
    cluster.wait_tainted(&["copy"]);
    controller.wait_until_done();
    assert!(history.states().iter().all(|state| state.name() == "copy" || !state.has_taint(KEY)));
    wait_for_success(&cluster, "serving", "serving");
    assert_has(&explain(&cluster, "serving"), &["pod Succeeded"]);

    cluster.delete_rule("renamed");
    cluster.wait_until_gone("renamed");
    assert!(cluster.api.list(NODES).iter().all(|node| node.annotated(SUCCESS).is_empty()));
}

#[test]
fn a_node_whose_other_requirement_comes_after_the_clean_up_is_released() {
    let cluster = Cluster::new();
    let _controller = cluster.controller();
    let job = needs_pod(json!({"state": "Succeeded"}))["pods"].clone();
    cluster.add_rule("r", json!({"pods": job, "enforcementMode": "bootstrap-only"}));
    cluster.add_node(node("n", "False"));
    run_to_success(&cluster, "job", "n");
    wait_for_success(&cluster, "n", "job");
    clean_up(&cluster, &["job"]);
    wait_blockers(&cluster, "1 node held: 1 on Up (False)");
    cluster.set("n", "Up", "True");
    cluster.wait_tainted(&[]);
    cluster.edit_rule("r", json!({"pods": null}));
    wait_eq(|| cluster.node("n").annotated(SUCCESS).len(), 0);
}

#[test]
fn cleanup_removes_a_stored_success() {
    let cluster = Cluster::new();
    let mut controller = cluster.controller();
    cluster.add_rule("r", needs_pod(json!({"state": "Succeeded"})));
    cluster.add_node(node("n", ""));
    run_to_success(&cluster, "job", "n");
    wait_for_success(&cluster, "n", "job");
    controller.kill();
    cluster.plugin("cleanup --yes", "").ok();
    assert_eq!(cluster.node("n").annotated("readiness.k8s.io/"), [""; 0]);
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

    // Neither the stored success nor the older of two pods may speak for the next boot.
    wait_until_older(&cluster.api.get(&format!("{PODS}/first-boot")), 1);
    run_to_success(&cluster, "first-boot-again", "n");
    wait_for_success(&cluster, "n", "first-boot-again");
    reboot(&cluster, "n", "second");
    wait_for_boot(&cluster, "n", &uid, "second");
    wait_eq(|| crate::machines::stored_boot(&cluster, "n", &uid)["settling"].clone(), Value::Null);
    clean_up(&cluster, &["first-boot-again"]);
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
