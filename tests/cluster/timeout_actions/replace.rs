use k8s_openapi::jiff::{SignedDuration, Timestamp};

use super::*;

fn deletes_node(call: &Call) -> bool {
    call.method == "DELETE" && call.path.starts_with(NODES)
}

#[test]
fn a_node_that_fails_its_check_is_replaced_and_the_waiting_pod_lands_on_the_next() {
    let lab = lab();
    let (controller, karpenter) = (lab.controller(), Karpenter::start(&lab.api));
    lab.add_rule("r", without_conditions(checking(json!({"attempts": 1})).with(json!({"timeoutAction": "Replace"}))));
    let stored = lab.add_node(of_karpenter(node("n", "").tainted(&[KEY])));
    let spec = json!({"containers": [{"name": "c", "image": "i"}]});
    lab.api.create(PODS, &json!({"metadata": {"name": "work"}, "spec": spec}));
    lab.api.create(PODS, &pod_of(&lab.api.create(DAEMON_SETS, &daemon_set(json!([]))), "n"));
    let owner = json!({"apiVersion": "v1", "kind": "Node", "name": "n", "uid": stored.uid(), "controller": true});
    let mirror =
        json!({"name": "static", "annotations": {"kubernetes.io/config.mirror": "x"}, "ownerReferences": [owner]});
    lab.api.create(PODS, &json!({"metadata": mirror, "spec": spec.with(json!({"nodeName": "n"}))}));

    let failed = lab.run_check("n", 1);
    wait_eq(|| karpenter.replaced(), ["n"]);
    lab.wait_until_deleted(&failed);
    assert_has(lab.wait_event("r", "NodeReplaced")["note"].text(), &["has deleted n", "check/burn-in (failed)"]);
    controller.wait_metric("replacements_total", 1);
    assert_eq!(lab.status("r")["replacements"]["lastNodeUID"], stored.uid());
    lab.run_check("nx", 0);
    wait_eq(|| lab.api.get(&format!("{PODS}/work"))["spec"]["nodeName"].clone(), "nx");
    wait_until("the count to end", || lab.status("r")["replacements"].is_null());
}

#[test]
fn each_safeguard_spares_a_node_and_explain_says_which() {
    let lab = lab();
    let controller = lab.controller();
    lab.add_rule("r", json!({"holdTimeout": "1h", "timeoutAction": "Replace"}));
    let protected = "karpenter.sh/do-not-disrupt";
    lab.add_node(node("unmanaged", "False"));
    lab.add_node(of_karpenter(node("passed", "True")));
    for name in ["protected", "exempted", "untainted", "occupied"] {
        lab.add_node(of_karpenter(node(name, "False")));
    }
    let spec = json!({"nodeName": "occupied", "containers": [{"name": "c", "image": "i"}]});
    lab.api.create(PODS, &json!({"metadata": {"name": "work"}, "spec": spec}));
    controller.wait_until_done();
    lab.annotate("protected", protected, Some("true"));
    lab.annotate("exempted", EXEMPT, Some("r"));
    lab.untaint("untainted", KEY);
    controller.wait_until_done();
    lab.annotate("exempted", EXEMPT, None);
    lab.set("passed", "Up", "False");
    wait_eq(|| lab.tainted().len(), 6);

    lab.edit_rule("r", json!({"holdTimeout": "1s"}));
    lab.add_node(of_karpenter(node("zz", "False")));
    wait_eq(|| condemned(&lab), ["zz"]);
    let served = "it has been in service";
    for (name, why) in [
        ("unmanaged", "it lacks the finalizer karpenter.sh/termination"),
        ("protected", "it has the annotation karpenter.sh/do-not-disrupt"),
        ("occupied", "the pod default/work is on it"),
        ("passed", served),
        ("exempted", served),
        ("untainted", served),
    ] {
        lab.wait_event(name, "HoldTimedOut");
        assert_has(&explain(&lab, name), &[&format!("The node is not replaced, because {why}")]);
    }
    assert_eq!(condemned(&lab), ["zz"]);
    lab.annotate("protected", protected, None);
    lab.api.delete(&format!("{PODS}/work?gracePeriodSeconds=0")).ok();
    wait_eq(|| condemned(&lab), ["occupied", "protected", "zz"]);
}

#[test]
fn the_count_is_stored_first_and_a_node_that_changes_before_the_delete_lands_is_judged_again() {
    let lab = lab();
    let (proxy, api) = (Proxy::to(&lab), lab.api.clone());
    let controller = lab.controller_at(&proxy.url, &[]);
    let (counts, seen) = std::sync::mpsc::channel();
    proxy.judge(move |call| {
        if deletes_node(call) {
            let count = api.get(&rule_path("r"))["status"]["replacements"]["count"].clone();
            api.patch(&call.path, &json!({"metadata": {"labels": {"touched": "once"}}}));
            if call.path.ends_with("recovers") {
                api.report("recovers", condition("Up", "True")).ok();
            }
            counts.send(count).unwrap();
        }
        Fault::None
    });
    lab.add_rule("r", on_timeout("Replace"));
    lab.add_node(of_karpenter(node("fails", "False")));
    wait_eq(|| condemned(&lab), ["fails"]);
    assert_eq!(Vec::from_iter(seen.try_iter()), [1, 1], "the second try is not counted");
    lab.add_node(of_karpenter(node("recovers", "False")));
    wait_eq(|| proxy.calls(deletes_node).len(), 3);
    lab.wait_tainted(&["fails"]);
    controller.wait_until_done();
    assert_eq!(condemned(&lab), ["fails"]);
    wait_eq(|| lab.status("r")["history"].each("node"), ["fails"]);
}

#[test]
fn no_node_is_deleted_while_the_crd_drops_the_count() {
    let lab = lab();
    let mut crd = objects_in("crds/nodereadinessrules.yaml").remove(0);
    let status = &mut crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["status"]["properties"];
    status.as_object_mut().unwrap().remove("replacements");
    lab.install_crd(&lab.scratch.write("crd.json", crd.to_string()));
    let _controller = lab.controller();
    lab.add_rule("r", on_timeout("Replace"));
    lab.add_node(of_karpenter(node("n", "False")));
    assert_has(lab.wait_event("r", "ReplaceError")["note"].text(), &["n is not replaced", "status.replacements"]);
    assert!(condemned(&lab).is_empty());
}

#[test]
fn after_three_replacements_there_is_one_an_hour_through_a_restart_until_a_new_node_passes() {
    let lab = lab();
    let (mut controller, karpenter) = (lab.controller(), Karpenter::start(&lab.api));
    wait_until_older(&lab.add_node(node("old", "True")), 1);
    lab.add_rule("r", on_timeout("Replace"));
    lab.add_node(of_karpenter(node("n", "False")));
    assert_has(
        &lab.wait_ready("r", "False", "ReplacementsPaused"),
        &["3 nodes have been replaced", "one node an hour"],
    );
    lab.wait_event("r", "ReplacementsPaused");
    wait_eq(|| karpenter.replaced(), ["n", "nx", "nxx"]);

    controller.kill();
    let controller = lab.controller();
    controller.wait_metric("replacements_paused", 1);
    for up in ["False", "True"] {
        lab.set("old", "Up", up);
        lab.wait_status(
            "r",
            json!({"summary": {"passing": u8::from(up == "True"), "timedOut": if up == "True" { 1 } else { 2 }}}),
        );
    }
    assert_has(&explain(&lab, "nxxx"), &["not replaced, because replacements are paused until"]);
    assert_eq!(karpenter.replaced().len(), 3);

    let long_ago = (Timestamp::now() - SignedDuration::from_secs(3602)).strftime("%Y-%m-%dT%H:%M:%SZ").to_string();
    let mut counts = lab.status("r")["replacements"].take();
    (counts["lastTime"], counts["kinds"][0]["lastTime"]) = (json!(long_ago), json!(long_ago));
    lab.api.patch(&format!("{}/status", rule_path("r")), &json!({"status": {"replacements": counts}}));
    lab.wait_event("nxxxx", "HoldTimedOut");
    lab.wait_status("r", json!({"replacements": {"count": 4}, "summary": {"timedOut": 1}}));
    assert_eq!(karpenter.replaced().len(), 4);

    lab.set("nxxxx", "Up", "True");
    lab.wait_ready("r", "True", "Enforcing");
    controller.wait_metric("replacements_paused", 0);
    lab.add_node(of_karpenter(node("m", "False")));
    wait_until("a replacement", || karpenter.replaced().contains(&"m".to_owned()));
}
