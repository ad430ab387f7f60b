//! `disruptionBudgetPer` and `timeoutAction: Label`.

use super::*;

#[test]
fn each_group_has_a_budget_of_its_own_and_a_full_one_is_named() {
    let cluster = Cluster::new();
    for (prefix, zone, count) in [("east", json!("east"), 4), ("none", Value::Null, 2), ("west", json!("west"), 1)] {
        for n in 0..count {
            cluster.add_node(
                node(&format!("{prefix}-{n}"), "False").with(json!({"metadata": {"labels": {"zone": zone}}})),
            );
        }
    }
    let changes = in_service(json!({"disruptionBudget": "50%", "disruptionBudgetPer": "zone"}));
    let planned = cluster.kubectl_with("readiness plan -f -", &rule("r", changes.clone()).to_string()).ok();
    assert_has(&planned, &["4 nodes: east-0, east-1, none-0, west-0"]);
    cluster.add_rule("r", changes);
    let _controller = cluster.controller();
    cluster.wait_status("r", json!({"summary": {"held": 4, "deferred": 3}}));
    assert_eq!(cluster.tainted(), ["east-0", "east-1", "none-0", "west-0"]);
    let message = cluster.wait_ready("r", "False", "DisruptionBudgetExhausted");
    assert_has(
        &message,
        &["budget of 2 for zone=east is spent, which leaves 2 nodes", "budget of 1 for the nodes without zone"],
    );
    assert!(!message.contains("west"));
    assert_has(&cluster.kubectl("readiness explain east-3").ok(), &["for zone=east, which is full"]);

    ["west-0", "east-1"].iter().for_each(|name| drop(cluster.set(name, "Up", "True")));
    cluster.wait_tainted(&["east-0", "east-2", "none-0"]);
}

#[test]
fn the_label_is_there_while_some_rule_has_the_node_timed_out_and_cleanup_removes_it_with_the_boot() {
    let cluster = Cluster::new();
    let mut controller = cluster.controller();
    let labelled = || {
        Vec::from_iter(
            cluster
                .api
                .list(&format!("{NODES}?labelSelector={TIMED_OUT}=true"))
                .iter()
                .map(|node| node.name().to_owned()),
        )
    };
    let add_rule = |name: &str, timeout: &str| {
        let own = json!({"conditions": wanting(&[name]), "taint": {"key": format!("readiness.k8s.io/{name}")}});
        cluster.add_rule(name, rejoining(own).with(json!({"holdTimeout": timeout, "timeoutAction": "Label"})));
    };
    [("a", "1s"), ("b", "1s"), ("patient", "1h")].iter().for_each(|(name, timeout)| add_rule(name, timeout));
    cluster.add_node(machine("n"));
    wait_eq(labelled, ["n"]);
    cluster.wait_event("n", "HoldTimedOut");
    ["a", "b"].iter().for_each(|name| cluster.wait_status(name, json!({"summary": {"held": 1, "timedOut": 1}})));

    cluster.set("n", "a", "True");
    wait_eq(|| cluster.node("n").taint_keys().len(), 2);
    assert_eq!(labelled(), ["n"]);
    cluster.delete_rule("b");
    cluster.wait_until_gone("b");
    assert_eq!((labelled().len(), cluster.node("n").taint_keys().len()), (0, 1));

    cluster.set("n", "a", "False");
    wait_eq(labelled, ["n"]);
    controller.kill();
    assert_has(
        &cluster.kubectl("readiness cleanup --yes").ok(),
        &["The label readiness.k8s.io/timed-out goes from 1 node."],
    );
    assert_eq!((labelled().len(), cluster.node("n").annotated("readiness.k8s.io/").len()), (0, 0));
}
