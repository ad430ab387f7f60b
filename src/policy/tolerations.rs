//! Which DaemonSets a rule's taint keeps off the rule's nodes, and which rules wait for those.

use std::collections::BTreeSet;

use super::{
    node::Node,
    plan::Context,
    requirements::{Agent, Blueprint, Interest},
    rule::{Rule, RuleSet, ValidSpec},
};
use crate::api::TaintEffect;

pub struct KeptOff<'a> {
    pub blueprint: &'a Blueprint,
    /// The rules that wait for the DaemonSet on a node that can have the taint.
    pub awaited_by: Vec<&'a Rule>,
}

/// The rules whose taints need tolerating. One that is suspended or in dry run counts, because it is about to be live.
pub fn gates<'a>(context: &Context<'a>) -> impl Iterator<Item = (&'a Rule, &'a ValidSpec)> + use<'a> {
    context.rules.iter().filter(|rule| !rule.terminating).filter_map(|rule| Some((rule, rule.valid()?)))
}

/// The keys that the admission policy has each DaemonSet tolerate, in order and joined by commas. `NoExecute` is left out,
/// because such a toleration would also keep the DaemonSet's pods from being evicted.
pub fn keys_to_tolerate(rules: &RuleSet) -> String {
    let taints = rules.iter().filter(|rule| !rule.terminating).filter_map(Rule::valid).map(|spec| &spec.taint);
    let keys = taints.filter(|taint| taint.effect == TaintEffect::NoSchedule).map(|taint| &*taint.key);
    Vec::from_iter(BTreeSet::from_iter(keys)).join(",")
}

/// The DaemonSets that are meant for the gate's nodes and do not tolerate its taint. The awaited ones come first.
pub fn kept_off_by<'a>(
    gate: &'a ValidSpec,
    blueprints: &'a [Blueprint],
    fleet: &[&Node],
    context: &Context<'a>,
) -> Vec<KeptOff<'a>> {
    let setting = context.setting(gate);
    let has_no_node = |spec: &ValidSpec| !has_node_in_service(spec, fleet, context);
    let gate_has_no_node = has_no_node(gate);
    let intolerant = blueprints.iter().filter(|one| one.daemon_set.placement.is_kept_off_by(&gate.whole_taint));
    let found = intolerant.filter_map(|blueprint| {
        let daemon_set = &blueprint.daemon_set;
        let meant = Vec::from_iter(fleet.iter().filter(|node| daemon_set.is_meant_for(node, &setting)));
        let meets_now =
            |other: &ValidSpec| meant.iter().any(|node| gate.selector.matches(node) && other.selector.matches(node));
        // A pool can be new, and a label can be yet to come. Then only the selectors show what a new node would get.
        let could_meet = |other: &ValidSpec| daemon_set.placement.could_be_meant_for(&gate.selector, &other.selector);
        let waits_behind_gate = |other: &ValidSpec| {
            let lacks_nodes = || gate_has_no_node || meant.is_empty() || has_no_node(other);
            awaits(other, blueprint, context) && (meets_now(other) || (lacks_nodes() && could_meet(other)))
        };
        let awaited_by =
            Vec::from_iter(gates(context).filter(|(_, other)| waits_behind_gate(other)).map(|(rule, _)| rule));
        let is_meant = meets_now(gate) || (gate_has_no_node && could_meet(gate));
        (is_meant || !awaited_by.is_empty()).then_some(KeptOff { blueprint, awaited_by })
    });
    let mut found = Vec::from_iter(found);
    found.sort_by_key(|kept_off| kept_off.awaited_by.is_empty());
    found
}

/// Only such a node shows which labels the rule's nodes come to have. Some are set by an agent that a taint keeps off.
pub fn has_node_in_service(spec: &ValidSpec, fleet: &[&Node], context: &Context) -> bool {
    let is_held = |node: &Node| gates(context).any(|(_, gate)| node.has_taint(&gate.taint));
    let is_new = |node: &Node| context.now.wall.since(node.created) < spec.join_window;
    fleet.iter().any(|node| spec.selector.matches(node) && !is_new(node) && !is_held(node))
}

fn awaits(spec: &ValidSpec, blueprint: &Blueprint, context: &Context) -> bool {
    spec.requirements.iter().any(|one| one.interest_in(blueprint, &context.setting(spec)) == Interest::Awaits)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::policy::{
        fixtures::{KEY, NOW, Scene, node, rule, taint},
        node::Labels,
        requirements::known_daemon_set::DaemonSet,
    };

    fn blueprint(name: &str, pod: Value) -> Blueprint {
        let (namespace, placement) = ("ns".into(), serde_json::from_value(pod).unwrap());
        let daemon_set = DaemonSet { namespace, name: name.into(), placement, ..DaemonSet::default() };
        Blueprint { daemon_set, labels: Labels::default(), pod_labels: [("app", name)].into_iter().collect() }
    }

    #[test]
    fn a_daemon_set_counts_where_it_is_meant_to_run_or_where_no_node_shows_that_it_is_not() {
        let blueprints = [
            blueprint("anywhere", json!({})),
            blueprint("tolerant", json!({"tolerations": [{"operator": "Exists"}]})),
            blueprint("in-b", json!({"nodeSelector": {"pool": "b"}})),
            blueprint("late", json!({"nodeSelector": {"gpu": "yes"}})),
            blueprint("by-pods", json!({})),
        ];
        let waiting = |pool: &str| {
            json!({
                "taint": {"key": "readiness.k8s.io/other"},
                "nodeSelector": {"matchLabels": {"pool": pool}},
                "daemonSets": [{"namespace": "ns", "name": "late"}],
                "pods": [{"name": "p", "namespace": "ns", "selector": {"matchLabels": {"app": "by-pods"}}}],
            })
        };
        let nodes = [node("a", "a", None), node("b", "b", None)];
        let new = [Node { created: NOW, ..nodes[0].clone() }, nodes[1].clone()];
        let held = [Node { taints: vec![taint(KEY, "NoSchedule")].into(), ..nodes[0].clone() }, nodes[1].clone()];
        let cases = [
            ("a", &nodes[..], "late* by-pods* anywhere"),
            ("b", &nodes[..], "anywhere by-pods"),
            ("b", &nodes[1..], "anywhere late by-pods"),
            ("b", &new[..], "anywhere late by-pods"),
            ("b", &held[..], "anywhere late by-pods"),
        ];
        for (pool, fleet, expected) in cases {
            let scene = Scene::new([rule("gate", json!({})), rule("other", waiting(pool))]);
            let gate = scene.rules.by_name("gate").unwrap().valid().unwrap();
            let found = kept_off_by(gate, &blueprints, &Vec::from_iter(fleet), &scene.at(0));
            let shown =
                found.iter().map(|one| one.blueprint.daemon_set.name.to_string() + &"*".repeat(one.awaited_by.len()));
            assert_eq!(Vec::from_iter(shown).join(" "), expected);
        }
    }
}
