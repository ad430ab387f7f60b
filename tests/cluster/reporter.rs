use std::sync::{
    Arc,
    atomic::{AtomicU16, Ordering},
};

use axum::{body::Body, response::IntoResponse};
use http::StatusCode;

use crate::support::*;

pub const CONDITION: &str = "example.com/CNIReady";
const HANG: u16 = 1;
const ENDLESS: u16 = 2;

/// An endpoint that answers with the code in the cell.
fn endpoint(code: u16) -> (String, Arc<AtomicU16>, tokio::runtime::Runtime) {
    let cell = Arc::new(AtomicU16::new(code));
    let mode = cell.clone();
    let answer = async move || match mode.load(Ordering::SeqCst) {
        HANG => std::future::pending().await,
        ENDLESS => {
            let chunks = futures::stream::repeat_with(|| Ok::<_, std::io::Error>("more\x1b[2J\n"));
            (StatusCode::BAD_GATEWAY, Body::from_stream(chunks)).into_response()
        }
        code => (StatusCode::from_u16(code).unwrap(), "no peers").into_response(),
    };
    let (url, runtime) = serve(axum::Router::new().fallback(answer));
    (url, cell, runtime)
}

pub fn reporter(cluster: &Cluster, token: &str, url: &str, settings: &[(&str, &str)]) -> Daemon {
    let mut command = isolated(programs().join("readiness-condition-reporter"));
    command.env("KUBECONFIG", cluster.kubeconfig_for(&cluster.api.url, token)).args(["--node-name=n", "-v=2"]);
    command.args(["-logtostderr", "--alsologtostderr=false", "-stderrthreshold", "INFO", "--vmodule=a=1"]);
    command.envs([("CONDITION_TYPE", CONDITION), ("CHECK_ENDPOINT", url), ("CHECK_INTERVAL", "100ms")]);
    Daemon::start(command.env("METRICS_BIND_ADDRESS", "127.0.0.1:0").envs(settings.iter().copied()), &cluster.scratch)
}

/// The token of the sample's pod on the node `n`, once the sample's policy is in force.
fn token_of_sample(cluster: &Cluster) -> String {
    let spec =
        json!({"nodeName": "n", "serviceAccountName": "cni-reporter", "containers": [{"name": "c", "image": "i"}]});
    cluster.api.create("/api/v1/namespaces/kube-system/pods", &json!({"metadata": {"name": "reporter"}, "spec": spec}));
    let create = "create token cni-reporter -n kube-system --bound-object-kind=Pod --bound-object-name=reporter";
    let unbound = Api::new(&cluster.api.url, None, Some(&cluster.token_of("kube-system", "cni-reporter")));
    let path = format!("{}/status?dryRun=All", node_path("n"));
    wait_until("the policy", || unbound.send("PUT", &path, JSON, &cluster.node("n")).text.contains("only to the node"));
    cluster.kubectl(create).ok().trim().to_owned()
}

fn wait_reason(cluster: &Cluster, status: &str, reason: &str) -> Value {
    let reported = || Some(cluster.node("n").condition(CONDITION).clone());
    wait_for(reason, || reported().filter(|condition| condition["status"] == status && condition["reason"] == reason))
}

#[test]
fn the_reporter_drives_the_sample_rule_and_survives_a_hang_and_an_endless_body() {
    let cluster = Cluster::new();
    cluster.kubectl("apply -f config/samples/cni-bootstrap.yaml -f config/samples/cni-reporter.yaml").ok();
    let _controller = cluster.controller();
    let before = cluster.add_node(node("n", "False"))["status"].clone();
    let (url, mode, _server) = endpoint(503);
    let mut reporter = reporter(&cluster, &token_of_sample(&cluster), &format!("{url}/?secret=1"), &[]);
    let first = wait_reason(&cluster, "False", "EndpointNotReady");
    assert_eq!(first["message"].text(), format!("{url}/ answered 503 Service Unavailable: no peers"));
    wait_eq(|| cluster.tainted_with("readiness.k8s.io/cni"), ["n"]);

    mode.store(HANG, Ordering::SeqCst);
    assert_eq!(
        wait_reason(&cluster, "False", "EndpointConnectionError")["lastTransitionTime"],
        first["lastTransitionTime"]
    );
    mode.store(ENDLESS, Ordering::SeqCst);
    let message = wait_reason(&cluster, "False", "EndpointNotReady")["message"].text().to_owned();
    assert!(message.len() < 1024 && !message.contains('\x1b'));
    mode.store(204, Ordering::SeqCst);
    assert_ne!(wait_reason(&cluster, "True", "EndpointOK")["lastTransitionTime"], first["lastTransitionTime"]);
    wait_until("the release", || cluster.node("n").taint_keys().is_empty());

    let served = Api::new(&format!("http://{}", reporter.wait_for_log("serving metrics on ")), None, None);
    let metric =
        |series: &str| metric_in(&served.fetch("/metrics").text, &format!("node_readiness_reporter_{series}")).unwrap();
    let (mut unchanged, skipped) = (cluster.node("n"), metric(r#"condition_writes_total{result="skipped"}"#));
    wait_until("checks that write nothing", || metric(r#"condition_writes_total{result="skipped"}"#) > skipped + 3.0);
    assert_eq!(cluster.node("n"), unchanged);
    assert_eq!(
        (metric(r#"condition_writes_total{result="success"}"#), metric("build_info"), served.fetch("/healthz").code),
        (4.0, 1.0, 200)
    );
    assert!(metric(r#"checks_total{result="error"}"#) >= 1.0 && metric("check_duration_seconds_sum") >= 10.0);
    unchanged["status"]["conditions"].as_array_mut().unwrap().pop();
    assert_eq!(unchanged["status"], before);
    assert!(reporter.terminate().success());
}

#[test]
fn the_reporter_impersonates_sends_heartbeats_and_shrugs_off_a_taken_port() {
    let cluster = Cluster::new();
    cluster.kubectl("apply -f config/samples/cni-reporter.yaml").ok();
    cluster
        .kubectl("create clusterrole as-node --verb=impersonate --resource=users --resource-name=system:node:n")
        .ok();
    cluster
        .kubectl("create clusterrolebinding node --clusterrole=readiness-condition-reporter --user=system:node:n")
        .ok();
    cluster.add_node(node("n", ""));
    let (url, _mode, _server) = endpoint(200);
    let taken = url.replace("http://", "");
    let settings = [("IMPERSONATE_NODE", "true"), ("HEARTBEAT_PERIOD", "1s"), ("METRICS_BIND_ADDRESS", &taken)];
    let running = reporter(&cluster, &cluster.token_with(&["as-node"]), &url, &settings);
    let first = wait_reason(&cluster, "True", "EndpointOK");
    let later =
        wait_for("a heartbeat", || Some(wait_reason(&cluster, "True", "EndpointOK")).filter(|later| *later != first));
    assert_eq!(later["lastTransitionTime"], first["lastTransitionTime"]);
    running.wait_for_log("Reporting goes on without them");

    let refused = reporter(&cluster, &cluster.token_with(&[]), &url, &[("CHECK_INTERVAL", "-5s")]);
    refused.wait_for_log("using 30s");
    refused.wait_for_log("Grant get on nodes and update on nodes/status");
    let mut unset = isolated(programs().join("readiness-condition-reporter"));
    assert_has(&run(&mut unset, b"").failure(), &["NODE_NAME", "CONDITION_TYPE", "CHECK_ENDPOINT"]);
}

#[test]
fn the_samples_account_can_change_only_its_own_condition_on_its_own_node() {
    let cluster = Cluster::new();
    cluster.kubectl("apply -f config/samples/cni-reporter.yaml").ok();
    ["n", "other"].iter().for_each(|name| drop(cluster.add_node(node(name, "False"))));
    let account = Api::new(&cluster.api.url, None, Some(&token_of_sample(&cluster)));
    let write = |name: &str, changes: Value| {
        account.send("PUT", &format!("{}/status", node_path(name)), JSON, &cluster.node(name).with(changes))
    };
    let kept = cluster.node("n")["status"]["conditions"].items().to_vec();
    let having = |conditions: &[&[Value]]| json!({"status": {"conditions": conditions.concat()}});
    let own = [condition(CONDITION, "True")];
    write("n", having(&[&kept, &own])).ok();
    assert_has(&write("other", json!({})).text, &["only to the node that its pod runs on"]);

    let (before, owner) =
        (cluster.node("n"), json!({"apiVersion": "v1", "kind": "Node", "name": "gone", "uid": "gone"}));
    let forbidden = [
        json!({"metadata": {"labels": {"pool": "b"}}}),
        json!({"metadata": {"labels": null}}),
        json!({"metadata": {"annotations": {EXEMPT: "*"}}}),
        json!({"metadata": {"finalizers": ["example.com/stay"]}}),
        json!({"metadata": {"ownerReferences": [owner]}}),
        json!({"status": {"allocatable": {"cpu": "0"}}}),
        json!({"status": {"nodeInfo": {"bootID": "new"}}}),
        json!({"status": {"addresses": [{"type": "InternalIP", "address": "127.0.0.9"}]}}),
        having(&[&kept[..1], &own]),
        having(&[&kept[..1], &[condition("Up", "True")], &own]),
        having(&[&kept, &own, &[condition("More", "True")]]),
    ];
    for changes in forbidden {
        let reply = write("n", changes.clone());
        assert!(reply.text.contains("nothing but the condition example.com/CNIReady"), "{changes}: {reply:?}");
    }
    assert_eq!(cluster.node("n"), before);
    cluster.patch_node_status("other", json!({"allocatable": {"cpu": "1"}}));
}
