//! Reboots and replaced machines, where the exact times matter.

use serde_json::Value;

use super::rig::*;
use crate::api::PodState;
use crate::policy::{
    node::Id,
    requirements::{
        known_daemon_set::DaemonSet,
        pods::{Pod, PodUpdate},
        sources::{SourceUpdate, State, Update},
    },
    time::Moment,
};

fn booted(node: Node, id: &str) -> Node {
    Node { boot_id: Id::parse(id), ..node }
}

fn with_ready(node: Node, is_ready: bool) -> Node {
    let mut node = Node { conditions: [condition("Ready", is_ready)].into(), ..node };
    node.date_settling();
    node
}

fn pod_news(ready: bool, transition: Moment) -> SourceUpdate {
    let pod = Pod {
        name: "p".into(),
        state: ready.then_some(PodState::Ready),
        transition,
        created: Moment(0),
        since: Moment(0),
        run: None,
    };
    let update = Update::Pod("".into(), PodUpdate { node: "n".into(), name: "p".into(), pod: Some(pod), seen: NOW });
    SourceUpdate { update, ..news_of("ds", tolerating(json!([]))) }
}

fn needs_pod(mut changes: Value) -> Value {
    (changes["conditions"], changes["daemonSets"]) = (Value::Null, json!([{"namespace": "ns", "name": "ds"}]));
    changes
}

/// Tells of a Ready pod on the node `n`. The pod was made at the epoch.
fn tell_of_pod(rig: &mut Rig, transition: Moment) {
    rig.send(Input::SourceChanged(pod_news(true, transition)));
}

fn with_pod(changes: Value, transition: Moment) -> Rig {
    let mut rig = Rig::leader([rule("r", needs_pod(changes))], []);
    rig.send(Input::SourceChanged(news_of("ds", tolerating(json!([{"operator": "Exists"}])))));
    tell_of_pod(&mut rig, transition);
    rig
}

fn new_machine(is_ready: bool, dated: Moment) -> Node {
    let mut node = Node { created: NOW, conditions: [condition("Ready", is_ready)].into(), ..healthy("n") };
    node.conditions[0].transition = dated;
    node.date_settling();
    node
}

fn is_held_after(rig: &mut Rig, seconds: f64) -> bool {
    rig.accept_all();
    rig.wait(seconds);
    rig.accept_all();
    !rig.tainted().is_empty()
}

#[test]
fn an_old_pod_counts_for_good_once_the_node_has_been_ready_for_twenty_seconds_whatever_the_clocks_say() {
    let far_ahead = Moment(NOW.0 * 1000);
    for (pod_date, node_date) in [(Moment(1000), NOW), (far_ahead, Moment(1000)), (Moment(1000), far_ahead)] {
        let mut rig = with_pod(json!({}), pod_date);
        let set_ready = |rig: &mut Rig, is_ready| {
            let Node { conditions, settles_at, .. } = new_machine(is_ready, node_date);
            rig.put(Node { conditions, settles_at, ..rig.stored["n"].clone() });
        };
        rig.put(new_machine(false, node_date));
        assert!(is_held_after(&mut rig, 30.0));
        set_ready(&mut rig, true);
        assert!(is_held_after(&mut rig, 19.5) && !is_held_after(&mut rig, 1.0));
        set_ready(&mut rig, false);
        assert!(!is_held_after(&mut rig, 1.0));
    }
}

#[test]
fn an_old_pod_that_is_seen_to_turn_ready_counts_at_once_whatever_date_it_bears() {
    let mut rig = with_pod(json!({}), Moment(2000));
    rig.put(new_machine(true, NOW));
    assert!(is_held_after(&mut rig, 1.0));
    tell_of_pod(&mut rig, Moment(1000));
    assert!(!is_held_after(&mut rig, 0.1));
}

#[test]
fn after_a_reboot_a_pod_that_never_changes_counts_for_good_once_the_node_has_been_ready_for_twenty_seconds() {
    let mut rig = with_pod(json!({"rejoinOn": ["Reboot"], "disruptionBudget": 0}), Moment(1000));
    rig.put(booted(healthy("n"), "first"));
    assert!(!is_held_after(&mut rig, 1.0));
    rig.put(booted(with_ready(rig.stored["n"].clone(), false), "second"));
    assert!(is_held_after(&mut rig, 100.0));
    rig.put(with_ready(rig.stored["n"].clone(), true));
    assert!(is_held_after(&mut rig, 19.5) && !is_held_after(&mut rig, 1.0));

    let rules = [rule("r", needs_pod(json!({"rejoinOn": ["Reboot"]})))];
    let mut restarted = Rig::leader(rules, [with_ready(rig.stored["n"].clone(), false)]);
    restarted.skip(200);
    restarted.send(Input::SourceChanged(news_of("ds", tolerating(json!([{"operator": "Exists"}])))));
    tell_of_pod(&mut restarted, Moment(1000));
    assert!(!is_held_after(&mut restarted, 1.0));
}

#[test]
fn a_node_that_passes_soon_after_a_reboot_is_stored_as_settled_with_no_further_news() {
    let mut rig = with_pod(json!({"rejoinOn": ["Reboot"], "joinWindow": "1h"}), Moment(1000));
    rig.put(booted(with_ready(healthy("n"), true), "first"));
    rig.accept_all();
    rig.put(booted(rig.stored["n"].clone(), "second"));
    assert!(is_held_after(&mut rig, 1.0));
    tell_of_pod(&mut rig, NOW);
    for (seconds, is_settling) in [(18.0, true), (2.0, false)] {
        assert!(!is_held_after(&mut rig, seconds));
        assert_eq!(rig.rule("r").boot_on(&rig.stored["n"]).unwrap().settling, is_settling);
    }
}

#[test]
fn a_wait_ends_no_hold_while_a_fresh_read_shows_that_the_watch_of_pods_lags() {
    let mut rig = with_pod(json!({"releaseAfter": "10s"}), NOW);
    rig.put(Node { taints: vec![taint(KEY, "NoSchedule")].into(), ..healthy("n") });
    rig.sources.apply(pod_news(false, NOW));
    assert!(is_held_after(&mut rig, 20.0));
    assert_eq!(rig.counts("r").summary.failed, 1);
    rig.send(Input::SourceChanged(pod_news(false, NOW)));
    assert_eq!(rig.counts("r").summary.failed, 0);
    tell_of_pod(&mut rig, Moment(NOW.0 + 20_000));
    assert!(is_held_after(&mut rig, 9.5) && !is_held_after(&mut rig, 1.0));
}

#[test]
fn a_label_that_goes_after_a_reboot_does_not_waive_its_daemon_set_at_once() {
    let mut changes = needs_pod(json!({"rejoinOn": ["Reboot"]}));
    changes["daemonSets"][0]["whereScheduled"] = json!(true);
    let with_label =
        Node { labels: [("gpu", "true"), ("pool", "a")].into_iter().collect(), ..with_ready(healthy("n"), true) };
    let mut rig = Rig::leader([rule("r", changes)], [booted(with_label, "first")]);
    let placement =
        serde_json::from_value(json!({"nodeSelector": {"gpu": "true"}, "tolerations": [{"operator": "Exists"}]}))
            .unwrap();
    rig.send(Input::SourceChanged(news_of(
        "ds",
        State::DaemonSets(vec![DaemonSet { placement, ..Default::default() }]),
    )));
    tell_of_pod(&mut rig, Moment(1000));
    assert!(!is_held_after(&mut rig, 1.0));
    rig.put(booted(rig.stored["n"].clone(), "second"));
    rig.accept_all();
    rig.put(Node { labels: healthy("n").labels, ..rig.stored["n"].clone() });
    assert!(is_held_after(&mut rig, 19.5) && !is_held_after(&mut rig, 1.0));
}

#[test]
fn a_condition_without_times_counts_for_good_once_it_has_been_written_again() {
    let mut rig = Rig::leader([rule("r", json!({"rejoinOn": ["Reboot"]}))], [booted(healthy("n"), "first")]);
    rig.accept_all();
    rig.put(booted(rig.stored["n"].clone(), "second"));
    assert!(is_held_after(&mut rig, 100.0));
    for up in [false, true] {
        rig.put(Node { conditions: [condition("Up", up)].into(), ..rig.stored["n"].clone() });
        assert_eq!(is_held_after(&mut rig, 1.0), !up);
    }
}

#[test]
fn a_place_does_not_follow_a_node_into_a_full_group() {
    let in_zone = |node: Node, zone| Node { labels: [("pool", "a"), ("zone", zone)].into_iter().collect(), ..node };
    let rules = [rule("r", json!({"disruptionBudget": 1, "disruptionBudgetPer": "zone"}))];
    let mut rig = Rig::leader(rules, [in_zone(failing("a"), "east"), in_zone(healthy("b"), "west")]);
    rig.accept_all();
    rig.rules_are_slow = true;
    rig.report("b", false);
    rig.put(in_zone(rig.stored["b"].clone(), "east"));
    rig.read_rules();
    assert_eq!((rig.writing(), rig.counts("r").summary.deferred), (vec![], 1));
}

#[test]
fn a_hold_times_out_after_a_reboot_that_nobody_saw_although_its_pods_cannot_be_read() {
    let changes = json!({"rejoinOn": ["Reboot"], "holdTimeout": "30s", "joinWindow": "0s"});
    let mut earlier = with_pod(changes.clone(), NOW);
    earlier.send(Input::SourceChanged(pod_news(false, NOW)));
    earlier.put(booted(new_machine(true, NOW), "first"));
    assert!(is_held_after(&mut earlier, 1.0));
    let rebooted = booted(earlier.stored["n"].clone(), "second");
    let mut rig = Rig::leader([rule("r", needs_pod(changes))], [rebooted]);
    rig.send(Input::SourceChanged(news_of("ds", State::Unreadable("forbidden".into()))));
    for (seconds, timed_out) in [(29.0, 0), (2.0, 1)] {
        assert!(is_held_after(&mut rig, seconds));
        assert_eq!(rig.counts("r").summary.timed_out, timed_out);
    }
}
