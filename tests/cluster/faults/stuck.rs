//! The controller is never silent about trouble, and never stuck.

use std::{
    io::{Read, Write},
    net::TcpStream,
    process::Command,
    sync::{Arc, RwLock},
};

use super::*;

#[test]
fn a_gauge_says_when_nodes_or_rules_cannot_be_read() {
    let cluster = Cluster::new();
    let proxy = Proxy::to(&cluster);
    let controller = cluster.controller_at(&proxy.url, &[]);
    let can_read =
        || ["nodes", "rules"].map(|what| controller.metric(&format!(r#"node_readiness_can_read{{resource="{what}""#)));
    for (path, expected) in [(NODES, [0.0, 1.0]), (RULES, [1.0, 0.0])] {
        wait_eq(can_read, [Some(1.0); 2]);
        proxy.inject(Fault::Refuse(403), move |call| call.path == path);
        proxy.expire_watches_of(path);
        wait_eq(can_read, expected.map(Some));
        proxy.heal();
    }
}

#[test]
fn a_joining_node_does_not_wait_for_slow_writes_to_nodes_in_service() {
    let cluster = Cluster::new();
    let (proxy, gate) = (Proxy::to(&cluster), Arc::new(RwLock::new(())));
    cluster.add_nodes(30, "False");
    cluster.add_rule("r", in_service(json!({"disruptionBudget": "100%"})));
    let waiting = gate.clone();
    let _webhook = cluster.mutate_node_updates(move |_, new| {
        if new.name() != "joining" {
            drop(waiting.read());
        }
        new
    });
    let closed = gate.write().unwrap();
    let controller = cluster.controller_at(&proxy.url, &[]);
    wait_until("the workers to be busy", || proxy.calls(Call::writes_node).len() >= 14);
    cluster.add_node(node("joining", "False"));
    cluster.wait_tainted(&["joining"]);
    assert_eq!(controller.metric(r#"controller_runtime_reconcile_errors_total{controller="node""#), Some(0.0));
    drop(closed);
    wait_eq(|| cluster.tainted().len(), 31);
}

#[test]
fn a_node_that_another_agent_patches_all_the_time_is_listed_as_failed_until_it_is_written() {
    let cluster = Cluster::new();
    let proxy = Proxy::to(&cluster);
    let _controller = cluster.controller_at(&proxy.url, &[]);
    cluster.add_rule("r", json!({}));
    cluster.wait_ready("r", "True", "Enforcing");
    // A new label outdates the rules that are being read, and a new annotation makes the write meet a conflict.
    let cases = [("labels", Call::reads_rules as fn(&Call) -> bool), ("annotations", Call::writes_node)];
    for (field, is_overtaken) in cases {
        let api = cluster.api.clone();
        proxy.judge(move |call| {
            if is_overtaken(call) {
                let patch = json!({"metadata": {field: {"count": fastrand::u64(..).to_string()}}});
                tokio::task::block_in_place(|| api.send("PATCH", &node_path(field), MERGE, &patch));
                return Fault::Delay(Duration::from_millis(200));
            }
            Fault::None
        });
        cluster.add_node(node(field, "False"));
        let failed = || cluster.status("r")["failedNodes"].each("nodeName");
        wait_until("a taint or a failure", || cluster.node(field).has_taint(KEY) || failed() == [field]);
        proxy.heal();
        wait_until("the taint", || cluster.node(field).has_taint(KEY) && failed().is_empty());
    }
}

#[test]
fn a_port_limits_its_connections_and_the_size_and_time_of_their_headers() {
    let cluster = Cluster::new();
    let controller = cluster.controller();
    let send = |text: &str| {
        let mut connection = TcpStream::connect(controller.address_of("metrics")).unwrap();
        connection.set_read_timeout(Some(PATIENCE)).unwrap();
        connection.write_all(text.as_bytes()).unwrap();
        connection
    };
    let status_line = |mut connection: TcpStream| {
        let mut start = [0; 12];
        connection
            .read_exact(&mut start)
            .map(|()| String::from_utf8_lossy(&start).into_owned())
            .map_err(|error| error.kind())
    };
    let request = |padding| format!("GET /metrics HTTP/1.1\r\nHost: a\r\nPadding: {}\r\n", "x".repeat(padding));
    assert_eq!(status_line(send(&(request(16 << 10) + "\r\n"))).unwrap(), "HTTP/1.1 200");
    assert_ne!(status_line(send(&(request(64 << 10) + "\r\n"))), Ok("HTTP/1.1 200".to_owned()));

    let began = Instant::now();
    let unfinished: Vec<_> = (0..64).map(|n| send(&if n == 0 { String::new() } else { request(0) })).collect();
    assert_eq!(controller.probe("/healthz"), 200);
    assert_eq!(status_line(send(&(request(0) + "\r\n"))).unwrap(), "HTTP/1.1 200");
    assert!(began.elapsed() >= Duration::from_secs(5), "the 65th connection waits for a turn");
    assert!(unfinished.into_iter().map(status_line).all(|line| line == Err(std::io::ErrorKind::UnexpectedEof)));
}

#[test]
fn a_standard_error_that_nobody_reads_ends_nothing() {
    let cluster = Cluster::new();
    cluster.add_rule("r", json!({}));
    cluster.add_node(node("n", "False"));
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let mut command: Command = isolated(controller_program());
    command.args(["--health-probe-bind-address=0", "--kubeconfig", &cluster.kubeconfig]);
    let mut controller = Daemon::start_with_stderr(&mut command, &cluster.scratch, Some(writer.into()));
    cluster.wait_tainted(&["n"]);
    cluster.set("n", "Up", "True");
    cluster.wait_tainted(&[]);
    assert!(controller.terminate().success());
}

#[test]
fn a_condition_that_is_dated_at_the_end_of_time_is_held_and_explained() {
    let cluster = Cluster::new();
    let (_controller, last) = (cluster.controller(), "9999-12-31T23:59:59Z");
    cluster.add_rule("r", json!({}));
    cluster.add_node(node("n", "True"));
    cluster.report(
        "n",
        condition("Up", "False").with(json!({"lastHeartbeatTime": last, "lastTransitionTime": last, "reason": "Odd"})),
    );
    cluster.wait_tainted(&["n"]);
    assert_has(&cluster.kubectl("readiness explain n").ok(), &["found False", "Odd"]);
}

#[test]
fn a_field_from_a_newer_crd_holds_joining_nodes_and_changes_no_other() {
    let cluster = Cluster::new();
    let path = "/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties/gpus";
    let add_field = json!([{"op": "add", "path": path, "value": {"type": "integer"}}]);
    cluster.kubectl(&format!("patch crd nodereadinessrules.readiness.node.x-k8s.io --type=json -p {add_field}")).ok();
    cluster.add_rule("r", in_service(json!({})));
    cluster.add_node(node("held", "False"));
    cluster.add_node(node("serving", "True"));
    let controller = cluster.controller();
    cluster.wait_tainted(&["held"]);

    wait_until("the field to be stored", || {
        cluster.api.patch(&rule_path("r"), &json!({"spec": {"gpus": 8}}))["spec"]["gpus"] == 8
    });
    assert_has(&cluster.wait_ready("r", "False", "UnknownField"), &["spec.gpus"]);
    cluster.wait_event("r", "UnknownField");
    cluster.set("held", "Up", "True");
    cluster.set("serving", "Up", "False");
    controller.wait_until_done();
    assert_eq!(cluster.tainted(), ["held"]);

    cluster.api.delete(&node_path("serving")).ok();
    cluster.edit_rule("r", json!({"joinWindow": "1h"}));
    cluster.add_node(node("joining", "True"));
    assert_has(cluster.wait_event("joining", "TaintAdded")["note"].text(), &["spec.gpus (unknown field)"]);
    cluster.edit_rule("r", json!({"gpus": null}));
    cluster.wait_tainted(&[]);
}
