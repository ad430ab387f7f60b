use crate::support::*;

fn is_rule_watch(call: &Call) -> bool {
    call.is_watch() && call.path == RULES
}

#[test]
fn a_node_change_is_judged_with_every_earlier_edit_while_the_rule_watch_stalls() {
    let cluster = Cluster::new();
    let proxy = Proxy::to(&cluster);
    let (controller, history) = (cluster.controller_at(&proxy.url, &[]), History::start(&cluster.api));
    proxy.inject(Fault::Hold, is_rule_watch);

    cluster.add_rule("r", json!({}));
    cluster.add_node(node("held", "False"));
    cluster.wait_tainted(&["held"]);

    cluster.edit_rule("r", json!({"conditions": wanting(&["Up", "Other"])}));
    cluster.set("held", "Up", "True");
    controller.wait_until_done();
    assert_eq!(history.taints_of("held"), [false, true]);

    cluster.edit_rule("r", json!({"dryRun": true}));
    cluster.add_node(node("after-dry-run", "False").in_pool("a"));
    controller.wait_until_done();
    assert_eq!(history.taints_of("after-dry-run"), [false]);

    cluster.edit_rule("r", json!({"dryRun": false}));
    cluster.delete_rule("r");
    cluster.add_node(node("after-deletion", "False"));
    controller.wait_until_done();
    assert_eq!(history.taints_of("after-deletion"), [false]);

    assert!(!proxy.calls(is_rule_watch).is_empty());
    proxy.heal();
    cluster.wait_until_gone("r");
    controller.wait_until_done();
    assert_eq!(history.taints_of("held"), [false, true, false], "late events roll nothing back");
}

#[test]
fn a_failed_read_postpones_and_never_means_no_rules() {
    let cluster = Cluster::new();
    let proxy = Proxy::to(&cluster);
    let controller = cluster.controller_at(&proxy.url, &[]);
    cluster.add_rule("r", json!({}));
    cluster.add_nodes(2, "False");
    controller.wait_until_done();
    for code in [500, 404] {
        proxy.inject(Fault::Refuse(code), Call::reads_rules);
        proxy.forget_calls();
        cluster.set("n0000", "Up", "True");
        cluster.set("n0001", "Other", if code == 500 { "True" } else { "False" });
        wait_until("several failed reads", || proxy.calls(Call::reads_rules).len() >= 2);
        assert!(proxy.calls(Call::writes_node).is_empty());
    }
    proxy.heal();
    cluster.wait_tainted(&["n0001"]);
}

#[test]
fn evaluations_that_wait_together_share_one_read() {
    let cluster = Cluster::new();
    let proxy = Proxy::to(&cluster);
    cluster.add_rule("r", json!({}));
    let controller = cluster.controller_at(&proxy.url, &[]);
    cluster.wait_ready("r", "True", "Enforcing");
    proxy.inject(Fault::Hold, Call::reads_rules);
    proxy.forget_calls();
    cluster.add_nodes(100, "False");
    controller.wait_metric("rule_matched_nodes", 100);
    proxy.heal();
    wait_eq(|| cluster.tainted().len(), 100);
    assert!((1..10).contains(&proxy.calls(Call::reads_rules).len()));
    assert_eq!(proxy.calls(Call::writes_node).len(), 100);
}

#[test]
fn writing_statuses_prompts_no_read_and_a_probe_lists_no_rule() {
    let cluster = Cluster::new();
    let proxy = Proxy::to(&cluster);
    let rules = Vec::from_iter((0..20).map(|n| format!("r{n}")));
    for name in &rules {
        cluster.add_rule(name, json!({"taint": {"key": format!("readiness.k8s.io/{name}")}, "maxConditionAge": "1h"}));
    }
    cluster.add_node(node("n", "True"));
    let controller = cluster.controller_at(&proxy.url, &[]);
    rules.iter().for_each(|name| cluster.wait_status(name, json!({"summary": {"matched": 1}})));
    controller.wait_until_done();

    proxy.forget_calls();
    cluster.set("n", "Up", "False");
    rules.iter().for_each(|name| cluster.wait_status(name, json!({"summary": {"held": 1}})));
    let is_probe = |call: &Call| call.parameter("fieldSelector") == "metadata.name=_";
    let probes = proxy.calls(is_probe).len();
    wait_until("three more probes", || proxy.calls(is_probe).len() >= probes + 3);
    let lists = proxy.calls(|call| call.reads_rules() && call.path == RULES && !is_probe(call));
    assert!((1..=5).contains(&lists.len()), "{lists:?}");
}
