//! Only the test is judged, and a doubt is settled by a machine of the same kind.

use super::*;
use crate::{
    daemon_sets::{DAEMON_SETS, PODS, daemon_set},
    machines::{ago, machine, reboot},
};

const GPU: &str = "example.com/gpu";

fn of_kind(node: Value, kind: &str) -> Value {
    node.with(json!({"metadata": {"labels": {"node.kubernetes.io/instance-type": kind}}}))
}

fn with_gpus(node: Value, count: u8) -> Value {
    let room = json!({GPU: count.to_string()});
    node.with(json!({"status": {"allocatable": room, "capacity": room}}))
}

fn needing_gpus(name: &str) -> Value {
    json!({"containers": [{"name": name, "image": "burn", "resources": {"limits": {GPU: "8"}}}]})
}

/// The status with one more container, which is in this state.
fn beside(mut status: Value, name: &str, state: Value) -> Value {
    let other = pod_status("", state)["containerStatuses"][0].clone().with(json!({"name": name}));
    status["containerStatuses"].as_array_mut().unwrap().push(other);
    status
}

impl Lab {
    fn add_witness(&self, node: Value) {
        let name = self.add_node(node).name().to_owned();
        self.run_check(&name, 0);
        self.wait_result(&name, "passed");
    }

    /// Waits until a pod of the node has come to nothing, and returns the words that are stored for that.
    #[track_caller]
    fn wait_for_no_verdict(&self, node: &str) -> String {
        let result =
            wait_for("a pod's outcome", || Some(self.result(node)).filter(|result| result["last"].is_object()));
        assert_eq!((result["state"].text(), &result["spent"]), ("owed", &Value::Null), "{result}");
        result["last"]["cause"].text().to_owned()
    }

    /// Changes the spec of the rule's template.
    fn use_template(&self, spec: Value) {
        self.api.patch(&format!("{TEMPLATES}/burn"), &pod_template(spec));
    }
}

#[test]
fn a_sidecar_a_slow_pull_and_exit_code_75_are_no_verdict_even_beside_a_witness() {
    let lab = Lab::new();
    let _controller = lab.controller();
    lab.use_template(json!({"containers": [{"name": "burn", "image": "burn"}, {"name": "helper", "image": "helper"}]}));
    lab.add_rule("r", one_attempt());
    let (runs, ended) =
        (json!({"running": {}}), |code: i32| json!({"terminated": {"exitCode": code, "finishedAt": now()}}));
    let test = |code| beside(exited(code, ""), "helper", ended(0));
    let end = |name: &str, status: Value| {
        lab.add_node(node(name, "True"));
        lab.set_pod_status(&lab.next_check_pod(name), status)
    };

    let meshed = end("meshed", beside(test(0), "proxy", runs).with(json!({"phase": "Running"})));
    lab.wait_result("meshed", "passed");
    lab.wait_until_deleted(&meshed);

    end("broken-proxy", beside(test(3), "proxy", json!({"terminated": {"exitCode": 1, "finishedAt": ago(5)}})));
    let late = json!({"phase": "Failed", "reason": "DeadlineExceeded"});
    end("plain-sidecar", beside(exited(0, ""), "helper", ended(137)).with(late.clone()));
    for name in ["broken-proxy", "plain-sidecar"] {
        assert_has(&lab.wait_for_no_verdict(name), &["A sidecar must be a native one"]);
        assert_has(&explain(&lab, name), &["A sidecar must be a native one"]);
    }
    let killed = json!({"terminated": {"exitCode": 137, "startedAt": ago(200), "finishedAt": now()}});
    end("slow-pull", pod_status("Failed", killed).with(late).with(json!({"startTime": ago(600)})));
    assert_has(&lab.wait_for_no_verdict("slow-pull"), &["of its 10m to start the test"]);

    end("cannot-test", test(75));
    lab.wait_for_no_verdict("cannot-test");
    lab.wait_ready("r", "True", "Enforcing");
    lab.set_pod_status(&lab.next_check_pod("cannot-test"), test(75));
    assert_has(&lab.wait_ready("r", "False", "CheckCannotRun"), &["cannot run on cannot-test: its pod could not test"]);
    assert!(!explain(&lab, "slow-pull").contains("cannot-test"));
    lab.wait_status("r", json!({"summary": {"held": 4, "timedOut": 0}}));
}

#[test]
fn a_doubt_costs_an_attempt_only_if_the_same_template_has_passed_on_the_same_kind() {
    let lab = Lab::new();
    let _controller = lab.controller();
    lab.add_rule("r", one_attempt());
    lab.add_witness(of_kind(machine("outdated-witness"), "untried"));
    lab.use_template(json!({"terminationGracePeriodSeconds": 1}));
    lab.add_witness(of_kind(machine("witness"), "tried"));

    let end = |status: Value| move |lab: &Lab, _: &str, pod: &Value| drop(lab.set_pod_status(pod, status.clone()));
    let under_the_test = |mishap: fn(&Lab, &str, &Value)| {
        move |lab: &Lab, name: &str, pod: &Value| {
            lab.set_pod_status(pod, running());
            let one_runs = || lab.rule("r").condition("NodesReleased")["message"].text().contains("(running)");
            wait_eq(one_runs, true);
            mishap(lab, name, pod);
            wait_eq(one_runs, false);
        }
    };
    type Mishap<'a> = &'a dyn Fn(&Lab, &str, &Value);
    let mishaps: [(&str, Mishap, &str); 8] = [
        ("not-executable", &end(exited(126, "")), "could not run its program"),
        ("not-found", &end(exited(127, "")), "could not run its program"),
        ("other-processor", &end(exited(255, "exec /burn: exec format error")), "could not run its program"),
        ("refused", &end(json!({"phase": "Failed", "reason": "UnexpectedAdmissionError"})), "refused by the kubelet"),
        (
            "not-started",
            &end(pod_status("Failed", json!({"terminated": {"exitCode": 128, "reason": "StartError"}}))),
            "StartError",
        ),
        ("rebooted", &under_the_test(|lab, name, _| drop(reboot(lab, name, "second"))), "when the node rebooted"),
        ("lost-driver", &under_the_test(|lab, name, _| drop(lab.set(name, "Up", "False"))), "when the node lost Up"),
        (
            "unkillable",
            &under_the_test(|lab, _, pod| drop(lab.api.delete(&format!("{CHECK_PODS}/{}", pod.name())))),
            "could not be killed",
        ),
    ];
    for kind in ["tried", "untried"] {
        for (mishap, happen, _) in &mishaps {
            let name = format!("{mishap}-{kind}");
            lab.add_node(of_kind(machine(&name), kind));
            happen(&lab, &name, &lab.next_check_pod(&name));
        }
    }
    for (mishap, _, words) in mishaps {
        assert_has(lab.wait_result(&format!("{mishap}-tried"), "failed")["last"]["cause"].text(), &[words]);
        assert_has(&lab.wait_for_no_verdict(&format!("{mishap}-untried")), &[words]);
    }
    lab.wait_status("r", json!({"summary": {"timedOut": 8}}));
}

#[test]
fn an_error_counts_if_it_comes_before_a_requirement_goes_and_not_if_it_comes_after() {
    let lab = Lab::new();
    let mut controller = lab.controller();
    lab.add_rule("r", one_attempt());
    let [knocked_out, unseen_knocked_out, unseen_lost] =
        ["knocked-out", "unseen-knocked-out", "unseen-lost"].map(|name| {
            lab.add_node(node(name, "True"));
            lab.set_pod_status(&lab.next_check_pod(name), running())
        });
    lab.set_pod_status(&knocked_out, exited(1, ""));
    lab.wait_result("knocked-out", "failed");
    lab.set("knocked-out", "Up", "False");

    // A controller that has seen neither goes by their dates.
    controller.kill();
    lab.set_pod_status(&unseen_knocked_out, exited(1, ""));
    let lost = lab.set("unseen-lost", "Up", "False").condition("Up").clone();
    wait_until("the next second", || *now() > *lost["lastTransitionTime"].text());
    lab.set("unseen-knocked-out", "Up", "False");
    lab.set_pod_status(&unseen_lost, exited(1, ""));
    let _controller = lab.controller();
    lab.wait_result("unseen-knocked-out", "failed");
    assert_has(&lab.wait_for_no_verdict("unseen-lost"), &["lost a requirement"]);
    assert_eq!(lab.result("knocked-out")["state"], "failed");
}

#[test]
fn a_failure_behind_another_gate_is_no_verdict_unless_that_gate_waits_for_the_check() {
    let lab = Lab::new();
    let _controller = lab.controller();
    let both = json!({"matchLabels": null, "matchExpressions": [{"key": "pool", "operator": "Exists"}]});
    lab.add_rule("r", json!({"nodeSelector": both}).with(one_attempt()));
    lab.add_rule("network", json!({"conditions": wanting(&["Network"]), "taint": {"key": "readiness.k8s.io/network"}}));
    // This agent tolerates only its own rule's taint, so that rule cannot open before the check has passed.
    lab.api.create(DAEMON_SETS, &daemon_set(json!([{"key": "readiness.k8s.io/later", "operator": "Exists"}])));
    let later =
        json!({"daemonSets": [{"namespace": "default", "name": "agent"}], "taint": {"key": "readiness.k8s.io/later"}});
    lab.add_rule("later", without_conditions(later.with(json!({"nodeSelector": on_pool("b")}))));
    ["r", "network", "later"].iter().for_each(|name| drop(lab.wait_ready(name, "True", "Enforcing")));

    lab.add_node(node("waited-for", "True").in_pool("b"));
    lab.run_check("waited-for", 1);
    lab.wait_result("waited-for", "failed");

    lab.add_node(node("n", "True"));
    for number in 1..=2 {
        lab.run_check("n", 1);
        wait_eq(|| lab.result("n")["wasted"].clone(), number);
    }
    lab.wait_for_no_verdict("n");
    assert_has(&explain(&lab, "n"), &["exit code 1 while rule network held the node"]);
    lab.wait_for_a_look();
    lab.wait_ready("r", "True", "Enforcing");
    let last_ended = seconds(&lab.result("n")["last"]["time"]);
    lab.set("n", "Network", "True");
    let next = lab.run_check("n", 1);
    assert!(seconds(&next["metadata"]["creationTimestamp"]) < last_ended + 20, "it has waited for its pause");
    lab.wait_result("n", "failed");
}

#[test]
fn a_pod_that_does_not_fit_counts_only_on_an_idle_node_and_a_node_that_waits_leaves_the_rule_ready() {
    let lab = Lab::new();
    let _controller = lab.controller();
    lab.use_template(needing_gpus("burn"));
    lab.add_rule("r", one_attempt());
    lab.add_witness(with_gpus(node("witness", "True"), 8));
    let on = |name: &str, node: &str| {
        lab.api.create(
            PODS,
            &json!({"metadata": {"name": name}, "spec": needing_gpus("work").with(json!({"nodeName": node}))}),
        );
    };
    on("training", "busy");
    on("finished", "short");
    lab.api.patch(&format!("{PODS}/finished/status"), &json!({"status": {"phase": "Succeeded"}}));
    lab.add_node(with_gpus(node("busy", "True"), 8));
    lab.add_node(with_gpus(node("starting", "True"), 8).tainted(&["node.cilium.io/agent-not-ready"]));
    lab.add_node(with_gpus(node("short", "True"), 7));
    lab.add_node(with_gpus(node("broken-runtime", "True"), 8));
    lab.set_pod_status(
        &lab.next_check_pod("broken-runtime"),
        pod_status("Pending", json!({"waiting": {"reason": "CreateContainerError"}})),
    );

    assert_has(
        lab.wait_result("short", "failed")["last"]["cause"].text(),
        &["a node that had no work", "Insufficient"],
    );
    assert_has(lab.wait_result("broken-runtime", "failed")["last"]["cause"].text(), &["CreateContainerError"]);
    lab.wait_status("r", json!({"summary": {"held": 4, "timedOut": 2}}));
    lab.wait_ready("r", "True", "Enforcing");
    assert!(!lab.reasons("r").contains(&"CheckCannotRun".to_owned()));

    lab.add_node(of_kind(with_gpus(node("untried", "True"), 7), "untried"));
    assert_has(&lab.wait_ready("r", "False", "CheckCannotRun"), &["cannot run on untried", "Insufficient"]);
    for (name, cause) in
        [("busy", "the pod default/training"), ("starting", "the taint node.cilium.io/agent-not-ready")]
    {
        let explained = explain(&lab, name);
        assert_has(&explained, &[cause]);
        assert!(!explained.contains("untried"), "{explained}");
    }
    lab.api.delete(&format!("{PODS}/training?gracePeriodSeconds=0")).ok();
    lab.untaint("starting", "node.cilium.io/agent-not-ready");
    ["busy", "starting"].iter().for_each(|name| drop(lab.run_check(name, 0)));
    lab.wait_tainted(&["broken-runtime", "short", "untried"]);
    assert_eq!(lab.result("untried")["spent"], Value::Null);
}

#[test]
fn a_test_that_hangs_and_keeps_its_devices_has_failed_and_a_sidecar_does_not_keep_them() {
    let lab = Lab::new();
    let _controller = lab.controller();
    lab.use_template(needing_gpus("burn"));
    lab.add_rule("r", checking(json!({"timeout": "1s", "attempts": 5})));
    lab.add_node(with_gpus(node("hung", "True"), 8));
    let hung = lab.set_pod_status(&lab.next_check_pod("hung"), running());

    lab.add_rule("meshed", checking(json!({"name": "meshed"})).with(json!({"nodeSelector": on_pool("b")})));
    lab.add_node(with_gpus(node("meshed", "True"), 8).in_pool("b"));
    let runs_on = beside(exited(1, ""), "proxy", json!({"running": {}})).with(json!({"phase": "Running"}));
    lab.wait_until_deleted(&lab.set_pod_status(&lab.next_check_pod("meshed"), runs_on));
    lab.run_check("meshed", 0);
    lab.wait_tainted(&["hung"]);

    let note = lab.wait_event("hung", "CheckFailed")["note"].clone();
    assert_has(note.text(), &["in 2 attempts", &format!("pod {} hangs past its timeout", hung.name())]);
    assert_eq!(lab.result("hung")["state"], "failed");
}
