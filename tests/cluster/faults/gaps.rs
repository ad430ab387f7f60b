//! After a gap, the controller looks afresh.

use super::*;

#[test]
fn a_deleted_rule_leaves_no_taint_that_a_lagging_watch_has_not_shown() {
    let cluster = Cluster::new();
    let proxy = Proxy::to(&cluster);
    let _controller = cluster.controller_at(&proxy.url, &[]);
    cluster.add_rule("r", json!({}));
    cluster.wait_ready("r", "True", "Enforcing");
    wait_until("the watch", || !proxy.calls(is_node_watch).is_empty());
    proxy.silence_watches();
    cluster.add_node(node("unseen", "False").tainted(&[KEY]));
    cluster.delete_rule("r");
    // The watch of rules is silent too, and opening it again is what brings the deletion to light.
    proxy.expire_watches_of(RULES);
    cluster.wait_until_gone("r");
    assert!(cluster.tainted().is_empty());
}

#[test]
fn a_flap_that_a_lagging_watch_hides_starts_release_after_again() {
    let cluster = Cluster::new();
    let proxy = Proxy::to(&cluster);
    let report = |status, year: u32| {
        cluster.report(
            "n",
            condition("Up", status).with(json!({"lastTransitionTime": format!("{year}-01-01T00:00:00Z")})),
        );
    };
    cluster.add_rule("r", json!({"releaseAfter": "5s"}));
    cluster.add_node(node("n", "False"));
    let controller = cluster.controller_at(&proxy.url, &[]);
    cluster.wait_tainted(&["n"]);
    report("True", 2001);
    controller.settle();
    proxy.inject(Fault::Hold, is_node_watch);
    let_pass(2);
    report("False", 2002);
    let flapped = Instant::now();
    report("True", 2003);
    cluster.wait_tainted(&[]);
    assert!(flapped.elapsed() > Duration::from_secs(5));
}

#[test]
fn the_holds_of_a_rule_that_is_restored_from_a_backup_still_count_against_its_budget() {
    let cluster = Cluster::new();
    let spec = in_service(json!({"disruptionBudget": 2}));
    cluster.add_nodes(5, "True");
    let old_uid = cluster.add_rule("r", spec.clone());
    for name in ["n0003", "n0004"] {
        cluster.set(name, "Up", "False");
    }
    cluster.controller().settle();
    let record = cluster.node("n0003").record(&old_uid).unwrap();

    for name in ["n0000", "n0001"] {
        cluster.set(name, "Up", "False");
    }
    cluster.strip_and_delete("r");
    let new_uid = cluster.add_rule("r", spec);
    cluster.controller().settle();
    assert_eq!(cluster.tainted(), ["n0003", "n0004"]);
    assert_eq!(
        (cluster.node("n0003").record(&new_uid), &record["began"]),
        (Some(record.clone()), &json!("in-service"))
    );
}
