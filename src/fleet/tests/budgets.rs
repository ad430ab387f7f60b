//! Who gets a place in a budget, and when it is free again.

use super::rig::*;
use crate::{
    api::ConditionStatus,
    policy::{node::Condition, rule::Rule},
};

fn with_budget(budget: impl Into<serde_json::Value>) -> [Rule; 1] {
    [rule("r", json!({"disruptionBudget": budget.into()}))]
}

#[test]
fn places_go_in_name_order_and_are_free_only_once_the_release_has_landed() {
    let mut rig = Rig::leader(with_budget(2), ["d", "c", "b", "a"].map(failing));
    assert_eq!((rig.writing(), rig.counts("r").summary.deferred), (vec!["a", "b"], 2));
    rig.accept_all();
    rig.report("a", true);
    assert_eq!(rig.writing(), ["a"]);
    rig.accept("a");
    assert_eq!(rig.writing(), ["c"]);
}

#[test]
fn a_deleted_node_frees_its_place() {
    let mut rig = Rig::leader(with_budget(1), ["a", "b"].map(failing));
    rig.accept("a");
    rig.delete("a");
    assert_eq!(rig.writing(), ["b"]);
}

#[test]
fn a_node_that_recovers_before_its_write_passes_its_place_on() {
    let mut rig = Rig::leader(with_budget(1), ["a", "b"].map(healthy));
    rig.rules_are_slow = true;
    for (name, up) in [("a", false), ("b", false), ("a", true)] {
        rig.report(name, up);
    }
    rig.read_rules();
    assert_eq!(rig.writing(), ["b"]);
}

#[test]
fn a_smaller_budget_takes_back_the_places_that_are_not_being_written() {
    let mut rig = Rig::leader(with_budget(9), (0..9).map(|n| failing(&format!("n{n}"))));
    rig.set_rules(with_budget(5));
    rig.accept_all();
    assert_eq!(rig.tainted(), ["n0", "n1", "n2", "n3", "n4"]);
}

#[test]
fn a_percentage_follows_the_number_of_matched_nodes() {
    let mut rig = Rig::leader(with_budget("50%"), ["a", "b"].map(failing));
    rig.accept_all();
    assert_eq!(rig.tainted(), ["a"]);
    rig.put(healthy("c"));
    assert_eq!(rig.writing(), ["b"]);
}

#[test]
fn an_unanswered_write_keeps_its_place_for_as_long_as_it_could_land() {
    let mut rig = Rig::leader(with_budget(1), [failing("a"), node("b", "a", None)]);
    rig.refuse("a", refusal(504));
    // Node `a` meets the new spec, so only the write in doubt keeps its place.
    let conditions = json!([{"type": "Up", "requiredStatus": "False"}]);
    rig.set_rules([rule("r", json!({"disruptionBudget": 1, "conditions": conditions}))]);
    rig.wait(39.9);
    assert_eq!(rig.writing(), NONE);
    rig.wait(0.2);
    assert_eq!(rig.writing(), ["b"]);
}

#[test]
fn a_place_in_doubt_is_not_used_again_once_the_room_for_it_has_gone() {
    let mut rig = Rig::leader(with_budget(1), [failing("a")]);
    rig.refuse("a", refusal(504));
    rig.set_rules(with_budget(0));
    rig.wait(60.0);
    assert_eq!((rig.writing(), rig.counts("r").summary.deferred), (vec![], 1));
    rig.set_rules(with_budget(1));
    assert_eq!(rig.writing(), ["a"]);
}

#[test]
fn a_new_version_of_the_node_ends_the_doubt() {
    let mut rig = Rig::leader(with_budget(1), ["a", "b"].map(failing));
    rig.refuse("a", refusal(504));
    rig.report("a", true);
    assert_eq!(rig.writing(), ["b"]);
}

#[test]
fn a_new_leader_spends_nothing_until_it_has_listed_the_nodes() {
    let mut last_leader = Rig::leader(with_budget(1), [failing("b")]);
    let held = last_leader.land("b");
    let mut rig = Rig::standby(with_budget(1), ["a", "b"].map(failing));
    rig.store(held);
    rig.send(Input::Elected { alone_since: rig.now() });
    rig.wait(10.0);
    assert_eq!((rig.writing(), rig.count(|effect| matches!(effect, Effect::CatchUp))), (vec![], 1));
    rig.catch_up();
    assert_eq!((rig.writing(), rig.counts("r").summary.deferred), (vec![], 1));
    rig.delete("b");
    assert_eq!(rig.writing(), ["a"]);
}

#[test]
fn nodes_that_cannot_be_written_give_their_place_up_and_are_tried_again_once_it_is_free() {
    let mut rig = Rig::leader(with_budget(1), ["a", "b", "c"].map(failing));
    for name in ["a", "b"] {
        rig.wait(5.0);
        rig.refuse(name, refusal(403));
    }
    rig.accept("c");
    rig.wait(20.0);
    assert_eq!((rig.writing(), rig.counts("r").summary.failed), (vec![], 2));
    rig.delete("c");
    assert_eq!(rig.writing(), ["a"]);
}

#[test]
fn a_failure_that_waits_long_for_a_place_is_no_longer_reported_and_its_node_still_goes_last() {
    let mut rig = Rig::leader(with_budget(1), ["a", "b", "c"].map(failing));
    rig.refuse("a", refusal(403));
    rig.accept("b");
    rig.wait(31.0);
    let summary = rig.counts("r").summary;
    assert_eq!((summary.failed, summary.deferred), (0, 2));
    rig.delete("b");
    rig.accept("c");
    rig.delete("c");
    rig.refuse("a", refusal(403));
    assert_eq!(rig.counts("r").summary.failed, 1);
}

#[test]
fn a_node_whose_writes_never_get_an_answer_gives_its_place_up_when_the_last_can_no_longer_land() {
    let mut rig = Rig::leader(with_budget(1), ["a", "b"].map(failing));
    rig.refuse("a", refusal(504));
    rig.wait(39.9);
    assert_eq!(rig.writing(), NONE);
    rig.wait(0.2);
    assert_eq!(rig.writing(), ["b"]);
}

#[test]
fn a_hold_that_lands_unanswered_behind_a_lagging_watch_keeps_its_place() {
    let mut rig = Rig::leader(with_budget(1), ["a", "b"].map(failing));
    let patch = rig.patches["a"].clone();
    rig.refuse("a", refusal(504));
    rig.patches.insert("a".into(), patch);
    rig.land("a");
    rig.wait(100.0);
    assert_eq!((rig.writing(), rig.counts("r").summary.held), (vec![], 1));
}

#[test]
fn a_taint_whose_record_was_stripped_keeps_its_place_until_its_release_has_landed() {
    let mut rig = Rig::leader(with_budget(1), ["a", "b"].map(failing));
    let stripped = Node { records: Vec::new().into(), ..rig.land("a") };
    let result = Ok(rig.store(stripped));
    rig.send(Input::Patched { name: "a".into(), result });
    rig.report("a", true);
    assert_eq!(rig.writing(), ["a"]);
    rig.accept("a");
    assert_eq!(rig.writing(), ["b"]);
}

#[test]
fn a_failure_ends_when_only_a_budget_of_zero_is_left_to_wait_for() {
    let mut rig = Rig::leader(with_budget(0), [Node { created: NOW, ..failing("n") }]);
    rig.wait(121.0);
    rig.refuse("n", refusal(403));
    rig.wait(1.0);
    assert_eq!((rig.writing(), rig.counts("r").summary.failed), (vec![], 0));
}

#[test]
fn after_a_restart_a_taint_without_a_record_takes_a_place_while_its_node_is_undecided() {
    let rules = [rule("r", json!({"disruptionBudget": 1, "maxConditionAge": "60s"}))];
    let mut stale = Node { taints: vec![taint(KEY, "NoSchedule")].into(), ..healthy("stale") };
    stale.conditions[0].heartbeat = Default::default();
    assert_eq!(Rig::leader(rules, [failing("a"), stale]).writing(), NONE);
}

#[test]
fn a_taint_without_a_record_takes_a_place_however_the_write_of_its_record_fails() {
    for code in [403, 422, 500] {
        let unrecorded = Node { taints: vec![taint(KEY, "NoSchedule")].into(), ..failing("b") };
        let mut rig = Rig::leader(with_budget(1), [failing("a"), unrecorded]);
        rig.refuse("b", refusal(code));
        rig.wait(100.0);
        assert_eq!((rig.writing(), rig.counts("r").summary.deferred), (vec!["b"], 1), "{code}");
        rig.accept("b");
        assert_eq!(rig.writing(), ["a"], "{code}");
    }
}

fn with_health(node: Node, ready: ConditionStatus) -> Node {
    let ready = Condition { status: Some(ready), ..condition("Ready", true) };
    Node { conditions: [condition("Up", false), ready].into(), ..node }
}

#[test]
fn live_nodes_go_before_dead_ones_and_have_the_whole_budget_whatever_dead_ones_hold() {
    let dead = |name| with_health(failing(name), ConditionStatus::Unknown);
    let mut rig = Rig::leader(with_budget(2), [dead("a"), dead("b"), failing("c"), healthy("d"), healthy("e")]);
    rig.accept_all();
    assert_eq!(rig.tainted(), ["a", "c"]);
    for name in ["d", "e"] {
        rig.report(name, false);
    }
    rig.accept_all();
    assert_eq!((rig.tainted(), rig.counts("r").summary.deferred), (vec!["a", "c", "d"], 2));

    rig.put(with_health(rig.stored["a"].clone(), ConditionStatus::True));
    rig.delete("c");
    assert_eq!(rig.writing(), NONE, "a node that is back counts again");
}

#[test]
fn a_node_that_comes_back_from_the_dead_gets_a_whole_hold_after() {
    let rules = [rule("r", json!({"disruptionBudget": 1, "holdAfter": "10s"}))];
    let mut rig = Rig::leader(rules, ["a", "b"].map(|name| with_health(failing(name), ConditionStatus::Unknown)));
    rig.wait(60.0);
    rig.accept("a");
    rig.put(with_health(failing("b"), ConditionStatus::True));
    rig.wait(9.9);
    assert_eq!(rig.writing(), NONE);
    rig.wait(0.2);
    assert_eq!(rig.writing(), ["b"]);
}

#[test]
fn no_limit_costs_a_new_leader_no_list() {
    for (budget, lists) in [(json!("100%"), 0), (json!(null), 1)] {
        let mut rig = Rig::standby(with_budget(budget), [failing("a")]);
        rig.send(Input::Elected { alone_since: rig.now() });
        assert_eq!((rig.count(|effect| matches!(effect, Effect::CatchUp)), rig.writing().len()), (lists, 1 - lists));
    }
}
