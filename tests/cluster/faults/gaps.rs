//! After a gap, the controller looks afresh.

use super::*;

#[test]
fn a_deleted_rule_leaves_no_taint_that_a_lagging_watch_has_not_shown() {
    let cluster = Cluster::new();
    let proxy = Proxy::to(&cluster);
    let _controller = cluster.controller_at(&proxy.url, &[]);
    cluster.add_rule("r", json!({}));
    cluster.wait_ready("r", "True", "Enforcing");
    wait_until("the watch", || !proxy.calls(Call::watches_nodes).is_empty());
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
    controller.wait_until_done();
    proxy.inject(Fault::Hold, Call::watches_nodes);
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
    cluster.controller().wait_until_done();
    let record = cluster.node("n0003").record(&old_uid).unwrap();

    for name in ["n0000", "n0001"] {
        cluster.set(name, "Up", "False");
    }
    cluster.strip_and_delete("r");
    let new_uid = cluster.add_rule("r", spec);
    cluster.controller().wait_until_done();
    assert_eq!(cluster.tainted(), ["n0003", "n0004"]);
    assert_eq!(
        (cluster.node("n0003").record(&new_uid), &record["began"]),
        (Some(record.clone()), &json!("in-service"))
    );
}

#[test]
fn a_leader_that_was_paused_writes_no_more_and_its_hold_that_lands_late_is_counted() {
    let cluster = Cluster::new();
    let proxy = Proxy::to(&cluster);
    cluster.add_nodes(3, "True");
    cluster.add_rule("r", in_service(json!({"disruptionBudget": 1})));
    let first = cluster.controller_at(&proxy.url, &["--leader-elect"]);
    cluster.wait_ready("r", "True", "Enforcing");
    let second = cluster.controller_at(&cluster.api.url, &["--leader-elect"]);
    proxy.inject(Fault::Hold, Call::writes_node);
    cluster.set("n0002", "Up", "False");
    wait_eq(|| proxy.calls(Call::writes_node).len(), 1);
    first.signal("STOP");

    for name in ["n0000", "n0001"] {
        cluster.set(name, "Up", "False");
    }
    cluster.wait_tainted(&["n0000"]);
    proxy.heal();
    cluster.wait_status("r", json!({"summary": {"held": 2, "deferred": 1}}));
    proxy.forget_calls();
    first.signal("CONT");
    first.wait_for_log("stopped writing");

    cluster.set("n0000", "Up", "True");
    second.wait_until_done();
    assert_eq!(cluster.tainted(), ["n0002"]);
    assert!(proxy.calls(Call::writes).is_empty());
}

#[test]
fn a_restore_of_etcd_is_noticed_even_if_the_watch_sees_no_break() {
    let cluster = Cluster::new();
    let proxy = Proxy::to(&cluster);
    let controller = cluster.controller_at(&proxy.url, &[]);
    cluster.add_rule("r", json!({}));
    cluster.add_node(node("n", "False"));
    cluster.wait_status("r", json!({"summary": {"held": 1}}));
    let snapshot = cluster.back_up_etcd();

    cluster.set("n", "Up", "True");
    (0..1000).for_each(|n| cluster.annotate("n", "example.com/count", Some(&n.to_string())));
    cluster.add_node(node("lost", "True"));
    cluster.wait_status("r", json!({"summary": {"matched": 2, "held": 0}}));

    // The proxy stands for a load balancer, which ends each watch cleanly once a server is there to take the next.
    proxy.inject(Fault::Hold, |_| true);
    cluster.restore_etcd(&snapshot);
    wait_until("rules to be served", || cluster.api.fetch(RULES).is_ok());
    proxy.heal();
    cluster.add_node(node("joining", "False"));
    cluster.wait_tainted(&["joining", "n"]);
    cluster.wait_status("r", json!({"summary": {"matched": 2, "held": 2}}));
    assert_has(&controller.log(), &["as after a restore of etcd"]);
}

#[test]
fn a_list_of_bulky_nodes_begins_again_in_smaller_pages_and_misses_none() {
    let cluster = Cluster::new();
    let proxy = Proxy::to(&cluster);
    let bulk = json!({"metadata": {"annotations": {"example.com/bulk": "x".repeat(250_000)}}});
    for n in 0..25 {
        cluster.add_node(node(&format!("n{n}"), "False").with(bulk.clone()));
    }
    cluster.add_rule("r", json!({"joinWindow": "1h"}));
    let controller = cluster.controller_at(&proxy.url, &[]);
    wait_eq(|| cluster.tainted().len(), 25);
    let lists = proxy.calls(|call| call.path == NODES && !call.parameter("limit").is_empty());
    assert_eq!(Vec::from_iter(lists.iter().take(5).map(|call| call.parameter("limit"))), ["128", "32", "8", "8", "8"]);
    assert!(!controller.log().contains("ERROR"), "{}", controller.log());
}
