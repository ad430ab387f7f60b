//! The answers of `kubectl readiness`.

mod leases;
mod listing;
mod nodes;
mod plan_agents;
mod pods;
mod room;
mod startup;
mod tolerations;
mod wait;

use crate::support::*;

/// Runs the plugin through kubectl, with only the shipped viewer role.
pub fn viewer(cluster: &Cluster) -> impl Fn(&str) -> Output {
    let kubeconfig = cluster.kubeconfig_for(&cluster.api.url, &viewer_token(cluster));
    move |arguments| cluster.kubectl(&format!("readiness {arguments} --kubeconfig {kubeconfig} --context local"))
}

pub fn viewer_token(cluster: &Cluster) -> String {
    let token = cluster.token_with(&["nrr-nodereadinessrule-viewer-role"]);
    wait_until("the binding", || Api::new(&cluster.api.url, None, Some(&token)).fetch(RULES).is_ok());
    token
}

pub fn parsed(output: Output) -> Value {
    serde_json::from_str(&output.ok()).unwrap()
}

/// A DaemonSet in the namespace `default`, with these changes to the spec of its pods.
fn agent(name: &str, pod: Value) -> Value {
    let labels = json!({"app": name});
    let spec = json!({"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}});
    let own = json!({"apiVersion": "apps/v1", "kind": "DaemonSet", "metadata": {"name": name, "labels": labels}, "spec": spec});
    crate::daemon_sets::daemon_set(Value::Null).with(own)
}

/// The changes to a pod's spec that tolerate these keys.
fn tolerating(keys: &[&str]) -> Value {
    json!({"tolerations": Value::from_iter(keys.iter().map(|key| json!({"key": key, "operator": "Exists"})))})
}

/// The changes for a rule that waits for one DaemonSet, and has a taint of its own.
fn awaiting(daemon_set: &str, key: &str) -> Value {
    json!({"conditions": null, "daemonSets": [{"namespace": "default", "name": daemon_set}], "taint": {"key": key}})
}

#[track_caller]
fn assert_tidy(text: &str) {
    assert!(text.lines().all(|line| line.chars().count() <= 100 && !line.contains(char::is_control)), "{text}");
}

#[test]
fn explain_puts_the_blocker_first_while_the_controller_is_down() {
    let cluster = Cluster::new();
    let readiness = viewer(&cluster);
    cluster.add_rule("a-elsewhere", json!({"nodeSelector": on_pool("b"), "taint": {"key": "readiness.k8s.io/a"}}));
    cluster.add_rule("b-met", json!({"conditions": wanting(&["Ready"]), "taint": {"key": "readiness.k8s.io/b"}}));
    cluster.add_rule("cni", json!({"conditions": wanting(&["Ready", "Up"])}));
    cluster.add_node(node("n", "False").tainted(&["readiness.k8s.io/stray"]));
    let words = json!({"reason": "NoPeers", "message": format!("BGP is down\x1b[2J\r\n{}", "and more ".repeat(30))});
    cluster
        .report("n", condition("Up", "False").with(words).with(json!({"lastTransitionTime": "2020-01-01T00:00:00Z"})));
    assert_has(&readiness("explain n").ok(), &["No rule holds n", "The controller adds the taint now"]);
    cluster.controller().wait_until_done();

    let text = readiness("explain node/n").ok();
    assert_tidy(&text);
    let in_order = [
        "n is held by 1 rule: cni.",
        "Rule cni has held it for",
        "Unmet:  Up: wanted True, found False for 2",
        "NoPeers: BGP is down[2J and more",
        "Met:    Ready",
        "Next:   Fix what Up reports.",
        "Rule b-met selects it and does not hold it",
        "Rule a-elsewhere does not select it",
        "the node does not match pool=b",
    ];
    assert!(
        in_order.map(|words| text.find(words).unwrap_or_else(|| panic!("{words} is not in:\n{text}"))).is_sorted(),
        "{text}"
    );
    assert_has(&text, &["kubectl taint node n readiness.k8s.io/stray:NoSchedule-"]);
    assert_eq!(readiness("explain n --exit-code").code, 3);

    let answer = parsed(readiness("explain n -o json"));
    let requirement = &answer["rules"][0]["requirements"][0];
    assert_eq!(
        [&requirement["name"], &requirement["wanted"], &requirement["found"], &requirement["reason"]],
        ["Up", "True", "False", "NoPeers"]
    );
    assert_eq!(
        serde_saphyr::from_str::<Value>(&readiness("explain n -o yaml").ok()).unwrap()["rules"][0]["name"],
        "cni"
    );

    cluster.kubectl(answer["exemptionCommand"].text().strip_prefix("kubectl").unwrap()).ok();
    assert_has(&readiness("explain n").ok(), &["removes the taint now, because the node is exempt"]);
    cluster.edit_rule("cni", json!({"dryRun": true, "conditions": wanting(&["Absent"])}));
    assert_has(&readiness("explain n").ok(), &["found not reported, which counts as Unknown", "Set dryRun to false"]);
    cluster.strip_and_delete("cni");
    assert_has(&readiness("explain n").ok(), &["The rule is gone"]);
}

#[test]
fn status_counts_names_blockers_and_lists_held_nodes() {
    let cluster = Cluster::new();
    let readiness = viewer(&cluster);
    assert_eq!(readiness("status --exit-code").ok(), "There are no rules.\n");
    cluster.add_rule("a-quiet", json!({"nodeSelector": on_pool("none"), "taint": {"key": "readiness.k8s.io/a"}}));
    cluster.add_rule("cni", json!({}));
    cluster.add_nodes(30, "False");
    let cloud_name = "gke-production-eu-default-pool-1a2b3c4d-x7k2p";
    cluster.add_node(node(cloud_name, ""));
    cluster.add_node(node("free", "True"));
    cluster.add_node(node("stranger", "").in_pool("b").tainted(&[KEY]));
    cluster.controller().wait_until_done();
    cluster.set("n0000", "Up", "True");

    let text = readiness("status").ok();
    assert_tidy(&text);
    assert!(
        text.starts_with(
            "31 nodes held, and 1 tainted on no rule's account, out of 33.\n\ncni holds 31 nodes, the longest for"
        ),
        "{text}"
    );
    let expected = [
        "29 waiting for Up (False) 1 waiting for Up (not reported) 1 yet to be written",
        "No rule owns readiness.k8s.io/gate:NoSchedule",
        "cni 32 31 1 0 0 Enforcing a-quiet 0",
    ];
    assert_has(&text, &expected);
    let named = readiness("status cni").ok();
    assert_tidy(&named);
    assert_has(&named, &["NODE HELD WAITING FOR", "n0029", "kubectl readiness explain"]);
    let row = named.lines().find(|line| line.starts_with(cloud_name)).unwrap();
    assert!(row.ends_with("Up (not reported)"), "{named}");
    let answer = parsed(readiness("status cni -o json"));
    assert_eq!((answer["rules"].items().len(), answer["rules"][0]["holds"].items().len()), (1, 31));
    assert_eq!(answer["unownedTaints"][0]["nodes"], json!(["stranger"]));
}

#[test]
fn errors_name_their_cause_and_help_has_examples() {
    let cluster = Cluster::bare();
    let fails = |arguments: &str, code, words| {
        let output = cluster.kubectl(&format!("readiness {arguments}"));
        assert_eq!((output.code, output.stdout.as_str()), (code, ""));
        assert_has(&output.stderr, &[words]);
    };
    fails("status", 1, "CRD is not installed");
    cluster.install_crd("crds");
    fails("explain ghost", 1, "there is no node named \"ghost\"");
    fails("status ghost", 1, "there is no rule named \"ghost\"");
    fails(
        &format!("status --kubeconfig {}", cluster.kubeconfig_for(&cluster.api.url, &cluster.token_with(&[]))),
        1,
        "cannot list resource",
    );
    fails("status --context ghost", 1, "ghost");
    fails("plan -f ghost.yaml", 1, "cannot read ghost.yaml");
    fails("explain pod/ghost -n shop", 1, "there is no pod named \"ghost\" in namespace \"shop\"");
    fails("startup ghost", 1, "there is no rule named \"ghost\"");
    fails("status ghost --watch", 1, "there is no rule named \"ghost\"");
    fails("tolerations ghost", 1, "there is no rule named \"ghost\"");
    fails("wait ghost", 1, "there is no rule named \"ghost\"");
    fails("wait -l a=b=c", 1, "found '='");
    fails("wait --min-nodes 0", 2, "--min-nodes");
    fails("wait --timeout 5", 2, "have a unit");
    fails("explain", 2, "<NODE>");
    fails("explain deployment/web", 2, "NODE or pod/NAME");
    fails("explain n -o name", 2, "only status takes -o name");
    fails("status --watch --exit-code", 2, "never ends");
    fails("status --request-timeout soon", 2, "have a unit");
    assert_has(&cluster.kubectl("readiness --help").ok(), &["Examples:", "Exit codes:"]);
    assert_has(&cluster.kubectl("readiness completion bash").ok(), &["complete -F", "--exit-code"]);
}

#[test]
fn a_taint_that_waits_for_a_label_is_never_called_a_leftover() {
    let cluster = Cluster::new();
    let readiness = viewer(&cluster);
    cluster.add_rule("gpu", json!({"nodeSelector": {"matchLabels": {"pool": "a", "gpu": "true"}}}));
    cluster.add_node(node("n", "").tainted(&[KEY]));
    for command in ["explain n", "status"] {
        let text = readiness(command).ok();
        assert_has(&text, &["Rule gpu has this taint, and selects a node only once it has the label gpu=true."]);
        assert!(!text.contains("kubectl taint") && !text.contains("nothing will lift"), "{text}");
    }
    let answer = parsed(readiness("explain n -o json"));
    assert_eq!(answer["rules"][0]["missingLabels"], json!(["gpu=true"]));
    assert_eq!(answer["unownedTaints"], json!([format!("{KEY}:NoSchedule")]));
}

#[test]
fn status_agrees_with_the_rule_about_what_only_the_controller_sees() {
    let cluster = Cluster::new();
    let (readiness, mut controller) = (viewer(&cluster), cluster.controller());
    cluster.add_rule("r", in_service(json!({"disruptionBudget": 1, "holdAfter": "1s"})));
    cluster.add_nodes(3, "False");
    cluster.wait_status("r", json!({"summary": {"held": 1, "deferred": 2}}));
    cluster.revoke("list", "csinodes");
    cluster.add_rule("storage", json!({"csiDrivers": [{"name": "a.example.com"}], "nodeSelector": on_pool("b")}));
    cluster.wait_ready("storage", "False", "CSINodeUnreadable");
    controller.terminate();

    assert_has(
        &readiness("status").ok(),
        &["r 3 1 2 0 0 DisruptionBudgetExhausted", "storage 0 0 0 0 0 CSINodeUnreadable"],
    );
    let deferred: Vec<_> =
        ["n0000", "n0001", "n0002"].into_iter().filter(|name| !cluster.node(name).has_taint(KEY)).collect();
    assert_eq!(readiness("status --deferred -o name").ok(), format!("node/{}\nnode/{}\n", deferred[0], deferred[1]));
    assert_has(&readiness(&format!("explain {}", deferred[1])).ok(), &["when there is room in disruptionBudget"]);
    // The status is now out of date, and the nodes count for more.
    deferred.iter().for_each(|name| drop(cluster.set(name, "Up", "True")));
    assert_has(&readiness("status").ok(), &["r 3 1 2 0 0 Enforcing"]);
}
