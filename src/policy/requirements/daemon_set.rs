//! `daemonSets`: a DaemonSet must have a Ready pod on the node. `cluster::sources::daemon_set` is its source.

use std::{collections::HashMap, fmt, sync::Arc};

use k8s_openapi::api::core::v1::Toleration;

use super::{Finding, Found, Requirement, Setting, Trouble, Verdict, sources::SourceId};
use crate::{
    api::{ConditionStatus, RuleSpec, TaintEffect},
    policy::{node::Node, text::Text, time::Moment},
};

const POD_READY: Found = Found::present("pod Ready", ConditionStatus::True);
const POD_NOT_READY: Found = Found::present("pod not Ready", ConditionStatus::False);
const NO_POD: Found = Found::absent("no pod scheduled");
const NO_DAEMON_SET: Found = Found::absent("DaemonSet not found");
const PODS_UNREADABLE: Found = Found::unknowable("pods not loaded");
const PODS_NOT_LOADED: Found = Found::not_loaded("pods not loaded");

#[derive(Debug)]
struct RequiredDaemonSet {
    name: Text,
    id: DaemonSetId,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct DaemonSetId {
    pub namespace: Text,
    pub name: Text,
}

/// What is known of one DaemonSet.
#[derive(Clone, Debug, PartialEq)]
pub enum DaemonSetState {
    /// The DaemonSet or its pods cannot be read. The text says why.
    Unreadable(String),
    Missing,
    Found {
        tolerations: Vec<Toleration>,
        pods: Pods,
    },
}

/// A DaemonSet's pods, by the name of their node. A node has two of them during a surge update.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Pods(HashMap<Text, Vec<Pod>>);

#[derive(Clone, Debug, PartialEq)]
pub struct Pod {
    pub name: Text,
    /// Whether the pod is Ready and is not being deleted.
    pub ready: bool,
    pub transition: Moment,
}

/// News of one pod. `pod` is `None` if the pod is gone.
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

pub(super) fn from_spec(spec: &RuleSpec) -> impl Iterator<Item = Arc<dyn Requirement>> {
    spec.daemon_sets.iter().flatten().map(|wanted| -> Arc<dyn Requirement> {
        let id = DaemonSetId { namespace: wanted.namespace.as_str().into(), name: wanted.name.as_str().into() };
        Arc::new(RequiredDaemonSet { name: format!("daemonset/{id}").as_str().into(), id })
    })
}

impl Requirement for RequiredDaemonSet {
    fn name(&self) -> &Text {
        &self.name
    }

    fn examine(&self, node: &Node, setting: &Setting) -> Finding {
        match setting.sources.daemon_sets.get(&self.id) {
            None => Finding::new(PODS_NOT_LOADED, Verdict::Undecided),
            Some(DaemonSetState::Unreadable(_)) => Finding::new(PODS_UNREADABLE, Verdict::Undecided),
            Some(DaemonSetState::Missing) => Finding::new(NO_DAEMON_SET, Verdict::Excused),
            Some(DaemonSetState::Found { tolerations, pods }) => {
                // If the pod could not come back to a held node, holding a node in service would be for ever.
                let unmet = || if tolerates(tolerations, setting) { Verdict::Unmet } else { Verdict::Excused };
                match pods.best_on(&node.name) {
                    Some(pod) if pod.ready => Finding::new(POD_READY, Verdict::Met).since(pod.transition),
                    Some(pod) => Finding::new(POD_NOT_READY, unmet()).since(pod.transition),
                    None => Finding::new(NO_POD, unmet()),
                }
            }
        }
    }

    fn how_to_meet(&self, found: Found) -> Option<String> {
        match found {
            // The rule's trouble says what to do about that.
            NO_DAEMON_SET => None,
            NO_POD => Some(format!("Find out why DaemonSet {} has no pod on this node.", self.id)),
            _ => Some(format!("Find out why the pod of DaemonSet {} is not Ready.", self.id)),
        }
    }

    fn source(&self) -> Option<SourceId> {
        Some(SourceId::DaemonSet(self.id.clone()))
    }

    fn trouble(&self, setting: &Setting) -> Option<Trouble> {
        let (id, key, effect) = (&self.id, &setting.taint.key, setting.taint.effect.as_str());
        Some(match setting.sources.daemon_sets.get(id)? {
            DaemonSetState::Unreadable(error) => Trouble {
                rank: 0,
                reason: "DaemonSetUnreadable",
                message: format!(
                    "DaemonSet {id} or its pods cannot be read. A controller that cannot read them holds joining nodes, \
                     and changes no other: {error}"
                ),
            },
            DaemonSetState::Missing => Trouble {
                rank: 1,
                reason: "DaemonSetNotFound",
                message: format!(
                    "DaemonSet {id} does not exist. Joining nodes are held; nodes in service are not tainted for it."
                ),
            },
            DaemonSetState::Found { tolerations, .. } if !tolerates(tolerations, setting) => Trouble {
                rank: 2,
                reason: "MissingToleration",
                message: format!(
                    "The pods of DaemonSet {id} cannot run on a held node. Add this toleration to them: \
                     {{key: {key}, operator: Exists, effect: {effect}}}"
                ),
            },
            DaemonSetState::Found { .. } => return None,
        })
    }

    fn brief_failure(&self) -> Option<&'static str> {
        Some("a restart of the kubelet makes its pods not Ready for a moment")
    }

    fn command_for_details(&self, node: &Node, setting: &Setting) -> Option<String> {
        let DaemonSetState::Found { pods, .. } = setting.sources.daemon_sets.get(&self.id)? else { return None };
        Some(format!("kubectl describe pod -n {} {}", self.id.namespace, pods.best_on(&node.name)?.name))
    }
}

/// Whether pods with these tolerations can run on a node that the rule holds.
fn tolerates(tolerations: &[Toleration], Setting { taint, taint_value, .. }: &Setting) -> bool {
    let is_or_any = |field: &Option<String>, wanted: &str| field.as_deref().is_none_or(|f| f.is_empty() || f == wanted);
    let value = taint_value.map_or("", |value| value);
    taint.effect == TaintEffect::PreferNoSchedule
        || tolerations.iter().any(|toleration| {
            is_or_any(&toleration.key, &taint.key)
                && is_or_any(&toleration.effect, taint.effect.as_str())
                && (toleration.operator.as_deref() == Some("Exists")
                    || toleration.value.as_deref().unwrap_or("") == value)
        })
}

impl DaemonSetState {
    /// Applies the news of a pod. Returns the pod's node, if that node now reads differently.
    pub(super) fn update_pod(&mut self, update: PodUpdate) -> Option<Text> {
        let Self::Found { pods, .. } = self else { return None };
        let node = update.node.clone();
        let readiness = |pods: &Pods| pods.best_on(&node).map(|pod| pod.ready);
        let before = readiness(pods);
        pods.extend([update]);
        (readiness(pods) != before).then_some(node)
    }
}

impl Pods {
    /// The node's Ready pod if it has one, and otherwise any of its pods.
    fn best_on(&self, node: &Text) -> Option<&Pod> {
        self.0.get(node)?.iter().max_by_key(|pod| pod.ready)
    }
}

impl Extend<PodUpdate> for Pods {
    fn extend<I: IntoIterator<Item = PodUpdate>>(&mut self, updates: I) {
        for PodUpdate { node, name, pod } in updates {
            let mut pods = self.0.remove(&node).unwrap_or_default();
            pods.retain(|pod| pod.name != name);
            pods.extend(pod);
            if !pods.is_empty() {
                pods.shrink_to_fit();
                self.0.insert(node, pods);
            }
        }
    }
}

impl fmt::Display for DaemonSetId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.namespace, self.name)
    }
}
