//! What the controller holds in memory, and that it stays bounded.

use std::{hash::Hasher, time::Duration};

use crate::{
    Table,
    realistic::{self, name},
    rig::{Rig, Running},
    support::*,
};

pub fn peak(rig: &mut Rig, rules: usize, table: &mut Table) {
    eprintln!("Memory with {rules} rules, through a restart of the API server");
    let peak = peak_through_a_restart(rig, rules);
    table.limit(&format!("Peak RSS with {rules} rules, a relist included"), peak, " MiB", 40.0);
}

/// Each node has passed a check under one more rule, and has a message of its own that is as long as any can be.
pub fn peak_with_results(rig: &mut Rig, rules: usize, table: &mut Table) {
    eprintln!("Memory with {rules} rules and a stored message on each node");
    rig.cluster.allow_checks();
    rig.cluster.add_rule("checked", json!({"conditions": null, "checks": [check("burn-in")], "joinWindow": "0s"}));
    let mut key = fnv::FnvHasher::default();
    key.write(b"burn-in/node-checks/burn");
    let key = format!("{:016x}", key.finish());
    in_parallel(rig.nodes, |index| {
        let node = rig.cluster.node(&name(index));
        let last = json!({"time": now(), "exitCode": 0, "message": format!("{index:0500}")});
        let result = json!({"check": "burn-in", "state": "passed", "node": node.uid(), "series": key, "pods": 1, "template": key, "last": last});
        rig.cluster.annotate(node.name(), &format!("{RESULT}{key}"), Some(&result.to_string()));
    });
    let controller = rig.start_controller();
    rig.cluster.wait_status("checked", json!({"summary": {"passing": rig.nodes, "untested": 0}}));
    controller.wait_until_idle();
    drop(controller);
    let peak = peak_through_a_restart(rig, rules);
    table.limit("The same, with a check's message of 500 bytes on each node", peak, " MiB", 40.0);
}

fn peak_through_a_restart(rig: &mut Rig, rules: usize) -> f64 {
    let controller = rig.start_controller();
    rig.add_rules(rules);
    rig.wait_for_all(rules);
    rig.restart_server();
    // Only a controller that has listed the nodes again sees this one.
    rig.cluster.add_node(realistic::node("zz-after"));
    rig.wait_for_node("zz-after", rules);
    rig.cluster.api.delete(&node_path("zz-after"));
    controller.wait_until_idle();
    rig.clear();
    controller.mebibytes("VmHWM")
}

pub fn refusals(rig: &Rig, table: &mut Table) {
    eprintln!("Every write refused, for two minutes");
    rig.cluster.refuse_writes("nodes", "true");
    let controller = rig.start_controller();
    rig.add_rules(1);
    let sample = |controller: &Running| {
        std::thread::sleep(Duration::from_secs(60));
        [
            rig.writes("nodes", ""),
            rig.writes("events", ""),
            controller.daemon.log().lines().count() as f64,
            controller.mebibytes("VmRSS"),
        ]
    };
    let (first, second) = (sample(&controller), sample(&controller));
    let [tries, events, lines] = std::array::from_fn(|figure| (second[figure] - first[figure]) / 60.0);
    table.note(
        "Every write refused: in the second minute",
        format!("{tries:.0} tries, {events:.0} events and {lines:.1} log lines a second"),
    );
    table
        .note("Every write refused: RSS after one minute and two", format!("{:.1} and {:.1} MiB", first[3], second[3]));
    rig.cluster.allow_writes();
    rig.wait_for_all(1);
    rig.clear();
}

pub fn replacements(rig: &Rig, table: &mut Table) {
    let controller = rig.start_controller();
    rig.add_rules(1);
    rig.wait_for_all(1);
    let mut sizes = vec![controller.mebibytes("VmRSS")];
    // The last generation has the first one's names again, for the benchmarks that follow.
    let named = |generation: usize, index: usize| name(generation % 4 * rig.nodes + index);
    for generation in 1..=4 {
        eprintln!("Replacing every node, {generation} of 4");
        in_parallel(rig.nodes, |index| {
            rig.cluster.api.delete(&node_path(&named(generation - 1, index)));
            rig.cluster.api.send("POST", NODES, JSON, &realistic::node(&named(generation, index)));
        });
        (0..rig.nodes).for_each(|index| _ = rig.wait_for_node(&named(generation, index), 1));
        sizes.push(controller.mebibytes("VmRSS"));
    }
    let sizes: Vec<_> = sizes.iter().map(|size| format!("{size:.1}")).collect();
    table.note(
        &format!("RSS at first, and after each {} node replacements", rig.nodes),
        format!("{} MiB", sizes.join(", ")),
    );
    rig.clear();
}
