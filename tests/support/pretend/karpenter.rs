//! Karpenter with one NodePool: it buys a machine for a pod that waits, and ends the machine of a Node that is deleted.

use super::*;

const NODE_POOLS: &str = "/apis/karpenter.sh/v1/nodepools";

pub fn install(cluster: &Cluster) {
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    let version = json!({"name": "v1", "served": true, "storage": true, "schema": schema});
    let names = json!({"kind": "NodePool", "plural": "nodepools"});
    let spec = json!({"group": "karpenter.sh", "scope": "Cluster", "names": names, "versions": [version]});
    let crd = json!({"metadata": {"name": "nodepools.karpenter.sh"}, "spec": spec});
    cluster.api.create("/apis/apiextensions.k8s.io/v1/customresourcedefinitions", &crd);
    let template = json!({"metadata": {"labels": {"pool": "gpu"}}, "spec": {"taints": [taint("nvidia.com/gpu")]}});
    let pool = json!({"apiVersion": "karpenter.sh/v1", "kind": "NodePool", "metadata": {"name": "gpu"}});
    let pool = pool.with(json!({"spec": {"template": template}}));
    wait_until("the NodePool", || cluster.api.send("POST", NODE_POOLS, JSON, &pool).is_ok());
}

/// `bought` counts the machines so far, which are named by their number.
pub fn act(api: &Api, seen: &Seen, bought: &mut u32) {
    let own =
        Vec::from_iter(seen.nodes.iter().filter(|node| node["metadata"]["labels"]["karpenter.sh/nodepool"] == "gpu"));
    for node in own.iter().filter(|node| is_being_deleted(node)) {
        api.send("PATCH", &node_path(node.name()), MERGE, &json!({"metadata": {"finalizers": null}}));
        seen.pods_on(node).for_each(|pod| remove_pod(api, pod));
    }
    let is_work = |pod: &&Value| pod["spec"]["nodeSelector"]["pool"] == "gpu";
    let waits = seen.pods.iter().filter(is_work).any(|pod| pod.condition("PodScheduled")["status"] == "False");
    // A node without work is room that is on its way.
    if waits && own.iter().all(|node| seen.pods_on(node).any(|pod| is_work(&pod))) {
        let pool = api.fetch(&format!("{NODE_POOLS}/gpu"));
        if pool.is_ok() {
            *bought += 1;
            api.send("POST", NODES, JSON, &node_from(&pool.ok()["spec"]["template"], &format!("gpu-{bought}")));
        }
    }
}

fn node_from(template: &Value, name: &str) -> Value {
    let taints = [&template["spec"]["taints"], &template["spec"]["startupTaints"]].map(Value::items).concat();
    let labels = template["metadata"]["labels"].clone().with(json!({"karpenter.sh/nodepool": "gpu"}));
    node(name, "").with(json!({
        "metadata": {"labels": labels, "finalizers": ["karpenter.sh/termination"]},
        "spec": {"taints": taints},
        // The sandbox's first rule asks every node for this.
        "status": {"conditions": [condition("Ready", "True"), condition("example.com/CNIReady", "True")]},
    }))
}
