use crate::{install::rendered, support::*};

const PATH: &str = "/validate-readiness-node-x-k8s-io-v1alpha1-nodereadinessrule";

/// Puts a new certificate in the directory.
fn issue(cluster: &Cluster) -> String {
    let (certificate, key) = new_certificate();
    cluster.scratch.write("webhook/tls.key", key);
    cluster.scratch.write("webhook/tls.crt", &certificate);
    certificate
}

/// The shipped configuration, pointed at loopback in place of a Service.
fn register(cluster: &Cluster, controller: &Controller, certificate: &str) {
    let mut configuration =
        rendered("config/full").into_iter().find(|o| o["kind"] == "ValidatingWebhookConfiguration").unwrap();
    let client = &mut configuration["webhooks"][0]["clientConfig"];
    let url = format!("https://{}{}", controller.address_of("the webhook"), client["service"]["path"].text());
    *client = json!({"url": url, "caBundle": base64(certificate)});
    cluster.apply(&[configuration]);
}

fn try_rule(cluster: &Cluster, changes: Value) -> Output {
    cluster.kubectl_with("create --dry-run=server -f -", &rule("new", changes).to_string())
}

#[test]
fn the_api_server_calls_the_webhook_also_after_its_certificate_is_replaced() {
    let cluster = Cluster::new();
    let (proxy, certificate) = (Proxy::to(&cluster), issue(&cluster));
    let directory = format!("--webhook-cert-dir={}", cluster.scratch.path("webhook"));
    let leader = cluster.controller_at(&cluster.api.url, &["--leader-elect"]);
    leader.wait_for_log("now the leader");
    let standby = cluster.controller_at(&proxy.url, &["--leader-elect", "--enable-webhook", &directory]);
    cluster.add_rule("existing", json!({}));
    cluster.add_rule("overlapping", json!({}));
    cluster.add_rule("dry", json!({"dryRun": true, "nodeSelector": on_pool("b")}));
    register(&cluster, &standby, &certificate);
    let is_refused =
        || try_rule(&cluster, json!({})).stderr.contains("conflicts with existing rule 'existing' and 'overlapping'");
    wait_until("the webhook to be called", is_refused);

    assert_has(
        &try_rule(&cluster, json!({"nodeSelector": {"matchLabels": {"pool": null, "zone": "z"}}})).failure(),
        &["'existing'"],
    );
    for fine in [json!({"nodeSelector": on_pool("b")}), json!({"dryRun": true}), json!({"suspend": true})] {
        assert_eq!(try_rule(&cluster, fine).stderr, "");
    }
    let evicting = json!({"taint": {"effect": "NoExecute"}});
    assert_has(&try_rule(&cluster, evicting.clone()).stderr, &["Warning: CAUTION: NoExecute"]);
    assert_has(
        &try_rule(&cluster, evicting.with(json!({"enforcementMode": "bootstrap-only"}))).stderr,
        &["Warning: NoExecute"],
    );
    let flickering = json!({"labels": [{"key": "a", "operator": "Exists"}], "nodeSelector": on_pool("b")});
    assert_has(&try_rule(&cluster, flickering).stderr, &["Warning: Set holdAfter"]);
    let unlisted = json!({"removeOnly": true, "taint": {"key": "example.com/theirs"}});
    assert_has(&try_rule(&cluster, unlisted).stderr, &["Warning:", "--extra-taint-keys"]);
    cluster.kubectl("readiness bypass overlapping --for 1h").ok();
    let go_live = json!({"spec": {"dryRun": false, "nodeSelector": on_pool("a")}});
    assert_has(&cluster.api.send("PATCH", &rule_path("dry"), MERGE, &go_live).text, &["conflicts with"]);

    let replacement = issue(&cluster);
    standby.wait_for_log("loaded a new certificate");
    register(&cluster, &standby, &replacement);
    let direct = Api::new(&format!("https://{}", standby.address_of("the webhook")), Some(&replacement), None);
    let existing = cluster.rule("existing");
    let review = json!({
        "apiVersion": "admission.k8s.io/v1",
        "kind": "AdmissionReview",
        "request": {
            "uid": "1",
            "kind": {"group": "readiness.node.x-k8s.io", "version": "v1alpha1", "kind": "NodeReadinessRule"},
            "resource": {"group": "readiness.node.x-k8s.io", "version": "v1alpha1", "resource": "nodereadinessrules"},
            "operation": "UPDATE",
            "userInfo": {},
            "object": existing,
            "oldObject": existing,
        },
    });
    assert_eq!(direct.create(PATH, &review)["response"]["allowed"], true);
    wait_until("the webhook to be called again", is_refused);
    let expression = json!({"key": "pool", "operator": "In", "values": vec!["a"; 100_000]});
    let large = rule("large", json!({"nodeSelector": {"matchExpressions": [expression]}}));
    let answer = &direct.create(PATH, &review.clone().with(json!({"request": {"object": large}})))["response"];
    assert_eq!(answer["allowed"], true);
    assert_eq!(answer["warnings"], json!(["The spec is over 256 KiB, so it was not checked for conflicts"]));
    // The server may hang up before the client has sent it all.
    assert!(matches!(direct.send("POST", PATH, JSON, &review.with(json!({"pad": "x".repeat(8 << 20)}))).code, 413 | 0));
    assert_eq!(direct.send("POST", PATH, JSON, &json!({"request": 5})).code, 422);

    proxy.inject(Fault::Refuse(500), Call::reads_rules);
    assert_has(&try_rule(&cluster, json!({"nodeSelector": on_pool("c")})).failure(), &["cannot be read"]);

    drop((leader, standby));
    assert_has(&try_rule(&cluster, json!({"nodeSelector": on_pool("c")})).failure(), &["failed calling webhook"]);
    cluster.strip_and_delete("existing");
    cluster.wait_until_gone("existing");
}
