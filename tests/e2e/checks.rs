//! Checks whose pods really run.

use crate::harness::*;

#[test]
fn a_check_that_passes_opens_the_gate_and_one_that_fails_is_explained() {
    let (cluster, _machines) = RealCluster::start();
    cluster.deploy(&format!("CONFIG={}", cluster.overlay(&["checks"])));
    let script = r#"[ "$NODE_NAME" = node-1 ] || { echo "GPU 3 is gone" >/dev/termination-log; exit 7; }"#;
    cluster.api.create(TEMPLATES, &pod_template(busybox(&["sh", "-c", script])));
    let rule = |check: Value| json!({"conditions": null, "checks": [check], "joinWindow": "1h"});
    cluster.add_rule("r", rule(check("burn-in")));
    cluster.wait_event("node-1", "TaintRemoved");
    cluster.wait_event("node-2", "CheckFailed");
    assert_eq!(cluster.tainted(), ["node-2"]);
    wait_eq(|| NODE_NAMES.map(|name| cluster.check_pods(name).len()), [0, 2]);

    let explained = cluster.kubectl("readiness explain node-2").ok();
    assert_has(
        &explained,
        &["check/burn-in: wanted True, found failed", "exit code 7: GPU 3 is gone", "kubectl delete pod"],
    );
    let logs = explained.lines().find_map(|line| line.trim().strip_prefix("kubectl logs")).unwrap();
    // The API server cannot call these kubelets, so the pod that the command names is only looked up.
    let named = cluster.kubectl(&format!("get pod -o wide {}", logs.trim_end_matches("--all-containers"))).ok();
    assert_has(&named, &["Error", "node-2"]);

    // A real kubelet stops a pod at its timeout, and a missing program is no verdict.
    for (name, spec) in [("slow", busybox(&["sleep", "3600"])), ("broken", busybox(&[]))] {
        let mut template = pod_template(spec).with(json!({"metadata": {"name": name}}));
        if name == "broken" {
            template["template"]["spec"]["containers"][0]["command"] = json!(["/missing"]);
        }
        cluster.api.create(TEMPLATES, &template);
        let own = check(name).with(json!({"podTemplate": name, "timeout": "15s", "attempts": 1}));
        cluster.add_rule(name, rule(own).with(json!({"taint": {"key": format!("readiness.k8s.io/{name}")}})));
    }
    assert_has(cluster.wait_event("slow", "CheckFailed")["note"].text(), &["did not end within 15s"]);
    wait_until("the kubelet's verdict", || {
        cluster.api.list(CHECK_PODS).iter().any(|pod| pod["status"]["reason"] == "DeadlineExceeded")
    });
    assert_has(&cluster.wait_ready("broken", "False", "CheckCannotRun"), &["StartError"]);
    cluster.wait_status("slow", json!({"summary": {"timedOut": 2}}));
    cluster.wait_status("broken", json!({"summary": {"held": 2, "timedOut": 0}}));
}
