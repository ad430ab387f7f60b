//! What is known of a DaemonSet and its pods, and what that means for a node. Two kinds of requirement read this.

use std::{fmt, sync::Arc};

use super::{
    Agent, Basis, Finding, Found, Report, Setting, Trouble, Verdict,
    pods::{PODS_NOT_LOADED, PODS_UNREADABLE, Pod, Pods},
    sources::{SourceId, State},
};
use crate::{
    api::PodState,
    policy::{
        node::{Node, Placement, Taint},
        text::Text,
        time::Moment,
    },
};

pub(super) const NO_DAEMON_SET: Found = Found::absent("DaemonSet not found");

/// The DaemonSets that a requirement asks about.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Query {
    /// This is `None` for all namespaces.
    pub namespace: Option<Text>,
    pub filter: Filter,
    /// The DaemonSets to leave out, each as its namespace and name with a slash between them.
    pub except: Arc<[Text]>,
}

impl Query {
    pub fn by_name(namespace: &str, name: &str) -> Self {
        Self { namespace: Some(namespace.into()), filter: Filter::Name(name.into()), except: Arc::default() }
    }

    /// Whether the query would find the DaemonSet, if that passed the filter.
    pub(super) fn has_in_scope(&self, daemon_set: &DaemonSet) -> bool {
        self.namespace.as_ref().is_none_or(|only| *only == daemon_set.namespace) && !self.leaves_out(daemon_set)
    }

    pub fn leaves_out(&self, daemon_set: &DaemonSet) -> bool {
        self.except.iter().any(|id| id.split_once('/') == Some((&daemon_set.namespace, &daemon_set.name)))
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Filter {
    Name(Text),
    /// A label selector, in the form that the API server takes.
    Labels(Text),
}

/// A DaemonSet that exists and is not being deleted.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct DaemonSet {
    pub namespace: Text,
    pub name: Text,
    pub uid: Text,
    pub created: Moment,
    pub placement: Placement,
    pub pods: Pods,
}

/// The DaemonSets of a source, or what to report for as long as those are not known.
pub(super) fn known<'a>(source: &SourceId, setting: &Setting<'a>) -> Result<&'a [DaemonSet], Finding> {
    match setting.sources.get(source) {
        Some(State::DaemonSets(all)) => Ok(all),
        Some(_) => Err(Finding::new(PODS_UNREADABLE, Verdict::Undecided)),
        None => Err(Finding::new(PODS_NOT_LOADED, Verdict::Undecided)),
    }
}

pub(super) fn as_agents<'a>(daemon_sets: impl IntoIterator<Item = &'a DaemonSet>) -> Vec<&'a dyn Agent> {
    daemon_sets.into_iter().map(|daemon_set| daemon_set as &dyn Agent).collect()
}

/// The trouble with a source that cannot be read, or that has no DaemonSet, in which case `if_none` gives the message.
pub(super) fn trouble(source: &SourceId, setting: &Setting, if_none: impl FnOnce() -> String) -> Option<Trouble> {
    match known(source, setting) {
        Ok([]) => Some(Trouble { rank: 1, reason: "DaemonSetNotFound", message: if_none() }),
        _ => setting.sources.trouble(source, "DaemonSetUnreadable"),
    }
}

/// The reports behind a requirement that waits for these DaemonSets. If it waits for none, that is because of
/// labels or taints.
pub(super) fn reports(requirement: &Text, awaited: &[&DaemonSet], node: &Node) -> Vec<Report> {
    let of_pod = |found: &&DaemonSet| found.pods.report_readiness(format!("pod/{found}").as_str().into(), node);
    awaited.iter().map(of_pod).chain(awaited.is_empty().then(|| Report::Undated(requirement.clone()))).collect()
}

impl DaemonSet {
    /// If the DaemonSet is not meant for the node, this says what a pass without its pod rests on. A pod that is Ready
    /// there shows that a taint has not kept it away.
    pub(super) fn avoids(&self, node: &Node, setting: &Setting) -> Option<Basis> {
        if !self.placement.is_meant_for(node) {
            return Some(Basis::Assumed);
        }
        let repels = |taint: &Taint| self.placement.is_kept_off_by(taint) && taint.is_lasting(setting.rule_keys);
        (node.taints.iter().any(repels) && self.pods.ready_on(node).is_none()).then_some(Basis::Taint)
    }

    /// Whether the DaemonSet has a Ready pod on the node.
    pub(super) fn examine(&self, node: &Node, setting: &Setting) -> Finding {
        let finding = self.pods.examine_readiness(node, setting.now.wall);
        let new_for = setting.join_window.saturating_sub(setting.now.wall.since(self.created));
        if finding.verdict != Verdict::Unmet {
            finding
        } else if self.placement.is_kept_off_by(setting.taint) {
            // The pod could not come back to a held node, so holding a node in service would be for ever.
            Finding { verdict: Verdict::Excused, ..finding }
        } else if new_for.is_zero() {
            finding
        } else {
            // The fleet has worked without this DaemonSet so far, and its pods get time to start.
            Finding { verdict: Verdict::Excused, expires_in: Some(new_for), ..finding }
        }
    }

    fn pod_on(&self, node: &Node) -> Option<&Pod> {
        self.pods.best_on(&node.name, PodState::Ready)
    }

    /// The label or the taint that keeps the pod away, if the node has none.
    pub(super) fn obstacle(&self, node: &Node) -> Option<String> {
        if self.has_pod_on(node) {
            return None;
        }
        let repels = |taint: &&Taint| self.placement.is_kept_off_by(taint) && !self.is_given_toleration_for(taint);
        let cause = match self.placement.unmet_need(node) {
            Some(need) => format!("needs {need}"),
            None => format!("does not tolerate the taint {}", node.taints.iter().find(repels)?),
        };
        Some(format!("DaemonSet {self} has no pod there, because it {cause}."))
    }

    /// Kubernetes adds some tolerations to the pods of every DaemonSet.
    fn is_given_toleration_for(&self, taint: &Taint) -> bool {
        match (taint.key.strip_prefix("node.kubernetes.io/"), &*taint.effect) {
            (Some("not-ready" | "unreachable"), "NoExecute")
            | (Some("disk-pressure" | "memory-pressure" | "pid-pressure" | "unschedulable"), "NoSchedule") => true,
            (Some("network-unavailable"), "NoSchedule") => self.placement.has_host_network,
            _ => false,
        }
    }

    /// The namespace and the name of the pod on the node.
    pub(super) fn pod_name_on(&self, node: &Node) -> Option<(Text, Text)> {
        Some((self.namespace.clone(), self.pod_on(node)?.name.clone()))
    }

    pub(super) fn command_for_details(&self, node: &Node) -> Option<String> {
        Some(format!("kubectl describe pod -n {} {}", self.namespace, self.pod_on(node)?.name))
    }
}

impl Agent for DaemonSet {
    fn title(&self) -> String {
        format!("DaemonSet {self}")
    }

    fn placement(&self) -> &Placement {
        &self.placement
    }

    fn is_meant_for(&self, node: &Node, setting: &Setting) -> bool {
        self.avoids(node, setting).is_none()
    }

    fn has_pod_on(&self, node: &Node) -> bool {
        self.pod_on(node).is_some()
    }
}

impl fmt::Display for DaemonSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.namespace, self.name)
    }
}
