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
