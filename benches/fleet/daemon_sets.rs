//! What many DaemonSets cost.

use std::path::Path;

use crate::{
    Table,
    realistic::{self, name},
    rig::{Rig, key},
    speed::{paced, wait_for_quiet},
    support::*,
};

const DAEMON_SETS: &str = "/apis/apps/v1/namespaces/default/daemonsets";

fn small_fleet(program: &Path) -> Rig {
    Rig::new(20, program, |index| node(&name(index), "True"))
}

/// Each rule's DaemonSet tolerates the taints of that rule and the later ones. No rules wait for each other in a circle,
/// but it takes the longest search to find that out.
pub fn in_an_order(program: &Path, table: &mut Table) {
    const RULE_COUNT: usize = 60;
    let rig = small_fleet(program);
    for n in 0..RULE_COUNT {
        let (agent, tolerations) = (
            format!("agent-{n}"),
            Value::from_iter((n..RULE_COUNT).map(|n| json!({"key": key(n), "operator": "Exists"}))),
        );
        let changes = json!({"spec": {"template": {"spec": {"tolerations": tolerations}}}});
        rig.cluster.api.create(DAEMON_SETS, &realistic::daemon_set(&agent).with(changes));
        let needs = json!({"conditions": null, "daemonSets": [{"namespace": "default", "name": agent}]});
        rig.cluster.add_rule(&format!("r{n}"), needs.with(json!({"taint": {"key": key(n)}, "joinWindow": "1h"})));
    }
    let controller = rig.start_controller();
    rig.wait_for_all(RULE_COUNT);
    rig.wait_for_statuses();
    let what = format!("CPU to start with {RULE_COUNT} rules whose DaemonSets tolerate the taints in an order");
    table.limit(&what, controller.cpu_seconds(), " s", 1.0);
}

pub fn under_a_selector(program: &Path, table: &mut Table) {
    const MANY: usize = 1000;
    const CHANGES: usize = 200;
    let rig = small_fleet(program);
    let (api, proxy) = (&rig.cluster.api, Proxy::to(&rig.cluster));
    let add = |n: usize| {
        let labelled = json!({"metadata": {"labels": {"role": "agent"}}});
        drop(api.create(DAEMON_SETS, &realistic::daemon_set(&format!("agent-{n}")).with(labelled)));
    };
    let agents = json!({"name": "agents", "namespace": "default", "selector": {"matchLabels": {"role": "agent"}}});
    rig.cluster.add_rule("r", json!({"conditions": null, "daemonSetSelectors": [agents], "joinWindow": "1h"}));
    // A watch that is renewed goes on from its version, and lists nothing.
    let other_lists_for = |new: usize| {
        wait_for_quiet(&rig);
        proxy.forget_calls();
        add(new);
        let lists_pods = |call: &Call| call.path.ends_with("/pods") && !call.is_watch() && !call.checks_version();
        let is_own = |call: &Call| call.parameter("labelSelector") == format!("app=agent-{new}");
        wait_until("the new DaemonSet's pods to be listed", || !proxy.calls(is_own).is_empty());
        wait_for_quiet(&rig);
        proxy.calls(|call| lists_pods(call) && !is_own(call)).len() as f64
    };

    (0..10).for_each(add);
    let controller = rig.start_controller_at(&proxy.url, &[]);
    rig.wait_for_statuses();
    let among_few = other_lists_for(10);
    in_parallel(MANY - 12, |n| add(11 + n));
    // The controller has caught up once it has stopped asking.
    wait_until("the controller to rest", || {
        proxy.forget_calls();
        let_pass(2);
        proxy.calls(|call| !call.is_watch() && !call.checks_version()).is_empty()
    });
    let others = among_few + other_lists_for(MANY - 1);
    table.limit("One more DaemonSet under a selector: lists of other pods", others, "", 0.0);

    let cpu = controller.cpu_for(|| {
        paced(CHANGES, 20, |n| {
            drop(api.patch(&format!("{DAEMON_SETS}/agent-{n}/status"), &json!({"status": {"numberReady": 1}})))
        });
    });
    table.limit(&format!("{MANY} DaemonSets under a selector: peak RSS"), controller.mebibytes("VmHWM"), " MiB", 48.0);
    table.limit(&format!("{MANY} DaemonSets: open files"), controller.open_files(), "", 64.0);
    table.limit(
        &format!("{MANY} DaemonSets: CPU for a change of one's status"),
        cpu * 1000.0 / CHANGES as f64,
        " ms",
        2.0,
    );
}
