use super::*;

#[test]
fn the_charts_rbac_crd_and_copies_equal_kustomizes() {
    let arguments =
        ["template", "x", "config/chart", "-n", NAMESPACE, "--include-crds", "--set=fullnameOverride=nrr", EVERYTHING];
    let chart =
        objects(&run(tool("helm").args(arguments).arg("--set=serviceAccount.name=nrr-controller-manager"), b"").ok());
    let compared = |objects: Vec<Value>| {
        let is_compared =
            |object: &Value| ["Role", "Definition", "Webhook"].iter().any(|kind| object["kind"].text().contains(kind));
        let mut kept: Vec<_> =
            objects.into_iter().filter(is_compared).map(|o| o.with(json!({"metadata": {"labels": null}}))).collect();
        kept.sort_by_key(|object| object.name().to_owned());
        kept
    };
    let crd = objects_in("crds/nodereadinessrules.yaml");
    let kustomized = compared([rendered("config/full"), crd].concat());
    assert_eq!(kustomized.len(), 13);
    assert_eq!(compared(chart), kustomized);

    let originals = ["rbac/controller", "rbac/users", "components/monitoring/alerts"].map(str::to_owned);
    for original in originals.into_iter().chain(
        ["join-gate", "secure-metrics", "webhook", "checks", "timeout-condition", "timeout-replace"]
            .map(|c| format!("components/{c}/{c}")),
    ) {
        let copy = format!("chart/files/{}", original.rsplit('/').next().unwrap());
        let [original, copy] =
            [original, copy].map(|path| std::fs::read(format!("{ROOT}/config/{path}.yaml")).unwrap());
        assert!(original == copy, "run `make crds`");
    }
}

#[test]
fn the_chart_installs_with_every_option_and_runs_as_rendered() {
    let cluster = Cluster::bare();
    accept_foreign_kinds(&cluster);
    cluster.helm("install gate config/chart -n gates --create-namespace --set-json=nodeReadinessRules=[]").ok();
    cluster.add_rule("r", json!({}));
    cluster.add_rule("vendor", json!({"removeOnly": true, "taint": {"key": "example.com/b"}}));
    cluster.helm(&format!(
            "upgrade gate config/chart -n gates {EVERYTHING} --set=controller.statusNodeLimit=0,controller.kubeAPIQPS=99.5 --set=controller.extraTaintKeys={{example.com/a,example.com/b}}"
        )).ok();
    cluster.add_node(node("n", "False"));
    let _controller = run_as_deployed(&cluster, "gates", "gate-node-readiness-controller-manager");
    cluster.wait_status("r", json!({"summary": {"held": 1, "omitted": 1}}));
    cluster.wait_ready("vendor", "True", "Enforcing");
    let names = cluster
        .kubectl("get -n gates -o name sa,pdb,svc,lease,certificates,servicemonitors,mutatingadmissionpolicies")
        .ok();
    let expected = [
        "serviceaccount/F ",
        "policy/F ",
        "F-metrics-service",
        "F-webhook-service",
        "F-serving-cert",
        "F-metrics-certs",
        "F-join-gate",
        "ba65f13e",
    ];
    assert_has(&names.replace("gate-node-readiness-controller", "F"), &expected);
}

#[test]
fn each_right_for_checks_and_timeout_actions_comes_only_with_its_value() {
    let cluster = Cluster::bare();
    ["a", "b"].iter().for_each(|name| drop(cluster.kubectl(&format!("create namespace {name}")).ok()));
    let questions = [
        "create pods -n a",
        "get podtemplates -n b",
        "delete pods -n default",
        "patch nodes --subresource=status",
        "delete nodes",
    ];
    let account = "--as=system:serviceaccount:gates:gate-node-readiness-controller";
    for (values, expected) in [
        ("", [false; 5]),
        ("--set=checks.namespaces={a,b},timeoutActions.condition=true", [true, true, false, true, false]),
        ("--set=timeoutActions.replace=true", [false, false, false, false, true]),
    ] {
        cluster
            .helm(&format!("upgrade --install --reset-values gate config/chart -n gates --create-namespace {values}"))
            .ok();
        wait_eq(
            || questions.map(|question| cluster.kubectl(&format!("auth can-i {question} {account}")).code == 0),
            expected,
        );
    }
}

#[test]
fn helm_upgrade_takes_over_upstreams_release_with_its_values_and_rules() {
    let cluster = Cluster::bare();
    cluster.install_crd("tests/fixtures/upstream-crd.yaml");
    let item = rule("r", json!({}))["spec"].clone().with(json!({"name": "r"}));
    let values = json!({"nodeReadinessRules": [item], "podLabels": {"team": "a"}, "somethingUnknown": 1});
    let values = cluster.scratch.write("values.json", values.to_string());
    cluster.helm(&format!("install old tests/fixtures/upstream-chart -n gates --create-namespace -f {values}")).ok();
    let uid = cluster.rule("r").uid().to_owned();
    cluster.add_node(node("n", "False"));

    for carry_values in ["--reuse-values".to_owned(), format!("--reset-values -f {values}")] {
        cluster.helm(&format!("upgrade old config/chart -n gates {carry_values} --set=image.repository=ours")).ok();
        let mut controller = run_as_deployed(&cluster, "gates", "old-node-readiness-controller-manager");
        controller.wait_until_done();
        assert!(cluster.node("n").record(&uid).is_some());
        controller.terminate();
        assert_has(&cluster.kubectl("get deploy -n gates -o yaml").ok(), &["team: a", "image: ours:"]);
    }
}

#[test]
fn a_release_fails_only_if_a_rule_uses_a_field_that_the_installed_crd_lacks() {
    let cluster = Cluster::bare();
    cluster.install_crd("tests/fixtures/upstream-crd.yaml");
    let helm = |command: &str, changes: Value| {
        let metadata = json!({"labels": {"team": "a"}, "annotations": {"note": "b"}});
        let item = rule("r", changes)["spec"].clone().with(json!({"name": "r", "metadata": metadata}));
        cluster.helm(&format!("{command} gate config/chart --set-json=nodeReadinessRules=[{item}]"))
    };
    helm("install --skip-crds", json!({})).ok();
    let stored = cluster.rule("r")["metadata"].clone();
    assert_eq!([&stored["labels"]["team"], &stored["annotations"]["note"]], ["a", "b"]);

    let newer = json!({"holdAfter": "1m"});
    assert_has(&helm("upgrade", newer.clone()).failure(), &["rule r", "spec.holdAfter", "kubectl apply -f crds"]);
    helm("template", newer.clone()).ok();
    cluster.install_crd("config/chart/crds");
    wait_until("the field to be kept", || {
        helm("upgrade", newer.clone()).code == 0 && cluster.rule("r")["spec"]["holdAfter"] == "1m"
    });
    let nested = json!({"conditions": [{"type": "Up", "requiredStatus": "True", "later": 1}]});
    assert_has(&helm("upgrade", nested).failure(), &["spec.conditions[0].later"]);
}
