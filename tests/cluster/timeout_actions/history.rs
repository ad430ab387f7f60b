//! What remains of machines that have failed.

use super::*;

#[test]
fn two_nodes_fail_and_are_replaced_and_their_machines_can_be_named_the_morning_after() {
    let lab = lab();
    let (mut controller, karpenter) = (lab.controller(), Karpenter::start(&lab.api));
    lab.add_rule("r", without_conditions(checking(json!({"attempts": 1})).with(json!({"timeoutAction": "Replace"}))));
    let labels = json!({"node.kubernetes.io/instance-type": "p5.48xlarge"});
    let machine = json!({"metadata": {"labels": labels}, "spec": {"providerID": "aws:///a/i-0123\u{1b}[2J"}});
    lab.add_node(of_karpenter(node("n", "").tainted(&[KEY]).with(machine)));
    for (name, code) in [("n", 3), ("nx", 3), ("nxx", 0)] {
        lab.run_check(name, code);
    }
    wait_until("the count to end", || karpenter.replaced().len() == 2 && lab.status("r")["replacements"].is_null());
    controller.kill();
    let _controller = lab.controller();
    lab.add_node(node("later", ""));
    lab.wait_status("r", json!({"summary": {"held": 1}}));

    let history = lab.status("r")["history"].take();
    assert_eq!(history.each("node"), ["nx", "nx", "n", "n"]);
    assert_eq!(history.each("outcome"), ["Replaced", "CheckFailed", "Replaced", "CheckFailed"]);
    assert_eq!(history.each("providerID"), ["", "", "aws:///a/i-0123[2J", "aws:///a/i-0123[2J"]);
    assert_eq!(history.each("instanceType"), ["p5.48xlarge"; 4]);
    let words = ["failed check 'burn-in' in 1 attempt", "exit code 3: GPU 3 has fallen off the bus"];
    history.each("message").iter().for_each(|message| assert_has(message, &words));

    assert_has(&lab.kubectl("readiness status r").ok(), &["n Replaced p5.48xlarge aws:///a/i-0123", "nx CheckFailed"]);
    let json = |command: &str| serde_json::from_str::<Value>(&lab.kubectl(command).ok()).unwrap();
    assert_eq!(json("readiness status r -o json")["rules"][0]["history"], history);
    assert_has(&explain(&lab, "n"), &["n is gone", "Replaced under rule r", "Machine: aws:///a/i-0123", words[1]]);
    assert_eq!(json("readiness explain n -o json")["history"][0], history[2].clone().with(json!({"rule": "r"})));
    assert_eq!(lab.kubectl("readiness explain never-was").code, 1);
}

#[test]
fn a_failed_check_is_kept_under_any_action_even_if_its_node_is_gone_at_once() {
    let lab = lab();
    let _controller = lab.controller();
    lab.add_rule("r", checking(json!({"attempts": 1})));
    lab.add_node(node("n", "True"));
    lab.run_check("n", 1);
    lab.wait_result("n", "failed");
    lab.api.delete(&node_path("n")).ok();
    lab.wait_status("r", json!({"summary": {"matched": 0}}));
    assert_eq!(lab.status("r")["history"].each("outcome"), ["CheckFailed"]);
}

#[test]
fn an_action_that_is_refused_leaves_no_entry() {
    let lab = lab();
    let proxy = Proxy::to(&lab);
    let _controller = lab.controller_at(&proxy.url, &[]);
    proxy.judge(|call| if call.path == "/api/v1/nodes/refused/status" { Fault::Refuse(403) } else { Fault::None });
    lab.add_rule("r", on_timeout("Condition"));
    ["refused", "set"].iter().for_each(|name| drop(lab.add_node(node(name, "False"))));
    assert_has(lab.wait_event("refused", "EvaluationError")["note"].text(), &["Cannot set the condition"]);
    wait_eq(|| condemned(&lab), ["set"]);
    wait_eq(|| lab.status("r")["history"].each("node"), ["set"]);
    let entry = lab.status("r")["history"][0].take();
    assert_eq!(
        (entry["outcome"].text(), entry["message"].text()),
        ("ConditionSet", "The node had waited 1s for Up (False)")
    );
}
