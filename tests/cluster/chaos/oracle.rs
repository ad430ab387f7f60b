//! What must hold, worked out from plain JSON and sharing nothing with the product.
//!
//! Nodes, rules and pods are in one etcd, so their resource versions order them all.

use std::collections::{BTreeMap, HashMap, HashSet};

use super::guard_rails::{has_timed_out, is_fresh, may_hold, may_release};
use crate::support::*;

/// The rival writes the list of its taints here, in the same write as the taints.
pub const RIVAL_NOTE: &str = "example.com/rival";

pub enum Sighting {
    State(Value),
    Gone(String),
    /// This holds every node, as listed after a break in the watch.
    All(Vec<Value>),
}

/// One rule, under one UID.
pub struct Life {
    /// Each spec, from the version at which it was stored.
    pub specs: Vec<(u64, Value)>,
    /// A version from just before it was deleted.
    pub ended: Option<u64>,
}

#[derive(Default)]
pub struct Ledger {
    pub lives: HashMap<String, Life>,
    /// For each node, the version at which its pod was first Ready.
    pub first_ready: HashMap<String, u64>,
    pub ready_now: HashSet<String>,
}

pub fn is_rivals(key: &str) -> bool {
    key.contains("/rival")
}

fn selects(spec: &Value, node: &Value) -> bool {
    spec["nodeSelector"]["matchLabels"]["pool"] == node["metadata"]["labels"]["pool"]
}

fn meets(spec: &Value, node: &Value, has_ready_pod: bool) -> bool {
    let conditions_hold = spec["conditions"].each("type").iter().all(|type_| node.condition(type_)["status"] == "True");
    conditions_hold && is_fresh(spec, node) && (spec["daemonSets"].is_null() || has_ready_pod)
}

fn key_of(spec: &Value) -> &str {
    spec["taint"]["key"].text()
}

fn ensure(holds: bool, what: &str, node: &Value) -> Result<(), String> {
    if holds {
        Ok(())
    } else {
        Err(format!("{what}: {}", node.clone().with(json!({"metadata": {"managedFields": null}}))))
    }
}

impl Life {
    /// The specs that a controller with fresh rules may have used between two versions.
    fn specs_between(&self, from: u64, to: u64) -> impl Iterator<Item = &Value> {
        let first = self.specs.iter().rposition(|(version, _)| *version <= from).unwrap_or(0);
        self.specs[first..].iter().take_while(move |(version, _)| *version <= to).map(|(_, spec)| spec)
    }
}

impl Ledger {
    /// What must hold throughout.
    pub fn check_history(&self, sightings: &[Sighting]) -> Result<(), String> {
        // For each node's name, its last state, and the version at which its labels or conditions last changed.
        let mut fleet = BTreeMap::<&str, (&Value, u64)>::new();
        // For each node's UID, when the condition `Up` last became true or stopped being so.
        let mut turned = HashMap::<&str, &Value>::new();
        // For each node's name, the rules whose budget it spends.
        let mut spending = HashMap::<&str, Vec<&str>>::new();
        for sighting in sightings {
            let states = match sighting {
                Sighting::State(node) => std::slice::from_ref(node),
                Sighting::All(nodes) => nodes,
                Sighting::Gone(name) => {
                    fleet.remove(name.as_str());
                    spending.remove(name.as_str());
                    continue;
                }
            };
            for node in states {
                let rivals: Vec<_> = node.taint_keys().into_iter().filter(|key| is_rivals(key)).collect();
                ensure(
                    rivals.join(",") == node["metadata"]["annotations"][RIVAL_NOTE].text(),
                    "a foreign taint was lost or restored",
                    node,
                )?;
                let mut changed = node.version();
                if let Some((before, since)) = fleet.get(node.name()).filter(|(before, _)| before.uid() == node.uid()) {
                    if (before.condition("Up")["status"] == "True") != (node.condition("Up")["status"] == "True") {
                        turned.insert(node.uid(), &node.condition("Up")["lastTransitionTime"]);
                    }
                    self.check_step(before, node, *since, turned.get(node.uid()).unwrap_or(&&Value::Null))?;
                    let inputs = |node: &Value| {
                        (node["metadata"]["labels"].clone(), node["status"]["conditions"].each("status"))
                    };
                    changed = if inputs(before) == inputs(node) { *since } else { changed };
                }
                fleet.insert(node.name(), (node, changed));
                let is_spent = |uid: &&str| node.record(uid).is_some_and(|record| record["began"] == "in-service");
                spending.insert(node.name(), node.annotated(RECORD).into_iter().filter(is_spent).collect());
            }
            for (uid, life) in &self.lives {
                let spent = || spending.values().flatten().filter(|spender| *spender == uid).count() as u64;
                let budget = life.specs[0].1["disruptionBudget"].as_u64();
                if budget.is_some_and(|budget| spent() > budget) {
                    return Err(format!("the budget of {uid} is overspent"));
                }
            }
        }
        Ok(())
    }

    fn check_step(&self, before: &Value, after: &Value, changed: u64, turned: &Value) -> Result<(), String> {
        // A pod watch may lag, so only a pod that was never Ready is certain to have looked so.
        let was_ever_ready = self.first_ready.get(after.name()).is_some_and(|first| *first < after.version());
        for (uid, life) in &self.lives {
            let (created, spec) = &life.specs[0];
            let mut specs = life.specs_between(changed, after.version());
            let was_known = *created < changed || before.record(uid).is_some();
            let was_live = life.ended.is_none_or(|ended| ended > after.version());
            let (had, has) = (before.has_taint(key_of(spec)), after.has_taint(key_of(spec)));
            let was_completed = before.annotated(MARKER).contains(&uid.as_str());
            // A rule that is created again takes over its predecessor's hold, with the age that this has.
            let mut records = before.annotated(RECORD).into_iter().filter_map(|holder| before.record(holder));
            let has_timed_out = records.any(|hold| hold["key"] == key_of(spec) && has_timed_out(spec, &hold, after));
            if !had && has && after.record(uid).is_some() {
                ensure(may_hold(spec, turned, after), &format!("held too early by {uid}"), after)?;
            } else if had && !has && was_known && was_live && !was_completed {
                let has_passed = |spec| meets(spec, before, was_ever_ready) && may_release(spec, turned, after);
                let may_go = specs.any(|spec| !selects(spec, before) || has_passed(spec) || has_timed_out);
                ensure(may_go, &format!("released while {uid} was unmet"), after)?;
            } else if !was_completed && after.annotated(MARKER).contains(&uid.as_str()) {
                ensure(
                    specs.any(|spec| selects(spec, before) && (meets(spec, before, false) || has_timed_out)),
                    "completed while unmet",
                    after,
                )?;
            }
            let is_tainted_again = !had && has && after.record(uid).is_some();
            let is_unmarked = was_live && !after.annotated(MARKER).contains(&uid.as_str());
            ensure(!was_completed || !(is_tainted_again || is_unmarked), "gated again once completed", after)?;
        }
        Ok(())
    }

    /// What must come to hold once the faults stop.
    pub fn check_at_rest(&self, nodes: &[Value], rules: &[Value]) -> Result<(), String> {
        for rule in rules {
            ensure(rule["metadata"]["deletionTimestamp"].is_null(), "a deleted rule is stuck", rule)?;
            let (spec, uid) = (&rule["spec"], rule.uid());
            let is_marked = |node: &Value| node.annotated(MARKER).contains(&uid);
            let selected: Vec<_> = nodes.iter().filter(|node| selects(spec, node)).collect();
            let (passing, mut failing): (Vec<&Value>, Vec<_>) =
                selected.iter().partition(|node| meets(spec, node, self.ready_now.contains(node.name())));
            failing.retain(|node| !is_marked(node));
            ensure(spec["timeoutAction"].is_null() || failing.is_empty(), "a hold has not timed out", rule)?;
            let held: Vec<_> = nodes.iter().filter(|node| node.record(uid).is_some()).collect();
            let budget = spec["disruptionBudget"].as_u64().map_or(usize::MAX, |budget| budget as usize);
            let is_rightly_held = |node: &&Value| failing.contains(node) && node.has_taint(key_of(spec));
            // A taint that passes from a deleted rule to its successor is adopted, which costs no budget.
            let adopted = held.iter().filter(|node| node.record(uid).unwrap()["began"] == "adopted").count();
            let room = budget.saturating_add(adopted);
            ensure(
                held.iter().all(is_rightly_held) && held.len() == failing.len().min(room),
                "the wrong nodes are held",
                rule,
            )?;
            ensure(
                spec["enforcementMode"] == "continuous" || passing.into_iter().all(is_marked),
                "a marker is missing",
                rule,
            )?;

            let summary = json!({"matched": selected.len(), "held": held.len(), "failed": 0, "deferred": failing.len() - held.len()});
            let expected =
                json!({"observedGeneration": rule["metadata"]["generation"], "summary": summary, "failedNodes": null});
            let is_current = merged(rule["status"].clone(), &expected) == rule["status"];
            ensure(
                is_current && rule["status"]["appliedNodes"].items().len() == selected.len(),
                "the status is not current",
                rule,
            )?;
            ensure(rule["metadata"]["finalizers"] == json!([FINALIZER]), "the finalizer is missing", rule)?;
        }
        for node in nodes {
            let exists = |uid: &&str| rules.iter().any(|rule| rule.uid() == *uid);
            ensure(
                node.annotated(RECORD).iter().chain(&node.annotated(MARKER)).all(exists),
                "an annotation is stranded",
                node,
            )?;
            let is_held =
                |key: &str| rules.iter().any(|rule| key_of(&rule["spec"]) == key && node.record(rule.uid()).is_some());
            ensure(
                node.taint_keys().into_iter().all(|key| is_rivals(key) || is_held(key)),
                "a taint is stranded",
                node,
            )?;
        }
        Ok(())
    }
}
