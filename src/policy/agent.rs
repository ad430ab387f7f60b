//! DaemonSets that rules require ("agents"), and their pods.

use std::{
    collections::{BTreeMap, HashMap},
    fmt,
};

use k8s_openapi::api::core::v1::Toleration;

use super::{moment::Moment, rule::Terms, text::Text};
use crate::api::TaintEffect;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct AgentId {
    pub namespace: Text,
    pub name: Text,
}

/// A DaemonSet with no entry is still loading.
pub type Agents = BTreeMap<AgentId, Agent>;

#[derive(Clone, Debug, PartialEq)]
pub enum Agent {
    /// With what went wrong.
    Unreadable(String),
    Missing,
    Found {
        tolerations: Vec<Toleration>,
        pods: Pods,
    },
}

/// By node. A node has two pods during a surge update.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Pods(HashMap<Text, Vec<Pod>>);

#[derive(Clone, Debug, PartialEq)]
pub struct Pod {
    pub name: Text,
    /// Ready, and not terminating.
    pub ready: bool,
    pub transition: Moment,
}

impl fmt::Display for AgentId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.namespace, self.name)
    }
}

impl Pods {
    /// The Ready one, if there is one.
    pub fn best_on(&self, node: &Text) -> Option<&Pod> {
        self.0.get(node)?.iter().max_by_key(|pod| pod.ready)
    }

    /// Replaces the pod called `name`, or removes it. Returns whether the node now reads differently.
    pub fn update(&mut self, node: &Text, name: &Text, pod: Option<Pod>) -> bool {
        let before = self.best_on(node).map(|pod| pod.ready);
        let mut pods = self.0.remove(node).unwrap_or_default();
        pods.retain(|pod| pod.name != *name);
        pods.extend(pod);
        if !pods.is_empty() {
            pods.shrink_to_fit();
            self.0.insert(node.clone(), pods);
        }
        before != self.best_on(node).map(|pod| pod.ready)
    }
}

/// Whether pods with these tolerations can run on a node that the rule holds.
pub fn tolerates(tolerations: &[Toleration], terms: &Terms) -> bool {
    let is_or_any = |field: &Option<String>, wanted: &str| field.as_deref().is_none_or(|f| f.is_empty() || f == wanted);
    terms.taint.effect == TaintEffect::PreferNoSchedule
        || tolerations.iter().any(|toleration| {
            is_or_any(&toleration.key, &terms.taint.key)
                && is_or_any(&toleration.effect, terms.taint.effect.as_str())
                && (toleration.operator.as_deref() == Some("Exists")
                    || toleration.value.as_deref().unwrap_or("") == terms.taint_value.as_deref().unwrap_or(""))
        })
}

/// Why a rule cannot work on account of its DaemonSets: the reason for `Ready=False`, and what to do.
pub fn trouble(terms: &Terms, agents: &Agents) -> Option<(&'static str, String)> {
    let troubles = terms.agents().filter_map(|id| match agents.get(id)? {
        Agent::Unreadable(error) => Some((
            0,
            "DaemonSetUnreadable",
            format!("The rule decides nothing until DaemonSet {id} and its pods can be read: {error}"),
        )),
        Agent::Missing => Some((
            1,
            "DaemonSetNotFound",
            format!("DaemonSet {id} does not exist. Joining nodes are held; nodes in service are not tainted for it."),
        )),
        Agent::Found { tolerations, .. } if !tolerates(tolerations, terms) => Some((
            2,
            "MissingToleration",
            format!(
                "The pods of DaemonSet {id} cannot run on a held node. Add this toleration to them: \
                 {{key: {}, operator: Exists, effect: {}}}",
                terms.taint.key,
                terms.taint.effect.as_str()
            ),
        )),
        Agent::Found { .. } => None,
    });
    troubles.min().map(|(_, reason, message)| (reason, message))
}
