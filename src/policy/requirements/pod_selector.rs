//! `pods`: a pod that matches a selector must be Ready on the node, or must have succeeded there.
//! `cluster::sources::pods` is its source.

use std::sync::Arc;

use super::{
    Absence, Blueprint, Explain, Finding, Found, Interest, Report, Requirement, Setting, Trouble, Verdict,
    pods::{NO_POD, OLD_POD, OLD_POD_ADVICE, PODS_NOT_LOADED, PODS_UNREADABLE, Pod, Pods},
    sources::{SourceId, State},
};
use crate::{
    api::{ConditionStatus, PodRequirement, PodState},
    policy::{
        digest::Digest,
        node::{Node, Selector, success::Success},
        text::Text,
    },
};

const SUCCEEDED: Found = Found::present("pod Succeeded", ConditionStatus::True);
const NOT_SUCCEEDED: Found = Found::present("pod not Succeeded", ConditionStatus::False);

#[derive(Debug)]
struct RequiredPod {
    name: Text,
    namespace: Text,
    /// The label selector, in the form that the API server takes.
    selector: Text,
    labels: Selector,
    state: PodState,
    /// Requirements that look for the same pods have the same key. It is stored, so the formula must stay as it is.
    key: Text,
}

pub(super) fn compile(wanted: &PodRequirement) -> Arc<dyn Requirement> {
    let labels = Selector::from(&wanted.selector);
    Arc::new(RequiredPod {
        key: Digest::of(&format!("{}/{labels}", wanted.namespace)).to_string().as_str().into(),
        name: format!("pods/{}", wanted.name).as_str().into(),
        namespace: wanted.namespace.as_str().into(),
        selector: labels.to_string().as_str().into(),
        labels,
        state: wanted.state.unwrap_or(PodState::Ready),
    })
}

impl RequiredPod {
    fn id(&self) -> SourceId {
        SourceId::Pods { namespace: self.namespace.clone(), selector: self.selector.clone() }
    }

    /// The pods that match, or what to report for as long as those are not known.
    fn known<'a>(&self, setting: &Setting<'a>) -> Result<&'a Pods, Found> {
        match setting.sources.get(&self.id()) {
            Some(State::Pods(pods)) => Ok(pods),
            Some(_) => Err(PODS_UNREADABLE),
            None => Err(PODS_NOT_LOADED),
        }
    }

    fn best_on<'a>(&self, node: &Node, setting: &Setting<'a>) -> Option<&'a Pod> {
        self.known(setting).ok()?.best_on(&node.name, self.state)
    }

    fn wanted(&self) -> String {
        format!("pod in {} that matches {:?}", self.namespace, self.selector)
    }
}

impl Requirement for RequiredPod {
    fn name(&self) -> &Text {
        &self.name
    }

    fn examine(&self, node: &Node, setting: &Setting) -> Finding {
        let pods = match self.known(setting) {
            Ok(pods) => pods,
            Err(found) => return Finding::new(found, Verdict::Undecided),
        };
        if self.state == PodState::Ready {
            return pods.examine_readiness(node, setting.now.wall);
        }
        if let Some(success) = self.latest_success(node, setting) {
            return Finding::new(SUCCEEDED, Verdict::Met).since(success.ended);
        }
        match pods.best_on(&node.name, PodState::Succeeded) {
            None => Finding::new(NO_POD, Verdict::Unmet),
            Some(pod) if pod.state != Some(PodState::Succeeded) => Finding::new(NOT_SUCCEEDED, Verdict::Unmet),
            // No kubelet corrects a pod that has ended, so waiting would show nothing.
            Some(_) => Finding::new(OLD_POD, Verdict::Unproven),
        }
    }

    fn source(&self) -> Option<SourceId> {
        Some(self.id())
    }

    fn trouble(&self, setting: &Setting) -> Option<Trouble> {
        setting.sources.trouble(&self.id(), "PodsUnreadable")
    }

    fn success_key(&self) -> Option<&Text> {
        (self.state == PodState::Succeeded).then_some(&self.key)
    }

    fn latest_success(&self, node: &Node, setting: &Setting) -> Option<Success> {
        let stored = node.stored_success(self.success_key()?);
        let counts = |pod: &&Pod| pod.state == Some(PodState::Succeeded) && !pod.is_from_before(node);
        let shown = self.best_on(node, setting).filter(counts).map(|pod| Success {
            pod: pod.name.clone(),
            node: node.uid.clone(),
            created: pod.created,
            ended: pod.date(),
        });
        shown.filter(|shown| stored.is_none_or(|stored| shown.is_newer_than(stored))).or_else(|| stored.cloned())
    }

    fn reports(&self, node: &Node, setting: &Setting) -> Vec<Report> {
        let (name, Ok(pods)) = (self.name.clone(), self.known(setting)) else { return Vec::new() };
        if self.state == PodState::Ready {
            return vec![pods.report_readiness(name, node)];
        }
        let latest = self.latest_success(node, setting).map(|success| (success.stamp(), success.ended));
        let (stamp, date) = latest.unwrap_or_default();
        vec![Report::Final { name, stamp, date }]
    }
}

impl Explain for RequiredPod {
    fn how_to_meet(&self, found: Found) -> Option<String> {
        Some(match (found, self.state) {
            (NO_POD, _) => format!("Find out why this node has no {}. It must tolerate the taint.", self.wanted()),
            (OLD_POD, PodState::Ready) => OLD_POD_ADVICE.to_owned(),
            (OLD_POD, PodState::Succeeded) => "The pod ended before this Node was made. Run another here.".to_owned(),
            (_, PodState::Ready) => "Find out why the pod above is not Ready.".to_owned(),
            (_, PodState::Succeeded) => "Wait for the pod above, or find out why it has failed.".to_owned(),
        })
    }

    fn interest_in(&self, Blueprint { daemon_set, pod_labels, .. }: &Blueprint, _: &Setting) -> Interest {
        Interest::awaits_if(daemon_set.namespace == self.namespace && self.labels.admits(pod_labels))
    }

    fn late_pod(&self, node: &Node, setting: &Setting) -> Option<(Text, Text)> {
        Some((self.namespace.clone(), self.best_on(node, setting)?.name.clone()))
    }

    fn details(&self, node: &Node, setting: &Setting) -> Option<String> {
        Some(format!("kubectl describe pod -n {} {}", self.namespace, self.best_on(node, setting)?.name))
    }

    fn absence(&self, fleet: &[&Node], setting: &Setting) -> Option<Absence> {
        let has_succeeded = fleet.iter().any(|node| self.latest_success(node, setting).is_some());
        (self.known(setting).ok()?.is_empty() && !has_succeeded)
            .then(|| Absence::of(format!("has a {}", self.wanted())))
    }
}
