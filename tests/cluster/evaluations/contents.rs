//! What the objects say.

use super::*;
use crate::{daemon_sets::*, kinds::explain};

under_both_roles!(
    kubectl_says_why_a_node_is_held_to_someone_who_may_read_nothing_else,
    a_deferred_an_exempt_and_a_bypassed_node_say_so,
    every_kind_of_requirement_and_each_checks_result_is_shown,
);

fn kubectl_says_why_a_node_is_held_to_someone_who_may_read_nothing_else(cluster: &Cluster, _: Roles) {
    cluster.kubectl("create clusterrole only --verb=get,list --resource=nodereadinessevaluations").ok();
    let [only, viewer] = ["only", "nrr-nodereadinessrule-viewer-role"].map(|role| cluster.token_with(&[role]));
    let (_controller, uid) = (start(cluster), cluster.add_rule("r", json!({})));
    cluster.add_rule("dry", json!({"dryRun": true, "taint": {"key": "readiness.k8s.io/dry"}}));
    let added = cluster.add_node(node("n", "False"));
    cluster.add_node(node("other", "False").in_pool("b"));

    let held = wait_summary(cluster, "n", HELD);
    let expected = json!({
        "ruleName": "r", "ruleUID": uid, "taintKey": KEY, "taintEffect": "NoSchedule", "conditionPolicy": "allOf",
        "ruleStatus": "Unsatisfied", "taintStatus": "Present", "reason": "ConditionsNotSatisfied",
        "readinessConditions": [{"type": "Up", "currentStatus": "False", "requiredStatus": "True", "defaultStatus": "Unknown"}],
    });
    assert_eq!(held["status"]["rules"], json!([entry(&held, "r").clone().with(expected)]));
    assert_eq!(held["status"]["conditions"].each("reason"), ["TaintsActive", "EvaluationSuccessful"]);
    assert_eq!(held["metadata"]["ownerReferences"].each("uid"), [added.uid()]);
    assert!(entry(&held, "r")["taintAddedAt"].is_string());
    assert!(wait_summary(cluster, "other", FREE)["status"]["rules"].is_null());

    let explained: Value = serde_json::from_str(&cluster.plugin("explain n -o json", "").ok()).unwrap();
    let next = explained["rules"][0]["next"].text();
    assert_eq!(next, "Fix what Up reports. The taint goes when every requirement is met.");
    assert_has(&cluster.kubectl(&format!("describe nre n --token={only}")).ok(), &["does not meet Up (False).", next]);
    for token in [&only, &viewer] {
        let table = cluster.kubectl(&format!("get nre --token={token}")).ok();
        assert_has(&table, &["NAME NODE STATE AGE WHY n n NotAvailable", HELD, "other other Available"]);
    }

    cluster.set("n", "Up", "True");
    let released = wait_summary(cluster, "n", FREE);
    let (before, after) = (entry(&held, "r"), entry(&released, "r"));
    assert_eq!([&released["status"]["state"], &after["reason"]], ["Available", "NodeReady"]);
    assert!(after["taintRemovedAt"].is_string() && after["taintObservedAt"].is_null());
    assert_eq!(after["firstEvaluatedAt"], before["firstEvaluatedAt"]);
    cluster.delete_rule("r");
    wait_until("the entry to go", || object(cluster, "n")["status"]["rules"].is_null());
}

fn a_deferred_an_exempt_and_a_bypassed_node_say_so(cluster: &Cluster, _: Roles) {
    let _controller = start(cluster);
    cluster.add_rule("r", in_service(json!({"disruptionBudget": 1})));
    cluster.add_node(node("first", "False"));
    wait_summary(cluster, "first", HELD);
    cluster.add_node(node("n", "False"));
    let says = |short: &str, long: &str| {
        let found = wait_summary(cluster, "n", &format!("{FREE} It does not meet r ({short})."));
        assert_has(entry(&found, "r")["message"].text(), &[long]);
    };
    says("deferred", "The taint is deferred. The node is tainted when there is room in disruptionBudget.");
    cluster.annotate("n", EXEMPT, Some("r"));
    says("exempt", "The node is exempt.");
    cluster.plugin("bypass r --for 1h", "").ok();
    says("bypassed", "The rule is bypassed.");
}

fn every_kind_of_requirement_and_each_checks_result_is_shown(cluster: &Cluster, roles: Roles) {
    cluster.allow_checks();
    if roles == Roles::Upstreams {
        cluster.use_upstreams_roles();
        install_crd_of(cluster, roles);
    }
    let (_scheduler, _controller) = (cluster.scheduler(), start(cluster));
    cluster.api.create(DAEMON_SETS, &daemon_set(json!([{"operator": "Exists"}])));
    let met = (0..32).map(|n| json!({"type": format!("C{n}"), "requiredStatus": "Unknown"}));
    let selector = json!({"matchLabels": {"app": "agent"}});
    let everything = json!({
        "conditions": Value::from_iter(met),
        "daemonSets": [{"namespace": "default", "name": "agent"}],
        "daemonSetSelectors": [{"name": "agents", "namespace": "default", "selector": selector, "minimum": 1}],
        "pods": [{"name": "mirror", "namespace": "default", "selector": selector}],
        "resources": [{"name": "nvidia.com/gpu", "atLeast": 8}],
        "devices": [{"driver": "gpu.example.com"}],
        "csiDrivers": [{"name": "csi.example.com"}],
        "labels": [{"key": "zone", "operator": "Exists"}],
    });
    cluster.add_rule("all", everything);
    let checks = json!([check("first"), check("second").with(json!({"attempts": 1}))]);
    let on_own_pool = json!({"checks": checks, "nodeSelector": on_pool("b"), "taint": {"key": "readiness.k8s.io/b"}});
    cluster.add_rule("tested", on_own_pool);
    cluster.add_node(node("n", "True"));
    cluster.add_node(node("gpu", "True").in_pool("b"));

    let listed = || entry(&object(cluster, "n"), "all")["readinessConditions"].each("type");
    wait_eq(|| listed().len(), 32);
    let unmet = "daemonset/default/agent daemonsets/agents pods/mirror resource/nvidia.com/gpu devices/gpu.example.com \
                 csi/csi.example.com label/zone C0";
    assert_has(&listed()[..8].join(" "), &unmet.split(' ').collect::<Vec<_>>());
    let details = "The node has 0, and needs at least 8.";
    assert_has(entry(&object(cluster, "n"), "all")["message"].text(), &[details]);
    assert_has(&explain(cluster, "n"), &[details]);
    if roles == Roles::Ours {
        let command = "`kubectl get resourceslices --field-selector spec.nodeName=n`.";
        let message = || entry(&object(cluster, "n"), "all")["message"].text().to_owned();
        wait_until("the command", || minor_version() < 34 || message().contains(command));
    }

    cluster.set_pod_status(&cluster.next_check_pod("gpu"), exited(0, "all fast"));
    cluster.set_pod_status(&cluster.next_check_pod("gpu"), exited(3, "GPU 2\u{1b}[31m\nis slow"));
    let failed = wait_summary(cluster, "gpu", "Held by tested for check/second (failed).");
    let tested = entry(&failed, "tested");
    assert_eq!(tested["readinessConditions"].each("type"), ["check/second", "check/first", "Up"]);
    assert_eq!(tested["readinessConditions"].each("currentStatus"), ["False", "True", "True"]);
    let words =
        ["has passed check/first: all fast.", "has failed check/second", "exit code 3", "is slow", "Read the log"];
    assert_has(tested["message"].text(), &words);
    assert!(!tested["message"].text().contains(char::is_control));
}
