//! A live cluster that passes from a release to today's build, and back.

use std::collections::BTreeMap;

use super::build::Build;
use crate::{daemon_sets::*, support::*};

const RULE_NAMES: [&str; 6] = ["plain", "once", "budget", "shared-1", "shared-2", "agent"];
/// A node in each state: its name, the pool by which a rule selects it, its condition, and whether it ends up tainted.
const STATES: [(&str, &str, &str, bool); 11] = [
    ("held", "plain", "False", true),
    ("adopted", "plain", "False", true),
    ("exempt", "plain", "False", false),
    ("free", "plain", "True", false),
    ("bootstrapping", "once", "False", true),
    ("completed", "once", "True", false),
    ("budgeted", "budget", "False", true),
    ("deferred", "budget", "False", false),
    ("shared", "shared", "False", true),
    ("podless", "agent", "", true),
    ("pod-ready", "agent", "", false),
];

pub fn there_and_back(release: &Build, today: &Build) {
    let cluster = Cluster::bare();
    let proxy = Proxy::to(&cluster);
    release.install(&cluster);
    let agent = cluster.api.create(DAEMON_SETS, &daemon_set(json!([{"operator": "Exists"}])));
    add_rules(&cluster);
    let first = release.replica(&cluster, &proxy.url);
    add_nodes(&cluster, &first, &agent, "old");

    today.install(&cluster);
    let second = hand_over(&cluster, &proxy, first, today);
    // The way back must also open what today's build stores, so it takes a node through each state too.
    cluster.edit_rule("budget", json!({"disruptionBudget": 2}));
    cluster.wait_status("budget", json!({"summary": {"held": 2, "deferred": 0}}));
    cluster.edit_rule("budget", json!({"disruptionBudget": 3}));
    add_nodes(&cluster, &second, &agent, "new");
    assert_releases(&cluster, "old");

    release.install(&cluster);
    let _third = hand_over(&cluster, &proxy, second, release);
    assert_releases(&cluster, "new");
    RULE_NAMES.iter().for_each(|name| cluster.delete_rule(name));
    wait_eq(|| cluster.api.list(RULES).len(), 0);
    for node in cluster.api.list(NODES) {
        assert!(node.taint_keys().is_empty() && node.annotated(RECORD).is_empty() && node.annotated(MARKER).is_empty());
    }
}

fn add_rules(cluster: &Cluster) {
    for name in RULE_NAMES {
        let changes = match name {
            "once" => json!({"enforcementMode": "bootstrap-only"}),
            "budget" => json!({"disruptionBudget": 1, "joinWindow": "0s"}),
            "agent" => needs_agent(),
            _ => json!({}),
        };
        cluster.add_rule(name, changes.with(json!({"nodeSelector": on_pool(name.split('-').next().unwrap())})));
    }
}

/// Adds one node for each of [`STATES`], named `<state>-<suffix>`, and checks that each is in its state.
fn add_nodes(cluster: &Cluster, controller: &Controller, agent: &Value, suffix: &str) {
    let name = |state: &str| format!("{state}-{suffix}");
    cluster.api.create(PODS, &pod_of(agent, &name("pod-ready")));
    set_ready(cluster, &name("pod-ready"), "True");
    for (state, pool, up, _) in STATES {
        let node = node(&name(state), up).in_pool(pool);
        cluster.add_node(match state {
            "adopted" => node.tainted(&[KEY]),
            "exempt" => node.with(json!({"metadata": {"annotations": {EXEMPT: "plain"}}})),
            _ => node,
        });
    }
    wait_until("the marker", || !cluster.node(&name("completed")).annotated(MARKER).is_empty());
    // From here on, only the marker keeps this node from being held.
    cluster.set(&name("completed"), "Up", "False");
    for (state, .., is_tainted) in STATES {
        wait_until(&name(state), || cluster.node(&name(state)).has_taint(KEY) == is_tainted);
    }
    controller.wait_until_done();
    assert_eq!(cluster.reasons(&name("adopted")), ["TaintAdopted"]);
    assert_eq!(cluster.node(&name("shared")).annotated(RECORD).len(), 2);
    cluster.wait_status("budget", json!({"summary": {"deferred": 1}}));
}

/// Replaces the leader as a rolling update does, and checks that the successor finds nothing to do.
fn hand_over(cluster: &Cluster, proxy: &Proxy, mut leader: Controller, to: &Build) -> Controller {
    leader.wait_until_done();
    let (nodes, events) = (cluster.api.list(NODES), normal_events(cluster));
    let counts = |controller: &Controller| {
        let gauges = ["rule_nodes", "deferred_nodes", "exempt_nodes", "blocked_nodes", "unowned_taints"];
        gauges.map(|gauge| controller.metric(&format!("node_readiness_{gauge}")))
    };
    let counted = counts(&leader);
    assert!(!proxy.calls(Call::writes_node).is_empty() && !events.is_empty());
    proxy.forget_calls();

    let successor = to.replica(cluster, &proxy.url);
    assert!(leader.terminate().success());
    // A status that has been wiped comes back only once the successor has judged the rule's nodes, pods included.
    for rule in RULE_NAMES {
        cluster.api.patch(&format!("{}/status", rule_path(rule)), &json!({"status": {"conditions": null}}));
    }
    RULE_NAMES.iter().for_each(|rule| wait_until(rule, || !cluster.rule(rule).condition("Ready").is_null()));
    successor.wait_until_done();

    let writes = proxy.calls(Call::writes_node);
    assert!(writes.is_empty(), "{writes:?}");
    assert_eq!(cluster.api.list(NODES), nodes);
    assert_eq!(normal_events(cluster), events);
    wait_eq(|| counts(&successor), counted);
    successor
}

/// How often each Normal event has happened, by node and reason.
fn normal_events(cluster: &Cluster) -> BTreeMap<String, u64> {
    let mut counts = BTreeMap::new();
    for event in cluster.api.list(EVENTS) {
        let node = event["regarding"]["name"].text();
        if event["type"] == "Normal" && node != SENTINEL {
            *counts.entry(format!("{node} {}", event["reason"])).or_default() +=
                event["series"]["count"].as_u64().unwrap_or(1);
        }
    }
    counts
}

/// A node that leaves the selector is released only by a controller that can read its predecessor's record.
fn assert_releases(cluster: &Cluster, suffix: &str) {
    for name in ["held", "adopted", "shared"].map(|state| format!("{state}-{suffix}")) {
        cluster.move_to_pool(&name, "none");
        cluster.wait_event(&name, "TaintRemoved");
        assert!(cluster.node(&name).taint_keys().is_empty());
    }
}
