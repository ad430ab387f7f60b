use super::*;
use crate::{
    kinds::plan,
    machines::{machine, reboot, wait_for_boot},
};

#[test]
fn checks_run_in_order_once_all_else_is_met_and_a_pass_is_stored_before_its_pod_goes() {
    let (lab, rule) = (Lab::new(), json!({"checks": [check("first"), check("second")]}));
    let proxy = Proxy::to(&lab);
    let controller = lab.controller_at(&proxy.url, &[]);
    lab.add_rule("r", rule);
    lab.wait_ready("r", "True", "Enforcing");
    let stored = lab.add_node(machine("n").with(json!({"status": {"conditions": [condition("Ready", "True")]}})));
    lab.wait_tainted(&["n"]);
    lab.wait_for_a_look();
    assert!(lab.check_pods("n").is_empty());
    assert_has(&explain(&lab, "n"), &["check/first: wanted True, found waiting for the requirements before it"]);

    lab.set("n", "Up", "True");
    let first = lab.set_pod_status(&lab.next_check_pod("n"), running());
    lab.wait_blocked(
        "1 node held: 1 on check/first (running), 1 on check/second (waiting for the requirements before it)",
    );
    assert_eq!(lab.check_pods("n").len(), 1);
    lab.refuse_writes("nodes", "true");
    lab.set_pod_status(&first, exited(0, ""));
    lab.wait_ready("r", "False", "NodesFailing");
    let second = lab.next_check_pod("n");
    assert!(second.name().starts_with("second-") && lab.check_pods("n").len() == 2, "the pass is not stored yet");
    lab.allow_writes();
    lab.wait_until_deleted(&first);

    lab.api
        .patch(&format!("{TEMPLATES}/burn"), &pod_template(json!({"containers": [{"name": "burn", "image": "new"}]})));
    lab.set_pod_status(&second, exited(0, ""));
    lab.wait_tainted(&[]);
    lab.wait_until_deleted(&second);
    lab.wait_for_a_look();
    assert!(lab.check_pods("n").is_empty());
    let passes = Value::from(lab.results("n"));
    assert_eq!(
        [passes.each("state"), passes.each("node"), passes.each("boot")],
        [["passed"; 2], [stored.uid(); 2], ["first"; 2]]
    );

    controller.wait_metric(r#"check_results_total{check="second",result="passed""#, 1);
    controller.wait_metric(r#"check_duration_seconds_count{check="first",result="passed""#, 1);
    let startup: Value = serde_json::from_str(&lab.kubectl("readiness startup -o json").ok()).unwrap();
    let timed = &startup["rules"][0]["requirements"][2];
    assert_eq!((timed["name"].text(), &timed["cameLast"]), ("check/second", &json!(1)));

    lab.delete_rule("r");
    lab.wait_until_gone("r");
    assert_eq!(lab.node("n").annotated("readiness.k8s.io/"), [""; 0]);
    controller.wait_until_done();
    proxy.forget_calls();
    proxy.expire_watches();
    wait_until("the node watch to reopen", || !proxy.calls(Call::watches_nodes).is_empty());
    controller.wait_until_done();
    assert!(proxy.calls(|call| call.path.contains("/pod")).is_empty());
}

#[test]
fn the_pod_is_the_template_pinned_to_its_node_and_the_scheduler_gives_it_the_devices() {
    let lab = Lab::new();
    let own = json!({"name": "burn", "image": "burn", "env": [{"name": "NODE_NAME", "value": "no"}, {"name": "A", "value": "b"}],
                     "resources": {"limits": {"example.com/gpu": "8"}}});
    let spec = json!({
        "containers": [own],
        "initContainers": [{"name": "prepare", "image": "burn"}],
        "nodeName": "elsewhere",
        "restartPolicy": "Always",
        "tolerations": [{"key": "example.com/gpu", "operator": "Exists"}],
        // This field is newer than the types that the controller is built with.
        "resources": {"limits": {"cpu": "1"}},
    });
    let labelled = json!({"template": {"metadata": {"labels": {"team": "gpu"}}}});
    lab.api.patch(&format!("{TEMPLATES}/burn"), &pod_template(spec).with(labelled));
    lab.add_rule(
        "other",
        json!({"conditions": wanting(&["Other"]), "taint": {"key": "readiness.k8s.io/other", "effect": "NoExecute"}}),
    );
    let uid = lab.add_rule("r", checking(json!({"timeout": "90500ms"})));
    let _controller = lab.controller();
    lab.add_node(node("n", "True").tainted(&["example.com/gpu"]));
    lab.wait_blocked("1 node held: 1 on check/burn-in (could not run)");
    assert_has(&explain(&lab, "n"), &["Insufficient example.com/gpu", "kubectl describe pod -n node-checks burn-in-"]);

    lab.patch_node_status("n", json!({"allocatable": {"example.com/gpu": "8"}, "capacity": {"example.com/gpu": "8"}}));
    let pod = lab.next_check_pod("n");
    let (spec, name) = (&pod["spec"], json!({"name": "NODE_NAME", "value": "n"}));
    let terms =
        &spec["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"]["nodeSelectorTerms"];
    assert_eq!(terms, &json!([{"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["n"]}]}]));
    assert_eq!(
        spec["tolerations"].each("key")[..4],
        ["example.com/gpu", KEY, "readiness.k8s.io/other", "node.kubernetes.io/unschedulable"]
    );
    assert_eq!((&spec["restartPolicy"], &spec["activeDeadlineSeconds"]), (&json!("Never"), &json!(91)));
    assert_eq!(spec["containers"][0]["env"], json!([name, {"name": "A", "value": "b"}]));
    assert_eq!(spec["initContainers"][0]["env"][0], name);
    // An older API server drops that field from the template.
    assert_eq!(spec["resources"]["limits"]["cpu"].as_str(), (minor_version() >= 34).then_some("1"));
    assert_eq!(
        (pod["metadata"]["labels"]["team"].text(), pod["metadata"]["ownerReferences"][0]["uid"].text()),
        ("gpu", &*uid)
    );
}

#[test]
fn a_check_is_for_joining_and_adopted_nodes_and_never_for_one_in_service() {
    let lab = Lab::new();
    let controller = lab.controller();
    lab.add_rule("r", json!({}));
    lab.add_rule("old", in_service(json!({"nodeSelector": on_pool("b")})));
    lab.add_node(node("young", "True"));
    ["serving", "failing"].iter().for_each(|name| drop(lab.add_node(node(name, "True").in_pool("b"))));
    controller.wait_until_done();
    assert_has(&plan(&lab, &[rule("r", checking(json!({})))]), &["No node's taints would change"]);
    let history = History::start(&lab.api);
    ["r", "old"].iter().for_each(|name| lab.edit_rule(name, checking(json!({}))));
    lab.set("failing", "Up", "False");
    lab.wait_tainted(&["failing"]);
    lab.set("failing", "Up", "True");
    lab.wait_tainted(&[]);
    lab.wait_for_a_look();
    lab.wait_status("old", json!({"summary": {"passing": 2, "untested": 2}}));
    assert_eq!(lab.api.list(CHECK_PODS), [Value::Null; 0]);
    assert!(![history.taints_of("young"), history.taints_of("serving")].concat().contains(&true));

    lab.add_node(node("adopted", "True").in_pool("b").tainted(&[KEY]));
    lab.run_check("adopted", 0);
    lab.wait_tainted(&[]);
}

#[test]
fn dry_run_and_suspend_start_no_pod() {
    let lab = Lab::new();
    let _controller = lab.controller();
    lab.add_rule("r", checking(json!({})));
    for (name, field) in [("dry", "dryRun"), ("suspended", "suspend")] {
        lab.add_rule(name, checking(json!({})).with(json!({"nodeSelector": on_pool(name)})));
        lab.add_node(node(name, "False").in_pool(name));
        wait_until("the hold", || lab.node(name).has_taint(KEY));
        lab.edit_rule(name, json!({field: true}));
        lab.set(name, "Up", "True");
    }
    lab.wait_ready("dry", "True", "DryRun");
    lab.wait_ready("suspended", "True", "Suspended");
    lab.wait_for_a_look();
    assert_eq!(lab.api.list(CHECK_PODS), [Value::Null; 0]);
    lab.edit_rule("suspended", json!({"suspend": false}));
    lab.run_check("suspended", 0);
    lab.wait_tainted(&["dry"]);
}

#[test]
fn a_pass_is_for_one_node_and_only_rejoin_on_runs_the_check_again_after_a_reboot() {
    let lab = Lab::new();
    let _controller = lab.controller();
    let only_check = without_conditions(checking(json!({})));
    lab.add_rule("r", only_check.clone());
    let uid = lab.add_rule("again", only_check.with(json!({"rejoinOn": ["Reboot"], "nodeSelector": on_pool("b")})));
    for (name, pool) in [("once", "a"), ("again", "b")] {
        lab.add_node(machine(name).in_pool(pool));
        lab.wait_until_deleted(&lab.run_check(name, 0));
    }
    wait_for_boot(&lab, "again", &uid, "first");
    let annotation = format!("{RESULT}{}", lab.node("again").annotated(RESULT)[0]);
    let copied =
        json!({"metadata": {"annotations": {&annotation: lab.node("again")["metadata"]["annotations"][&annotation]}}});
    lab.add_node(machine("copy").in_pool("b").with(copied));
    ["once", "again"].iter().for_each(|name| drop(reboot(&lab, name, "second")));
    let (interrupted, _) = (lab.next_check_pod("again"), lab.next_check_pod("copy"));
    assert_eq!(lab.tainted(), ["again", "copy"]);

    reboot(&lab, "again", "third");
    lab.wait_until_deleted(&interrupted);
    lab.run_check("again", 0);
    lab.wait_tainted(&["copy"]);
    assert!(lab.check_pods("once").is_empty());
}

#[test]
fn parallelism_bounds_the_pods_and_a_node_costs_one_pod_and_two_writes() {
    let lab = Lab::new();
    let proxy = Proxy::to(&lab);
    let controller = lab.controller_at(&proxy.url, &[]);
    lab.add_rule("r", checking(json!({"parallelism": 2})));
    lab.wait_ready("r", "True", "Enforcing");
    lab.add_nodes(6, "True");
    for left in [6, 4, 2] {
        let bound =
            || Vec::from_iter(lab.api.list(CHECK_PODS).into_iter().filter(|pod| pod["spec"]["nodeName"].is_string()));
        wait_eq(|| (lab.tainted().len(), bound().len()), (left, 2));
        controller.wait_until_done();
        assert_eq!(proxy.calls(makes_pod).len(), 8 - left);
        let ended = Vec::from_iter(bound().iter().map(|pod| lab.set_pod_status(pod, exited(0, ""))));
        ended.iter().for_each(|pod| lab.wait_until_deleted(pod));
    }
    assert_eq!((lab.tainted().len(), proxy.calls(makes_pod).len(), proxy.calls(Call::writes_node).len()), (0, 6, 12));
}

#[test]
fn a_new_node_costs_no_list_of_pods_and_no_request_about_an_old_failure() {
    let lab = Lab::new();
    let proxy = Proxy::to(&lab);
    let controller = lab.controller_at(&proxy.url, &[]);
    lab.add_rule("r", one_attempt());
    lab.add_node(node("failed", "True"));
    lab.run_check("failed", 1);
    lab.wait_result("failed", "failed");
    controller.wait_until_done();
    proxy.forget_calls();
    lab.add_node(node("new", "True"));
    lab.wait_until_deleted(&lab.run_check("new", 0));
    controller.wait_until_done();
    let lists_pods = |call: &Call| {
        call.method == "GET" && call.path.ends_with("/pods") && !call.is_watch() && !call.checks_version()
    };
    let wasted = proxy.calls(|call| lists_pods(call) || call.path.contains("failed"));
    assert!(wasted.is_empty() && lab.check_pods("failed").len() == 1, "{wasted:?}");
}

#[test]
fn the_sample_runs_its_check_once_the_gpus_are_there() {
    let lab = Lab::new();
    lab.kubectl("apply -f config/samples/burn-in.yaml").ok();
    let (_controller, key) = (lab.controller(), "readiness.k8s.io/burn-in");
    lab.add_node(node("n", "").in_pool("gpu"));
    wait_eq(|| lab.tainted_with(key), ["n"]);
    lab.patch_node_status("n", json!({"allocatable": {"nvidia.com/gpu": "8"}, "capacity": {"nvidia.com/gpu": "8"}}));
    lab.run_check("n", 0);
    wait_eq(|| lab.tainted_with(key).len(), 0);
}
