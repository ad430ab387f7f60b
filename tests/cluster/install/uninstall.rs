//! `helm uninstall`, with the real Job controller and scheduler. The test plays the kubelet that runs the hook.

use super::*;

const PODS: &str = "/api/v1/namespaces/gates/pods";
const KEPT_KEY: &str = "readiness.k8s.io/kept";

fn install(cluster: &Cluster, flags: &str) {
    let item = |name: &str, changes| rule(name, changes)["spec"].clone().with(json!({"name": name}));
    let keep = json!({"metadata": {"annotations": {"helm.sh/resource-policy": "keep"}}});
    let rules = [item("r", json!({})), item("kept", json!({"taint": {"key": KEPT_KEY}})).with(keep)];
    let values = cluster.scratch.write("values.json", json!({"nodeReadinessRules": rules}).to_string());
    cluster.helm(&format!("install gate config/chart -n gates --create-namespace -f {values} {flags}")).ok();
}

fn start_hook(cluster: &Cluster, pod: &Value) -> Daemon {
    let token = cluster.token_of("gates", pod["spec"]["serviceAccountName"].text());
    let mut command = isolated(controller_program());
    command.args(pod["spec"]["containers"][0]["args"].items().iter().map(Value::text));
    Daemon::start(command.env("KUBECONFIG", cluster.kubeconfig_for(&cluster.api.url, &token)), &cluster.scratch)
}

#[test]
fn the_releases_rules_go_and_their_nodes_are_released_before_the_controller_goes() {
    let cluster = Cluster::bare();
    let _components = (cluster.scheduler(), cluster.controller_manager("deployment,replicaset,job"));
    cluster.add_node(node("held", "False").tainted(&[KEY]).with(json!({"status": {"allocatable": {"memory": "1Gi"}}})));
    install(&cluster, "");
    wait_eq(|| cluster.replicas("gates").first().map(|pod| pod["spec"]["nodeName"].clone()), Some(json!("held")));
    // The scheduler would prefer this larger node.
    cluster.add_node(node("dead", "").in_pool("b").tainted(&["node.kubernetes.io/unreachable"]));
    let mut controller = run_as_deployed(&cluster, "gates", "gate-node-readiness-controller-manager");
    cluster.add_rule("other", json!({"nodeSelector": on_pool("none")}));
    cluster.kubectl("annotate nrr other helm.sh/resource-policy=keep").ok();
    ["r", "kept"].iter().for_each(|name| cluster.wait_status(name, json!({"summary": {"held": 1}})));
    wait_eq(|| cluster.api.list(EVALUATIONS).len(), 2);
    controller.terminate();

    std::thread::scope(|scope| {
        let uninstall = scope.spawn(|| cluster.helm("uninstall gate -n gates --timeout=90s"));
        let is_hook = |pod: &Value| pod.name().contains("delete-rules") && pod["spec"]["nodeName"].is_string();
        let pod = wait_for("the hook's pod", || cluster.api.list(PODS).into_iter().find(is_hook));
        assert_eq!(pod["spec"]["nodeName"], "held");
        let mut hook = start_hook(&cluster, &pod);
        assert_eq!(hook.wait_for_log("waiting for the controller to release the nodes of "), "r");
        assert!(hook.exit_status().is_none() && cluster.node("held").has_taint(KEY));

        let controller = run_as_deployed(&cluster, "gates", "gate-node-readiness-controller-manager");
        assert!(wait_for("the hook", || hook.exit_status()).success(), "{}", hook.log());
        assert_eq!(cluster.node("held").taint_keys(), [KEPT_KEY]);
        assert!(!uninstall.is_finished());
        cluster.api.patch(&format!("{PODS}/{}/status", pod.name()), &json!({"status": {"phase": "Succeeded"}}));

        // The controller is still running, as its pod may be, and must not be able to make the objects again.
        let is_hook = |pod: &Value| pod.name().contains("delete-evaluations") && pod["spec"]["nodeName"].is_string();
        let pod = wait_for("the second hook's pod", || cluster.api.list(PODS).into_iter().find(is_hook));
        assert_eq!(pod["spec"]["nodeName"], "held");
        let mut hook = start_hook(&cluster, &pod);
        assert!(wait_for("the second hook", || hook.exit_status()).success(), "{}", hook.log());
        controller.wait_for_log("NodeReadinessEvaluations are not kept");
        cluster.api.patch(&format!("{PODS}/{}/status", pod.name()), &json!({"status": {"phase": "Succeeded"}}));
        uninstall.join().unwrap().ok();
    });
    assert_eq!(cluster.api.list(EVALUATIONS).len(), 0);
    assert_eq!(Vec::from_iter(cluster.api.list(RULES).iter().map(Value::name)), ["kept", "other"]);
    let left = cluster
        .kubectl("get -n gates -o name deployments,jobs,serviceaccounts,clusterroles,clusterrolebindings,flowschemas")
        .ok();
    assert!(!left.contains("gate-node-readiness-controller"), "{left}");
}

#[test]
fn an_uninstall_is_refused_before_anything_goes_while_a_rule_from_a_file_exists() {
    for own_rules in [&["kept", "r"][..], &[]] {
        let cluster = Cluster::bare();
        let _components = (cluster.scheduler(), cluster.controller_manager("deployment,replicaset,job"));
        cluster.add_node(node("n", "False"));
        install(&cluster, if own_rules.is_empty() { "--set-json=nodeReadinessRules=[]" } else { "" });
        ["from-a-file", "too"].iter().for_each(|name| drop(cluster.add_rule(name, json!({}))));

        let refusal = std::thread::scope(|scope| {
            let uninstall = scope.spawn(|| cluster.helm("uninstall gate -n gates --timeout=90s"));
            let is_hook = |pod: &Value| pod.name().contains("delete-rules");
            let pod = wait_for("the hook's pod", || cluster.api.list(PODS).into_iter().find(is_hook));
            let mut hook = start_hook(&cluster, &pod);
            let code = wait_for("the hook", || hook.exit_status()).code().unwrap();
            let ended = exited(code, "").with(json!({"phase": "Failed"}));
            cluster.api.patch(&format!("{PODS}/{}/status", pod.name()), &json!({"status": ended}));
            // With one failed pod the Job would otherwise try again, and Helm would wait for its timeout.
            assert_has(&uninstall.join().unwrap().failure(), &["delete-rules"]);
            let job = cluster.api.list("/apis/batch/v1/jobs").remove(0);
            assert_eq!(job.condition("Failed")["reason"], "PodFailurePolicy");
            hook.log()
        });
        assert_has(&refusal, &["Nothing has been deleted", "kubectl delete nodereadinessrules from-a-file too"]);
        let staying =
            cluster.api.list(RULES).into_iter().filter(|rule| rule["metadata"]["deletionTimestamp"].is_null());
        assert_eq!((staying.count(), cluster.api.list("/apis/apps/v1/deployments").len()), (2 + own_rules.len(), 2));
        // Helm now takes the release to be half gone, and this is the way back that the manual gives.
        let upgrade = || cluster.helm("upgrade gate config/chart -n gates --reuse-values");
        assert_has(&upgrade().failure(), &["has no deployed releases"]);
        cluster.helm("rollback gate 1 -n gates").ok();
        upgrade().ok();
    }
}

#[test]
fn an_uninstall_whose_hook_cannot_run_fails_and_leaves_the_controller_and_its_rights_as_they_were() {
    let cluster = Cluster::bare();
    let _manager = cluster.controller_manager("job");
    install(&cluster, "--set=uninstallHook.timeoutSeconds=1");
    assert_has(&cluster.helm("uninstall gate -n gates --timeout=90s").failure(), &["delete-rules"]);
    assert_eq!((cluster.api.list("/apis/apps/v1/deployments").len(), cluster.api.list(RULES).len()), (2, 2));
    let may_delete = "auth can-i delete nrr/r --as=system:serviceaccount:gates:gate-node-readiness-controller";
    wait_eq(|| cluster.kubectl(may_delete).stdout, "no\n");
    cluster.helm("uninstall gate -n gates --no-hooks").ok();
}
