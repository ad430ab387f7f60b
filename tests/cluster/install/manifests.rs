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
    wait_eq(|| cluster.api.fetch(&format!("{EVALUATIONS}/n")).code, 200);
    cluster.make("undeploy").ok();
    let left = cluster.node("n");
    assert_eq!((left.taint_keys(), left.annotated(RECORD)), (vec!["example.com/any"], vec![]));
    wait_eq(|| [RULES, EVALUATIONS].map(|path| cluster.api.fetch(path).code), [404, 404]);
}

#[test]
fn every_kustomization_and_sample_is_accepted_and_the_full_install_guards_its_metrics() {
    let cluster = Cluster::new();
    accept_foreign_kinds(&cluster);
    cluster.kubectl("apply -f config/components/checks/namespace.yaml").ok();
    cluster.kubectl("apply --dry-run=server -f config/samples").ok();
    cluster.kubectl("readiness plan -f config/samples/gpu-driver.yaml -f config/samples/dry-run.yaml").ok();
    let everything = ["monitoring", "cert-manager", "webhook", "secure-metrics", "join-gate-v1beta1"];
    let served = if has_join_gate_api() { &everything[..] } else { &everything[..4] };
    for components in [&everything[..1], &everything[1..3], &["cert-manager", "secure-metrics"], served] {
        let applied = cluster.kubectl(&format!("apply --dry-run=server -k {}", cluster.overlay(components)));
        // kustomize warns of `vars`, which is its only means to follow an overlay's namespace.
        let warnings = applied.stderr.lines().filter(|line| !line.starts_with("# Warning: 'vars' is deprecated."));
        assert_eq!((applied.code, Vec::from_iter(warnings)), (0, vec![]));
    }
    for versions in [["join-gate", "join-gate-v1beta1"], ["inject-tolerations", "inject-tolerations-v1beta1"]] {
        let [stable, beta] = versions.map(|name| json!(rendered(&cluster.overlay(&[name]))).to_string());
        assert_eq!((beta.matches("/v1beta1").count(), beta.replace("/v1beta1", "/v1")), (2, stable));
    }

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

#[test]
fn an_overlays_namespace_reaches_the_certificates_the_ca_injection_and_every_subject() {
    let cluster = Cluster::bare();
    accept_foreign_kinds(&cluster);
    cluster.install_crd("crds");
    let overlay = cluster.overlay(&[]);
    let all =
        ["monitoring", "cert-manager", "webhook", "secure-metrics"].map(|name| format!("../config/components/{name}"));
    for bases in
        [json!({"resources": ["../config/full"]}), json!({"resources": ["../config/default"], "components": all})]
    {
        cluster.scratch.write("overlay/kustomization.yaml", bases.with(json!({"namespace": "gates"})).to_string());
        let text = json!(rendered(&overlay)).to_string();
        assert!(!text.contains("nrr-system") && !text.contains("$("), "{text}");
        cluster.kubectl(&format!("apply -k {overlay}")).ok();
        let stored = cluster.kubectl("get -n gates certificates,validatingwebhookconfigurations -o yaml").ok();
        let expected = [
            "- nrr-metrics-service.gates.svc ",
            "- nrr-webhook-service.gates.svc ",
            "inject-ca-from: gates/nrr-serving-cert",
        ];
        assert_has(&stored, &expected);
    }
    let policies = ["join-gate", "inject-tolerations"].map(|name| format!("../config/components/{name}"));
    let with_policies = json!({"resources": ["../config/default"], "components": policies, "namespace": "gates"});
    cluster.scratch.write("overlay/kustomization.yaml", with_policies.to_string());
    assert!(!json!(rendered(&overlay)).to_string().contains("nrr-system"));
}

#[test]
fn the_lease_and_nothing_else_has_the_priority_of_leader_election() {
    let cluster = Cluster::new();
    cluster.helm("install gate config/chart -n gates --create-namespace --skip-crds").ok();
    let installs =
        [(NAMESPACE, ACCOUNT, "nrr"), ("gates", "gate-node-readiness-controller", "gate-node-readiness-controller")];
    for (namespace, account, prefix) in installs {
        let (name, token) = (format!("{prefix}-leader-election"), cluster.token_of(namespace, account));
        let schema = cluster.api.get(&format!("/apis/flowcontrol.apiserver.k8s.io/v1/flowschemas/{name}"));
        let level =
            cluster.api.get("/apis/flowcontrol.apiserver.k8s.io/v1/prioritylevelconfigurations/leader-election");
        // The answer's headers name the schema and the level that the request was given.
        let is_favoured = |path: &str| {
            let log = cluster.kubectl(&format!("get --raw {path} -v=8 --token={token}")).stderr;
            log.contains(schema.uid()) && log.contains(level.uid())
        };
        wait_until("the FlowSchema", || is_favoured(&LEASE.replace(NAMESPACE, namespace)));
        assert!(!is_favoured(NODES));
    }
}
