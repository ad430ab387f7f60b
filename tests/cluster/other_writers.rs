use std::sync::atomic::{AtomicBool, Ordering};

use crate::support::*;

#[test]
fn a_rivals_taints_survive_a_race_with_their_order_and_times() {
    let cluster = Cluster::new();
    let controller = cluster.controller();
    cluster.add_rule("r", json!({}));
    let old =
        json!({"key": "z.example.com/old", "effect": "NoExecute", "value": "v", "timeAdded": "2020-01-02T03:04:05Z"});
    cluster.add_node(node("n", "True").with(json!({"spec": {"taints": [old]}})));
    let (history, is_done) = (History::start(&cluster.api), AtomicBool::new(false));
    let added = std::thread::scope(|scope| {
        let rival = scope.spawn(|| {
            let add = |n: &usize| {
                let patch =
                    json!([{"op": "add", "path": "/spec/taints/-", "value": taint(&format!("example.com/t{n}"))}]);
                cluster.api.send("PATCH", &node_path("n"), "application/json-patch+json", &patch).ok();
            };
            (0..400).take_while(|_| !is_done.load(Ordering::SeqCst)).inspect(add).count()
        });
        for up in ["False", "True"].repeat(10) {
            cluster.set("n", "Up", up);
            wait_eq(|| cluster.node("n").has_taint(KEY), up == "False");
        }
        is_done.store(true, Ordering::SeqCst);
        rival.join().unwrap()
    });
    let expected: Vec<_> = [old].into_iter().chain((0..added).map(|n| taint(&format!("example.com/t{n}")))).collect();
    assert_eq!(cluster.node("n")["spec"]["taints"].items(), expected);
    let foreign = |state: &Value| state.taint_keys().iter().filter(|key| **key != KEY).count();
    assert!(history.states().iter().map(foreign).is_sorted());
    assert!(controller.metric("node_readiness_api_conflicts_total").unwrap() > 0.0, "there was no race");
}

#[test]
fn a_write_that_is_overtaken_is_planned_again() {
    let cluster = Cluster::new();
    let proxy = Proxy::to(&cluster);
    let controller = cluster.controller_at(&proxy.url, &[]);
    cluster.add_rule("r", json!({}));
    cluster.add_node(node("n", "False").tainted(&["example.com/goes"]));
    cluster.wait_tainted(&["n"]);
    proxy.inject(Fault::Hold, Call::writes_node);
    cluster.set("n", "Up", "True");
    wait_eq(|| proxy.calls(Call::writes_node).len(), 2);
    cluster.patch_node("n", json!({}).tainted(&[KEY, "example.com/comes"]));
    cluster.set("n", "Up", "False");
    proxy.heal();
    controller.wait_until_done();
    assert_eq!(cluster.node("n").taint_keys(), [KEY, "example.com/comes"]);
    assert_eq!(cluster.reasons("n"), ["TaintAdded"]);
}

#[test]
fn forged_and_malformed_records_lift_no_foreign_taint() {
    let cluster = Cluster::new();
    let uid = cluster.add_rule("r", json!({}));
    let forged = json!({"rule": "r", "key": "example.com/quarantine", "effect": "NoSchedule"}).to_string();
    let cases = [("a", "gone", &*forged), ("b", &uid, &forged), ("c", &uid, "{not json"), ("d", "gone", "")];
    for (name, owner, record) in cases {
        let annotations = json!({format!("{RECORD}{owner}"): record});
        cluster.add_node(
            node(name, "False")
                .tainted(&["example.com/quarantine"])
                .with(json!({"metadata": {"annotations": annotations}})),
        );
    }
    cluster.controller().wait_until_done();
    for node in cluster.api.list(NODES) {
        assert_eq!(node.taint_keys(), ["example.com/quarantine", KEY]);
        assert_eq!((node.annotated(RECORD), node.record(&uid).unwrap()["key"].text()), (vec![&*uid], KEY));
    }
}

#[test]
fn a_taint_under_an_autoscalers_prefix_is_unowned_only_if_some_rule_has_its_key() {
    ["startup", "status", "ignore"].into_iter().for_each(share_the_prefix);
}

fn share_the_prefix(kind: &str) {
    let cluster = Cluster::new();
    let [ours, theirs] = ["ours", "theirs"].map(|name| format!("{kind}-taint.cluster-autoscaler.kubernetes.io/{name}"));
    let controller = cluster.controller();
    cluster.add_node(node("elsewhere", "True").in_pool("b").tainted(&[&ours, &theirs]));
    cluster.add_node(node("n", "False"));
    controller.wait_until_done();
    controller.wait_metric("unowned_taints", 0);

    cluster.add_rule("r", json!({"taint": {"key": ours}}));
    wait_eq(|| cluster.tainted_with(&ours), ["elsewhere", "n"]);
    controller.wait_metric("unowned_taints", 1);
    let status = cluster.kubectl("readiness status").ok();
    assert!(status.contains("elsewhere") && !status.contains(&theirs), "{status}");
    cluster.set("n", "Up", "True");
    wait_eq(|| cluster.tainted_with(&ours), ["elsewhere"]);
}
