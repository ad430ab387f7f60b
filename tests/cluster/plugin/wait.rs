//! `wait`.

use super::*;

#[track_caller]
fn timed_out(output: Output) -> String {
    assert_eq!(output.code, 3, "{output:?}");
    assert_tidy(&output.stdout);
    output.stdout
}

#[test]
fn no_node_a_failing_node_and_a_node_that_still_has_a_taint_are_each_waited_for() {
    let cluster = Cluster::new();
    let readiness = viewer(&cluster);
    cluster.add_rule("r", in_service(json!({"disruptionBudget": 0})));
    cluster.add_rule(
        "draft",
        json!({"dryRun": true, "conditions": wanting(&["Other"]), "taint": {"key": "readiness.k8s.io/draft"}}),
    );
    assert_has(
        &timed_out(readiness("wait --timeout 1s")),
        &["0 nodes ready, of 0 selected and 1 wanted", "Too few nodes"],
    );

    cluster.add_node(node("deferred", "False"));
    cluster.add_node(node("exempt", "False").with(json!({"metadata": {"annotations": {EXEMPT: "*"}}})));
    cluster.add_node(node("tainted", "True").tainted(&[KEY]));
    cluster.add_node(node("stray", "True").tainted(&["readiness.k8s.io/stray"]));
    cluster.add_node(node("dead", "True"));
    cluster.set("dead", "Ready", "Unknown");
    cluster.add_node(node("ungated", "").in_pool("b").tainted(&["example.com/other"]));
    let expected = [
        "Timed out with 0 nodes ready, of 5 selected and 5 wanted.",
        "2 waiting for rule r: Up (False) deferred, exempt",
        "1 waiting for the kubelet, which is unreachable dead",
        "1 waiting for the taint readiness.k8s.io/gate:NoSchedule to go tainted",
        "1 waiting for the taint readiness.k8s.io/stray:NoSchedule to go stray",
    ];
    assert_has(&timed_out(readiness("wait -l pool=a --timeout 2s")), &expected);
    timed_out(readiness("wait -l pool=a --min-nodes 1 --timeout 0"));
    timed_out(readiness("wait draft --min-nodes 1 --timeout 0"));
    assert_eq!(parsed(readiness("wait r --min-nodes 1 --timeout 0 -o json"))["ready"], json!(["stray"]));
    assert_eq!(readiness("wait -l pool=b").ok(), "1 node ready, of 1 selected and 1 wanted.\n");
}

#[test]
fn it_ends_once_enough_nodes_have_been_released_and_shows_progress_only_on_a_terminal() {
    let cluster = Cluster::new();
    let _controller = cluster.controller();
    cluster.add_rule("r", json!({}));
    let start = |flags: &str| {
        Daemon::start(
            cluster.command("kubectl").args(["readiness", "wait", "-l", "pool=a"]).args(flags.split(' ')),
            &cluster.scratch,
        )
    };
    let (mut two, mut three) = (start("--min-nodes 2"), start("--min-nodes 3 --timeout 5m"));
    // `script` gives its command a terminal.
    let on_terminal = ["--quiet", "--return", "--command", "kubectl-readiness wait r", "/dev/null"];
    let mut all = Daemon::start(cluster.command("script").args(on_terminal), &cluster.scratch);
    all.wait_for_log("0 nodes ready, of 0 selected");

    cluster.add_nodes(3, "False");
    cluster.add_node(node("elsewhere", "True").in_pool("b"));
    cluster.wait_tainted(&["n0000", "n0001", "n0002"]);
    cluster.set("n0000", "Up", "True");
    all.wait_for_log("1 node ready, of 3 selected and 3 wanted. 2 waiting for rule r: Up (False).");
    assert_eq!([two.exit_status(), three.exit_status(), all.exit_status()], [None; 3]);

    cluster.set("n0001", "Up", "True");
    assert!(wait_for("two nodes", || two.exit_status()).success());
    assert_eq!(
        (cluster.tainted(), two.log()),
        (vec!["n0002".to_owned()], "2 nodes ready, of 3 selected and 2 wanted.\n".to_owned())
    );
    assert_eq!([three.exit_status(), all.exit_status()], [None; 2]);
    cluster.set("n0002", "Up", "True");
    assert!([three, all].iter_mut().all(|waiter| wait_for("all nodes", || waiter.exit_status()).success()));
}

#[test]
fn a_completed_node_counts_unless_a_timeout_could_have_completed_it() {
    let cluster = Cluster::new();
    let (readiness, _controller) = (viewer(&cluster), cluster.controller());
    let once = json!({"enforcementMode": "bootstrap-only"});
    cluster.add_rule("once", once.clone());
    let impatient = json!({"taint": {"key": "readiness.k8s.io/b"}, "conditions": wanting(&["Other"]), "holdTimeout": "1s", "timeoutAction": "Release"});
    cluster.add_rule("impatient", once.with(impatient));
    cluster.add_node(node("n", "True"));
    wait_eq(|| cluster.node("n").annotated(MARKER).len(), 2);
    cluster.set("n", "Up", "False");
    readiness("wait once --timeout 0").ok();
    assert_has(
        &timed_out(readiness("wait --timeout 0")),
        &["1 waiting for rule impatient: Other (not reported) n Next"],
    );
}
