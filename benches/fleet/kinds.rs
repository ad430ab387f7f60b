//! What the kinds of requirement cost, against a rule with one condition.

use std::path::Path;

use crate::{
    Table,
    realistic::{self, name},
    rig::Rig,
    speed::{quantile, time_reactions, wait_for_quiet},
    support::*,
};

const DRIVER: &str = "disk.csi.example.com";

fn owner(version: &str, kind: &str, object: &Value) -> Value {
    json!([{"apiVersion": version, "kind": kind, "name": object.name(), "uid": object.uid(), "controller": true}])
}

/// Adds a DaemonSet, and gives each node a Ready pod of it.
fn add_agent(rig: &Rig, namespace: &str, agent: &str) {
    let (api, pods) = (&rig.cluster.api, format!("/api/v1/namespaces/{namespace}/pods"));
    rig.cluster.kubectl(&format!("create namespace {namespace}"));
    let stored = api.create(&format!("/apis/apps/v1/namespaces/{namespace}/daemonsets"), &realistic::daemon_set(agent));
    let metadata =
        json!({"generateName": format!("{agent}-"), "ownerReferences": owner("apps/v1", "DaemonSet", &stored)});
    in_parallel(rig.nodes, |index| {
        let own = json!({"metadata": metadata, "spec": {"nodeName": name(index)}});
        let pod = api.create(&pods, &stored["spec"]["template"].clone().with(own));
        let ready =
            json!({"status": {"conditions": [{"type": "Ready", "status": "True", "lastTransitionTime": now()}]}});
        api.patch(&format!("{pods}/{}/status", pod.name()), &ready);
    });
}

/// Adds one object for each node, which that node owns. `make` is given the node's name.
fn add_for_each_node(rig: &Rig, path: &str, make: impl Fn(&str) -> Value + Sync) {
    in_parallel(rig.nodes, |index| {
        let node = rig.cluster.node(&name(index));
        let owned = json!({"metadata": {"ownerReferences": owner("v1", "Node", &node)}});
        rig.cluster.api.create(path, &make(node.name()).with(owned));
    });
}

/// The fleet is one of its own, because its 75,000 pods would slow the other parts down.
pub fn every_daemon_set_and_devices(nodes: usize, program: &Path, table: &mut Table) {
    let rig = Rig::new(nodes, program, realistic::numbered);
    add_for_each_node(&rig, "/apis/resource.k8s.io/v1/resourceslices", realistic::slice);
    compare(
        &rig,
        "8 devices on each node",
        json!({"devices": [{"driver": realistic::GPU_DRIVER, "atLeast": 8}]}),
        4.0,
        table,
    );
    (0..15).for_each(|n| add_agent(&rig, &format!("team-{}", n / 3), &format!("monitoring-agent-{n}")));
    compare(&rig, "15 DaemonSets in 5 namespaces", json!({"daemonSetSelectors": [{"name": "all"}]}), 32.0, table);
}

pub fn several_kinds(rig: &Rig, table: &mut Table) {
    ["named", "selected"].iter().for_each(|agent| add_agent(rig, "default", agent));
    add_for_each_node(
        rig,
        "/apis/storage.k8s.io/v1/csinodes",
        |node| json!({"metadata": {"name": node}, "spec": {"drivers": [{"name": DRIVER, "nodeID": node}]}}),
    );
    let requirements = json!({
        "daemonSets": [{"namespace": "default", "name": "named", "whereScheduled": true}],
        "daemonSetSelectors": [{"name": "agents", "namespace": "default", "selector": {"matchLabels": {"app": "selected"}}}],
        "pods": [{"name": "agent", "namespace": "default", "selector": {"matchLabels": {"app": "named"}}}],
        "resources": [{"name": "memory", "atLeast": "32Gi"}],
        "csiDrivers": [{"name": DRIVER}],
        "labels": [{"key": "example.com/instance", "operator": "Exists"}],
    });
    compare(rig, "every kind but devices", requirements, 10.0, table);
}

/// Measures the memory and the reaction of a rule with one condition, with these requirements and without. Every node
/// must meet them.
fn compare(rig: &Rig, what: &str, requirements: Value, most_mebibytes: f64, table: &mut Table) {
    eprintln!("A rule with {what}");
    let kinds = [json!({}), requirements].map(|kind| kind.with(json!({"holdAfter": "0s", "disruptionBudget": "100%"})));
    let [plain_peak, peak] = kinds.clone().map(|changes| {
        let controller = rig.start_controller();
        rig.cluster.add_rule("r", changes);
        rig.wait_for_all(1);
        rig.wait_for_statuses();
        rig.clear();
        controller.mebibytes("VmHWM")
    });
    table.note("Peak RSS with 1 rule", format!("{plain_peak:.1} MiB"));
    table.limit(&format!("Added by {what}"), peak - plain_peak, " MiB", most_mebibytes);

    in_parallel(rig.nodes, |index| rig.report(index, "True"));
    let (_controller, count, mut latencies) = (rig.start_controller(), rig.nodes.min(400), [Vec::new(), Vec::new()]);
    // The two take turns, because the API server's speed drifts. The first turn only lets it recover from the above.
    for (number, turn) in [1, 0, 1, 1, 0, 1, 0, 0, 1].into_iter().enumerate() {
        rig.cluster.add_rule("r", kinds[turn].clone());
        rig.wait_for_statuses();
        assert_eq!(rig.cluster.status("r")["summary"]["passing"], rig.nodes);
        wait_for_quiet(rig);
        let (measured, profile) = time_reactions(rig, count);
        eprintln!("    {}: {:.1} ms; {profile}", ["Without", "With"][turn], quantile(measured.clone(), 0.5));
        latencies[turn].extend(measured.into_iter().filter(|_| number > 0));
        rig.clear();
        in_parallel(count, |index| rig.report(index, "True"));
    }
    let [plain, with_all] = latencies.map(|measured| quantile(measured, 0.5));
    table.ratio(&format!("Reaction with {what}, against one condition, p50"), with_all, plain, "ms", 1.1);
    in_parallel(rig.nodes, |index| rig.report(index, "False"));
}
