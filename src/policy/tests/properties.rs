use std::time::Duration;

use proptest::{
    collection::vec,
    option,
    prelude::*,
    sample::{select, subsequence},
    test_runner::{Config, RngSeed},
};
use serde_json::{Value, json};

use crate::{
    api::{LabelSelector, TaintEffect, syntax},
    policy::{
        fixtures::*,
        node::{Began, Id, MarkerKind, Node, Record, Selector, Taint, TaintId, boot::Boot},
        plan::{Evidence, change::TaintChange, plan, timeout_label},
        preview::{self, NodeCopy},
        requirements::Verdict,
        rule::Rule,
        time::Moment,
    },
};

const KEYS: [&str; 3] = [KEY, "readiness.k8s.io/other", "example.com/foreign"];
const OWNERS: [&str; 5] = ["uid-r0", "uid-r1", "uid-r2", "r0", "00000000-0000-0000-0000-000000000000"];

fn rarely() -> impl Strategy<Value = bool> {
    proptest::bool::weighted(0.15)
}

pub fn scenes() -> impl Strategy<Value = Vec<Rule>> {
    let what = (
        select(&KEYS[..2]),
        select(&["Up", "Up", "Other", "unloaded"][..]),
        select(&["a", "a", "b", "not valid"][..]),
        any::<bool>(),
    );
    let rails = (rarely(), rarely(), rarely(), option::weighted(0.3, 0..3));
    vec((what, rails, (rarely(), rarely(), rarely(), any::<bool>()), rarely()), 0..4).prop_map(|choices| {
        let rules = choices.into_iter().enumerate().map(|(index, choice)| {
            let (
                (key, type_, pool, once),
                (hold, release, timeout, budget),
                (dry_run, suspend, terminating, rejoins),
                bypassed,
            ) = choice;
            let changes = json!({
                "taint": {"key": key},
                "conditions": [{"type": type_, "requiredStatus": "True"}],
                "daemonSets": (type_ == "unloaded").then(|| json!([{"namespace": "a", "name": "b"}])),
                "nodeSelector": {"matchLabels": {"pool": pool}},
                "enforcementMode": if once { "bootstrap-only" } else { "continuous" },
                "holdAfter": hold.then_some("10s"),
                "releaseAfter": release.then_some("10s"),
                "holdTimeout": timeout.then_some("1m"),
                "timeoutAction": timeout.then_some(if once { "Release" } else { "Label" }),
                "rejoinOn": rejoins.then_some(["Reboot"]),
                "disruptionBudgetPer": rejoins.then_some("pool"),
                "disruptionBudget": budget,
                "dryRun": dry_run,
                "suspend": suspend,
                "bypassUntil": bypassed.then(|| NOW.plus(Duration::from_secs(100))),
            });
            Rule { terminating, ..rule(&format!("r{index}"), changes) }
        });
        rules.collect()
    })
}

/// Any node at all, forged and malformed records included.
pub fn nodes() -> impl Strategy<Value = Node> {
    let taints: Vec<_> = KEYS.iter().flat_map(|key| [taint(key, "NoSchedule"), taint(key, "NoExecute")]).collect();
    let record = (select(&KEYS[..]), select(vec![Began::Joining, Began::InService]), select(vec![None, Some(NOW)]));
    let annotations = (vec(option::of(option::weighted(0.9, record)), 5), subsequence(&OWNERS[..], 0..=2), rarely());
    let state = (select(&["a", "a", "b"][..]), any::<(bool, bool, bool)>(), subsequence(taints, 0..=6).prop_shuffle());
    let boots = (subsequence(&OWNERS[..], 0..=3), option::weighted(0.8, select(&["old", "new"][..])), rarely());
    (state, annotations, boots).prop_map(|((pool, (up, other, joining), taints), (records, markers, exempt), (stored, id, labelled))| {
        let record = |(key, began, since): (&str, _, _)| Record {
            rule: "r".into(),
            taint: TaintId { key: key.into(), effect: TaintEffect::NoSchedule },
            since,
            began,
            timeout: None,
            cordoned: false,
            never_open: began == Began::Joining,
            has_met: false,
            remove_only: false,
        };
        let kinds = [MarkerKind::Completed, MarkerKind::Passed];
        let mut node = Node {
            boot_id: id.and_then(Id::parse),
            created: if joining { NOW } else { Moment(0) },
            conditions: [condition("Up", up), condition("Other", other)].into(),
            taints: taints.into(),
            records: OWNERS.iter().zip(records).filter_map(|(uid, r)| Some(((*uid).into(), r?.map(record)))).collect(),
            markers: markers.into_iter().flat_map(|rule| kinds.iter().map(move |kind| kind.of(&rule.into()))).collect(),
            exempt_from: exempt.then(|| "r0, r2".into()),
            ..node("n", pool, None)
        };
        let old = json!({"id": "old", "seen": Moment(1), "reports": [{"name": "Up", "stamp": condition("Up", true).stamp()}]});
        for uid in stored { node.boots.insert(uid.into(), Boot::parse(&old.to_string())); }
        node.labels.set(&timeout_label::KEY.into(), labelled.then(|| "true".into()));
        node
    })
}

/// The same rules, some of which now have `removeOnly`, and of those some the foreign key.
fn scenes_with_remove_only() -> impl Strategy<Value = Vec<Rule>> {
    (scenes(), vec(any::<(bool, bool)>(), 4)).prop_map(|(mut rules, choices)| {
        for (rule, (is_remove_only, is_foreign)) in rules.iter_mut().zip(choices) {
            let Some(spec) = rule.spec.as_mut().ok().filter(|_| is_remove_only) else { continue };
            (spec.remove_only, spec.budget, spec.hold_after) = (true, None, Duration::ZERO);
            if is_foreign {
                (spec.taint.key, spec.whole_taint.key) = (KEYS[2].into(), KEYS[2].into());
            }
        }
        rules
    })
}

fn planned(node: &Node, scene: &Scene) -> Vec<TaintChange> {
    plan(node, NodeCopy::from(node.clone()).memory(), &scene.at(0))
}

fn written(node: &Node, scene: &Scene) -> Node {
    let mut after = node.clone();
    planned(node, scene).iter().for_each(|change| change.apply_to(&mut after));
    after
}

fn selectors() -> impl Strategy<Value = Value> {
    let operators = select(&["In", "NotIn", "Exists", "DoesNotExist"][..]);
    let expression = (select(&["x", "y"][..]), operators, subsequence(&["", "1", "2"][..], 1..=3))
        .prop_map(|(key, operator, values)| json!({"key": key, "operator": operator, "values": values}));
    (vec(expression, 0..4), option::of(select(&["", "1"][..]))).prop_map(
        |(expressions, x)| json!({"matchExpressions": expressions, "matchLabels": x.map(|x| json!({"x": x}))}),
    )
}

proptest! {
    #![proptest_config(Config { cases: 5000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn a_plan_once_applied_plans_nothing_more(rules in scenes(), node in nodes()) {
        let scene = Scene::new(rules);
        prop_assert_eq!(planned(&written(&node, &scene), &scene), []);
    }

    #[test]
    fn remove_only_rules_add_no_taint_and_come_to_rest(rules in scenes_with_remove_only(), node in nodes()) {
        let scene = Scene::new(rules);
        let after = written(&written(&node, &scene), &scene);
        let is_added_by_a_rule = |taint: &Taint| {
            scene.rules.iter().filter_map(Rule::live).any(|spec| !spec.remove_only && taint.is(&spec.taint))
        };
        prop_assert!(after.taints.iter().all(|taint| node.taints.contains(taint) || is_added_by_a_rule(taint)));
        // One more write is allowed, to adopt a taint that another rule has just added.
        prop_assert_eq!(planned(&after, &scene), []);
    }

    #[test]
    fn a_foreign_taint_goes_only_for_a_live_or_bypassed_rule_that_selects_the_node(rules in scenes_with_remove_only(), node in nodes()) {
        let (scene, foreign) = (Scene::new(rules), TaintId { key: KEYS[2].into(), effect: TaintEffect::NoSchedule });
        let may_lift = |rule: &Rule| {
            let acts = rule.valid().is_some_and(|spec| spec.taint == foreign && (spec.is_enforced() || spec.bypass_until.is_some()));
            acts && !rule.terminating && rule.selects(&node)
        };
        let is_lifted = node.has_taint(&foreign) && !written(&node, &scene).has_taint(&foreign);
        prop_assert!(!is_lifted || scene.rules.iter().any(may_lift));
    }

    #[test]
    fn a_foreign_taint_is_never_touched(rules in scenes(), node in nodes()) {
        let scene = Scene::new(rules);
        let is_foreign = |taint: &&Taint| {
            let is_recorded = node.records.iter().any(|(_, record)| record.as_ref().is_some_and(|r| taint.is(&r.taint)));
            let is_selected = scene.rules.iter().any(|r| r.selects(&node) && taint.is(&r.valid().unwrap().taint));
            !syntax::is_managed_key(&taint.key) || !(is_recorded || is_selected)
        };
        let after = written(&node, &scene);
        prop_assert!(node.taints.iter().filter(is_foreign).eq(after.taints.iter().filter(is_foreign)));
    }

    #[test]
    fn a_live_rule_that_is_unmet_keeps_its_hold_and_adopts_an_unclaimed_taint(rules in scenes(), node in nodes()) {
        let scene = Scene::new(rules);
        let after = written(&node, &scene);
        for (rule, spec) in scene.rules.iter().filter_map(|rule| Some((rule, rule.live()?))) {
            let is_unmet = rule.selects(&node) && Evidence::of(rule, &node, &scene.at(0)).verdict == Verdict::Unmet;
            let is_its = rule.hold_on(&node).is_some() || scene.rules.is_unclaimed(&spec.taint, &node);
            if is_unmet && is_its && spec.bypass_until.is_none() && !node.is_exempt_from(&rule.name) && !spec.releases_on_timeout() {
                prop_assert!(rule.hold_on(&after).is_some());
            }
        }
    }

    #[test]
    fn a_recorded_taint_that_stays_keeps_a_record(rules in scenes(), node in nodes()) {
        let scene = Scene::new(rules);
        let after = written(&node, &scene);
        let holds = |node: &Node| -> Vec<TaintId> {
            let is_own = |uid| scene.rules.by_uid(uid).is_none_or(|rule| rule.record_on(node).is_some());
            let records = node.records.iter().filter(|(uid, _)| is_own(uid)).filter_map(|(_, record)| record.clone());
            records.map(|record| record.taint).filter(|id| node.has_taint(id) && syntax::is_managed_key(&id.key)).collect()
        };
        prop_assert!(holds(&node).iter().all(|id| !after.has_taint(id) || holds(&after).contains(id)));
    }

    #[test]
    fn each_change_is_right_without_the_others(rules in scenes(), node in nodes()) {
        let scene = Scene::new(rules);
        let changes = planned(&node, &scene);
        for (index, change) in changes.iter().enumerate() {
            let mut partly = node.clone();
            change.apply_to(&mut partly);
            prop_assert!(change.is_applied_to(&partly));
            let left = planned(&partly, &scene);
            let others = changes.iter().enumerate().filter(|(other, _)| *other != index).filter_map(|(_, p)| p.taint.as_ref());
            prop_assert_eq!(others.count(), left.iter().filter_map(|change| change.taint.as_ref()).count());
        }
    }

    #[test]
    fn erasing_leaves_no_annotation_and_adds_no_taint(rules in scenes(), node in nodes()) {
        let scene = Scene::new(rules.into_iter().map(|rule| Rule { terminating: true, ..rule }));
        let mut after = node.clone();
        preview::erase(&node, &scene.at(0)).iter().for_each(|change| change.apply_to(&mut after));
        prop_assert!(after.boots.annotations().is_empty() && !timeout_label::is_on(&after));
        prop_assert_eq!((after.records.to_vec(), after.markers.to_vec()), (vec![], vec![]));
        prop_assert!(after.taints.iter().all(|taint| node.taints.contains(taint)));
    }

    #[test]
    fn a_budget_is_never_overspent(rules in scenes(), nodes in vec(nodes(), 0..6)) {
        let scene = Scene::new(rules);
        let bare = |(index, node): (usize, Node)| Node { name: index.to_string().as_str().into(), records: vec![].into(), ..node };
        let mut fleet: Vec<_> = nodes.into_iter().enumerate().map(|n| NodeCopy::from(bare(n))).collect();
        preview::run_to_end(&mut fleet, &scene.at(0));
        for (rule, budget) in scene.rules.iter().filter_map(|rule| Some((rule, rule.valid()?.budget?))) {
            let spent = fleet.iter().filter_map(|copy| rule.hold_on(&copy.node)).filter(|record| record.began == Began::InService).count();
            prop_assert!(spent <= budget.limit(fleet.len()));
        }
    }

    #[test]
    fn selector_overlap_agrees_with_brute_force(a in selectors(), b in selectors()) {
        let [a, b] = [a, b].map(|json| Selector::from(&serde_json::from_value::<LabelSelector>(json).unwrap()));
        let values = [None, Some(""), Some("1"), Some("2"), Some("3")];
        let mut nodes = values.iter().flat_map(|x| values.map(|y| [("x", *x), ("y", y)])).map(|labels| {
            let labels = labels.into_iter().filter_map(|(key, value)| Some((key, value?))).collect();
            Node { labels, ..Node::default() }
        });
        prop_assert_eq!(a.overlaps(&b), nodes.any(|node| a.matches(&node) && b.matches(&node)));
    }
}
