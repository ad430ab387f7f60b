//! The recipes, with stand-ins for what each vendor's software puts in the cluster.

use super::*;

#[test]
fn each_sample_holds_a_joining_node_from_its_registration_until_its_agent_is_up() {
    let cluster = Cluster::new();
    let samples = ["gpu-driver", "ebs-csi", "cilium", "istio-cni", "node-problem-detector"];
    let files = samples.map(|name| format!("-f config/samples/{name}.yaml")).join(" ");
    let planned = cluster.kubectl(&format!("readiness plan {files}")).ok();
    assert!(!planned.contains("Set holdAfter"), "{planned}");
    cluster.kubectl(&format!("apply {files}")).ok();
    crate::join_gate::enable(&cluster);
    let stored = cluster.add_node(labelled("n", json!({"nvidia.com/gpu.present": "true"})));
    assert_eq!(stored.taint_keys().len(), samples.len() - 1, "a node that the detector has not reported on passes");

    cluster.edit_rule("node-problems", json!({"releaseAfter": "0s"}));
    cluster.set("n", "KernelDeadlock", "True");
    let controller = cluster.controller();
    let start = |namespace: &str, name: &str, labels: Value| {
        start_pod(
            &cluster,
            &add_daemon_set_in(&cluster, namespace, name, labels, json!([{"operator": "Exists"}])),
            "n",
        );
    };
    let opens = |gate: &str, step: &dyn Fn()| {
        let key = format!("readiness.k8s.io/{gate}");
        controller.wait_until_done();
        assert!(cluster.node("n").has_taint(&key), "{key}");
        step();
        wait_eq(|| cluster.node("n").has_taint(&key), false);
    };
    start("gpu-operator", "nvidia-gpu-driver-ubuntu-7d9f", json!({"app.kubernetes.io/component": "nvidia-driver"}));
    let gpus = |count: &str| json!({"allocatable": {"nvidia.com/gpu": count}, "capacity": {"nvidia.com/gpu": "8"}});
    cluster.patch_node_status("n", gpus("5"));
    opens("gpu-driver", &|| drop(cluster.patch_node_status("n", gpus("8"))));
    cluster.api.create(CSI_NODES, &csi_node(&stored, &["ebs.csi.aws.com"]));
    opens("ebs-csi", &|| start("kube-system", "ebs-csi-node", json!({})));
    opens("cilium", &|| start("kube-system", "cilium", json!({})));
    opens("istio-cni", &|| start("istio-system", "istio-cni-node", json!({})));
    opens("node-problem", &|| drop(cluster.set("n", "KernelDeadlock", "False")));

    // This is what the GPU Operator does to a node that has lost its last GPU.
    cluster.edit_rule("gpu-driver", json!({"holdAfter": "0s"}));
    cluster.patch_node_status("n", gpus("0"));
    cluster.patch_node("n", json!({"metadata": {"labels": {"nvidia.com/gpu.present": "false"}}}));
    for kind in ["auto", "fargate", "hybrid"] {
        cluster.add_node(labelled(kind, json!({"eks.amazonaws.com/compute-type": kind})));
    }
    controller.wait_until_done();
    assert_eq!(cluster.tainted_with("readiness.k8s.io/gpu-driver"), ["n"]);
    assert_eq!(cluster.tainted_with("readiness.k8s.io/ebs-csi"), [""; 0]);
}

#[test]
fn the_samples_for_a_vendors_key_dra_a_mirror_pre_pulling_and_every_daemon_set_open_one_by_one() {
    let cluster = Cluster::new();
    let samples = ["vendor-taint", "dra-gpu", "registry-mirror", "pre-pull", "every-daemonset"];
    cluster.kubectl(&format!("apply {}", samples.map(|name| format!("-f config/samples/{name}.yaml")).join(" "))).ok();
    crate::join_gate::enable(&cluster);
    let vendors = "ebs.csi.aws.com/agent-not-ready";
    let brought = json!({"spec": {"taints": [{"key": vendors, "effect": "NoExecute"}]}});
    let stored = cluster.add_node(node("n", "").in_pool("dra-gpu").with(brought));
    assert_eq!((stored.taint_keys().len(), stored.annotated(RECORD).len()), (5, 4));

    let add =
        |namespace, name| add_daemon_set_in(&cluster, namespace, name, json!({}), json!([{"operator": "Exists"}]));
    let [driver, mirror, _] =
        [("kube-system", "ebs-csi-node"), ("spegel", "spegel"), ("default", "experiment")].map(|(a, b)| add(a, b));
    let pre_pull = cluster.api.get(&format!("{}/pre-pull", DAEMON_SETS.replace("default", "kube-system")));
    let controller = cluster.controller_at(&cluster.api.url, &[&format!("--extra-taint-keys={vendors}")]);
    cluster.api.create(CSI_NODES, &csi_node(&stored, &["ebs.csi.aws.com"]));
    let opens = |keys: &[&str], step: &dyn Fn()| {
        controller.wait_until_done();
        let left = || keys.iter().filter(|key| cluster.node("n").has_taint(key)).count();
        assert_eq!(left(), keys.len(), "{keys:?}");
        step();
        wait_eq(left, 0);
    };
    opens(&["readiness.k8s.io/dra-gpu"], &|| drop(devices::add_slice(&cluster, "s", "n", 8, json!({}))));
    opens(&[vendors], &|| drop(start_pod(&cluster, &driver, "n")));
    opens(&["readiness.k8s.io/registry-mirror"], &|| drop(start_pod(&cluster, &mirror, "n")));
    opens(&["readiness.k8s.io/pre-pull", "readiness.k8s.io/daemonsets"], &|| drop(start_pod(&cluster, &pre_pull, "n")));
}

#[test]
fn the_pair_for_cluster_autoscaler_gets_no_warning_and_keeps_the_hold_when_the_start_up_taint_has_gone() {
    let (cluster, file) = (Cluster::new(), "config/samples/cluster-autoscaler.yaml");
    let [starting, lasting] = <[Value; 2]>::try_from(objects_in(file)).unwrap();
    assert!(!plan(&cluster, &[starting.clone(), lasting.clone()]).contains("Autoscaler"));
    assert_has(&plan(&cluster, std::slice::from_ref(&lasting)), &["Pair the rule with a bootstrap-only one"]);
    let patient = starting.clone().with(json!({"spec": {"holdTimeout": "20m"}}));
    assert_has(&plan(&cluster, &[patient]), &["stops scaling the whole cluster"]);

    cluster.kubectl(&format!("apply -f {file}")).ok();
    let _controller = cluster.controller();
    cluster.add_node(node("n", "").in_pool("autoscaled"));
    let taints = || cluster.node("n")["spec"]["taints"].each("key");
    wait_eq(|| taints().len(), 2);
    cluster.edit_rule(starting.name(), json!({"holdTimeout": "1s"}));
    wait_eq(taints, [lasting["spec"]["taint"]["key"].text()]);
    cluster.set("n", "example.com/AgentReady", "True");
    wait_eq(|| taints().len(), 0);
}
