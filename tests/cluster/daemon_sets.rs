use crate::support::*;

pub const DAEMON_SETS: &str = "/apis/apps/v1/namespaces/default/daemonsets";
pub const PODS: &str = "/api/v1/namespaces/default/pods";

pub fn daemon_set(tolerations: Value) -> Value {
    let pod = json!({"containers": [{"name": "c", "image": "i"}], "tolerations": tolerations, "terminationGracePeriodSeconds": 0});
    let template = json!({"metadata": {"labels": {"app": "agent"}}, "spec": pod});
    json!({"metadata": {"name": "agent"}, "spec": {"selector": {"matchLabels": {"app": "agent"}}, "template": template}})
}

/// The changes for a rule that waits for [`daemon_set`], with every node in service and no delay.
pub fn needs_agent() -> Value {
    in_service(
        json!({"conditions": null, "daemonSets": [{"namespace": "default", "name": "agent"}], "holdAfter": "0s"}),
    )
}

/// A pod named after its node, as the DaemonSet controller would make it.
pub fn pod_of(daemon_set: &Value, node: &str) -> Value {
    let owner = json!({"apiVersion": "apps/v1", "kind": "DaemonSet", "name": "agent", "uid": daemon_set.uid(), "controller": true});
    daemon_set["spec"]["template"]
        .clone()
        .with(json!({"metadata": {"name": node, "ownerReferences": [owner]}, "spec": {"nodeName": node}}))
}

/// What the kubelet would report.
pub fn set_ready(cluster: &Cluster, pod: &str, status: &str) -> Value {
    let conditions = json!([{"type": "Ready", "status": status, "lastTransitionTime": now()}]);
    cluster
        .api
        .patch(&format!("{PODS}/{pod}/status"), &json!({"status": {"phase": "Running", "conditions": conditions}}))
}

fn pod_on(cluster: &Cluster, node: &str, other_than: &str) -> String {
    let pods = || cluster.api.list(&format!("{PODS}?fieldSelector=spec.nodeName={node}"));
    let is_new = |pod: &Value| pod.name().starts_with("agent-") && pod.name() != other_than;
    wait_for("the DaemonSet's pod", || pods().into_iter().find(is_new)).name().to_owned()
}

#[test]
fn a_node_is_held_until_its_real_pod_is_ready_and_again_when_it_fails_or_is_replaced() {
    let cluster = Cluster::new();
    let (_scheduler, _manager, controller) =
        (cluster.scheduler(), cluster.daemon_set_controller(), cluster.controller());
    cluster.api.create(DAEMON_SETS, &daemon_set(json!([{"key": KEY, "operator": "Exists"}])));
    cluster.add_rule("r", needs_agent());
    cluster.add_node(node("n", ""));
    cluster.wait_tainted(&["n"]);
    let pod = pod_on(&cluster, "n", "");
    let blockers = || cluster.rule("r").condition("NodesReleased")["message"].clone();
    wait_eq(blockers, "1 node held: 1 on daemonset/default/agent (pod not Ready)");
    controller.wait_metric(r#"blocked_nodes{condition="daemonset/default/agent""#, 1);
    assert_has(&cluster.kubectl("readiness explain n").ok(), &["found pod not Ready", &pod]);

    set_ready(&cluster, &pod, "True");
    cluster.wait_tainted(&[]);
    set_ready(&cluster, &pod, "False");
    cluster.wait_tainted(&["n"]);
    set_ready(&cluster, &pod, "True");
    cluster.wait_tainted(&[]);
    cluster.api.delete(&format!("{PODS}/{pod}?gracePeriodSeconds=600")).ok();
    cluster.wait_tainted(&["n"]);
    cluster.api.delete(&format!("{PODS}/{pod}?gracePeriodSeconds=0"));
    set_ready(&cluster, &pod_on(&cluster, "n", &pod), "True");
    cluster.wait_tainted(&[]);

    let history = History::start(&cluster.api);
    cluster.api.delete(&format!("{DAEMON_SETS}/agent")).ok();
    wait_eq(|| cluster.api.list(PODS).len(), 0);
    cluster.wait_ready("r", "False", "DaemonSetNotFound");
    controller.wait_until_done();
    assert_eq!(history.taints_of("n"), [false]);
}

#[test]
fn faults_of_the_daemon_set_are_named_and_a_look_alike_opens_nothing() {
    let cluster = Cluster::new();
    let controller = cluster.controller();
    cluster.add_node(node("serving", ""));
    cluster.add_node(node("tainted", "").tainted(&[KEY]));
    cluster.add_rule("r", needs_agent());
    cluster.wait_ready("r", "False", "DaemonSetNotFound");
    cluster.wait_event("r", "DaemonSetNotFound");
    assert_has(
        &cluster.kubectl("describe nrr r").ok(),
        &["DaemonSetNotFound", "DaemonSet default/agent does not exist"],
    );

    let stored = cluster.api.create(DAEMON_SETS, &daemon_set(json!([])));
    cluster.wait_ready("r", "False", "MissingToleration");
    assert_has(
        &cluster.kubectl("describe nrr r").ok(),
        &["MissingToleration", "{key: readiness.k8s.io/gate, operator: Exists, effect: NoSchedule}"],
    );
    controller.wait_until_done();
    assert_eq!(cluster.tainted(), ["tainted"]);

    cluster.api.patch(&format!("{DAEMON_SETS}/agent"), &daemon_set(json!([{"operator": "Exists"}])));
    cluster.wait_tainted(&["serving", "tainted"]);
    wait_eq(
        || cluster.rule("r").condition("NodesReleased")["message"].clone(),
        "2 nodes held: 2 on daemonset/default/agent (no pod scheduled)",
    );
    cluster.api.create(PODS, &pod_of(&json!({"metadata": {"uid": "another"}, "spec": stored["spec"]}), "serving"));
    cluster.api.create(PODS, &pod_of(&stored, "tainted"));
    set_ready(&cluster, "serving", "True");
    set_ready(&cluster, "tainted", "True");
    cluster.wait_tainted(&["serving"]);
    controller.wait_until_done();
    assert_eq!(cluster.tainted(), ["serving"]);
}

#[test]
fn nothing_is_decided_while_pods_load_or_cannot_be_read_and_pods_are_watched_only_when_needed() {
    let cluster = Cluster::new();
    let (proxy, is_about_pods) =
        (Proxy::to(&cluster), |call: &Call| call.path.contains("/pods") || call.path.contains("/daemonsets"));
    let stored = cluster.api.create(DAEMON_SETS, &daemon_set(json!([{"operator": "Exists"}])));
    cluster.add_node(node("healthy", "False"));
    cluster.api.create(PODS, &pod_of(&stored, "healthy"));
    set_ready(&cluster, "healthy", "True");
    cluster.add_rule("plain", json!({"taint": {"key": "readiness.k8s.io/plain"}}));
    cluster.controller_at(&proxy.url, &[]).wait_until_done();
    assert!(proxy.calls(is_about_pods).is_empty());

    let history = History::start(&cluster.api);
    cluster.add_rule("r", needs_agent());
    cluster.add_node(node("podless", "True"));
    proxy.inject(Fault::Hold, |call| call.path.contains("/pods"));
    let controller = cluster.controller_at(&proxy.url, &[]);
    controller.wait_until_done();
    assert!(cluster.tainted().is_empty());

    cluster.revoke("list", "pods");
    let own = Api::new(&cluster.api.url, Some(&cluster.certificate), Some(&cluster.token_of(NAMESPACE, ACCOUNT)));
    wait_eq(|| own.fetch(PODS).code, 403);
    proxy.heal();
    assert_has(&cluster.wait_ready("r", "False", "DaemonSetUnreadable"), &["cannot list resource \"pods\""]);
    cluster.set("healthy", "Up", "True");
    wait_until("the other rule to go on", || cluster.node("healthy").taint_keys().is_empty());

    cluster.restore_permissions();
    cluster.wait_tainted(&["podless"]);
    assert_eq!(history.taints_of("healthy"), [false]);
    let for_pods = proxy.calls(|call| call.path.contains("/pods"));
    assert!(for_pods.iter().any(Call::is_watch) && !for_pods.iter().all(Call::is_watch));
    assert!(for_pods.iter().all(|call| call.path == PODS && call.parameter("labelSelector") == "app=agent"));

    cluster.edit_rule("r", json!({"conditions": wanting(&["Up"]), "conditionPolicy": "anyOf"}));
    cluster.wait_tainted(&[]);
    cluster.edit_rule("r", json!({"daemonSets": null}));
    controller.wait_until_done();
    proxy.forget_calls();
    proxy.expire_watches();
    wait_until("the node watch to reopen", || !proxy.calls(Call::watches_nodes).is_empty());
    controller.wait_until_done();
    assert!(proxy.calls(is_about_pods).is_empty());
}
