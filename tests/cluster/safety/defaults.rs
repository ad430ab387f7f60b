//! What a rule does when it says nothing of a budget or a delay.

use super::*;

#[test]
fn an_omitted_budget_is_half_of_the_nodes_or_a_tenth_if_it_evicts_and_the_rule_says_how_to_raise_it() {
    let cluster = Cluster::new();
    let _controller = cluster.controller();
    cluster.add_nodes(30, "False");
    let evicting = "readiness.k8s.io/evicting";
    cluster.add_rule("r", in_service(json!({})));
    cluster.add_rule("evicting", in_service(json!({"taint": {"key": evicting, "effect": "NoExecute"}})));
    for (name, key, held) in [("r", KEY, 15), ("evicting", evicting, 3)] {
        cluster.wait_status(name, json!({"summary": {"held": held, "deferred": 30 - held}}));
        assert_eq!(cluster.tainted_with(key).len(), held);
        let message = cluster.wait_ready(name, "False", "DisruptionBudgetExhausted");
        assert_has(&message, &["That is the default budget", "set disruptionBudget, where 100% means no limit"]);
    }
    assert!(cluster.rule("r")["spec"]["disruptionBudget"].is_null());

    cluster.edit_rule("r", json!({"disruptionBudget": 20}));
    cluster.wait_status("r", json!({"summary": {"held": 20, "deferred": 10}}));
    assert!(!cluster.wait_ready("r", "False", "DisruptionBudgetExhausted").contains("default"));
    cluster.edit_rule("r", json!({"disruptionBudget": "100%"}));
    wait_eq(|| cluster.tainted().len(), 30);
}

#[test]
fn an_omitted_hold_after_outlasts_an_agents_restart_and_is_nothing_for_a_condition() {
    let cluster = Cluster::new();
    let (controller, history) = (cluster.controller(), History::start(&cluster.api));
    let agent = add_agent(&cluster, "agent", json!({}));
    for name in ["crashes", "restarts"] {
        cluster.add_node(node(name, "True"));
        add_ready_pod(&cluster, &agent, name);
    }
    let (evicting, plain) = ("readiness.k8s.io/evicting", "readiness.k8s.io/plain");
    let with_defaults = waiting_for("agent").with(json!({"holdAfter": null}));
    cluster.add_rule("r", with_defaults.clone());
    cluster.add_rule("evicting", with_defaults.with(json!({"taint": {"key": evicting, "effect": "NoExecute"}})));
    cluster.add_rule("plain", in_service(json!({"taint": {"key": plain}})));
    ["r", "evicting"].iter().for_each(|name| drop(cluster.wait_ready(name, "True", "Enforcing")));

    let began = Instant::now();
    ["agent-crashes", "agent-restarts"].iter().for_each(|pod| drop(set_ready(&cluster, pod, "False")));
    cluster.set("crashes", "Up", "False");
    wait_eq(|| cluster.tainted_with(plain), ["crashes"]);
    set_ready(&cluster, "agent-restarts", "True");
    cluster.wait_tainted(&["crashes"]);
    assert!(began.elapsed() >= Duration::from_secs(30));
    controller.wait_until_done();
    assert_eq!(history.taints_of("restarts"), [false]);
    assert!(history.states().iter().all(|state| !state.has_taint(evicting)));
    assert_has(&explain(&cluster, "crashes"), &["once it has failed for 5m without a break"]);
}

#[test]
fn only_a_label_with_no_hold_after_is_still_warned_of() {
    let cluster = Cluster::new();
    let _controller = cluster.controller();
    let label = json!({"labels": [{"key": "a", "operator": "Exists"}]});
    let cases = [
        (label.clone(), true),
        (label.clone().with(json!({"holdAfter": "0s"})), false),
        (label.clone().with(json!({"disruptionBudget": 0})), false),
        (label.clone().with(json!({"enforcementMode": "bootstrap-only"})), false),
        (label.with(json!({"resources": [{"name": "cpu"}]})), false),
        (json!({"csiDrivers": [{"name": "a"}]}), false),
    ];
    for (n, (changes, is_warned)) in cases.into_iter().enumerate() {
        let name = format!("r{n}");
        let planned = plan(&cluster, &[rule(&name, changes.clone())]);
        cluster.add_rule(&name, changes);
        let said = [planned, cluster.wait_ready(&name, "True", "Enforcing")];
        assert_eq!(said.each_ref().map(|text| text.contains("Set holdAfter")), [is_warned; 2], "{said:?}");
    }
}

#[test]
fn a_young_node_that_has_passed_gets_hold_after_across_a_restart_and_needs_no_budget() {
    let cluster = Cluster::new();
    let (controller, history) = (cluster.controller(), History::start(&cluster.api));
    let uid = cluster.add_rule("r", json!({"joinWindow": "1h", "holdAfter": "1h", "disruptionBudget": 0}));
    cluster.add_node(node("at-once", "True"));
    cluster.add_node(node("later", "False"));
    cluster.wait_tainted(&["later"]);
    cluster.set("later", "Up", "True");
    controller.wait_until_done();
    drop(controller);

    ["at-once", "later"].iter().for_each(|name| drop(cluster.set(name, "Up", "False")));
    let controller = cluster.controller();
    controller.wait_until_done();
    assert_eq!([history.taints_of("at-once"), history.taints_of("later")], [vec![false], vec![false, true, false]]);
    assert_eq!(cluster.node("later")["metadata"]["annotations"][format!("{PASSED}{uid}")], r#"{"rule-name":"r"}"#);

    cluster.edit_rule("r", json!({"holdAfter": "1s"}));
    assert_eq!(wait_record(&cluster, "later", &uid)["began"], "joining");
    cluster.delete_rule("r");
    cluster.wait_until_gone("r");
    assert!(cluster.api.list(NODES).iter().all(|node| node.annotated("readiness.k8s.io/").is_empty()));
}

#[test]
fn a_young_node_that_has_passed_only_for_lack_of_reports_is_held_at_once() {
    let cluster = Cluster::new();
    let controller = cluster.controller();
    let agent = add_agent(&cluster, "agent", json!({"nodeSelector": {"gpu": "true"}}));
    let needs = json!({
        "conditions": [{"type": "Up", "requiredStatus": "True", "defaultStatus": "True"}],
        "daemonSets": [{"namespace": "default", "name": "agent", "whereScheduled": true}],
    });
    cluster.add_rule("r", needs.with(json!({"joinWindow": "1h", "holdAfter": "1h"})));
    cluster.add_node(node("not-meant", "True"));
    for (name, up) in [("by-default", ""), ("really", "True")] {
        cluster.add_node(node(name, up).with(json!({"metadata": {"labels": {"gpu": "true"}}})));
        add_ready_pod(&cluster, &agent, name);
    }
    cluster.wait_status("r", json!({"appliedNodes": ["by-default", "not-meant", "really"], "summary": {"held": 0}}));
    cluster.wait_tainted(&[]);
    controller.wait_until_done();

    ["by-default", "really"].iter().for_each(|name| drop(cluster.set(name, "Up", "False")));
    cluster.patch_node("not-meant", json!({"metadata": {"labels": {"gpu": "true"}}}));
    controller.wait_until_done();
    assert_eq!(cluster.tainted(), ["by-default", "not-meant"]);
}
