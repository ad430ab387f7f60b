use super::*;

const DISK: &str = "disk.example.com";

fn needs_disk() -> Value {
    needing(json!({"csiDrivers": [{"name": DISK}]}))
}

#[test]
fn only_the_csi_node_that_this_node_owns_opens_the_gate() {
    let cluster = Cluster::new();
    let _controller = cluster.controller();
    let (first, path) = (cluster.add_node(node("n", "")), format!("{CSI_NODES}/n"));
    cluster.add_rule("r", needs_disk());
    wait_blockers(&cluster, "1 node held: 1 on csi/disk.example.com (no CSINode)");
    cluster.api.create(CSI_NODES, &csi_node(&first, &["other.example.com"]));
    wait_blockers(&cluster, "1 node held: 1 on csi/disk.example.com (driver not registered)");
    assert_has(&explain(&cluster, "n"), &["Check that the node plugin of disk.example.com runs here"]);
    cluster.api.patch(&path, &csi_node(&first, &["other.example.com", DISK]));
    cluster.wait_tainted(&[]);

    cluster.api.delete(&node_path("n")).ok();
    let second = cluster.add_node(node("n", ""));
    wait_blockers(&cluster, "1 node held: 1 on csi/disk.example.com (CSINode not owned by this Node)");
    cluster.api.patch(&path, &csi_node(&second, &[DISK]));
    cluster.wait_tainted(&[]);
    cluster.api.delete(&path).ok();
    cluster.wait_tainted(&["n"]);
}

#[test]
fn csi_nodes_are_watched_only_when_needed_and_while_unreadable_only_joining_nodes_are_held() {
    let cluster = Cluster::new();
    let (proxy, is_about_them) = (Proxy::to(&cluster), |call: &Call| call.path == CSI_NODES);
    let controller = cluster.controller_at(&proxy.url, &[]);
    cluster.add_node(node("serving", "True"));
    let joining = cluster.add_node(node("joining", "True").in_pool("new"));
    cluster.api.create(CSI_NODES, &csi_node(&joining, &[DISK]));
    cluster.add_rule("plain", json!({}));
    controller.wait_until_done();
    assert!(proxy.calls(is_about_them).is_empty());

    proxy.inject(Fault::Refuse(429), is_about_them);
    cluster.add_rule("r", needs_disk());
    cluster.add_rule("new", needs_disk().with(json!({"joinWindow": "1h", "nodeSelector": on_pool("new")})));
    assert_has(&cluster.wait_ready("r", "False", "CSINodeUnreadable"), &["CSINodes cannot be read"]);
    cluster.wait_tainted(&["joining"]);
    proxy.heal();
    cluster.wait_tainted(&["serving"]);

    ["r", "new"].iter().for_each(|name| cluster.delete_rule(name));
    assert_no_longer_followed(&proxy, &controller, is_about_them);
}
