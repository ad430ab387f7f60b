//! The five faults of the Go controller that this project exists to be without.

use crate::support::*;

#[test]
fn fault_1_taint_adopted_comes_once_and_only_for_a_taint_that_was_there_first() {
    let cluster = Cluster::new();
    cluster.add_rule("r", json!({}));
    cluster.add_node(node("first", "False").tainted(&[KEY]));
    cluster.add_node(node("ours", "False"));
    for round in ["one", "two", "three"] {
        let controller = cluster.controller();
        for name in ["first", "ours"] {
            cluster.patch_node(name, json!({"metadata": {"labels": {"round": round}}}));
        }
        controller.wait_until_done();
    }
    assert_eq!(cluster.reasons("first"), ["TaintAdopted"]);
    assert_eq!(cluster.reasons("ours"), ["TaintAdded"]);
    let event = cluster.wait_event("first", "TaintAdopted");
    assert_eq!(event["action"], "AdoptTaint");
    assert!(event["note"].text().starts_with(&format!("Taint '{KEY}:NoSchedule' is now managed by rule 'r'")));
}

#[test]
fn fault_2_a_relabelled_node_is_released_and_others_keep_the_same_taint() {
    let cluster = Cluster::new();
    cluster.add_rule("r", json!({}));
    cluster.add_rule("sibling", json!({"nodeSelector": on_pool("b")}));
    cluster.add_node(node("moved-while-down", "False"));
    cluster.add_node(node("moved-while-up", "False"));
    cluster.add_node(node("siblings", "False").in_pool("b"));
    cluster.add_node(node("strangers", "False").in_pool("c").tainted(&[KEY]));
    let controller = cluster.controller();
    controller.wait_until_done();
    cluster.move_to_pool("moved-while-up", "c");
    cluster.wait_tainted(&["moved-while-down", "siblings", "strangers"]);
    cluster.wait_ready("r", "True", "Enforcing");
    drop(controller);

    cluster.move_to_pool("moved-while-down", "c");
    cluster.delete_rule("r");
    let _controller = cluster.controller();
    cluster.wait_until_gone("r");
    assert_eq!(cluster.tainted(), ["siblings", "strangers"]);
}

#[test]
fn fault_3_a_failed_write_warns_on_the_node_and_on_the_rule() {
    let cluster = Cluster::new();
    cluster.add_rule("r", json!({}));
    cluster.add_node(node("add", "False"));
    cluster.add_node(node("remove", "True").tainted(&[KEY]));
    cluster.add_node(node("adopt", "False").tainted(&[KEY]));
    cluster.refuse_writes("nodes", "true");
    let _controller = cluster.controller();
    let cases = [
        ("add", "AddTaintError", "AddTaint"),
        ("remove", "RemoveTaintError", "RemoveTaint"),
        ("adopt", "EvaluationError", "Evaluate"),
    ];
    for (node, reason, action) in cases {
        for (kind, name) in [("node", node), ("nrr", "r")] {
            assert_eq!(cluster.wait_event(name, reason)["action"], action);
            assert_has(
                &cluster.kubectl(&format!("describe {kind} {name}")).ok(),
                &[&format!("Warning {reason}"), REFUSAL],
            );
        }
    }
}

#[test]
fn fault_4_a_failure_is_recorded_and_valid_entries_stay() {
    let cluster = Cluster::new();
    let _controller = cluster.controller();
    cluster.add_rule("r", json!({}));
    cluster.add_node(node("good", "False"));
    cluster.wait_status("r", json!({"appliedNodes": ["good"]}));
    let good = cluster.status("r")["nodeEvaluations"][0].clone();
    cluster.refuse_writes("nodes", "object.metadata.name == 'bad'");
    cluster.add_node(node("bad", "False"));
    cluster.wait_status("r", json!({"summary": {"failed": 1}}));
    let status = cluster.status("r");
    let failure = &status["failedNodes"][0];
    assert_eq!([&failure["nodeName"], &failure["reason"]], ["bad", "AddTaintError"]);
    assert_has(failure["message"].text(), &[REFUSAL]);
    assert_eq!(status["appliedNodes"], json!(["good"]));
    assert_eq!(status["nodeEvaluations"].each("nodeName"), ["bad", "good"]);
    assert_eq!(status["nodeEvaluations"][0]["conditionResults"].each("type"), ["Up"]);
    assert_eq!(status["nodeEvaluations"][1], good);
}

#[test]
fn fault_5_a_recovered_node_leaves_failed_nodes_with_no_change_to_it() {
    let cluster = Cluster::new();
    let _controller = cluster.controller();
    cluster.refuse_writes("nodes", "true");
    cluster.add_rule("r", json!({}));
    cluster.add_node(node("n", "False"));
    cluster.wait_ready("r", "False", "NodesFailing");
    cluster.allow_writes();
    cluster.wait_status("r", json!({"failedNodes": null, "appliedNodes": ["n"], "summary": {"failed": 0, "held": 1}}));
}
