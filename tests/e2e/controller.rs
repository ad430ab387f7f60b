//! The controller in its pods.

use std::fs;

use crate::harness::*;

/// Has the controller release the node and hold it again.
fn see_enforced(cluster: &Cluster, node: &str) {
    for (up, is_held) in [("True", false), ("False", true)] {
        cluster.set(node, "Up", up);
        wait_eq(|| cluster.node(node).has_taint(KEY), is_held);
    }
}

#[test]
fn it_runs_confined_and_enforces_through_a_rolling_update_and_the_loss_of_its_node() {
    let (cluster, mut machines) = RealCluster::start();
    cluster.kubectl("create namespace nrr-system").ok();
    cluster.kubectl("label namespace nrr-system pod-security.kubernetes.io/enforce=restricted").ok();
    cluster.deploy("");
    let managers = Vec::from_iter(machines.iter().flat_map(|machine| machine.processes("manager")));
    assert_eq!(managers.len(), 2);
    for process in managers {
        let read = |name| fs::read_to_string(process.join(name)).unwrap();
        assert_has(&read("status"), &["Uid: 65532", "CapBnd: 0000000000000000", "NoNewPrivs: 1", "Seccomp: 2"]);
        assert_has(&read("mountinfo"), &[" / ro,"]);
    }

    // The nodes under test have no kubelet, so that the real ones stay open to the strict replica.
    cluster.add_rule("r", json!({"nodeSelector": on_pool("b")}));
    for name in ["flapping", "held"] {
        cluster.add_node(
            node(name, "False").in_pool("b").with(json!({"metadata": {"labels": {"kubernetes.io/os": null}}})),
        );
    }
    cluster.wait_tainted(&["flapping", "held"]);
    let history = History::start(&cluster.api);
    std::thread::scope(|scope| {
        let update = scope.spawn(|| cluster.deploy(&format!("IMG={}", CONTROLLER_IMAGES[1])));
        while !update.is_finished() {
            see_enforced(&cluster, "flapping");
            std::thread::sleep(std::time::Duration::from_millis(200));
        }
    });
    assert_eq!(cluster.leader()["spec"]["containers"][0]["image"], CONTROLLER_IMAGES[1]);
    see_enforced(&cluster, "flapping");

    let lost = cluster.leader()["spec"]["nodeName"].clone();
    machines.retain(|machine| machine.name != lost);
    see_enforced(&cluster, "flapping");
    assert_eq!(cluster.leader()["spec"]["nodeName"], machines[0].name);
    assert_eq!(history.taints_of("held"), [true]);
}

#[test]
fn a_no_execute_rule_evicts_a_pod_from_a_fleet_that_it_holds_whole_and_undeploy_leaves_nothing() {
    let (cluster, _machines) = RealCluster::start();
    cluster.deploy("");
    NODE_NAMES.iter().for_each(|name| drop(cluster.set(name, "Up", "True")));
    cluster.add_rule("r", json!({"taint": {"effect": "NoExecute"}}));
    cluster.add_rule("once", json!({"enforcementMode": "bootstrap-only", "taint": {"key": "readiness.k8s.io/once"}}));
    cluster.api.create(PODS, &json!({"metadata": {"name": "work"}, "spec": busybox(&["sleep", "infinity"])}));
    let work = format!("{PODS}/work");
    wait_eq(|| cluster.api.get(&work)["status"]["phase"].clone(), "Running");
    wait_eq(|| NODE_NAMES.map(|name| cluster.node(name).annotated(MARKER).len()), [1, 1]);

    NODE_NAMES.iter().for_each(|name| drop(cluster.set(name, "Up", "False")));
    cluster.wait_tainted(&NODE_NAMES);
    wait_eq(|| cluster.api.fetch(&work).code, 404);
    let phases = || Vec::from_iter(cluster.replicas(NAMESPACE).iter().map(|pod| pod["status"]["phase"].clone()));
    wait_eq(phases, ["Running", "Pending"]);

    cluster.make("undeploy").ok();
    for node in cluster.api.list(NODES) {
        assert_eq!((node.taint_keys(), node.annotated("readiness.k8s.io/")), (vec![], vec![]));
    }
    wait_eq(|| cluster.api.fetch("/api/v1/namespaces/nrr-system").code, 404);
}

#[test]
fn the_chart_runs_on_the_hosts_network_with_no_automounted_token_or_certificate_and_uninstalls_from_a_held_fleet() {
    let (cluster, _machines) = RealCluster::start();
    let values = "image.tag=1,hostNetwork=true,serviceAccount.automountServiceAccountToken=false,metrics.secure=true";
    cluster
        .helm(&format!("install gate config/chart -n gates --create-namespace --wait --timeout=90s --set={values}"))
        .ok();
    let item = rule("r", json!({}))["spec"].clone().with(json!({"name": "r"}));
    cluster
        .helm(&format!("upgrade gate config/chart -n gates --reuse-values --set-json=nodeReadinessRules=[{item}]"))
        .ok();
    cluster.wait_tainted(&NODE_NAMES);
    let reader = cluster.token_with(&["gate-node-readiness-controller-metrics-reader"]);
    for pod in cluster.replicas("gates") {
        let metrics = Api::new(&format!("https://{}:8443", pod["status"]["hostIP"].text()), None, Some(&reader));
        assert_has(&metrics.fetch("/metrics").text, &["node_readiness_build_info"]);
    }

    wait_eq(|| cluster.api.list(EVALUATIONS).len(), NODE_NAMES.len());
    cluster.add_rule("from-a-file", json!({"taint": {"key": "readiness.k8s.io/other"}}));
    let refusal = cluster.helm("uninstall gate -n gates --timeout=90s").failure();
    assert_has(&refusal, &["Nothing has been deleted", "kubectl delete nodereadinessrules from-a-file"]);
    assert_eq!(cluster.tainted().len(), NODE_NAMES.len());
    cluster.kubectl("delete nodereadinessrules from-a-file").ok();
    cluster.helm("uninstall gate -n gates --timeout=90s").ok();
    assert_eq!([cluster.tainted().len(), cluster.api.list(RULES).len(), cluster.api.list(EVALUATIONS).len()], [0; 3]);
}
