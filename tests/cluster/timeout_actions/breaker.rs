//! The breaker, under both actions and for each kind of node.

use super::*;

fn end_pause(lab: &Lab) {
    let page = std::fs::read_to_string(format!("{ROOT}/docs/reference/timeouts.md")).unwrap();
    let command = page.lines().find_map(|line| line.strip_prefix("kubectl patch nrr RULE")).unwrap();
    lab.kubectl(&format!("patch nrr r{}", command.replace('\'', ""))).ok();
}

/// Waits until the rule is paused, has this many nodes timed out, and spares the one with this name for the pause.
#[track_caller]
fn wait_paused(lab: &Lab, timed_out: usize, spared: &str) -> String {
    lab.wait_status("r", json!({"summary": {"timedOut": timed_out}}));
    let message = lab.wait_ready("r", "False", "ReplacementsPaused");
    wait_until("the node to be spared", || explain(lab, spared).split_whitespace().any(|word| word == "paused"));
    message
}

#[test]
fn a_broken_reporter_gets_three_nodes_the_condition_and_a_suspension_or_a_bypass_takes_that_back() {
    let lab = lab();
    let mut controller = lab.controller();
    lab.add_nodes(10, "False");
    lab.add_rule("r", in_service(on_timeout("Condition")));
    assert_has(&wait_paused(&lab, 10, "n0009"), &["3 nodes have got the condition", "one node an hour"]);
    wait_eq(|| condemned(&lab).len(), 3);
    controller.kill();
    let controller = lab.controller();
    controller.wait_metric("replacements_paused", 1);
    assert_eq!(condemned(&lab).len(), 3);
    end_pause(&lab);
    wait_eq(|| condemned(&lab).len(), 6);

    // A node that has been repaired in place ends the count, as a new one would.
    let last = wait_for("the pause", || Some(lab.status("r")["replacements"].take()).filter(|all| all["count"] == 3));
    lab.set(last["lastNode"].text(), "Up", "True");
    wait_eq(|| condemned(&lab).len(), 8);

    lab.edit_rule("r", json!({"suspend": true}));
    wait_eq(|| (condemned(&lab).len(), lab.tainted().len()), (0, 9));
    end_pause(&lab);
    lab.edit_rule("r", json!({"suspend": null}));
    wait_eq(|| condemned(&lab).len(), 3);
    lab.kubectl("readiness bypass r --for 10m").ok();
    wait_eq(|| condemned(&lab).len(), 0);
}

#[test]
fn a_node_that_passes_and_is_held_on_ends_one_count() {
    let lab = lab();
    let _controller = lab.controller();
    lab.add_rule("r", on_timeout("Replace").with(json!({"releaseAfter": "1h"})));
    // This one is not Karpenter's, and so it stays.
    lab.add_node(node("lucky", "False").tainted(&[KEY]));
    (1..10).for_each(|number| drop(lab.add_node(of_karpenter(node(&format!("n{number}"), "False").tainted(&[KEY])))));
    wait_paused(&lab, 10, "n9");
    wait_eq(|| condemned(&lab).len(), 3);
    lab.set("lucky", "Up", "True");
    wait_eq(|| condemned(&lab).len(), 6);
    wait_paused(&lab, 10, "n9");
    lab.set("lucky", "Up", "False");
    lab.wait_status("r", json!({"summary": {"passing": 0}}));
    lab.set("lucky", "Up", "True");
    lab.wait_status("r", json!({"summary": {"passing": 1}, "replacements": {"count": 3}}));
    assert_eq!(condemned(&lab).len(), 6);
}

#[test]
fn a_pass_in_one_pool_ends_the_rules_count_and_buys_nothing_in_another() {
    let lab = lab();
    let (_controller, karpenter) = (lab.controller(), Karpenter::start(&lab.api));
    let add = |name: &str, pool: &str, up: &str| {
        let labels = json!({"metadata": {"labels": {"karpenter.sh/nodepool": pool}}});
        lab.add_node(of_karpenter(node(name, up).tainted(&[KEY]).with(labels)))
    };
    lab.add_rule("r", on_timeout("Replace"));
    add("n", "broken", "False");
    wait_eq(|| karpenter.replaced().len(), 3);
    add("m", "sound", "False");
    assert_has(&wait_paused(&lab, 2, "m"), &["3 nodes have been replaced"]);

    let passes = add("passes", "sound", "True");
    wait_until("the other pool's turn", || karpenter.replaced().contains(&"m".to_owned()));
    lab.set("mx", "Up", "True");
    wait_until_older(&passes, 1);
    add("passes-later", "sound", "True");
    lab.wait_status("r", json!({"replacements": {"count": 0}}));
    assert_has(&wait_paused(&lab, 1, "nxxx"), &["3 nodes of one kind (NodePool broken)"]);
    assert!(!karpenter.replaced().contains(&"nxxx".to_owned()));

    add("passes-too", "broken", "True");
    wait_until("the pool's turn", || karpenter.replaced().contains(&"nxxx".to_owned()));
}

#[test]
fn the_count_that_an_earlier_release_stored_still_pauses_the_rule() {
    let lab = lab();
    lab.add_rule("r", on_timeout("Replace"));
    let stored = json!({"count": 3, "lastTime": now(), "lastNode": "a", "lastNodeUID": "b", "newAfter": now()});
    lab.api.patch(&format!("{}/status", rule_path("r")), &json!({"status": {"replacements": stored}}));
    let _controller = lab.controller();
    lab.add_node(of_karpenter(node("n", "False")));
    wait_paused(&lab, 1, "n");
    assert_eq!(lab.status("r")["replacements"], stored);
}
