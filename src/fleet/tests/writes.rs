//! Writes that do not go smoothly.

use std::time::Duration;

use super::rig::*;

fn one_failing_node() -> Rig {
    Rig::leader([rule("r", json!({}))], [failing("n")])
}

fn written(rig: &Rig) -> usize {
    rig.notices(|notice| matches!(notice, Notice::Written { .. }))
}

/// Waits for the next patch, and returns how many seconds that took.
fn seconds_to_retry(rig: &mut Rig) -> f64 {
    let began = rig.now();
    while rig.writing().is_empty() {
        assert!(rig.fleet.next_deadline().is_some(), "no retry is coming");
        rig.wait(0.01);
    }
    (rig.now() - began).as_secs_f64()
}

#[test]
fn after_a_conflict_the_node_is_read_and_planned_again() {
    let mut rig = one_failing_node();
    rig.store(Node { taints: vec![taint("example.com/foreign", "NoSchedule")].into(), ..failing("n") });
    rig.refuse("n", refusal(409));
    rig.accept("n");
    assert_eq!((rig.stored["n"].taints.len(), rig.evaluations(Evaluation::Requeued)), (2, 1));
}

#[test]
fn the_tenth_conflict_in_a_row_is_a_failure() {
    let mut rig = one_failing_node();
    (0..9).for_each(|_| rig.refuse("n", refusal(409)));
    assert_eq!(rig.counts("r").summary.failed, 0);
    rig.refuse("n", refusal(409));
    assert_eq!((rig.counts("r").summary.failed, rig.writing()), (1, vec![]));
}

#[test]
fn retries_back_off_up_to_thirty_seconds_and_success_clears_the_failure() {
    let mut rig = one_failing_node();
    let mut waits = Vec::new();
    for _ in 0..12 {
        rig.refuse("n", refusal(403));
        rig.report("n", false);
        waits.push(seconds_to_retry(&mut rig));
    }
    assert!(waits[0] < 0.3 && waits[4] > 1.9 && waits[11] > 14.9 && waits.iter().all(|wait| *wait < 30.1), "{waits:?}");
    assert_eq!(
        rig.overview().state(&"n".into()).unwrap().failures[0].since.0 / 1000,
        NOW.0 / 1000,
        "the first time stays"
    );
    rig.accept("n");
    assert_eq!(rig.counts("r").summary.failed, 0);
}

#[test]
fn many_failing_nodes_are_retried_about_two_hundred_times_a_second() {
    let mut rig = Rig::leader([rule("r", json!({}))], (0..1000).map(|n| failing(&format!("n{n:03}"))));
    let until = rig.now() + Duration::from_secs(15);
    while rig.now() < until {
        match rig.patches.keys().next().cloned() {
            Some(name) => rig.refuse(&name, refusal(403)),
            None => rig.wait(0.01),
        }
    }
    let retries = rig.evaluations(Evaluation::Failed) - 1000;
    assert!((2000..=3300).contains(&retries), "{retries}");
}

#[test]
fn a_throttled_write_keeps_its_worker_for_as_long_as_the_server_asks() {
    let mut rig = Rig::leader([rule("r", json!({}))], (0..=WORKERS).map(|n| failing(&format!("n{n}"))));
    rig.refuse("n0", Refusal::Throttled(Cause { retry_after: Some(Duration::from_secs(3)), ..Cause::default() }));
    rig.wait(2.9);
    assert_eq!(rig.writing(), ["n1", "n2", "n3"]);
    rig.wait(0.2);
    assert_eq!(rig.writing(), ["n0", "n1", "n2", "n3"]);
}

#[test]
fn a_write_whose_answer_is_lost_counts_if_the_node_shows_it() {
    let mut rig = one_failing_node();
    rig.land("n");
    rig.fail("n", refusal(504));
    assert_eq!((written(&rig), rig.evaluations(Evaluation::Failed), rig.writing()), (1, 0, vec![]));
}

#[test]
fn a_write_that_is_accepted_and_not_shown_is_a_failure() {
    let mut rig = one_failing_node();
    let (unchanged, _) = rig.patches.remove("n").unwrap();
    rig.send(Input::Patched { name: "n".into(), result: Ok(unchanged) });
    assert_eq!((written(&rig), rig.counts("r").summary.failed), (0, 1));
}

#[test]
fn a_write_that_is_refused_for_its_content_is_sent_again_one_taint_at_a_time() {
    let rules = ["a", "b", "c"].map(|name| rule(name, json!({"taint": {"key": format!("readiness.k8s.io/{name}")}})));
    let mut rig = Rig::leader(rules, [failing("n")]);
    rig.refuse("n", refusal(422));
    rig.accept("n");
    rig.refuse("n", refusal(422));
    rig.accept("n");
    let held_and_failed =
        ["a", "b", "c"].map(|name| rig.counts(name).summary).map(|summary| (summary.held, summary.failed));
    assert_eq!(held_and_failed, [(1, 0), (0, 1), (1, 0)]);
}

#[test]
fn a_change_that_comes_in_during_a_write_is_evaluated_after_it() {
    let mut rig = one_failing_node();
    let answer = rig.land("n");
    rig.report("n", true);
    rig.send(Input::Patched { name: "n".into(), result: Ok(answer) });
    rig.accept("n");
    assert_eq!(rig.tainted(), NONE);
}

#[test]
fn a_node_that_turns_out_to_be_deleted_is_forgotten() {
    let mut rig = one_failing_node();
    rig.stored.clear();
    rig.refuse("n", refusal(404));
    assert_eq!((rig.counts("r").summary.matched, rig.evaluations(Evaluation::Failed)), (0, 0));
}

#[test]
fn refused_changes_take_turns_at_one_request_a_retry_and_all_go_once_one_passes() {
    let rules = ["a", "b", "c"].map(|name| rule(name, json!({"taint": {"key": format!("readiness.k8s.io/{name}")}})));
    let mut rig = Rig::leader(rules, [failing("n")]);
    (0..4).for_each(|_| rig.refuse("n", refusal(422)));
    let mut tried = Vec::new();
    for _ in 0..3 {
        seconds_to_retry(&mut rig);
        tried.extend(rig.patches["n"].1.iter().map(|change| change.rules[0].name.to_string()));
        rig.refuse("n", refusal(422));
        assert_eq!((rig.writing(), ["a", "b", "c"].map(|name| rig.counts(name).summary.failed)), (vec![], [1; 3]));
    }
    assert_eq!(tried, ["b", "c", "a"]);
    seconds_to_retry(&mut rig);
    rig.accept_all();
    assert_eq!((rig.stored["n"].taints.len(), rig.counts("a").summary.failed), (3, 0));
}

#[test]
fn a_record_that_went_without_its_taint_is_written_back_however_many_tries_that_takes() {
    let mut rig = one_failing_node();
    rig.accept("n");
    let held = rig.stored["n"].clone();
    rig.set_rules([]);
    let without_record = rig.land("n");
    let result = Ok(rig.store(Node { taints: held.taints, ..without_record }));
    rig.send(Input::Patched { name: "n".into(), result });
    rig.refuse("n", refusal(403));
    seconds_to_retry(&mut rig);
    rig.accept("n");
    assert_eq!(rig.stored["n"].records, held.records);
    seconds_to_retry(&mut rig);
    rig.accept("n");
    assert_eq!(rig.tainted(), NONE);
}

#[test]
fn a_taint_that_keeps_being_taken_away_is_put_back_ever_more_slowly_until_the_rival_stops() {
    let mut rig = one_failing_node();
    let round = |rig: &mut Rig| {
        rig.put(Node { taints: Vec::new().into(), ..rig.stored["n"].clone() });
        let waited = seconds_to_retry(rig);
        rig.accept("n");
        waited
    };
    rig.accept("n");
    let waits: Vec<_> = (0..9).map(|_| round(&mut rig)).collect();
    assert!(waits[..3] == [0.0; 3] && waits[3] > 0.1 && waits[8] > 3.9, "{waits:?}");
    assert_eq!(rig.count(|effect| matches!(effect, Effect::TellOfContest { .. })), 6);
    rig.wait(61.0);
    assert_eq!(rig.overview().work.iter().count(), 0, "a contest that is over takes no memory");
    assert_eq!([round(&mut rig), round(&mut rig)], [0.0; 2]);
}

#[test]
fn what_a_write_for_another_rule_takes_from_the_node_is_put_back() {
    let losses: [fn(&mut Node); 2] =
        [|node| node.records.retain(|(uid, _)| !uid.ends_with("first")), |node| node.taints.retain(|t| &*t.key != KEY)];
    for lose in losses {
        let first = || rule("first", json!({}));
        let mut rig = Rig::leader([first()], [failing("n")]);
        rig.accept("n");
        rig.set_rules([
            first(),
            rule("second", json!({"taint": {"key": "readiness.k8s.io/second", "effect": "NoSchedule"}})),
        ]);
        let mut node = rig.land("n");
        lose(&mut node);
        let result = Ok(rig.store(node));
        rig.send(Input::Patched { name: "n".into(), result });
        rig.accept_all();
        assert_eq!((rig.stored["n"].taints.len(), rig.stored["n"].records.len()), (2, 2));
    }
}

#[test]
fn a_lost_record_is_not_written_back_beside_another_for_its_taint() {
    let mut rig = Rig::leader([rule("r", json!({}))], [failing("n")]);
    rig.accept("n");
    let (_, record) = rig.stored["n"].records[0].clone();
    rig.report("n", true);
    let kept = Node {
        taints: vec![taint(KEY, "NoSchedule")].into(),
        records: vec![("uid-old".into(), record)].into(),
        ..rig.land("n")
    };
    let result = Ok(rig.store(kept));
    rig.send(Input::Patched { name: "n".into(), result });
    let changes = rig.patches.values().flat_map(|(_, changes)| changes).flat_map(|change| &change.rules);
    assert_eq!(changes.filter(|change| change.set_record.is_some()).count(), 0);
}

#[test]
fn a_record_that_a_restore_of_etcd_took_is_not_written_back() {
    let mut rig =
        Rig::leader([rule("r", json!({}))], [Node { taints: vec![taint(KEY, "NoSchedule")].into(), ..failing("n") }]);
    let backup = rig.stored["n"].clone();
    rig.accept("n");
    rig.set_rules([]);
    rig.stored.insert("n".into(), backup);
    rig.refuse("n", refusal(504));
    rig.list();
    rig.wait(60.0);
    assert_eq!(rig.writing(), NONE);
}
