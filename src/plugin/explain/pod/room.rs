//! Which nodes have room for a Pending pod, and what else about the pod only the scheduler can judge.

use std::collections::{BTreeMap, HashMap};

use k8s_openapi::api::core::v1::Pod as CorePod;
use kube::{Api, Client, Resource, ResourceExt, api::ListParams, core::ObjectMeta};
use serde::{Deserialize, de::IgnoredAny};

use crate::{
    api::LabelSelector,
    cluster::{RequestError, list::list},
    policy::{
        node::{
            Labels, Node, Selector,
            claims::{Amounts, Claims, Container, Port, amount},
        },
        text::Text,
    },
};

const PAGE: u32 = 500;
/// The scheduler looks at no volume of these kinds. `name` is the other field that every volume has.
const PLAIN_VOLUMES: [&str; 10] =
    ["name", "configMap", "secret", "projected", "downwardAPI", "emptyDir", "hostPath", "image", "nfs", "csi"];

#[derive(Clone, Debug, Default, Deserialize, Resource)]
#[resource(inherit = CorePod)]
#[serde(default)]
pub struct Pod {
    metadata: ObjectMeta,
    spec: Spec,
    status: Status,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    #[serde(flatten)]
    claims: Claims,
    node_name: Option<Text>,
    priority: i64,
    preemption_policy: String,
    scheduler_name: String,
    affinity: Affinity,
    topology_spread_constraints: Vec<Spread>,
    volumes: Vec<BTreeMap<String, IgnoredAny>>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Affinity {
    pod_affinity: Terms,
    pod_anti_affinity: Terms,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct Terms {
    #[serde(rename = "requiredDuringSchedulingIgnoredDuringExecution")]
    required: Vec<Term>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Term {
    label_selector: Option<LabelSelector>,
    namespaces: Vec<String>,
    namespace_selector: Option<IgnoredAny>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spread {
    when_unsatisfiable: String,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    nominated_node_name: Option<Text>,
    container_statuses: Vec<Container>,
}

/// What the pods on one node have taken, and would keep if the Pending pod came.
#[derive(Default)]
struct Taken {
    amounts: Amounts,
    ports: Vec<Port>,
}

pub struct Room {
    pod: Pod,
    requests: Amounts,
    taken: HashMap<Text, Taken>,
    /// What could close a node to the pod and is not judged here, each in words that follow "It does not judge".
    pub not_judged: Vec<String>,
}

impl Room {
    /// Lists every pod that has not ended. If that fails, a node's room is only compared with its size.
    pub async fn read(client: &Client, pod: Pod) -> Self {
        let (requests, not_judged) = (pod.spec.claims.requests(&[]), pod.spec.not_judged());
        let mut room = Self { pod, requests, taken: HashMap::new(), not_judged };
        let params = ListParams::default().fields("status.phase!=Succeeded,status.phase!=Failed").limit(PAGE);
        if let Err(cause) = list(&Api::all(client.clone()), params, |other| room.take_in(&other)).await {
            room.not_judged.push(format!("what other pods take, because it cannot list them ({})", cause.describe()));
        }
        room
    }

    fn take_in(&mut self, other: &Pod) {
        const REPELLED: &str = "the anti-affinity that other pods have to it";
        let (own, has_lower_priority) = (&self.pod.spec, other.spec.priority < self.pod.spec.priority);
        // The scheduler keeps room for a pod that has been nominated for a node, unless that pod matters less.
        let is_nominee = !has_lower_priority && other.metadata.uid != self.pod.metadata.uid;
        let nominated = if is_nominee { other.status.nominated_node_name.as_ref() } else { None };
        let Some(node) = other.spec.node_name.as_ref().or(nominated) else { return };
        if other.may_repel(&self.pod) && !self.not_judged.iter().any(|known| known == REPELLED) {
            self.not_judged.push(REPELLED.to_owned());
        }
        let would_be_preempted = has_lower_priority && own.preemption_policy != "Never";
        if !would_be_preempted {
            let taken = self.taken.entry(node.clone()).or_default();
            taken.amounts.add(&other.spec.claims.requests(&other.status.container_statuses));
            taken.ports.extend(other.spec.claims.host_ports().cloned());
        }
    }

    /// What the node lacks for the pod, such as "enough cpu".
    pub fn lack_on(&self, node: &Node) -> Option<String> {
        let taken = self.taken.get(&node.name);
        let is_short = |(resource, wanted): &(&Text, &u128)| {
            let size = node.resources.allocatable.get(*resource).map_or(0, |quantity| amount(resource, quantity));
            let used = taken.and_then(|taken| taken.amounts.0.get(*resource)).copied().unwrap_or_default();
            **wanted > size.saturating_sub(used)
        };
        let is_in_use =
            |port: &&Port| taken.is_some_and(|taken| taken.ports.iter().any(|used| used.clashes_with(port)));
        match self.requests.0.iter().find(is_short) {
            Some((resource, _)) if &**resource == "pods" => Some("room for one more pod".to_owned()),
            Some((resource, _)) => Some(format!("enough free {resource}")),
            None => Some(format!("a free host port {}", self.pod.spec.claims.host_ports().find(is_in_use)?.number)),
        }
    }
}

impl Spec {
    fn not_judged(&self) -> Vec<String> {
        let Affinity { pod_affinity, pod_anti_affinity } = &self.affinity;
        let is_binding = |spread: &Spread| spread.when_unsatisfiable == "DoNotSchedule";
        let is_plain = |field: &String| PLAIN_VOLUMES.contains(&field.as_str());
        let found = [
            (!pod_affinity.required.is_empty() || !pod_anti_affinity.required.is_empty(), "its affinity to other pods"),
            (self.topology_spread_constraints.iter().any(is_binding), "its topology spread constraints"),
            (!self.volumes.iter().flat_map(BTreeMap::keys).all(is_plain), "its volumes"),
            (self.claims.has_resource_claims(), "its resource claims"),
            (self.scheduler_name != "default-scheduler", "what its own scheduler asks for"),
        ];
        found.into_iter().filter(|(is_there, _)| *is_there).map(|(_, words)| words.to_owned()).collect()
    }
}

impl Pod {
    /// A term with a `namespaceSelector` is taken to cover every namespace.
    fn may_repel(&self, other: &Self) -> bool {
        self.spec.affinity.pod_anti_affinity.required.iter().any(|term| {
            let labels = Labels::from_iter(other.labels().iter().map(|(key, value)| (key.as_str(), value.as_str())));
            let covers_namespace = match term.namespaces.as_slice() {
                _ if term.namespace_selector.is_some() => true,
                [] => self.metadata.namespace == other.metadata.namespace,
                named => other.namespace().is_some_and(|namespace| named.contains(&namespace)),
            };
            covers_namespace
                && term.label_selector.as_ref().is_some_and(|wanted| Selector::from(wanted).admits(&labels))
        })
    }
}
