use k8s_openapi::jiff::Timestamp;

use super::*;

fn needs_agents(changes: Value) -> Value {
    needing(json!({"daemonSetSelectors": [agents().with(changes)]}))
}

#[test]
fn every_selected_daemon_set_that_is_meant_for_a_node_needs_a_ready_pod_there() {
    let cluster = Cluster::new();
    let (proxy, path) = (Proxy::to(&cluster), format!("{DAEMON_SETS}/for-gpus"));
    let controller = cluster.controller_at(&proxy.url, &[]);
    cluster.add_node(labelled("gpu", json!({"gpu": "true"})));
    cluster.add_node(node("plain", ""));
    let for_all = add_agent(&cluster, "for-all", json!({}));
    let for_gpus = add_agent(&cluster, "for-gpus", json!({"nodeSelector": {"gpu": "true"}}));
    cluster.api.create(DAEMON_SETS, &daemon_set(json!([])));
    cluster.add_rule("r", needs_agents(json!({})));
    wait_blockers(&cluster, "2 nodes held: 2 on daemonsets/agents (no pod scheduled)");
    ["gpu", "plain"].iter().for_each(|node| add_ready_pod(&cluster, &for_all, node));
    cluster.wait_tainted(&["gpu"]);
    add_ready_pod(&cluster, &for_gpus, "gpu");
    cluster.wait_tainted(&[]);
    proxy.expire_watches();
    set_ready(&cluster, "for-gpus-gpu", "False");
    cluster.wait_tainted(&["gpu"]);
    assert_has(
        &explain(&cluster, "gpu"),
        &["DaemonSet default/for-gpus: kubectl describe pod -n default for-gpus-gpu"],
    );

    cluster.api.patch(&path, &json!({"metadata": {"labels": {"role": "other"}}}));
    cluster.wait_tainted(&[]);
    cluster.api.patch(
        &path,
        &json!({"metadata": {"labels": {"role": "agent"}}, "spec": {"template": {"spec": {"nodeSelector": null}}}}),
    );
    cluster.wait_tainted(&["gpu", "plain"]);
    cluster.api.delete(&path).ok();
    cluster.wait_tainted(&[]);
    controller.wait_until_done();
    let is_selective = |call: &Call| call.checks_version() || call.parameter("labelSelector").starts_with("app=for-");
    assert!(
        proxy.calls(|call| call.path.ends_with("/pods")).iter().all(|call| call.path == PODS && is_selective(call))
    );
}

#[test]
fn too_few_daemon_sets_or_one_that_lacks_the_toleration_hold_only_joining_nodes() {
    let cluster = Cluster::new();
    let controller = cluster.controller();
    cluster.add_node(node("serving", ""));
    cluster.add_node(node("joining", "").in_pool("new"));
    let history = History::start(&cluster.api);
    cluster.add_rule("serving", needs_agents(json!({"minimum": 2})));
    cluster.add_rule(
        "r",
        needs_agents(json!({"minimum": 2})).with(json!({"joinWindow": "1h", "nodeSelector": on_pool("new")})),
    );
    assert_has(&cluster.wait_ready("r", "False", "DaemonSetNotFound"), &["in default", "role=agent"]);
    cluster.wait_tainted(&["joining"]);

    add_ready_pod(&cluster, &add_agent(&cluster, "first", json!({"nodeSelector": {"pool": "new"}})), "joining");
    add_agent(&cluster, "elsewhere", json!({"nodeSelector": {"pool": "b"}, "tolerations": []}));
    wait_blockers(&cluster, "1 node held: 1 on daemonsets/agents (too few meant for this node)");
    cluster.wait_ready("serving", "True", "Enforcing");
    assert_has(
        &explain(&cluster, "joining"),
        &["DaemonSet default/elsewhere has no pod there, because it needs the label pool=b."],
    );
    assert_has(&explain(&cluster, "serving"), &["is not tainted", "holds only joining nodes"]);

    let second = add_agent(&cluster, "second", json!({"tolerations": []}));
    assert_has(&cluster.wait_ready("serving", "False", "MissingToleration"), &["default/second", KEY]);
    add_ready_pod(&cluster, &second, "joining");
    cluster.wait_tainted(&[]);
    controller.wait_until_done();
    assert_eq!(history.taints_of("serving"), [false]);
}

#[test]
fn a_new_daemon_set_spares_nodes_in_service_until_it_is_as_old_as_the_join_window() {
    let cluster = Cluster::new();
    let _controller = cluster.controller();
    let window = json!({"joinWindow": "6s"});
    let age = |object: &Value| {
        let created: Timestamp = object["metadata"]["creationTimestamp"].text().parse().unwrap();
        Timestamp::now().duration_since(created).as_secs()
    };
    let serving = cluster.add_node(node("n", ""));
    wait_until("the node to be in service", || age(&serving) >= 6);
    let by_name = needing(
        json!({"daemonSets": [{"namespace": "default", "name": "new"}], "taint": {"key": "readiness.k8s.io/named"}}),
    );
    let uids = [("r", needs_agents(json!({}))), ("named", by_name)]
        .map(|(name, changes)| cluster.add_rule(name, changes.with(window.clone())));
    let new = add_agent(&cluster, "new", json!({}));
    wait_until("a taint", || !cluster.node("n").taint_keys().is_empty());
    assert!(age(&new) >= 6);
    wait_eq(
        || uids.each_ref().map(|uid| cluster.node("n").record(uid).unwrap_or_default()["began"].clone()),
        ["in-service"; 2],
    );
}

#[test]
fn one_more_daemon_set_leaves_the_other_watches_alone_and_many_share_one() {
    let cluster = Cluster::new();
    let proxy = Proxy::to(&cluster);
    cluster.add_node(node("n", ""));
    let add = |n: usize| add_agent(&cluster, &format!("a{n}"), json!({}));
    (0..15).for_each(|n| add_ready_pod(&cluster, &add(n), "n"));
    cluster.add_rule("r", needs_agents(json!({})));
    let controller = cluster.controller_at(&proxy.url, &[]);
    cluster.wait_ready("r", "True", "Enforcing");
    controller.wait_until_done();

    // The 16th still gets a watch of its own. The 17th starts the namespace's, which serves the 18th too.
    for (n, selector) in [(15, "app=a15"), (16, ""), (17, "app=a17")] {
        proxy.forget_calls();
        let added = add(n);
        cluster.wait_tainted(&["n"]);
        add_ready_pod(&cluster, &added, "n");
        cluster.wait_tainted(&[]);
        let lists = proxy.calls(|call| call.path == PODS && !call.is_watch() && !call.checks_version());
        assert_eq!(Vec::from_iter(lists.iter().map(|call| call.parameter("labelSelector"))), [selector]);
    }
    assert!(proxy.calls(|call| call.is_watch() && call.parameter("labelSelector") == "app=a17").is_empty());

    for name in ["a0", "a17"] {
        set_ready(&cluster, &format!("{name}-n"), "False");
        cluster.wait_tainted(&["n"]);
        set_ready(&cluster, &format!("{name}-n"), "True");
        cluster.wait_tainted(&[]);
        // A pod that loses its owner no longer counts, and a DaemonSet that is deleted is no longer waited for.
        cluster.api.patch(&format!("{PODS}/{name}-n"), &json!({"metadata": {"ownerReferences": null}}));
        cluster.wait_tainted(&["n"]);
        cluster.api.delete(&format!("{DAEMON_SETS}/{name}")).ok();
        cluster.wait_tainted(&[]);
    }
}
