//! The largest fleet: its memory, what it costs at rest, and what one change costs in it.

use std::{path::PathBuf, time::Duration};

use crate::{
    Table,
    realistic::{self, name},
    rig::{Rig, Running, cpu_seconds, key, timed},
    speed::{paced, wait_for_quiet},
    support::*,
};

/// Only this many nodes have images. The controller keeps none, but they fill the last pages of a list, when its
/// memory is fullest. With images on every node, the control plane would have far more to store and send.
const NODES_WITH_IMAGES: usize = 1000;
const SCRAPE_INTERVAL: Duration = Duration::from_secs(15);

/// Starts a leader, and lets it hold every node. The rule has the guard rails that cost the most at rest: a timer for
/// each node that passes, a probe each second, and a budget.
fn hold_all(rig: &Rig) -> (Running, Duration) {
    let controller = rig.start_controller_with(&["--leader-elect"]);
    let guard_rails = json!({"maxConditionAge": "1000h", "holdTimeout": "1000h", "disruptionBudget": 1_000_000});
    let took = timed(|| {
        rig.cluster.add_rule("r", in_service(guard_rails.with(json!({"taint": {"key": key(0)}}))));
        rig.wait_for_all(1);
    });
    wait_for_quiet(rig);
    (controller, took)
}

/// The controller's CPU milliseconds for one node's report and the write that follows it, status and event included.
fn change_some(rig: &Rig, controller: &Running) -> f64 {
    let (count, before) = (rig.nodes.min(300), cpu_seconds(controller.daemon.id()));
    for (up, taints) in [("True", 0), ("False", 1)] {
        paced(count, 20, |index| rig.report(rig.nodes - 1 - index, up));
        (1..=count).for_each(|index| _ = rig.wait_for_node(&name(rig.nodes - index), taints));
    }
    (cpu_seconds(controller.daemon.id()) - before) * 1000.0 / (2 * count) as f64
}

pub fn cost_of_change(rig: &Rig) -> f64 {
    eprintln!("The cost of one change");
    let (mut controller, _) = hold_all(rig);
    let cost = change_some(rig, &controller);
    rig.clear();
    controller.daemon.terminate();
    cost
}

/// `smaller` is the size of another fleet, and the cost of one change in that.
pub fn largest_fleet(nodes: usize, program: PathBuf, smaller: (usize, f64), table: &mut Table) {
    let rig = Rig::new(nodes, program, |index| match index + NODES_WITH_IMAGES < nodes {
        true => realistic::numbered(index).with(json!({"status": {"images": null}})),
        false => realistic::numbered(index),
    });
    let (controller, held_in) = hold_all(&rig);
    let times = format!("{:.1} s and {:.0} s", controller.ready_after.as_secs_f64(), held_in.as_secs_f64());
    table.note(&format!("{nodes} nodes: time to ready, and to hold them all"), times);

    let before = cpu_seconds(controller.daemon.id());
    let rested = timed(|| {
        for _ in 0..4 {
            controller.metric("process_cpu_seconds_total");
            std::thread::sleep(SCRAPE_INTERVAL);
        }
    });
    let idle = (cpu_seconds(controller.daemon.id()) - before) / rested.as_secs_f64();
    table.limit(&format!("{nodes} nodes: CPU at rest"), idle * 100.0, "% of a core", 0.5);

    let what = format!("{nodes} nodes: CPU for one change, against {} nodes", smaller.0);
    table.ratio(&what, change_some(&rig, &controller), smaller.1, "ms", 1.2);

    // A new rule has every node counted again, and its deletion has them listed again.
    let slowest = std::thread::scope(|scope| {
        let change = scope.spawn(|| {
            rig.cluster.add_rule("other", json!({"nodeSelector": on_pool("b")}));
            rig.cluster.delete_rule("other");
            while rig.cluster.api.fetch(&rule_path("other")).is_ok() {
                std::thread::sleep(Duration::from_secs(1));
            }
        });
        let join = |n| {
            let waited = rig.time_join(&format!("zz-late-{n}"));
            std::thread::sleep(Duration::from_millis(200));
            waited
        };
        (0..).take_while(|_| !change.is_finished()).map(join).max().unwrap_or_default()
    });
    let what = format!("{nodes} nodes: the slowest join while a rule is added and deleted");
    table.note(&what, format!("{:.2} s", slowest.as_secs_f64()));
    table.limit(&format!("{nodes} nodes: peak RSS through all that"), controller.mebibytes("VmHWM"), " MiB", 128.0);
}
