use super::*;

#[test]
fn the_condition_keeps_its_time_while_any_rule_has_the_node_timed_out_and_goes_before_the_taint() {
    let lab = lab();
    let mut controller = lab.controller();
    lab.add_rule("r", on_timeout("Condition"));
    let other = json!({"taint": {"key": "readiness.k8s.io/checked"}, "timeoutAction": "Condition"});
    lab.add_rule("checked", without_conditions(checking(json!({"attempts": 1})).with(other)));
    let stored = lab.add_node(node("n", "False"));
    let set = wait_for("the condition", || Some(lab.node("n").condition(CONDITION).clone()).filter(Value::is_object));
    assert_eq!((set["status"].text(), lab.node("n").condition("Ready")), ("True", stored.condition("Ready")));
    lab.wait_event("n", "HoldTimedOut");
    assert_has(&explain(&lab, "n"), &["The rule sets the condition ReadinessTimedOut"]);

    // A failure behind a closed gate is no verdict. So the node meets this rule first, and `releaseAfter` keeps the hold.
    let history = History::start(&lab.api);
    lab.edit_rule("r", json!({"releaseAfter": "1h"}));
    lab.set("n", "Up", "True");
    lab.wait_status("r", json!({"summary": {"passing": 1, "timedOut": 1}}));
    lab.run_check("n", 1);
    lab.wait_status("checked", json!({"summary": {"timedOut": 1}}));
    lab.edit_rule("r", json!({"releaseAfter": null}));
    lab.wait_tainted(&[]);
    controller.kill();
    let controller = lab.controller();
    controller.wait_metric("timed_out_nodes", 1);
    controller.wait_until_done();
    assert!(
        history.states().iter().filter(|state| state.name() == "n").all(|state| *state.condition(CONDITION) == set)
    );

    lab.kubectl("readiness recheck n").ok();
    wait_eq(|| condemned(&lab).len(), 0);
    lab.run_check("n", 1);
    wait_eq(|| condemned(&lab), ["n"]);
    lab.delete_rule("checked");
    lab.wait_until_gone("checked");
    assert!(
        history.states().iter().all(|state| state.condition(CONDITION).is_null() || !state.taint_keys().is_empty())
    );
    assert!(condemned(&lab).is_empty() && lab.node("n").taint_keys().is_empty());
}

#[test]
fn a_condition_that_cannot_be_removed_holds_up_no_release_and_cleanup_removes_it() {
    let lab = lab();
    let mut controller = lab.controller();
    lab.add_rule("r", on_timeout("Condition"));
    ["held", "released"].iter().for_each(|name| drop(lab.add_node(node(name, "False"))));
    wait_eq(|| condemned(&lab).len(), 2);
    lab.kubectl("delete clusterrolebinding nrr-timeout-condition-rolebinding").ok();
    lab.wait_ready("r", "False", "MissingPermission");
    lab.set("released", "Up", "True");
    lab.wait_tainted(&["held"]);
    assert_has(
        lab.wait_event("released", "EvaluationError")["note"].text(),
        &["Cannot remove the condition", "nodes/status"],
    );

    controller.kill();
    assert_has(&lab.kubectl("readiness cleanup --yes").ok(), &["The condition ReadinessTimedOut goes from 2 nodes"]);
    assert!(condemned(&lab).is_empty() && lab.tainted().is_empty());
}
