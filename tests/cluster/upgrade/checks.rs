//! What is stored of checks, on its way to an earlier release and from one.

use super::build::Build;
use crate::{
    checks::{Lab, one_attempt},
    machines::*,
    support::*,
};

/// `status` and `reason` are those of the `Ready` condition that the release gives the rule.
pub fn there_and_back(release: &Build, (status, reason): (&str, &str)) {
    let lab = Lab::new();
    lab.add_components(&["checks", "timeout-replace"]);
    lab.add_rule("r", one_attempt().with(json!({"timeoutAction": "Replace"})));
    let mut today = lab.controller();
    lab.add_node(machine("passed"));
    lab.wait_until_deleted(&lab.run_check("passed", 0));
    lab.add_node(machine("replaced").with(json!({"metadata": {"finalizers": ["karpenter.sh/termination"]}})));
    lab.run_check("replaced", 1);
    lab.add_node(machine("running"));
    let pod = lab.set_pod_status(&lab.next_check_pod("running"), running());
    lab.wait_event("r", "NodeReplaced");
    today.terminate();
    let stored = || (lab.api.list(NODES), lab.api.list(CHECK_PODS), lab.status("r")["replacements"].clone());
    let before = stored();
    assert!(before.2["count"] == 1 && lab.result("passed")["state"] == "passed", "{before:?}");

    // The condition comes back only once the next controller has judged the rule.
    let wipe_conditions =
        || lab.api.patch(&format!("{}/status", rule_path("r")), &json!({"status": {"conditions": null}}));
    wipe_conditions();
    let mut old = release.replica(&lab, &lab.api.url);
    lab.wait_ready("r", status, reason);
    old.wait_until_done();
    old.terminate();
    wipe_conditions();
    let today = lab.controller();
    lab.wait_ready("r", "True", "Enforcing");
    today.wait_until_done();
    assert_eq!(stored(), before);
    lab.set_pod_status(&pod, exited(0, ""));
    lab.wait_tainted(&["replaced"]);
}

pub fn from_format_5(release: &Build) {
    let lab = Lab::new();
    lab.add_rule("r", one_attempt().with(json!({"enforcementMode": "bootstrap-only"})));
    let mut old = release.replica(&lab, &lab.api.url);
    ["passed", "failed", "let-in", "running"].iter().for_each(|name| drop(lab.add_node(machine(name))));
    lab.add_node(node("waiting", "False"));
    let passed = lab.run_check("passed", 0);
    lab.wait_until_deleted(&passed);
    for name in ["failed", "let-in"] {
        lab.run_check(name, 3);
        lab.wait_event(name, "CheckFailed");
    }
    let pod = lab.set_pod_status(&lab.next_check_pod("running"), running());
    // That release takes a node for good once it has been let in, whatever its test has shown.
    lab.edit_rule("r", json!({"joinWindow": "0s"}));
    lab.annotate("let-in", EXEMPT, Some("r"));
    wait_until("the release", || !lab.node("let-in").has_taint(KEY));
    lab.annotate("let-in", EXEMPT, None);
    wait_eq(|| lab.node("let-in").annotated(MARKER).len(), 1);
    old.terminate();

    let (proxy, history) = (Proxy::to(&lab), History::start(&lab.api));
    let today = lab.controller_at(&proxy.url, &[]);
    let ended = &passed["status"]["containerStatuses"][0]["state"]["terminated"]["finishedAt"];
    assert_eq!(&lab.wait_result("passed", "passed")["last"]["time"], ended);
    for name in ["failed", "let-in"] {
        let last = lab.wait_result(name, "failed")["last"].take();
        assert_eq!((&last["exitCode"], last["message"].text()), (&json!(3), "GPU 3 has fallen off the bus"));
    }
    ["running", "waiting"].iter().for_each(|name| drop(lab.wait_result(name, "owed")));
    lab.wait_tainted(&["failed", "let-in", "running", "waiting"]);
    lab.set_pod_status(&pod, exited(0, ""));
    lab.wait_tainted(&["failed", "let-in", "waiting"]);
    today.wait_until_done();
    assert!(proxy.calls(|call| call.method == "POST" && call.path == CHECK_PODS).is_empty());
    assert_eq!((history.taints_of("passed"), history.taints_of("failed")), (vec![false], vec![true]));
    assert!(lab.node("passed").annotated("readiness.k8s.io/checked-").is_empty());
}
