use crate::support::*;

pub fn objects(yaml: &str) -> Vec<Value> {
    serde_saphyr::from_multiple::<Value>(yaml).unwrap().into_iter().filter(Value::is_object).collect()
}

pub fn rendered(kustomization: &str) -> Vec<Value> {
    objects(&run(tool("kubectl").args(["kustomize", kustomization]), b"").ok())
}

/// A user's overlay on the default install.
pub fn with_components(scratch: &Scratch, components: &[&str]) -> String {
    let _ = std::os::unix::fs::symlink(format!("{ROOT}/config"), scratch.path("config"));
    let components: Vec<_> = components.iter().map(|name| format!("../config/components/{name}")).collect();
    scratch.write(
        "overlay/kustomization.yaml",
        json!({"resources": ["../config/default"], "components": components}).to_string(),
    );
    scratch.path("overlay")
}

/// Lets the API server store cert-manager's and the Prometheus Operator's kinds, whose own schemas are not at hand.
pub fn accept_foreign_kinds(cluster: &Cluster) {
    let kinds = [
        ("cert-manager.io", "Issuer"),
        ("cert-manager.io", "Certificate"),
        ("monitoring.coreos.com", "ServiceMonitor"),
        ("monitoring.coreos.com", "PrometheusRule"),
    ];
    for (group, kind) in kinds {
        let plural = format!("{}s", kind.to_lowercase());
        let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
        let version = json!({"name": "v1", "served": true, "storage": true, "schema": schema});
        let spec = json!({"group": group, "scope": "Namespaced", "names": {"kind": kind, "plural": plural}, "versions": [version]});
        let crd = json!({"metadata": {"name": format!("{plural}.{group}")}, "spec": spec});
        cluster.api.create("/apis/apiextensions.k8s.io/v1/customresourcedefinitions", &crd);
    }
    wait_until("the kinds", || cluster.kubectl("get issuers,certificates,servicemonitors,prometheusrules").code == 0);
}

/// Runs the binary as the stored Deployment would, with a certificate wherever it mounts one.
pub fn run_as_deployed(cluster: &Cluster, namespace: &str, name: &str) -> Controller {
    let deployment = cluster.api.get(&format!("/apis/apps/v1/namespaces/{namespace}/deployments/{name}"));
    let pod = &deployment["spec"]["template"]["spec"];
    let container = &pod["containers"][0];
    assert_eq!((container["name"].text(), &container["command"]), ("manager", &json!(["/manager"])));
    let root = cluster.scratch.path("root");
    for mount in container["volumeMounts"].each("mountPath") {
        let (certificate, key) = new_certificate();
        cluster.scratch.write(&format!("root{mount}/tls.crt"), certificate);
        cluster.scratch.write(&format!("root{mount}/tls.key"), key);
    }
    let default_directory = "--webhook-cert-dir=/tmp/k8s-webhook-server/serving-certs";
    let arguments = [default_directory].into_iter().chain(container["args"].items().iter().map(Value::text));
    let arguments: Vec<_> = arguments.map(|argument| argument.replace("-dir=/", &format!("-dir={root}/"))).collect();
    let kubeconfig =
        cluster.kubeconfig_for(&cluster.api.url, &cluster.token_of(namespace, pod["serviceAccountName"].text()));
    let controller = cluster.launch(&kubeconfig, &arguments.iter().map(String::as_str).collect::<Vec<_>>()).ready();
    for probe in ["livenessProbe", "readinessProbe"] {
        assert_eq!(controller.probe(container[probe]["httpGet"]["path"].text()), 200);
    }
    controller
}

fn make(cluster: &Cluster, arguments: &[&str]) {
    let kubectl = format!("KUBECTL={}", tool("kubectl").get_program().display());
    run(cluster.command("make").arg(kubectl).args(arguments), b"").ok();
}

#[test]
fn deploy_goes_over_upstreams_install_runs_as_rendered_and_undeploy_strands_nothing() {
    let cluster = Cluster::as_upstream_left_it();
    make(&cluster, &["deploy", "IMG=example.test/nrc:1"]);
    let deployment = cluster.api.get("/apis/apps/v1/namespaces/nrr-system/deployments/nrr-controller-manager");
    let pod = &deployment["spec"]["template"]["spec"];
    assert_eq!(
        (&deployment["spec"]["replicas"], pod["containers"][0]["image"].text()),
        (&json!(2), "example.test/nrc:1")
    );

    cluster.kubectl("label namespace nrr-system pod-security.kubernetes.io/enforce=restricted").ok();
    let _scheduler = cluster.scheduler();
    cluster.add_node(node("n", "False").tainted(&["example.com/any"]));
    let _controller = run_as_deployed(&cluster, NAMESPACE, ACCOUNT);
    cluster.add_rule("r", json!({}));
    cluster.wait_tainted(&["n"]);
    let admitted =
        cluster.api.create("/api/v1/namespaces/nrr-system/pods", &json!({"metadata": {"name": "p"}, "spec": pod}));
    assert_eq!(admitted["spec"]["priorityClassName"], "system-cluster-critical");
    let first_to_match = &admitted["spec"]["tolerations"].items()[..2];
    assert!(first_to_match.iter().all(|toleration| toleration["tolerationSeconds"] == 120));
    wait_eq(|| cluster.api.get("/api/v1/namespaces/nrr-system/pods/p")["spec"]["nodeName"].clone(), "n");

    cluster.wait_ready("r", "True", "Enforcing");
    make(&cluster, &["undeploy"]);
    let left = cluster.node("n");
    assert_eq!((left.taint_keys(), left.annotated(RECORD)), (vec!["example.com/any"], vec![]));
    assert_eq!(cluster.api.fetch(RULES).code, 404);
}

#[test]
fn every_kustomization_and_sample_is_accepted_and_the_full_install_guards_its_metrics() {
    let cluster = Cluster::disposable();
    accept_foreign_kinds(&cluster);
    cluster.kubectl("apply --dry-run=server -f config/samples").ok();
    cluster.kubectl("readiness plan -f config/samples/gpu-driver.yaml -f config/samples/dry-run.yaml").ok();
    let everything = ["monitoring", "cert-manager", "webhook", "secure-metrics", "join-gate-v1beta1"];
    for components in [&everything[..1], &everything[1..3], &["cert-manager", "secure-metrics"], &everything] {
        let applied =
            cluster.kubectl(&format!("apply --dry-run=server -k {}", with_components(&cluster.scratch, components)));
        assert_eq!((applied.code, applied.stderr.as_str()), (0, ""));
    }
    let gates = ["join-gate", "join-gate-v1beta1"]
        .map(|gate| json!(rendered(&with_components(&cluster.scratch, &[gate]))).to_string());
    assert_eq!(gates[0], gates[1].replace("/v1beta1", "/v1"));

    cluster.kubectl("apply -k config/full").ok();
    let deployed = run_as_deployed(&cluster, NAMESPACE, ACCOUNT);
    deployed.address_of("the webhook");
    let mounted =
        std::fs::read_to_string(cluster.scratch.path("root/tmp/k8s-metrics-server/metrics-certs/tls.crt")).unwrap();
    let self_signed = cluster.controller_at(&cluster.api.url, &["--metrics-secure", "--leader-elect"]);
    let (stranger, reader) = (cluster.token_with(&[]), cluster.token_with(&["nrr-metrics-reader"]));
    for (controller, certificate) in [(&deployed, Some(&*mounted)), (&self_signed, None)] {
        let scrape = |token| {
            Api::new(&format!("https://{}", controller.address_of("metrics")), certificate, token).fetch("/metrics")
        };
        assert_eq!(
            [None, Some("wrong"), Some(&stranger), Some(&reader)].map(|token| scrape(token).code),
            [401, 401, 403, 200]
        );
        assert_has(&scrape(Some(&reader)).text, &["node_readiness_build_info"]);
    }
}

#[test]
fn the_roles_to_hand_out_allow_what_their_names_say() {
    let cluster = Cluster::new();
    for (role, may_edit) in [("viewer", false), ("editor", true), ("admin", true)] {
        let token = cluster.token_with(&[&format!("nrr-nodereadinessrule-{role}-role")]);
        let user = Api::new(&cluster.api.url, Some(&cluster.certificate), Some(&token));
        wait_until("the binding", || user.fetch(RULES).is_ok());
        assert_eq!(user.send("POST", RULES, JSON, &rule(role, json!({}))).is_ok(), may_edit);
        assert_eq!(user.send("POST", NODES, JSON, &node("n", "")).code, 403);
    }
}
