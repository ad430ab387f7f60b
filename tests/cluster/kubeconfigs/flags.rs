//! The flags that stand in for a part of the kubeconfig.

use super::*;

#[test]
fn flags_choose_the_cluster_the_user_and_whom_to_impersonate() {
    let cluster = Cluster::new();
    let (url, token) = (&cluster.api.url, cluster.api.token.clone().unwrap());
    let (closed, good) =
        (format!("https://127.0.0.1:{}", free_port()), kubeconfig(&cluster, json!({}), administrator(&cluster)));
    let mut file = kubeconfig(&cluster, json!({"server": closed}), json!({"token": "wrong"}));
    for list in ["clusters", "users"] {
        file[list].as_array_mut().unwrap().push(good[list][0].clone().with(json!({"name": "good"})));
    }
    let call = |flags: &str| Call::with(&cluster, &file).flags(flags);
    call("").fails("no answer from the API server");
    call("--cluster good").fails("Unauthorized");
    call("--cluster good --user good --context=").works();
    call(&format!("--server {url} --token {token}")).works();
    call(&format!("-s {url} --user=good --request-timeout=0 -n other -v 2")).works();
    call("--cluster ghost").fails(r#"there is no cluster "ghost""#);
    call("--cluster good --user ghost").fails(r#"there is no user "ghost""#);
    for trust in [
        "--insecure-skip-tls-verify".to_owned(),
        format!("--certificate-authority {}", cluster.scratch.path("tls.crt")),
    ] {
        Call::with_list(&cluster, "/dev/null").flags(&format!("--server {url} --token {token} {trust}")).works();
    }

    cluster.kubectl("create clusterrolebinding team --clusterrole=nrr-nodereadinessrule-viewer-role --group=team").ok();
    let as_ann = |flags: &str| Call::with(&cluster, &good).flags(&format!("--as ann {flags}"));
    wait_until("the binding", || as_ann("--as-group team").kubectl().code == 0);
    as_ann("--as-group other --as-group team --as-uid 7").works();
    as_ann("").fails(r#"User "ann" cannot list"#);
}

#[test]
fn a_request_times_out_when_asked_to_and_is_logged_without_its_token() {
    let cluster = Cluster::new();
    let proxy = Proxy::to(&cluster);
    let file = kubeconfig(&cluster, json!({"server": proxy.url}), administrator(&cluster));
    let log = Call::with(&cluster, &file).flags("-v=6").plugin().stderr;
    assert_has(&log, &["GET 127.0.0.1", "/api/v1/nodes?&limit=500 200 in"]);
    assert!(!log.contains(cluster.api.token.as_ref().unwrap()));
    assert!(!Call::with(&cluster, &file).flags("--v=5").plugin().stderr.contains("GET"));

    // The usual deadline would outlast this delay.
    proxy.inject(Fault::Delay(std::time::Duration::from_secs(5)), |_| true);
    for timeout in ["300ms", "1"] {
        Call::with(&cluster, &file).flags(&format!("--request-timeout {timeout}")).fails("timed out");
    }
}
