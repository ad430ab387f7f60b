use crate::support::*;

#[test]
fn a_missing_server_permission_or_crd_gives_one_line_and_the_process_keeps_trying() {
    let cluster = Cluster::bare();
    cluster.kubectl("apply -k config/default").ok();
    cluster.revoke("list", "nodes");
    let kubeconfig = cluster.kubeconfig_for(&cluster.api.url, &cluster.token_of(NAMESPACE, ACCOUNT));
    cluster.stop_server();
    let controller = cluster.launch(&kubeconfig, &[]);
    assert_has(&controller.wait_for_log("cannot watch nodes"), &["no answer from the API server", "Check its address"]);
    assert_eq!((controller.probe("/healthz"), controller.probe("/readyz")), (200, 503));

    cluster.restart_server();
    controller.wait_for_log("CRD is not installed. Run `kubectl apply -f crds`");
    assert_has(&controller.wait_for_log("cannot list resource \"nodes\""), &["Grant that permission"]);
    cluster.install_crd("crds");
    cluster.restore_permissions();
    let controller = controller.ready();
    assert_eq!(controller.log().matches("CRD is not installed").count(), 1);

    cluster.revoke("create", "events");
    cluster.add_rule("r", json!({}));
    let mut joined = 0..;
    wait_until("the line about events", || {
        cluster.add_node(node(&format!("n{}", joined.next().unwrap()), "False"));
        controller.log().contains("events.k8s.io, which upstream's role lacks before v0.5")
    });
}

#[test]
fn the_json_log_has_actions_and_no_evaluations_and_sigterm_ends_it_cleanly() {
    let cluster = Cluster::new();
    let flags = [
        "-zap-encoder=json",
        "--zap-devel=true",
        "--kube-api-qps=200.5",
        "--enable-node-state-metrics",
        "--enable-webhook=false",
    ];
    let mut controller = cluster.controller_at(&cluster.api.url, &flags);
    cluster.add_rule("r", json!({}));
    cluster.add_node(node("n", "False"));
    cluster.wait_tainted(&["n"]);
    assert!(controller.terminate().success());
    let lines = Value::from_iter(controller.log().lines().map(|line| serde_json::from_str::<Value>(line).unwrap()));
    assert!(
        lines.items().iter().any(|line| line["message"] == "TaintAdded" && line["node"] == "n" && line["rule"] == "r")
    );
    assert_has(&lines.each("message").join("\n"), &["have no effect: --enable-node-state-metrics"]);
    assert!(!controller.log().contains("evaluated"));

    let verbose = cluster.controller_at(&cluster.api.url, &["--zap-log-level=2", "--zap-devel=false"]);
    verbose.wait_for_log(r#""level":"DEBUG","message":"evaluated""#);
}

#[test]
fn kubeconfig_and_rust_log_come_from_the_environment_too() {
    let cluster = Cluster::new();
    cluster.add_node(node("n", "False"));
    let mut command = isolated(controller_program());
    command.arg("--health-probe-bind-address=0").env("KUBECONFIG", &cluster.kubeconfig).env("RUST_LOG", "debug");
    Daemon::start(&mut command, &cluster.scratch).wait_for_log("evaluated");
}

#[test]
fn the_rate_limit_spaces_requests_and_spares_the_lease() {
    let cluster = Cluster::new();
    let proxy = Proxy::to(&cluster);
    let flags = ["--kube-api-qps=0.01", "--kube-api-burst=1", "--leader-elect"];
    let _controller =
        cluster.launch(&cluster.kubeconfig_for(&proxy.url, &cluster.token_of(NAMESPACE, ACCOUNT)), &flags);
    wait_until("two renewals", || proxy.calls(|call| call.method == "PUT" && call.path == LEASE).len() >= 2);
    assert_eq!(proxy.calls(|call| call.path == RULES && call.parameter("limit") == "10").len(), 1);
}

#[test]
fn a_bad_start_is_a_quick_error_that_names_the_cause() {
    let cluster = Cluster::new();
    let taken = cluster.api.url.replace("https://", "--health-probe-bind-address=");
    let cases: [(&[&str], &str); 3] = [
        (&["--kubeconfig=/no/such/file"], "/no/such/file"),
        (&[&taken], "cannot serve probes on 127.0.0.1"),
        (&["--enable-webhook", "--webhook-bind-address=127.0.0.1:0", "--webhook-cert-dir=/none"], "/none/tls.crt"),
    ];
    for (flags, words) in cases {
        let mut command = isolated(controller_program());
        command.args(["--health-probe-bind-address=0", "--kubeconfig", &cluster.kubeconfig]).args(flags);
        assert_has(&run(&mut command, b"").failure(), &[words]);
    }
}
