use super::*;

fn assert_no_verdict(cluster: &Cluster) {
    assert_eq!(
        (cluster.status("r")["summary"]["timedOut"].as_u64(), cluster.tainted()),
        (Some(0), vec!["n".to_owned()])
    );
    assert!(!cluster.reasons("n").contains(&"CheckFailed".to_owned()));
}

#[track_caller]
fn wait_for_cause(cluster: &Cluster, cause: &str) {
    wait_until(cause, || cluster.wait_ready("r", "False", "CheckCannotRun").contains(cause));
    assert_no_verdict(cluster);
}

#[test]
fn no_permission_no_template_and_a_quota_are_named_and_cost_no_attempt() {
    let cluster = Cluster::new();
    let (_controller, _scheduler) = (cluster.controller(), cluster.scheduler());
    cluster.add_rule("r", one_attempt());
    cluster.add_node(node("n", "True"));
    cluster.wait_tainted(&["n"]);
    wait_for_cause(&cluster, "no Role in namespace node-checks. Add that to the chart's checks.namespaces");
    assert_has(&explain(&cluster, "n"), &["no Role in namespace node-checks"]);
    cluster.add_components(&["checks"]);
    wait_for_cause(&cluster, "there is no PodTemplate node-checks/burn");

    let (quotas, none) = ("/api/v1/namespaces/node-checks/resourcequotas", json!({"pods": "0"}));
    cluster.api.create(quotas, &json!({"metadata": {"name": "q"}, "spec": {"hard": none}}));
    cluster.api.patch(&format!("{quotas}/q/status"), &json!({"status": {"hard": none, "used": none}}));
    cluster.api.create(TEMPLATES, &pod_template(json!({})));
    wait_for_cause(&cluster, "exceeded quota");
    cluster.api.delete(quotas).ok();
    cluster.run_check("n", 0);
    cluster.wait_tainted(&[]);
    cluster.wait_ready("r", "True", "Enforcing");
}

#[test]
fn a_pod_that_cannot_be_pulled_or_scheduled_is_named_and_is_made_anew_from_a_mended_template() {
    let lab = Lab::new();
    let _controller = lab.controller();
    lab.add_rule("r", one_attempt());
    lab.add_node(node("n", "True"));
    let waiting = json!({"waiting": {"reason": "ImagePullBackOff", "message": "no such tag"}});
    let unpulled = lab.set_pod_status(&lab.next_check_pod("n"), pod_status("Pending", waiting));
    wait_for_cause(&lab, "check/burn-in cannot run on n: ImagePullBackOff: no such tag");

    let edit = |spec| lab.api.patch(&format!("{TEMPLATES}/burn"), &pod_template(spec));
    edit(json!({"nodeSelector": {"pool": "elsewhere"}}));
    lab.wait_until_deleted(&unpulled);
    wait_for_cause(&lab, "Unschedulable: 0/1 nodes are available");
    edit(json!({"nodeSelector": {"pool": "a"}}));
    lab.run_check("n", 0);
    lab.wait_tainted(&[]);
}

#[test]
fn an_eviction_and_a_requirement_that_fails_midway_cost_no_attempt() {
    let lab = Lab::new();
    let _controller = lab.controller();
    lab.add_rule("r", one_attempt());
    lab.add_node(node("n", "True"));
    let evicted = lab.set_pod_status(&lab.next_check_pod("n"), running());
    let eviction = json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": evicted.name()}});
    lab.api.create(&format!("{CHECK_PODS}/{}/eviction", evicted.name()), &eviction);
    lab.set_pod_status(&evicted, exited(143, ""));
    lab.wait_until_deleted(&evicted);

    let interrupted = lab.set_pod_status(&lab.next_check_pod("n"), running());
    lab.set("n", "Up", "False");
    lab.wait_until_deleted(&interrupted);
    assert_no_verdict(&lab);

    lab.set("n", "Up", "True");
    lab.run_check("n", 0);
    lab.wait_tainted(&[]);
}

#[test]
fn pods_that_die_at_once_come_ever_more_slowly_and_keep_their_slot() {
    let lab = Lab::new();
    let proxy = Proxy::to(&lab);
    let _controller = lab.controller_at(&proxy.url, &[]);
    lab.add_rule("r", checking(json!({"attempts": 1, "parallelism": 1})));
    lab.add_node(node("n", "True"));
    let refused = json!({"phase": "Failed", "reason": "UnexpectedAdmissionError", "message": "no healthy devices"});
    for _ in 0..2 {
        lab.set_pod_status(&lab.next_check_pod("n"), refused.clone());
    }
    wait_for_cause(&lab, "(UnexpectedAdmissionError: no healthy devices)");
    lab.add_node(node("other", "True"));
    lab.run_check("other", 0);
    lab.wait_tainted(&["n"]);
    let made = Vec::from_iter(proxy.calls(makes_pod).iter().map(|call| call.at));
    assert!((made[1] - made[0]).as_secs() >= 10 && (made[2] - made[1]).as_secs() >= 20, "{made:?}");
}
