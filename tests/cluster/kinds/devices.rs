use super::*;
use crate::machines::{machine, reboot, rejoining, wait_for_boot, wait_until_older};

const SLICES: &str = "/apis/resource.k8s.io/v1/resourceslices";
pub const DRIVER: &str = "gpu.nvidia.com";

fn needs_gpus(count: usize) -> Value {
    needing(json!({"devices": [{"driver": DRIVER, "atLeast": count}]}))
}

/// Adds a slice that is the node's whole pool and has no owner, unless `changes` say otherwise.
pub fn add_slice(cluster: &Cluster, name: &str, node: &str, devices: usize, changes: Value) -> Value {
    let devices = Value::from_iter(
        (0..devices).map(|n| json!({"name": format!("{name}-{n}"), "attributes": {"type": {"string": "gpu"}}})),
    );
    let pool = json!({"name": node, "generation": 1, "resourceSliceCount": 1});
    let spec = json!({"driver": DRIVER, "nodeName": node, "pool": pool, "devices": devices});
    cluster.api.create(SLICES, &json!({"metadata": {"name": name}, "spec": spec}).with(changes))
}

fn in_pool(pool: Value) -> Value {
    json!({"spec": {"pool": pool}})
}

fn owned_by(node: &Value) -> Value {
    json!({"metadata": {"ownerReferences": [{"apiVersion": "v1", "kind": "Node", "name": node.name(), "uid": node.uid()}]}})
}

fn installed_with(flag: &str) -> Cluster {
    let cluster = Cluster::bare_with(ServerSetup { flags: vec![flag.to_owned()], ..ServerSetup::default() });
    cluster.install_crd("crds");
    cluster.kubectl("apply -k config/default").ok();
    cluster
}

#[test]
fn only_the_highest_generation_of_a_complete_pool_counts() {
    let cluster = Cluster::new();
    let _controller = cluster.controller();
    let blocked_by = |found| wait_blockers(&cluster, &format!("1 node held: 1 on devices/{DRIVER} ({found})"));
    cluster.add_node(node("n", ""));
    add_slice(&cluster, "other-driver", "n", 8, json!({"spec": {"driver": "nic.example.com"}}));
    add_slice(&cluster, "other-node", "m", 8, json!({}));
    let misspelt = rule("r", needing(json!({"devices": [{"driver": "gpu.nvida.com"}]})));
    assert_has(&plan(&cluster, &[misspelt]), &["No node has devices of the driver gpu.nvida.com", "is gpu.nvidia.com"]);
    cluster.add_rule("r", needs_gpus(8));
    blocked_by("no ResourceSlice");
    assert_has(&explain(&cluster, "n"), &["The node has 0 devices, and needs at least 8", "Check that the DRA driver"]);

    let two = |generation| in_pool(json!({"generation": generation, "resourceSliceCount": 2}));
    add_slice(&cluster, "a", "n", 8, two(1));
    blocked_by("pool not complete");
    add_slice(&cluster, "b", "n", 0, two(1));
    cluster.wait_tainted(&[]);
    add_slice(&cluster, "c", "n", 4, two(2));
    blocked_by("pool not complete");
    add_slice(&cluster, "d", "n", 3, two(2));
    blocked_by("too few devices");
    add_slice(&cluster, "e", "n", 1, in_pool(json!({"name": "second"})));
    cluster.wait_tainted(&[]);

    // A pool can reach over several nodes, and then each node's share waits for the others.
    cluster.api.delete(&format!("{SLICES}/e")).ok();
    let shared = in_pool(json!({"name": "rack", "resourceSliceCount": 2}));
    add_slice(&cluster, "f", "n", 1, shared.clone());
    blocked_by("pool not complete");
    add_slice(&cluster, "g", "m", 8, shared);
    cluster.wait_tainted(&[]);
}

#[test]
fn a_tainted_device_and_an_earlier_nodes_slice_do_not_count() {
    let cluster = installed_with("--feature-gates=DRADeviceTaints=true");
    let _controller = cluster.controller();
    let first = cluster.add_node(node("n", ""));
    add_slice(&cluster, "old", "n", 3, owned_by(&first).with(in_pool(json!({"generation": 9}))));
    cluster.add_rule("r", needs_gpus(1).with(json!({"devices": [{"driver": DRIVER}]})));
    cluster.wait_status("r", json!({"summary": {"passing": 1}}));

    cluster.api.delete(&node_path("n")).ok();
    let second = cluster.add_node(node("n", ""));
    wait_blockers(&cluster, &format!("1 node held: 1 on devices/{DRIVER} (no ResourceSlice)"));
    let tainted = ["NoSchedule", "NoExecute"]
        .map(|effect| json!({"name": effect.to_lowercase(), "taints": [{"key": "example.com/hot", "effect": effect}]}));
    add_slice(&cluster, "new", "n", 0, owned_by(&second).with(json!({"spec": {"devices": tainted}})));
    wait_blockers(&cluster, &format!("1 node held: 1 on devices/{DRIVER} (too few devices)"));
    assert_has(&explain(&cluster, "n"), &["has 0 devices, not counting 2 with a taint"]);
    cluster.api.patch(&format!("{SLICES}/new"), &json!({"spec": {"devices": [tainted[0], {"name": "cool"}]}}));
    cluster.wait_tainted(&[]);
}

#[test]
fn a_kubelet_that_restarts_costs_no_taint_by_default_and_after_a_reboot_new_slices_count_at_once() {
    let cluster = Cluster::new();
    let controller = cluster.controller();
    cluster.add_node(machine("n"));
    add_slice(&cluster, "first", "n", 8, json!({}));
    let mut changes = rejoining(needs_gpus(8));
    changes["holdAfter"] = Value::Null;
    let (uid, history) = (cluster.add_rule("r", changes), History::start(&cluster.api));
    wait_for_boot(&cluster, "n", &uid, "first");
    cluster.api.delete(SLICES).ok();
    cluster.wait_status("r", json!({"summary": {"passing": 0}}));
    assert_has(&explain(&cluster, "n"), &["tainted once it has failed for 1m30s"]);
    wait_until_older(&add_slice(&cluster, "second", "n", 8, json!({})), 1);
    cluster.wait_status("r", json!({"summary": {"passing": 1}}));
    controller.wait_until_done();
    assert_eq!(history.taints_of("n"), [false]);

    // While the node is not Ready, no wait can end the hold.
    cluster.set("n", "Ready", "False");
    reboot(&cluster, "n", "second");
    wait_blockers(&cluster, &format!("1 node held: 1 on devices/{DRIVER} (reported before the boot)"));
    cluster.api.delete(SLICES).ok();
    add_slice(&cluster, "third", "n", 8, json!({}));
    cluster.wait_tainted(&[]);
}

#[test]
fn only_the_devices_with_the_attributes_count_so_that_partitions_do_not_stand_in_for_a_gpu() {
    let cluster = Cluster::new();
    let _controller = cluster.controller();
    cluster.add_node(node("n", ""));
    let device = |name: String, attributes: &Value| json!({"name": name, "attributes": attributes});
    let whole = json!({"type": {"string": "gpu"}, "gpu.nvidia.com/cores": {"int": 80}, "fast": {"bool": true}, "firmware": {"version": "1.2.3"}});
    let with_gpus = |count| {
        let gpus = (0..count).map(|n| device(format!("gpu-{n}"), &whole));
        let partitions = (0..3).map(|n| device(format!("mig-{n}"), &json!({"type": {"string": "mig"}})));
        json!({"spec": {"devices": Value::from_iter(gpus.chain(partitions).chain([json!({"name": "bare"})]))}})
    };
    add_slice(&cluster, "slice", "n", 0, with_gpus(7));
    let wanting = |attributes: Value| json!({"devices": [{"driver": DRIVER, "atLeast": 8, "attributes": attributes}]});
    cluster.add_rule("r", needing(wanting(json!({"type": "gpu"}))));
    wait_blockers(&cluster, &format!("1 node held: 1 on devices/{DRIVER} (too few devices)"));
    assert_has(&explain(&cluster, "n"), &["The node has 7 devices with type=gpu, and needs at least 8"]);
    cluster.api.patch(&format!("{SLICES}/slice"), &with_gpus(8));
    cluster.wait_tainted(&[]);

    // The driver's own domain may be written or left out, in the rule and in the slice.
    let mut all = json!({"gpu.nvidia.com/type": "gpu", "cores": "80", "fast": "true", "firmware": "1.2.4"});
    cluster.edit_rule("r", wanting(all.clone()));
    cluster.wait_tainted(&["n"]);
    all["firmware"] = json!("1.2.3");
    cluster.edit_rule("r", wanting(all));
    cluster.wait_tainted(&[]);
}

#[test]
fn without_the_api_the_rule_says_so_and_holds_only_joining_nodes() {
    let cluster = match minor_version() {
        ..34 => Cluster::new(),
        _ => installed_with("--runtime-config=resource.k8s.io/v1=false"),
    };
    let _controller = cluster.controller();
    cluster.add_node(node("serving", ""));
    cluster.add_node(node("joining", "").in_pool("new"));
    let words = ["ResourceSlices cannot be read", "does not serve resource.k8s.io/v1", "Kubernetes 1.34"];
    assert_has(&plan(&cluster, &[rule("r", needs_gpus(1))]), &words);
    cluster.add_rule("r", needs_gpus(1));
    cluster.add_rule("new", needs_gpus(1).with(json!({"joinWindow": "1h", "nodeSelector": on_pool("new")})));
    assert_has(&cluster.wait_ready("r", "False", "ResourceSliceUnreadable"), &words);
    cluster.wait_tainted(&["joining"]);
    cluster.edit_rule("r", json!({"devices": null, "resources": [{"name": "nvidia.com/gpu"}]}));
    cluster.wait_tainted(&["joining", "serving"]);
    assert_has(&explain(&cluster, "serving"), &["Check that whatever advertises nvidia.com/gpu"]);
}

#[test]
fn slices_are_watched_only_for_devices_and_the_plugin_points_to_them_where_a_resource_is_not_advertised() {
    let cluster = Cluster::new();
    let (proxy, is_about_them) = (Proxy::to(&cluster), |call: &Call| call.path == SLICES);
    let controller = cluster.controller_at(&proxy.url, &[]);
    ["dra", "plain"].iter().for_each(|name| drop(cluster.add_node(node(name, ""))));
    add_slice(&cluster, "s", "dra", 8, json!({}));
    let needs_resource = needing(json!({"resources": [{"name": "nvidia.com/gpu"}]}));
    let hint = ["has ResourceSlices of gpu.nvidia.com", "spec.devices"];
    assert_has(&plan(&cluster, &[rule("r", needs_resource.clone())]), &["On 1 node (dra)", hint[0], hint[1]]);
    cluster.add_rule("r", needs_resource);
    cluster.wait_tainted(&["dra", "plain"]);
    assert_has(&explain(&cluster, "dra"), &hint);
    assert!(!explain(&cluster, "plain").contains("spec.devices"));
    assert!(proxy.calls(is_about_them).is_empty());

    cluster.edit_rule("r", json!({"resources": null, "devices": [{"driver": DRIVER}]}));
    cluster.wait_tainted(&["plain"]);
    cluster.delete_rule("r");
    assert_no_longer_followed(&proxy, &controller, is_about_them);
}

#[test]
fn with_all_healthy_each_node_needs_the_whole_of_its_own_capacity() {
    let cluster = Cluster::new();
    let _controller = cluster.controller();
    let gpus = |allocatable: &str, capacity: &str| json!({"allocatable": {"nvidia.com/gpu": allocatable}, "capacity": {"nvidia.com/gpu": capacity}});
    for (name, status) in [("large", gpus("5", "8")), ("none", gpus("0", "0")), ("small", gpus("4", "4000m"))] {
        cluster.add_node(node(name, "").with(json!({"status": status})));
    }
    cluster.add_rule("r", needing(json!({"resources": [{"name": "nvidia.com/gpu", "allHealthy": true}]})));
    cluster.wait_tainted(&["large", "none"]);
    assert_has(&explain(&cluster, "large"), &["allocatable differs from capacity", "The node has 5 of its 8"]);
    cluster.patch_node_status("large", gpus("8", "8"));
    cluster.patch_node_status("small", gpus("4", "5"));
    cluster.wait_tainted(&["none", "small"]);
    cluster.edit_rule("r", json!({"resources": [{"name": "nvidia.com/gpu", "allHealthy": false}]}));
    cluster.wait_tainted(&["none"]);
}
