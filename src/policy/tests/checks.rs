//! Checks and replacements, where the real tests would have to wait for a minute.

use serde_json::{Value, json};

use crate::policy::{
    fixtures::{NOW, Scene, condition, node, rule},
    launches::{Deed, Launcher, Stock},
    node::{Began, Node, Record},
    plan::replacement::is_held_from_the_start,
    requirements::{
        check::CHECK_LABEL,
        pod_status::Stage,
        pods::{Pod, PodUpdate, Pods, Run},
        sources::{SourceId, SourceUpdate, State, Update},
    },
    rule::Rule,
    time::Moment,
};

fn checking(changes: Value) -> Rule {
    let mut spec = json!({"checks": [{"name": "c", "namespace": "ns", "podTemplate": "t", "parallelism": 1}]});
    json_patch::merge(&mut spec, &changes);
    rule("r", spec)
}

/// A Ready node that was made at the epoch, and that the rule has held since this many seconds later.
fn held(name: &str, rule: &Rule, began: Began, seconds: i64) -> Node {
    let spec = rule.valid().unwrap();
    let record = Record::new(&rule.name, &spec.taint, began, Moment(seconds * 1000));
    Node {
        taints: vec![spec.whole_taint.clone()].into(),
        records: vec![(rule.uid.clone(), Some(record))].into(),
        conditions: [condition("Up", true), condition("Ready", true)].into(),
        ..node(name, "a", None)
    }
}

#[test]
fn the_name_of_a_checks_pod_is_fixed() {
    let (rule, node) = (checking(json!({})), Node { boot_id: Some("b-1".into()), ..node("n", "a", None) });
    assert_eq!(rule.valid().unwrap().checks[0].pod_prefix(&rule.uid, &node), "c-a0bc0bfa30cf92d3-");
}

#[test]
fn a_hold_that_began_late_may_be_of_a_node_that_has_served() {
    let rule = checking(json!({"joinWindow": "5m"}));
    let cases = [
        (Began::Joining, 60),
        (Began::Joining, 61),
        (Began::Adopted, 300),
        (Began::Adopted, 301),
        (Began::InService, 0),
    ];
    let verdicts = cases.map(|(began, seconds)| {
        is_held_from_the_start((&rule, rule.valid().unwrap()), &held("n", &rule, began, seconds))
    });
    assert_eq!(verdicts, [true, false, true, false, false]);
}

#[test]
fn a_stuck_pod_is_named_after_20_s_and_gives_way_after_a_minute_if_another_node_waits() {
    let rule = checking(json!({}));
    let nodes = ["stuck", "waiting"].map(|name| held(name, &rule, Began::Joining, 0));
    let name = format!("{}1", rule.valid().unwrap().checks[0].pod_prefix(&rule.uid, &nodes[0])).as_str().into();
    let stage = Stage::Pending(Some("no room".to_owned()));
    let run =
        Run { uid: "p".into(), node_uid: nodes[0].uid.clone(), is_scheduled: false, made_from: "t".into(), stage };
    let pod = Pod { name, state: None, transition: NOW, created: NOW, since: NOW, run: Some(run.into()) };
    let (mut scene, mut pods) = (Scene::new([rule.clone()]), Pods::default());
    pods.extend([PodUpdate { node: "stuck".into(), name: pod.name.clone(), pod: Some(pod), seen: NOW }]);
    let source = SourceId::Pods { namespace: "ns".into(), selector: CHECK_LABEL.into() };
    scene.sources.apply(SourceUpdate { source, update: Update::Whole(State::Pods(pods.clone())) });
    let stock = Stock { pods: [("ns".into(), pods)].into(), digests: [("c".into(), "t".into())].into() };
    let decided = |seconds, count| {
        let find = |name: &_| nodes.iter().find(|node| node.name == *name);
        let launches = Launcher::default().decide(&rule, &stock, nodes.iter().take(count), find, &scene.at(seconds));
        assert!(launches.orders.iter().all(|order| matches!(order.deed, Deed::Delete(_))));
        (launches.obstacle.is_some(), launches.orders.len())
    };
    assert_eq!(
        [decided(19, 2), decided(20, 2), decided(60, 1), decided(60, 2)],
        [(false, 0), (true, 0), (true, 0), (true, 1)]
    );
}
