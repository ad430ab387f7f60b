use super::*;

#[test]
fn the_charts_rbac_crd_and_copies_equal_kustomizes() {
    let arguments = [
        "template",
        "x",
        "config/chart",
        "-n",
        NAMESPACE,
        "--include-crds",
        "--set=fullnameOverride=nrr",
        &everything(),
    ];
    let chart =
        objects(&run(tool("helm").args(arguments).arg("--set=serviceAccount.name=nrr-controller-manager"), b"").ok());
    let compared = |objects: Vec<Value>| {
        let is_compared = |object: &Value| {
            ["Role", "Definition", "Webhook", "FlowSchema"].iter().any(|kind| object["kind"].text().contains(kind))
                && object["metadata"]["annotations"]["helm.sh/hook"].is_null()
        };
        let mut kept: Vec<_> =
            objects.into_iter().filter(is_compared).map(|o| o.with(json!({"metadata": {"labels": null}}))).collect();
        kept.sort_by_key(|object| object.name().to_owned());
        kept
    };
    let kustomized = compared([rendered("config/full"), objects(&committed_crds())].concat());
    assert_eq!(kustomized.len(), 15);
    assert_eq!(compared(chart), kustomized);

    let originals = [
        "rbac/controller",
        "rbac/users",
        "manager/flow-schema",
        "components/monitoring/alerts",
        "components/inject-tolerations/configmap-role",
    ]
    .map(str::to_owned);
    for original in originals.into_iter().chain(
        [
            "join-gate",
            "secure-metrics",
            "webhook",
            "checks",
            "timeout-condition",
            "timeout-replace",
            "inject-tolerations",
        ]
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
            "upgrade gate config/chart -n gates {} --set=controller.statusNodeLimit=0,controller.kubeAPIQPS=99.5 --set=controller.extraTaintKeys={{example.com/a,example.com/b}}",
            everything()
        )).ok();
    cluster.add_node(node("n", "False"));
    let _controller = run_as_deployed(&cluster, "gates", "gate-node-readiness-controller-manager");
    cluster.wait_status("r", json!({"summary": {"held": 1, "omitted": 1}}));
    cluster.wait_ready("vendor", "True", "Enforcing");
    let names = cluster.kubectl("get -n gates -o name sa,pdb,svc,lease,certificates,servicemonitors").ok();
    let expected = [
        "serviceaccount/F ",
        "policy/F ",
        "F-metrics-service",
        "F-webhook-service",
        "F-serving-cert",
        "F-metrics-certs",
        "ba65f13e",
    ];
    assert_has(&names.replace("gate-node-readiness-controller", "F"), &expected);
}

#[test]
fn checks_need_their_namespaces_and_each_right_comes_only_with_its_value() {
    let cluster = Cluster::bare();
    let template = json!({"name": "burn", "namespace": "b", "template": pod_template(json!({}))["template"]});
    let install = format!(
        "install gate config/chart -n gates --create-namespace --set=checks.namespaces={{a,gates}} --set-json=podTemplates=[{template}]"
    );
    for namespace in ["a", "b"] {
        assert_has(&cluster.helm(&install).failure(), &[&format!("Run `kubectl create namespace {namespace}`")]);
        assert_eq!(cluster.kubectl("get -A -o name deployments,secrets").ok(), "");
        cluster.kubectl(&format!("create namespace {namespace}")).ok();
    }
    cluster.helm(&install).ok();
    assert_eq!(cluster.kubectl("get podtemplate -n b burn -o jsonpath={..image}").ok(), "burn");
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

#[test]
fn the_chart_installs_the_join_gate_under_the_releases_name() {
    let cluster = Cluster::bare();
    cluster.helm("install gate config/chart --set=joinGate.enabled=true").ok();
    let names = cluster.kubectl("get -o name mutatingadmissionpolicies").ok();
    assert_has(&names, &["/gate-node-readiness-controller-join-gate"]);
    let too_new = cluster.helm("upgrade gate config/chart --reuse-values --set=joinGate.apiVersion=v9").failure();
    assert_has(&too_new, &["admissionregistration.k8s.io/v9, which this cluster"]);
}

#[test]
fn values_that_could_not_work_install_nothing_and_say_what_to_set() {
    let cluster = Cluster::bare_with(ServerSetup { lacks_join_gate_api: true, ..ServerSetup::default() });
    let (with_server, install) =
        ("webhook.enabled=true,validatingWebhook.enabled=true", "install gate config/chart --set");
    let refused = [
        ("validatingWebhook.enabled=true,validatingWebhook.caBundle=YQ==", vec!["Set webhook.enabled to true"]),
        (with_server, vec!["no CA", "certManager.enabled", "validatingWebhook.caBundle"]),
        (
            "joinGate.enabled=true",
            vec!["does not serve", "On 1.34 and 1.35", "Do not use those flags on an older version"],
        ),
        ("mutatingAdmissionPolicy.enabled=true", vec!["mutatingAdmissionPolicy.enabled needs", "tolerations yourself"]),
    ];
    for (values, words) in refused {
        assert_has(&cluster.helm(&format!("{install}={values}")).failure(), &words);
        assert_eq!(cluster.kubectl("get deployments,validatingwebhookconfigurations -o name").ok(), "");
    }
    for mended in ["validatingWebhook.caBundle=YQ==", "validatingWebhook.failurePolicy=Ignore"] {
        cluster.helm(&format!("{install}={with_server},{mended} --dry-run=server")).ok();
    }
    assert_has(
        &cluster.helm("template gate config/chart --set=joinGate.enabled=true").ok(),
        &["MutatingAdmissionPolicy"],
    );
}

#[test]
fn the_api_server_takes_the_digest_the_scrape_settings_and_the_network_policy() {
    let cluster = Cluster::bare();
    accept_foreign_kinds(&cluster);
    let digest = format!("sha256:{}", "ab".repeat(32));
    let endpoint = json!({
        "interval": "15s",
        "scrapeTimeout": "5s",
        "tlsConfig": {"serverName": "own"},
        "relabelings": [{"targetLabel": "a", "replacement": "b"}],
        "metricRelabelings": [{"action": "drop", "regex": "process_.*", "sourceLabels": ["__name__"]}],
    });
    let sidecar = json!({"ports": [{"port": 15090, "protocol": "TCP"}]});
    let values = json!({
        "image": {"repository": "ours", "tag": "1", "digest": digest},
        "metrics": {"secure": true, "serviceMonitor": endpoint.clone().with(json!({"enabled": true}))},
        "networkPolicy": {"enabled": true, "apiServerPorts": [443, 6443], "ingress": [sidecar]},
    });
    cluster
        .helm(&format!("install gate config/chart -f {}", cluster.scratch.write("values.json", values.to_string())))
        .ok();

    assert_eq!(
        cluster.kubectl("get deployments -o jsonpath={..image}").ok(),
        format!("ours:1@{digest} ours:1@{digest}")
    );
    let stored = cluster.api.list("/apis/monitoring.coreos.com/v1/servicemonitors")[0]["spec"]["endpoints"][0].clone();
    assert_eq!(stored.with(json!({"authorization": null})), endpoint.with(json!({"port": "https", "scheme": "https"})));
    let policy = cluster.api.list("/apis/networking.k8s.io/v1/networkpolicies")[0]["spec"].clone();
    assert_eq!((policy["ingress"].items().len(), &policy["ingress"][2]), (3, &sidecar));
    let egress = policy["egress"].items().iter().flat_map(|rule| rule["ports"].items());
    let ports = Vec::from_iter(egress.map(|port| format!("{}/{}", port["port"], port["protocol"].text())));
    assert_eq!(ports, ["443/TCP", "6443/TCP", "53/UDP", "53/TCP"]);
    assert_has(&cluster.helm("upgrade gate config/chart --set=image.digest=abc").failure(), &["digest"]);
}
