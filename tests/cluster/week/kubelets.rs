//! A stand-in for every node's kubelet. It renews the node's Lease, starts the pods that are bound to it, and finishes
//! deleting them. It also keeps the truth that the test judges by.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{Arc, Mutex, MutexGuard, Weak},
    time::{Duration, Instant},
};

use k8s_openapi::jiff::Timestamp;

use super::{
    agents::{Agent, BROKEN},
    evictions::Eviction,
};
use crate::support::*;

const LEASES: &str = "/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases";
const ALL_PODS: &str = "/api/v1/pods";
const POD_STARTS_IN: Duration = Duration::from_secs(1);

pub struct Machine {
    /// The Node as it registered.
    pub node: Value,
    /// When the machine last came up, or `None` while it is down.
    up_since: Option<Instant>,
    /// An agent that cannot start on this machine, whatever its image.
    pub crashing: Option<Agent>,
    /// For each agent, the cluster's version when it first worked here.
    pub first_worked: BTreeMap<Agent, u64>,
}

#[derive(Default)]
pub struct Truth {
    pub machines: BTreeMap<String, Machine>,
    /// The machines that have been down or had a broken agent, since the test last cleared this.
    pub unhealthy: BTreeSet<String>,
    /// The node of each workload that has been bound, and the cluster's version at that moment, by the pod's name.
    pub bound: BTreeMap<String, (String, u64)>,
    /// The workloads that have been evicted, by name.
    pub evicted: BTreeMap<String, Eviction>,
    /// By UID, each pod that is bound to a node, and when it was first seen so.
    pods: BTreeMap<String, (Value, Instant)>,
}

/// Its threads end soon after it is dropped.
pub struct Kubelets {
    api: Api,
    truth: Arc<Mutex<Truth>>,
    _watch: Watch,
}

impl Kubelets {
    pub fn start(api: &Api) -> Self {
        let truth = Arc::new(Mutex::new(Truth::default()));
        repeat(api, Arc::downgrade(&truth), Duration::from_secs(2), renew_leases);
        repeat(api, Arc::downgrade(&truth), Duration::from_millis(100), run_pods);
        let shared = truth.clone();
        let watch = Watch::start(api, ALL_PODS, api.get(ALL_PODS).version(), move |line| {
            let mut event: Value = serde_json::from_str(line).unwrap();
            shared.lock().unwrap().note_pod(event["object"].take(), event["type"] == "DELETED");
        });
        Self { api: api.clone(), truth, _watch: watch }
    }

    pub fn truth(&self) -> MutexGuard<'_, Truth> {
        self.truth.lock().unwrap()
    }

    pub fn register(&self, node: &Value) {
        self.api.create(LEASES, &renewed_lease(node.name()));
        let node = self.api.create(NODES, node);
        let machine = Machine { node, up_since: Some(Instant::now()), crashing: None, first_worked: BTreeMap::new() };
        self.truth().machines.insert(machine.node.name().to_owned(), machine);
    }

    pub fn power_off(&self, name: &str) {
        self.truth().machines.get_mut(name).unwrap().up_since = None;
    }

    /// The machine comes up in a new boot, and starts all its pods again.
    pub fn power_on(&self, name: &str) {
        let status = json!({"nodeInfo": {"bootID": format!("{:x}", fastrand::u64(..))}, "conditions": [condition("Ready", "True")]});
        self.api.send("PATCH", &format!("{}/status", node_path(name)), STRATEGIC, &json!({"status": status})).ok();
        self.truth().machines.get_mut(name).unwrap().up_since = Some(Instant::now());
    }
}

fn repeat(api: &Api, truth: Weak<Mutex<Truth>>, pause: Duration, step: fn(&Api, &Mutex<Truth>)) {
    let api = api.clone();
    std::thread::spawn(move || {
        while let Some(truth) = truth.upgrade() {
            step(&api, &truth);
            drop(truth);
            std::thread::sleep(pause);
        }
    });
}

fn renew_leases(api: &Api, truth: &Mutex<Truth>) {
    let is_up = |(name, machine): (&String, &Machine)| machine.up_since.map(|_| name.clone());
    let names = Vec::from_iter(truth.lock().unwrap().machines.iter().filter_map(is_up));
    for name in names {
        api.send("PATCH", &format!("{LEASES}/{name}"), MERGE, &renewed_lease(&name));
    }
}

fn renewed_lease(name: &str) -> Value {
    let time = Timestamp::now().strftime("%Y-%m-%dT%H:%M:%S%.6fZ").to_string();
    json!({"metadata": {"name": name}, "spec": {"holderIdentity": name, "renewTime": time}})
}

/// What a kubelet has to do for one pod.
enum Chore {
    Remove,
    Report { is_ready: bool },
}

fn run_pods(api: &Api, truth: &Mutex<Truth>) {
    let chores = truth.lock().unwrap().chores();
    for (pod, node, chore) in chores {
        let path = format!("/api/v1/namespaces/{}/pods/{}", pod["metadata"]["namespace"].text(), pod.name());
        let Chore::Report { is_ready } = chore else {
            api.delete(&format!("{path}?gracePeriodSeconds=0"));
            continue;
        };
        let ready =
            json!({"type": "Ready", "status": if is_ready { "True" } else { "False" }, "lastTransitionTime": now()});
        let status = json!({"metadata": {"resourceVersion": pod.version().to_string()}, "status": {"phase": "Running", "conditions": [ready]}});
        // The version makes the report fail if the watch has yet to show the last one.
        let reported = api.send("PATCH", &format!("{path}/status"), STRATEGIC, &status);
        let Some(agent) = Agent::of(&pod).filter(|_| reported.is_ok()) else { continue };
        let last_write = agent.announce(api, &node, is_ready).filter(Reply::is_ok).unwrap_or(reported).ok();
        if is_ready {
            let mut truth = truth.lock().unwrap();
            truth.machines.get_mut(node.name()).unwrap().first_worked.entry(agent).or_insert(last_write.version());
        }
    }
}

impl Truth {
    fn note_pod(&mut self, pod: Value, is_gone: bool) {
        let Some(node) = pod["spec"]["nodeName"].as_str().map(str::to_owned) else { return };
        if Agent::of(&pod).is_none() {
            let bound_at = self.bound.entry(pod.name().to_owned()).or_insert((node.clone(), pod.version())).1;
            if is_gone || pod["metadata"]["deletionTimestamp"].is_string() {
                self.evicted.entry(pod.name().to_owned()).or_insert(Eviction {
                    was_healthy: !self.unhealthy.contains(&node),
                    node,
                    bound_at,
                    evicted_at: pod.version(),
                    reason: pod.condition("DisruptionTarget")["reason"].text().to_owned(),
                });
            }
        }
        let since = self.pods.remove(pod.uid()).map_or_else(Instant::now, |(_, since)| since);
        self.pods.extend((!is_gone).then(|| (pod.uid().to_owned(), (pod, since))));
    }

    /// Each chore, with its pod and its Node.
    fn chores(&mut self) -> Vec<(Value, Value, Chore)> {
        let mut chores = Vec::new();
        for (pod, bound_since) in self.pods.values() {
            let Some(machine) = self.machines.get(pod["spec"]["nodeName"].text()) else { continue };
            let Some(up_since) = machine.up_since else { continue };
            let is_broken = pod["spec"]["containers"][0]["image"] == BROKEN
                || Agent::of(pod).is_some_and(|agent| machine.crashing == Some(agent));
            self.unhealthy.extend(is_broken.then(|| machine.node.name().to_owned()));
            let is_ready = !is_broken && up_since.max(*bound_since).elapsed() > POD_STARTS_IN;
            let chore = if pod["metadata"]["deletionTimestamp"].is_string() {
                Chore::Remove
            } else if pod.condition("Ready")["status"] != if is_ready { "True" } else { "False" } {
                Chore::Report { is_ready }
            } else {
                continue;
            };
            chores.push((pod.clone(), machine.node.clone(), chore));
        }
        chores
    }

    pub fn runs_a_workload(&self, node: &str) -> bool {
        self.bound.iter().any(|(pod, (on, _))| on == node && !self.evicted.contains_key(pod))
    }
}
