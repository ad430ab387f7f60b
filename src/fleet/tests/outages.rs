//! When a reporter's silence counts, and what stands while a source fails.

use super::rig::*;
use crate::policy::{requirements::sources::State, time::Moment};

/// A fleet whose one reporter last spoke 50 s ago, and goes stale in 10 s.
fn nearly_stale() -> Rig {
    let mut rig = Rig::leader([rule("r", json!({"maxConditionAge": "60s"}))], [healthy("n")]);
    rig.wait(50.0);
    rig
}

fn send_all<const N: usize>(rig: &mut Rig, inputs: [Input; N]) {
    for input in inputs {
        rig.send(input);
    }
}

fn fail_reads(rig: &mut Rig, was_refused: &[bool], seconds_apart: u64) {
    rig.rules_are_slow = true;
    for &was_refused in was_refused {
        rig.send(Input::RuleReadFailed { was_refused });
        rig.skip(seconds_apart);
    }
    rig.rules_are_slow = false;
    rig.read_rules();
}

#[test]
fn after_an_outage_a_reporter_gets_a_whole_max_condition_age_again() {
    let outages: [fn(&mut Rig); 5] = [
        |rig| {
            rig.send(Input::WatchBroke);
            rig.wait(4.0);
            rig.send(Input::WatchOpened);
        },
        |rig| fail_reads(rig, &[true, true], 2),
        |rig| fail_reads(rig, &[false], 15),
        |rig| {
            rig.skip(100);
            rig.send(Input::TimePassed);
        },
        |rig| {
            send_all(rig, [Input::WriteFailed, Input::WriteFailed]);
            rig.wait(100.0);
            rig.send(Input::WriteLanded);
        },
    ];
    for (index, outage) in outages.into_iter().enumerate() {
        let mut rig = nearly_stale();
        outage(&mut rig);
        rig.wait(59.9);
        assert_eq!(rig.writing(), NONE, "outage {index}");
        rig.wait(0.2);
        assert_eq!(rig.writing(), ["n"], "outage {index}");
    }
}

#[test]
fn one_failed_request_is_no_outage_and_nor_are_failures_while_other_writes_land() {
    let hiccups: [fn(&mut Rig); 4] = [
        |rig| send_all(rig, [Input::WatchBroke, Input::WatchOpened]),
        |rig| fail_reads(rig, &[true], 5),
        |rig| send_all(rig, [Input::WriteFailed, Input::WriteLanded]),
        |rig| send_all(rig, [Input::WriteLanded, Input::WriteFailed, Input::WriteFailed, Input::WriteLanded]),
    ];
    for (index, hiccup) in hiccups.into_iter().enumerate() {
        let mut rig = nearly_stale();
        hiccup(&mut rig);
        rig.wait(10.1);
        assert_eq!(rig.writing(), ["n"], "hiccup {index}");
    }
}

#[test]
fn a_heartbeat_from_the_future_goes_stale_by_our_own_clock_and_stays_so() {
    let mut ahead = Node { taints: vec![taint(KEY, "NoSchedule")].into(), ..healthy("n") };
    ahead.conditions[0].heartbeat = Moment(NOW.0 + 100_000);
    let mut rig = Rig::leader([rule("r", json!({"maxConditionAge": "60s"}))], [ahead]);
    rig.wait(59.0);
    assert_eq!(rig.writing(), NONE, "it neither releases nor holds");
    rig.wait(2.0);
    rig.accept("n");
    rig.wait(60.0);
    assert_eq!((rig.counts("r").summary.held, rig.writing()), (1, vec![]));
}

#[test]
fn no_wait_ends_on_a_source_that_is_failing_and_after_thirty_seconds_only_joining_nodes_are_held() {
    let changes = json!({"conditions": null, "daemonSets": [{"namespace": "ns", "name": "ds"}], "holdAfter": "10s"});
    let mut rig = Rig::leader([rule("r", changes)], [failing("serving")]);
    let tell = |rig: &mut Rig, state| rig.send(Input::SourceChanged(news_of("ds", state)));
    let reason = |rig: &Rig| rig.overview().status(rig.rule("r"), &Default::default(), 0).unwrap().1.reason;
    let found = tolerating(json!([{"operator": "Exists"}]));
    tell(&mut rig, found.clone());
    for _ in 0..29 {
        tell(&mut rig, State::Unreadable("throttled".to_owned()));
        rig.wait(1.0);
    }
    assert_eq!((reason(&rig), rig.writing()), ("Enforcing", vec![]));
    rig.wait(1.1);
    rig.put(Node { created: NOW, ..failing("joining") });
    assert_eq!((reason(&rig), rig.writing()), ("DaemonSetUnreadable", vec!["joining"]));
    tell(&mut rig, found);
    rig.wait(10.1);
    assert_eq!(rig.writing(), ["joining", "serving"]);
}

#[test]
fn a_standby_takes_a_time_without_writes_for_an_outage() {
    // In the last case the standby has started during the outage, and has never seen a write.
    for (silence, writing) in [(2, vec!["n"]), (14, vec![]), (59, vec![])] {
        let mut rig = Rig::standby([rule("r", json!({"maxConditionAge": "60s"}))], [healthy("n")]);
        for _ in silence..59 {
            rig.wait(1.0);
            rig.send(Input::WriteLanded);
        }
        rig.wait(silence.into());
        rig.send(Input::WriteLanded);
        rig.send(Input::Elected { alone_since: rig.now() });
        rig.wait(5.0);
        assert_eq!(rig.writing(), writing);
    }
}

#[test]
fn an_outage_counts_for_a_rule_that_is_first_read_after_it() {
    let mut rig = Rig::leader([], [healthy("n")]);
    rig.wait(100.0);
    rig.send(Input::RuleReadFailed { was_refused: false });
    rig.skip(15);
    rig.set_rules([rule("r", json!({"maxConditionAge": "60s"}))]);
    rig.wait(59.0);
    assert_eq!(rig.writing(), NONE);
    rig.wait(2.0);
    assert_eq!(rig.writing(), ["n"]);
}

#[test]
fn a_heartbeat_that_went_stale_while_standing_by_is_a_break_in_release_after() {
    let rules = [rule("r", json!({"maxConditionAge": "10s", "releaseAfter": "5s"}))];
    let mut earlier = Rig::leader(rules.clone(), [failing("n")]);
    earlier.accept("n");
    let mut rig = Rig::standby(rules, earlier.stored.into_values());
    rig.report("n", true);
    rig.wait(20.0);
    rig.report("n", true);
    rig.send(Input::Elected { alone_since: rig.now() });
    rig.wait(4.9);
    assert_eq!(rig.writing(), NONE);
    rig.wait(0.2);
    assert_eq!(rig.writing(), ["n"]);
}
