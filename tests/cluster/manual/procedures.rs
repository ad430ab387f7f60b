//! The procedures for a cluster that has the controller. The tests play the kubelets and the agents in between.

use super::*;
use crate::{
    daemon_sets::pod_of,
    kinds::{CSI_NODES, csi_node},
};

const CNI_KEY: &str = "readiness.k8s.io/cni";
const CNI_CONDITION: &str = "example.com/CNIReady";
const GPU_KEY: &str = "readiness.k8s.io/gpu-driver";

fn start_pod(cluster: &Cluster, agent: &Value, node: &str) {
    let pods = format!("/api/v1/namespaces/{}/pods", agent["metadata"]["namespace"].text());
    cluster.api.create(&pods, &pod_of(agent, node));
    cluster
        .api
        .patch(&format!("{pods}/{node}/status"), &json!({"status": {"conditions": [condition("Ready", "True")]}}));
}

fn add_gpu_node(cluster: &Cluster, name: &str) {
    let labels = json!({"pool": "gpu", "nvidia.com/gpu.present": "true"});
    cluster.add_node(node(name, "").with(json!({"metadata": {"labels": labels}})));
}

fn set_gpus(cluster: &Cluster, name: &str, healthy: &str) {
    cluster.patch_node_status(
        name,
        json!({"allocatable": {"nvidia.com/gpu": healthy}, "capacity": {"nvidia.com/gpu": "8"}}),
    );
}

/// What `make sandbox` starts with.
fn hold_a_worker(cluster: &Cluster) {
    cluster.kubectl("apply -f config/samples/cni-bootstrap.yaml").ok();
    cluster.add_node(node("worker-1", ""));
    cluster.wait_status("cni", json!({"summary": {"held": 1}}));
}

#[test]
fn several_gates_on_one_pool() {
    let cluster = Cluster::new();
    let (mut guide, _controller) =
        (Guide::sections(&cluster, "tolerations", &["Several gates on one pool"]), cluster.controller());
    let agents = [
        add_agent(&cluster, ("kube-system", "cilium"), "readiness.k8s.io/cilium"),
        add_agent(&cluster, ("gpu-operator", "nvidia-driver"), ""),
    ];
    let start_agents = |name| {
        agents.iter().for_each(|agent| start_pod(&cluster, agent, name));
        set_gpus(&cluster, name, "8");
    };
    add_gpu_node(&cluster, "old");
    start_agents("old");
    assert_has(&guide.run_next(), &["kube-system/cilium, awaited by cilium"]);
    guide.run_next();
    assert_has(&guide.run_next(), &["gpu-driver configured"]);

    add_gpu_node(&cluster, "new");
    wait_eq(|| cluster.node("new").taint_keys().len(), 2);
    start_agents("new");
    assert_has(&guide.run_next(), &["2 nodes ready", "Rule gpu-driver"]);
}

#[test]
fn a_driver_upgrade() {
    let cluster = Cluster::new();
    let (mut guide, _controller) = (Guide::sections(&cluster, "tasks", &["Upgrade a driver"]), cluster.controller());
    let driver = add_agent(&cluster, ("gpu-operator", "nvidia-driver"), GPU_KEY);
    add_gpu_node(&cluster, "n");
    start_pod(&cluster, &driver, "n");
    set_gpus(&cluster, "n", "8");
    cluster.kubectl("apply -f config/samples/gpu-driver.yaml").ok();
    let before = cluster.rule("gpu-driver")["spec"].clone();
    guide.run_next();
    guide.run_next();

    set_gpus(&cluster, "n", "0");
    wait_eq(|| cluster.tainted_with(GPU_KEY), ["n"]);
    assert_has(&guide.run_next(), &["1 node held", "resource/nvidia.com/gpu"]);
    set_gpus(&cluster, "n", "8");
    guide.run_next();
    assert_eq!((cluster.tainted_with(GPU_KEY).len(), &cluster.rule("gpu-driver")["spec"]), (0, &before));
}

#[test]
fn a_bad_night() {
    let cluster = Cluster::new();
    let (mut guide, _controller) = (Guide::sections(&cluster, "runbook", &["Pods are Pending"]), cluster.controller());
    hold_a_worker(&cluster);
    cluster.add_node(node("worker-2", "").tainted(&[CNI_KEY]));
    cluster.kubectl("run web --image=web").ok();
    assert_has(&guide.run_next(), &["Readiness taints keep the pod Pending"]);
    assert_has(&guide.run_next(), &["worker-1 is held by 1 rule"]);
    guide.run_next();
    for still_held in [&["worker-2"][..], &[]] {
        guide.run_next();
        wait_eq(|| cluster.tainted_with(CNI_KEY), still_held);
    }
    assert_eq!(cluster.kubectl("readiness wait cni --timeout 0").code, 3);
    ["worker-1", "worker-2"].iter().for_each(|name| drop(cluster.set(name, CNI_CONDITION, "True")));
    assert_has(&guide.run_next(), &["2 nodes ready", "is not bypassed"]);
}

#[test]
fn rolling_out_a_rule() {
    let cluster = Cluster::new();
    let (mut guide, _controller) = (Guide::sections(&cluster, "runbook", &["Roll out a rule"]), cluster.controller());
    cluster.add_node(node("new", ""));
    assert_has(&guide.run_next(), &["No node reports example.com/SecurityAgentReady", "would add 1 taints"]);
    assert!(cluster.node("new").taint_keys().is_empty());
    guide.run_next();
    wait_eq(|| cluster.tainted_with("readiness.k8s.io/security-agent"), ["new"]);
    guide.run_next();
    assert_eq!(cluster.rule("security-agent")["spec"]["disruptionBudget"], "10%");
}

#[test]
fn renaming_a_rule() {
    let cluster = Cluster::new();
    let (mut guide, _controller) = (Guide::sections(&cluster, "tasks", &["Rename a rule"]), cluster.controller());
    hold_a_worker(&cluster);
    let history = History::start(&cluster.api);
    assert_has(&guide.run_next(), &["No node's taints would change", "conflicts with existing rule 'cni'"]);
    assert_has(&guide.run_next(), &["network holds 1 node"]);
    assert!(history.states().iter().all(|state| state.has_taint(CNI_KEY)));
}

#[test]
fn moving_from_a_vendors_controller() {
    let cluster = Cluster::new();
    let (mut guide, key) = (
        Guide::sections(&cluster, "tasks", &["Replace a vendor's untaint controller"]),
        "ebs.csi.aws.com/agent-not-ready",
    );
    let driver = add_agent(&cluster, ("kube-system", "ebs-csi-node"), key);
    guide.run_next();
    let _controller = run_as_deployed(&cluster, NAMESPACE, ACCOUNT);
    assert_has(&guide.run_next(), &["condition met", "No DaemonSet is kept off"]);

    let taints = json!({"spec": {"taints": [{"key": key, "effect": "NoExecute"}]}});
    let joined = cluster.add_node(node("worker-2", "").with(taints));
    cluster.wait_event("worker-2", "TaintAdopted");
    start_pod(&cluster, &driver, "worker-2");
    cluster.api.create(CSI_NODES, &csi_node(&joined, &["ebs.csi.aws.com"]));
    cluster.wait_event("worker-2", "TaintRemoved");
    assert_has(&guide.run_next(), &["1 node ready", "TaintAdopted", "TaintRemoved"]);
}
