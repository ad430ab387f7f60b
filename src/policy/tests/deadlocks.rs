//! Circles of rules, against a slow search of every order in which their gates could open.

use serde_json::{Value, json};

use crate::policy::{
    fixtures::*,
    status::{Circles, deadlock},
};

const RULES: usize = 5;

/// Rule `n` has the taint `n`, and waits for DaemonSets that each fail to tolerate some of the others' taints.
#[derive(Debug)]
struct Case {
    any_of: bool,
    /// Whether the rule is live, selects the node and has a taint that blocks.
    counts: bool,
    not_tolerated: Vec<Vec<usize>>,
}

fn key(n: usize) -> String {
    format!("readiness.k8s.io/{n}")
}

fn scene(cases: &[Case], random: &mut fastrand::Rng) -> Scene {
    let ways_out = [
        json!({"dryRun": true}),
        json!({"suspend": true}),
        json!({"nodeSelector": {"matchLabels": {"pool": "b"}}}),
        json!({"taint": {"effect": "PreferNoSchedule"}}),
    ];
    let mut scene = Scene::new(cases.iter().enumerate().map(|(n, case)| {
        let needed = (0..case.not_tolerated.len()).map(|index| json!({"namespace": "ns", "name": format!("{n}-{index}")}));
        let policy = if case.any_of { "anyOf" } else { "allOf" };
        let mut changes = json!({"conditions": null, "daemonSets": Value::from_iter(needed), "conditionPolicy": policy, "taint": {"key": key(n)}});
        if !case.counts {
            json_patch::merge(&mut changes, &ways_out[random.usize(..ways_out.len())]);
        }
        rule(&n.to_string(), changes)
    }));
    for (n, case) in cases.iter().enumerate() {
        for (index, others) in case.not_tolerated.iter().enumerate() {
            let tolerated = (0..RULES).filter(|other| !others.contains(other));
            let tolerations = tolerated.map(|other| json!({"key": key(other), "operator": "Exists"}));
            scene.sources.apply(news_of(&format!("{n}-{index}"), tolerating(tolerations.collect())));
        }
    }
    scene
}

fn is_in_circle(cases: &[Case], start: usize) -> bool {
    let mut is_open = Vec::from_iter(cases.iter().map(|case| !case.counts));
    for n in (0..RULES * RULES).map(|step| step % RULES) {
        let running = cases[n].not_tolerated.iter().filter(|others| others.iter().all(|other| is_open[*other])).count();
        is_open[n] |= running >= if cases[n].any_of { 1 } else { cases[n].not_tolerated.len() };
    }
    let mut ends = vec![start];
    (0..RULES).any(|_| {
        ends = ends.iter().filter(|n| !is_open[**n]).flat_map(|n| cases[*n].not_tolerated.concat()).collect();
        ends.contains(&start)
    })
}

#[test]
fn exactly_the_rules_in_a_circle_with_no_way_out_are_reported() {
    let (mut random, mut circles) = (fastrand::Rng::with_seed(1), 0);
    for _ in 0..300 {
        let cases = Vec::from_iter((0..RULES).map(|n| {
            Case {
                any_of: random.u8(..3) == 0,
                counts: random.u8(..6) > 0,
                not_tolerated: (0..random.usize(1..3))
                    .map(|_| (0..RULES).filter(|other| *other != n && random.u8(..4) == 0).collect())
                    .collect(),
            }
        }));
        let scene = scene(&cases, &mut random);
        for (n, rule) in scene.rules.iter().enumerate() {
            let found = deadlock(rule, &node("n", "a", None), &Circles::find(&scene.at(0)), &scene.at(0));
            assert_eq!(found.is_some(), is_in_circle(&cases, n), "rule {n} of {cases:?}: {found:?}");
            circles += usize::from(found.is_some());
        }
    }
    assert!(circles > 100, "{circles}");
}
