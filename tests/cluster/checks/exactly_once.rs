use super::*;

#[test]
fn no_crash_at_any_step_runs_an_attempt_twice() {
    let lab = Lab::new();
    let proxy = Proxy::to(&lab);
    let mut controller = lab.controller_at(&proxy.url, &[]);
    let mut crash = |meanwhile: &dyn Fn()| {
        controller.kill();
        meanwhile();
        controller = lab.controller_at(&proxy.url, &[]);
        lab.wait_for_a_look();
    };
    lab.add_rule("r", checking(json!({})));
    lab.add_node(node("n", "True"));
    let first = lab.set_pod_status(&lab.next_check_pod("n"), running());
    crash(&|| {});
    crash(&|| drop(lab.set_pod_status(&first, exited(1, ""))));
    let second = lab.next_check_pod("n");
    // The pass is stored, and the crash comes before the pod is deleted.
    proxy.inject(Fault::Refuse(503), |call| call.method == "DELETE");
    lab.set_pod_status(&second, exited(0, ""));
    lab.wait_tainted(&[]);
    crash(&|| proxy.heal());
    lab.wait_until_deleted(&second);
    assert_eq!(Vec::from_iter(lab.check_pods("n").iter().map(Object::uid)), [first.uid()]);
    assert_eq!(proxy.calls(makes_pod).len(), 2 + 3, "two attempts, and one pod for each look");
}

#[test]
fn a_lost_answer_and_a_new_leader_whose_watch_lags_make_no_second_pod_and_delete_none() {
    let lab = Lab::new();
    let (losing, lagging) = (Proxy::to(&lab), Proxy::to(&lab));
    let flags = ["--leader-elect", "--leader-election-namespace=nrr-system"];
    let mut leader = lab.controller_at(&losing.url, &flags);
    wait_until("a leader", || leader.leads());
    let standby = lab.controller_at(&lagging.url, &flags);
    losing.inject(Fault::LoseReply, makes_pod);
    lab.add_rule("r", checking(json!({})).with(json!({"disruptionBudget": "100%"})));
    lab.add_node(node("passes", "True"));
    let passing = lab.next_check_pod("passes");
    leader.wait_until_done();

    // The standby goes on believing that one node is held and has no pass, and that the other does not exist.
    lagging.silence_watches();
    lab.set_pod_status(&passing, exited(0, ""));
    lab.wait_until_deleted(&passing);
    lab.add_node(node("runs", "True"));
    let runs = lab.set_pod_status(&lab.next_check_pod("runs"), running());
    leader.terminate();
    let reads = |name: &str| lagging.calls(|call| call.method == "GET" && call.path == node_path(name)).len();
    wait_until("two looks by the new leader", || standby.leads() && reads("passes") > 1 && reads("runs") > 1);
    assert_eq!(Vec::from_iter(lab.api.list(CHECK_PODS).iter().map(Object::version)), [runs.version()]);
    assert_eq!((losing.calls(makes_pod).len(), lagging.calls(makes_pod).len()), (2, 0));
}
