//! What must not grow with the fleet: its cost at rest, the cost of one change, and that of many budget groups.

use std::{path::Path, time::Duration};

use crate::{
    Table,
    realistic::{self, name},
    rig::{Rig, Running, key, poll, timed},
    speed::{paced, quantile, wait_for_quiet},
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
    let (count, before) = (rig.nodes.min(300), controller.cpu_seconds());
    for (up, taints) in [("True", 0), ("False", 1)] {
        paced(count, 20, |index| rig.report(rig.nodes - 1 - index, up));
        (1..=count).for_each(|index| _ = rig.wait_for_node(&name(rig.nodes - index), taints));
    }
    (controller.cpu_seconds() - before) * 1000.0 / (2 * count) as f64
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
pub fn largest_fleet(nodes: usize, program: &Path, smaller: (usize, f64), table: &mut Table) {
    let rig = Rig::new(nodes, program, |index| match index + NODES_WITH_IMAGES < nodes {
        true => realistic::numbered(index).with(json!({"status": {"images": null}})),
        false => realistic::numbered(index),
    });
    let (controller, held_in) = hold_all(&rig);
    let times = format!("{:.1} s and {:.0} s", controller.ready_after.as_secs_f64(), held_in.as_secs_f64());
    table.note(&format!("{nodes} nodes: time to ready, and to hold them all"), times);

    let before = controller.cpu_seconds();
    let rested = timed(|| {
        for _ in 0..4 {
            controller.metric("process_cpu_seconds_total");
            std::thread::sleep(SCRAPE_INTERVAL);
        }
    });
    let idle = (controller.cpu_seconds() - before) / rested.as_secs_f64();
    table.limit(&format!("{nodes} nodes: CPU at rest"), idle * 100.0, "% of a core", 0.5);

    let what = format!("{nodes} nodes: CPU for one change, against {} nodes", smaller.0);
    table.ratio(&what, change_some(&rig, &controller), smaller.1, "ms", 1.2);

    // A new rule has every node counted again, and its deletion has them listed again.
    let slowest = std::thread::scope(|scope| {
        let change = scope.spawn(|| {
            rig.cluster.add_rule("other", json!({"nodeSelector": on_pool("b")}));
            rig.cluster.delete_rule("other");
            poll("the rule to go", Duration::from_secs(1), || !rig.cluster.api.fetch(&rule_path("other")).is_ok());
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
    table.limit(&format!("{nodes} nodes: peak RSS through all that"), controller.mebibytes("VmHWM"), " MiB", 100.0);
}

/// Every node fails, and half of them are held: under one budget, or under a budget of 1 for each pair of nodes.
pub fn budget_groups(nodes: usize, program: &Path, table: &mut Table) {
    let groups = nodes / 2;
    let rig = Rig::new(2 * groups, program, |index| {
        node(&name(index), "False").with(json!({"metadata": {"labels": {"rack": (index / 2).to_string()}}}))
    });
    let budgets = [json!({"disruptionBudget": groups}), json!({"disruptionBudget": 1, "disruptionBudgetPer": "rack"})];
    let controller = rig.start_controller();
    let cost = |budget: &Value| {
        let cost = controller.cpu_for(|| {
            rig.cluster.add_rule("r", in_service(budget.clone()));
            rig.wait_for_count(groups, 1);
            rig.cluster.wait_status("r", json!({"summary": {"held": groups}}));
        });
        rig.clear();
        cost
    };
    let rounds = Vec::from_iter((0..3).map(|_| budgets.each_ref().map(cost)));
    let [one, many] = std::array::from_fn(|kind| quantile(rounds.iter().map(|round| round[kind]), 0.5));
    table.ratio(&format!("CPU with a budget for each of {groups} groups, against one budget"), many, one, "s", 1.2);
}
