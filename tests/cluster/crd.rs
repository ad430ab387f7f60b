use crate::{
    checks::checking,
    kinds::agents,
    machines::{TIMED_OUT, rejoining},
    support::*,
};

fn key(key: &str) -> Value {
    json!({"taint": {"key": key}})
}

fn expression(term: Value) -> Value {
    json!({"nodeSelector": {"matchExpressions": [term]}})
}

fn selecting(changes: Value) -> Value {
    json!({"daemonSetSelectors": [agents().with(changes)]})
}

fn lifting(name: &str) -> Value {
    key(name).with(json!({"removeOnly": true}))
}

fn pods(changes: Value) -> Value {
    json!({"pods": [agents().with(changes)]})
}

fn all_healthy(resource: &str) -> Value {
    json!({"resources": [{"name": resource, "allHealthy": true}]})
}

fn at_least(amount: Value) -> Value {
    json!({"resources": [{"name": "cpu", "atLeast": amount}]})
}

#[test]
fn the_committed_crds_are_the_generated_ones() {
    let generated = run(isolated(controller_program()).arg("crd"), b"").ok();
    assert!(generated == committed_crds(), "run `make crds`");
}

#[test]
fn the_api_server_and_plan_refuse_the_same_rules_and_say_why() {
    let cluster = Cluster::new();
    let with_default = json!([{"type": "Up", "requiredStatus": "True", "defaultStatus": "True"}]);
    let characters = ["must consist of alphanumeric characters", "must start and end with an alphanumeric character"];
    let cases: Vec<(Value, &[&str])> = vec![
        (key("example.com/a"), &["spec.taint.key", "must start with 'readiness.k8s.io/'"]),
        (key("readiness.k8s.io/a/b"), &["exactly one '/' separator"]),
        (key("readiness.k8s.io/"), &["1-63 characters"]),
        (key(&format!("readiness.k8s.io/{}", "a".repeat(64))), &["1-63 characters"]),
        (key("readiness.k8s.io/-a"), &characters),
        (key("readiness.k8s.io/a b"), &characters),
        (json!({"taint": {"value": "a".repeat(64)}}), &["spec.taint.value", "label value"]),
        (json!({"taint": {"value": "a b"}}), &["spec.taint.value", "label value"]),
        (json!({"taint": {"effect": "Sometimes"}}), &["spec.taint.effect"]),
        (json!({"nodeSelector": {"matchLabels": null}}), &["nodeSelector must not be empty"]),
        (json!({"nodeSelector": {"matchLabels": {"a b": "c"}}}), &["qualified name"]),
        (json!({"nodeSelector": {"matchLabels": {"a": "b c"}}}), &["spec.nodeSelector.matchLabels"]),
        (expression(json!({"key": "a", "operator": "Gt", "values": ["1"]})), &["matchExpressions[0].operator"]),
        (expression(json!({"key": "a", "operator": "In"})), &["need values"]),
        (expression(json!({"key": "a", "operator": "NotIn", "values": []})), &["need values"]),
        (expression(json!({"key": "a", "operator": "Exists", "values": ["b"]})), &["take no values"]),
        (expression(json!({"key": "a", "operator": "DoesNotExist", "values": ["b"]})), &["take no values"]),
        (json!({"enforcementMode": "bootstrap-only", "conditionPolicy": "anyOf"}), &["spec.conditionPolicy", "anyOf"]),
        (json!({"enforcementMode": "bootstrap-only", "conditions": with_default}), &["defaultStatus is not supported"]),
        (json!({"conditionPolicy": "anyOf", "conditions": with_default}), &["always be open"]),
        (json!({"conditions": null}), &["at least one entry"]),
        (json!({"conditions": []}), &["spec.conditions"]),
        (json!({"conditions": wanting(&["A", "A"])}), &["spec.conditions[1]"]),
        (json!({"conditions": wanting(&[&"a".repeat(317)])}), &["spec.conditions[0].type"]),
        (json!({"conditions": Value::from_iter((0..33).map(|n| wanting(&[&n.to_string()])[0].clone()))}), &["32"]),
        (json!({"daemonSets": [{"namespace": "A", "name": "b"}]}), &["spec.daemonSets[0]"]),
        (json!({"conditions": null, "labels": [], "resources": []}), &["at least one entry"]),
        (json!({"conditions": wanting(&["ReadinessTimedOut"])}), &["must not require the condition"]),
        (checking(json!({})).with(json!({"conditionPolicy": "anyOf"})), &["spec.checks", "anyOf"]),
        (
            checking(json!({})).with(json!({"enforcementMode": "bootstrap-only", "timeoutAction": "Release"})),
            &["spec.checks", "timeoutAction Release"],
        ),
        (checking(json!({"name": "a.b"})), &["spec.checks[0].name"]),
        (checking(json!({"podTemplate": null})), &["podTemplate"]),
        (checking(json!({"timeout": "0s"})), &["spec.checks[0].timeout", "above zero"]),
        (checking(json!({"attempts": 11})), &["spec.checks[0].attempts"]),
        (checking(json!({"parallelism": 0})), &["spec.checks[0].parallelism"]),
        (json!({"checks": Value::from_iter((0..9).map(|n| check(&format!("c{n}"))))}), &["spec.checks", "8"]),
        (at_least(json!("4 GB")), &["spec.resources[0].atLeast"]),
        (at_least(json!("1e100")), &["spec.resources[0].atLeast"]),
        (at_least(json!("-1")), &["spec.resources[0].atLeast"]),
        (at_least(json!(-1)), &["spec.resources[0].atLeast"]),
        (at_least(json!(0.5)), &["spec.resources[0].atLeast"]),
        (json!({"resources": [{"name": "a b"}]}), &["spec.resources[0].name", "qualified name"]),
        (json!({"resources": [{"name": "cpu"}, {"name": "cpu"}]}), &["spec.resources[1]"]),
        (json!({"csiDrivers": [{"name": "a/b"}]}), &["spec.csiDrivers[0].name"]),
        (
            json!({"csiDrivers": Value::from_iter((0..17).map(|n| json!({"name": n.to_string()})))}),
            &["spec.csiDrivers", "16"],
        ),
        (json!({"labels": [{"key": "a", "operator": "In"}]}), &["spec.labels[0]", "need values"]),
        (selecting(json!({"namespace": ""})), &["spec.daemonSetSelectors[0]", "namespace"]),
        (selecting(json!({"except": [{"name": "a"}]})), &["daemonSetSelectors[0].except[0]", "namespace"]),
        (selecting(json!({"except": [{"namespace": "a", "name": "B"}]})), &["daemonSetSelectors[0].except[0]"]),
        (
            selecting(
                json!({"except": Value::from_iter((0..65).map(|n| json!({"namespace": "a", "name": n.to_string()})))}),
            ),
            &["daemonSetSelectors[0].except", "64"],
        ),
        (pods(json!({"selector": {"matchLabels": null}})), &["spec.pods[0].selector", "must not be empty"]),
        (pods(json!({"selector": {"matchLabels": {"a b": "c"}}})), &["spec.pods[0].selector", "qualified name"]),
        (pods(json!({"namespace": null})), &["spec.pods[0]", "namespace"]),
        (pods(json!({"state": "Running"})), &["spec.pods[0].state"]),
        (json!({"pods": [agents(), agents()]}), &["spec.pods[1]"]),
        (
            json!({"pods": Value::from_iter((0..17).map(|n| agents().with(json!({"name": n.to_string()}))))}),
            &["spec.pods", "16"],
        ),
        (json!({"devices": [{"driver": "a/b"}]}), &["spec.devices[0].driver"]),
        (json!({"devices": [{"driver": "a", "atLeast": 0}]}), &["spec.devices[0].atLeast"]),
        (
            json!({"devices": Value::from_iter((0..17).map(|n| json!({"driver": n.to_string()})))}),
            &["spec.devices", "16"],
        ),
        (all_healthy("cpu"), &["spec.resources[0].allHealthy", "only for extended resources"]),
        (all_healthy("hugepages-2Mi"), &["spec.resources[0].allHealthy"]),
        (all_healthy("node.kubernetes.io/a"), &["spec.resources[0].allHealthy"]),
        (key("unprefixed"), &["spec.taint.key", "unless the rule has removeOnly"]),
        (lifting("node.kubernetes.io/unschedulable"), &["spec.taint.key", "must not be under kubernetes.io"]),
        (lifting("karpenter.sh/disrupted"), &["spec.taint.key", "karpenter.sh"]),
        (lifting("Example.com/a"), &["spec.taint.key", "qualified name"]),
        (
            selecting(json!({"selector": {"matchExpressions": vec![json!({"key": "a", "operator": "Exists"}); 65]}})),
            &["[0].selector", "64"],
        ),
        (selecting(json!({"name": "A"})), &["spec.daemonSetSelectors[0]"]),
        (selecting(json!({"minimum": -1})), &["spec.daemonSetSelectors[0].minimum"]),
        (selecting(json!({"minimum": 101})), &["spec.daemonSetSelectors[0].minimum"]),
        (
            selecting(json!({"selector": {"matchLabels": {"a b": "c"}}})),
            &["daemonSetSelectors[0].selector", "qualified name"],
        ),
        (json!({"rejoinOn": ["Restart"]}), &["spec.rejoinOn[0]"]),
        (json!({"rejoinOn": ["Reboot", "Reboot"]}), &["spec.rejoinOn[1]"]),
        (json!({"disruptionBudgetPer": "a b"}), &["spec.disruptionBudgetPer", "qualified name"]),
        (json!({"holdAfter": "5"}), &["spec.holdAfter", "duration"]),
        (json!({"joinWindow": "-1s"}), &["spec.joinWindow", "duration"]),
        (json!({"releaseAfter": ""}), &["spec.releaseAfter", "duration"]),
        (json!({"maxConditionAge": "0s"}), &["spec.maxConditionAge", "above zero"]),
        (json!({"holdTimeout": "1d"}), &["spec.holdTimeout", "duration"]),
        (json!({"holdTimeout": "99999999999h"}), &["spec.holdTimeout"]),
        (json!({"disruptionBudget": "101%"}), &["spec.disruptionBudget", "percentage"]),
        (json!({"disruptionBudget": "5"}), &["spec.disruptionBudget", "unquoted"]),
        (json!({"disruptionBudget": -1}), &["spec.disruptionBudget"]),
        (json!({"bypassUntil": "tomorrow"}), &["spec.bypassUntil"]),
        (json!({"bypassUntil": "2030-01-01"}), &["spec.bypassUntil"]),
        (json!({"bypassUntil": "9999-12-31T23:59:59Z"}), &["spec.bypassUntil", "before the year 9999"]),
        (
            rejoining(json!({"csiDrivers": [{"name": "a"}], "conditions": null})),
            &["spec.rejoinOn", "Add the driver's DaemonSet"],
        ),
        (rejoining(json!({"csiDrivers": [{"name": "a"}], "conditionPolicy": "anyOf"})), &["spec.rejoinOn", "allOf"]),
        (json!({"nodeSelector": {"matchLabels": {TIMED_OUT: "true"}}}), &["spec.nodeSelector", TIMED_OUT]),
        (expression(json!({"key": TIMED_OUT, "operator": "DoesNotExist"})), &["spec.nodeSelector", TIMED_OUT]),
        (
            json!({"labels": [{"key": TIMED_OUT, "operator": "DoesNotExist"}], "timeoutAction": "Label"}),
            &["spec.labels", TIMED_OUT],
        ),
        (json!({"timeoutAction": "Release"}), &["spec.timeoutAction", "bootstrap-only"]),
    ];
    for (changes, words) in cases {
        let rule = rule("r", changes);
        assert_has(cluster.api.send("POST", RULES, JSON, &rule).text.replace("\\\"", "\"").as_str(), words);
        assert_has(&cluster.plugin("plan -f -", &rule.to_string()).failure(), words);
    }
    assert!(cluster.api.list(RULES).is_empty());
}

#[test]
fn what_is_accepted_is_stored_as_it_was_applied() {
    let cluster = Cluster::new();
    let cases = [
        json!({}),
        key("startup-taint.cluster-autoscaler.kubernetes.io/a"),
        key("status-taint.cluster-autoscaler.kubernetes.io/a"),
        key("ignore-taint.cluster-autoscaler.kubernetes.io/A_b.c-9"),
        json!({"taint": {"value": "", "timeAdded": now()}, "nodeSelector": {"matchLabels": {"pool": ""}}}),
        json!({"conditions": null, "daemonSets": [{"namespace": "a", "name": "b.c"}], "conditionPolicy": "anyOf"}),
        at_least(json!(0)),
        at_least(json!(".5e-3")),
        at_least(json!(8_589_934_592_u64)),
        selecting(json!({"minimum": 0, "selector": {"matchLabels": null}})),
        json!({"conditions": null, "csiDrivers": [{"name": "Disk.example.com"}]}),
        json!({"conditions": null, "daemonSetSelectors": [{"name": "all", "except": [{"namespace": "a", "name": "b"}]}]}),
        rejoining(pods(json!({"state": "Succeeded"})).with(json!({"csiDrivers": [{"name": "a"}]}))),
        json!({"conditions": null, "devices": [{"driver": "gpu.nvidia.com", "atLeast": 8}]}),
        all_healthy("nvidia.com/gpu"),
        lifting("unprefixed"),
        lifting("notkubernetes.io/a"),
        lifting("ignore-taint.cluster-autoscaler.kubernetes.io/a"),
        json!({"bypassUntil": "2030-01-01T12:00:00.5+02:00"}),
        rejoining(json!({"csiDrivers": [{"name": "a"}]})),
        json!({"joinWindow": "0", "holdAfter": "1h30m", "releaseAfter": ".5s", "disruptionBudget": "100%"}),
    ];
    for changes in cases {
        let rule = rule("r", changes);
        assert_eq!(cluster.api.create(&format!("{RULES}?dryRun=All"), &rule)["spec"], rule["spec"]);
        cluster.kubectl_with("readiness plan -f -", &rule.to_string()).ok();
    }
}

#[test]
fn the_mode_and_the_taint_cannot_be_edited() {
    let cluster = Cluster::new();
    cluster.add_rule("r", json!({}));
    let edits = [
        (json!({"enforcementMode": "bootstrap-only"}), "enforcementMode is immutable"),
        (key("readiness.k8s.io/other"), "taint key is immutable"),
        (json!({"taint": {"effect": "NoExecute"}}), "taint effect is immutable"),
        (json!({"removeOnly": true}), "removeOnly is immutable"),
        (json!({"taint": {"value": "new"}}), "taint value is immutable"),
    ];
    for (changes, words) in edits {
        let edited = rule("r", changes).to_string();
        assert_has(&cluster.kubectl_with("apply -f -", &edited).failure(), &[words]);
        assert_has(&cluster.kubectl_with("readiness plan -f -", &edited).failure(), &[words]);
    }
}

#[test]
fn kubectl_has_columns_and_explanations() {
    let cluster = Cluster::new();
    cluster.add_rule("once", json!({"enforcementMode": "bootstrap-only"}));
    assert_has(
        &cluster.kubectl("get nrr").ok(),
        &["NAME MODE TAINT EFFECT DRYRUN HELD RELEASED TIMEDOUT WRITEERRORS READY PASSING DEFERRED AGE"],
    );
    let explained =
        wait_for("the schema", || Some(cluster.kubectl("explain nrr.spec")).filter(|out| out.code == 0)).stdout;
    assert_has(&explained, &["enforcementMode <string> -required-", "The taint that holds a node."]);
    assert!(!explained.contains("<no description>"), "{explained}");
}

#[test]
fn rules_can_be_selected_by_their_fields() {
    let cluster = Cluster::new();
    cluster.add_rule("once", json!({"enforcementMode": "bootstrap-only"}));
    cluster.add_rule("dry", json!({"dryRun": true, "taint": {"key": "readiness.k8s.io/dry"}}));
    for selector in ["spec.enforcementMode=continuous", "spec.taint.key=readiness.k8s.io/dry", "spec.dryRun=true"] {
        assert_eq!(cluster.api.get(&format!("{RULES}?fieldSelector={selector}"))["items"][0].name(), "dry");
        assert_eq!(cluster.api.list(&format!("{RULES}?fieldSelector={selector}")).len(), 1);
    }
}
