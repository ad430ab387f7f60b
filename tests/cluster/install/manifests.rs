use super::*;

#[test]
fn deploy_goes_over_upstreams_install_runs_as_rendered_and_undeploy_strands_nothing() {
    let cluster = Cluster::as_upstream_left_it();
    cluster.make("deploy IMG=example.test/nrc:1").ok();
    let deployments = cluster.api.list("/apis/apps/v1/namespaces/nrr-system/deployments");
    let pod = &deployments[0]["spec"]["template"]["spec"];
    assert_eq!(Vec::from_iter(deployments.iter().map(|deployment| &deployment["spec"]["replicas"])), [1, 1]);
    assert_eq!(pod["containers"][0]["image"], "example.test/nrc:1");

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
    cluster.make("undeploy").ok();
    let left = cluster.node("n");
    assert_eq!((left.taint_keys(), left.annotated(RECORD)), (vec!["example.com/any"], vec![]));
    assert_eq!(cluster.api.fetch(RULES).code, 404);
}

#[test]
fn every_kustomization_and_sample_is_accepted_and_the_full_install_guards_its_metrics() {
    let cluster = Cluster::disposable();
    accept_foreign_kinds(&cluster);
    cluster.kubectl("apply -f config/components/checks/namespace.yaml").ok();
    cluster.kubectl("apply --dry-run=server -f config/samples").ok();
    cluster.kubectl("readiness plan -f config/samples/gpu-driver.yaml -f config/samples/dry-run.yaml").ok();
    let everything = ["monitoring", "cert-manager", "webhook", "secure-metrics", "join-gate-v1beta1"];
    for components in [&everything[..1], &everything[1..3], &["cert-manager", "secure-metrics"], &everything] {
        let applied = cluster.kubectl(&format!("apply --dry-run=server -k {}", cluster.overlay(components)));
        assert_eq!((applied.code, applied.stderr.as_str()), (0, ""));
    }
    let gates = ["join-gate", "join-gate-v1beta1"].map(|gate| json!(rendered(&cluster.overlay(&[gate]))).to_string());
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

#[test]
fn the_strict_replica_differs_from_the_tolerant_one_only_in_its_tolerations() {
    for kustomization in ["config/default", "config/full"] {
        let deployments = rendered(kustomization).into_iter().filter(|object| object["kind"] == "Deployment");
        let pods =
            deployments.map(|found| found["spec"]["template"]["spec"].clone().with(json!({"tolerations": null})));
        let [tolerant, strict] = <[Value; 2]>::try_from(Vec::from_iter(pods)).unwrap();
        assert_eq!(tolerant, strict);
    }
}

#[test]
fn a_cluster_that_limits_critical_pods_as_gke_does_admits_ours() {
    let scope = json!({"scopeName": "PriorityClass", "operator": "In", "values": ["system-cluster-critical"]});
    let of_kind =
        |kind: &str, fields: Value| fields.with(json!({"apiVersion": "apiserver.config.k8s.io/v1", "kind": kind}));
    let limits = json!({"limitedResources": [{"resource": "pods", "matchScopes": [scope]}]});
    let plugin = json!({"name": "ResourceQuota", "configuration": of_kind("ResourceQuotaConfiguration", limits)});
    let scratch = Scratch::new();
    let file = scratch.write("admission", of_kind("AdmissionConfiguration", json!({"plugins": [plugin]})).to_string());
    let flags = vec![format!("--admission-control-config-file={file}")];
    let cluster = Cluster::bare_with(ServerSetup { flags, ..ServerSetup::default() });
    let _manager = cluster.controller_manager("deployment,replicaset,resourcequota");

    cluster.helm("install bare config/chart -n bare --create-namespace --set=resourceQuota.enabled=false").ok();
    wait_until("a refusal", || cluster.kubectl("get rs -n bare -o yaml").ok().contains("insufficient quota"));
    cluster.helm("install gate config/chart -n gates --create-namespace").ok();
    cluster.make("deploy IMG=ours").ok();
    wait_eq(|| ["bare", "gates", NAMESPACE].map(|namespace| cluster.replicas(namespace).len()), [0, 2, 2]);
}
