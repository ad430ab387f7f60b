//! Old evidence opens and closes nothing.

use super::*;

/// A cluster whose node `n` has a Ready pod `agent-n`, with a controller behind a proxy.
fn with_agent(changes: Value) -> (Cluster, Proxy, Controller) {
    let cluster = Cluster::new();
    let proxy = Proxy::to(&cluster);
    cluster.add_node(node("n", "True"));
    add_ready_pod(&cluster, &add_agent(&cluster, "agent", json!({})), "n");
    cluster.add_rule("r", waiting_for("agent").with(changes));
    let controller = cluster.controller_at(&proxy.url, &[]);
    cluster.wait_ready("r", "True", "Enforcing");
    (cluster, proxy, controller)
}

fn wait_pod_shows(cluster: &Cluster, status: &str) {
    let shown = || cluster.status("r")["nodeEvaluations"][0]["conditionResults"].each("currentStatus").pop();
    wait_eq(shown, Some(status.to_owned()));
}

#[test]
fn a_blip_is_not_tainted_while_pods_are_listed_again() {
    let causes: [fn(&Cluster, &Proxy); 2] = [
        |_, proxy| proxy.expire_watches_of(PODS),
        |cluster, _| {
            let edit = json!({"spec": {"template": {"spec": {"nodeSelector": {"pool": "a"}}}}});
            cluster.api.patch(&format!("{DAEMON_SETS}/agent"), &edit);
        },
    ];
    for cause_a_list in causes {
        let (cluster, proxy, controller) = with_agent(json!({"holdAfter": "1h"}));
        let history = History::start(&cluster.api);
        set_ready(&cluster, "agent-n", "False");
        wait_pod_shows(&cluster, "False");
        proxy.inject(Fault::Hold, |call| is_about_pods(call) && call.parameter("fieldSelector").is_empty());
        proxy.forget_calls();
        cause_a_list(&cluster, &proxy);
        wait_until("the list", || {
            !proxy.calls(|call| is_about_pods(call) && call.query.contains_key("limit")).is_empty()
        });
        set_ready(&cluster, "agent-n", "True");
        for hold_after in ["1ms", "0s"] {
            cluster.edit_rule("r", json!({"holdAfter": hold_after}));
            controller.wait_until_done();
        }
        proxy.heal();
        wait_pod_shows(&cluster, "True");
        assert_eq!(history.taints_of("n"), [false]);
    }
}

#[test]
fn a_joining_node_that_plainly_fails_is_held_during_the_first_list_of_pods() {
    let cluster = Cluster::new();
    let proxy = Proxy::to(&cluster);
    add_agent(&cluster, "agent", json!({}));
    proxy.inject(Fault::Hold, is_about_pods);
    cluster.add_rule("r", waiting_for("agent").with(json!({"conditions": wanting(&["Up"]), "joinWindow": "1h"})));
    cluster.add_node(node("failing", "False"));
    cluster.add_node(node("unknown", "True"));
    cluster.controller_at(&proxy.url, &[]).wait_until_done();
    assert_eq!(cluster.tainted(), ["failing"]);
}

#[test]
fn a_pod_that_has_ended_is_not_ready_whatever_its_conditions_say() {
    let (cluster, _proxy, _controller) = with_agent(json!({}));
    cluster.api.patch(&format!("{PODS}/agent-n/status"), &json!({"status": {"phase": "Failed"}}));
    assert_eq!(cluster.api.get(&format!("{PODS}/agent-n")).condition("Ready")["status"], "True");
    cluster.wait_tainted(&["n"]);
}

#[test]
fn a_wait_neither_ends_nor_begins_a_hold_on_the_word_of_a_lagging_watch_of_pods() {
    for (delay, seen, truth) in [("releaseAfter", "True", "False"), ("holdAfter", "False", "True")] {
        let (cluster, proxy, controller) = with_agent(json!({}));
        set_ready(&cluster, "agent-n", truth);
        wait_pod_shows(&cluster, truth);
        wait_eq(|| cluster.tainted().is_empty(), truth == "True");
        cluster.edit_rule("r", json!({delay: "1h"}));
        set_ready(&cluster, "agent-n", seen);
        wait_pod_shows(&cluster, seen);

        let history = History::start(&cluster.api);
        proxy.inject(Fault::Hold, |call| is_about_pods(call) && call.is_watch());
        set_ready(&cluster, "agent-n", truth);
        cluster.edit_rule("r", json!({delay: "1ms"}));
        assert_has(&cluster.wait_ready("r", "False", "NodesFailing"), &["lags behind"]);
        proxy.heal();
        cluster.wait_ready("r", "True", "Enforcing");
        controller.wait_until_done();
        assert_eq!(history.taints_of("n"), [truth == "False"]);
    }
}

#[test]
fn failed_status_writes_count_towards_an_outage() {
    let cluster = Cluster::new();
    let proxy = Proxy::to(&cluster);
    cluster.add_node(node("n", "True"));
    cluster.add_rule("r", in_service(json!({"maxConditionAge": "1h"})));
    let controller = cluster.controller_at(&proxy.url, &[]);
    cluster.wait_ready("r", "True", "Enforcing");
    let history = History::start(&cluster.api);
    // No node is written, so the status is all that shows that the API server takes no writes.
    proxy.inject(Fault::Refuse(500), Call::writes_status);
    let_pass(3);
    cluster.edit_rule("r", json!({"holdTimeout": "1h"}));
    wait_until("two failures", || {
        controller.metric(r#"node_readiness_failures_total{reason="StatusUpdateError""#) >= Some(2.0)
    });
    cluster.edit_rule("r", json!({"maxConditionAge": "3s"}));
    let_pass(4);
    assert_eq!(cluster.tainted(), [""; 0]);
    proxy.heal();
    cluster.wait_tainted(&["n"]);
    assert_eq!(history.taints_of("n"), [false, true]);
}

#[test]
fn ready_does_not_turn_true_while_sources_are_being_loaded() {
    let cluster = Cluster::new();
    let proxy = Proxy::to(&cluster);
    add_agent(&cluster, "agent", json!({"tolerations": []}));
    cluster.add_rule("r", waiting_for("agent"));
    let controller = cluster.controller();
    cluster.wait_ready("r", "False", "MissingToleration");
    drop(controller);

    // Each request is answered in time, and all of them together take longer than a status is held back.
    let stored = cluster.api.get(&format!("{DAEMON_SETS}/agent"));
    (0..8).for_each(|n| add_ready_pod(&cluster, &stored, &format!("n{n}")));
    proxy.shrink_pages(1);
    proxy.inject(Fault::Delay(Duration::from_secs(10)), is_about_pods);
    let _controller = cluster.controller_at(&proxy.url, &[]);
    let since = cluster.rule("r").condition("Ready")["lastTransitionTime"].clone();
    cluster.wait_ready("r", "False", "SourcesLoading");
    proxy.heal();
    cluster.wait_ready("r", "False", "MissingToleration");
    assert_eq!(cluster.rule("r").condition("Ready")["lastTransitionTime"], since);
}
