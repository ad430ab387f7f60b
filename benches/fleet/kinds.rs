//! What every kind of requirement together costs, against a rule with one condition.

use crate::{
    Table,
    realistic::{self, name},
    rig::Rig,
    speed::{quantile, time_reactions, wait_for_quiet},
    support::*,
};

const PODS: &str = "/api/v1/namespaces/default/pods";
const DRIVER: &str = "disk.csi.example.com";

/// Gives each node a Ready pod of two DaemonSets, and a CSINode.
fn add_agents(rig: &Rig) {
    let api = &rig.cluster.api;
    let owner = |version: &str, kind: &str, object: &Value| json!([{"apiVersion": version, "kind": kind, "name": object.name(), "uid": object.uid(), "controller": true}]);
    let stored = ["named", "selected"]
        .map(|name| api.create("/apis/apps/v1/namespaces/default/daemonsets", &realistic::daemon_set(name)));
    in_parallel(rig.nodes, |index| {
        for daemon_set in &stored {
            let metadata =
                json!({"generateName": "agent-", "ownerReferences": owner("apps/v1", "DaemonSet", daemon_set)});
            let own = json!({"metadata": metadata, "spec": {"nodeName": name(index)}});
            let pod = api.create(PODS, &daemon_set["spec"]["template"].clone().with(own));
            let ready =
                json!({"status": {"conditions": [{"type": "Ready", "status": "True", "lastTransitionTime": now()}]}});
            api.patch(&format!("{PODS}/{}/status", pod.name()), &ready);
        }
        let metadata =
            json!({"name": name(index), "ownerReferences": owner("v1", "Node", &rig.cluster.node(&name(index)))});
        let spec = json!({"drivers": [{"name": DRIVER, "nodeID": name(index)}]});
        api.create("/apis/storage.k8s.io/v1/csinodes", &json!({"metadata": metadata, "spec": spec}));
    });
}

pub fn every_kind(rig: &Rig, table: &mut Table) {
    eprintln!("A rule with every kind of requirement");
    add_agents(rig);
    let every_kind = json!({
        "daemonSets": [{"namespace": "default", "name": "named", "whereScheduled": true}],
        "daemonSetSelectors": [{"name": "agents", "namespace": "default", "selector": {"matchLabels": {"app": "selected"}}}],
        "resources": [{"name": "memory", "atLeast": "32Gi"}],
        "csiDrivers": [{"name": DRIVER}],
        "labels": [{"key": "example.com/instance", "operator": "Exists"}],
    });
    let kinds = [json!({}), every_kind].map(|kind| kind.with(json!({"holdAfter": "0s", "disruptionBudget": "100%"})));
    let [plain_peak, peak] = kinds.clone().map(|changes| {
        let controller = rig.start_controller();
        rig.cluster.add_rule("r", changes);
        rig.wait_for_all(1);
        rig.clear();
        controller.mebibytes("VmHWM")
    });
    table.note("Peak RSS with 1 rule", format!("{plain_peak:.1} MiB"));
    table.limit("Added by every kind of requirement", peak - plain_peak, " MiB", 10.0);

    in_parallel(rig.nodes, |index| rig.report(index, "True"));
    let (_controller, count, mut latencies) = (rig.start_controller(), rig.nodes.min(400), [Vec::new(), Vec::new()]);
    // The two take turns, because the API server's speed drifts. The first turn only lets it recover from the above.
    for (number, turn) in [1, 0, 1, 1, 0, 1, 0, 0, 1].into_iter().enumerate() {
        rig.cluster.add_rule("r", kinds[turn].clone());
        rig.cluster.wait_ready("r", "True", "Enforcing");
        wait_for_quiet(rig);
        let (measured, profile) = time_reactions(rig, count);
        eprintln!("    {}: {:.1} ms; {profile}", ["One", "Every"][turn], quantile(measured.clone(), 0.5));
        latencies[turn].extend(measured.into_iter().filter(|_| number > 0));
        rig.clear();
        in_parallel(count, |index| rig.report(index, "True"));
    }
    let [plain, with_all] = latencies.map(|measured| quantile(measured, 0.5));
    table.ratio("Reaction with every kind, against one condition, p50", with_all, plain, "ms", 1.1);
    in_parallel(rig.nodes, |index| rig.report(index, "False"));
}
