//! The flags of `status`.

use super::{parsed, viewer, viewer_token};
use crate::{daemon_sets::*, support::*};

#[test]
fn nodes_are_listed_by_state_as_a_table_and_for_a_pipe() {
    let cluster = Cluster::new();
    let (readiness, _controller) = (viewer(&cluster), cluster.controller());
    cluster.add_nodes(3, "False");
    cluster.add_node(node("late", "False").in_pool("b"));
    cluster.add_node(node("free", "True"));
    cluster.add_rule("budget", in_service(json!({"disruptionBudget": 1})));
    cluster.add_rule("timeout", json!({"nodeSelector": on_pool("b"), "holdTimeout": "1s"}));
    cluster.wait_status("budget", json!({"summary": {"held": 1, "deferred": 2}}));
    cluster.wait_status("timeout", json!({"summary": {"timedOut": 1}}));

    let cases = [
        ("", "node/late\nnode/n0000\n"),
        ("--held", "node/late\nnode/n0000\n"),
        ("budget --held", "node/n0000\n"),
        ("--deferred", "node/n0001\nnode/n0002\n"),
        ("--timed-out", "node/late\n"),
        ("--timed-out --deferred", "node/late\nnode/n0001\nnode/n0002\n"),
        ("budget --timed-out", ""),
    ];
    for (flags, names) in cases {
        let output = readiness(&format!("status {flags} -o name --exit-code"));
        assert_eq!((output.stdout.as_str(), output.code), (names, if names.is_empty() { 0 } else { 3 }), "{flags}");
    }
    let table = readiness("status --held --deferred").ok();
    assert_has(
        &table,
        &["NODE RULE STATE HELD WAITING FOR late timeout TimedOut", "n0002 budget Deferred - Up (False)"],
    );
    assert_eq!(table.lines().count(), 5, "{table}");
    assert_eq!(parsed(readiness("status --deferred -o json"))["listed"].each("node"), ["n0001", "n0002"]);
}

#[test]
fn every_page_of_nodes_is_read_and_a_lost_one_fails_the_command() {
    let cluster = Cluster::new();
    let proxy = Proxy::to(&cluster);
    let status = format!(
        "readiness status -o json --kubeconfig {}",
        cluster.kubeconfig_for(&proxy.url, &viewer_token(&cluster))
    );
    cluster.add_nodes(25, "True");
    proxy.shrink_pages(4);
    assert_eq!(parsed(cluster.kubectl(&status))["nodes"], 25);
    for fault in [Fault::LoseReply, Fault::Refuse(410), Fault::RefuseInHtml(200)] {
        proxy.inject(fault, |call| !call.parameter("continue").is_empty());
        assert_has(&cluster.kubectl(&status).failure(), &["cannot list nodes"]);
    }
}

#[test]
fn watch_answers_again_when_a_node_a_rule_or_a_source_changes_and_lists_nodes_once() {
    let cluster = Cluster::new();
    let (proxy, _controller) = (Proxy::to(&cluster), cluster.controller());
    let kubeconfig = cluster.kubeconfig_for(&proxy.url, &viewer_token(&cluster));
    let watch = |flags: &[&str]| {
        let mut command = isolated(programs().join("kubectl-readiness"));
        Daemon::start(command.args(["status", "--kubeconfig", &kubeconfig]).args(flags), &cluster.scratch)
    };
    cluster.add_node(node("a", "False"));
    let (text, names) = (watch(&["--watch"]), watch(&["-w", "-o", "name"]));
    text.wait_for_log("There are no rules.");
    cluster.add_rule("r", json!({}));
    wait_eq(|| names.log(), "node/a\n");
    cluster.add_node(node("b", "False"));
    wait_eq(|| names.log(), "node/a\nnode/b\n");
    text.wait_for_log("2 nodes held, out of 2.");

    cluster.edit_rule("r", needs_agent());
    text.wait_for_log("DaemonSetNotFound");
    cluster.api.create(DAEMON_SETS, &daemon_set(json!([])));
    text.wait_for_log("MissingToleration");
    assert_eq!(proxy.calls(|call| call.path == NODES && !call.is_watch() && !call.checks_version()).len(), 2);

    proxy.expire_watches();
    cluster.api.delete(&node_path("a")).ok();
    text.wait_for_log("1 node held, out of 1.");
    assert_eq!(names.log(), "node/a\nnode/b\n");
}
