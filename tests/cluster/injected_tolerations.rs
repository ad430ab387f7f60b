//! The ConfigMap of the taints' keys, and the admission policy that turns it into tolerations.

use crate::{daemon_sets::*, install::run_as_deployed, support::*};

const OTHER_KEY: &str = "readiness.k8s.io/another";

fn config_map_in(namespace: &str) -> String {
    format!("/api/v1/namespaces/{namespace}/configmaps/readiness-taints")
}

#[track_caller]
fn wait_keys(cluster: &Cluster, namespace: &str, keys: &[&str]) {
    let stored = || serde_json::from_str::<Value>(&cluster.api.fetch(&config_map_in(namespace)).text).unwrap();
    wait_eq(|| stored()["data"]["taint-keys"].clone(), keys.join(","));
}

/// The tolerations with which the DaemonSet would be stored.
fn admitted(cluster: &Cluster, daemon_set: &Value) -> Value {
    cluster.api.create(&format!("{DAEMON_SETS}?dryRun=All"), daemon_set)["spec"]["template"]["spec"]["tolerations"]
        .take()
}

fn toleration(key: &str) -> Value {
    json!({"key": key, "operator": "Exists", "effect": "NoSchedule"})
}

fn keeps_the_config_map(cluster: &Cluster) {
    let proxy = Proxy::to(cluster);
    let mut controller = cluster.controller_at(&proxy.url, &[]);
    wait_keys(cluster, NAMESPACE, &[]);
    cluster.add_rule("a", json!({}));
    cluster.add_rule("b", json!({"dryRun": true, "taint": {"key": OTHER_KEY}}));
    cluster.add_rule("c", json!({"nodeSelector": on_pool("c")}));
    cluster.add_rule("d", json!({"taint": {"key": "readiness.k8s.io/evicts", "effect": "NoExecute"}}));
    wait_keys(cluster, NAMESPACE, &[OTHER_KEY, KEY]);
    let path = config_map_in(NAMESPACE);
    cluster.api.delete(&path).ok();
    wait_keys(cluster, NAMESPACE, &[OTHER_KEY, KEY]);
    cluster.api.patch(&path, &json!({"data": {"taint-keys": "edited", "theirs": "stays"}}));
    wait_keys(cluster, NAMESPACE, &[OTHER_KEY, KEY]);
    assert_eq!(cluster.api.get(&path)["data"]["theirs"], "stays");

    controller.terminate();
    proxy.forget_calls();
    let writes_it = |call: &Call| call.writes() && call.path.contains("/configmaps");
    proxy.inject(Fault::Hold, writes_it);
    let _controller = cluster.controller_at(&proxy.url, &[]);
    wait_until("the watch", || !proxy.calls(|call| call.is_watch() && call.path.ends_with("/configmaps")).is_empty());
    assert_eq!(proxy.calls(writes_it).len(), 0);
    cluster.delete_rule("b");
    cluster.wait_until_gone("b");
    proxy.heal();
    wait_keys(cluster, NAMESPACE, &[KEY]);
}

#[test]
fn the_config_map_is_kept_under_our_role_and_no_deletion_of_a_rule_waits_for_it() {
    let cluster = Cluster::new();
    cluster.kubectl("apply -f config/components/inject-tolerations/configmap-role.yaml").ok();
    cluster.wait_for_authorizer();
    keeps_the_config_map(&cluster);
    let controller =
        Api::new(&cluster.api.url, Some(&cluster.certificate), Some(&cluster.token_of(NAMESPACE, ACCOUNT)));
    let another = json!({"metadata": {"name": "another"}});
    assert_eq!(controller.send("POST", "/api/v1/namespaces/nrr-system/configmaps", JSON, &another).code, 403);
}

#[test]
fn the_config_map_is_kept_under_upstreams_role_and_no_deletion_of_a_rule_waits_for_it() {
    let cluster = Cluster::new();
    cluster.use_upstreams_roles();
    keeps_the_config_map(&cluster);
}

#[test]
fn the_config_map_is_in_the_pods_namespace_or_else_the_leases_or_else_the_usual_one() {
    let cluster = Cluster::new();
    let lease = ["--leader-election-namespace=kube-public"];
    for (variable, flags, namespace) in
        [("kube-system", &lease[..], "kube-system"), ("", &lease, "kube-public"), ("", &[], NAMESPACE)]
    {
        let mut command = isolated(controller_program());
        command.args(flags).env("POD_NAMESPACE", variable);
        let _controller = cluster.launch_command(command, &cluster.kubeconfig);
        wait_keys(&cluster, namespace, &[]);
    }
    let homeless =
        cluster.launch(&cluster.kubeconfig, &["--leader-election-namespace=missing", "--zap-log-level=debug"]);
    assert_has(&homeless.wait_for_log("DEBUG the ConfigMap readiness-taints is not kept"), &["not found"]);
}

#[test]
fn without_the_right_the_controller_says_so_once_at_debug_and_does_not_ask_again_for_each_rule() {
    let cluster = Cluster::new();
    let proxy = Proxy::to(&cluster);
    let controller = cluster.controller_at(&proxy.url, &["--zap-log-level=debug"]);
    controller.wait_for_log("the ConfigMap readiness-taints is not kept");
    for n in 0..5 {
        cluster.add_rule(&format!("r{n}"), json!({"taint": {"key": format!("{KEY}-{n}")}}));
        cluster.wait_ready(&format!("r{n}"), "True", "Enforcing");
    }
    let log = controller.log();
    assert!(
        matches!(Vec::from_iter(log.lines().filter(|line| line.contains("ConfigMap")))[..], [line] if line.contains("DEBUG"))
    );
    let asked = proxy.calls(|call| call.path.contains("/configmaps"));
    assert!(asked.windows(2).all(|pair| (pair[1].at - pair[0].at).as_secs() >= 60), "{asked:?}");
}

#[test]
fn a_daemon_set_with_no_toleration_gets_its_pod_onto_a_held_node() {
    let cluster = Cluster::bare();
    cluster.helm("install gate config/chart -n gates --create-namespace --set=mutatingAdmissionPolicy.enabled=true,leaderElection.namespace=default").ok();
    let _components = (cluster.scheduler(), cluster.daemon_set_controller());
    let _controller = run_as_deployed(&cluster, "gates", "gate-node-readiness-controller-manager");
    cluster.add_rule("r", needs_agent().with(json!({"joinWindow": "1h"})));
    cluster.add_node(node("n", ""));
    cluster.wait_tainted(&["n"]);
    wait_eq(|| admitted(&cluster, &daemon_set(Value::Null)), json!([toleration(KEY)]));

    cluster.api.create(DAEMON_SETS, &daemon_set(Value::Null));
    let pod = wait_for("the pod", || cluster.api.list(PODS).into_iter().find(|pod| pod["spec"]["nodeName"] == "n"));
    assert!(cluster.node("n").has_taint(KEY));
    set_ready(&cluster, pod.name(), "True");
    cluster.wait_tainted(&[]);
}

#[test]
fn the_policy_fails_open_honours_the_opt_out_and_adds_nothing_twice_and_no_empty_key() {
    let cluster = Cluster::new();
    cluster.add_components(&["inject-tolerations-v1beta1"]);
    let (plain, path) = (daemon_set(Value::Null), config_map_in(NAMESPACE));
    let list = |keys: &str, expected: Value| {
        cluster.api.patch(&path, &json!({"data": {"taint-keys": keys}}));
        wait_eq(|| admitted(&cluster, &plain), expected);
    };
    let both = || json!([toleration(OTHER_KEY), toleration(KEY)]);
    cluster.api.create("/api/v1/namespaces/nrr-system/configmaps", &json!({"metadata": {"name": "readiness-taints"}}));
    list(&format!(",{OTHER_KEY}, {KEY} ,,no key,{OTHER_KEY},"), both());

    let for_value = json!({"key": KEY, "operator": "Equal", "value": "a"});
    let of_evictions = json!({"operator": "Exists", "effect": "NoExecute"});
    let (any_effect, any_key) =
        (json!({"key": KEY, "operator": "Exists"}), json!({"operator": "Exists", "effect": "NoSchedule"}));
    for (own, added) in [
        (both(), json!([])),
        (json!([{"operator": "Exists"}]), json!([])),
        (json!([any_key]), json!([])),
        (json!([any_effect]), json!([toleration(OTHER_KEY)])),
        (json!([for_value, of_evictions]), both()),
        (json!([]), both()),
    ] {
        assert_eq!(admitted(&cluster, &daemon_set(own.clone())), json!([own.items(), added.items()].concat()));
    }
    let opted_out = json!({"metadata": {"annotations": {"readiness.k8s.io/auto-tolerate": "false"}}});
    assert_eq!(admitted(&cluster, &plain.clone().with(opted_out)), Value::Null);

    // A DaemonSet gets a new key only at its next write, and a write with nothing to add restarts no pod.
    list("", Value::Null);
    let stored = cluster.api.create(DAEMON_SETS, &plain.clone().with(json!({"metadata": {"name": "older"}})));
    list(KEY, json!([toleration(KEY)]));
    let agent = format!("{DAEMON_SETS}/older");
    assert_eq!(cluster.api.get(&agent), stored);
    for label in ["once", "twice"] {
        let written = cluster.api.patch(&agent, &json!({"metadata": {"labels": {"written": label}}}));
        let tolerations = &written["spec"]["template"]["spec"]["tolerations"];
        assert_eq!((tolerations, &written["metadata"]["generation"]), (&json!([toleration(KEY)]), &json!(2)));
    }

    cluster.api.patch(&path, &json!({"data": null}));
    wait_eq(|| admitted(&cluster, &plain), Value::Null);
    list(KEY, json!([toleration(KEY)]));
    cluster.api.delete(&path).ok();
    wait_eq(|| admitted(&cluster, &plain), Value::Null);
}
