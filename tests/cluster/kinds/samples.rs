//! The recipes, with stand-ins for what each vendor's software puts in the cluster.

use super::*;

#[test]
fn each_sample_holds_a_joining_node_from_its_registration_until_its_agent_is_up() {
    let cluster = Cluster::disposable();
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
        cluster.kubectl(&format!("create namespace {namespace}"));
        let wanted =
            daemon_set(json!([{"operator": "Exists"}])).with(json!({"metadata": {"name": name, "labels": labels}}));
        let made = cluster.api.create(&DAEMON_SETS.replace("default", namespace), &wanted);
        let pods = PODS.replace("default", namespace);
        cluster.api.create(&pods, &pod_of(&made, "n").with(json!({"metadata": {"name": name}})));
        cluster.api.patch(
            &format!("{pods}/{name}/status"),
            &json!({"status": {"conditions": [{"type": "Ready", "status": "True"}]}}),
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
    opens("gpu-driver", &|| {
        drop(
            cluster.api.patch(
                &format!("{}/status", node_path("n")),
                &json!({"status": {"allocatable": {"nvidia.com/gpu": "8"}}}),
            ),
        )
    });
    cluster.api.create(CSI_NODES, &csi_node(&stored, &["ebs.csi.aws.com"]));
    opens("ebs-csi", &|| start("kube-system", "ebs-csi-node", json!({})));
    opens("cilium", &|| start("kube-system", "cilium", json!({})));
    opens("istio-cni", &|| start("istio-system", "istio-cni-node", json!({})));
    opens("node-problem", &|| drop(cluster.set("n", "KernelDeadlock", "False")));

    // This is what the GPU Operator does to a node that has lost its last GPU.
    cluster.edit_rule("gpu-driver", json!({"holdAfter": "0s"}));
    cluster
        .api
        .patch(&format!("{}/status", node_path("n")), &json!({"status": {"allocatable": {"nvidia.com/gpu": "0"}}}));
    cluster.patch_node("n", json!({"metadata": {"labels": {"nvidia.com/gpu.present": "false"}}}));
    for kind in ["auto", "fargate", "hybrid"] {
        cluster.add_node(labelled(kind, json!({"eks.amazonaws.com/compute-type": kind})));
    }
    controller.wait_until_done();
    assert_eq!(cluster.tainted_with("readiness.k8s.io/gpu-driver"), ["n"]);
    assert_eq!(cluster.tainted_with("readiness.k8s.io/ebs-csi"), [""; 0]);
}
