//! What it costs to keep a NodeReadinessEvaluation for each node.

use std::time::Duration;

use crate::{
    Table, realistic,
    rig::{Rig, poll, timed},
    speed::{quantile, wait_for_quiet},
    support::*,
};

const ROUNDS: usize = 3;
const FLAG: &str = "--enable-node-readiness-evaluation";
const RESOURCE: &str = "nodereadinessevaluations";

/// The creates and the status writes so far.
fn writes(rig: &Rig) -> [f64; 2] {
    ["", "status"].map(|subresource| rig.writes(RESOURCE, subresource))
}

/// The CPU time that the API server has spent on collecting garbage.
fn collecting_seconds(rig: &Rig) -> f64 {
    metric_in(&rig.cluster.api.fetch("/metrics").text, "go_cpu_classes_gc_total_cpu_seconds_total").unwrap_or(0.0)
}

/// Waits until each node has had a status write since `before`, and the writes have ended.
fn wait_for_objects(rig: &Rig, before: [f64; 2]) {
    let mut last = before;
    poll("the objects", Duration::from_secs(3), || {
        std::mem::replace(&mut last, writes(rig)) == last && last[1] - before[1] >= rig.nodes as f64
    });
}

/// The flag is off and on in turn, and the medians count.
pub fn waves(rig: &Rig, rules: usize, table: &mut Table) {
    let hold = || {
        rig.add_rules(rules);
        rig.wait_for_all(rules);
    };
    let release = || {
        rig.delete_rules();
        rig.wait_for_all(0);
    };
    let round = |number| {
        eprintln!("Waves with NodeReadinessEvaluations off and on, round {number} of {ROUNDS}");
        // Each wave begins on a quiet API server, with no events left over from the one before.
        let wave = |flags: &[&str], change: &dyn Fn()| {
            let controller = rig.start_controller_with(flags);
            controller.wait_until_idle();
            wait_for_quiet(rig);
            let (before, collected, mut took) = (writes(rig), collecting_seconds(rig), Duration::ZERO);
            let cpu = controller.cpu_for(|| took = timed(change));
            let (in_wave, collected) = (writes(rig)[1] - before[1], collecting_seconds(rig) - collected);
            let lag = if flags.is_empty() { Duration::ZERO } else { timed(|| wait_for_objects(rig, before)) };
            if rig.cluster.api.list(RULES).iter().any(|rule| rule["metadata"]["deletionTimestamp"].is_string()) {
                rig.wait_for_no_rules();
            }
            let status_writes = writes(rig)[1] - before[1];
            eprintln!(
                "    {took:.1?} with {flags:?}: {cpu:.1} s of CPU, {collected:.1} s of the API server's for garbage, \
                 {in_wave} of {status_writes} status writes during the wave"
            );
            [took.as_secs_f64(), lag.as_secs_f64(), status_writes / rig.nodes as f64]
        };
        let [off, on] = [&[][..], &[FLAG]].map(|flags| [wave(flags, &hold), wave(flags, &release)]);
        [on[0][0], off[0][0], on[1][0], off[1][0], on[0][1], on[0][2].max(on[1][2])]
    };
    // The API server has the objects in every round, so that only the controller differs.
    let first = rig.start_controller_with(&[FLAG]);
    wait_for_objects(rig, [0.0; 2]);
    drop(first);
    let rounds = Vec::from_iter((1..=ROUNDS).map(round));
    let figure = |index: usize, fraction| quantile(rounds.iter().map(|round| round[index]), fraction);
    table.ratio(
        &format!("With evaluations, against without: {rules} rules hold"),
        figure(0, 0.5),
        figure(1, 0.5),
        "s",
        1.05,
    );
    table.ratio(
        &format!("With evaluations, against without: {rules} rules release"),
        figure(2, 0.5),
        figure(3, 0.5),
        "s",
        1.05,
    );
    table.note("From the last taint to the last object", format!("{:.0} s", figure(4, 0.5)));
    table.limit("Status writes for each node and wave, at most", figure(5, 1.0), "", 1.0);
    table.limit("Creates for each node", writes(rig)[0] / rig.nodes as f64, "", 1.0);
}

/// As [`crate::memory::peak`], but every object is written with all its rules, and is then listed again.
pub fn peak(rig: &mut Rig, rules: usize, table: &mut Table) {
    eprintln!("Memory with {rules} rules and NodeReadinessEvaluations, through a restart of the API server");
    let controller = rig.start_controller_with(&[FLAG]);
    let before = writes(rig);
    rig.add_rules(rules);
    rig.wait_for_all(rules);
    wait_for_objects(rig, before);
    rig.restart_server();
    rig.cluster.add_node(realistic::node("zz-after"));
    rig.wait_for_node("zz-after", rules);
    // Only a controller that has listed the objects again sees that this one is missing.
    let path = format!("{EVALUATIONS}/{}", realistic::name(0));
    wait_until("the objects to be served", || rig.cluster.api.delete(&path).is_ok());
    wait_until("the object to come back", || rig.cluster.api.fetch(&path).is_ok());
    rig.cluster.api.delete(&node_path("zz-after"));
    rig.clear();
    table.limit(&format!("Peak RSS with {rules} rules and evaluations"), controller.mebibytes("VmHWM"), " MiB", 48.0);
}
