//! Reboots that the controller watches.

use super::*;
use crate::{daemon_sets::*, reporter};

#[test]
fn one_write_gates_a_rebooted_node_again_in_both_modes_until_its_condition_is_written_again() {
    let cluster = Cluster::new();
    let mut controller = cluster.controller();
    let guarded = json!({"disruptionBudget": 0, "holdAfter": "1h"});
    let once = json!({"enforcementMode": "bootstrap-only", "taint": {"key": "readiness.k8s.io/once"}});
    let uids = [("r", guarded.clone()), ("once", guarded.with(once))]
        .map(|(name, changes)| cluster.add_rule(name, rejoining(changes)));
    cluster.add_node(machine("n"));
    uids.iter().for_each(|uid| wait_for_boot(&cluster, "n", uid, "first"));
    assert_eq!(cluster.node("n").annotated(MARKER).len(), 1);

    let history = History::start(&cluster.api);
    let rebooted = reboot(&cluster, "n", "second");
    cluster.wait_tainted(&["n"]);
    let next = history.states().into_iter().find(|state| state.version() > rebooted.version()).unwrap();
    assert_eq!((next.taint_keys().len(), next.annotated(MARKER).len()), (2, 0));
    assert!(uids.iter().all(|uid| next.record(uid).unwrap()["began"] == "joining"));
    assert_has(cluster.wait_event("n", "NodeRejoined")["note"].text(), &["has rebooted", "joining again"]);
    let explained = cluster.kubectl("readiness explain n").ok();
    assert_has(
        &explained,
        &["The node rebooted", "ago, at 20", "Still waiting for a new report of Up.", "found reported before the boot"],
    );

    controller.kill();
    cluster.controller().wait_until_done();
    assert_eq!(cluster.node("n").taint_keys().len(), 2);
    // The clock of a machine that has just booted can be years behind.
    cluster.report("n", dated("Up", "True", 100_000_000));
    let _controller = cluster.controller();
    wait_eq(|| (cluster.node("n").taint_keys().len(), cluster.node("n").annotated(MARKER).len()), (0, 1));

    cluster.delete_rule("r");
    wait_eq(|| cluster.node("n").annotated(BOOT).join(" "), uids[1].as_str());
    cluster.strip_and_delete("once");
    wait_eq(|| cluster.node("n").annotated("readiness.k8s.io/").len(), 0);
}

#[test]
fn a_pod_counts_once_it_turns_ready_anew_and_what_has_no_date_counts_after_twenty_seconds() {
    let cluster = Cluster::new();
    let controller = cluster.controller();
    let stored = cluster.add_node(machine("n"));
    cluster
        .api
        .create(PODS, &pod_of(&cluster.api.create(DAEMON_SETS, &daemon_set(json!([{"operator": "Exists"}]))), "n"));
    let turn_ready = |ago| {
        cluster
            .api
            .patch(&format!("{PODS}/n/status"), &json!({"status": {"conditions": [dated("Ready", "True", ago)]}}))
    };
    turn_ready(3600);
    cluster.api.create(crate::kinds::CSI_NODES, &crate::kinds::csi_node(&stored, &["disk"]));
    let kinds = [
        ("pod", needs_agent()),
        ("resource", json!({"resources": [{"name": "cpu"}]})),
        ("driver", json!({"csiDrivers": [{"name": "disk"}], "resources": [{"name": "cpu", "atLeast": 0}]})),
        ("label", json!({"labels": [{"key": "pool", "operator": "Exists"}]})),
    ];
    for (name, mut changes) in kinds {
        (changes["conditions"], changes["taint"]) = (Value::Null, json!({"key": format!("readiness.k8s.io/{name}")}));
        wait_for_boot(&cluster, "n", &cluster.add_rule(name, rejoining(changes)), "first");
        cluster.wait_ready(name, "True", "Enforcing");
    }
    controller.wait_until_done();
    let (history, began) = (History::start(&cluster.api), std::time::Instant::now());
    reboot(&cluster, "n", "second");
    wait_eq(|| cluster.node("n").taint_keys().len(), 4);
    turn_ready(7200);
    wait_eq(|| cluster.node("n").taint_keys().len(), 0);
    assert!(began.elapsed().as_secs_f64() > 19.9);
    assert!(
        history.states().iter().any(|state| state.taint_keys().len() == 3 && !state.has_taint("readiness.k8s.io/pod"))
    );
}

#[test]
fn turning_it_on_or_leaving_suspend_or_dry_run_holds_no_node_and_nor_does_one_with_no_boot_id() {
    let cluster = Cluster::new();
    let (proxy, history) = (Proxy::to(&cluster), History::start(&cluster.api));
    let controller = cluster.controller_at(&proxy.url, &[]);
    cluster.add_node(machine("n"));
    cluster.add_node(node("unknown", "True"));
    let uid = cluster.add_rule("r", in_service(json!({})));
    reboot(&cluster, "n", "unheeded");
    controller.wait_until_done();
    assert!(proxy.calls(Call::writes_node).is_empty(), "a rule that uses none of this writes nothing");

    cluster.edit_rule("r", rejoining(json!({})));
    wait_for_boot(&cluster, "n", &uid, "unheeded");
    for field in ["suspend", "dryRun"] {
        cluster.edit_rule("r", json!({field: true}));
        reboot(&cluster, "n", field);
        controller.wait_until_done();
        cluster.edit_rule("r", json!({field: false}));
        wait_for_boot(&cluster, "n", &uid, field);
    }
    assert!(cluster.node("unknown").annotated(BOOT).is_empty());
    reboot(&cluster, "n", "");
    reboot(&cluster, "unknown", "first");
    wait_for_boot(&cluster, "unknown", &uid, "first");
    cluster.edit_rule("r", json!({"rejoinOn": null}));
    wait_until("the boots to go", || cluster.api.list(NODES).iter().all(|node| node.annotated(BOOT).is_empty()));
    assert_eq!([history.taints_of("n"), history.taints_of("unknown")], [[false]; 2]);
}

#[test]
fn the_reporter_writes_at_its_first_check_after_a_boot_though_nothing_has_changed() {
    let cluster = Cluster::new();
    let _controller = cluster.controller();
    let (url, _server) = serve(axum::Router::new().fallback(async || "ok"));
    let start = || reporter::reporter(&cluster, cluster.api.token.as_ref().unwrap(), &url, &[]);
    cluster.add_node(machine("n"));
    let uid = cluster.add_rule("r", rejoining(json!({"conditions": wanting(&[reporter::CONDITION])})));
    let running = start();
    let wait_until_released_in = |boot| {
        wait_for_boot(&cluster, "n", &uid, boot);
        cluster.wait_tainted(&[]);
    };
    wait_until_released_in("first");
    reboot(&cluster, "n", "while it runs");
    wait_until_released_in("while it runs");
    drop(running);
    reboot(&cluster, "n", "before it starts");
    cluster.wait_tainted(&["n"]);
    let _running = start();
    wait_until_released_in("before it starts");
}
