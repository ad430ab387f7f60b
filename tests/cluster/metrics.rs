use crate::support::*;

/// A controller that has had cause to export every metric.
fn exercised(cluster: &Cluster) -> Controller {
    let controller = cluster.controller();
    cluster.add_rule("r", json!({}));
    cluster.add_rule("once", json!({"enforcementMode": "bootstrap-only", "taint": {"key": "readiness.k8s.io/once"}}));
    cluster.add_rule("dry", json!({"dryRun": true, "taint": {"key": "readiness.k8s.io/dry"}}));
    cluster.add_nodes(3, "False");
    cluster.add_node(node("stranger", "").in_pool("b").tainted(&[KEY, "example.com/other"]));
    controller.wait_until_done();
    cluster.report("n0000", condition("Up", "True").with(json!({"lastTransitionTime": "2999-01-01T00:00:00Z"})));
    controller.wait_until_done();
    controller
}

fn file(path: &str) -> Value {
    serde_saphyr::from_str(&std::fs::read_to_string(format!("{ROOT}/{path}")).unwrap()).unwrap()
}

#[test]
fn metrics_are_exact_name_no_node_and_go_with_their_rule() {
    let cluster = Cluster::new();
    let controller = exercised(&cluster);
    let scrape = controller.scrape();
    let exact = [
        ("build_info{version=", 1),
        ("rules_total", 3),
        (r#"rules{dry_run="true",enforcement_mode="continuous"}"#, 1),
        (r#"rule_matched_nodes{rule="dry"}"#, 3),
        (r#"rule_nodes{rule="r",state="held"}"#, 2),
        (r#"rule_nodes{rule="r",state="released"}"#, 1),
        (r#"nodes_by_state{rule="r",state="not_ready"}"#, 2),
        (r#"nodes_by_state{rule="once",state="bootstrapping"}"#, 2),
        (r#"nodes_by_state{rule="once",state="ready"}"#, 1),
        (r#"blocked_nodes{condition="Up",rule="r"}"#, 2),
        (r#"failed_nodes{rule="r"}"#, 0),
        ("unowned_taints", 1),
        (r#"taint_operations_total{operation="add",rule="r"}"#, 3),
        (r#"taint_operations_total{operation="remove",rule="r"}"#, 1),
        (r#"bootstrap_completed_total{rule="once"}"#, 1),
        (r#"bootstrap_duration_seconds_bucket{rule="once",le="1200"}"#, 1),
        (r#"reconciliation_latency_seconds_count{operation="add_taint",rule="r"}"#, 3),
        (r#"enforcement_latency_seconds_count{operation="add",rule="r"}"#, 3),
        (r#"enforcement_latency_seconds_count{operation="remove",rule="r"}"#, 1),
        (r#"reconciliation_latency_seconds_sum{operation="remove_taint",rule="r"}"#, 0),
        ("events_dropped_total", 0),
    ];
    for (series, value) in exact {
        assert_eq!(
            metric_in(&scrape, &format!("node_readiness_{series}")),
            Some(value.into()),
            "{series} in\n{scrape}"
        );
    }
    let positive = [
        r#"node_readiness_oldest_hold_seconds{rule="r"}"#,
        r#"node_readiness_condition_failures_total{condition="Up",rule="r"}"#,
        r#"node_readiness_evaluation_duration_seconds_count{rule="r"}"#,
        r#"node_readiness_rule_last_reconciliation_timestamp_seconds{rule="r"}"#,
        "process_resident_memory_bytes",
        r#"leader_election_master_status{name="ba65f13e.readiness.node.x-k8s.io"}"#,
        r#"rest_client_requests_total{code="200",host="127.0.0.1"#,
        r#"workqueue_adds_total{controller="nodereadiness-controller",name="nodereadiness-controller"}"#,
        r#"workqueue_queue_duration_seconds_count{controller="node",name="node"}"#,
        r#"controller_runtime_reconcile_total{controller="nodereadiness-controller",result="success"}"#,
        r#"controller_runtime_reconcile_time_seconds_count{controller="node"}"#,
    ];
    positive.iter().for_each(|series| wait_until(series, || controller.metric(series) > Some(0.0)));
    assert_has(
        &scrape,
        &["workqueue_depth{", "workqueue_retries_total{", "controller_runtime_reconcile_errors_total{"],
    );
    assert!(!scrape.contains("n0000") && !scrape.contains(r#"rule_nodes{rule="dry""#));

    cluster.delete_rule("once");
    wait_until("the series to go", || !controller.scrape().contains(r#"rule="once""#));
}

#[test]
fn every_dashboard_and_alert_query_names_metrics_that_exist() {
    let cluster = Cluster::new();
    let controller = exercised(&cluster);
    cluster.allow_checks();
    cluster.add_rule("checked", json!({"checks": [check("c")], "nodeSelector": on_pool("checked")}));
    cluster.add_node(node("checked", "True").in_pool("checked"));
    cluster.set_pod_status(&wait_for("the pod", || cluster.check_pods("checked").pop()), exited(0, ""));
    controller.wait_metric("check_duration_seconds_count", 1);
    let scrape = controller.scrape();
    let (dashboard, alerts) = (file("config/grafana/dashboard.json"), file("config/components/monitoring/alerts.yaml"));
    let mut queries: Vec<_> =
        dashboard["panels"].items().iter().flat_map(|panel| panel["targets"].each("expr")).collect();
    queries.extend(
        dashboard["templating"]["list"].items()[1..].iter().map(|variable| variable["query"].text().to_owned()),
    );
    queries.extend(alerts["spec"]["groups"][0]["rules"].each("expr"));
    assert!(queries.len() > 20);
    for query in queries {
        let words = query.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
        let names: Vec<_> = words.filter(|word| word.contains('_') && !word.starts_with('_')).collect();
        let names: Vec<_> =
            names.into_iter().filter(|name| !["histogram_quantile", "label_values"].contains(name)).collect();
        let exists = |name: &&str| scrape.lines().any(|line| line.split(['{', ' ']).next() == Some(name));
        assert!(!names.is_empty() && names.iter().all(exists), "{query}");
    }
}

#[test]
#[ignore = "needs promtool; `make test-promtool` runs it"]
fn promtool_accepts_the_metrics_the_alerts_and_the_dashboards_queries() {
    let cluster = Cluster::new();
    let checked = run(tool("promtool").args(["check", "metrics"]), exercised(&cluster).scrape().as_bytes());
    // The name is upstream's, and dashboards read it.
    assert_eq!(
        checked.stderr.trim(),
        r#"node_readiness_rules_total non-counter metrics should not have "_total" suffix"#
    );

    cluster.scratch.write("rules.json", file("config/components/monitoring/alerts.yaml")["spec"].to_string());
    let tests = cluster
        .scratch
        .write("alerts-test.yaml", std::fs::read(format!("{ROOT}/tests/fixtures/alerts-test.yaml")).unwrap());
    run(tool("promtool").args(["test", "rules", &tests]), b"").ok();

    let dashboard = file("config/grafana/dashboard.json");
    let queries = dashboard["panels"].items().iter().flat_map(|panel| panel["targets"].each("expr"));
    let records = queries.map(|query| json!({"record": "a:b", "expr": query.replace("$__rate_interval", "5m")}));
    let groups = json!({"groups": [{"name": "dashboard", "rules": Value::from_iter(records)}]});
    run(tool("promtool").args(["check", "rules", &cluster.scratch.write("dashboard.json", groups.to_string())]), b"")
        .ok();
}

#[test]
fn each_hold_is_timed_with_its_outcome_and_the_requirement_that_came_last_is_counted() {
    let cluster = Cluster::new();
    let controller = cluster.controller();
    // A label has no date, so only watching shows that it came last. The second rule shares the taint, and outlasts it.
    cluster.add_rule("r", json!({"labels": [{"key": "scanned", "operator": "Exists"}], "releaseAfter": "1s"}));
    cluster.add_rule("sharer", json!({"conditions": wanting(&["Other"])}));
    cluster.add_nodes(5, "False");
    controller.wait_until_done();
    let label = |name| cluster.patch_node(name, json!({"metadata": {"labels": {"scanned": "yes"}}}));
    for name in ["n0000", "n0001"] {
        cluster.set(name, "Up", "True");
        label(name);
    }
    label("n0002");
    cluster.set("n0002", "Up", "True");
    cluster.annotate("n0003", EXEMPT, Some("r"));
    cluster.move_to_pool("n0004", "b");
    for (outcome, holds) in [("met", 3), ("exempt", 1), ("deselected", 1)] {
        controller.wait_metric(
            &format!(r#"hold_duration_seconds_count{{began="joining",outcome="{outcome}",rule="r"}}"#),
            holds,
        );
    }
    controller.wait_metric(r#"last_requirement_total{condition="label/scanned",rule="r"}"#, 2);
    controller.wait_metric(r#"last_requirement_total{condition="Up",rule="r"}"#, 1);

    let sharer = cluster.rule("sharer").uid().to_owned();
    let since = k8s_openapi::jiff::Timestamp::now() - k8s_openapi::jiff::SignedDuration::from_mins(90);
    let record = cluster.node("n0000").record(&sharer).unwrap().with(json!({"since": since, "began": "in-service"}));
    cluster.annotate("n0000", &format!("{RECORD}{sharer}"), Some(&record.to_string()));
    cluster.set("n0000", "Other", "True");
    let note = cluster.wait_event("n0000", "TaintRemoved")["note"].text().to_owned();
    assert_has(&note, &["removed by rule 'sharer': the requirements are met. The hold lasted 1h3"]);
    let lasted = controller
        .metric(r#"node_readiness_hold_duration_seconds_sum{began="in-service",outcome="met",rule="sharer"}"#);
    assert!(lasted >= Some(5400.0) && lasted < Some(5400.0 + PATIENCE.as_secs_f64()), "{lasted:?}");
}
