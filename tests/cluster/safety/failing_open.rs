//! A way to let every node in, and no node stuck where nobody sees it.

use super::*;

#[test]
fn a_bypass_frees_every_node_marks_only_those_that_pass_and_ends_by_itself() {
    let cluster = Cluster::new();
    let controller = cluster.controller();
    let applied = rule("r", json!({"enforcementMode": "bootstrap-only", "joinWindow": "1h"})).to_string();
    let sync =
        || cluster.kubectl_with("apply --server-side --force-conflicts --field-manager=gitops -f -", &applied).ok();
    sync();
    cluster.add_node(node("held", "False"));
    cluster.wait_tainted(&["held"]);
    controller.wait_metric("bypassed", 0);

    assert_has(
        &cluster.kubectl("readiness bypass r --for 2h").ok(),
        &["Rule r is bypassed until 20", "bypass r --end"],
    );
    sync();
    cluster.add_node(node("arrives", "False").tainted(&[KEY]));
    cluster.add_node(node("passes", "True").tainted(&[KEY]));
    cluster.wait_tainted(&[]);
    cluster.wait_status("r", json!({"summary": {"matched": 3, "passing": 1, "held": 0}}));
    assert_has(&cluster.wait_ready("r", "True", "Bypassed"), &["holds no node until", "2 of them fail"]);
    assert_has(&cluster.kubectl("readiness status").ok(), &["Bypassed: The rule holds no node until"]);
    assert_has(cluster.wait_event("held", "TaintRemoved")["note"].text(), &["the rule is bypassed"]);
    controller.wait_metric("bypassed", 1);
    assert_eq!(["arrives", "held", "passes"].map(|name| cluster.node(name).annotated(MARKER).len()), [0, 0, 1]);
    assert!(cluster.rule("r")["metadata"]["managedFields"].each("manager").contains(&"readiness-bypass".to_owned()));

    cluster.kubectl("readiness bypass r --end").ok();
    cluster.wait_tainted(&["arrives", "held"]);
    cluster.kubectl("readiness bypass r --for 1h").ok();
    cluster.wait_tainted(&[]);
    cluster.edit_rule("r", in_service(json!({"disruptionBudget": 1})));
    cluster.kubectl("readiness bypass r --for 3s").ok();
    cluster.wait_status("r", json!({"summary": {"held": 1, "deferred": 1}}));
    controller.wait_metric("bypassed", 0);
}

#[test]
fn bypass_says_why_it_cannot_be_set() {
    let cluster = Cluster::as_upstream_left_it();
    cluster.add_rule("r", json!({}));
    assert_has(&cluster.kubectl("readiness bypass r --for 1h").failure(), &["kubectl apply -f crds"]);
    for name in ["other", "a/b"] {
        assert_has(&cluster.kubectl(&format!("readiness bypass {name} --end")).failure(), &["there is no rule named"]);
    }
    for flags in ["", "--for 2", "--for 0s", "--for 1h --end"] {
        assert_eq!(cluster.kubectl(&format!("readiness bypass r {flags}")).code, 2, "{flags}");
    }
}

#[test]
fn a_node_that_arrives_with_the_taint_of_a_rule_that_is_not_live_is_named_and_counted() {
    let cluster = Cluster::new();
    let controller = cluster.controller();
    for (name, field, state) in [("paused", "suspend", "suspended"), ("trial", "dryRun", "in dry run")] {
        cluster.add_rule(name, json!({field: true, "nodeSelector": on_pool(name)}));
        cluster.add_node(node(&format!("of-{name}"), "True").in_pool(name).tainted(&[KEY]));
        controller.wait_metric("unowned_taints", 1);
        let cause = format!("Rule {name} has this taint, but is {state}");
        let status = cluster.kubectl("readiness status --exit-code");
        assert_has(&status.stdout, &["1 node tainted on no rule's account", &format!("of-{name}"), &cause]);
        assert_eq!(status.code, 3);
        let explained = explain(&cluster, &format!("of-{name}"));
        assert_has(&explained, &[&format!("of-{name} is held by 1 rule: {name} ({state})."), &cause]);
        assert!(!explained.contains("no rule owns"), "{explained}");
        cluster.kubectl(&format!("readiness bypass {name} --for 1h")).ok();
        cluster.wait_tainted(&[]);
        controller.wait_metric("unowned_taints", 0);
    }
}

#[test]
fn a_headline_leaves_out_no_taint_and_says_that_a_holder_is_suspended() {
    let (cluster, stray) = (Cluster::new(), "readiness.k8s.io/stray");
    let _controller = cluster.controller();
    cluster.add_rule("r", json!({}));
    cluster.add_node(node("held", "False").tainted(&[stray]));
    cluster.add_node(node("passing", "True").tainted(&[stray]));
    cluster.wait_tainted(&["held"]);
    cluster.edit_rule("r", json!({"suspend": true}));
    for (command, headline) in [
        ("explain held", format!("held is held by 1 rule: r (suspended). It also carries {stray}:NoSchedule.")),
        ("explain passing", format!("No rule holds passing, but it carries {stray}:NoSchedule.")),
        ("status r", "1 node held by r, and 2 tainted on no rule's account, out of 2.".to_owned()),
        ("status", "1 node held, and 2 tainted on no rule's account, out of 2.".to_owned()),
    ] {
        assert_eq!(cluster.kubectl(&format!("readiness {command}")).ok().lines().next(), Some(&*headline));
    }
}

#[test]
fn kubectl_get_tells_a_fleet_that_passes_from_one_that_fails_under_a_budget_of_zero() {
    let cluster = Cluster::new();
    let _controller = cluster.controller();
    cluster.add_nodes(3, "True");
    cluster.add_rule("r", in_service(json!({"disruptionBudget": 0, "suspend": false})));
    let column = |name: &str| {
        let table = cluster.kubectl("get nrr -o wide").ok();
        let (header, row) = table.split_once('\n').unwrap();
        row.get(header.find(name).expect(name)..).unwrap().split(' ').next().unwrap().to_owned()
    };
    wait_eq(|| ["PASSING", "DEFERRED", "SUSPENDED"].map(column), ["3", "0", "false"]);
    (0..3).for_each(|n| drop(cluster.set(&format!("n{n:04}"), "Up", "False")));
    wait_eq(|| ["PASSING", "DEFERRED"].map(column), ["0", "3"]);
}

#[test]
fn a_stored_rule_that_selects_on_the_label_that_it_sets_is_invalid_and_writes_no_node() {
    let cluster = Cluster::with_a_loose_crd();
    let selector = json!({"matchExpressions": [{"key": TIMED_OUT, "operator": "DoesNotExist"}]});
    cluster.add_rule("r", json!({"nodeSelector": selector, "holdTimeout": "1s", "timeoutAction": "Label"}));
    crate::join_gate::enable(&cluster);
    let (stored, controller) = (cluster.add_node(node("n", "False")), cluster.controller());
    assert_has(&cluster.wait_ready("r", "False", "InvalidSpec"), &[TIMED_OUT]);
    controller.wait_until_done();
    assert_eq!((cluster.node("n"), stored.taint_keys().len()), (stored.clone(), 0));
}

#[test]
fn a_node_whose_annotations_are_full_is_released_and_gets_its_marker_once_there_is_room() {
    let cluster = Cluster::new();
    let _controller = cluster.controller();
    cluster.add_rule("r", json!({"enforcementMode": "bootstrap-only", "rejoinOn": ["Reboot"]}));
    let full = json!({"metadata": {"annotations": {"filler": "x".repeat((256 << 10) - 10)}}});
    cluster.add_node(machine("n").tainted(&[KEY]).with(full));
    cluster.wait_tainted(&[]);
    assert_has(&cluster.wait_ready("r", "False", "NodesFailing"), &["metadata.annotations"]);
    cluster.annotate("n", "filler", None);
    wait_eq(|| [MARKER, BOOT].map(|prefix| cluster.node("n").annotated(prefix).len()), [1, 1]);
}

#[test]
fn the_join_gate_skips_a_rule_that_a_node_passes_with_no_report() {
    let cluster = Cluster::new();
    let by_default = json!({"type": "Fault", "requiredStatus": "False", "defaultStatus": "False"});
    let label = |key| json!([{"key": key, "operator": "Exists"}]);
    let cases = [
        ("by-default", json!({"conditions": [by_default]}), [false, true]),
        ("also-a-report", json!({"conditions": [by_default, wanting(&["Up"])[0]]}), [true, true]),
        ("also-a-resource", json!({"conditions": [by_default], "resources": [{"name": "a.io/b"}]}), [true, true]),
        ("has-the-label", json!({"conditions": null, "labels": label("pool")}), [false, false]),
        ("lacks-the-label", json!({"conditions": null, "labels": label("other")}), [true, true]),
        ("any-of", json!({"conditionPolicy": "anyOf", "labels": label("pool")}), [false, false]),
        ("none-of", json!({"conditionPolicy": "anyOf", "labels": label("other")}), [true, true]),
    ];
    let uids = cases.each_ref().map(|(name, changes, _)| cluster.add_rule(name, changes.clone()));
    crate::join_gate::enable(&cluster);
    let faulty = node("faulty", "").with(json!({"status": {"conditions": [condition("Fault", "True")]}}));
    let nodes = [json!({"metadata": {"name": "silent"}}).in_pool("a"), faulty].map(|node| cluster.add_node(node));
    for ((name, _, expected), uid) in cases.iter().zip(uids) {
        assert_eq!(nodes.each_ref().map(|node| node.record(&uid).is_some()), *expected, "{name}");
    }
}
