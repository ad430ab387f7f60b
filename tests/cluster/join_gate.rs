use crate::support::*;

const PODS: &str = "/api/v1/namespaces/default/pods";

fn preview(cluster: &Cluster, node: &Value) -> Value {
    cluster.api.create(&format!("{NODES}?dryRun=All"), node)
}

/// Returns once the gate acts on all rules so far: its informer has them in order, and a later one is the sign.
pub fn enable(cluster: &Cluster) {
    cluster.kubectl(&format!("apply -k {}", cluster.overlay(&["join-gate-v1beta1"]))).ok();
    cluster.add_rule("probe", json!({"nodeSelector": on_pool("probe")}));
    wait_until("the join gate", || {
        preview(cluster, &node("probe", "").in_pool("probe")).annotated(RECORD).contains(&cluster.rule("probe").uid())
    });
}

#[test]
fn fifty_nodes_that_join_while_the_controller_is_down_get_no_pod_before_they_are_ready() {
    let cluster = Cluster::new();
    let _scheduler = cluster.scheduler();
    let uid = cluster.add_rule("r", json!({"disruptionBudget": 0, "holdAfter": "1h"}));
    enable(&cluster);
    in_parallel(20, |n| {
        cluster.api.create(
            PODS,
            &json!({"metadata": {"name": format!("p{n}")}, "spec": {"containers": [{"name": "c", "image": "i"}]}}),
        );
    });
    let placed = || {
        cluster
            .api
            .list(PODS)
            .iter()
            .filter_map(|pod| pod["spec"]["nodeName"].as_str().map(str::to_owned))
            .collect::<Vec<_>>()
    };
    wait_until("pods to wait", || {
        cluster.api.list(PODS).iter().all(|pod| pod.condition("PodScheduled")["status"] == "False")
    });

    cluster.add_nodes(50, "False");
    // A tainted node gives the scheduler no cause to try a pod again, so only a new pod shows how many nodes it knows.
    let late = json!({"metadata": {"generateName": "late-"}, "spec": {"containers": [{"name": "c", "image": "i"}]}});
    let mut pods = 20;
    wait_until("the scheduler to have seen them all", || {
        let path = format!("{PODS}/{}", cluster.api.create(PODS, &late).name());
        pods += 1;
        wait_until("the scheduler", || cluster.api.get(&path).condition("PodScheduled").is_object());
        assert_eq!(placed(), [""; 0]);
        cluster.api.get(&path).condition("PodScheduled")["message"].text().contains("50 node(s) had untolerated taint")
    });
    assert_eq!(
        cluster.node("n0000").record(&uid).unwrap(),
        json!({"rule": "r", "key": KEY, "effect": "NoSchedule", "began": "joining", "neverOpen": true})
    );

    let controller = cluster.controller();
    controller.wait_until_done();
    assert_eq!((cluster.tainted().len(), cluster.reasons("n0000").len()), (50, 0));
    cluster.set("n0007", "Up", "True");
    wait_eq(placed, vec!["n0007"; pods]);
}

#[test]
fn the_policy_and_the_controller_agree_on_every_operator_and_every_kind_of_rule() {
    let cluster = Cluster::new();
    let term = |operator: &str, values: &[&str]| json!({"matchLabels": null, "matchExpressions": [{"key": "pool", "operator": operator, "values": values}]});
    let mut both = term("NotIn", &["b"]);
    both["matchLabels"] = json!({"kubernetes.io/os": "linux"});
    let selectors = [
        term("In", &["a", ""]),
        term("NotIn", &["a"]),
        term("Exists", &[]),
        term("DoesNotExist", &[]),
        on_pool(""),
        both,
    ];
    let by_selector = selectors.into_iter().map(|selector| json!({"nodeSelector": selector}));
    let daemon_set = json!({"conditions": null, "daemonSets": [{"namespace": "default", "name": "absent"}]});
    let pods = json!([{"name": "agent", "namespace": "default", "selector": {"matchLabels": {"app": "agent"}}}]);
    let by_kind = [
        json!({"dryRun": true}),
        json!({"suspend": true}),
        json!({"enforcementMode": "bootstrap-only"}),
        daemon_set,
        json!({"conditions": null, "pods": pods}),
        json!({"conditions": null, "devices": [{"driver": "gpu.example.com"}]}),
        json!({"conditions": null, "daemonSetSelectors": [{"name": "all"}]}),
        json!({"conditions": null, "resources": [{"name": "example.com/gpu", "allHealthy": true}]}),
        json!({"removeOnly": true}),
        json!({"conditions": null, "checks": [check("burn-in")]}),
    ];
    for (n, changes) in by_selector.chain(by_kind).enumerate() {
        cluster.add_rule(
            &format!("r{n}"),
            changes.with(json!({"taint": {"key": format!("readiness.k8s.io/r{n}"), "value": "v"}})),
        );
    }
    let annotated = |name, key: &str, value| node(name, "").with(json!({"metadata": {"annotations": {key: value}}}));
    let nodes = [
        node("a", ""),
        node("b", "").in_pool("b"),
        node("empty", "").in_pool(""),
        json!({"metadata": {"name": "unlabelled"}}),
        annotated("exempt", EXEMPT, "r0, r2"),
        annotated("exempt-from-all", EXEMPT, "*"),
        annotated("marked", &format!("{MARKER}r8"), "true"),
    ];
    nodes.iter().for_each(|node| drop(cluster.add_node(node.clone())));
    let controller = cluster.controller();
    cluster.wait_ready("r9", "False", "DaemonSetNotFound");
    wait_eq(|| cluster.node("a").taint_keys().len(), 10);
    controller.wait_until_done();
    enable(&cluster);
    let holds = |node: Value| {
        let mut taints: Vec<_> = node["spec"]["taints"].items().iter().map(Value::to_string).collect();
        taints.sort();
        (taints, node.annotated(RECORD).join(" "))
    };
    for node in nodes {
        let gated = preview(&cluster, &node.clone().with(json!({"metadata": {"name": "new"}})));
        assert_eq!(holds(gated), holds(cluster.node(node.name())), "{}", node.name());
    }
    assert_eq!(cluster.node("a").taint_keys().len(), 10);
}

#[test]
fn no_stored_rule_makes_a_registration_fail() {
    let cluster = Cluster::as_upstream_left_it();
    let bad = [
        json!({"taint": {"key": "readiness.k8s.io/value", "value": "not valid!"}}),
        json!({"taint": {"key": "readiness.k8s.io/a b"}}),
        json!({"taint": {"key": "readiness.k8s.io/effect", "effect": "Sometimes"}}),
        json!({"nodeSelector": {"matchExpressions": [{"key": "pool", "operator": "Like"}]}}),
        json!({"nodeSelector": {"matchExpressions": [{"key": "pool", "operator": "NotIn"}]}}),
        json!({"nodeSelector": {"matchExpressions": [{"key": "a b", "operator": "DoesNotExist"}]}}),
    ];
    bad.into_iter().enumerate().for_each(|(n, changes)| drop(cluster.add_rule(&format!("bad{n}"), changes)));
    cluster.add_rule("one", json!({}));
    cluster.add_rule("two", json!({"taint": {"value": "other"}}));
    cluster.api.create(RULES, &rule("deleted", json!({})).with(json!({"metadata": {"finalizers": [FINALIZER]}})));
    cluster.delete_rule("deleted");
    enable(&cluster);
    let own = json!({"key": KEY, "effect": "NoSchedule", "value": "kubelet"});
    let brings = cluster.add_node(node("brings", "").with(json!({"spec": {"taints": [own]}})));
    assert_eq!((brings["spec"]["taints"].items(), brings.annotated(RECORD).len()), (&[own][..], 2));
    let plain = cluster.add_node(node("plain", "").tainted(&["example.com/other"]));
    assert_eq!((plain.taint_keys(), plain.annotated(RECORD).len()), (vec!["example.com/other", KEY], 2));
}
