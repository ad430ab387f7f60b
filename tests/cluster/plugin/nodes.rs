//! Where `explain NODE` sends whoever is on call.

use super::*;
use crate::daemon_sets::{DAEMON_SETS, PODS, pod_of, set_ready};

#[test]
fn it_names_the_daemon_sets_that_our_taints_keep_off_a_node_that_lacks_what_an_agent_brings() {
    let cluster = Cluster::new();
    let (readiness, controller) = (viewer(&cluster), cluster.controller());
    cluster.apply(&[
        agent("device-plugin", json!({})),
        agent("elsewhere", json!({"nodeSelector": {"pool": "b"}})),
        agent("early", json!({})),
        agent("tolerant", tolerating(&[KEY])),
    ]);
    cluster.api.create(PODS, &pod_of(&cluster.api.get(&format!("{DAEMON_SETS}/early")), "n"));
    cluster.add_rule("r", json!({}));
    cluster.add_node(node("n", ""));
    controller.wait_until_done();
    let kinds = [
        ("daemonSets", json!([{"namespace": "default", "name": "tolerant"}])),
        ("conditions", wanting(&["Up"])),
        ("devices", json!([{"driver": "gpu.example.com"}])),
        ("csiDrivers", json!([{"name": "disk.example.com"}])),
        ("resources", json!([{"name": "example.com/gpu"}])),
    ];
    for (kind, entries) in kinds.clone() {
        let others = kinds.iter().map(|(other, _)| (*other, Value::Null));
        cluster.edit_rule("r", others.chain([(kind, entries)]).collect());
        let kept_off =
            json!([{"namespace": "default", "name": "device-plugin", "taints": [format!("{KEY}:NoSchedule")]}]);
        let expected = if kind == "daemonSets" { json!([]) } else { kept_off };
        assert_eq!(parsed(readiness("explain n -o json"))["keptOffDaemonSets"], expected, "{kind}");
    }
    let text = readiness("explain n").ok();
    assert_tidy(&text);
    assert_has(
        &text,
        &["default/device-plugin does not tolerate readiness.k8s.io/gate", "kubectl readiness tolerations"],
    );
}

#[test]
fn a_node_whose_kubelet_is_gone_is_first_said_to_be_unreachable_and_no_agent_is_blamed() {
    let cluster = Cluster::new();
    let (readiness, _controller) = (viewer(&cluster), cluster.controller());
    cluster.apply(&[
        agent("network", tolerating(&[KEY])),
        agent("storage", tolerating(&[KEY])),
        agent("logs", json!({})),
    ]);
    cluster.add_node(node("n", ""));
    cluster.api.create(PODS, &pod_of(&cluster.api.get(&format!("{DAEMON_SETS}/network")), "n"));
    set_ready(&cluster, "n", "True");
    let both = ["network", "storage"].map(|name| json!({"namespace": "default", "name": name}));
    cluster.add_rule("r", json!({"daemonSets": both}));
    cluster.wait_tainted(&["n"]);
    assert_has(&readiness("explain n").ok(), &["To force the node into service"]);

    let _manager = cluster
        .controller_manager_with("nodelifecycle", &["--node-monitor-grace-period=2s", "--node-monitor-period=500ms"]);
    wait_until("the node to be unreachable", || cluster.node("n").has_taint("node.kubernetes.io/unreachable"));
    wait_eq(|| cluster.api.get(&format!("{PODS}/n")).condition("Ready")["status"].clone(), "False");
    let text = readiness("explain n").ok();
    assert_tidy(&text);
    assert!(text.starts_with("n is unreachable: its kubelet stopped reporting"), "{text}");
    assert_has(&text, &["n is held by 1 rule", "Bring the node back, or delete it."]);
    assert!(!["force", "Find out why", "tolerate", "describe pod"].iter().any(|words| text.contains(words)), "{text}");
    let answer = parsed(readiness("explain n -o json"));
    assert!(answer["unreachableSeconds"].is_u64() && answer["exemptionCommand"].is_null(), "{answer}");
}

#[test]
fn it_shows_why_a_pod_waits_and_an_exemption_that_names_no_rule() {
    let cluster = Cluster::new();
    let readiness = viewer(&cluster);
    let stored = cluster.api.create(DAEMON_SETS, &agent("network", tolerating(&[KEY])));
    cluster.add_node(node("n", ""));
    cluster.api.create(PODS, &pod_of(&stored, "n"));
    let selected = json!([{"name": "a", "namespace": "default", "selector": stored["spec"]["selector"]}]);
    cluster
        .add_rule("network", awaiting("network", KEY).with(json!({"daemonSetSelectors": selected, "pods": selected})));
    let waiting = json!({"waiting": {"reason": "CrashLoopBackOff", "message": "back-off 5m0s\x1b[2J\nrestarting"}});
    let mut status = pod_status("Running", waiting);
    status["containerStatuses"][0]["name"] = json!("c");
    cluster.api.patch(&format!("{PODS}/n/status"), &json!({"status": status}));
    cluster.annotate("n", EXEMPT, Some("netwrok, ,\x1b[2J"));

    let text = readiness("explain n").ok();
    assert_tidy(&text);
    let reason = "CrashLoopBackOff (back-off 5m0s[2J restarting)";
    assert_eq!(text.matches(&format!("The pod is waiting: {reason}")).count(), 3, "{text}");
    assert_has(&text, &["names \"netwrok\", and no rule has that name. The nearest rule is network."]);
    assert_has(&readiness("explain pod/n -n default").ok(), &[reason]);
    cluster.annotate("n", EXEMPT, Some("network,*"));
    let answer = parsed(readiness("explain n -o json"));
    assert_eq!(answer["rules"][0]["requirements"][0]["waiting"]["reason"], "CrashLoopBackOff");
    assert_eq!(answer["unknownExemptions"], json!([]));
}
