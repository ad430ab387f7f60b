//! What a check costs when many nodes join at once.

use std::{path::Path, sync::mpsc};

use crate::{
    Table, realistic,
    rig::{Rig, timed},
    support::*,
};

/// The real scheduler binds the pods, and a stand-in for the kubelets ends each one at once.
pub fn joining(nodes: usize, program: &Path, table: &mut Table) {
    without_a_check(nodes, program, table);
    eprintln!("{nodes} nodes join under a rule with a check");
    let rig = Rig::new(0, program, realistic::numbered);
    let (cluster, api) = (&rig.cluster, &rig.cluster.api);
    cluster.allow_checks();
    let (_scheduler, controller, (bound, to_end)) = (cluster.scheduler(), rig.start_controller(), mpsc::channel());
    cluster
        .add_rule("r", json!({"conditions": null, "checks": [check("burn-in")], "enforcementMode": "bootstrap-only"}));
    rig.wait_for_statuses();
    let _watch = Watch::start(api, CHECK_PODS, api.get(CHECK_PODS).version(), move |line| {
        let pod = serde_json::from_str::<Value>(line).unwrap()["object"].take();
        if pod["spec"]["nodeName"].is_string() && pod["status"]["phase"] == "Pending" {
            bound.send(pod).unwrap();
        }
    });
    let took = timed(|| {
        in_parallel(nodes, |index| drop(cluster.add_node(realistic::numbered(index))));
        (0..nodes).for_each(|_| drop(cluster.set_pod_status(&to_end.recv_timeout(PATIENCE).unwrap(), exited(0, ""))));
        cluster.wait_status("r", json!({"summary": {"matched": nodes, "held": 0}}));
        wait_eq(|| api.list(CHECK_PODS).len(), 0);
    });
    table.limit(
        &format!("Pods for each of {nodes} nodes that join with a check"),
        rig.writes("pods", "") / nodes as f64,
        "",
        1.0,
    );
    // The API server counts the creation of each Node among its writes.
    table.limit("Writes of each of those nodes", rig.writes("nodes", "") / nodes as f64 - 1.0, "", 3.0);
    let (seconds, peak) = (took.as_secs_f64(), controller.mebibytes("VmHWM"));
    table.note("Time until all have passed, and peak RSS", format!("{seconds:.0} s, {peak:.1} MiB"));
}

fn without_a_check(nodes: usize, program: &Path, table: &mut Table) {
    let rig = Rig::new(nodes, program, realistic::numbered);
    let proxy = Proxy::to(&rig.cluster);
    let _controller = rig.start_controller_at(&proxy.url, &[]);
    rig.add_rules(1);
    rig.wait_for_all(1);
    rig.clear();
    let for_checks = proxy.calls(|call| call.path.contains("/pod") || call.path.contains("review")).len();
    table.limit("Requests about pods, templates or rights, under a rule with no check", for_checks as f64, "", 0.0);
    let of_nodes = proxy.calls(|call| call.path.starts_with(&node_path(""))).len();
    table.limit("Requests to hold and release each node under that rule", of_nodes as f64 / nodes as f64, "", 2.0);
}
