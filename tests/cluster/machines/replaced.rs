//! A new machine under an old name, with the old machine's pod still marked Ready.

use super::*;
use crate::daemon_sets::*;

#[test]
fn a_pod_from_before_its_node_opens_no_gate_until_it_turns_ready_anew_or_the_node_has_long_been_ready() {
    let cluster = Cluster::new();
    let agent = cluster.api.create(DAEMON_SETS, &daemon_set(json!([{"operator": "Exists"}])));
    let names = ["in-service", "never-ready", "new-kubelet", "same-kubelet"];
    for name in names {
        cluster.api.create(PODS, &pod_of(&agent, name));
        set_ready(&cluster, name, "True");
    }
    let controller = cluster.controller();
    cluster.add_rule("r", needs_agent().with(json!({"joinWindow": "1h"})));
    cluster.add_rule("serving", needs_agent().with(json!({"nodeSelector": on_pool("b")})));
    let last = cluster.add_node(node("earlier", "").in_pool("none"));
    wait_until_older(&last, 1);

    let (history, began) = (History::start(&cluster.api), std::time::Instant::now());
    cluster.add_node(node("in-service", "").in_pool("b"));
    cluster.add_node(node("never-ready", "").with(json!({"status": {"conditions": [condition("Ready", "False")]}})));
    names[2..].iter().for_each(|name| drop(cluster.add_node(node(name, ""))));
    cluster.wait_tainted(&names[1..]);
    assert_has(
        &cluster.kubectl("readiness explain never-ready").ok(),
        &["found pod older than the Node", "turns Ready anew"],
    );
    ["False", "True"].iter().for_each(|status| drop(set_ready(&cluster, "new-kubelet", status)));
    cluster.wait_tainted(&["never-ready", "same-kubelet"]);
    cluster.wait_tainted(&["never-ready"]);
    assert!(began.elapsed().as_secs() >= 19);

    cluster.set("same-kubelet", "Ready", "False");
    controller.wait_until_done();
    assert_eq!((cluster.tainted(), history.taints_of("in-service")), (vec!["never-ready".to_owned()], vec![false]));
}
