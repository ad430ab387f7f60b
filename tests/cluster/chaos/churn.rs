//! What users, kubelets and a rival taint writer do meanwhile.

use fastrand::Rng;

use super::{
    guard_rails::LIVE_REPORTER,
    oracle::{Ledger, Life, RIVAL_NOTE, is_rivals},
};
use crate::{daemon_sets::*, support::*};

const NODE_COUNT: usize = 30;
const RULE_NAMES: [&str; 7] = ["shared-1", "shared-2", "once", "budget", "agent", "delays", "timeout"];

pub struct Churn<'a> {
    cluster: &'a Cluster,
    random: Rng,
    agent: Value,
    pub ledger: Ledger,
}

fn node_name(index: usize) -> String {
    format!("n{index:02}")
}

impl<'a> Churn<'a> {
    pub fn new(cluster: &'a Cluster, seed: u64) -> Self {
        let agent = cluster.api.create(DAEMON_SETS, &daemon_set(json!([{"operator": "Exists"}])));
        let mut churn = Self { cluster, random: Rng::with_seed(seed), agent, ledger: Ledger::default() };
        (0..NODE_COUNT).for_each(|index| churn.join(&node_name(index)));
        RULE_NAMES.iter().for_each(|name| churn.create_rule(name));
        // The churn leaves these two nodes and their rule alone.
        for name in [LIVE_REPORTER, "dead-reporter"] {
            cluster.add_node(node(name, "").in_pool("reporters"));
            cluster.set(name, "Beat", "True");
        }
        churn.create_rule("heartbeats");
        churn
    }

    fn pick(&mut self, choices: &[&'static str]) -> &'static str {
        choices[self.random.usize(..choices.len())]
    }

    pub fn step(&mut self) {
        let (index, rule) = (self.random.usize(..NODE_COUNT), self.pick(&RULE_NAMES));
        let (name, api) = (node_name(index), &self.cluster.api);
        match self.random.u32(..100) {
            0..85 if !api.fetch(&node_path(&name)).is_ok() => self.join(&name),
            0..45 => drop(self.cluster.set(&name, self.pick(&["Up", "Other"]), self.pick(&["True", "False"]))),
            45..57 => self.cluster.move_to_pool(&name, self.pick(&["a", "a", "b"])),
            57..61 => drop(api.delete(&node_path(&name)).ok()),
            61..67 => {
                api.delete(&node_path(&name)).ok();
                self.join(&name);
            }
            // A third of the nodes never get a pod, and the oracle knows for certain that those must stay held.
            67..85 => self.change_pod(&node_name(index % (NODE_COUNT * 2 / 3))),
            _ => self.change_rule(rule),
        }
    }

    /// Changes every node at once.
    pub fn wave(&mut self) {
        let status = self.pick(&["True", "False"]);
        let nodes = self.cluster.api.list(NODES);
        in_parallel(nodes.len(), |index| drop(self.cluster.set(nodes[index].name(), "Up", status)));
    }

    fn join(&mut self, name: &str) {
        self.cluster.add_node(node(name, self.pick(&["True", "False", ""])).in_pool(self.pick(&["a", "a", "b"])));
    }

    fn change_pod(&mut self, node: &str) {
        self.cluster.api.send("POST", PODS, JSON, &pod_of(&self.agent, node));
        self.ledger.ready_now.remove(node);
        match self.pick(&["True", "True", "False", "delete"]) {
            "delete" => drop(self.cluster.api.delete(&format!("{PODS}/{node}")).ok()),
            "False" => drop(set_ready(self.cluster, node, "False")),
            _ => {
                self.ledger
                    .first_ready
                    .entry(node.to_owned())
                    .or_insert(set_ready(self.cluster, node, "True").version());
                self.ledger.ready_now.insert(node.to_owned());
            }
        }
    }

    fn editable(&mut self, name: &str) -> Value {
        let conditions = match name {
            "agent" => Value::Null,
            "heartbeats" => return json!({"nodeSelector": on_pool("reporters"), "conditions": wanting(&["Beat"])}),
            "delays" => wanting(&["Up"]),
            _ => wanting(&[self.pick(&["Up", "Other"])]),
        };
        json!({"nodeSelector": on_pool(self.pick(&["a", "a", "b"])), "conditions": conditions})
    }

    fn create_rule(&mut self, name: &str) {
        let kind = match name {
            "once" => json!({"enforcementMode": "bootstrap-only"}),
            "budget" => in_service(json!({})),
            "agent" => needs_agent(),
            "delays" => in_service(json!({"holdAfter": "3s", "releaseAfter": "3s"})),
            "timeout" => json!({"enforcementMode": "bootstrap-only", "holdTimeout": "4s", "timeoutAction": "Release"}),
            "heartbeats" => in_service(json!({"maxConditionAge": "12s"})),
            _ => json!({}),
        };
        let key = format!("readiness.k8s.io/{}", name.split('-').next().unwrap());
        // The oracle knows only a budget that is a count. The simulation has those that follow the size of the fleet.
        let budget = if name == "budget" { json!(3) } else { json!("100%") };
        let mut wanted = rule(name, kind.with(json!({"taint": {"key": key}, "disruptionBudget": budget})));
        json_patch::merge(&mut wanted["spec"], &self.editable(name));
        let stored = self.cluster.api.create(RULES, &wanted);
        let life = Life { specs: vec![(stored.version(), stored["spec"].clone())], ended: None };
        self.ledger.lives.insert(stored.uid().to_owned(), life);
    }

    fn change_rule(&mut self, name: &str) {
        let (api, action) =
            (&self.cluster.api, self.pick(&["edit", "edit", "edit", "delete", "strip", "strip and delete"]));
        let listed = api.get(RULES);
        let Some(stored) = listed["items"].items().iter().find(|rule| rule.name() == name) else {
            return self.create_rule(name);
        };
        if stored["metadata"]["deletionTimestamp"].is_string() {
            return self.cluster.strip_and_delete(name);
        }
        let edit = json!({"spec": self.editable(name)});
        let life = self.ledger.lives.get_mut(stored.uid()).unwrap();
        match action {
            "edit" => {
                let edited = api.patch(&rule_path(name), &edit);
                life.specs.push((edited.version(), edited["spec"].clone()));
            }
            "strip" => drop(api.patch(&rule_path(name), &json!({"metadata": {"finalizers": null}}))),
            _ => {
                life.ended = Some(listed.version());
                if action == "delete" {
                    drop(api.delete(&rule_path(name)).ok())
                } else {
                    self.cluster.strip_and_delete(name)
                }
            }
        }
    }
}

/// Sends one heartbeat. It may fail, as the API server comes and goes.
pub fn beat(api: &Api) {
    api.report(LIVE_REPORTER, condition("Beat", "True"));
}

/// Adds or removes one taint of its own on some node. It may fail, as the API server comes and goes.
pub fn rival_step(api: &Api, random: &mut Rng) {
    let path = node_path(&node_name(random.usize(..NODE_COUNT)));
    let Some(node) = Some(api.fetch(&path)).filter(Reply::is_ok).map(Reply::ok) else { return };
    let key = ["example.com/rival-1", "example.com/rival-2", "readiness.k8s.io/rival"][random.usize(..3)];
    let mut taints: Vec<_> =
        node["spec"]["taints"].items().iter().filter(|taint| taint["key"] != key).cloned().collect();
    taints.extend((!node.has_taint(key)).then(|| taint(key)));
    let own: Vec<_> = taints.iter().map(|taint| taint["key"].text()).filter(|key| is_rivals(key)).collect();
    let metadata =
        json!({"resourceVersion": node["metadata"]["resourceVersion"], "annotations": {RIVAL_NOTE: own.join(",")}});
    api.send("PATCH", &path, MERGE, &json!({"metadata": metadata, "spec": {"taints": taints}}));
}
