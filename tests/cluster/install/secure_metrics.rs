//! Metrics over TLS, from the install to the scrape.

use super::*;

fn scrape(controller: &Controller, certificate: Option<&str>, token: &str) -> u16 {
    Api::new(&format!("https://{}", controller.address_of("metrics")), certificate, Some(token)).fetch("/metrics").code
}

#[test]
fn make_deploy_turns_https_into_plain_http_only_when_told_to() {
    let cluster = Cluster::as_upstream_left_it();
    accept_foreign_kinds(&cluster);
    let path = "/apis/apps/v1/namespaces/nrr-system/deployments/nrr-controller-manager";
    let secure =
        json!({"spec": {"template": {"spec": {"containers": [{"name": "manager", "args": ["--metrics-secure"]}]}}}});
    let before = cluster.api.send("PATCH", path, STRATEGIC, &secure).ok();
    assert_has(&cluster.make("deploy IMG=ours").failure(), &["plain HTTP", "CONFIG=config/full", "PLAIN_METRICS=true"]);
    assert_eq!(cluster.api.get(path), before);
    cluster.make("deploy IMG=ours CONFIG=config/full").ok();
    cluster.make("deploy IMG=ours").failure();
    cluster.make("deploy IMG=ours PLAIN_METRICS=true").ok();
    assert!(!cluster.api.get(path)["spec"].to_string().contains("metrics-secure"));
}

#[test]
fn helm_upgrade_turns_https_into_plain_http_only_when_told_to() {
    let cluster = Cluster::bare();
    cluster.helm("install old tests/fixtures/upstream-chart --set=metrics.enabled=true,metrics.secure=true").ok();
    let upgrade = |flags: &str| cluster.helm(&format!("upgrade old config/chart --set=image.repository=ours {flags}"));
    assert_has(&upgrade("").failure(), &["plain HTTP", "metrics.secure"]);
    assert!(!upgrade("--reuse-values").ok().contains("plain HTTP"));
    upgrade("").failure();
    assert_has(&upgrade("--set=metrics.secure=false").ok(), &["Metrics are served over plain HTTP"]);
    upgrade("").ok();
}

#[test]
fn each_service_monitor_names_a_token_that_may_scrape_and_each_certificate_has_a_subject() {
    let cluster = Cluster::new();
    accept_foreign_kinds(&cluster);
    let _manager = cluster.controller_manager("serviceaccount-token");
    cluster
        .kubectl(&format!("apply -k {}", cluster.overlay(&["monitoring", "cert-manager", "webhook", "secure-metrics"])))
        .ok();
    cluster.helm(&format!("install gate config/chart -n gates --create-namespace --skip-crds {}", everything())).ok();
    let controller = cluster.controller_at(&cluster.api.url, &["--metrics-secure"]);
    for namespace in [NAMESPACE, "gates"] {
        let monitors =
            cluster.api.list(&format!("/apis/monitoring.coreos.com/v1/namespaces/{namespace}/servicemonitors"));
        let endpoint = &monitors[0]["spec"]["endpoints"][0];
        let [name, key] = ["name", "key"].map(|field| endpoint["authorization"]["credentials"][field].text());
        let read = format!("get secret -n {namespace} {name} -o go-template={{{{.data.{key}|base64decode}}}}");
        let token =
            wait_for("the token", || Some(cluster.kubectl(&read).stdout).filter(|token| token.starts_with("ey")));
        assert_eq!((scrape(&controller, None, &token), endpoint.get("bearerTokenFile")), (200, None));
    }
    let certificates = cluster.api.list("/apis/cert-manager.io/v1/certificates");
    let subjects = Vec::from_iter(certificates.iter().map(|found| &found["spec"]["subject"]["organizations"][0]));
    assert_eq!(subjects, ["node-readiness-controller"; 4]);
}

#[test]
fn without_its_certificate_the_controller_signs_one_gates_nodes_and_reviews_a_token_once() {
    let cluster = Cluster::new();
    accept_foreign_kinds(&cluster);
    cluster.kubectl("apply -f config/components/secure-metrics/secure-metrics.yaml").ok();
    let (proxy, reader) = (Proxy::to(&cluster), cluster.token_with(&["nrr-metrics-reader"]));
    let directory = format!("--metrics-cert-dir={}", cluster.scratch.path("late"));
    let controller = cluster.controller_at(&proxy.url, &["--metrics-secure", &directory]);
    assert_has(&controller.log(), &["WARN", "a self-signed certificate is used"]);
    cluster.add_rule("r", json!({}));
    cluster.add_node(node("n", "False"));
    cluster.wait_tainted(&["n"]);
    assert_eq!([(); 5].map(|()| scrape(&controller, None, &reader)), [200; 5]);
    assert_eq!(proxy.calls(|call| call.path.ends_with("reviews")).len(), 2);

    let (certificate, key) = new_certificate();
    cluster.scratch.write("late/tls.key", key);
    cluster.scratch.write("late/tls.crt", &certificate);
    wait_eq(|| scrape(&controller, Some(&certificate), &reader), 200);
}
