//! What is known of a DaemonSet and its pods, and what that means for a node. Two kinds of requirement read this.

use std::{
    collections::{BTreeSet, HashMap},
    fmt,
    time::Duration,
};

use super::{
    Basis, Finding, Found, Report, Setting, Trouble, Verdict,
    sources::{SourceId, State},
};
use crate::{
    api::ConditionStatus,
    policy::{
        node::{CLOCK_SKEW, Node, Placement, Taint},
        text::Text,
        time::Moment,
    },
};

pub(super) const POD_READY: Found = Found::present("pod Ready", ConditionStatus::True);
pub(super) const POD_NOT_READY: Found = Found::present("pod not Ready", ConditionStatus::False);
pub(super) const OLD_POD: Found = Found::present("pod older than the Node", ConditionStatus::Unknown);
pub(super) const NO_POD: Found = Found::absent("no pod scheduled");
pub(super) const NO_DAEMON_SET: Found = Found::absent("DaemonSet not found");
const PODS_UNREADABLE: Found = Found::unknowable("pods not loaded");
const PODS_NOT_LOADED: Found = Found::not_loaded("pods not loaded");

pub(super) const OLD_POD_ADVICE: &str = "The pod may be left from a machine that had this name. It counts once it turns Ready anew, or the node has been Ready for 20s.";

/// The DaemonSets that a requirement asks about.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Query {
    pub namespace: Text,
    pub filter: Filter,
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

/// A DaemonSet's pods, by the name of their node. A node has two of them during a surge update.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Pods(HashMap<Text, Vec<Pod>>);

#[derive(Clone, Debug, PartialEq)]
pub struct Pod {
    pub name: Text,
    /// Whether the pod is Ready, and has not ended and is not being deleted.
    pub ready: bool,
    pub transition: Moment,
    pub created: Moment,
    /// When the pod turned Ready. That is when it was seen to, or else its own date if that can be believed.
    pub ready_since: Moment,
}

/// News of one pod. `pod` is `None` if the pod is gone.
#[derive(Clone, Debug)]
pub struct PodUpdate {
    pub node: Text,
    pub name: Text,
    pub pod: Option<Pod>,
    pub seen: Moment,
}

/// The DaemonSets of a source, or what to report for as long as those are not known.
pub(super) fn known<'a>(source: &SourceId, setting: &Setting<'a>) -> Result<&'a [DaemonSet], Finding> {
    match setting.sources.get(source) {
        Some(State::DaemonSets(all)) => Ok(all),
        Some(_) => Err(Finding::new(PODS_UNREADABLE, Verdict::Undecided)),
        None => Err(Finding::new(PODS_NOT_LOADED, Verdict::Undecided)),
    }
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
    let of_pod = |daemon_set: &&DaemonSet| {
        let date = daemon_set.pods.best_on(node).filter(|pod| pod.ready).map(|pod| pod.transition).unwrap_or_default();
        Report::Pod { name: format!("pod/{daemon_set}").as_str().into(), stamp: date.0 / 1000, date }
    };
    awaited.iter().map(of_pod).chain(awaited.is_empty().then(|| Report::Undated(requirement.clone()))).collect()
}

impl Pod {
    /// Whether it may be a dead machine's pod, which stays Ready until the kubelet of the next machine says otherwise.
    fn is_from_before(&self, node: &Node) -> bool {
        self.created < node.created && self.ready_since < node.created
    }
}

impl DaemonSet {
    /// If the DaemonSet is not meant for the node, this says what a pass without its pod rests on. A pod that is Ready
    /// there shows that a taint has not kept it away.
    pub fn avoids(&self, node: &Node, setting: &Setting) -> Option<Basis> {
        if !self.placement.is_meant_for(node) {
            return Some(Basis::Assumed);
        }
        let repels = |taint: &Taint| self.placement.is_kept_off_by(taint) && taint.is_lasting(setting.rule_keys);
        let has_ready_pod = || self.pods.best_on(node).is_some_and(|pod| pod.ready);
        (node.taints.iter().any(repels) && !has_ready_pod()).then_some(Basis::Taint)
    }

    /// Whether the node has no pod of the DaemonSet, and cannot get one while it has this taint.
    pub fn waits_behind(&self, taint: &Taint, node: &Node) -> bool {
        self.placement.is_kept_off_by(taint) && self.pods.best_on(node).is_none()
    }

    /// Whether the DaemonSet has a Ready pod on the node.
    pub(super) fn examine(&self, node: &Node, setting: &Setting) -> Finding {
        let unmet = |found| {
            let new_for = setting.join_window.saturating_sub(setting.now.wall.since(self.created));
            if self.placement.is_kept_off_by(setting.taint) {
                // The pod could not come back to a held node, so holding a node in service would be for ever.
                Finding::new(found, Verdict::Excused)
            } else if new_for.is_zero() {
                Finding::new(found, Verdict::Unmet)
            } else {
                // The fleet has worked without this DaemonSet so far, and its pods get time to start.
                Finding { expires_in: Some(new_for), ..Finding::new(found, Verdict::Excused) }
            }
        };
        let settles_in = node.settles_in(setting.now.wall);
        match self.pods.best_on(node) {
            Some(pod) if pod.ready && pod.is_from_before(node) => match settles_in {
                Some(Duration::ZERO) => {
                    Finding::new(POD_READY, Verdict::Met).since(pod.transition).resting_on(Basis::Waited)
                }
                _ => Finding { expires_in: settles_in, ..Finding::new(OLD_POD, Verdict::Unproven) },
            },
            Some(pod) if pod.ready => Finding::new(POD_READY, Verdict::Met).since(pod.transition),
            Some(pod) => unmet(POD_NOT_READY).since(pod.transition),
            None => unmet(NO_POD),
        }
    }

    /// What to do about it if the pods cannot run on a node with this taint.
    pub fn missing_toleration(&self, taint @ Taint { key, effect, .. }: &Taint) -> Option<String> {
        self.placement.is_kept_off_by(taint).then(|| {
            format!(
                "The pods of DaemonSet {self} cannot run on a held node. Add this toleration to them: \
                 {{key: {key}, operator: Exists, effect: {effect}}}"
            )
        })
    }

    /// The label or the taint that keeps the pod away, if the node has none.
    pub(super) fn obstacle(&self, node: &Node) -> Option<String> {
        if self.pods.best_on(node).is_some() {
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

    pub(super) fn command_for_details(&self, node: &Node) -> Option<String> {
        Some(format!("kubectl describe pod -n {} {}", self.namespace, self.pods.best_on(node)?.name))
    }
}

impl Pods {
    /// The pod that has most lately turned Ready if the node has one, and otherwise any of its pods.
    fn best_on(&self, node: &Node) -> Option<&Pod> {
        self.best_by_name(&node.name)
    }

    fn best_by_name(&self, node: &Text) -> Option<&Pod> {
        self.0.get(node)?.iter().max_by_key(|pod| (pod.ready, pod.ready_since.max(pod.created)))
    }

    /// Whether both have the same pods on this node, in the same state.
    pub(super) fn agree_on(&self, other: &Self, node: &Text) -> bool {
        let reading = |pods: &Self| {
            BTreeSet::from_iter(
                pods.0.get(node).into_iter().flatten().map(|pod| (pod.name.clone(), pod.ready, pod.transition)),
            )
        };
        reading(self) == reading(other)
    }

    /// Returns the pod's node, if that node now reads differently.
    pub(super) fn update(&mut self, update: PodUpdate) -> Option<Text> {
        let node = update.node.clone();
        let reading = |pods: &Self| pods.best_by_name(&node).map(|pod| (pod.ready, pod.transition, pod.created));
        let before = reading(self);
        self.extend([update]);
        (reading(self) != before).then_some(node)
    }
}

impl Extend<PodUpdate> for Pods {
    fn extend<I: IntoIterator<Item = PodUpdate>>(&mut self, updates: I) {
        for PodUpdate { node, name, pod, seen } in updates {
            let mut pods = self.0.remove(&node).unwrap_or_default();
            let before = pods.extract_if(.., |pod| pod.name == name).next();
            pods.extend(pod.map(|pod| {
                let ready_since = match before {
                    Some(old) if old.ready == pod.ready && old.transition == pod.transition => old.ready_since,
                    Some(_) => seen,
                    None if pod.transition.since(seen) > CLOCK_SKEW => Moment::default(),
                    None => pod.transition,
                };
                Pod { ready_since, ..pod }
            }));
            if !pods.is_empty() {
                pods.shrink_to_fit();
                self.0.insert(node, pods);
            }
        }
    }
}

impl fmt::Display for DaemonSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.namespace, self.name)
    }
}
