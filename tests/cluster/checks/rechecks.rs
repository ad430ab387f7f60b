//! Testing a node again, by the annotation, by the plugin, and by the commands in `docs/tasks.md`.

use super::*;
use crate::manual::Guide;

const RECHECK: &str = "readiness.k8s.io/recheck";

/// A rule under which every node is in service from the start, and so untested.
fn with_budget(budget: u8) -> Value {
    in_service(one_attempt()).with(json!({"disruptionBudget": budget, "enforcementMode": "bootstrap-only"}))
}

#[test]
fn each_value_of_the_annotation_acts_once_through_restarts_and_edits() {
    let lab = Lab::new();
    let proxy = Proxy::to(&lab);
    let mut controller = lab.controller_at(&proxy.url, &[]);
    lab.add_rule("r", one_attempt().with(json!({"enforcementMode": "bootstrap-only"})));
    lab.add_node(node("n", "True"));
    lab.add_node(node("outsider", "True").in_pool("b"));
    lab.wait_until_deleted(&lab.run_check("n", 0));
    assert_eq!(lab.node("n").annotated(MARKER).len(), 1);

    ["n", "outsider"].iter().for_each(|name| lab.annotate(name, RECHECK, Some("ticket 1")));
    lab.wait_tainted(&["n"]);
    assert_eq!(lab.kubectl("readiness wait r --timeout 0").code, 3);
    let pod = lab.next_check_pod("n");
    controller.kill();
    controller = lab.controller_at(&proxy.url, &[]);
    lab.wait_until_deleted(&lab.set_pod_status(&pod, exited(0, "")));
    controller.kill();
    controller = lab.controller_at(&proxy.url, &[]);
    lab.edit_rule("r", json!({"checks": [check("burn-in"), check("more")], "joinWindow": "0s"}));
    lab.move_to_pool("outsider", "a");
    lab.wait_status("r", json!({"summary": {"untested": 2}}));
    controller.wait_until_done();
    assert_eq!((lab.tainted().len(), proxy.calls(makes_pod).len()), (0, 2));

    controller.kill();
    lab.annotate("n", RECHECK, Some("ticket 2"));
    controller = lab.controller_at(&proxy.url, &[]);
    for name in ["burn-in", "more"] {
        assert!(lab.run_check("n", 0).name().starts_with(name));
    }
    lab.wait_tainted(&[]);
    controller.kill();
    lab.kubectl("readiness cleanup --yes").ok();
    assert!(lab.api.list(NODES).iter().all(|node| node.annotated("readiness.k8s.io/").is_empty()));
}

#[test]
fn nodes_take_places_in_turn_a_failed_one_keeps_its_place_and_a_cordoned_one_needs_none() {
    let lab = Lab::new();
    let controller = lab.controller();
    lab.add_rule("r", with_budget(1));
    ["a", "b", "c", "repaired"].iter().for_each(|name| drop(lab.add_node(node(name, "True"))));
    lab.wait_status("r", json!({"summary": {"untested": 4}}));
    let listed = lab.kubectl("readiness recheck --untested").ok();
    assert_has(
        &listed,
        &["4 nodes would be tested", "3 nodes must wait for a place in its disruptionBudget of 1", "--yes"],
    );
    assert!(lab.api.list(NODES).iter().all(|node| node.annotated(RECHECK).is_empty()));

    lab.kubectl("readiness recheck a").ok();
    lab.wait_tainted(&["a"]);
    lab.kubectl("readiness recheck node/b c").ok();
    lab.wait_status("r", json!({"summary": {"held": 1, "deferred": 2}}));
    lab.run_check("a", 0);
    lab.run_check("b", 1);
    lab.wait_result("b", "failed");
    // A repair tool that cordons each failed node must not let a bad test go through the fleet.
    ["b", "repaired"].iter().for_each(|name| drop(lab.kubectl(&format!("cordon {name}")).ok()));
    lab.patch_node("repaired", json!({}).tainted(&["node.kubernetes.io/unschedulable"]));
    // `script` gives its command a terminal.
    let on_terminal = ["--quiet", "--return", "--command", "kubectl-readiness recheck repaired --wait", "/dev/null"];
    let mut waiting = Daemon::start(lab.command("script").args(on_terminal), &lab.scratch);
    waiting.wait_for_log("0 nodes passed, 0 failed, and 1 still waiting.");
    lab.run_check("repaired", 0);
    assert!(wait_for("its end", || waiting.exit_status()).success());
    assert!(
        !waiting.log().contains("disruptionBudget") && waiting.log().contains("1 node passed"),
        "{}",
        waiting.log()
    );
    controller.wait_until_done();
    assert_eq!((lab.tainted(), &lab.node("repaired")["spec"]["unschedulable"]), (vec!["b".to_owned()], &json!(true)));
}

#[test]
fn the_plugin_says_up_front_what_keeps_a_node_from_being_tested_and_exits_with_3_unless_all_pass() {
    let lab = Lab::new();
    let _controller = lab.controller();
    lab.add_rule("r", with_budget(0));
    lab.add_rule(
        "evicts",
        with_budget(9).with(json!({"nodeSelector": on_pool("b"), "taint": {"effect": "NoExecute"}})),
    );
    for (name, pool) in [("serving", "a"), ("cordoned", "a"), ("evictable", "b"), ("outsider", "c")] {
        lab.add_node(node(name, "True").in_pool(pool));
    }
    lab.kubectl("cordon cordoned").ok();
    for (arguments, code, words) in [
        ("", 2, "required"),
        ("serving -l pool=a", 2, "cannot be used with"),
        ("serving missing", 1, r#"there is no node named "missing""#),
        ("serving outsider", 1, "no rule with checks selects outsider"),
        ("-l pool=c --yes", 1, "no node that matches"),
    ] {
        let refused = lab.plugin(&format!("recheck {arguments}"), "");
        assert!(refused.code == code && refused.stderr.contains(words), "{arguments}: {refused:?}");
    }
    assert!(lab.node("serving").annotated(RECHECK).is_empty());

    let timed_out = lab.plugin("recheck serving evictable --wait --timeout 2s", "");
    let cautions = ["because its disruptionBudget is 0", "because its taint is NoExecute"];
    assert_has(
        &timed_out.stdout,
        &[cautions[0], cautions[1], "Timed out. 0 nodes passed, 0 failed, and 2 still waiting"],
    );
    assert_eq!(timed_out.code, 3);

    let failed = std::thread::scope(|scope| {
        let waiting = scope.spawn(|| lab.plugin("recheck cordoned --wait --timeout 3m -o json", ""));
        lab.run_check("cordoned", 7);
        waiting.join().unwrap()
    });
    let answer: Value = serde_json::from_str(&failed.stdout).unwrap();
    assert_eq!((failed.code, answer["results"]["failed"].each("node")), (3, vec!["cordoned".to_owned()]));
    assert_has(answer["results"]["failed"][0]["message"].text(), &["check/burn-in", "exit code 7"]);

    // The taint that the plugin advises for NoExecute is adopted, and then the test runs.
    lab.kubectl(&format!("taint node evictable {KEY}:NoExecute")).ok();
    lab.run_check("evictable", 0);
    lab.wait_tainted(&["cordoned"]);
}

#[test]
fn the_commands_of_the_manual_work_with_the_sample() {
    let lab = Lab::new();
    let sections = ["Repair a node that failed its check", "Test nodes again"];
    let (mut page, _controller) = (Guide::sections(&lab, "tasks", &sections), lab.controller());
    let gpus = json!({"nvidia.com/gpu": "8"});
    let add = |name: &str| {
        lab.add_node(node(name, "").in_pool("gpu").with(json!({"status": {"allocatable": gpus, "capacity": gpus}})))
    };
    // The requests are written side by side, so either node may be the first to get the one place in the budget.
    let pass_in_any_order = |nodes: &[&str]| {
        let mut left = nodes.to_vec();
        while !left.is_empty() {
            let is_tested = |name: &&str| lab.check_pods(name).iter().any(|pod| pod["status"]["phase"] == "Pending");
            let next = wait_for("a node's turn", || left.iter().position(is_tested));
            lab.run_check(left.remove(next), 0);
        }
    };
    let mut while_passing = |nodes: &[&str]| {
        std::thread::scope(|scope| {
            let command = scope.spawn(|| page.run_next());
            pass_in_any_order(nodes);
            command.join().unwrap()
        })
    };
    lab.kubectl("apply -f config/samples/burn-in.yaml").ok();
    lab.wait_ready("burn-in", "True", "Enforcing");
    add("gpu-1");
    add("gpu-7");
    lab.run_check("gpu-1", 0);
    (0..2).for_each(|_| drop(lab.run_check("gpu-7", 3)));
    lab.wait_result("gpu-7", "failed");

    assert_has(
        &while_passing(&[]),
        &["gpu-7 burn-in TimedOut", "exit code 3: GPU 3 has fallen off the bus", "kubectl logs"],
    );
    assert_has(&while_passing(&["gpu-7"]), &["1 node passed", "uncordoned"]);
    assert_has(&while_passing(&[]), &["gpu-7 drained"]);
    assert_has(&while_passing(&["gpu-7"]), &["1 node passed", "uncordoned"]);

    // These nodes would wait out the default `holdAfter` first.
    lab.edit_rule("burn-in", json!({"holdAfter": "0s"}));
    assert_has(&while_passing(&[]), &["2 nodes would be tested"]);
    assert_has(&while_passing(&["gpu-1", "gpu-7"]), &["2 nodes passed"]);

    // No kubelet runs the CronJob's pod, so its command is run here, as its ServiceAccount and with its pod's name.
    while_passing(&[]);
    let job = lab.api.get("/apis/batch/v1/namespaces/nrr-system/cronjobs/recheck-gpus")["spec"]["jobTemplate"].take();
    let pod = &job["spec"]["template"]["spec"];
    let words = Vec::from_iter(pod["containers"][0]["command"].items().iter().map(Object::text)).join(" ");
    let account = format!("--as=system:serviceaccount:nrr-system:{}", pod["serviceAccountName"].text());
    let command =
        format!("{} {account}", words.strip_prefix("kubectl").unwrap().replace("$(POD_NAME)", "recheck-gpus-1"));
    wait_until("the new role", || lab.kubectl(&command).code == 0);
    pass_in_any_order(&["gpu-1", "gpu-7"]);
    wait_eq(|| lab.tainted_with("readiness.k8s.io/burn-in").len(), 0);
}
