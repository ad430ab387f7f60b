//! The oracle objects to what it should.

use super::{
    guard_rails::LIVE_REPORTER,
    oracle::{Ledger, Life, Sighting},
};
use crate::support::*;

#[test]
fn the_oracle_fails_each_kind_of_wrong_history() {
    let spec = rule("r", json!({"enforcementMode": "bootstrap-only", "disruptionBudget": 1}))["spec"].clone();
    let ledger =
        Ledger { lives: [("u".to_owned(), Life { specs: vec![(1, spec)], ended: None })].into(), ..Ledger::default() };
    let held =
        json!({"metadata": {"annotations": {format!("{RECORD}u"): r#"{"began":"in-service"}"#}}}).tainted(&[KEY]);
    let marked = json!({"metadata": {"annotations": {format!("{MARKER}u"): ""}}});
    let cases = [
        (vec![held.clone(), json!({})], "released while u was unmet"),
        (vec![json!({}), marked.clone()], "completed while unmet"),
        (vec![marked.clone(), marked.with(held.clone())], "gated again once completed"),
        (vec![json!({}).tainted(&["example.com/rival"])], "a foreign taint"),
        (vec![held.clone(), held.with(json!({"metadata": {"name": "second"}}))], "the budget of u is overspent"),
    ];
    for (states, words) in cases {
        let state = |(changes, version): (Value, u64)| {
            node("n", "False").with(changes).with(json!({"metadata": {"resourceVersion": version.to_string()}}))
        };
        let history: Vec<_> = states.into_iter().zip(2..).map(state).map(Sighting::State).collect();
        assert!(ledger.check_history(&history).unwrap_err().starts_with(words), "{words}");
    }
    assert!(
        ledger.check_at_rest(&[node("n", "").tainted(&[KEY])], &[]).unwrap_err().starts_with("a taint is stranded")
    );
}

#[test]
fn the_oracle_fails_a_wait_that_is_cut_short() {
    let at = |second: u32| format!("2030-01-01T00:00:0{second}Z");
    let state = |up: &str, turned: u32, seen: u32| {
        let up = json!({"type": "Up", "status": up, "lastTransitionTime": at(turned)});
        json!({"status": {"conditions": [up]}, "seenAt": at(seen), "metadata": {"name": LIVE_REPORTER, "labels": {"pool": "a"}}})
    };
    let record = json!({"key": KEY, "since": at(0)}).to_string();
    let held =
        |node: Value| node.with(json!({"metadata": {"annotations": {format!("{RECORD}u"): record}}})).tainted(&[KEY]);
    let check = |changes: Value, states: &[Value]| {
        let lives =
            [("u".to_owned(), Life { specs: vec![(1, rule("r", changes)["spec"].clone())], ended: None })].into();
        let numbered = |(node, version): (&Value, u64)| {
            node.clone().with(json!({"metadata": {"resourceVersion": version.to_string()}}))
        };
        let history: Vec<_> = states.iter().zip(2..).map(numbered).map(Sighting::State).collect();
        Ledger { lives, ..Ledger::default() }.check_history(&history).is_ok()
    };
    for (seen, is_right) in [(3, false), (4, true)] {
        let hold = [state("True", 0, 0), state("False", 1, 1), held(state("False", 1, seen))];
        let release = [held(state("False", 0, 0)), held(state("True", 1, 1)), state("True", 1, seen)];
        let timeout = [held(state("False", 0, 0)), state("False", 0, seen)];
        assert_eq!(check(json!({"holdAfter": "3s"}), &hold), is_right);
        assert_eq!(check(json!({"releaseAfter": "3s"}), &release), is_right);
        assert_eq!(check(json!({"holdTimeout": "4s", "timeoutAction": "Release"}), &timeout), is_right);
        assert!(!check(json!({"maxConditionAge": "1s"}), &hold), "the reporter is alive");
    }
}
