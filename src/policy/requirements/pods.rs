//! What is known of some pods, whoever owns them, and what that means for a node. `cluster::sources::pods` is their source.

use std::{
    collections::{BTreeSet, HashMap},
    time::Duration,
};

use super::{Basis, Finding, Found, Report, Verdict, check_pod::Run, pod_outcome::Stage};
use crate::{
    api::{ConditionStatus, PodState},
    policy::{
        node::{CLOCK_SKEW, Node},
        text::Text,
        time::Moment,
    },
};

const POD_READY: Found = Found::present("pod Ready", ConditionStatus::True);
pub(super) const POD_NOT_READY: Found = Found::present("pod not Ready", ConditionStatus::False);
pub(super) const OLD_POD: Found = Found::present("pod older than the Node", ConditionStatus::Unknown);
pub(super) const NO_POD: Found = Found::absent("no pod scheduled");
pub const PODS_UNREADABLE: Found = Found::unknowable("pods not loaded");
pub const PODS_NOT_LOADED: Found = Found::not_loaded("pods not loaded");

pub(super) const OLD_POD_ADVICE: &str = "The pod may be left from a machine that had this name. It counts once it turns Ready anew, or the node has been Ready for 20s.";

/// Pods by the name of their node. A node can have several, as during a surge update.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Pods(HashMap<Text, Vec<Pod>>);

#[derive(Clone, Debug, PartialEq)]
pub struct Pod {
    pub name: Text,
    /// This is `None` for a pod that is in neither state, or that is being deleted.
    pub state: Option<PodState>,
    /// The date of the last transition of the pod's condition `Ready`.
    pub transition: Moment,
    pub created: Moment,
    /// When the pod came into its state. That is when it was seen to, or else its own date if that can be believed.
    pub since: Moment,
    /// This is there only for the pod of a check.
    pub run: Option<Box<Run>>,
}

/// News of one pod. `pod` is `None` if the pod is gone.
#[derive(Clone, Debug)]
pub struct PodUpdate {
    pub node: Text,
    pub name: Text,
    pub pod: Option<Pod>,
    pub seen: Moment,
}

impl Pod {
    pub fn is_ready(&self) -> bool {
        self.state == Some(PodState::Ready)
    }

    /// When the pod last did something, by the best clock that is known.
    pub(super) fn date(&self) -> Moment {
        self.since.max(self.created)
    }

    /// Whether it may be a dead machine's pod, which stays as it was until the kubelet of the next machine says otherwise.
    pub(super) fn is_from_before(&self, node: &Node) -> bool {
        self.date() < node.created
    }
}

impl Pods {
    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn on(&self, node: &Text) -> &[Pod] {
        self.0.get(node).map_or(&[], Vec::as_slice)
    }

    /// Every pod, with the name of its node. The nodes come in no particular order.
    pub fn iter(&self) -> impl Iterator<Item = (&Text, &Pod)> {
        self.0.iter().flat_map(|(node, pods)| pods.iter().map(move |pod| (node, pod)))
    }

    /// The pod that has most lately come into this state if the node has one, and otherwise any of its pods.
    pub(super) fn best_on(&self, node: &Text, wanted: PodState) -> Option<&Pod> {
        self.0.get(node)?.iter().max_by_key(|pod| (pod.state == Some(wanted), pod.date(), &pod.name))
    }

    pub(super) fn ready_on(&self, node: &Node) -> Option<&Pod> {
        self.best_on(&node.name, PodState::Ready).filter(|pod| pod.is_ready())
    }

    /// Whether one of the pods is Ready on the node.
    pub(super) fn examine_readiness(&self, node: &Node, now: Moment) -> Finding {
        match self.best_on(&node.name, PodState::Ready) {
            Some(pod) if pod.is_ready() && pod.is_from_before(node) => match node.settles_in(now) {
                Some(Duration::ZERO) => {
                    Finding::new(POD_READY, Verdict::Met).since(pod.transition).resting_on(Basis::Waited)
                }
                expires_in => Finding { expires_in, ..Finding::new(OLD_POD, Verdict::Unproven) },
            },
            Some(pod) if pod.is_ready() => Finding::new(POD_READY, Verdict::Met).since(pod.transition),
            Some(pod) => Finding::new(POD_NOT_READY, Verdict::Unmet).since(pod.transition),
            None => Finding::new(NO_POD, Verdict::Unmet),
        }
    }

    /// The report that one of the pods is Ready on the node, under this name.
    pub(super) fn report_readiness(&self, name: Text, node: &Node) -> Report {
        let date = self.ready_on(node).map(|pod| pod.transition).unwrap_or_default();
        Report::Dated { name, stamp: date.0 / 1000, date }
    }

    /// Whether both have the same pods on this node, in the same state. A read for one node finds only those that are scheduled.
    pub(super) fn agree_on(&self, other: &Self, node: &Text) -> bool {
        let reading = |pods: &Self| {
            let all = pods.on(node).iter().filter(|pod| pod.run.as_ref().is_none_or(|run| run.is_scheduled));
            let has_outcome = |pod: &Pod| pod.run.as_ref().is_some_and(|run| matches!(run.stage, Stage::Ended(_)));
            BTreeSet::from_iter(all.map(|pod| (pod.name.clone(), pod.state, pod.transition, has_outcome(pod))))
        };
        reading(self) == reading(other)
    }

    /// Returns the pod's node, if that node now reads differently.
    pub(super) fn update(&mut self, update: PodUpdate) -> Option<Text> {
        let (node, name) = (update.node.clone(), update.name.clone());
        let reading = |pods: &Self| {
            let best = [PodState::Ready, PodState::Succeeded].map(|wanted| pods.best_on(&node, wanted).cloned());
            (best, pods.on(&node).iter().find(|pod| pod.name == name).and_then(|pod| pod.run.clone()))
        };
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
                let since = match before {
                    Some(old) if old.state == pod.state && old.transition == pod.transition => old.since,
                    Some(_) => seen,
                    None if pod.transition.since(seen) > CLOCK_SKEW => Moment::default(),
                    None => pod.transition,
                };
                Pod { since, ..pod }
            }));
            if !pods.is_empty() {
                pods.shrink_to_fit();
                self.0.insert(node, pods);
            }
        }
    }
}
