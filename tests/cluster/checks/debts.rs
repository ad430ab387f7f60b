//! What a node owes or has failed is stored on it, and outlasts all routine work.

use super::*;
use crate::machines::{machine, reboot, wait_for_boot, wait_until_older};

fn once(changes: Value) -> Value {
    one_attempt().with(json!({"enforcementMode": "bootstrap-only"})).with(changes)
}

fn swap_machine(lab: &Lab, name: &str, id: &str) {
    lab.patch_node_status(name, json!({"nodeInfo": {"systemUUID": id}}));
}

#[test]
fn a_failure_outlasts_a_bypass_an_exemption_leaving_the_selector_a_drain_and_a_rename() {
    let lab = Lab::new();
    lab.add_components(&["checks", "timeout-condition"]);
    let controller = lab.controller();
    let spec = once(json!({"timeoutAction": "Condition"}));
    lab.add_rule("r", spec.clone());
    lab.add_node(node("n", "True"));
    lab.run_check("n", 3);
    let failure = lab.wait_result("n", "failed");
    assert_eq!(
        (&failure["last"]["exitCode"], failure["last"]["message"].text()),
        (&json!(3), "GPU 3 has fallen off the bus")
    );
    // From here on the node is in service whenever it is not held.
    lab.edit_rule("r", json!({"joinWindow": "0s"}));
    let history = History::start(&lab.api);

    let bypass = |flag: &str| drop(lab.kubectl(&format!("readiness bypass r {flag}")).ok());
    let ways_in: [[&dyn Fn(); 2]; 3] = [
        [&|| bypass("--for 1h"), &|| bypass("--end")],
        [&|| lab.annotate("n", EXEMPT, Some("r")), &|| lab.annotate("n", EXEMPT, None)],
        [&|| lab.move_to_pool("n", "b"), &|| lab.move_to_pool("n", "a")],
    ];
    for [let_in, take_back] in ways_in {
        let_in();
        lab.wait_tainted(&[]);
        lab.wait_status("r", json!({"summary": {"held": 0, "passing": 0}}));
        assert_eq!(lab.kubectl("readiness wait r --timeout 0").code, 3);
        take_back();
        lab.wait_tainted(&["n"]);
    }

    wait_until("the condition", || lab.node("n").condition("ReadinessTimedOut").is_object());
    lab.kubectl("drain n").ok();
    controller.wait_until_done();
    assert!(lab.check_pods("n").is_empty() && lab.node("n").condition("ReadinessTimedOut").is_object());

    lab.add_rule("renamed", spec.with(json!({"joinWindow": "0s"})));
    lab.wait_ready("renamed", "True", "Enforcing");
    lab.delete_rule("r");
    lab.wait_until_gone("r");
    lab.wait_status("renamed", json!({"summary": {"held": 1, "timedOut": 1, "passing": 0}}));
    assert_eq!((lab.result("n"), lab.check_pods("n").len()), (failure, 0));
    assert!(history.states().iter().all(|state| state.annotated(MARKER).is_empty()));
    assert_eq!(lab.reasons("n").iter().filter(|reason| *reason == "CheckFailed").count(), 1);

    lab.delete_rule("renamed");
    lab.wait_until_gone("renamed");
    assert_eq!(lab.node("n").annotated("readiness.k8s.io/"), [""; 0]);
}

#[test]
fn a_node_that_is_let_in_untested_still_owes_and_is_held_under_the_budget_but_never_evicted() {
    let lab = Lab::new();
    let _controller = lab.controller();
    let bypassed = json!({"bypassUntil": "2999-01-01T00:00:00Z", "disruptionBudget": 1});
    lab.add_rule("r", one_attempt().with(bypassed.clone()));
    let evicts = json!({"nodeSelector": on_pool("b"), "taint": {"effect": "NoExecute"}});
    lab.add_rule("evicts", one_attempt().with(bypassed).with(evicts));
    for (name, pool) in [("first", "a"), ("second", "a"), ("busy", "b")] {
        lab.add_node(node(name, "True").in_pool(pool));
        lab.wait_result(name, "owed");
    }
    let history = History::start(&lab.api);
    ["r", "evicts"].iter().for_each(|name| lab.edit_rule(name, json!({"joinWindow": "0s", "bypassUntil": null})));
    lab.wait_tainted(&["first"]);
    lab.wait_ready("r", "False", "DisruptionBudgetExhausted");
    lab.wait_status("evicts", json!({"summary": {"deferred": 1, "held": 0, "passing": 0}}));
    lab.wait_ready("evicts", "True", "Enforcing");
    assert_has(&explain(&lab, "busy"), &["because a check never evicts"]);
    assert_eq!(lab.kubectl("readiness status --deferred -o name").ok(), "node/busy\nnode/second\n");

    lab.edit_rule("evicts", json!({"joinWindow": "1h"}));
    lab.run_check("first", 0);
    lab.run_check("second", 0);
    lab.wait_tainted(&[]);
    assert_eq!(history.taints_of("busy"), [false]);
}

#[test]
fn two_rules_with_the_same_check_run_it_once_and_its_result_goes_with_the_last_of_them() {
    let lab = Lab::new();
    let proxy = Proxy::to(&lab);
    let controller = lab.controller_at(&proxy.url, &[]);
    lab.add_rule("r", checking(json!({})));
    lab.add_rule("twin", checking(json!({"timeout": "1h"})).with(json!({"taint": {"key": "readiness.k8s.io/twin"}})));
    ["r", "twin"].iter().for_each(|name| drop(lab.wait_ready(name, "True", "Enforcing")));
    lab.add_node(node("n", "True"));
    let scores = "é".repeat(300);
    lab.wait_until_deleted(&lab.set_pod_status(&lab.next_check_pod("n"), exited(0, &scores)));
    wait_eq(|| lab.node("n").taint_keys().len(), 0);
    let pass = lab.result("n");
    assert_eq!((pass["state"].text(), pass["last"]["message"].text()), ("passed", &*"é".repeat(250)));
    assert_has(&explain(&lab, "n"), &["found passed", "éé"]);

    lab.delete_rule("r");
    lab.wait_until_gone("r");
    controller.wait_until_done();
    assert_eq!((lab.result("n"), proxy.calls(makes_pod).len()), (pass, 1));
    lab.edit_rule("twin", checking(json!({"podTemplate": "another"})));
    lab.wait_status("twin", json!({"summary": {"untested": 1, "held": 0}}));
    wait_eq(|| lab.node("n").annotated(RESULT).len(), 0);
}

#[test]
fn a_failed_node_gets_a_new_round_after_a_reboot_or_from_a_new_template_and_not_when_its_pods_go() {
    let lab = Lab::new();
    let _controller = lab.controller();
    lab.add_rule("r", one_attempt());
    lab.add_node(machine("n"));
    let failed = lab.run_check("n", 1);
    let failure = lab.wait_result("n", "failed");
    lab.api.delete(&format!("{CHECK_PODS}/{}", failed.name())).ok();
    // Another rule's taint changes what the pods tolerate, and not the template.
    lab.add_rule("other", json!({"nodeSelector": on_pool("b"), "taint": {"key": "readiness.k8s.io/other"}}));
    lab.wait_for_a_look();
    assert_eq!((lab.result("n"), lab.check_pods("n").len()), (failure, 0));

    reboot(&lab, "n", "second");
    let after_reboot = lab.run_check("n", 1);
    lab.wait_result("n", "failed");
    lab.api
        .patch(&format!("{TEMPLATES}/burn"), &pod_template(json!({"containers": [{"name": "burn", "image": "new"}]})));
    lab.wait_until_deleted(&after_reboot);
    lab.run_check("n", 0);
    lab.wait_tainted(&[]);
}

#[test]
fn a_pass_outlasts_a_reboot_and_a_later_rejoin_on_but_not_a_new_machine() {
    let lab = Lab::new();
    let controller = lab.controller();
    let uid = lab.add_rule("r", without_conditions(once(json!({}))));
    lab.add_node(machine("n"));
    swap_machine(&lab, "n", "one");
    lab.run_check("n", 0);
    let pass = lab.wait_result("n", "passed");
    reboot(&lab, "n", "second");
    controller.wait_until_done();
    lab.edit_rule("r", json!({"rejoinOn": ["Reboot"]}));
    wait_for_boot(&lab, "n", &uid, "second");
    assert_eq!((lab.result("n"), lab.tainted().len()), (pass, 0));

    swap_machine(&lab, "n", "another");
    lab.wait_tainted(&["n"]);
    lab.run_check("n", 0);
    lab.wait_tainted(&[]);
}

#[test]
fn without_a_controller_a_node_that_joins_is_untested_and_one_that_reboots_owes() {
    let lab = Lab::new();
    let mut controller = lab.controller();
    let uid = lab.add_rule(
        "r",
        without_conditions(checking(json!({})).with(json!({"rejoinOn": ["Reboot"], "joinWindow": "2s"}))),
    );
    lab.add_node(machine("rebooted").tainted(&[KEY]));
    lab.run_check("rebooted", 0);
    lab.wait_tainted(&[]);
    wait_for_boot(&lab, "rebooted", &uid, "first");
    controller.kill();
    reboot(&lab, "rebooted", "second");
    wait_until_older(&lab.add_node(machine("unseen")), 3);

    let controller = lab.controller();
    lab.wait_tainted(&["rebooted"]);
    assert_eq!(lab.node("rebooted").record(&uid).unwrap()["began"], "in-service");
    lab.wait_status("r", json!({"summary": {"untested": 1, "held": 1}}));
    controller.wait_metric("untested_nodes", 1);
    let evaluations = lab.status("r")["nodeEvaluations"].clone();
    let unseen = evaluations.items().iter().find(|one| one["nodeName"] == "unseen").unwrap();
    assert_eq!(unseen["conditionResults"].each("currentStatus"), ["Unknown"]);
    assert_eq!(lab.kubectl("readiness status --untested -o name").ok(), "node/unseen\n");
    let explained = explain(&lab, "unseen");
    assert_has(&explained, &["check/burn-in: untested", "kubectl readiness recheck unseen"]);
    assert!(
        !explained.contains("passed") && !explained.contains("True") && lab.result("unseen").is_null(),
        "{explained}"
    );
    lab.run_check("rebooted", 0);
    lab.wait_tainted(&[]);
}

#[test]
fn no_edit_makes_a_node_in_service_owe_a_check_even_while_no_controller_runs() {
    let lab = Lab::new();
    let mut controller = lab.controller();
    let evicting = json!({"taint": {"effect": "NoExecute"}, "disruptionBudget": 2, "joinWindow": "0s"});
    let edits = [
        ("wider-window", json!({"joinWindow": "1h"})),
        ("suspended", json!({"joinWindow": "1h", "suspend": true})),
        ("second-check", json!({"joinWindow": "1h", "checks": [check("burn-in"), check("more")]})),
        ("unseen", json!({"joinWindow": "1h"})),
    ];
    for (name, _) in &edits {
        lab.add_rule(name, checking(json!({})).with(evicting.clone()).with(json!({"nodeSelector": on_pool(name)})));
        (0..3).for_each(|index| drop(lab.add_node(node(&format!("{name}-{index}"), "True").in_pool(name))));
        lab.wait_status(name, json!({"summary": {"untested": 3}}));
    }
    lab.add_node(node("outsider", "True").in_pool("outside"));
    let history = History::start(&lab.api);
    let edit = |name: &str, changes: &Value| {
        lab.edit_rule(name, changes.clone());
        lab.wait_status(name, json!({"observedGeneration": lab.rule(name)["metadata"]["generation"]}));
    };
    edits[..3].iter().for_each(|(name, changes)| edit(name, changes));
    edit("suspended", &json!({"suspend": false}));
    let both = json!([{"key": "pool", "operator": "In", "values": ["wider-window", "outside"]}]);
    edit("wider-window", &json!({"nodeSelector": {"matchLabels": null, "matchExpressions": both}}));

    controller.kill();
    lab.edit_rule("unseen", edits[3].1.clone());
    let controller = lab.controller();
    edit("unseen", &json!({}));
    controller.wait_until_done();
    controller.wait_metric("untested_nodes", 13);
    assert!(history.states().iter().all(|state| state.taint_keys().is_empty() && state.annotated(RESULT).is_empty()));
    lab.add_node(node("new", "True").in_pool("unseen"));
    lab.wait_tainted(&["new"]);
}
