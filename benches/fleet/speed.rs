//! Waves, reactions and start-up, each beside its floor.

use std::{
    sync::mpsc,
    time::{Duration, Instant},
};

use crate::{
    Table,
    realistic::name,
    rig::{Rig, Running, cpu_seconds, poll, timed},
    support::*,
};

const ROUNDS: usize = 5;

pub struct Waves {
    pub seconds: f64,
    pub cpu_seconds: f64,
}

pub fn quantile(values: impl IntoIterator<Item = f64>, fraction: f64) -> f64 {
    let mut values = Vec::from_iter(values);
    values.sort_by(f64::total_cmp);
    values[((values.len() - 1) as f64 * fraction).round() as usize]
}

/// Calls `work` for each of `0..count` at a steady rate, and returns the rate that was reached.
pub fn paced(count: usize, per_second: u32, work: impl Fn(usize) + Sync) -> f64 {
    let began = Instant::now();
    in_parallel(count, |index| {
        std::thread::sleep((Duration::from_secs(index as u64) / per_second).saturating_sub(began.elapsed()));
        work(index);
    });
    count as f64 / began.elapsed().as_secs_f64()
}

/// The floor and the controller take turns, and the medians count, because the API server's speed drifts.
pub fn waves(rig: &Rig, rules: usize, table: &mut Table) -> Waves {
    let round = |number| {
        eprintln!("Waves with {rules} rule(s), round {number} of {ROUNDS}");
        let servers_cpu = || rig.cluster.process_ids().map(cpu_seconds).iter().sum::<f64>();
        let before_floor = servers_cpu();
        let [floor_hold, floor_release] = [true, false].map(|holds| rig.bare_wave(rules, holds));
        let floor_cpu = servers_cpu() - before_floor;
        let controller = rig.start_controller();
        controller.wait_until_idle();
        let cpu = || [controller.cpu_seconds(), servers_cpu()];
        let writes = || [rig.writes("nodes", ""), rig.writes("nodereadinessrules", "status")];
        let (writes_before, cpu_before, began) = (writes(), cpu(), Instant::now());
        let (mut hold, mut release) = (Duration::ZERO, Duration::ZERO);
        let profile = rig.profile(|| {
            hold = timed(|| {
                rig.add_rules(rules);
                rig.wait_for_all(rules);
            });
            release = timed(|| {
                rig.delete_rules();
                rig.wait_for_all(0);
            });
        });
        let (cpu_after, writes_after) = (cpu(), writes());
        rig.wait_for_no_rules();
        let used = |process: usize| cpu_after[process] - cpu_before[process];
        let [hold, floor_hold, release, floor_release] =
            [hold, floor_hold, release, floor_release].map(|time| time.as_secs_f64());
        let node_writes = (writes_after[0] - writes_before[0]) / (2 * rig.nodes) as f64;
        let status_rate = (writes_after[1] - writes_before[1]) / rules as f64 / began.elapsed().as_secs_f64();
        eprintln!(
            "    held in {hold:.1} s (floor {floor_hold:.1} s), released in {release:.1} s (floor {floor_release:.1} s)"
        );
        eprintln!("    the API server's time: {profile}");
        [hold, floor_hold, release, floor_release, used(0), used(1), floor_cpu, node_writes, status_rate]
    };
    let rounds: Vec<_> = (1..=ROUNDS).map(round).collect();
    let [hold, floor_hold, release, floor_release, own_cpu, servers_cpu, floor_cpu, node_writes, status_rate] =
        std::array::from_fn(|figure| quantile(rounds.iter().map(|round| round[figure]), 0.5));
    let label = if rules == 1 { "1 rule".to_owned() } else { format!("{rules} rules") };
    table.ratio(&format!("{label}: every node held"), hold, floor_hold, "s", 1.1);
    table.ratio(&format!("{label}: every node released"), release, floor_release, "s", 1.1);
    table.note(
        &format!("{label}: CPU for both waves"),
        format!("{own_cpu:.1} s; API server and etcd {servers_cpu:.1} s ({floor_cpu:.1} s for the floor)"),
    );
    if rules == 1 {
        table.limit("1 rule: writes for each node change", node_writes, "", 1.0);
    } else {
        table.note(&format!("{label}: writes for each node and wave"), format!("{node_writes:.3}"));
    }
    table.limit(&format!("{label}: status writes a second for each rule"), status_rate, "", 1.0);
    Waves { seconds: hold + release, cpu_seconds: own_cpu }
}

/// A release in which each node is prompted by its own report, as when a fleet boots.
pub fn reports(rig: &Rig, table: &mut Table) {
    let round = |number| {
        eprintln!("A release that each node's own report prompts, round {number} of 3");
        let fail_all = || in_parallel(rig.nodes, |index| rig.report(index, "False"));
        rig.bare_wave(1, true);
        let floor = timed(|| {
            in_parallel(rig.nodes, |index| {
                rig.report(index, "True");
                rig.bare_patch(index, 1, false);
            });
            rig.wait_for_all(0);
        });
        fail_all();
        let _controller = rig.start_controller();
        rig.add_rules(1);
        rig.wait_for_all(1);
        wait_for_quiet(rig);
        let mut took = Duration::ZERO;
        let profile = rig.profile(|| {
            took = timed(|| {
                in_parallel(rig.nodes, |index| rig.report(index, "True"));
                rig.wait_for_all(0);
            });
        });
        eprintln!("    {took:.1?} (floor {floor:.1?}); the API server's time: {profile}");
        rig.clear();
        fail_all();
        [took, floor].map(|time| time.as_secs_f64())
    };
    let rounds = Vec::from_iter((1..=3).map(round));
    let [took, floor] = std::array::from_fn(|figure| quantile(rounds.iter().map(|round| round[figure]), 0.5));
    table.ratio("Every node released by its own report", took, floor, "s", 1.1);
}

/// Fails the condition of the first `count` nodes, at 20 a second. Returns the milliseconds until each was tainted, and
/// what the API server did meanwhile.
pub fn time_reactions(rig: &Rig, count: usize) -> (Vec<f64>, String) {
    let (sender, changes) = mpsc::channel();
    let profile = rig.profile(|| {
        paced(count, 20, |index| {
            sender.send((index, Instant::now())).unwrap();
            rig.report(index, "False");
        });
    });
    let millis = |(index, sent): (_, Instant)| (rig.wait_for_node(&name(index), 1) - sent).as_secs_f64() * 1000.0;
    (changes.try_iter().map(millis).collect(), profile)
}

pub fn reactions(rig: &Rig, table: &mut Table) {
    eprintln!("A node that joins in a wave");
    let controller = rig.start_controller();
    rig.add_rules(1);
    rig.wait_for_count(rig.nodes / 4, 1);
    let joins = (0..10).map(|n| {
        let late = format!("zz-late-{n}");
        let waited = rig.time_join(&late);
        rig.cluster.api.delete(&node_path(&late));
        waited.as_secs_f64()
    });
    table.limit("A node that joins in a wave, slowest of 10", quantile(joins, 1.0), " s", 1.0);
    rig.wait_for_all(1);
    in_parallel(rig.nodes, |index| rig.report(index, "True"));
    rig.wait_for_all(0);
    wait_for_quiet(rig);

    eprintln!("20 condition changes a second");
    let count = rig.nodes.min(600);
    let (latencies, profile) = time_reactions(rig, count);
    eprintln!("    the API server's time: {profile}");

    heartbeats(rig, &controller, &Vec::from_iter((0..rig.nodes).map(name)), "the fleet", table);
    // Where the API server cannot take 500 updates of large nodes a second, it can still take them of small ones.
    let small: Vec<_> =
        (0..200).map(|n| rig.cluster.add_node(node(&format!("small-{n}"), "False")).name().to_owned()).collect();
    heartbeats(rig, &controller, &small, "200 small nodes", table);
    small.iter().for_each(|name| drop(rig.cluster.api.delete(&node_path(name))));
    drop(controller);
    let [p50, p99] = bare_reactions(rig, count);
    table.ratio("Condition change to taint, p50", quantile(latencies.clone(), 0.5), p50, "ms", 1.1);
    table.ratio("Condition change to taint, p99", quantile(latencies, 0.99), p99, "ms", 1.5);
    let _controller = rig.start_controller();
    rig.delete_rules();
    rig.wait_for_no_rules();
    in_parallel(rig.nodes, |index| rig.report(index, "False"));
}

/// The three requests that any reaction under fresh rules is made of, with no watch between them, and no status or event.
fn bare_reactions(rig: &Rig, count: usize) -> [f64; 2] {
    let (sender, latencies) = mpsc::channel();
    paced(count, 20, |n| {
        let (index, began) = (rig.nodes - 1 - n, Instant::now());
        rig.report(index, "False");
        assert!(rig.bare.fetch(&format!("{RULES}?labelSelector=none")).is_ok());
        rig.bare_patch(index, 1, true);
        sender.send(began.elapsed().as_secs_f64() * 1000.0).unwrap();
    });
    let latencies = Vec::from_iter(latencies.try_iter());
    [0.5, 0.99].map(|fraction| quantile(latencies.clone(), fraction))
}

fn heartbeats(rig: &Rig, controller: &Running, names: &[String], whose: &str, table: &mut Table) {
    const BEATS: usize = 5000;
    eprintln!("Up to 500 heartbeats a second from {whose}");
    wait_for_quiet(rig);
    let (writes, cpu) = (all_writes(rig), controller.cpu_seconds());
    let rate = paced(BEATS, 500, |n| {
        let beat = json!([{"op": "add", "path": "/status/conditions/0/lastHeartbeatTime", "value": format!("{}-01-01T00:00:00Z", 2100 + n)}]);
        let path = format!("{}/status", node_path(&names[n % names.len()]));
        assert!(rig.cluster.api.send("PATCH", &path, "application/json-patch+json", &beat).is_ok());
    });
    let millicores = (controller.cpu_seconds() - cpu) * 1000.0 * rate / BEATS as f64;
    let what = format!("Writes under {rate:.0} heartbeats a second from {whose}, at {millicores:.0}m CPU");
    table.limit(&what, all_writes(rig) - writes, "", 0.0);
}

fn all_writes(rig: &Rig) -> f64 {
    rig.writes("nodes", "") + rig.writes("nodereadinessrules", "status") + rig.writes("events", "")
}

/// Waits until the events of the last wave have all been published.
pub fn wait_for_quiet(rig: &Rig) {
    let mut last = -1.0;
    poll("the writes to end", Duration::from_secs(3), || std::mem::replace(&mut last, all_writes(rig)) == last);
}

pub fn start_up(rig: &Rig, rules: usize, table: &mut Table) {
    eprintln!("Start-up, and kubectl readiness");
    let controller = rig.start_controller();
    rig.add_rules(rules);
    rig.wait_for_all(rules);
    drop(controller);
    let writes = rig.writes("nodes", "");
    let round = |_| {
        let (list, controller) = (rig.bare_list(), rig.start_controller());
        wait_until("every node to be evaluated", || {
            controller.metric(r#"controller_runtime_reconcile_total{controller="node""#) >= rig.nodes as f64
        });
        [list, controller.ready_after].map(|time| time.as_secs_f64())
    };
    let rounds: Vec<_> = (0..5).map(round).collect();
    let [list, ready] = std::array::from_fn(|figure| quantile(rounds.iter().map(|round| round[figure]), 0.5));
    table.ratio(&format!("Start to ready with {rules} rules, against one list"), ready, list, "s", 1.7);
    table.limit("Node writes at start-up", rig.writes("nodes", "") - writes, "", 0.0);
    crate::plugin::commands(rig, table);
    let _controller = rig.start_controller();
    rig.clear();
}
