//! Reboots while no controller was running.

use super::*;

#[test]
fn a_late_reboot_holds_only_a_node_that_is_not_over_it_and_only_within_the_guard_rails() {
    let cluster = Cluster::new();
    let mut controller = cluster.controller();
    let uid = cluster.add_rule(
        "r",
        rejoining(json!({"enforcementMode": "bootstrap-only", "disruptionBudget": 2, "holdAfter": "1h"})),
    );
    let names = ["dated-before", "failing", "silent", "working"];
    for name in names {
        cluster.add_node(machine(name));
        wait_for_boot(&cluster, name, &uid, "first");
    }
    controller.kill();
    for name in names {
        reboot(&cluster, name, "second");
    }
    for (name, status, seconds_ago) in
        [("dated-before", "True", 900), ("failing", "False", 60), ("working", "True", 60)]
    {
        cluster.report(name, dated("Ready", "True", 600));
        cluster.report(name, dated("Up", status, seconds_ago));
    }
    assert_has(&cluster.kubectl("readiness explain silent").ok(), &["has rebooted, and the controller has yet to act"]);

    let (history, controller) = (History::start(&cluster.api), cluster.controller());
    names.iter().for_each(|name| wait_for_boot(&cluster, name, &uid, "second"));
    assert_has(cluster.wait_event("silent", "NodeRejoined")["note"].text(), &["found late"]);
    controller.wait_until_done();
    assert!(cluster.tainted().is_empty());
    cluster.edit_rule("r", json!({"holdAfter": null}));
    cluster.wait_status("r", json!({"summary": {"held": 2, "deferred": 1}}));
    assert_eq!(cluster.tainted(), ["dated-before", "failing"]);
    cluster.set("failing", "Up", "True");
    cluster.wait_tainted(&["dated-before", "silent"]);
    assert_eq!((history.taints_of("working"), cluster.node("working").annotated(MARKER).len()), (vec![false], 1));
    assert!(cluster.reasons("working").is_empty());
}

#[test]
fn a_node_that_has_only_just_turned_ready_again_is_held_as_a_joining_one() {
    let cluster = Cluster::new();
    let mut controller = cluster.controller();
    let uid = cluster.add_rule("r", json!({"rejoinOn": ["Reboot"], "joinWindow": "10s", "disruptionBudget": 0}));
    let nodes = ["recent", "undated"].map(|name| cluster.add_node(machine(name)));
    nodes.iter().for_each(|node| wait_for_boot(&cluster, node.name(), &uid, "first"));
    controller.kill();
    wait_until_older(&nodes[1], 10);
    nodes.iter().for_each(|node| drop(reboot(&cluster, node.name(), "second")));
    cluster.set("recent", "Ready", "True");
    let _controller = cluster.controller();
    cluster.wait_status("r", json!({"summary": {"held": 1, "deferred": 1}}));
    assert_eq!(cluster.node("recent").record(&uid).unwrap()["began"], "joining");
}
