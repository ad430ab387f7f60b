//! Which nodes a DaemonSet is meant for, with the real DaemonSet controller as the judge.

use super::*;

fn on(key: &str, operator: &str, values: &[&str]) -> Value {
    json!({"key": key, "operator": operator, "values": values})
}

fn requiring(terms: Value) -> Value {
    json!({"affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}}})
}

#[test]
fn where_scheduled_holds_exactly_the_nodes_that_kubernetes_gives_a_pod() {
    let cluster = Cluster::new();
    let (_manager, controller) = (cluster.daemon_set_controller(), cluster.controller());
    let labels = |terms: &[Value]| requiring(json!([{"matchExpressions": terms}]));
    let name = |operator| on("metadata.name", operator, &["two"]);
    let preferred = json!([{"weight": 1, "preference": {"matchExpressions": [on("size", "In", &["2"])]}}]);
    let pods = [
        json!({"nodeSelector": {"size": "2"}}),
        json!({"nodeName": "ten"}),
        json!({"affinity": {"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": preferred}}}),
        labels(&[on("size", "In", &["2", "big"])]),
        labels(&[on("size", "NotIn", &["2"])]),
        labels(&[on("size", "Exists", &[])]),
        labels(&[on("size", "DoesNotExist", &[])]),
        labels(&[on("size", "Gt", &["2"])]),
        labels(&[on("size", "Lt", &["10"])]),
        labels(&[on("size", "Exists", &[]), on("size", "NotIn", &["10"])]),
        labels(&[on("size", "Exists", &[])]).with(json!({"nodeSelector": {"size": "big"}})),
        requiring(json!([{"matchFields": [name("In")]}])),
        requiring(json!([{"matchFields": [name("NotIn")], "matchExpressions": [on("size", "Exists", &[])]}])),
        requiring(json!([{"matchFields": [name("In")]}, {"matchExpressions": [on("size", "Gt", &["9"])]}])),
        requiring(json!([{}, {"matchExpressions": [on("size", "Gt", &["big"])]}, {"matchFields": [name("In")]}])),
    ];
    for (name, size) in [("two", json!("2")), ("ten", json!("10")), ("big", json!("big")), ("none", Value::Null)] {
        cluster.add_node(labelled(name, json!({"size": size})).tainted(&["example.com/any"]));
    }
    let key = |n| format!("readiness.k8s.io/d{n}");
    for (n, pod) in pods.iter().enumerate() {
        add_agent(&cluster, &format!("d{n}"), pod.clone());
        let needed = json!([{"namespace": "default", "name": format!("d{n}"), "whereScheduled": true}]);
        cluster.add_rule(&format!("r{n}"), needing(json!({"daemonSets": needed, "taint": {"key": key(n)}})));
    }
    // With no scheduler, a pod says only in its affinity which node it was made for.
    let target = "/spec/affinity/nodeAffinity/requiredDuringSchedulingIgnoredDuringExecution/nodeSelectorTerms/0/matchFields/0/values/0";
    let given_a_pod = |n| {
        let pods = cluster.api.list(&format!("{PODS}?labelSelector=app=d{n}"));
        let mut nodes = Vec::from_iter(pods.iter().map(|pod| pod.pointer(target).unwrap().text().to_owned()));
        nodes.sort();
        nodes
    };
    for n in 0..pods.len() {
        wait_until("the first pod", || !given_a_pod(n).is_empty());
        let desired = || cluster.api.get(&format!("{DAEMON_SETS}/d{n}"))["status"]["desiredNumberScheduled"].as_u64();
        wait_until("every pod", || desired() == Some(given_a_pod(n).len() as u64));
        cluster.wait_ready(&format!("r{n}"), "True", "Enforcing");
    }
    let expected = Vec::from_iter((0..pods.len()).map(given_a_pod));
    controller.wait_until_done();
    for (n, pod) in pods.iter().enumerate() {
        assert_eq!(cluster.tainted_with(&key(n)), expected[n], "{pod}");
    }

    cluster.patch_node("none", json!({"metadata": {"labels": {"size": "2"}}}));
    wait_eq(|| cluster.tainted_with(&key(0)), ["none", "two"]);
}
