use std::time::Duration;

use serde_json::json;

use crate::{
    api::RuleStatus,
    policy::{
        digest::Digest,
        fixtures::*,
        node::{Node, Record},
        plan::{Context, change::Action, plan},
        preview::{self, NodeCopy},
        requirements::sources::{SourceUpdate, State, Update},
        rule::Rule,
        status::{Circles, Failure, NodeState, Standing, Tally, status},
        takeover,
        text::Text,
        time::Moment,
    },
};

/// Evaluates and writes, and returns the actions.
fn step(copy: &mut NodeCopy, context: &Context) -> Vec<&'static str> {
    copy.streaks.track(&copy.node, context);
    let changes = plan(&copy.node, copy.memory(), context);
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
fn a_debt_that_is_spared_an_eviction_does_not_use_up_the_hold_after_of_a_requirement() {
    let checks = json!([{"name": "c", "namespace": "ns", "podTemplate": "t"}]);
    let mut scene =
        Scene::new([rule("r", json!({"holdAfter": "10s", "checks": checks, "taint": {"effect": "NoExecute"}}))]);
    let source = scene.rules.sources().pop_first().unwrap();
    scene.sources.apply(SourceUpdate { source, update: Update::Whole(State::Pods(Default::default())) });
    let mut n = NodeCopy::from(Node { recheck: Some(Digest::of("again")), ..node("n", "a", None) });
    let script: [(_, _, &[&str]); 5] =
        [(0, true, &[]), (60, true, &[]), (61, false, &[]), (70, false, &[]), (71, false, &["added"])];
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
    let (_, changes_in) =
        Standing::of(scene.rules.by_name("r").unwrap(), free.state(), &Circles::default(), &scene.at(59));
    assert_eq!(changes_in, Some(Duration::from_secs(1)));
    assert_eq!(step(&mut free, &scene.at(60)), ["added"]);
    free.node.conditions[0].seen_changing = Some(scene.at(61).now.instant.into());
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
    preview::run_to_end(&mut fleet, &scene.at(0));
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
    let holds = takeover::holds_in(&serde_json::from_value(json!({"nodeEvaluations": [entry]})).unwrap());
    let scene = Scene::new([Rule { upstream_holds: holds.into(), ..rule("r", json!({})) }]);
    for (created, taints_left) in [(4000, 0), (5000, 0), (6000, 1)] {
        let left =
            Node { created: Moment(created), taints: vec![taint(KEY, "NoSchedule")].into(), ..node("n", "b", None) };
        let mut fleet = [NodeCopy::from(left)];
        preview::run_to_end(&mut fleet, &scene.at(0));
        assert_eq!((fleet[0].node.taints.len(), fleet[0].node.records.len()), (taints_left, 0));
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
    let blank = NodeCopy::from(Node::default());
    let state = |node| NodeState { node, failures: &failures, ..blank.state() };
    let (rule, context) = (scene.rules.by_name("r").unwrap(), scene.at(0));
    let find = |name: &Text| nodes.get(name.parse::<usize>().unwrap()).map(state);
    let tally = Tally::of(rule, nodes.iter().map(state), &context);
    let (status, _) = status(rule, &tally, find, &RuleStatus::default(), 5000, &context);
    assert!(serde_json::to_string(&status).unwrap().replace('<', "\\u003c").len() < 1 << 20);
    let summary = status.summary.unwrap();
    assert_eq!((summary.failed, summary.omitted + status.node_evaluations.unwrap().len()), (5000, 5000));
}

#[test]
fn what_an_omitted_budget_and_an_omitted_hold_after_mean() {
    let label = json!([{"key": "a", "operator": "Exists"}]);
    let cases = [
        ("NoSchedule", json!({"labels": label}), 0, [10, 10, 11, 2500]),
        ("PreferNoSchedule", json!({"resources": [{"name": "cpu"}]}), 30, [10, 10, 11, 2500]),
        ("NoSchedule", json!({"csiDrivers": [{"name": "a"}]}), 30, [10, 10, 11, 2500]),
        ("NoExecute", json!({}), 0, [1, 2, 3, 500]),
        ("NoExecute", json!({"daemonSets": [{"namespace": "a", "name": "b"}]}), 300, [1, 2, 3, 500]),
    ];
    for (effect, mut changes, hold_after, limits) in cases {
        changes["taint"] = json!({"effect": effect});
        (changes["holdAfter"], changes["disruptionBudget"]) = (json!(null), json!(null));
        let spec = rule("r", changes).spec.unwrap();
        assert_eq!(spec.hold_after.as_secs(), hold_after, "{spec:?}");
        assert_eq!([0, 20, 21, 5000].map(|matched| spec.budget.unwrap().limit(matched)), limits, "{spec:?}");
    }
}

#[test]
fn a_taint_that_was_removed_comes_back_unless_it_would_evict_from_a_node_that_is_not_known_to_fail() {
    let unloaded = json!([{"namespace": "ns", "name": "ds"}]);
    let cases = [
        ("NoSchedule", false, None, true),
        ("NoSchedule", true, None, true),
        ("NoSchedule", true, Some(&unloaded), true),
        ("NoExecute", false, None, true),
        ("NoExecute", true, None, false),
        ("NoExecute", true, Some(&unloaded), false),
    ];
    for (effect, up, daemon_sets, comes_back) in cases {
        let changes = json!({"taint": {"effect": effect}, "releaseAfter": "1m", "daemonSets": daemon_sets});
        let (scene, mut n) =
            (Scene::new([rule("r", changes)]), NodeCopy::from(Node { created: NOW, ..node("n", "a", None) }));
        assert_eq!(step(&mut n, &scene.at(0)), ["added"]);
        n.node.taints.clear();
        set_up(&mut n, up);
        assert_eq!(step(&mut n, &scene.at(200)) == ["added"], comes_back, "{effect} {up} {daemon_sets:?}");
    }
}

#[test]
fn which_holds_pass_to_another_rule_when_theirs_is_deleted() {
    let other = json!([{"type": "Other", "requiredStatus": "True"}]);
    let cases = [
        (json!({}), [true, true]),
        (json!({"suspend": true}), [true, true]),
        (json!({"conditions": other}), [true, false]),
        (json!({"conditions": other, "suspend": true}), [false, false]),
        (json!({"dryRun": true}), [false, false]),
        (json!({"nodeSelector": {"matchLabels": {"pool": "b"}}}), [false, false]),
    ];
    for (mut changes, expected) in cases {
        changes["disruptionBudget"] = json!(0);
        let passes = [NOW, Moment(0)].map(|created| {
            let mut n = NodeCopy::from(Node { created, ..node("n", "a", None) });
            step(&mut n, &Scene::new([rule("old", json!({}))]).at(0));
            let record = n.node.record(&"uid-old".into()).unwrap().clone();
            let deleted = Rule { terminating: true, ..rule("old", json!({})) };
            step(&mut n, &Scene::new([deleted, rule("new", changes.clone())]).at(600));
            let passed = n.node.record(&"uid-new".into()) == Some(&Record { rule: "new".into(), ..record });
            assert_eq!([n.node.taints.len(), n.node.records.len()], [usize::from(passed); 2], "{changes}");
            passed
        });
        assert_eq!(passes, expected, "{changes}");
    }
}

#[test]
fn only_a_lasting_taint_makes_a_daemon_set_not_meant_for_a_node() {
    let temporary = [
        "readiness.k8s.io/a",
        "startup-taint.cluster-autoscaler.kubernetes.io/a",
        "node.kubernetes.io/not-ready",
        "node.cloudprovider.kubernetes.io/uninitialized",
        "node.cluster.x-k8s.io/uninitialized",
        "karpenter.sh/unregistered",
        "node.cilium.io/agent-not-ready",
        "example.com/of-a-stored-rule",
    ];
    let needed = json!([{"namespace": "ns", "name": "ds", "whereScheduled": true}]);
    let stored = rule("stored", json!({"taint": {"key": "example.com/of-a-stored-rule"}, "dryRun": true}));
    let mut scene = Scene::new([rule("r", json!({"conditions": null, "daemonSets": needed})), stored]);
    scene.sources.apply(news_of("ds", tolerating(json!([{"key": KEY, "operator": "Exists"}]))));
    let is_held = |key, effect| {
        !step(&mut Node { taints: vec![taint(key, effect)].into(), ..node("n", "a", None) }.into(), &scene.at(0))
            .is_empty()
    };
    assert_eq!(temporary.map(|key| is_held(key, "NoSchedule")), [true; 8]);
    let effects = ["NoSchedule", "NoExecute", "PreferNoSchedule"];
    assert_eq!(effects.map(|effect| is_held("node-role.kubernetes.io/control-plane", effect)), [false, false, true]);
}

#[test]
fn a_timeout_stands_still_behind_another_rules_taint_and_goes_on_from_where_it_was() {
    let waits = json!({
        "conditions": null,
        "daemonSets": [{"namespace": "ns", "name": "ds"}],
        "enforcementMode": "bootstrap-only",
        "holdTimeout": "60s",
        "timeoutAction": "Release",
    });
    let mut scene = Scene::new([rule("a", json!({"taint": {"key": "readiness.k8s.io/a"}})), rule("b", waits)]);
    scene.sources.apply(news_of("ds", tolerating(json!([{"key": KEY, "operator": "Exists"}]))));
    let mut n = NodeCopy::from(node("n", "a", Some(true)));
    // It has used 20 s when the other taint comes. Nothing is evaluated from then until that taint can go.
    let script: [(_, _, &[&str]); 6] = [
        (0, true, &["added"]),
        (20, false, &["added"]),
        (500, true, &["removed"]),
        (500, true, &[]),
        (539, true, &[]),
        (540, true, &["removed"]),
    ];
    for (second, up, actions) in script {
        set_up(&mut n, up);
        assert_eq!(step(&mut n, &scene.at(second)), actions, "at {second}s");
    }
}
