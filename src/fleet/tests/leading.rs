//! Winning and losing the election, shutting down, and what the rule `Controller` is told.

use std::time::Duration;

use super::rig::*;
use crate::{
    api::RuleStatus,
    policy::{requirements::sources::State, rule::Rule},
};

#[test]
fn a_standby_writes_nothing_and_a_new_leader_first_reads_the_statuses() {
    let mut rig = Rig::standby([rule("r", json!({}))], [failing("n")]);
    assert!(rig.fleet.is_ready() && rig.effects.is_empty());
    rig.rules_are_slow = true;
    rig.send(Input::Elected { alone_since: rig.now() });
    assert!(matches!(rig.effects[..], [Effect::ReadStatuses { .. }]) && rig.fleet.overview().is_none());
    rig.read_rules();
    assert_eq!(rig.writing(), ["n"]);
}

#[test]
fn a_deposed_leader_abandons_its_writes_and_timers_and_can_lead_again() {
    let mut rig = Rig::leader([rule("r", json!({}))], ["a", "b"].map(failing));
    rig.refuse("a", refusal(403));
    rig.send(Input::Deposed);
    assert_eq!((rig.count(|effect| matches!(effect, Effect::AbandonRequests)), rig.fleet.next_deadline()), (1, None));
    rig.patches.clear();
    rig.put(failing("c"));
    assert_eq!(rig.writing(), NONE);
    rig.send(Input::Elected { alone_since: rig.now() });
    assert_eq!((rig.writing(), rig.counts("r").summary.failed), (vec!["a", "b", "c"], 0));
}

#[test]
fn stopping_lets_writes_finish_and_starts_none() {
    let mut rig = Rig::leader([rule("r", json!({}))], (0..9).map(|n| failing(&format!("n{n}"))));
    rig.send(Input::Stopping);
    assert!(!rig.fleet.has_stopped());
    rig.accept_all();
    assert!(rig.fleet.has_stopped() && rig.tainted().len() == WORKERS);
}

#[test]
fn a_deleted_rule_is_done_once_nothing_of_it_is_on_a_node_or_on_its_way_there() {
    let mut rig = Rig::leader([rule("r", json!({}))], [failing("n")]);
    rig.set_rules([Rule { terminating: true, ..rule("r", json!({})) }]);
    for _ in ["the hold", "the release"] {
        assert!(!rig.overview().is_done_with(rig.rule("r")));
        rig.accept("n");
    }
    assert!(!rig.overview().is_done_with(rig.rule("r")), "the watch may be lagging");
    assert_eq!(rig.count(|effect| matches!(effect, Effect::CatchUp)), 1);
    rig.catch_up();
    assert!(rig.overview().is_done_with(rig.rule("r")));
    rig.send(Input::WatchBroke);
    assert!(!rig.overview().is_done_with(rig.rule("r")));
    rig.wait(1.0);
    rig.effects.clear();
    rig.send(Input::WatchOpened);
    rig.wait(1.0);
    assert!(matches!(rig.effects[..], [Effect::ReconcileRule(_)]));
}

#[test]
fn status_gives_way_to_a_wave_and_is_not_given_for_an_outdated_rule() {
    let mut rig = Rig::leader([rule("r", json!({}))], (0..300).map(|n| failing(&format!("n{n:03}"))));
    let patience = |rig: &Rig| rig.overview().status_patience(rig.rule("r"), &RuleStatus::default()).as_secs();
    assert_eq!(patience(&rig), 10);
    (0..100).for_each(|n| rig.accept(&format!("n{n:03}")));
    rig.wait(0.5);
    assert_eq!(patience(&rig), 1);
    rig.accept_all();
    assert_eq!(patience(&rig), 10, "the queue is short, but the writes come fast");
    rig.effects.clear();
    rig.wait(0.8);
    assert!(matches!(rig.effects[..], [.., Effect::ReconcileRule(_)]));
    assert_eq!(patience(&rig), 0);
    let status = |rule: &Rule| rig.overview().status(rule, &RuleStatus::default(), 250).map(|(status, _)| status);
    assert_eq!(status(rig.rule("r")).unwrap().summary.unwrap().held, 300);
    assert_eq!(status(&Rule { generation: 0, ..rig.rule("r").clone() }), None);
}

#[test]
fn a_source_is_followed_while_a_rule_needs_it_and_the_rule_waits_for_it() {
    let changes = json!({"conditions": null, "daemonSets": [{"namespace": "ns", "name": "ds"}]});
    let mut rig = Rig::leader([rule("r", changes)], [Node { created: NOW, ..failing("n") }]);
    let followed = |rig: &Rig| {
        let needed =
            |effect: &Effect| if let Effect::FollowSources(needed) = effect { Some(needed.len()) } else { None };
        rig.effects.iter().rev().find_map(needed)
    };
    assert_eq!((followed(&rig), rig.writing()), (Some(1), vec![]));
    assert_eq!(rig.overview().status_patience(rig.rule("r"), &RuleStatus::default()), Duration::from_secs(30));
    rig.send(Input::SourceChanged(news_of("ds", State::DaemonSets(Vec::new()))));
    assert_eq!(rig.writing(), ["n"]);
    rig.set_rules([]);
    assert_eq!(followed(&rig), Some(0));
}
