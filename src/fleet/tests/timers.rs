//! What happens when nothing does.

use super::rig::*;
use crate::policy::rule::Rule;

#[test]
fn an_idle_fleet_has_no_deadline() {
    let mut rig = Rig::leader([rule("r", json!({"disruptionBudget": 1}))], [failing("a"), failing("b"), healthy("c")]);
    rig.accept_all();
    rig.wait(1.0);
    assert_eq!((rig.tainted(), rig.fleet.next_deadline()), (vec!["a"], None));
}

#[test]
fn hold_after_and_release_after_run_out_on_time_and_a_break_starts_them_again() {
    let mut rig = Rig::leader([rule("r", json!({"holdAfter": "10s", "releaseAfter": "5s"}))], [failing("n")]);
    for (up, seconds) in [(false, 10.0), (true, 5.0)] {
        rig.report("n", up);
        rig.wait(seconds - 1.0);
        rig.report("n", !up);
        rig.report("n", up);
        rig.wait(seconds - 0.1);
        assert_eq!(rig.writing(), NONE);
        rig.wait(0.2);
        rig.accept("n");
        assert_eq!(rig.tainted().is_empty(), up);
    }
}

#[test]
fn a_hold_that_times_out_is_told_once() {
    let mut rig = Rig::leader([rule("r", json!({"holdTimeout": "30s"}))], [failing("n")]);
    let told = |rig: &Rig| {
        (rig.notices(|notice| matches!(notice, Notice::TimedOut { .. })), rig.counts("r").summary.timed_out)
    };
    rig.accept("n");
    rig.wait(29.9);
    assert_eq!(told(&rig), (0, 0));
    rig.wait(0.2);
    assert_eq!(told(&rig), (1, 1));
    rig.set_rules([rule("r", json!({"holdTimeout": "20s"}))]);
    rig.wait(100.0);
    assert_eq!(told(&rig), (1, 1));
}

#[test]
fn each_heartbeat_puts_staleness_off() {
    let mut rig = Rig::leader([rule("r", json!({"maxConditionAge": "60s"}))], [healthy("n")]);
    for _ in 0..3 {
        rig.wait(59.0);
        rig.report("n", true);
    }
    rig.wait(59.9);
    assert_eq!((rig.writing(), rig.evaluations(Evaluation::Succeeded)), (vec![], 1));
    rig.wait(0.2);
    assert_eq!(rig.writing(), ["n"]);
}

#[test]
fn a_dry_run_follows_the_clock_too() {
    let dry_run = rule("r", json!({"dryRun": true, "disruptionBudget": 0}));
    let mut rig = Rig::leader([dry_run], [Node { created: NOW, ..failing("n") }]);
    rig.wait(119.0);
    assert_eq!((rig.counts("r").to_add, rig.counts("r").summary.deferred), (1, 0));
    rig.wait(2.0);
    assert_eq!((rig.counts("r").to_add, rig.counts("r").summary.deferred), (0, 1));
}

#[test]
fn a_burst_of_changes_reconciles_the_rule_that_it_concerns_once() {
    let other = rule("other", json!({"nodeSelector": {"matchLabels": {"pool": "b"}}}));
    let mut rig = Rig::leader([rule("r", json!({})), other], []);
    rig.wait(1.0);
    rig.effects.clear();
    (0..10).for_each(|n| rig.put(healthy(&format!("n{n}"))));
    rig.wait(1.0);
    assert_eq!(rig.count(|effect| matches!(effect, Effect::ReconcileRule(name) if &**name == "r")), 1);
    assert_eq!(rig.count(|effect| matches!(effect, Effect::ReconcileRule(_))), 1);
}

#[test]
fn the_end_of_a_bypass_reconciles_a_rule_that_selects_no_node() {
    let mut rig = Rig::leader([rule("r", json!({"bypassUntil": NOW.plus(std::time::Duration::from_secs(60))}))], []);
    rig.wait(59.0);
    rig.effects.clear();
    rig.wait(2.0);
    assert!(matches!(rig.effects[..], [Effect::ReconcileRule(_)]) && rig.fleet.next_deadline().is_none());
}

#[test]
fn a_new_generation_reconciles_its_rule_even_if_the_rule_acts_as_before() {
    let (first, other) = (rule("r", json!({})), rule("other", json!({})));
    let mut rig = Rig::leader([first.clone(), other.clone()], []);
    rig.wait(1.0);
    rig.effects.clear();
    rig.set_rules([Rule { generation: first.generation + 2, ..first }, other]);
    rig.wait(1.0);
    assert_eq!(rig.count(|effect| matches!(effect, Effect::ReconcileRule(name) if &**name == "r")), 1);
    assert_eq!(rig.count(|effect| matches!(effect, Effect::ReconcileRule(_))), 1);
}
