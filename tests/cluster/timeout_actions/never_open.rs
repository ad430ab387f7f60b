//! Only a node that is proven never to have been open is deleted. In each test a node `zz` that has the proof goes last.

use super::*;

fn add_new(lab: &Lab, name: &str) {
    lab.add_node(of_karpenter(node(name, "False").tainted(&[KEY])));
    lab.wait_event(name, "TaintAdopted");
}

/// The node is young, so the rule holds it again as if it were joining.
fn add_served(lab: &Lab, name: &str) {
    add_new(lab, name);
    lab.set(name, "Up", "True");
    lab.wait_event(name, "TaintRemoved");
    lab.set(name, "Up", "False");
    lab.wait_event(name, "TaintAdded");
}

#[track_caller]
fn assert_only_zz_goes(lab: &Lab, spared: &[&str]) {
    wait_eq(|| condemned(lab), ["zz"]);
    for name in spared {
        lab.wait_event(name, "HoldTimedOut");
        assert_has(&explain(lab, name), &["not replaced, because it has been in service, or may have been"]);
    }
}

#[test]
fn the_proof_and_the_lack_of_it_come_through_a_rename_a_new_action_and_a_restart() {
    let lab = lab();
    let mut controller = lab.controller();
    lab.add_rule("old", json!({}));
    add_served(&lab, "served");
    add_new(&lab, "zz");
    controller.kill();
    let _controller = lab.controller();
    lab.add_rule("new", json!({}));
    lab.wait_status("new", json!({"summary": {"held": 2}}));
    lab.delete_rule("old");
    lab.wait_until_gone("old");
    lab.edit_rule("new", on_timeout("Replace"));
    assert_only_zz_goes(&lab, &["served"]);
}

#[test]
fn a_rule_that_is_deleted_and_made_anew_takes_no_young_node_for_new() {
    let lab = lab();
    let mut controller = lab.controller();
    lab.add_rule("r", json!({}));
    add_served(&lab, "served");
    lab.delete_rule("r");
    lab.wait_until_gone("r");
    controller.kill();
    wait_until_older(&lab.node("served"), 1);
    lab.add_rule("r", on_timeout("Replace"));
    let _controller = lab.controller();
    lab.add_node(of_karpenter(node("zz", "False")));
    assert_only_zz_goes(&lab, &["served"]);
}

#[test]
fn a_soft_taint_a_taint_that_was_gone_and_the_hold_of_an_earlier_release_prove_nothing() {
    let lab = lab();
    let mut controller = lab.controller();
    let soft = json!({"taint": {"effect": "PreferNoSchedule"}, "nodeSelector": on_pool("soft")});
    lab.add_rule("soft", on_timeout("Replace").with(soft));
    lab.add_node(of_karpenter(node("soft", "False").in_pool("soft")));
    let uid = lab.add_rule("r", json!({}));
    ["lifted", "earlier", "zz"].iter().for_each(|name| add_new(&lab, name));

    // A suspended rule does not put its taint back, and yet it must not forget that the taint was gone.
    lab.edit_rule("r", json!({"suspend": true}));
    lab.wait_ready("r", "True", "Suspended");
    lab.patch_node("lifted", json!({"spec": {"taints": null}}));
    lab.patch_node("lifted", json!({}).tainted(&[KEY]));
    wait_until("the proof to go", || lab.node("lifted").record(&uid).unwrap()["neverOpen"].is_null());
    controller.kill();
    let without_proof = lab.node("earlier").record(&uid).unwrap().with(json!({"neverOpen": null}));
    lab.annotate("earlier", &format!("{RECORD}{uid}"), Some(&without_proof.to_string()));
    let _controller = lab.controller();
    lab.edit_rule("r", on_timeout("Replace").with(json!({"suspend": false})));
    assert_only_zz_goes(&lab, &["soft", "lifted", "earlier"]);
}
