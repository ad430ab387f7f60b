//! What is from before a boot opens nothing, and what is from after it counts.

use super::*;
use crate::reporter;

/// A machine `n` whose pod `agent-n` has been Ready for an hour.
fn machine_with_agent(cluster: &Cluster) {
    cluster.add_node(machine("n"));
    add_ready_pod(cluster, &add_agent(cluster, "agent", json!({})), "n");
    cluster
        .api
        .patch(&format!("{PODS}/agent-n/status"), &json!({"status": {"conditions": [dated("Ready", "True", 3600)]}}));
}

#[test]
fn an_old_pod_counts_only_once_the_rebooted_node_has_been_ready_for_twenty_seconds() {
    let cluster = Cluster::new();
    machine_with_agent(&cluster);
    let controller = cluster.controller();
    let uid = cluster.add_rule("r", rejoining(waiting_for("agent")));
    wait_for_boot(&cluster, "n", &uid, "first");
    cluster
        .patch_node_status("n", json!({"nodeInfo": {"bootID": "second"}, "conditions": [condition("Ready", "False")]}));
    cluster.wait_tainted(&["n"]);
    let_pass(21);
    controller.wait_until_done();
    assert_eq!(cluster.tainted(), ["n"]);
    drop(controller);

    let (_controller, ready) = (cluster.controller(), Instant::now());
    cluster.set("n", "Ready", "True");
    cluster.wait_tainted(&[]);
    assert!(ready.elapsed() >= Duration::from_secs(19));
}

#[test]
fn a_reboot_starts_the_timeout_anew_with_its_label_its_count_and_its_warning() {
    let cluster = Cluster::new();
    let controller = cluster.controller();
    let uid = cluster.add_rule("r", rejoining(json!({"holdTimeout": "1h", "timeoutAction": "Label"})));
    cluster.add_node(machine("n"));
    cluster.set("n", "Up", "False");
    let backdated = wait_record(&cluster, "n", &uid).with(json!({"since": "2020-01-01T00:00:00Z"}));
    cluster.annotate("n", &format!("{RECORD}{uid}"), Some(&backdated.to_string()));
    let is_labelled = || cluster.node("n")["metadata"]["labels"][TIMED_OUT] == "true";
    wait_until("the label", is_labelled);
    cluster.wait_event("n", "HoldTimedOut");

    reboot(&cluster, "n", "second");
    wait_until("the label to go", || !is_labelled());
    cluster.wait_status("r", json!({"summary": {"held": 1, "timedOut": 0}}));
    cluster.edit_rule("r", json!({"holdTimeout": "1s"}));
    wait_until("the label", is_labelled);
    controller.wait_until_done();
    assert_eq!(cluster.reasons("n").iter().filter(|reason| *reason == "HoldTimedOut").count(), 2);
}

#[test]
fn a_boot_is_stored_with_the_reports_that_a_late_reboot_must_void() {
    let cluster = Cluster::new();
    let proxy = Proxy::to(&cluster);
    machine_with_agent(&cluster);
    let late = "readiness.k8s.io/late";
    let pod_rule = cluster.add_rule("r", rejoining(waiting_for("agent")));
    let late_rule =
        cluster.add_rule("late", rejoining(json!({"conditions": wanting(&["Late"]), "taint": {"key": late}})));
    proxy.inject(Fault::Hold, is_about_pods);
    let controller = cluster.controller_at(&proxy.url, &[]);
    controller.wait_until_done();
    assert_eq!(cluster.node("n").annotated(BOOT), [&late_rule]);
    proxy.heal();
    wait_for_boot(&cluster, "n", &pod_rule, "first");
    cluster.set("n", "Late", "True");
    wait_eq(|| cluster.node("n").taint_keys().len(), 0);
    drop(controller);

    // The node stays Ready, so only the stored reports show that these two are old.
    reboot(&cluster, "n", "second");
    let _controller = cluster.controller();
    wait_eq(|| cluster.node("n").taint_keys().len(), 2);
}

#[test]
fn a_report_that_names_its_boot_is_judged_by_that_and_not_by_its_date() {
    let cluster = Cluster::new();
    let (url, _server) = serve(axum::Router::new().fallback(async || "ok"));
    let report = |boot: &str| {
        let _reporter = reporter::reporter(&cluster, cluster.api.token.as_ref().unwrap(), &url, &[]);
        let message = || cluster.node("n").condition(reporter::CONDITION)["message"].text().to_owned();
        wait_until("the report", || message().ends_with(&format!("(boot ID {boot})")));
    };
    let redate = |seconds_ago| {
        cluster.report("n", dated(reporter::CONDITION, "True", seconds_ago));
        cluster.report("n", dated("Ready", "True", 600));
    };
    cluster.add_node(machine("n"));
    report("first");
    let uid = cluster.add_rule("r", rejoining(json!({"conditions": wanting(&[reporter::CONDITION])})));
    cluster.controller().wait_until_done();

    reboot(&cluster, "n", "second");
    report("second");
    redate(900);
    cluster.controller().wait_until_done();
    wait_for_boot(&cluster, "n", &uid, "second");
    assert_eq!(cluster.tainted(), [""; 0], "it was made between the boot and Ready");

    reboot(&cluster, "n", "third");
    redate(0);
    cluster.controller().wait_until_done();
    assert_eq!(cluster.tainted(), ["n"], "its date is after Ready, but it names the boot before");
}

#[test]
fn a_stored_rule_that_would_trust_a_csi_node_after_a_reboot_is_enforced_and_not_ready() {
    let cluster = Cluster::with_a_loose_crd();
    let stored = cluster.add_node(machine("n"));
    cluster.add_rule("r", rejoining(needing(json!({"csiDrivers": [{"name": "disk"}]}))));
    cluster.install_crd("crds");
    let _controller = cluster.controller();
    assert_has(&cluster.wait_ready("r", "False", "UnsafeRejoin"), &["Add the driver's DaemonSet to daemonSets"]);
    cluster.wait_tainted(&["n"]);
    cluster.api.create(CSI_NODES, &csi_node(&stored, &["disk"]));
    cluster.wait_tainted(&[]);
    cluster.edit_rule("r", json!({"holdAfter": "1m"}));
    cluster.edit_rule("r", json!({"rejoinOn": null}));
    cluster.wait_ready("r", "True", "Enforcing");
}
