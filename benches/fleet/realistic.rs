//! Nodes and pods of the size that real ones have.

use crate::support::*;

pub fn name(index: usize) -> String {
    format!("ip-10-{index:05}.region-1.compute.internal")
}

pub fn numbered(index: usize) -> Value {
    node(&name(index))
}

/// A node of about 10 KB as served. It has 20 labels, 30 images, the kubelet's conditions, and `Up`.
pub fn node(name: &str) -> Value {
    let id = format!("{:032x}", fastrand::u128(..));
    let mut labels =
        json!({"pool": "a", "kubernetes.io/os": "linux", "kubernetes.io/hostname": name, "example.com/instance": id});
    for n in 0..16 {
        labels[format!("topology.example.com/dimension-{n}")] = json!(format!("value-{}", fastrand::u8(..8)));
    }
    let image = |n: usize| {
        let repository = format!("images.example.com/platform-team/workload-{n}");
        json!({"names": [format!("{repository}@sha256:{id}{id}"), format!("{repository}:v1.{n}.0")], "sizeBytes": 123_456_789 + n})
    };
    let types = [
        ("MemoryPressure", "False"),
        ("DiskPressure", "False"),
        ("PIDPressure", "False"),
        ("Ready", "True"),
        ("Up", "False"),
    ];
    let words = json!({"reason": "KubeletHasNoComplaint", "message": "the kubelet is posting this status"});
    let room =
        json!({"cpu": "16", "memory": "64Gi", "pods": "110", "ephemeral-storage": "100Gi", "hugepages-2Mi": "0"});
    let annotations = json!({
        "csi.volume.kubernetes.io/nodeid": json!({"disk.csi.example.com": id}).to_string(),
        "node.alpha.kubernetes.io/ttl": "0",
        "volumes.kubernetes.io/controller-managed-attach-detach": "true",
    });
    json!({
        "metadata": {"name": name, "labels": labels, "annotations": annotations},
        "spec": {"providerID": format!("example:///region-1/{id}")},
        "status": {
            "conditions": types.map(|(type_, status)| condition(type_, status).with(words.clone())),
            "images": Value::from_iter((0..30).map(image)),
            "capacity": room,
            "allocatable": room,
            "addresses": [{"type": "InternalIP", "address": "10.0.0.1"}, {"type": "Hostname", "address": name}],
            "nodeInfo": {
                "machineID": id, "systemUUID": id, "bootID": id, "kernelVersion": "6.1.0", "osImage": "Linux",
                "containerRuntimeVersion": "containerd://2.0.0", "kubeletVersion": "v1.34.3", "operatingSystem": "linux",
                "architecture": "amd64",
            },
        },
    })
}

pub fn daemon_set(name: &str) -> Value {
    let settings = Value::from_iter(
        (0..40).map(|n| json!({"name": format!("AGENT_SETTING_{n}"), "value": "a value of some length"})),
    );
    let pod = json!({"containers": [{"name": "agent", "image": "agent", "env": settings}], "tolerations": [{"operator": "Exists"}]});
    let template = json!({"metadata": {"labels": {"app": name}}, "spec": pod});
    json!({"metadata": {"name": name, "labels": {"app": name}}, "spec": {"selector": {"matchLabels": {"app": name}}, "template": template}})
}

pub const GPU_DRIVER: &str = "gpu.example.com";

/// The node's one ResourceSlice, with eight devices that each have ten attributes.
pub fn slice(node: &str) -> Value {
    let attribute = |n| (format!("attribute{n}"), json!({"string": format!("{:032x}", fastrand::u128(..))}));
    let device = |n| {
        let attributes = Value::from_iter((0..10).map(attribute));
        json!({"name": format!("gpu-{n}"), "attributes": attributes, "capacity": {"memory": {"value": "80Gi"}}})
    };
    let (pool, devices) =
        (json!({"name": node, "generation": 1, "resourceSliceCount": 1}), Value::from_iter((0..8).map(device)));
    json!({
        "metadata": {"generateName": format!("{node}-{GPU_DRIVER}-")},
        "spec": {"driver": GPU_DRIVER, "nodeName": node, "pool": pool, "devices": devices},
    })
}
