use std::time::Duration;

use serde_json::{Value, json};

use crate::{
    api::{EvaluationStatus, RuleEntry},
    policy::{
        evaluation::{Draft, digest},
        fixtures::*,
        node::{Disposal, Id},
        plan::{Context, plan, plan_for},
        preview::NodeCopy,
        rule::Rule,
        status::Circles,
        time::Moment,
        tolerations::keys_to_tolerate,
    },
};

fn failing() -> NodeCopy {
    NodeCopy::from(node("n", "a", Some(false)))
}

fn draft(copy: &NodeCopy, context: &Context) -> Draft {
    Draft::of(copy.state(), &Circles::default(), context)
}

/// Writes the node, and then its status.
fn step(copy: &mut NodeCopy, stored: &EvaluationStatus, context: &Context) -> EvaluationStatus {
    copy.streaks.track(&copy.node, context);
    plan(&copy.node, copy.memory(), context).iter().for_each(|change| change.apply_to(&mut copy.node));
    draft(copy, context).status(stored)
}

fn first_status(copy: &mut NodeCopy, rules: impl IntoIterator<Item = Rule>) -> EvaluationStatus {
    step(copy, &EvaluationStatus::default(), &Scene::new(rules).at(0))
}

fn entry(status: &EvaluationStatus) -> &RuleEntry {
    &status.rules.as_ref().unwrap()[0]
}

fn why(status: &EvaluationStatus) -> &str {
    &status.conditions[0].message
}

/// The five dates in seconds after [`NOW`]: first, last, observed, added and removed.
fn dates(status: &EvaluationStatus) -> [Option<u64>; 5] {
    let all = entry(status).dates.clone();
    [all.first_evaluated_at, all.last_evaluated_at, all.taint_observed_at, all.taint_added_at, all.taint_removed_at]
        .map(|date| date.map(|date| Moment::from(date.0).since(NOW).as_secs()))
}

#[test]
fn the_dates_follow_a_hold_even_if_it_ends_and_begins_again_between_two_writes() {
    let (scene, mut copy) = (Scene::new([rule("r", json!({}))]), failing());
    let mut report = |up, stored: &EvaluationStatus, seconds| {
        copy.node.conditions = [condition("Up", up)].into();
        step(&mut copy, stored, &scene.at(seconds))
    };
    let held = report(false, &EvaluationStatus::default(), 1);
    assert_eq!((&*held.state, dates(&held)), ("NotAvailable", [Some(1), Some(1), Some(1), Some(1), None]));
    let released = report(true, &held, 2);
    assert_eq!((&*released.state, dates(&released)), ("Available", [Some(1), Some(2), None, None, Some(2)]));
    assert_eq!(report(true, &released, 3), released);
    assert_eq!(dates(&report(false, &held, 4)), [Some(1), Some(4), Some(4), Some(4), None]);
}

#[test]
fn an_adopted_taint_was_not_added_and_a_rule_that_is_made_anew_has_new_dates() {
    let mut copy = failing();
    copy.node.taints.push(taint(KEY, "NoSchedule"));
    let adopted = first_status(&mut copy, [rule("r", json!({}))]);
    assert_eq!(dates(&adopted), [Some(0), Some(0), Some(0), None, None]);
    let anew = Scene::new([Rule { uid: "another".into(), ..rule("r", json!({})) }]);
    assert_eq!(dates(&step(&mut copy, &adopted, &anew.at(5)))[0], Some(5));
}

#[test]
fn time_alone_changes_nothing_and_the_digest_stands_for_the_status() {
    let (scene, mut copy) = (
        Scene::new([rule(
            "r",
            json!({"enforcementMode": "bootstrap-only", "holdTimeout": "1h", "timeoutAction": "Release"}),
        )]),
        failing(),
    );
    let held = step(&mut copy, &EvaluationStatus::default(), &scene.at(0));
    assert_eq!(
        entry(&held).message,
        "The rule has held the node since 1970-01-01T01:00:00Z. The node does not meet Up (False). Fix what Up reports. \
         The taint goes when every requirement is met. It goes anyway at 1970-01-01T02:00:00Z."
    );
    assert_eq!(step(&mut copy, &held, &scene.at(600)), held);
    assert_eq!(draft(&copy, &scene.at(600)).digest(), digest(held.clone()));
    let mut undated = held.clone();
    undated.rules.as_mut().unwrap()[0].dates.taint_observed_at = None;
    assert_ne!(digest(undated), digest(held));
}

#[test]
fn a_report_from_before_the_boot_is_looked_at_again_when_it_goes_stale() {
    let scene = Scene::new([rule("r", json!({"rejoinOn": ["Reboot"], "maxConditionAge": "1m"}))]);
    let (mut copy, mut status) = (NodeCopy::from(node("n", "a", Some(true))), EvaluationStatus::default());
    for boot in ["first", "second"] {
        copy.node.boot_id = Id::parse(boot);
        status = step(&mut copy, &status, &scene.at(10));
    }
    assert_eq!(why(&status), "Held by r for Up (reported before the boot).");
    let wake_in = plan_for(scene.rules.by_name("r").unwrap(), &copy.node, copy.memory(), &scene.at(10)).wake_in;
    assert_eq!(wake_in, Some(Duration::from_secs(50)));
    assert_eq!(why(&step(&mut copy, &status, &scene.at(60))), "Held by r for Up (stale).");
}

#[test]
fn a_failing_node_that_is_not_held_says_why() {
    let cases = [
        (
            json!({"disruptionBudget": 1}),
            None,
            "r (deferred)",
            "The taint is deferred. The node is tainted when there is",
        ),
        (json!({}), Some("r"), "r (exempt)", "The node is exempt."),
        (json!({"bypassUntil": "1971-01-01T00:00:00Z"}), None, "r (bypassed)", "The rule is bypassed."),
        (json!({"holdAfter": "1m"}), None, "r", "once it has failed for 1m"),
        (json!({"suspend": true}), None, "r", "The rule is suspended"),
    ];
    for (changes, exempt_from, short, long) in cases {
        let mut copy = failing();
        copy.node.exempt_from = exempt_from.map(Into::into);
        let status = first_status(&mut copy, [rule("r", changes)]);
        assert_eq!(why(&status), format!("No rule holds the node. It does not meet {short}."));
        assert!(entry(&status).message.contains(long), "{status:?}");
    }
}

#[test]
fn a_rule_that_is_not_enforced_is_listed_only_while_it_holds_the_node() {
    let live = || rule("r", json!({}));
    let others = [
        rule("r", json!({"dryRun": true})),
        rule("r", json!({"suspend": true, "nodeSelector": {"matchLabels": {"pool": "b"}}})),
        Rule { terminating: true, ..live() },
        Rule { spec: Err("broken".to_owned().into()), ..live() },
    ];
    let mut held = failing();
    first_status(&mut held, [live()]);
    for other in others {
        let scene = Scene::new([other]);
        let [free, held] =
            [&failing(), &held].map(|copy| draft(copy, &scene.at(0)).status(&EvaluationStatus::default()));
        assert_eq!((free.rules, &*held.state), (None, "NotAvailable"));
    }
}

#[test]
fn a_process_that_has_just_started_leaves_the_stored_entry_alone_until_it_knows_as_much() {
    let silent = || {
        let mut copy = NodeCopy::from(node("n", "a", Some(true)));
        copy.node.conditions[0].heartbeat = Moment(0);
        copy
    };
    let daemon_set = json!({"conditions": null, "daemonSets": [{"namespace": "ns", "name": "agent"}]});
    let cases = [
        (json!({"holdAfter": "1m", "disruptionBudget": 1}), failing()),
        (json!({"maxConditionAge": "1m"}), silent()),
        (daemon_set, failing()),
    ];
    for (changes, mut copy) in cases {
        let mut scene = Scene::new([rule("r", changes.clone())]);
        scene.sources.apply(news_of("agent", tolerating(json!([{"operator": "Exists"}]))));
        step(&mut copy, &EvaluationStatus::default(), &scene.at(0));
        let stored = step(&mut copy, &EvaluationStatus::default(), &scene.at(100));
        assert_eq!(entry(&stored).rule_status, "Unsatisfied");

        let (restarted, mut copy) = (Scene::new([rule("r", changes)]), NodeCopy::from(copy.node));
        assert_ne!(draft(&copy, &restarted.at(0)).digest(), digest(stored.clone()));
        assert_eq!(step(&mut copy, &stored, &restarted.at(0)), stored);
    }
}

#[test]
fn what_does_not_fit_upstreams_limits_is_what_matters_least() {
    let met = (0..31).map(|n| json!({"type": format!("C{n}"), "requiredStatus": "Unknown"}));
    let labels = ["a", "b", "c"].map(|key| json!({"key": key, "operator": "Exists"}));
    let holder = rule("z", json!({"conditions": Value::from_iter(met), "labels": labels}));
    let passing =
        json!({"conditions": [{"type": "Up", "requiredStatus": "False"}], "taint": {"key": "readiness.k8s.io/b"}});
    let rules = (0..100).map(|n| rule(&format!("r{n}"), passing.clone())).chain([holder]);
    let status = first_status(&mut failing(), rules);
    let results = &entry(&status).readiness_conditions;
    assert_eq!((status.rules.as_ref().unwrap().len(), &*entry(&status).rule_name, results.len()), (100, "z", 32));
    assert_eq!(
        Vec::from_iter(results[..4].iter().map(|result| &result.type_)),
        ["label/a", "label/b", "label/c", "C0"]
    );
}

#[test]
fn the_summary_names_a_few_holders_and_a_taint_that_no_rule_owns() {
    let mut copy = failing();
    copy.node.taints.push(taint("readiness.k8s.io/stray", "NoSchedule"));
    let status = first_status(&mut copy, ["a", "b", "c", "d", "e"].map(|name| rule(name, json!({}))));
    assert_eq!(
        why(&status),
        "Held by a for Up (False); by b for Up (False); by c for Up (False); by 2 more rules. It carries \
         readiness.k8s.io/stray:NoSchedule, which no rule owns."
    );
}

#[test]
fn nobody_is_told_to_mend_a_node_that_is_being_deleted() {
    let mut copy = failing();
    copy.node.disposal = Disposal::UnderWay;
    let status = first_status(&mut copy, [rule("r", json!({}))]);
    assert!(entry(&status).message.ends_with("Up (False). The Node is being deleted."), "{status:?}");
}

#[test]
fn the_keys_to_tolerate_are_those_of_noschedule_taints_that_are_staying() {
    let with = |name: &str, key: &str, effect: &str| {
        rule(
            name,
            json!({"taint": {"key": format!("readiness.k8s.io/{key}"), "effect": effect}, "dryRun": name == "a"}),
        )
    };
    let scene = Scene::new([
        with("a", "z", "NoSchedule"),
        with("b", "y", "NoSchedule"),
        with("c", "y", "NoSchedule"),
        with("d", "evicts", "NoExecute"),
        with("e", "soft", "PreferNoSchedule"),
        Rule { terminating: true, ..with("f", "going", "NoSchedule") },
    ]);
    assert_eq!(keys_to_tolerate(&scene.rules), "readiness.k8s.io/y,readiness.k8s.io/z");
}
