use super::*;
use crate::machines::TIMED_OUT;

#[test]
fn a_node_that_fails_every_attempt_times_out_at_once_and_explain_says_how_to_try_again() {
    let lab = Lab::new();
    let controller = lab.controller();
    lab.add_rule("r", checking(json!({})).with(json!({"timeoutAction": "Label"})));
    lab.add_node(node("n", "True"));
    // A kubelet reports the end of the container first, and the end of the pod a moment later.
    let first = lab.set_pod_status(&lab.next_check_pod("n"), exited(3, "").with(json!({"phase": "Running"})));
    wait_eq(|| lab.result("n")["spent"].items().len(), 1);
    lab.wait_for_a_look();
    assert!(lab.set_pod_status(&first, json!({"phase": "Failed"}))["metadata"]["deletionTimestamp"].is_null());
    let second = lab.next_check_pod("n");
    lab.wait_blocked("1 node held: 1 on check/burn-in (waiting for another attempt)");
    let ended = &first["status"]["containerStatuses"][0]["state"]["terminated"]["finishedAt"];
    assert!(seconds(&second["metadata"]["creationTimestamp"]) >= seconds(ended) + 10);
    assert_eq!(
        (lab.status("r")["summary"]["timedOut"].as_u64(), lab.reasons("n")),
        (Some(0), vec!["TaintAdded".to_owned()])
    );

    lab.set_pod_status(&second, exited(7, "GPU 3 \u{1b}[31mis gone\n"));
    lab.wait_status("r", json!({"summary": {"held": 1, "timedOut": 1}}));
    wait_eq(|| lab.node("n")["metadata"]["labels"][TIMED_OUT].clone(), "true");
    assert_has(&lab.kubectl("get nrr").ok(), &["TIMEDOUT WRITEERRORS", "NoSchedule 1 0 1 0 True"]);
    let overview = lab.plugin("status", "").ok();
    assert_has(&overview, &["1 timed out for a failed check", "r 1 1 0 1 0 Enforcing"]);
    assert!(!overview.contains("holdTimeout"), "{overview}");
    for about in ["n", "r"] {
        let event = lab.wait_event(about, "CheckFailed");
        assert_eq!(event["type"], "Warning");
        assert_has(event["note"].text(), &["check 'burn-in'", "in 2 attempts", "exit code 7: GPU 3"]);
    }
    lab.wait_ready("r", "True", "Enforcing");
    controller.wait_metric(r#"check_results_total{check="burn-in",result="failed""#, 2);
    let explained = explain(&lab, "n");
    let logs = format!("kubectl logs -n node-checks {}", second.name());
    assert_has(&explained, &["check/burn-in: wanted True, found failed", "exit code 7: GPU 3", "is gone", &logs]);
    assert!(!explained.contains('\u{1b}'));
    lab.wait_for_a_look();
    assert_eq!(lab.check_pods("n").len(), 2);

    let answer: Value = serde_json::from_str(&lab.kubectl("readiness explain n -o json").ok()).unwrap();
    let retry = answer["rules"][0]["requirements"][0]["commands"][1]["command"].text();
    lab.kubectl(retry.strip_prefix("kubectl").unwrap()).ok();
    wait_until("the label to go", || lab.node("n")["metadata"]["labels"][TIMED_OUT].is_null());
    lab.run_check("n", 0);
    lab.wait_tainted(&[]);
}

#[test]
fn the_timeout_runs_from_the_start_and_fails_a_pod_that_the_kubelet_stops_or_cannot_stop() {
    let lab = Lab::new();
    let controller = lab.controller();
    lab.add_rule("r", checking(json!({"timeout": "1s", "attempts": 1})));
    let [stopped, hung, _waiting] = ["stopped", "hung", "waiting"].map(|name| {
        lab.add_node(node(name, "True"));
        lab.next_check_pod(name)
    });
    lab.set_pod_status(&stopped, exited(137, "").with(json!({"reason": "DeadlineExceeded"})));
    lab.set_pod_status(&hung, running());
    lab.wait_blocked("3 nodes held: 2 on check/burn-in (failed), 1 on check/burn-in (not started)");
    for name in ["stopped", "hung"] {
        assert_has(lab.wait_event(name, "CheckFailed")["note"].text(), &["did not end within 1s"]);
    }
    controller.wait_metric(r#"check_results_total{check="burn-in",result="timed-out""#, 2);
}

#[test]
fn a_failed_pod_stays_as_long_as_its_node_and_its_rule_and_a_running_one_as_long_as_the_hold() {
    let lab = Lab::new();
    let _controller = lab.controller();
    lab.add_rule("r", checking(json!({"attempts": 1})));
    let [exempt, deleted, edited, failed, failed_too] =
        ["exempt", "deleted", "edited", "failed", "failed-too"].map(|name| {
            lab.add_node(node(name, "True"));
            lab.set_pod_status(
                &lab.next_check_pod(name),
                if name.starts_with("failed") { exited(1, "") } else { running() },
            )
        });
    ["exempt", "failed"].iter().for_each(|name| lab.annotate(name, EXEMPT, Some("r")));
    lab.api.delete(&node_path("deleted")).ok();
    [exempt, deleted].iter().for_each(|pod| lab.wait_until_deleted(pod));
    lab.edit_rule("r", json!({"checks": null}));
    lab.wait_until_deleted(&edited);
    lab.wait_tainted(&[]);
    assert_eq!(lab.api.list(CHECK_PODS).len(), 2);

    lab.api.delete(&node_path("failed")).ok();
    lab.wait_until_deleted(&failed);
    // A rule can also vanish while no controller runs, so its pods are left to Kubernetes's own garbage collector.
    let _collector = lab.controller_manager("garbagecollector");
    lab.strip_and_delete("r");
    lab.wait_until_deleted(&failed_too);
}
