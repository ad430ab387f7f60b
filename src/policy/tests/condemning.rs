//! Giving machines up, where the real tests would have to wait for minutes or hours.

use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::checks::held;
use crate::{
    api::{HistoryEntry, HistoryOutcome, RuleStatus},
    policy::{
        condemn::{
            Fresh, FreshPods, Spared, Suspect,
            breaker::Breaker,
            condemn,
            fault::{Excuse, FaultClock, OwnFault},
            history,
            turns::Turns,
        },
        fixtures::{KEY, NOW, Scene, condition, node, rule, taint},
        node::{Began, Disposal, MarkerKind, Node},
        plan::{Context, never_open::NeverOpen},
        preview::{NodeCopy, run_to_end},
        requirements::Topic,
        rule::Rule,
        time::Moment,
    },
};

fn replacing(mut changes: Value) -> Rule {
    json_patch::merge(&mut changes, &json!({"timeoutAction": "Replace", "holdTimeout": "10s"}));
    rule("r", changes)
}

/// The first rule has the right to replace.
fn scene(rules: impl IntoIterator<Item = Rule>) -> Scene {
    let mut scene = Scene::new(rules);
    scene.sources.note_inquiry(&"uid-r".into(), Topic::RightToReplace, None);
    scene
}

fn settled(node: Node, scene: &Scene, seconds: u32) -> Node {
    let mut fleet = [NodeCopy::from(node)];
    run_to_end(&mut fleet, &scene.at(seconds));
    fleet[0].node.clone()
}

/// A failing node of Karpenter's that has registered with the taint at [`NOW`], as the rules leave it then.
fn broken(name: &str, instance_type: &str, scene: &Scene) -> Node {
    let labels = [("pool", "a"), ("node.kubernetes.io/instance-type", instance_type)].into_iter().collect();
    let taints = vec![taint(KEY, "NoSchedule")].into();
    settled(
        Node { created: NOW, labels, taints, disposal: Disposal::Terminates, ..node(name, "a", Some(false)) },
        scene,
        0,
    )
}

fn mended(node: Node) -> Node {
    Node { conditions: [condition("Up", true)].into(), ..node }
}

/// Gives the victim up if that is allowed, and returns the rule's count.
fn give_up(victim: &Node, others: &[Node], status: &mut RuleStatus, scene: &Scene, seconds: u32) -> Option<usize> {
    let (rule, context) = (scene.rules.by_name("r")?, scene.at(seconds));
    let clocks = FaultClock::track(&[], false, victim, &scene.at(0));
    let nodes = others.iter().chain([victim]);
    let breaker = Breaker::of(status.replacements.as_ref(), rule, nodes.clone(), &context);
    let fresh = Fresh { node: victim.clone(), sources: Vec::new(), templates: Vec::new(), pods: FreshPods::NoWork };
    match condemn(Suspect::of(rule, victim, &clocks, &context).unwrap(), &fresh, &breaker, nodes, &context) {
        Ok(condemned) => condemned.enter_in(status),
        Err(Spared::PausedUntil(_)) => return None,
        Err(other) => panic!("{other:?}"),
    }
    Some(status.replacements.as_ref()?.all.count)
}

#[test]
fn after_three_there_is_one_an_hour_until_a_new_node_passes() {
    let (scene, mut status) = (scene([replacing(json!({}))]), RuleStatus::default());
    let old = Node { created: Moment(5000), ..node("old", "a", Some(true)) };
    let tries =
        [("a", 10), ("a", 11), ("b", 12), ("c", 13), ("d", 14), ("c", 15), ("d", 3615), ("d", 3616), ("e", 3617)];
    let others = std::slice::from_ref(&old);
    let counts = tries.map(|(name, seconds)| give_up(&broken(name, "x", &scene), others, &mut status, &scene, seconds));
    assert_eq!(counts, [Some(1), Some(1), Some(2), Some(3), None, Some(3), None, Some(4), None]);
    assert_eq!(Vec::from_iter(status.history.iter().flatten().map(|entry| &entry.node)), ["d", "c", "b", "a"]);
    let count_beside = |created, pool, is_up| {
        let other = Node { created: Moment(created), ..node("other", pool, Some(is_up)) };
        let (rule, nodes) = (scene.rules.by_name("r").unwrap(), [&old, &other].into_iter());
        Breaker::of(status.replacements.as_ref(), rule, nodes, &scene.at(3617)).into_stored().unwrap().all.count
    };
    assert_eq!([count_beside(5000, "a", true), count_beside(6000, "a", false), count_beside(6000, "b", true)], [4; 3]);
    assert_eq!(count_beside(6000, "a", true), 0);
}

#[test]
fn a_pass_ends_one_count_even_if_its_node_is_held_on_and_fails_and_passes_again() {
    let (scene, mut status) = (scene([replacing(json!({"releaseAfter": "1h"}))]), RuleStatus::default());
    let untried = broken("lucky", "x", &scene);
    let passing = settled(mended(untried.clone()), &scene, 1);
    let failing = settled(Node { conditions: untried.conditions.clone(), ..passing.clone() }, &scene, 2);
    let tries = [("a", &untried), ("b", &untried), ("c", &failing), ("d", &passing), ("e", &failing), ("f", &passing)];
    let mut count = |(name, other): (&str, &Node)| {
        give_up(&broken(name, "x", &scene), std::slice::from_ref(other), &mut status, &scene, 10)
    };
    assert_eq!(tries.map(&mut count), [1, 2, 3, 1, 2, 3].map(Some));
    assert_eq!([("g", &failing), ("g", &passing)].map(count), [None; 2]);
}

#[test]
fn an_old_node_that_is_held_again_is_not_new() {
    let scene = scene([replacing(json!({}))]);
    for began in [Began::Joining, Began::Adopted, Began::InService] {
        let (rule, mut status) = (scene.rules.by_name("r").unwrap(), RuleStatus::default());
        let old = Node { created: Moment(5000), conditions: [].into(), ..held("old", rule, began, 3600) };
        give_up(&broken("a", "x", &scene), std::slice::from_ref(&old), &mut status, &scene, 10);
        let passed = [settled(mended(old), &scene, 10)];
        assert_eq!(give_up(&broken("b", "x", &scene), &passed, &mut status, &scene, 10), Some(2), "{began:?}");
    }
}

#[test]
fn the_count_of_a_kind_goes_an_hour_after_its_last_node() {
    let (scene, mut status) = (scene([replacing(json!({}))]), RuleStatus::default());
    give_up(&broken("a", "x", &scene), &[], &mut status, &scene, 10);
    let [sound, waiting] = [settled(mended(broken("b", "y", &scene)), &scene, 0), broken("c", "x", &scene)];
    let goes_on = |nodes: &[&Node], seconds| {
        let (rule, context) = (scene.rules.by_name("r").unwrap(), scene.at(seconds));
        Breaker::of(status.replacements.as_ref(), rule, nodes.iter().copied(), &context).into_stored().is_some()
    };
    assert!(goes_on(&[&sound], 3610) && goes_on(&[&sound, &waiting], 9999) && !goes_on(&[&sound], 3611));
}

#[test]
fn the_clock_starts_again_after_an_outage_or_a_gate_and_waits_for_a_slower_rule() {
    let other = json!({"conditions": [{"type": "Net", "requiredStatus": "True"}], "taint": {"key": "readiness.k8s.io/net"}, "holdTimeout": "60s"});
    let scene = scene([replacing(json!({})), rule("net", other)]);
    let (rule, gated) = (scene.rules.by_name("r").unwrap(), broken("n", "x", &scene));
    let left = |node, clocks: &[FaultClock], seconds, watched_for| {
        let context = Context { watched_for: Duration::from_secs(watched_for), ..scene.at(seconds) };
        match OwnFault::of(rule, node, clocks, &context) {
            Ok(_) => Ok(0),
            Err(Excuse::TooShort(left)) => Ok(left.as_secs()),
            Err(excuse) => Err(excuse),
        }
    };
    let clocks = FaultClock::track(&[], false, &gated, &scene.at(0));
    assert_eq!([10, 59, 60].map(|at| left(&gated, &clocks, at, 999)), [50, 1, 0].map(Ok));
    assert_eq!([left(&gated, &clocks, 999, 20), left(&gated, &[], 999, 999)], [40, 60].map(Ok));

    let opening = Node { conditions: [condition("Up", false), condition("Net", true)].into(), ..gated.clone() };
    assert_eq!(left(&opening, &clocks, 70, 999), Err(Excuse::GateIsOpening));
    let open = settled(opening.clone(), &scene, 70);
    let clocks = FaultClock::track(&clocks, false, &open, &scene.at(70));
    assert_eq!([70, 80].map(|at| left(&open, &clocks, at, 999)), [10, 0].map(Ok));

    // After a gap in the watch, a new transition time is the only sign that the agent was up meanwhile.
    let mut flapped = open.clone();
    flapped.conditions[0].transition = NOW.plus(Duration::from_secs(75));
    let after_gap = |node| FaultClock::track(&clocks, true, node, &scene.at(80));
    assert_eq!([&open, &flapped].map(|node| left(node, &after_gap(node), 80, 999)), [0, 10].map(Ok));
}

#[test]
fn a_hold_has_the_proof_only_if_it_is_the_first_and_came_in_time() {
    let has_proof = |changes: Value, rule_age: i64, is_tainted: bool, age: u32| {
        let rule = Rule { created: Moment(NOW.0 - rule_age * 1000), ..rule("r", changes) };
        let taints = is_tainted.then(|| rule.valid().unwrap().whole_taint.clone()).into_iter().collect();
        let node =
            settled(Node { created: NOW, taints, ..node("n", "a", Some(false)) }, &Scene::new([rule.clone()]), age);
        assert!(rule.hold_on(&node).is_some());
        NeverOpen::of(&rule, &node).is_some()
    };
    let window = || json!({"joinWindow": "5m"});
    assert_eq!([60, 61].map(|age| has_proof(window(), 0, false, age)), [true, false]);
    assert_eq!([300, 301].map(|age| has_proof(window(), 0, true, age)), [true, false]);
    assert_eq!([true, false].map(|is_tainted| has_proof(window(), -1, is_tainted, 2)), [true, false]);
    assert!(!has_proof(json!({"taint": {"effect": "PreferNoSchedule"}}), 0, true, 0));
}

#[test]
fn the_proof_is_lost_with_the_taint_even_if_that_is_back_and_does_not_pass_to_a_copy_of_the_node() {
    let scene = scene([replacing(json!({"suspend": true}))]);
    let (rule, closed) = (scene.rules.by_name("r").unwrap(), broken("n", "x", &self::scene([replacing(json!({}))])));
    let mut open = Node { taints: Default::default(), ..closed.clone() };
    open.note_lifted(Some(&closed), [].into_iter());
    let mut back = closed.clone();
    back.note_lifted(Some(&open), [].into_iter());
    let copy = Node { created: NOW.plus(Duration::from_secs(60)), ..closed.clone() };
    assert!(NeverOpen::of(rule, &closed).is_some());
    for node in [open, back, copy] {
        assert_eq!(NeverOpen::of(rule, &node), None);
        assert!(!rule.record_on(&settled(node, &scene, 60)).unwrap().never_open);
    }
}

#[test]
fn a_rule_that_lets_go_of_a_taint_which_stays_has_not_opened_the_node_and_one_that_has_speaks_for_all() {
    let scene = scene([replacing(json!({"bypassUntil": "2100-01-01T00:00:00Z"})), rule("twin", json!({}))]);
    let held = broken("n", "x", &scene);
    assert!(held.markers.is_empty() && held.holds().map(|record| record.never_open).eq([true]));
    // A webhook has wiped the records, and the taint is back.
    let markers = vec![MarkerKind::Served.of(&"uid-r".into())].into();
    let adopted = settled(Node { records: Default::default(), markers, ..held }, &scene, 1);
    assert!(adopted.holds().map(|record| record.never_open).eq([false]));
    assert!(adopted.markers.contains(&MarkerKind::Served.of(&"uid-twin".into())));
}

#[test]
fn a_taint_that_was_added_late_earns_no_proof_when_its_record_has_been_stripped() {
    let scene = scene([Rule { created: NOW.plus(Duration::from_secs(9)), ..replacing(json!({})) }]);
    let held = settled(Node { created: NOW, ..node("n", "a", Some(false)) }, &scene, 10);
    let adopted = settled(Node { records: Default::default(), ..held }, &scene, 11);
    assert!(adopted.holds().map(|record| record.never_open).eq([false]));
}

#[test]
fn nodes_that_are_spared_again_and_again_starve_no_other() {
    let (mut turns, began) = (Turns::default(), Instant::now());
    let nodes = Vec::from_iter((0..40).map(|number| node(&format!("n{number:02}"), "a", None)));
    let mut at = |millis| turns.next(nodes.iter(), began + Duration::from_millis(millis)).map(|node| node.name.clone());
    let looked_at = Vec::from_iter((0..160).filter_map(|half_seconds| at(half_seconds * 500)));
    assert!(looked_at.iter().eq(nodes.iter().chain(&nodes).map(|node| &node.name)));
}

#[test]
fn the_history_keeps_the_newest_fifty_and_adding_any_entry_again_changes_nothing() {
    let entry = |number: i64| HistoryEntry {
        time: Moment(number / 7 * 1000).api_time(),
        node: format!("n{number:02}"),
        provider_id: None,
        instance_type: None,
        outcome: HistoryOutcome::CheckFailed,
        message: String::new(),
    };
    let mut kept = None;
    for number in (0..60).rev().chain(0..60) {
        history::add(&mut kept, entry(number));
    }
    assert_eq!(kept, Some((10..60).rev().map(entry).collect()));
}
