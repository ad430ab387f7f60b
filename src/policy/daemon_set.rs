//! DaemonSets that rules require ("agents"), and their pods.

use std::{
    collections::{BTreeMap, HashMap},
    fmt,
};

use k8s_openapi::api::core::v1::Toleration;

use super::{rule::ValidSpec, text::Text, time::Moment};
use crate::api::TaintEffect;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct DaemonSetId {
    pub namespace: Text,
    pub name: Text,
}

/// A DaemonSet with no entry is still loading.
pub type DaemonSets = BTreeMap<DaemonSetId, DaemonSetState>;

#[derive(Clone, Debug, PartialEq)]
pub enum DaemonSetState {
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

/// A pod that has changed. `pod` is `None` if it is gone.
#[derive(Clone, Debug)]
pub struct PodUpdate {
    pub node: Text,
    pub name: Text,
    pub pod: Option<Pod>,
}

#[derive(Clone, Debug)]
pub enum Update {
    State(DaemonSetState),
    Pod(PodUpdate),
}

impl Extend<PodUpdate> for Pods {
    fn extend<I: IntoIterator<Item = PodUpdate>>(&mut self, updates: I) {
        for PodUpdate { node, name, pod } in updates {
            self.update(&node, &name, pod);
        }
    }
}

impl fmt::Display for DaemonSetId {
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
pub fn tolerates(tolerations: &[Toleration], spec: &ValidSpec) -> bool {
    let is_or_any = |field: &Option<String>, wanted: &str| field.as_deref().is_none_or(|f| f.is_empty() || f == wanted);
    spec.taint.effect == TaintEffect::PreferNoSchedule
        || tolerations.iter().any(|toleration| {
            is_or_any(&toleration.key, &spec.taint.key)
                && is_or_any(&toleration.effect, spec.taint.effect.as_str())
                && (toleration.operator.as_deref() == Some("Exists")
                    || toleration.value.as_deref().unwrap_or("") == spec.taint_value.as_deref().unwrap_or(""))
        })
}

/// Why a rule cannot work on account of its DaemonSets: the reason for `Ready=False`, and what to do.
pub fn trouble(spec: &ValidSpec, daemon_sets: &DaemonSets) -> Option<(&'static str, String)> {
    let troubles = spec.daemon_sets().filter_map(|id| match daemon_sets.get(id)? {
        DaemonSetState::Unreadable(error) => Some((
            0,
            "DaemonSetUnreadable",
            format!("The rule decides nothing until DaemonSet {id} and its pods can be read: {error}"),
        )),
        DaemonSetState::Missing => Some((
            1,
            "DaemonSetNotFound",
            format!("DaemonSet {id} does not exist. Joining nodes are held; nodes in service are not tainted for it."),
        )),
        DaemonSetState::Found { tolerations, .. } if !tolerates(tolerations, spec) => Some((
            2,
            "MissingToleration",
            format!(
                "The pods of DaemonSet {id} cannot run on a held node. Add this toleration to them: \
                 {{key: {}, operator: Exists, effect: {}}}",
                spec.taint.key,
                spec.taint.effect.as_str()
            ),
        )),
        DaemonSetState::Found { .. } => None,
    });
    troubles.min().map(|(_, reason, message)| (reason, message))
}
