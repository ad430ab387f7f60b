//! Without a failed check, an action needs the node's own fault for the whole timeout.
//!
//! Each test lets a broken node be given up, and reads from the history how long after the excuse's end that came.

use super::*;
use crate::daemon_sets::set_ready;

const NETWORK: &str = "readiness.k8s.io/network";

/// A rule and a node in a pool of their own for each action. The names of both are the action's, in lower case.
fn for_each_action(lab: &Lab, changes: &Value, up: &str) -> [String; 2] {
    ["Condition", "Replace"].map(|action| {
        let name = action.to_lowercase();
        let own = json!({"holdTimeout": "8s", "timeoutAction": action, "nodeSelector": on_pool(&name)});
        lab.add_rule(&name, own.with(changes.clone()));
        lab.add_node(of_karpenter(node(&name, up).in_pool(&name).tainted(&[KEY])));
        name
    })
}

fn wait_timed_out(lab: &Lab, rules: &[String]) {
    rules.iter().for_each(|rule| drop(lab.wait_event(rule, "HoldTimedOut")));
    assert!(condemned(lab).is_empty());
}

#[track_caller]
fn assert_given_up_no_sooner(lab: &Lab, names: &[String], wait: i64, after: &str) {
    wait_eq(|| condemned(lab), names);
    for name in names {
        let entry = lab.status(name)["history"][0].take();
        assert!(seconds(&entry["time"]) >= seconds(&json!(after)) + wait, "{entry} came too soon after {after}");
    }
}

#[test]
fn the_clock_starts_again_when_a_toleration_is_added() {
    let lab = lab();
    let (_controller, agent) = (lab.controller(), lab.api.create(DAEMON_SETS, &daemon_set(json!([]))));
    let needs = json!({"daemonSets": [{"namespace": "default", "name": "agent"}], "joinWindow": "0s"});
    let names = for_each_action(&lab, &needs, "True");
    lab.add_node(of_karpenter(node("sound", "True").in_pool("replace").tainted(&[KEY])));
    wait_timed_out(&lab, &names);
    lab.wait_event("sound", "HoldTimedOut");
    let mended = now();
    lab.api.patch(&format!("{DAEMON_SETS}/agent"), &daemon_set(json!([{"operator": "Exists"}])));
    lab.wait_ready("replace", "True", "Enforcing");
    lab.api.create(PODS, &pod_of(&agent, "sound"));
    set_ready(&lab, "sound", "True");
    assert_given_up_no_sooner(&lab, &names, 8, &mended);
}

#[test]
fn time_in_line_for_a_check_is_not_held_against_a_node_that_then_loses_a_requirement() {
    let lab = lab();
    let _controller = lab.controller();
    let names = for_each_action(&lab, &checking(json!({})), "True");
    wait_timed_out(&lab, &names);
    let set_all = |up| names.iter().for_each(|name| drop(lab.set(name, "Up", up)));
    set_all("False");
    let_pass(2);
    set_all("True");
    let lost = now();
    set_all("False");
    assert_given_up_no_sooner(&lab, &names, 8, &lost);
}

#[test]
fn a_rule_with_a_longer_timeout_is_waited_for_and_the_clock_starts_again_when_its_taint_goes() {
    let lab = lab();
    let _controller = lab.controller();
    let everywhere = json!({"matchLabels": {"pool": null, "kubernetes.io/os": "linux"}});
    let network = json!({"conditions": wanting(&["Net"]), "taint": taint(NETWORK), "nodeSelector": everywhere});
    lab.add_rule("network", network.with(json!({"holdTimeout": "1h"})));
    let names = for_each_action(&lab, &json!({}), "False");
    wait_timed_out(&lab, &names);
    assert_has(&explain(&lab, "replace"), &["deletes the Node once its own fault has lasted for 1h with no break"]);
    let_pass(3);
    let opened = now();
    names.iter().for_each(|name| drop(lab.set(name, "Net", "True")));
    assert_given_up_no_sooner(&lab, &names, 8, &opened);
}

#[test]
fn a_node_that_dies_is_at_fault_whatever_its_pod_shows() {
    let lab = lab();
    let _controller = lab.controller();
    let names = for_each_action(&lab, &checking(json!({})), "True");
    lab.set_pod_status(&lab.next_check_pod("replace"), running());
    lab.next_check_pod("condition");
    let died = now();
    names.iter().for_each(|name| drop(lab.set(name, "Ready", "Unknown")));
    assert_given_up_no_sooner(&lab, &names, 8, &died);
    assert_has(lab.status("replace")["history"][0]["message"].text(), &["had stopped reporting"]);
}

#[test]
fn a_check_that_cannot_run_on_one_node_excuses_no_other() {
    let lab = lab();
    let _controller = lab.controller();
    let names = for_each_action(&lab, &checking(json!({"attempts": 1})), "True");
    let sick =
        names.clone().map(|name| lab.add_node(of_karpenter(node(&format!("sick-{name}"), "True").in_pool(&name))));
    for _ in 0..2 {
        sick.iter().for_each(|node| drop(lab.run_check(node.name(), 75)));
    }
    for name in &names {
        assert_has(&lab.wait_ready(name, "False", "CheckCannotRun"), &["sick-"]);
        lab.run_check(name, 1);
    }
    wait_eq(|| condemned(&lab), names);
}

#[test]
fn a_daemon_set_that_lacks_a_toleration_excuses_only_the_nodes_that_it_is_meant_for() {
    let lab = lab();
    let (_controller, for_gpus) = (lab.controller(), json!({"spec": {"nodeSelector": {"gpu": "yes"}}}));
    lab.api.create(DAEMON_SETS, &daemon_set(json!([])).with(json!({"spec": {"template": for_gpus}})));
    let needs = json!({"daemonSets": [{"namespace": "default", "name": "agent", "whereScheduled": true}]});
    lab.add_rule("r", on_timeout("Replace").with(needs));
    lab.add_node(of_karpenter(node("gpu", "False").with(json!({"metadata": {"labels": {"gpu": "yes"}}}))));
    lab.wait_ready("r", "False", "MissingToleration");
    lab.wait_event("gpu", "HoldTimedOut");
    lab.add_node(of_karpenter(node("plain", "False")));
    wait_eq(|| condemned(&lab), ["plain"]);
}

#[test]
fn a_finished_pod_is_no_work_and_nodes_with_work_starve_no_other_and_get_one_warning_each() {
    let lab = lab();
    let _controller = lab.controller();
    lab.add_rule("r", json!({"holdTimeout": "1h", "timeoutAction": "Replace"}));
    let busy = Vec::from_iter((10..28).map(|number| format!("busy-{number}")));
    for name in busy.iter().map(String::as_str).chain(["validated"]) {
        lab.add_node(of_karpenter(node(name, "False").tainted(&[KEY])));
        let spec = json!({"nodeName": name, "containers": [{"name": "c", "image": "i"}]});
        lab.api.create(PODS, &json!({"metadata": {"name": format!("on-{name}")}, "spec": spec}));
    }
    lab.api.patch(&format!("{PODS}/on-validated/status"), &json!({"status": {"phase": "Succeeded"}}));
    lab.edit_rule("r", json!({"holdTimeout": "1s"}));
    wait_eq(|| condemned(&lab), ["validated"]);

    // The first two nodes have been looked at again by the time that the third goes.
    lab.api.delete(&format!("{PODS}/on-busy-12?gracePeriodSeconds=0")).ok();
    wait_eq(|| condemned(&lab), ["busy-12", "validated"]);
    for name in &busy {
        let warning = lab.wait_event(name, "NodeSpared");
        assert_has(warning["note"].text(), &[&format!("the pod default/on-{name} is on it")]);
        assert_eq!((warning["type"].text(), &warning["series"]), ("Warning", &Value::Null));
        assert_eq!(lab.reasons(name).iter().filter(|reason| *reason == "NodeSpared").count(), 1);
    }
}
