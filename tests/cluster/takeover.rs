//! Starting over what upstream left, under its role.

use std::sync::atomic::{AtomicUsize, Ordering};

use crate::support::*;

const HELD: usize = 40;

fn entry(name: &str, taint_status: &str, time: &str) -> Value {
    let results = json!([{"type": "Up", "currentStatus": "False", "requiredStatus": "True"}]);
    json!({"nodeName": name, "taintStatus": taint_status, "lastEvaluationTime": time, "conditionResults": results})
}

fn leave_upstream_state() -> Cluster {
    let cluster = Cluster::as_upstream_left_it();
    let stored = |name, changes| {
        cluster.api.create(RULES, &rule(name, changes).with(json!({"metadata": {"finalizers": [FINALIZER]}})))
    };
    stored("r", json!({}));
    let once = stored("once", json!({"enforcementMode": "bootstrap-only", "nodeSelector": on_pool("once")}));
    stored("invalid", json!({"nodeSelector": {"matchExpressions": [{"key": "pool", "operator": "Like"}]}}));

    in_parallel(HELD, |n| drop(cluster.add_node(node(&format!("held-{n:02}"), "False").tainted(&[KEY]))));
    for (name, marker) in [("marked", once.uid()), ("marked-by-name", "once")] {
        let annotations = json!({format!("{MARKER}{marker}"): "true"});
        cluster.add_node(node(name, "False").in_pool("once").with(json!({"metadata": {"annotations": annotations}})));
    }
    for name in ["stranded", "stranger", "replaced"] {
        cluster.add_node(node(name, "False").in_pool("b").tainted(&[KEY]));
    }
    let mut entries: Vec<_> = (0..HELD).map(|n| entry(&format!("held-{n:02}"), "Present", &now())).collect();
    entries.extend([entry("stranded", "Present", &now()), entry("replaced", "Present", "2020-01-01T00:00:00Z")]);
    entries.extend((entries.len()..2000).map(|n| entry(&format!("gone-{n}"), "Present", &now())));
    cluster.api.patch(&format!("{}/status", rule_path("r")), &json!({"status": {"nodeEvaluations": entries}}));
    cluster
}

fn assert_taken_over(cluster: &Cluster, history: &History) {
    let expected: Vec<_> =
        (0..HELD).map(|n| format!("held-{n:02}")).chain(["replaced".into(), "stranger".into()]).collect();
    assert_eq!(cluster.tainted(), expected);
    let should_be_tainted = |node: &Value| expected.iter().any(|name| name == node.name());
    assert!(
        history.states().iter().all(|node| node.name() == "stranded" || node.has_taint(KEY) == should_be_tainted(node))
    );
    assert_eq!(cluster.api.list(NODES).iter().filter(|node| !node.annotated(RECORD).is_empty()).count(), HELD);
    assert!(cluster.api.list(EVENTS).iter().all(|event| event["reason"] != "TaintAdopted"));
    assert_has(cluster.wait_event("invalid", "InvalidSpec")["note"].text(), &["Like"]);
}

#[test]
fn under_the_old_crd_only_the_stranded_taint_goes_and_pruning_causes_no_write_loop() {
    let cluster = leave_upstream_state();
    let (proxy, history) = (Proxy::to(&cluster), History::start(&cluster.api));
    let controller = cluster.controller_at(&proxy.url, &["--leader-elect"]);
    controller.wait_until_done();
    wait_eq(|| cluster.status("r")["appliedNodes"].items().len(), HELD);
    assert_taken_over(&cluster, &history);

    assert!(!proxy.calls(Call::writes_status).is_empty());
    proxy.forget_calls();
    let mut rounds = 0..;
    wait_until("two renewals of the lease", || {
        // The node's label has it evaluated again, and the rule's label has the rule reconciled again.
        let label = json!({"metadata": {"labels": {"round": rounds.next().unwrap().to_string()}}});
        cluster.api.patch(&rule_path("r"), &label);
        cluster.patch_node("stranger", label);
        proxy.calls(|call| call.method == "PUT").len() > 2
    });
    assert!(proxy.calls(Call::writes_status).is_empty());
    assert_eq!(controller.log().matches("prunes status.summary").count(), 1);

    cluster.install_crd("crds");
    cluster.wait_status("r", json!({"summary": {"held": HELD}}));
}

#[test]
fn a_kill_halfway_and_a_refused_write_lose_no_evidence() {
    let cluster = leave_upstream_state();
    cluster.install_crd("crds");
    let (proxy, history, writes) = (Proxy::to(&cluster), History::start(&cluster.api), AtomicUsize::new(0));
    proxy.inject(Fault::Refuse(500), move |call| {
        call.writes_node() && writes.fetch_add(1, Ordering::SeqCst) >= HELD / 2
    });
    let controller = cluster.controller_at(&proxy.url, &[]);
    wait_eq(|| cluster.status("r")["failedNodes"].items().len(), HELD / 2 + 1);
    drop(controller);
    assert!(cluster.node("stranded").has_taint(KEY));

    let controller = cluster.controller();
    controller.wait_until_done();
    assert_taken_over(&cluster, &history);
    cluster.wait_status("r", json!({"summary": {"held": HELD, "failed": 0}}));
}

#[test]
fn a_rule_that_upstream_cannot_judge_is_deleted_before_going_back_because_its_crd_refuses_a_dry_run() {
    let cluster = Cluster::new();
    let _controller = cluster.controller();
    cluster
        .add_rule("r", json!({"conditions": wanting(&["Ready"]), "labels": [{"key": "zone", "operator": "Exists"}]}));
    cluster.add_node(node("n", ""));
    cluster.wait_tainted(&["n"]);
    cluster.delete_rule("r");
    cluster.wait_until_gone("r");
    assert!(cluster.node("n").taint_keys().is_empty() && cluster.node("n").annotated(RECORD).is_empty());

    cluster.add_rule("kept", json!({}));
    cluster.install_crd("tests/fixtures/upstream-crd.yaml");
    let (path, dry_run) = (format!("{}?dryRun=All", rule_path("kept")), json!({"spec": {"dryRun": true}}));
    wait_eq(|| cluster.api.send("PATCH", &path, MERGE, &dry_run).code, 422);
}

const UNCLEAR: [&str; 3] = ["bad-operator", "bad-label", "no-values"];

/// A cluster with our CRD, two failing nodes, and rules that only upstream's CRD would take.
fn with_rules_from_the_looser_crd() -> Cluster {
    let cluster = Cluster::as_upstream_left_it();
    let key = |name: &str| json!({"key": format!("readiness.k8s.io/{name}")});
    let expression = |term: Value| json!({"nodeSelector": {"matchExpressions": [term]}});
    let with_default = json!([{"type": "Up", "requiredStatus": "True", "defaultStatus": "False"}]);
    let stored = [
        ("everywhere", json!({"nodeSelector": {"matchLabels": null}})),
        (
            "once-any",
            json!({"enforcementMode": "bootstrap-only", "conditionPolicy": "anyOf", "conditions": with_default, "taint": key("once")}),
        ),
        ("bad-value", json!({"taint": key("value").with(json!({"value": "not valid!"}))})),
        ("bad-operator", expression(json!({"key": "pool", "operator": "Like"}))),
        ("bad-label", json!({"nodeSelector": {"matchLabels": {"a b": "c d"}}})),
        ("no-values", expression(json!({"key": "pool", "operator": "NotIn"}))),
    ];
    stored.iter().for_each(|(name, changes)| drop(cluster.add_rule(name, changes.clone())));
    cluster.install_crd("crds");
    wait_until("the new CRD", || {
        !cluster.api.send("POST", &format!("{RULES}?dryRun=All"), JSON, &rule("x", stored[0].1.clone())).is_ok()
    });
    cluster.add_node(node("a", "False"));
    cluster.add_node(node("b", "False").in_pool("b"));
    cluster
}

#[test]
fn a_broken_rule_from_the_looser_crd_says_so_in_its_status() {
    let cluster = with_rules_from_the_looser_crd();
    let _controller = cluster.controller();
    assert_has(&cluster.wait_ready("bad-value", "False", "NodesFailing"), &["not valid!"]);
    UNCLEAR.iter().for_each(|name| drop(cluster.wait_ready(name, "False", "InvalidSpec")));
}

#[test]
fn rules_stored_under_the_looser_crd_are_enforced_or_set_aside_and_can_be_put_in_dry_run() {
    let cluster = with_rules_from_the_looser_crd();
    let controller = cluster.controller();
    cluster.wait_tainted(&["a", "b"]);
    ["everywhere", "once-any"].iter().for_each(|name| drop(cluster.wait_ready(name, "True", "Enforcing")));
    assert_has(cluster.wait_event("bad-value", "AddTaintError")["note"].text(), &["not valid!"]);
    controller.wait_until_done();
    assert_eq!(cluster.node("a").taint_keys(), [KEY, "readiness.k8s.io/once"]);
    for name in UNCLEAR {
        assert_eq!(cluster.wait_event(name, "InvalidSpec")["type"], "Warning");
    }
    for rule in cluster.api.list(RULES) {
        cluster.edit_rule(rule.name(), json!({"dryRun": true}));
        cluster.delete_rule(rule.name());
    }
    wait_eq(|| cluster.api.list(RULES).len(), 0);
    assert!(cluster.api.list(NODES).iter().all(|node| node.taint_keys().is_empty()));
}
