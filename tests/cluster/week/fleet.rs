//! A cluster with Kubernetes's own scheduler and controllers, and what must be true of it throughout the week.

use std::{collections::BTreeSet, ops::Range};

use super::{
    agents::{Agent, CONTROL_PLANE, GPU_LABEL},
    evictions::{Eviction, TaintHistory},
    kubelets::Kubelets,
};
use crate::{daemon_sets::PODS, support::*};

const CONTROLLERS: &str = "daemonset,nodelifecycle,taint-eviction-controller,namespace,garbagecollector";
/// This leaves a busy machine time to renew every Lease.
const MANAGER_FLAGS: [&str; 4] =
    ["--node-monitor-grace-period=15s", "--node-monitor-period=1s", "--kube-api-qps=200", "--kube-api-burst=400"];
/// There are more of these than nodes, and a node has room for one. So some are always waiting for a node to open.
const WORKLOADS: usize = 60;

pub struct Fleet {
    pub kubelets: Kubelets,
    taints: TaintHistory,
    pub controller: Controller,
    _kubernetes: [Daemon; 2],
    pub cluster: Cluster,
    pub agents: Vec<Agent>,
    /// The nodes that have joined under the rules, each with the agents that it had to wait for.
    joined: Vec<(String, Vec<Agent>)>,
}

pub fn name(number: usize) -> String {
    format!("n{number:02}")
}

/// The first node is the control plane's, every fifth has GPUs, and the zones take turns.
fn machine(number: usize) -> Value {
    let labels = json!({"topology.kubernetes.io/zone": format!("zone-{}", number % 3), GPU_LABEL: (number % 5 == 4).then_some("true")});
    let node = node(&name(number), "")
        .with(json!({"metadata": {"labels": labels}, "status": {"nodeInfo": {"bootID": "first"}}}));
    if number == 0 { node.tainted(&[CONTROL_PLANE]) } else { node }
}

impl Fleet {
    /// Starts the agents, these nodes and their workloads, with no rule yet.
    pub fn start(agents: &[Agent], nodes: Range<usize>) -> Self {
        // The stand-in kubelets can still be writing for a moment after the test has ended.
        let cluster = Cluster::disposable();
        let _kubernetes = [cluster.scheduler(), cluster.controller_manager_with(CONTROLLERS, &MANAGER_FLAGS)];
        let (kubelets, controller) = (Kubelets::start(&cluster.api), cluster.controller());
        let taints = TaintHistory::start(&cluster.api);
        agents.iter().for_each(|agent| agent.install(&cluster));
        let container = json!({"name": "c", "image": "i", "ports": [{"containerPort": 80, "hostPort": 80}]});
        for number in 0..WORKLOADS {
            cluster.api.create(
                PODS,
                &json!({"metadata": {"name": format!("work-{number}")}, "spec": {"containers": [container]}}),
            );
        }
        nodes.for_each(|number| kubelets.register(&machine(number)));
        let fleet =
            Self { kubelets, taints, controller, _kubernetes, cluster, agents: agents.to_vec(), joined: Vec::new() };
        fleet.come_to_rest("the start");
        fleet
    }

    /// Adds a node. `crashing` is an agent that cannot start there.
    pub fn join(&mut self, number: usize, crashing: Option<Agent>) {
        let node = machine(number);
        self.kubelets.register(&node);
        self.kubelets.truth().machines.get_mut(node.name()).unwrap().crashing = crashing;
        self.joined.push((name(number), self.agents.iter().copied().filter(|agent| agent.runs_on(&node)).collect()));
    }

    pub fn held(&self, rule: &str) -> BTreeSet<String> {
        let uid = self.cluster.rule(rule).uid().to_owned();
        self.cluster
            .api
            .list(NODES)
            .iter()
            .filter(|node| node.record(&uid).is_some())
            .map(|node| node.name().to_owned())
            .collect()
    }

    /// Waits until every agent works, and every node takes work unless a rule that holds it says why it cannot.
    pub fn come_to_rest(&self, day: &str) {
        for agent in &self.agents {
            wait_until(&format!("{agent:?} after {day}"), || agent.is_rolled_out(&self.cluster));
        }
        wait_eq(|| (day, self.stuck_nodes()), (day, Vec::new()));
        self.check_workloads(day);
        self.kubelets.truth().unhealthy.clear();
    }

    fn stuck_nodes(&self) -> Vec<String> {
        let rules = self.cluster.api.list(RULES);
        let says_why = |uid: &str| {
            let ready =
                rules.iter().find(|rule| rule.uid() == uid).map_or(&Value::Null, |rule| rule.condition("Ready"));
            ready["status"] == "False" && ready["message"].text().contains("does not exist")
        };
        let is_stuck = |node: &Value| match &node.annotated(RECORD)[..] {
            [] if node.has_taint(CONTROL_PLANE) => node.taint_keys().len() > 1,
            [] => !node.taint_keys().is_empty() || !self.kubelets.truth().runs_a_workload(node.name()),
            holders => !holders.iter().all(|uid| says_why(uid)),
        };
        let nodes = self.cluster.api.list(NODES).into_iter().filter(is_stuck);
        nodes.map(|node| format!("{} {:?}", node.name(), node.taint_keys())).collect()
    }

    /// The evictions so far, but for those that Kubernetes has made by mistake.
    pub fn evictions(&self) -> Vec<Eviction> {
        let all = self.kubelets.truth().evicted.clone();
        all.into_values().filter(|eviction| !self.taints.shows_a_mistake_of_kubernetes(eviction)).collect()
    }

    pub fn check_workloads(&self, day: &str) {
        let wronged = Vec::from_iter(self.evictions().into_iter().filter(|eviction| eviction.was_healthy));
        assert!(wronged.is_empty(), "{day}: workloads were evicted from healthy nodes: {wronged:?}");
        let truth = self.kubelets.truth();
        for (name, agents) in &self.joined {
            let has_passed_by = |version: &u64| {
                agents
                    .iter()
                    .all(|agent| truth.machines[name].first_worked.get(agent).is_some_and(|first| first < version))
            };
            let early = truth.bound.iter().find(|(_, (node, version))| node == name && !has_passed_by(version));
            assert!(early.is_none(), "{day}: a workload was bound before its node had passed: {early:?}");
        }
    }

    /// The nodes that have yet to pass no longer need this agent, because the rules that waited for it are gone.
    pub fn excuse(&mut self, gone: Agent) {
        let truth = self.kubelets.truth();
        for (_, agents) in
            self.joined.iter_mut().filter(|(name, _)| !truth.machines[name].first_worked.contains_key(&gone))
        {
            agents.retain(|agent| *agent != gone);
        }
    }
}
