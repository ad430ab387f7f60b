//! The record is the hold: the taint follows it, and it passes from one rule to the next.

use super::*;

#[test]
fn a_taint_that_is_removed_by_hand_comes_back_with_its_record_whatever_the_budget() {
    let cluster = Cluster::new();
    let _controller = cluster.controller();
    let uid = cluster.add_rule("r", json!({"enforcementMode": "bootstrap-only", "disruptionBudget": 0}));
    cluster.add_node(node("n", "False"));
    // All that the record loses is its proof that the node has never been open.
    let record = wait_record(&cluster, "n", &uid).with(json!({"neverOpen": null}));
    cluster.edit_rule("r", in_service(json!({"holdAfter": "1h"})));
    // The Warning comes once a removal is quicker than the back-off, which doubles. A busy machine needs more rounds for that.
    let mut removals = 0;
    wait_until("five removals and a Warning", || {
        cluster.untaint("n", KEY);
        cluster.wait_tainted(&["n"]);
        assert_eq!(cluster.node("n").record(&uid).as_ref(), Some(&record));
        removals += 1;
        removals >= 5 && cluster.reasons("n").iter().any(|reason| reason == "TaintContested")
    });
    assert_has(cluster.wait_event("n", "TaintContested")["note"].text(), &["keeps removing"]);
    wait_eq(|| cluster.reasons("n").iter().filter(|reason| *reason == "TaintAdded").count(), removals + 1);
}

#[test]
fn a_hold_whose_taint_was_removed_keeps_its_place_in_the_budget() {
    let cluster = Cluster::new();
    let (controller, history) = (cluster.controller(), History::start(&cluster.api));
    cluster.add_node(node("b", "False"));
    cluster.add_rule("r", in_service(json!({"disruptionBudget": 1})));
    cluster.wait_tainted(&["b"]);
    cluster.add_node(node("a", "False"));
    cluster.wait_status("r", json!({"summary": {"deferred": 1}}));
    cluster.untaint("b", KEY);
    controller.wait_until_done();
    assert_eq!((cluster.tainted(), history.taints_of("a")), (vec!["b".to_owned()], vec![false]));
}

#[test]
fn a_rule_does_not_adopt_a_taint_that_another_rules_record_accounts_for() {
    let cluster = Cluster::new();
    let (controller, history) = (cluster.controller(), History::start(&cluster.api));
    cluster.add_nodes(6, "True");
    let first = cluster.add_rule("first", in_service(json!({"disruptionBudget": 1})));
    let other = in_service(json!({"conditions": wanting(&["Other"])}));
    cluster.add_rule("no-budget", other.clone().with(json!({"disruptionBudget": 0})));
    cluster.add_rule("slow", other.with(json!({"holdAfter": "1h"})));
    for name in (0..6).map(|n| format!("n{n:04}")) {
        cluster.set(&name, "Up", "False");
        cluster.wait_tainted(&[&name]);
        controller.wait_until_done();
        assert_eq!(cluster.node(&name).annotated(RECORD), [&first]);
        cluster.set(&name, "Up", "True");
    }
    cluster.set("n0000", "Up", "False");
    cluster.wait_tainted(&["n0000"]);
    cluster.delete_rule("first");
    cluster.wait_tainted(&[]);
    assert_eq!(most_tainted(&history), 1);
}

#[test]
fn the_holds_of_a_renamed_rule_pass_over_with_no_gap_keep_their_age_and_count() {
    // The twin may have taken its own place by the time that the original goes, or may still be waiting.
    for hold_after in ["0s", "1h"] {
        let cluster = Cluster::new();
        let (controller, history) = (cluster.controller(), History::start(&cluster.api));
        let old = cluster.add_rule("old", json!({"disruptionBudget": 1}));
        cluster.add_node(node("never-passed", "False"));
        cluster.wait_tainted(&["never-passed"]);
        cluster.edit_rule("old", in_service(json!({})));
        cluster.add_node(node("serving", "False"));
        let records = ["never-passed", "serving"].map(|name| wait_record(&cluster, name, &old));
        cluster.add_node(node("deferred", "False"));

        let new = cluster.add_rule("new", in_service(json!({"disruptionBudget": 1, "holdAfter": hold_after})));
        controller.wait_until_done();
        cluster.delete_rule("old");
        cluster.wait_until_gone("old");
        cluster.edit_rule("new", json!({"holdAfter": "0s"}));
        cluster.wait_status("new", json!({"summary": {"held": 2, "deferred": 1}}));
        assert_eq!(
            ["never-passed", "serving"].map(|name| cluster.node(name).record(&new)),
            records.map(|record| Some(record.with(json!({"rule": "new"}))))
        );
        let taints = ["never-passed", "serving", "deferred"].map(|name| history.taints_of(name));
        assert_eq!(taints, [vec![false, true], vec![false, true], vec![false]], "{hold_after}");
    }
}

#[test]
fn a_rule_that_is_restored_while_suspended_or_in_dry_run_keeps_its_holds() {
    let cluster = Cluster::new();
    let history = History::start(&cluster.api);
    let mut uid = cluster.add_rule("r", in_service(json!({})));
    cluster.add_node(node("n", "False"));
    cluster.controller().wait_until_done();
    let record = cluster.node("n").record(&uid).unwrap();
    for field in ["suspend", "dryRun"] {
        cluster.strip_and_delete("r");
        uid = cluster.add_rule("r", in_service(json!({field: true})));
        cluster.controller().wait_until_done();
        assert_eq!(
            (cluster.node("n").annotated(RECORD), cluster.node("n").record(&uid)),
            (vec![&*uid], Some(record.clone()))
        );
    }
    assert_eq!(history.taints_of("n"), [false, true]);
}
