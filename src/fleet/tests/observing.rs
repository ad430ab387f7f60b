//! What is evaluated when, and under which rules.

use super::rig::*;

#[test]
fn a_change_waits_for_a_read_of_the_rules_that_began_after_it() {
    let mut rig = Rig::leader([rule("r", json!({}))], [healthy("n")]);
    rig.rules_are_slow = true;
    let before_the_change = rig.now();
    rig.report("n", false);
    rig.answer_read_from(before_the_change);
    assert_eq!(rig.writing(), NONE);
    rig.read_rules();
    assert_eq!(rig.writing(), ["n"]);
}

#[test]
fn an_edit_that_the_read_brings_is_obeyed() {
    let mut rig = Rig::leader([rule("r", json!({}))], [healthy("n")]);
    rig.rules_are_slow = true;
    rig.report("n", false);
    rig.set_rules([rule("r", json!({"dryRun": true}))]);
    assert_eq!((rig.writing(), rig.counts("r").to_add), (vec![], 1));
}

#[test]
fn a_joining_node_goes_before_a_wave() {
    let mut rig = Rig::leader([rule("r", json!({}))], (0..10).map(|n| failing(&format!("n{n}"))));
    assert_eq!(rig.writing().len(), WORKERS);
    rig.put(failing("new"));
    assert_eq!(rig.writing(), ["n0", "n1", "n2", "n3", "new"]);
}

#[test]
fn a_long_sweep_goes_on_by_itself_and_evaluates_each_node_once() {
    let nodes = (0..1000).map(|n| healthy(&format!("n{n:03}"))).chain([failing("z")]);
    let mut rig = Rig::leader([rule("r", json!({}))], nodes);
    assert_eq!(rig.writing(), NONE, "the sweep stops now and then to let inputs in");
    rig.wait(0.1);
    assert_eq!((rig.writing(), rig.evaluations(Evaluation::Succeeded)), (vec!["z"], 1000));
}

#[test]
fn a_heartbeat_has_no_effect_and_nor_has_the_echo_of_a_write() {
    let mut rig = Rig::leader([rule("r", json!({}))], [failing("n")]);
    let written = rig.land("n");
    rig.send(Input::NodeSeen(written.clone()));
    rig.send(Input::Patched { name: "n".into(), result: Ok(written) });
    rig.wait(1.0);
    assert_eq!(rig.evaluations(Evaluation::Succeeded), 1);
    rig.effects.clear();
    rig.report("n", false);
    assert!(rig.effects.is_empty() && rig.fleet.next_deadline().is_none());
}

#[test]
fn a_late_event_rolls_nothing_back() {
    let mut rig = Rig::leader([rule("r", json!({}))], [failing("n")]);
    let old = rig.stored["n"].clone();
    rig.accept("n");
    rig.send(Input::NodeSeen(old));
    assert_eq!((rig.writing(), rig.counts("r").summary.held), (vec![], 1));
}

#[test]
fn an_answer_brings_no_deleted_node_back_and_a_deletion_spares_a_newer_node() {
    let mut rig = Rig::leader([rule("r", json!({}))], [failing("n")]);
    let written = rig.land("n");
    rig.delete("n");
    rig.send(Input::Patched { name: "n".into(), result: Ok(written.clone()) });
    assert_eq!(rig.counts("r").summary.matched, 0);
    rig.put(Node { uid: "newer".into(), ..healthy("n") });
    rig.send(Input::NodeGone(written));
    assert_eq!(rig.counts("r").summary.matched, 1);
}

#[test]
fn a_list_drops_the_nodes_that_it_lacks_and_can_go_back_to_a_backup() {
    let mut rig = Rig::leader([rule("r", json!({}))], [healthy("gone"), failing("n")]);
    let backup = rig.stored["n"].clone();
    rig.accept("n");
    rig.stored = [("n".into(), backup)].into();
    rig.list();
    assert_eq!((rig.writing(), rig.counts("r").summary.matched), (vec!["n"], 1));
}

#[test]
fn a_list_does_not_undo_a_write_that_was_answered_during_it() {
    let mut rig = Rig::leader([rule("r", json!({}))], [failing("n")]);
    let listed = rig.stored["n"].clone();
    rig.send(Input::ListBegan);
    rig.accept("n");
    rig.send(Input::NodeListed(listed));
    rig.send(Input::ListEnded);
    assert_eq!((rig.writing(), rig.counts("r").summary.held), (vec![], 1));
}

#[test]
fn a_catch_up_delays_no_joining_node_and_brings_no_deleted_one_back() {
    let mut rig = Rig::standby([rule("r", json!({"disruptionBudget": 1}))], [healthy("gone")]);
    rig.send(Input::Elected { alone_since: rig.now() });
    let page = rig.stored.values().cloned().collect();
    rig.delete("gone");
    rig.put(Node { created: NOW, ..failing("new") });
    assert_eq!(rig.writing(), ["new"]);
    rig.send(Input::CatchUpListed(page));
    rig.send(Input::CatchUpEnded);
    assert_eq!(rig.counts("r").summary.matched, 1);
}

#[test]
fn a_node_that_is_read_at_a_lower_version_shows_that_etcd_was_restored() {
    let mut rig = Rig::leader([rule("r", json!({}))], [healthy("n")]);
    let backup = rig.stored.clone();
    rig.report("n", false);
    rig.stored = backup;
    rig.refuse("n", refusal(409));
    assert_eq!(rig.count(|effect| matches!(effect, Effect::WatchAfresh)), 1);
}

#[test]
fn a_new_leader_whose_list_has_a_lower_version_spends_no_budget_until_it_has_watched_afresh() {
    let budgeted = rule("r", json!({"joinWindow": "0s", "disruptionBudget": 1}));
    let mut rig = Rig::standby([budgeted], [failing("a"), healthy("b")]);
    let backup = rig.stored.clone();
    rig.report("b", true);
    rig.stored = backup;
    rig.send(Input::Elected { alone_since: rig.now() });
    rig.catch_up();
    assert_eq!((rig.count(|effect| matches!(effect, Effect::WatchAfresh)), rig.writing()), (1, vec![]));
    rig.list();
    assert_eq!(rig.writing(), ["a"]);
}

#[test]
fn a_node_that_changes_during_every_read_of_the_rules_fails_and_is_written_once_it_rests() {
    let mut rig = Rig::leader([rule("r", json!({}))], [healthy("n")]);
    rig.rules_are_slow = true;
    for round in 0..12 {
        let began = rig.now();
        let labels = [("pool", "a"), ("round", &round.to_string())].into_iter().collect();
        rig.put(Node { labels, ..failing("n") });
        rig.answer_read_from(began);
    }
    assert_eq!((rig.writing(), rig.counts("r").summary.failed), (vec![], 1));
    rig.read_rules();
    rig.accept("n");
    assert_eq!((rig.tainted(), rig.counts("r").summary.failed), (vec!["n"], 0));
}

#[test]
fn in_a_wave_of_reports_the_rules_are_read_less_often_except_for_a_joining_node() {
    let names: Vec<_> = (0..100).map(|n| format!("n{n:02}")).collect();
    let mut rig = Rig::leader([rule("r", json!({}))], names.iter().map(|name| healthy(name)).chain([healthy("z")]));
    for name in &names {
        rig.report(name, false);
        rig.accept_all();
    }
    let reads = rig.count(|effect| matches!(effect, Effect::ReadRules { .. }));
    assert!(reads < 80 && rig.tainted().len() < 100 && rig.fleet.has_nodes_in_line(), "{reads}");
    rig.put(failing("new"));
    assert!(rig.writing().contains(&"new"));
    rig.accept_all();
    rig.report("z", false);
    assert_eq!(rig.writing(), NONE);
    rig.wait(0.25);
    assert_eq!(rig.writing(), ["z"]);
}
