//! `removeOnly`: rules for a taint that something else puts on nodes.

use crate::{
    kinds::{explain, plan},
    support::*,
};

const VENDORS: &str = "ebs.csi.aws.com/agent-not-ready";
const CILIUMS: &str = "ignore-taint.cluster-autoscaler.kubernetes.io/cilium-agent-not-ready";

fn lifting(key: &str) -> Value {
    json!({"removeOnly": true, "taint": {"key": key}})
}

fn allowing(cluster: &Cluster) -> Controller {
    cluster.controller_at(&cluster.api.url, &[&format!("--extra-taint-keys=unprefixed, {VENDORS}")])
}

fn wait_held(cluster: &Cluster, node: &str, rule_uid: &str) -> Value {
    wait_for("the record", || cluster.node(node).record(rule_uid))
}

#[test]
fn a_vendors_taint_is_adopted_and_lifted_and_never_added_or_put_back() {
    let cluster = Cluster::new();
    let (controller, history) = (allowing(&cluster), History::start(&cluster.api));
    let uid = cluster.add_rule("r", lifting(VENDORS).with(json!({"disruptionBudget": 0, "holdAfter": "1h"})));
    cluster.add_rule("once", lifting("unprefixed").with(json!({"enforcementMode": "bootstrap-only"})));
    crate::join_gate::enable(&cluster);
    assert_eq!(cluster.add_node(node("bare", "False")).annotated(RECORD).len(), 0);
    cluster.add_node(node("passes", "False").tainted(&[VENDORS, "unprefixed", "example.com/other"]));
    cluster.add_node(node("raced", "False").tainted(&[VENDORS]));
    let record = wait_held(&cluster, "passes", &uid);
    assert_eq!((&record["began"], &record["removeOnly"]), (&json!("adopted"), &json!(true)));
    cluster.wait_status("r", json!({"summary": {"matched": 3, "held": 2, "deferred": 0}}));
    assert_has(&explain(&cluster, "bare"), &["No rule holds bare", "never adds it"]);
    assert_has(&explain(&cluster, "raced"), &["raced is held by 1 rule: r", VENDORS]);

    cluster.set("passes", "Up", "True");
    wait_eq(|| cluster.node("passes").taint_keys().join(" "), "example.com/other");
    cluster.set("passes", "Up", "False");
    cluster.untaint("raced", VENDORS);
    cluster.wait_status("r", json!({"summary": {"held": 0}}));
    controller.wait_until_done();
    assert!(cluster.api.list(NODES).iter().all(|node| node.annotated(RECORD).is_empty() && !node.has_taint(VENDORS)));
    assert!(history.states().iter().all(|state| state.name() != "bare" || state.taint_keys().is_empty()));
    assert_eq!(cluster.reasons("raced"), ["TaintAdopted"]);
    controller.wait_metric(r#"hold_duration_seconds_count{began="adopted",outcome="already-lifted""#, 1);

    // A vendor may taint a node in service again, as when its agent restarts.
    cluster.patch_node("raced", json!({}).tainted(&[VENDORS]));
    wait_held(&cluster, "raced", &uid);
}

#[test]
fn deleting_the_rule_leaving_its_selector_and_cleanup_leave_the_taint_whatever_its_prefix() {
    for key in [VENDORS, CILIUMS] {
        let cluster = Cluster::new();
        let mut controller = allowing(&cluster);
        cluster.add_node(node("n", "False").tainted(&[key]));
        let hold = || drop(wait_held(&cluster, "n", &cluster.add_rule("r", lifting(key))));
        let wait_until_let_go = || {
            wait_eq(|| cluster.node("n").annotated(RECORD).len(), 0);
            assert_eq!(cluster.node("n").taint_keys(), [key]);
        };
        hold();
        cluster.move_to_pool("n", "b");
        wait_until_let_go();
        assert_has(&cluster.kubectl("readiness explain n --exit-code").ok(), &["No rule holds n"]);
        cluster.move_to_pool("n", "a");
        wait_held(&cluster, "n", cluster.rule("r").uid());
        cluster.delete_rule("r");
        cluster.wait_until_gone("r");
        wait_until_let_go();

        hold();
        controller.kill();
        cluster.strip_and_delete("r");
        assert_has(&explain(&cluster, "n"), &["The taint is not ours, and stays"]);
        controller = allowing(&cluster);
        wait_until_let_go();

        hold();
        controller.kill();
        cluster.kubectl("readiness cleanup --yes").ok();
        wait_until_let_go();
    }
}

#[test]
fn an_exemption_a_bypass_and_a_timeout_that_releases_lift_the_taint() {
    let cluster = Cluster::new();
    let _controller = allowing(&cluster);
    let uid = cluster.add_rule("r", lifting(VENDORS).with(json!({"enforcementMode": "bootstrap-only"})));
    let hold = |name| {
        cluster.add_node(node(name, "False").tainted(&[VENDORS]));
        wait_held(&cluster, name, &uid);
    };
    ["bypassed", "exempt"].into_iter().for_each(hold);
    cluster.annotate("exempt", EXEMPT, Some("r"));
    wait_eq(|| cluster.tainted_with(VENDORS), ["bypassed"]);
    cluster.kubectl("readiness bypass r --for 1h").ok();
    wait_eq(|| cluster.tainted_with(VENDORS), [""; 0]);
    cluster.kubectl("readiness bypass r --end").ok();
    hold("late");
    cluster.edit_rule("r", json!({"holdTimeout": "1s", "timeoutAction": "Release"}));
    wait_eq(|| cluster.tainted_with(VENDORS), [""; 0]);
}

#[test]
fn a_key_that_the_flag_does_not_list_is_left_alone_and_the_rule_gives_the_remedy() {
    let cluster = Cluster::new();
    let mut controller = cluster.controller();
    let before =
        [("fails", "False"), ("passes", "True")].map(|(name, up)| cluster.add_node(node(name, up).tainted(&[VENDORS])));
    let planned = || plan(&cluster, &[rule("r", lifting(VENDORS))]);
    assert_has(&planned(), &["does nothing unless the controller has", "--extra-taint-keys"]);
    let uid = cluster.add_rule("r", lifting(VENDORS));
    let remedy = [VENDORS, "--extra-taint-keys", "controller.extraTaintKeys"];
    assert_has(&cluster.wait_ready("r", "False", "TaintKeyNotAllowed"), &remedy);
    assert_has(cluster.wait_event("r", "TaintKeyNotAllowed")["note"].text(), &remedy);
    assert_has(&explain(&cluster, "passes"), &[&remedy[..], &["Rule r judges no node"]].concat());
    assert_has(&planned(), &["No node's taints would change", remedy[2]]);
    cluster.kubectl("readiness bypass r --for 1h").ok();
    controller.wait_until_done();
    assert_eq!(before.each_ref().map(|node| cluster.node(node.name())), before);
    cluster.kubectl("readiness bypass r --end").ok();

    controller.kill();
    controller = allowing(&cluster);
    wait_held(&cluster, "fails", &uid);
    wait_eq(|| cluster.tainted_with(VENDORS), ["fails"]);
    cluster.wait_ready("r", "True", "Enforcing");
    assert!(!planned().contains("--extra-taint-keys"));

    controller.kill();
    let _controller = cluster.controller();
    cluster.wait_ready("r", "False", "TaintKeyNotAllowed");
    cluster.set("fails", "Up", "True");
    cluster.delete_rule("r");
    cluster.wait_until_gone("r");
    assert_eq!((cluster.node("fails").taint_keys(), cluster.node("fails").annotated(RECORD)), (vec![VENDORS], vec![]));
}

#[test]
fn the_flag_refuses_the_keys_of_kubernetes_karpenter_and_cluster_api() {
    let refused = [
        "kubernetes.io/a",
        "node.kubernetes.io/unschedulable",
        "karpenter.sh/disrupted",
        "compatibility.karpenter.sh/a",
        "node.cluster.x-k8s.io/uninitialized",
        "a b",
        CILIUMS,
    ];
    let start = |keys: &str| run(isolated(controller_program()).args(["--extra-taint-keys", keys, "crd"]), b"");
    for key in refused {
        assert_has(&start(&format!("{VENDORS},{key}")).failure(), &["--extra-taint-keys", key]);
    }
    for keys in ["", "notkubernetes.io/a,kubernetes.io.example.com/a,x-k8s.io/a"] {
        start(keys).ok();
    }
}

#[test]
fn nothing_that_a_node_writes_on_itself_lifts_a_key_that_no_live_rule_names() {
    let cluster = Cluster::new();
    let controller = allowing(&cluster);
    let forger = |name: &str, rule_uid: &str, key: &str| {
        let record = json!({"rule": "r", "key": key, "effect": "NoSchedule", "began": "in-service"}).to_string();
        let annotations =
            json!({format!("{RECORD}{rule_uid}"): record, format!("{MARKER}{rule_uid}"): "{}", EXEMPT: "*"});
        cluster.add_node(node(name, "True").tainted(&[key]).with(json!({"metadata": {"annotations": annotations}})));
    };
    let gone = "00000000-0000-0000-0000-000000000000";
    forger("no-rule", gone, VENDORS);
    forger("cordoned", gone, "node.kubernetes.io/unschedulable");
    forger("other-rule", &cluster.add_rule("other", json!({})), VENDORS);
    controller.wait_until_done();
    for (name, idle) in [("suspended", json!({"suspend": true})), ("dry", json!({"dryRun": true}))] {
        forger(name, &cluster.add_rule(name, lifting(VENDORS).with(idle)), VENDORS);
    }
    let elsewhere = lifting(VENDORS).with(json!({"nodeSelector": on_pool("b")}));
    forger("unselected", &cluster.add_rule("elsewhere", elsewhere), VENDORS);
    forger("unlisted", &cluster.add_rule("unlisted", lifting("example.com/unlisted")), "example.com/unlisted");
    controller.wait_until_done();
    assert!(!explain(&cluster, "suspended").contains("To force the node into service"));
    ["other", "suspended", "dry", "elsewhere", "unlisted"].iter().for_each(|name| cluster.delete_rule(name));
    wait_eq(|| cluster.api.list(RULES).len(), 0);
    let nodes = cluster.api.list(NODES);
    assert!(nodes.len() == 7 && nodes.iter().all(|node| node.taint_keys().len() == 1), "{nodes:?}");
}

#[test]
fn a_taint_with_the_rules_key_and_another_effect_is_named_wherever_someone_looks() {
    let cluster = Cluster::new();
    let _controller = allowing(&cluster);
    cluster.add_node(node("n", "True").with(json!({"spec": {"taints": [{"key": VENDORS, "effect": "NoExecute"}]}})));
    let (wrong, words) = (
        lifting(VENDORS).with(json!({"enforcementMode": "bootstrap-only"})),
        format!("leaves the taint {VENDORS}:NoExecute"),
    );
    assert_has(&plan(&cluster, &[rule("r", wrong.clone())]), &[&words]);
    cluster.add_rule("r", wrong);
    assert_has(&cluster.wait_ready("r", "False", "TaintEffectDiffers"), &[&words]);
    assert_has(&cluster.plugin("status", "").ok(), &["1 node tainted on no rule's account", &words]);
    let explained = cluster.plugin("explain n --exit-code", "");
    assert_has(&explained.stdout, &[&format!("It carries {VENDORS}:NoExecute"), &words]);
    assert!(explained.code == 3 && !explained.stdout.contains("passed for good"), "{}", explained.stdout);

    // A vendor may use one key with both effects.
    cluster
        .add_node(node("fails", "False").with(json!({"spec": {"taints": [{"key": VENDORS, "effect": "NoExecute"}]}})));
    cluster.add_rule("right", lifting(VENDORS).with(json!({"taint": {"effect": "NoExecute"}})));
    wait_eq(|| cluster.tainted_with(VENDORS), ["fails"]);
    cluster.wait_ready("r", "True", "Enforcing");
}

#[test]
fn dry_run_and_plan_count_only_removals() {
    let cluster = Cluster::new();
    let _controller = allowing(&cluster);
    cluster.add_node(node("bare", "False"));
    [("fails", "False"), ("passes", "True")]
        .iter()
        .for_each(|(name, up)| drop(cluster.add_node(node(name, up).tainted(&[VENDORS]))));
    let evicting = lifting(VENDORS).with(json!({"taint": {"effect": "NoExecute"}}));
    assert!(!plan(&cluster, &[rule("r", evicting)]).contains("evict"));
    let planned = plan(&cluster, &[rule("r", lifting(VENDORS))]);
    assert_has(&planned, &["0 nodes would get a taint, and 1 would lose one", "Adopt: 1 node: fails"]);
    cluster.add_rule("r", lifting(VENDORS).with(json!({"dryRun": true})));
    cluster.wait_status("r", json!({"dryRunResults": {"affectedNodes": 3, "taintsToAdd": 0, "taintsToRemove": 1}}));
}
