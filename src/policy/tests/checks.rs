//! Checks, where the real tests would have to wait for a minute.

use serde_json::{Value, json};

use crate::policy::{
    digest::Digest,
    fixtures::{NOW, Scene, condition, node, rule},
    launches::{Creation, Launcher, Step, Template, Templates},
    node::{Began, MarkerKind, Node, Record, check_result::CheckState},
    plan::{checks::Case, handover},
    preview::{NodeCopy, run_to_end, spare_from_checks},
    requirements::{
        check_pod::Run,
        pod_outcome::{Obstacle, ObstacleKind, Outcome, OutcomeKind, Stage},
        pods::{Pod, PodUpdate, Pods},
        sources::{SourceUpdate, State, Update},
    },
    rule::{Invalid, Rule},
    text::Text,
    time::Moment,
};

fn checking(changes: Value) -> Rule {
    let mut spec = json!({"checks": [{"name": "c", "namespace": "ns", "podTemplate": "t", "parallelism": 1}]});
    json_patch::merge(&mut spec, &changes);
    rule("r", spec)
}

/// A Ready node that was made at the epoch, and that the rule has held since this many seconds later.
pub(super) fn held(name: &str, rule: &Rule, began: Began, seconds: i64) -> Node {
    let spec = rule.valid().unwrap();
    let record = Record::new(&rule.name, &spec.taint, began, Moment(seconds * 1000));
    Node {
        taints: vec![spec.whole_taint.clone()].into(),
        records: vec![(rule.uid.clone(), Some(record))].into(),
        conditions: [condition("Up", true), condition("Ready", true)].into(),
        ..node(name, "a", None)
    }
}

fn templates(rule: &Rule) -> Templates {
    let (placement, claims) = Default::default();
    let template = Template { digest: Digest::of("t"), made_from: Digest::of("t"), placement, claims };
    [(rule.checks()[0].key.clone(), template)].into()
}

fn next_pod_name(scene: &Scene, node: &Node) -> Text {
    let case = Case::all(scene.rules.iter().next().unwrap(), node, &scene.at(0)).next().unwrap();
    case.check.next_pod_name(&case.current().unwrap().result)
}

/// The rule's one check has one pod, which is the node's first and was made at [`NOW`].
fn with_pod(rule: &Rule, node: &Node, stage: Stage) -> Scene {
    let (mut scene, mut pods, check) = (Scene::new([rule.clone()]), Pods::default(), &rule.checks()[0]);
    let run = Run {
        uid: "p".into(),
        node_uid: node.uid.clone(),
        rule_uid: Some(rule.uid.clone()),
        check_key: Some(check.key.clone()),
        template: Some(Digest::of("t")),
        made_from: Some(Digest::of("t")),
        hides_room: false,
        is_scheduled: false,
        is_alive: true,
        stage,
    };
    let name = next_pod_name(&scene, node);
    let pod = Pod { name: name.clone(), state: None, transition: NOW, created: NOW, since: NOW, run: Some(run.into()) };
    pods.extend([PodUpdate { node: node.name.clone(), name, pod: Some(pod), seen: NOW }]);
    scene.sources.apply(SourceUpdate { source: check.source.clone(), update: Update::Whole(State::Pods(pods)) });
    scene
}

#[test]
fn the_key_of_a_check_and_the_name_of_its_first_pod_are_fixed() {
    let rule = checking(json!({}));
    let node = Node { boot_id: Some("b-1".into()), ..held("n", &rule, Began::Joining, 0) };
    assert_eq!(*rule.checks()[0].key, Digest::of("c/ns/t").to_string());
    assert_eq!(&*next_pod_name(&Scene::new([rule]), &node), "c-a0bc0bfa30cf92d3-1");
}

#[test]
fn a_pod_that_was_made_for_one_request_does_not_answer_the_next_even_if_neither_was_stored() {
    let rule = checking(json!({}));
    let (scene, mut fleet) = (Scene::new([rule.clone()]), [NodeCopy::from(held("n", &rule, Began::Joining, 0))]);
    run_to_end(&mut fleet, &scene.at(0));
    let asked = |value| next_pod_name(&scene, &Node { recheck: Some(Digest::of(value)), ..fleet[0].node.clone() });
    assert_ne!(asked("first"), asked("second"));
}

#[test]
fn a_pod_that_seems_to_hang_fails_only_once_its_kubelet_has_had_time_to_report() {
    let rule = checking(json!({"checks": [{"name": "c", "namespace": "ns", "podTemplate": "t", "attempts": 1}]}));
    let node = held("n", &rule, Began::Joining, 0);
    let overdue = Outcome { kind: OutcomeKind::Failed, started: Moment(0), ending: Default::default() };
    let scene = with_pod(&rule, &node, Stage::Running { started: Moment(0), if_overdue: Some(overdue) });
    let state = |watched_for| Case::all(&rule, &node, &scene.at(watched_for)).next().unwrap().state();
    assert_eq!([state(119), state(120)], [Some(CheckState::Owed), Some(CheckState::Failed)]);
}

#[test]
fn a_result_stays_while_a_rule_that_cannot_be_understood_may_have_its_check() {
    let rule = checking(json!({}));
    let mut fleet = [NodeCopy::from(held("n", &rule, Began::Joining, 0))];
    let invalid = Rule { spec: Err(Invalid::from("a newer CRD".to_owned())), ..rule.clone() };
    let counts = [vec![rule], vec![invalid], vec![]].map(|rules| {
        run_to_end(&mut fleet, &Scene::new(rules).at(0));
        fleet[0].node.results.len()
    });
    assert_eq!(counts, [1, 1, 0]);
}

#[test]
fn a_wider_join_window_puts_no_node_in_debt_that_is_held_in_service_and_then_let_in() {
    let (old, new) = (checking(json!({})), checking(json!({"joinWindow": "24h"})));
    let mut fleet = [NodeCopy::from(Node { exempt_from: Some("r".into()), ..held("n", &old, Began::InService, 3000) })];
    let scene = Scene::new([new]);
    spare_from_checks(&mut fleet, &old, &scene.at(0));
    run_to_end(&mut fleet, &scene.at(0));
    assert!(fleet[0].node.taints.is_empty() && fleet[0].node.results.is_empty());
}

#[test]
fn a_wider_join_window_spares_no_node_that_another_rule_holds_on_its_way_in() {
    let (before, after) = (checking(json!({})), checking(json!({"joinWindow": "24h"})));
    let twin = Rule { name: "twin".into(), uid: "uid-twin".into(), ..before.clone() };
    let mut fleet = [Began::Joining, Began::InService].map(|began| NodeCopy::from(held("n", &twin, began, 0)));
    spare_from_checks(&mut fleet, &before, &Scene::new([after, twin]).at(0));
    assert_eq!(fleet.map(|copy| copy.node.markers.len()), [0, 1]);
}

#[test]
fn a_completed_heir_takes_over_the_hold_of_a_node_that_has_just_been_asked_for_a_test() {
    let heir = checking(json!({"enforcementMode": "bootstrap-only"}));
    let old = Rule { name: "old".into(), uid: "uid-old".into(), terminating: true, ..heir.clone() };
    let markers = vec![MarkerKind::Completed.of(&heir.uid)].into();
    let node = Node { markers, recheck: Some(Digest::of("now")), ..held("n", &old, Began::Joining, 0) };
    let scene = Scene::new([old, heir.clone()]);
    assert!(handover::offered(&heir, &node, &scene.at(0)).is_some());
}

#[test]
fn a_pod_that_the_watch_has_yet_to_show_keeps_its_slot_even_if_its_node_is_gone() {
    let rule = checking(json!({}));
    let (mut scene, check) = (Scene::new([rule.clone()]), &rule.checks()[0]);
    let no_pods = Update::Whole(State::Pods(Pods::default()));
    scene.sources.apply(SourceUpdate { source: check.source.clone(), update: no_pods });
    let [gone, waiting] = ["gone", "waiting"].map(|name| held(name, &rule, Began::Joining, 0));
    let mut launcher = Launcher::default();
    launcher.note_try(&next_pod_name(&scene, &gone), Creation::Made, scene.at(0).now);
    let templates = templates(&rule);
    let orders = |at| launcher.decide(&rule, &templates, [&waiting].into_iter(), |_| None, &scene.at(at)).orders.len();
    assert_eq!([1, 44, 45].map(orders), [0, 0, 1]);
}

#[test]
fn a_stuck_pod_is_named_after_20_s_and_gives_way_after_a_minute_if_another_node_waits() {
    let rule = checking(json!({}));
    let nodes = ["stuck", "waiting"].map(|name| held(name, &rule, Began::Joining, 0));
    let obstacle = Obstacle { kind: ObstacleKind::Other, words: "ErrImagePull".into() };
    let scene = with_pod(&rule, &nodes[0], Stage::Pending(Some(obstacle)));
    let templates = templates(&rule);
    let decided = |seconds, count| {
        let find = |name: &_| nodes.iter().find(|node| node.name == *name);
        let launches =
            Launcher::default().decide(&rule, &templates, nodes.iter().take(count), find, &scene.at(seconds));
        assert!(launches.orders.iter().all(|order| matches!(order.step, Step::Delete(_))));
        (launches.obstacle.is_some(), launches.orders.len())
    };
    assert_eq!(
        [decided(19, 2), decided(20, 2), decided(60, 1), decided(60, 2)],
        [(false, 0), (true, 0), (true, 0), (true, 1)]
    );
}
