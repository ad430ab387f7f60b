use crate::{
    manifests::{accept_foreign_kinds, objects, rendered, run_as_deployed},
    support::*,
};

const EVERYTHING: &str = "--set=webhook.enabled=true,validatingWebhook.enabled=true,certManager.enabled=true,\
                          metrics.secure=true,monitoring.enabled=true,joinGate.enabled=true";

fn helm(cluster: &Cluster, arguments: &str) -> String {
    run(cluster.command("helm").args(arguments.split_whitespace()), b"").ok()
}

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
    let crd = objects(&std::fs::read_to_string(format!("{ROOT}/crds/nodereadinessrules.yaml")).unwrap());
    let kustomized = compared([rendered("config/full"), crd].concat());
    assert_eq!(kustomized.len(), 12);
    assert_eq!(compared(chart), kustomized);

    let originals = ["rbac/controller", "rbac/users", "components/monitoring/alerts"].map(str::to_owned);
    for original in
        originals.into_iter().chain(["join-gate", "secure-metrics", "webhook"].map(|c| format!("components/{c}/{c}")))
    {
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
    helm(&cluster, "install gate config/chart -n gates --create-namespace --set-json=nodeReadinessRules=[]");
    cluster.add_rule("r", json!({}));
    helm(
        &cluster,
        &format!(
            "upgrade gate config/chart -n gates {EVERYTHING} --set=controller.statusNodeLimit=0,controller.kubeAPIQPS=99.5"
        ),
    );
    cluster.add_node(node("n", "False"));
    let _controller = run_as_deployed(&cluster, "gates", "gate-node-readiness-controller-manager");
    cluster.wait_status("r", json!({"summary": {"held": 1, "omitted": 1}}));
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
fn helm_upgrade_takes_over_upstreams_release_with_its_values_and_rules() {
    let cluster = Cluster::bare();
    cluster.install_crd("tests/fixtures/upstream-crd.yaml");
    let item = rule("r", json!({}))["spec"].clone().with(json!({"name": "r"}));
    let values = json!({"nodeReadinessRules": [item], "podLabels": {"team": "a"}, "somethingUnknown": 1});
    let values = cluster.scratch.write("values.json", values.to_string());
    helm(&cluster, &format!("install old tests/fixtures/upstream-chart -n gates --create-namespace -f {values}"));
    let uid = cluster.rule("r").uid().to_owned();
    cluster.add_node(node("n", "False"));

    for carry_values in ["--reuse-values".to_owned(), format!("--reset-values -f {values}")] {
        helm(&cluster, &format!("upgrade old config/chart -n gates {carry_values} --set=image.repository=ours"));
        let mut controller = run_as_deployed(&cluster, "gates", "old-node-readiness-controller-manager");
        controller.settle();
        assert!(cluster.node("n").record(&uid).is_some());
        controller.terminate();
        assert_has(&cluster.kubectl("get deploy -n gates -o yaml").ok(), &["team: a", "image: ours:"]);
    }
}
