//! Where the real scheduler puts the replicas.

use super::*;
use crate::daemon_sets::PODS;

fn add_dead_node(cluster: &Cluster, name: &str) {
    let taints =
        ["NoSchedule", "NoExecute"].map(|effect| json!({"key": "node.kubernetes.io/unreachable", "effect": effect}));
    cluster.add_node(node(name, "").with(json!({"spec": {"taints": taints}})));
}

fn add_small_node(cluster: &Cluster, name: &str, taints: &[&str]) {
    // The scheduler prefers the larger nodes, so this one is chosen only for a reason.
    cluster.add_node(node(name, "").tainted(taints).with(json!({"status": {"allocatable": {"memory": "1Gi"}}})));
}

/// The node of each replica, the tolerant one first. It is empty for one that waits.
fn placed(cluster: &Cluster, namespace: &str) -> Vec<String> {
    cluster.replicas(namespace).iter().map(|pod| pod["spec"]["nodeName"].text().to_owned()).collect()
}

#[test]
fn one_replica_is_on_the_healthy_node_among_dead_and_cordoned_ones() {
    let cluster = Cluster::bare();
    let _components = (cluster.scheduler(), cluster.controller_manager("deployment,replicaset"));
    add_dead_node(&cluster, "dead-1");
    add_dead_node(&cluster, "dead-2");
    cluster.add_node(node("cordoned", "").with(json!({"spec": {"unschedulable": true}})));
    add_small_node(&cluster, "healthy", &[]);
    cluster.make("deploy IMG=ours").ok();
    // `--reuse-values` brings this toleration along from the first release.
    let values = r#"--set=replicaCount=3 --set-json=tolerations=[{"operator":"Exists"}]"#;
    cluster.helm(&format!("install gate config/chart -n gates --create-namespace --skip-crds {values}")).ok();
    wait_eq(|| placed(&cluster, NAMESPACE).into_iter().skip(1).collect::<Vec<_>>(), ["healthy"]);
    wait_eq(|| placed(&cluster, "gates").into_iter().skip(1).collect::<Vec<_>>(), ["healthy"; 2]);
}

#[test]
fn in_a_fully_held_fleet_a_replica_runs_and_does_not_go_back_to_a_dead_node() {
    let cluster = Cluster::bare();
    let _components = (cluster.scheduler(), cluster.controller_manager("deployment,replicaset"));
    add_dead_node(&cluster, "dead");
    cluster.make("deploy IMG=ours").ok();
    let own_toleration = r#"--set-json=tolerations=[{"key":"dedicated","operator":"Exists"}]"#;
    cluster.helm(&format!("install gate config/chart -n gates --create-namespace --skip-crds {own_toleration}")).ok();
    let everywhere = || [NAMESPACE, "gates"].map(|namespace| placed(&cluster, namespace));
    wait_eq(everywhere, [["dead", ""]; 2]);

    add_small_node(&cluster, "held", &[KEY]);
    // A pod that fits nowhere is told how many nodes the scheduler knows.
    let pod = json!({"metadata": {"generateName": "p"}, "spec": {"containers": [{"name": "c", "image": "i"}]}});
    wait_until("the scheduler to know both nodes", || {
        cluster.api.create(PODS, &pod);
        cluster.api.list(PODS).iter().any(|pod| pod.condition("PodScheduled")["message"].text().starts_with("0/2"))
    });
    // This is the eviction that comes after two minutes. With no kubelet, the pod stays Terminating.
    for namespace in [NAMESPACE, "gates"] {
        let tolerant = cluster.replicas(namespace).remove(0);
        cluster.api.delete(&format!("/api/v1/namespaces/{namespace}/pods/{}", tolerant.name())).ok();
    }
    wait_eq(everywhere, [["held", ""]; 2]);

    add_small_node(&cluster, "dedicated", &["dedicated"]);
    wait_eq(|| placed(&cluster, "gates"), ["held", "dedicated"]);
}
