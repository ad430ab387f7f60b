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
        &["check/burn-in: wanted True, found failed", "exit code 7: GPU 3 is gone", "kubectl readiness recheck node-2"],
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

#[test]
fn only_the_test_is_judged_whatever_its_sidecars_do_and_some_exit_codes_are_no_verdict() {
    let (cluster, _machines) = RealCluster::start();
    cluster.deploy(&format!("CONFIG={}", cluster.overlay(&["checks"])));
    let shell =
        |name: &str, script: &str| busybox(&["sh", "-c", script])["containers"][0].clone().with(json!({"name": name}));
    let (passes, for_ever) = (shell("test", "echo 9 TFLOPS >/dev/termination-log"), "/busybox sleep 3600");
    cluster.inject_containers("meshed", &shell("proxy", for_ever));
    cluster.inject_containers("broken-mesh", &shell("proxy", "exit 1"));
    let native = shell("helper", for_ever).with(json!({"restartPolicy": "Always"}));
    let only = |script| json!({"containers": [shell("test", script)]});
    let cases = [
        ("meshed", json!({"containers": [passes]}), "passed", "9 TFLOPS"),
        ("native", json!({"containers": [passes], "initContainers": [native]}), "passed", "9 TFLOPS"),
        ("broken-mesh", only("/busybox sleep 5; exit 3"), "owed", "A sidecar must be a native one"),
        ("plain", json!({"containers": [passes, shell("helper", for_ever)]}), "owed", "A sidecar must be a native one"),
        ("cannot-test", only("exit 75"), "owed", "could not test"),
        ("not-executable", only("/dev/null"), "owed", r#""exitCode":126"#),
        ("not-found", only("/missing"), "owed", r#""exitCode":127"#),
        ("other-processor", only("echo exec /test: exec format error; exit 255"), "owed", "could not run its program"),
    ];
    for (name, spec, ..) in &cases {
        let metadata = json!({"metadata": {"name": name}});
        cluster.api.create(TEMPLATES, &pod_template(busybox(&[]).with(spec.clone())).with(metadata));
        let own = check(name).with(json!({"podTemplate": name, "timeout": "40s", "attempts": 1}));
        let selector = json!({"matchLabels": {"pool": null, "kubernetes.io/hostname": "node-1"}});
        let taint = json!({"key": format!("readiness.k8s.io/{name}")});
        cluster.add_rule(
            name,
            json!({"conditions": null, "checks": [own], "joinWindow": "1h", "nodeSelector": selector, "taint": taint}),
        );
    }
    for (name, _, state, words) in cases {
        let has_outcome = |result: &Value| result["check"] == name && result["last"].to_string().contains(words);
        let result = wait_for(name, || cluster.results("node-1").into_iter().find(has_outcome));
        assert_eq!((result["state"].text(), &result["spent"]), (state, &Value::Null), "{result}");
    }
}

impl RealCluster {
    /// Adds a container to each pod of the check with this name, as a service mesh does.
    fn inject_containers(&self, check: &str, container: &Value) {
        let (image, command, args) = (&container["image"], &container["command"], &container["args"]);
        let added = format!(
            "Object.spec.containers{{name: {}, image: {image}, command: {command}, args: {args}}}",
            container["name"]
        );
        let labels = json!({"readiness.k8s.io/check": check});
        let policy = json!({
            "failurePolicy": "Fail",
            "reinvocationPolicy": "Never",
            "matchConstraints": {
                "objectSelector": {"matchLabels": labels},
                "resourceRules": [{"apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods"], "operations": ["CREATE"]}],
            },
            "mutations": [{
                "patchType": "JSONPatch",
                "jsonPatch": {"expression": format!("[JSONPatch{{op: 'add', path: '/spec/containers/0', value: {added}}}]")},
            }],
        });
        for (kind, spec) in [("policies", policy), ("policybindings", json!({"policyName": check}))] {
            let path = format!("/apis/admissionregistration.k8s.io/v1beta1/mutatingadmission{kind}");
            self.api.create(&path, &json!({"metadata": {"name": check}, "spec": spec}));
        }
        let probe = json!({"metadata": {"name": "probe", "labels": labels}, "spec": busybox(&[])});
        let containers =
            || self.api.create(&format!("{CHECK_PODS}?dryRun=All"), &probe)["spec"]["containers"].items().len();
        wait_eq(containers, 2);
    }
}
