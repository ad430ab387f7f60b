//! `daemonSetSelectors` over all namespaces.

use super::*;

fn tolerant(cluster: &Cluster, namespace: &str, name: &str) -> Value {
    add_daemon_set_in(cluster, namespace, name, json!({}), json!([{"operator": "Exists"}]))
}

#[test]
fn a_node_waits_for_all_namespaces_but_not_for_the_excepted_or_those_that_cannot_come() {
    let cluster = Cluster::new();
    let (proxy, history) = (Proxy::to(&cluster), History::start(&cluster.api));
    let controller = cluster.controller_at(&proxy.url, &[]);
    cluster.add_node(node("n", ""));
    let [first, second, _] = ["one", "two", "three"].map(|namespace| tolerant(&cluster, namespace, "agent"));
    let all = json!({"name": "all", "except": [{"namespace": "three", "name": "agent"}]});
    let changes = needing(json!({"daemonSetSelectors": [all]}));
    cluster.add_rule("r", changes.clone());
    wait_blockers(&cluster, "1 node held: 1 on daemonsets/all (no pod scheduled)");
    start_pod(&cluster, &first, "n");
    wait_until("the second to be named", || explain(&cluster, "n").contains("DaemonSet two/agent"));
    let pod = start_pod(&cluster, &second, "n");
    cluster.wait_tainted(&[]);

    let newcomer = add_daemon_set_in(&cluster, "team", "new", json!({}), json!([]));
    let skips = "daemonsets/all skips the DaemonSets that do not tolerate the taint: team/new.";
    wait_until("the message", || cluster.wait_ready("r", "True", "Enforcing").ends_with(skips));
    assert_has(&plan(&cluster, &[rule("r", changes)]), &[skips]);
    cluster.add_node(node("joining", ""));
    cluster.wait_tainted(&["joining"]);
    [&first, &second].iter().for_each(|daemon_set| drop(start_pod(&cluster, daemon_set, "joining")));
    cluster.wait_tainted(&[]);
    controller.wait_until_done();
    assert_eq!(history.taints_of("n"), [false, true, false]);

    let path = format!("{}/new", DAEMON_SETS.replace("default", "team"));
    cluster.api.patch(&path, &json!({"spec": {"template": {"spec": {"tolerations": [{"operator": "Exists"}]}}}}));
    cluster.wait_tainted(&["joining", "n"]);
    wait_until("the message", || !cluster.wait_ready("r", "True", "Enforcing").contains("skips"));
    ["joining", "n"].iter().for_each(|node| drop(start_pod(&cluster, &newcomer, node)));
    cluster.wait_tainted(&[]);

    // The end of a delay is confirmed by a fresh read of the node's pods in all namespaces.
    cluster.edit_rule("r", json!({"holdAfter": "1s"}));
    cluster.api.delete(&pod).ok();
    cluster.wait_tainted(&["n"]);
    assert!(proxy.calls(|call| call.path.ends_with("/three/pods")).is_empty());
    assert!(proxy.calls(|call| call.path == "/api/v1/pods" && call.is_watch()).is_empty());
}

#[test]
fn only_a_namespace_with_many_daemon_sets_has_all_its_pods_watched() {
    let cluster = Cluster::new();
    let proxy = Proxy::to(&cluster);
    cluster.add_node(node("n", ""));
    let names = (0..17).flat_map(|n| ["many", "more"].map(|namespace| (namespace, format!("a{n}"))));
    let pods =
        Vec::from_iter(names.map(|(namespace, name)| start_pod(&cluster, &tolerant(&cluster, namespace, &name), "n")));
    start_pod(&cluster, &tolerant(&cluster, "few", "a0"), "n");
    cluster.add_rule("r", needing(json!({"daemonSetSelectors": [{"name": "all", "minimum": 35}]})));
    let _controller = cluster.controller_at(&proxy.url, &[]);
    cluster.wait_status("r", json!({"summary": {"passing": 1}}));
    assert_has(&explain(&cluster, "n"), &["Met: daemonsets/all"]);
    let watches = proxy.calls(|call| call.path.ends_with("/pods") && call.is_watch());
    let mut watched =
        Vec::from_iter(watches.iter().map(|call| (call.path.clone(), call.parameter("labelSelector").is_empty())));
    watched.sort();
    watched.dedup();
    let expected = [("few", false), ("many", true), ("more", true)];
    assert_eq!(watched, expected.map(|(namespace, is_whole)| (PODS.replace("default", namespace), is_whole)));

    // The two namespaces have pods of the same names.
    for pod in &pods[..2] {
        let own = |owners: Value| json!({"metadata": {"ownerReferences": owners}});
        let owners = cluster.api.get(pod)["metadata"]["ownerReferences"].take();
        cluster.api.patch(pod, &own(Value::Null));
        cluster.wait_tainted(&["n"]);
        cluster.api.patch(pod, &own(owners));
        cluster.wait_tainted(&[]);
    }
}
