use std::{
    collections::HashSet,
    time::{Duration, Instant},
};

use crate::support::*;

#[test]
fn a_thousand_failing_nodes_never_have_more_than_a_tenth_tainted_across_a_sigkill() {
    let cluster = Cluster::new();
    cluster.add_nodes(1000, "True");
    cluster.add_rule("r", in_service(json!({"disruptionBudget": "10%"})));
    let (mut first, history) = (cluster.controller(), History::start(&cluster.api));
    let name = |n: usize| format!("n{n:04}");
    let controller = std::thread::scope(|scope| {
        scope.spawn(|| in_parallel(1000, |n| drop(cluster.set(&name(999 - n), "Up", "False"))));
        first.wait_for_log("TaintAdded");
        first.kill();
        cluster.controller()
    });
    cluster.wait_status("r", json!({"summary": {"held": 100, "deferred": 900}}));
    assert_has(&cluster.wait_ready("r", "False", "DisruptionBudgetExhausted"), &["100", "900 nodes"]);
    assert_eq!(cluster.wait_event("r", "DisruptionBudgetExhausted")["type"], "Warning");
    controller.wait_metric("deferred_nodes", 900);

    let held = cluster.tainted();
    in_parallel(50, |n| drop(cluster.set(&held[n], "Up", "True")));
    let next = (0..1000).map(name).filter(|name| !held.contains(name)).take(50);
    let mut expected: Vec<_> = next.chain(held[50..].iter().cloned()).collect();
    expected.sort();
    wait_eq(|| cluster.tainted(), expected);

    let (states, mut tainted) = (history.states(), HashSet::new());
    for state in &states {
        let _ = if state.has_taint(KEY) { tainted.insert(state.name()) } else { tainted.remove(state.name()) };
        assert!(tainted.len() <= 100);
    }
}

#[test]
fn a_restart_does_not_make_a_spent_budget_look_sufficient_while_hold_after_runs_again() {
    let cluster = Cluster::new();
    cluster.add_nodes(3, "False");
    cluster.add_rule("r", in_service(json!({"disruptionBudget": 1, "holdAfter": "1s"})));
    let mut controller = cluster.controller();
    cluster.wait_status("r", json!({"summary": {"held": 1, "deferred": 2}}));
    controller.terminate();
    // Only a process that has just started would count this long a delay for the nodes that are deferred.
    cluster.edit_rule("r", json!({"holdAfter": "1h"}));

    let controller = cluster.controller();
    cluster.wait_status("r", json!({"observedGeneration": 2, "summary": {"held": 1, "deferred": 2}}));
    cluster.wait_ready("r", "False", "DisruptionBudgetExhausted");
    controller.wait_metric("deferred_nodes", 2);
    ["n0001", "n0002"].iter().for_each(|name| drop(cluster.set(name, "Up", "True")));
    cluster.wait_ready("r", "True", "Enforcing");
    cluster.set("n0001", "Up", "False");
    cluster.wait_status("r", json!({"summary": {"passing": 1, "deferred": 0}}));
}

#[test]
fn a_budget_holds_across_a_change_of_leader_whose_watch_lags() {
    let cluster = Cluster::new();
    let proxy = Proxy::to(&cluster);
    cluster.add_nodes(4, "True");
    cluster.add_rule("r", in_service(json!({"disruptionBudget": 1})));
    let mut first = cluster.controller_at(&cluster.api.url, &["--leader-elect"]);
    first.wait_for_log("now the leader");
    cluster.edit_rule("r", json!({"disruptionBudget": 0}));
    cluster.set("n0000", "Up", "False");
    let second = cluster.controller_at(&proxy.url, &["--leader-elect"]);
    wait_until("the standby's watch", || !proxy.calls(Call::watches_nodes).is_empty());
    proxy.silence_watches();
    // The standby now has n0000 failing and nothing spent. The leader spends the budget on another node.
    cluster.move_to_pool("n0003", "b");
    cluster.set("n0003", "Up", "False");
    cluster.edit_rule("r", json!({"disruptionBudget": 1, "nodeSelector": on_pool("b")}));
    cluster.wait_tainted(&["n0003"]);
    cluster.edit_rule("r", json!({"nodeSelector": {"matchLabels": {"pool": null, "kubernetes.io/os": "linux"}}}));
    first.terminate();
    second.wait_until_done();
    second.wait_metric("deferred_nodes", 1);
    assert_eq!(cluster.tainted(), ["n0003"]);
}

#[test]
fn an_unanswered_write_keeps_its_room_in_the_budget_until_it_can_no_longer_land() {
    let cluster = Cluster::new();
    let proxy = Proxy::to(&cluster);
    cluster.add_node(node("a", "False"));
    cluster.add_node(node("b", "False").in_pool("b"));
    cluster.add_rule("r", in_service(json!({"disruptionBudget": 1})));
    proxy.inject(Fault::Refuse(504), |call| call.writes_node() && call.path == node_path("a"));
    let controller = cluster.controller_at(&proxy.url, &[]);
    cluster.wait_event("a", "AddTaintError");
    cluster.edit_rule("r", json!({"nodeSelector": on_pool("b")}));
    controller.wait_until_done();
    assert!(cluster.tainted().is_empty());
    cluster.wait_tainted(&["b"]);
}

#[test]
fn a_budget_of_zero_gates_only_joining_and_tainted_nodes_and_never_delays_a_release() {
    let cluster = Cluster::new();
    let controller = cluster.controller();
    cluster.add_node(node("serving", "False"));
    cluster.add_node(node("tainted", "False").tainted(&[KEY]));
    cluster.add_rule("r", in_service(json!({"disruptionBudget": 0})));
    cluster.wait_status("r", json!({"summary": {"held": 1, "deferred": 1}}));
    cluster.wait_ready("r", "True", "Enforcing");
    cluster.set("tainted", "Up", "True");
    cluster.wait_tainted(&[]);

    cluster.edit_rule("r", json!({"joinWindow": "1h", "holdAfter": "1h"}));
    cluster.add_node(node("joining", "False"));
    cluster.wait_tainted(&["joining", "serving"]);
    controller.wait_until_done();
    assert!(cluster.events("r").is_empty());
}

#[test]
fn a_dry_run_predicts_with_the_budget() {
    let cluster = Cluster::new();
    let _controller = cluster.controller();
    cluster.add_nodes(7, "False");
    cluster.add_rule("r", in_service(json!({"disruptionBudget": "30%", "holdAfter": "1h", "dryRun": true})));
    cluster.wait_status("r", json!({"dryRunResults": {"taintsToAdd": 3}, "summary": {"deferred": 4}}));
    cluster.edit_rule("r", json!({"dryRun": false, "holdAfter": null}));
    cluster.wait_tainted(&["n0000", "n0001", "n0002"]);
    cluster.wait_status("r", json!({"dryRunResults": null}));
}

#[test]
fn a_blip_causes_no_write_and_a_lasting_change_waits_its_time() {
    let cluster = Cluster::new();
    let proxy = Proxy::to(&cluster);
    cluster.add_nodes(2, "True");
    cluster.add_node(node("held-blips", "False").tainted(&[KEY]));
    cluster.add_node(node("held-recovers", "False").tainted(&[KEY]));
    cluster.add_rule("r", in_service(json!({"holdAfter": "4s", "releaseAfter": "4s"})));
    let controller = cluster.controller_at(&proxy.url, &[]);
    controller.wait_until_done();
    proxy.forget_calls();
    for (name, blip, usual) in [("n0000", "False", "True"), ("held-blips", "True", "False")] {
        cluster.set(name, "Up", blip);
        cluster.set(name, "Up", usual);
    }
    let changed = Instant::now();
    cluster.set("n0001", "Up", "False");
    cluster.set("held-recovers", "Up", "True");
    cluster.wait_tainted(&["held-blips", "n0001"]);
    let writes = proxy.calls(Call::writes_node);
    assert!(writes.len() == 2 && writes.iter().all(|write| write.at - changed >= Duration::from_secs(4)), "{writes:?}");
}

#[test]
fn a_silent_reporter_is_noticed_with_no_node_event_and_a_restart_releases_nothing() {
    let cluster = Cluster::new();
    cluster.add_nodes(2, "True");
    cluster.add_rule("r", in_service(json!({"maxConditionAge": "4s"})));
    let controller = cluster.controller();
    // This reporter lives, but its clock is decades behind.
    let mut years = (1971..2000).cycle();
    wait_until("the silent node to be held", || {
        cluster.report(
            "n0000",
            json!({"type": "Up", "lastHeartbeatTime": format!("{}-01-01T00:00:00Z", years.next().unwrap())}),
        );
        cluster.tainted() == ["n0001"]
    });
    assert_has(cluster.wait_event("n0001", "TaintAdded")["note"].text(), &["Up (stale)"]);
    drop(controller);
    let controller = cluster.controller();
    controller.wait_until_done();
    assert!(cluster.node("n0001").has_taint(KEY));
    cluster.set("n0001", "Up", "True");
    cluster.wait_event("n0001", "TaintRemoved");
}

#[test]
fn an_outage_longer_than_max_condition_age_taints_no_node() {
    let cluster = Cluster::new();
    cluster.add_nodes(2, "True");
    cluster.add_rule("r", in_service(json!({"maxConditionAge": "8s"})));
    let controller = cluster.controller();
    cluster.set("n0000", "Up", "True");
    cluster.stop_server();
    let stopped = Instant::now();
    wait_until("the outage to outlast the age", || stopped.elapsed() > Duration::from_secs(9));
    cluster.restart_server();
    // The controller is at work again, with every heartbeat stale, before the first reporter is.
    controller.wait_until_done();
    wait_until("the node that stays silent to be held", || {
        cluster.set("n0000", "Up", "True");
        cluster.tainted() == ["n0001"]
    });
    controller.wait_until_done();
    assert!(cluster.reasons("n0000").is_empty());
}

#[test]
fn a_timeout_counts_from_the_record_across_a_restart() {
    let cluster = Cluster::new();
    let release =
        json!({"enforcementMode": "bootstrap-only", "timeoutAction": "Release", "nodeSelector": on_pool("b")});
    let warn = cluster.add_rule("warn", json!({"holdTimeout": "1h"}));
    cluster.add_rule("release", release.with(json!({"holdTimeout": "3s"})));
    cluster.add_node(node("warned", "False"));
    cluster.add_node(node("recent", "False"));
    cluster.controller().wait_until_done();
    let backdated = cluster.node("warned").record(&warn).unwrap().with(json!({"since": "2020-01-01T00:00:00Z"}));
    cluster.annotate("warned", &format!("{RECORD}{warn}"), Some(&backdated.to_string()));

    let controller = cluster.controller();
    cluster.add_node(node("freed", "False").in_pool("b"));
    for about in ["warned", "warn", "freed", "release"] {
        assert_eq!(cluster.wait_event(about, "HoldTimedOut")["type"], "Warning");
    }
    cluster.wait_status("warn", json!({"summary": {"held": 2, "timedOut": 1}}));
    controller.wait_metric(r#"timed_out_nodes{rule="warn"}"#, 1);
    cluster.set("warned", "Up", "Unknown");
    controller.wait_until_done();
    assert_eq!(cluster.reasons("warned"), ["TaintAdded", "HoldTimedOut"]);
    assert_eq!(
        (cluster.tainted(), cluster.node("freed").annotated(MARKER).len()),
        (vec!["recent".to_owned(), "warned".to_owned()], 1)
    );
}

#[test]
fn suspend_freezes_all_but_exemptions_and_deletion() {
    let cluster = Cluster::new();
    let controller = cluster.controller();
    cluster.add_rule("r", json!({"enforcementMode": "bootstrap-only"}));
    cluster.add_nodes(3, "False");
    controller.wait_until_done();
    cluster.edit_rule("r", json!({"suspend": true}));
    cluster.set("n0000", "Up", "True");
    cluster.add_node(node("new", "False"));
    cluster.annotate("n0001", EXEMPT, Some("other, r"));
    cluster.annotate("n0002", EXEMPT, Some("rr"));
    cluster.wait_ready("r", "True", "Suspended");
    cluster.wait_status("r", json!({"summary": {"matched": 4, "held": 2, "exempt": 1}}));
    controller.wait_metric("exempt_nodes", 1);
    controller.wait_until_done();
    assert_eq!(cluster.tainted(), ["n0000", "n0002"]);

    cluster.edit_rule("r", json!({"suspend": false}));
    cluster.annotate("n0002", EXEMPT, Some("*"));
    cluster.annotate("n0001", EXEMPT, None);
    cluster.wait_tainted(&["n0001", "new"]);
    assert!(cluster.node("n0002").annotated(MARKER).is_empty());

    cluster.edit_rule("r", json!({"suspend": true}));
    cluster.delete_rule("r");
    cluster.wait_until_gone("r");
    assert!(cluster.tainted().is_empty());
}
