use std::time::Duration;

use serde_json::json;

use crate::{
    api::RuleStatus,
    policy::{
        fixtures::*,
        node::Node,
        plan::{Context, Memory, change::Action, plan},
        preview::{self, NodeCopy},
        requirements::sources::State,
        status::{Failure, NodeState, Standing, Tally, status},
        takeover::UpstreamHolds,
        text::Text,
        time::Moment,
    },
};

/// Evaluates and writes, and returns the actions.
fn step(copy: &mut NodeCopy, context: &Context) -> Vec<&'static str> {
    copy.memory.track(&copy.node, context);
    let changes = plan(&copy.node, &copy.memory, context);
    changes.iter().for_each(|change| change.apply_to(&mut copy.node));
    let name = |action: &Action| match action {
        Action::Added(_) => "added",
        Action::Adopted(_) => "adopted",
        Action::Removed(..) => "removed",
    };
    changes.iter().flat_map(|change| &change.rules).filter_map(|rule| rule.action.as_ref()).map(name).collect()
}

fn set_up(copy: &mut NodeCopy, up: bool) {
    copy.node.conditions = [condition("Up", up)].into();
}

#[test]
fn the_table_of_holding_and_releasing() {
    let scene = Scene::new([rule("r", json!({}))]);
    let cases: [(_, _, &[&str]); 4] =
        [(false, false, &["added"]), (false, true, &["adopted"]), (true, true, &["removed"]), (true, false, &[])];
    for (up, tainted, actions) in cases {
        let mut n = NodeCopy::from(node("n", "a", Some(up)));
        n.node.taints.extend(tainted.then(|| taint(KEY, "NoSchedule")));
        assert_eq!(step(&mut n, &scene.at(0)), actions);
        assert_eq!((n.node.taints.len(), n.node.records.len()), (usize::from(!up), usize::from(!up)));
    }
}

#[test]
fn a_missing_condition_counts_as_its_default_else_unknown() {
    let cases = [
        ("False", None, true),
        ("False", Some("False"), false),
        ("Unknown", None, false),
        ("True", Some("False"), true),
    ];
    for (required, default, is_held) in cases {
        let conditions = json!([{"type": "Up", "requiredStatus": required, "defaultStatus": default}]);
        let scene = Scene::new([rule("r", json!({"conditions": conditions}))]);
        assert_eq!(
            !step(&mut NodeCopy::from(node("n", "a", None)), &scene.at(0)).is_empty(),
            is_held,
            "{required} {default:?}"
        );
    }
}

#[test]
fn a_break_starts_hold_after_and_release_after_again() {
    let scene = Scene::new([rule("r", json!({"holdAfter": "10s", "releaseAfter": "5s"}))]);
    let mut n = NodeCopy::from(node("n", "a", None));
    let script: [(_, _, &[&str]); 10] = [
        (0, false, &[]),
        (9, true, &[]),
        (10, false, &[]),
        (19, false, &[]),
        (20, false, &["added"]),
        (21, true, &[]),
        (25, false, &[]),
        (26, true, &[]),
        (30, true, &[]),
        (31, true, &["removed"]),
    ];
    for (second, up, actions) in script {
        set_up(&mut n, up);
        assert_eq!(step(&mut n, &scene.at(second)), actions, "at {second}s");
    }
}

#[test]
fn a_joining_node_is_held_at_once_whatever_the_guard_rails() {
    let scene = Scene::new([rule("r", json!({"holdAfter": "1h", "disruptionBudget": 0}))]);
    assert_eq!(step(&mut NodeCopy::from(Node { created: NOW, ..node("n", "a", None) }), &scene.at(119)), ["added"]);
    assert!(step(&mut NodeCopy::from(Node { created: NOW, ..node("n", "a", None) }), &scene.at(120)).is_empty());
}

#[test]
fn staleness_neither_taints_nor_releases_until_nodes_have_been_watched_long_enough() {
    let scene = Scene::new([rule("r", json!({"maxConditionAge": "60s"}))]);
    let mut free = NodeCopy::from(node("n", "a", Some(true)));
    free.node.conditions[0].heartbeat = Moment(1);
    let mut tainted = free.clone();
    tainted.node.taints.push(taint(KEY, "NoSchedule"));
    assert!(step(&mut free, &scene.at(59)).is_empty() && step(&mut tainted, &scene.at(59)).is_empty());
    let (_, changes_in) = Standing::of(scene.rules.by_name("r").unwrap(), free.state(), &scene.at(59));
    assert_eq!(changes_in, Some(Duration::from_secs(1)));
    assert_eq!(step(&mut free, &scene.at(60)), ["added"]);
    free.node.conditions[0].seen_changing = Some(scene.at(61).now.instant);
    assert_eq!(step(&mut free, &scene.at(62)), ["removed"], "a reporter with a wrong clock is still alive");
}

#[test]
fn a_timeout_completes_the_node() {
    let changes = json!({"enforcementMode": "bootstrap-only", "holdTimeout": "30s", "timeoutAction": "Release"});
    let (scene, mut n) = (Scene::new([rule("r", changes)]), NodeCopy::from(node("n", "a", None)));
    let actions = [0, 29, 30, 31].map(|second| step(&mut n, &scene.at(second)).join(""));
    assert_eq!((actions, n.node.markers.len()), (["added", "", "removed", ""].map(String::from), 1));
}

#[test]
fn a_percentage_rounds_up_and_is_filled_in_name_order() {
    let scene = Scene::new([rule("r", json!({"disruptionBudget": "10%"}))]);
    let mut fleet: Vec<_> = (0..21).map(|n| NodeCopy::from(node(&format!("n{n:02}"), "a", Some(n == 1)))).collect();
    preview::settle(&mut fleet, &scene.at(0));
    let held: Vec<_> = fleet.iter().filter(|m| !m.node.taints.is_empty()).map(|m| &*m.node.name).collect();
    assert_eq!(held, ["n00", "n02", "n03"]);
}

#[test]
fn a_daemon_set_at_fault_or_unreadable_holds_only_joining_nodes_and_one_not_loaded_holds_none() {
    let mut scene =
        Scene::new([rule("r", json!({"conditions": null, "daemonSets": [{"namespace": "ns", "name": "ds"}]}))]);
    assert!(step(&mut Node { created: NOW, ..node("n", "a", None) }.into(), &scene.at(0)).is_empty());
    let cases = [
        (State::Unreadable(String::new()), [true, false]),
        (State::DaemonSets(Vec::new()), [true, false]),
        (tolerating(json!([{"key": KEY, "value": "other"}])), [true, false]),
        (tolerating(json!([{"operator": "Exists"}])), [true, true]),
    ];
    for (state, expected) in cases {
        scene.sources.apply(news_of("ds", state.clone()));
        let is_held =
            |created| !step(&mut NodeCopy::from(Node { created, ..node("n", "a", None) }), &scene.at(0)).is_empty();
        assert_eq!([NOW, Moment(0)].map(is_held), expected, "{state:?}");
    }
}

#[test]
fn upstream_evidence_counts_only_for_a_node_older_than_it() {
    let entry = json!({"nodeName": "n", "taintStatus": "Present", "lastEvaluationTime": "1970-01-01T00:00:05Z"});
    let mut reported = UpstreamHolds::default();
    reported.read(&rule("r", json!({})), &serde_json::from_value(json!({"nodeEvaluations": [entry]})).unwrap());
    for (created, actions) in [(4000, vec!["removed"]), (6000, vec![])] {
        let left = Node { created: Moment(created), taints: vec![taint(KEY, "NoSchedule")], ..node("n", "b", None) };
        let mut scene = Scene::new([rule("r", json!({}))]);
        scene.takeover.search(&scene.rules, &reported, [&left].into_iter());
        assert_eq!(step(&mut left.into(), &scene.at(0)), actions);
    }
}

#[test]
fn the_largest_status_stays_under_a_mebibyte_with_exact_counts() {
    let conditions: Vec<_> = (0..32).map(|n| json!({"type": format!("{n:<>316}"), "requiredStatus": "True"})).collect();
    let scene = Scene::new([rule("r", json!({"conditions": conditions}))]);
    let nodes: Vec<_> = (0..5000).map(|n| node(&format!("{n:0253}"), "a", None)).collect();
    let failures = [Failure {
        has_lapsed: false,
        rule_uid: "uid-r".into(),
        reason: "AddTaintError",
        message: "<".repeat(1024).as_str().into(),
        is_about_content: false,
        since: NOW,
    }];
    let memory = Memory::default();
    let state = |node| NodeState { node, memory: &memory, failures: &failures };
    let (rule, context) = (scene.rules.by_name("r").unwrap(), scene.at(0));
    let find = |name: &Text| nodes.get(name.parse::<usize>().unwrap()).map(state);
    let tally = Tally::of(rule, nodes.iter().map(state), &context);
    let (status, _) = status(rule, &tally, find, &RuleStatus::default(), 5000, &context);
    assert!(serde_json::to_string(&status).unwrap().replace('<', "\\u003c").len() < 1 << 20);
    let summary = status.summary.unwrap();
    assert_eq!((summary.failed, summary.omitted + status.node_evaluations.unwrap().len()), (5000, 5000));
}
