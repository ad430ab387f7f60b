//! An ordinary week of a fleet of 30 nodes, beside Kubernetes's own scheduler and controllers.
//!
//! The rules are those that the project ships, with only their durations shortened.

mod agents;
mod evictions;
mod fleet;
mod kubelets;

use agents::{Agent, BROKEN, EVICTING_KEY};
use fleet::{Fleet, name};

use crate::{machines::wait_until_older, support::*};

const JOIN_WINDOW_SECONDS: i64 = 5;
/// An agent restarts well within this, also on a busy machine.
const HOLD_AFTER: &str = "20s";

#[test]
fn the_readmes_rule_gets_through_a_week() {
    let readme = std::fs::read_to_string(format!("{ROOT}/README.md")).unwrap();
    let rules = objects(readme.split_once("```yaml\n").unwrap().1.split_once("```").unwrap().0);
    Week::begin(&[Agent::Reporter], rules, Agent::Reporter, "cni").live();
}

#[test]
fn all_the_samples_together_get_through_a_week() {
    let files = std::fs::read_dir(format!("{ROOT}/config/samples")).unwrap().map(|file| file.unwrap().file_name());
    let samples = files.flat_map(|file| objects_in(&format!("config/samples/{}", file.display())));
    let mut rules = Vec::from_iter(samples.filter(|object| object["kind"] == "NodeReadinessRule"));
    // No sample evicts. This is what a user gets who makes one do so, and leaves the budget out.
    let evicting = json!({"taint": {"key": EVICTING_KEY, "effect": "NoExecute"}, "disruptionBudget": null});
    let istio = rules.iter().find(|rule| rule.name() == "istio-cni").unwrap().clone();
    rules.push(istio.with(json!({"metadata": {"name": "evicting"}, "spec": evicting})));
    Week::begin(&Agent::ALL, rules, Agent::Istio, "istio-cni").live();
}

fn shortened(mut rule: Value) -> Value {
    let spec = &mut rule["spec"];
    spec["joinWindow"] = json!(format!("{JOIN_WINDOW_SECONDS}s"));
    if spec["holdAfter"].is_string() || spec["conditions"].is_null() {
        spec["holdAfter"] = json!(HOLD_AFTER);
    }
    if spec["releaseAfter"].is_string() {
        spec["releaseAfter"] = json!("2s");
    }
    rule
}

struct Week {
    fleet: Fleet,
    /// The agent to which things happen, and the name of the rule that waits for it.
    agent: Agent,
    rule: String,
    /// Whether the rules take nodes out of service for that agent.
    is_continuous: bool,
}

impl Week {
    fn begin(agents: &[Agent], rules: Vec<Value>, agent: Agent, rule: &str) -> Self {
        let fleet = Fleet::start(agents, 0..20);
        wait_until_older(&fleet.cluster.node(&name(19)), JOIN_WINDOW_SECONDS + 1);
        rules.into_iter().for_each(|rule| drop(fleet.cluster.api.create(RULES, &shortened(rule))));
        crate::join_gate::enable(&fleet.cluster);
        let is_continuous = fleet.cluster.rule(rule)["spec"]["enforcementMode"] == "continuous";
        Self { fleet, agent, rule: rule.to_owned(), is_continuous }
    }

    fn live(mut self) {
        let days: [(_, fn(&mut Self)); 7] = [
            ("nodes join", Self::nodes_join),
            ("an agent rolls out", Self::an_agent_rolls_out),
            ("a broken agent is rolled back", Self::a_broken_agent_is_rolled_back),
            ("a zone dies and returns", Self::a_zone_dies_and_returns),
            ("nodes reboot", Self::nodes_reboot),
            ("a rule is renamed", Self::a_rule_is_renamed),
            ("an agent is uninstalled", Self::an_agent_is_uninstalled),
        ];
        for (day, happen) in days {
            println!("{} {day}", now());
            happen(&mut self);
            self.fleet.come_to_rest(day);
        }
    }

    fn evictions(&self) -> usize {
        self.fleet.evictions().len()
    }

    /// Waits until the rules have seen this many nodes fail, and have taken a tenth of the fleet out of service for it.
    fn wait_for_failures(&self, failing: usize, evictions_before: usize) {
        let summary = match self.is_continuous {
            true => json!({"passing": 28 - failing, "held": 3, "deferred": failing - 3}),
            false => json!({"passing": 28 - failing, "held": 0}),
        };
        self.fleet.cluster.wait_status(&self.rule, json!({"summary": summary}));
        wait_eq(|| self.evictions() - evictions_before, if self.is_continuous { 3 } else { 0 });
    }

    fn nodes_join(&mut self) {
        (20..28).for_each(|number| self.fleet.join(number, None));
    }

    fn an_agent_rolls_out(&mut self) {
        self.agent.roll_out(&self.fleet.cluster, "better");
    }

    /// The rollout stops by itself once eight nodes have the broken image.
    fn a_broken_agent_is_rolled_back(&mut self) {
        let before = self.evictions();
        self.agent.roll_out(&self.fleet.cluster, BROKEN);
        self.wait_for_failures(8, before);
        self.agent.roll_out(&self.fleet.cluster, "better");
    }

    fn a_zone_dies_and_returns(&mut self) {
        let (fleet, before, zone) = (&self.fleet, self.evictions(), Vec::from_iter((1..28).step_by(3).map(name)));
        fleet.kubelets.truth().unhealthy.extend(zone.iter().cloned());
        zone.iter().for_each(|name| fleet.kubelets.power_off(name));
        zone.iter()
            .for_each(|name| wait_eq(|| fleet.cluster.node(name).condition("Ready")["status"].clone(), "Unknown"));
        // A dead node's pods are marked as not Ready, and its conditions stay as they were.
        self.wait_for_failures(if self.is_continuous { zone.len() } else { 0 }, before);

        // A live node whose agent crashes now is held, though dead ones have filled the budget.
        self.set_crashing(&name(2), true);
        if self.is_continuous {
            wait_until("the live node to be held", || fleet.held(&self.rule).contains(&name(2)));
            wait_eq(|| self.evictions() - before, 4);
        }
        self.set_crashing(&name(2), false);
        fleet.kubelets.truth().unhealthy.retain(|name| !zone.contains(name));
        zone.iter().for_each(|name| fleet.kubelets.power_on(name));
    }

    fn set_crashing(&self, node: &str, is_crashing: bool) {
        self.fleet.kubelets.truth().machines.get_mut(node).unwrap().crashing = is_crashing.then_some(self.agent);
    }

    fn nodes_reboot(&mut self) {
        let (fleet, rebooting) = (&self.fleet, Vec::from_iter((0..10).map(name)));
        for name in &rebooting {
            fleet.kubelets.power_off(name);
            fleet.cluster.set(name, "Ready", "False");
        }
        let_pass(2);
        rebooting.iter().for_each(|name| fleet.kubelets.power_on(name));
        let_pass(2);
    }

    /// The rule holds a node that has never passed, and if it can, one that was in service.
    fn a_rule_is_renamed(&mut self) {
        self.fleet.join(28, Some(self.agent));
        self.set_crashing(&name(3), true);
        let (fleet, cluster) = (&self.fleet, &self.fleet.cluster);
        wait_eq(|| fleet.held(&self.rule).len(), 1 + usize::from(self.is_continuous));
        wait_until_older(&cluster.node(&name(28)), JOIN_WINDOW_SECONDS + 1);
        let (held, history, old) = (fleet.held(&self.rule), History::start(&cluster.api), cluster.rule(&self.rule));

        let twin = rule("renamed", json!({})).with(json!({"spec": null})).with(json!({"spec": old["spec"]}));
        cluster.api.create(RULES, &twin);
        cluster.delete_rule(&self.rule);
        cluster.wait_until_gone(&self.rule);
        fleet.controller.wait_until_done();
        assert_eq!(fleet.held("renamed"), held);
        let key = old["spec"]["taint"]["key"].text();
        assert!(history.states().iter().all(|state| state.has_taint(key) == held.contains(state.name())));
        [name(3), name(28)].iter().for_each(|name| self.set_crashing(name, false));
        self.rule = "renamed".to_owned();
    }

    fn an_agent_is_uninstalled(&mut self) {
        let (namespace, _) = self.agent.namespace_and_name();
        let doomed = if self.is_continuous { format!("/api/v1/namespaces/{namespace}") } else { self.agent.path() };
        self.fleet.cluster.api.delete(&doomed).ok();
        wait_eq(|| self.fleet.cluster.api.fetch(&self.agent.path()).code, 404);
        // A rule can tell that a DaemonSet is gone. It cannot tell that a condition has lost its reporter, so the
        // README's rule has to be deleted before the next node joins.
        if self.is_continuous {
            self.fleet.join(29, None);
        }
        self.fleet.agents.retain(|agent| *agent != self.agent);
        self.fleet.come_to_rest("the uninstall");

        self.fleet.excuse(self.agent);
        let rules = [self.rule.as_str(), "evicting"].into_iter().take(1 + usize::from(self.is_continuous));
        rules.clone().for_each(|rule| self.fleet.cluster.delete_rule(rule));
        rules.for_each(|rule| self.fleet.cluster.wait_until_gone(rule));
        if !self.is_continuous {
            self.fleet.join(29, None);
        }
    }
}
