//! Whether a node meets a rule's requirements.

use std::time::Duration;

use super::{
    Context,
    daemon_set::{DaemonSetId, DaemonSetState, tolerates},
    node::Node,
    rule::ValidSpec,
    text::Text,
    time::Moment,
};
use crate::api::ConditionStatus;

#[derive(Clone, Debug)]
pub struct Requirement {
    /// The condition's type, or `daemonset/<namespace>/<name>`.
    pub name: Text,
    pub required: ConditionStatus,
    pub default: ConditionStatus,
    pub source: Source,
}

#[derive(Clone, Debug)]
pub enum Source {
    Condition,
    DaemonSet(DaemonSetId),
}

/// Ordered so that `allOf` is the minimum and `anyOf` the maximum.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verdict {
    Unmet,
    /// Unmet through a fault of the DaemonSet and not of the node, which is no ground to taint a node in service.
    Excused,
    Undecided,
    Met,
}

/// What a node shows for one requirement.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Found {
    Status(ConditionStatus),
    NotReported,
    InvalidStatus,
    Stale,
    PodReady,
    PodNotReady,
    NoPod,
    NoDaemonSet,
    PodsNotLoaded,
}

#[derive(Clone, Copy, Debug)]
pub struct Finding {
    pub found: Found,
    pub verdict: Verdict,
    /// When the condition or the pod last changed status, if it says.
    pub transition: Option<Moment>,
    /// When the verdict changes if nothing else happens.
    pub expires_in: Option<Duration>,
}

impl Found {
    /// As status shows it.
    pub fn status(self) -> ConditionStatus {
        match self {
            Self::Status(status) => status,
            Self::PodReady => ConditionStatus::True,
            Self::PodNotReady => ConditionStatus::False,
            _ => ConditionStatus::Unknown,
        }
    }

    pub fn describe(self) -> &'static str {
        match self {
            Self::Status(ConditionStatus::True) => "True",
            Self::Status(ConditionStatus::False) => "False",
            Self::Status(ConditionStatus::Unknown) => "Unknown",
            Self::NotReported => "not reported",
            Self::InvalidStatus => "not a valid status",
            Self::Stale => "stale",
            Self::PodReady => "pod Ready",
            Self::PodNotReady => "pod not Ready",
            Self::NoPod => "no pod scheduled",
            Self::NoDaemonSet => "DaemonSet not found",
            Self::PodsNotLoaded => "pods not loaded",
        }
    }

    pub fn is_absent(self) -> bool {
        matches!(self, Self::NotReported | Self::NoPod | Self::NoDaemonSet)
    }
}

impl Finding {
    fn new(found: Found, verdict: Verdict) -> Self {
        Self { found, verdict, transition: None, expires_in: None }
    }

    fn since(self, transition: Moment) -> Self {
        Self { transition: Some(transition).filter(|moment| *moment != Moment::default()), ..self }
    }
}

impl Requirement {
    pub fn examine(&self, spec: &ValidSpec, node: &Node, context: &Context) -> Finding {
        match &self.source {
            Source::Condition => self.examine_condition(spec, node, context),
            Source::DaemonSet(id) => examine_pods(context.daemon_sets.get(id), spec, node),
        }
    }

    fn examine_condition(&self, spec: &ValidSpec, node: &Node, context: &Context) -> Finding {
        let verdict = |status| if status == Some(self.required) { Verdict::Met } else { Verdict::Unmet };
        let Some(condition) = node.condition(&self.name) else {
            return Finding::new(Found::NotReported, verdict(Some(self.default)));
        };
        let found = condition.status.map_or(Found::InvalidStatus, Found::Status);
        let reported = Finding::new(found, verdict(condition.status)).since(condition.transition);
        let Some(max_age) = spec.max_condition_age.filter(|_| reported.verdict == Verdict::Met) else {
            return reported;
        };
        let unseen_for = condition.seen_changing.map_or(Duration::MAX, |at| context.tick.saturating_duration_since(at));
        let age = context.now.since(condition.heartbeat).min(unseen_for);
        if age < max_age {
            Finding { expires_in: Some(max_age - age), ..reported }
        } else if context.watched_for < max_age {
            // Nobody can report while the API server is away, so silence proves nothing yet.
            Finding {
                expires_in: Some(max_age - context.watched_for),
                ..Finding::new(Found::Stale, Verdict::Undecided)
            }
        } else {
            Finding::new(Found::Stale, Verdict::Unmet)
        }
    }
}

fn examine_pods(agent: Option<&DaemonSetState>, spec: &ValidSpec, node: &Node) -> Finding {
    match agent {
        None | Some(DaemonSetState::Unreadable(_)) => Finding::new(Found::PodsNotLoaded, Verdict::Undecided),
        Some(DaemonSetState::Missing) => Finding::new(Found::NoDaemonSet, Verdict::Excused),
        Some(DaemonSetState::Found { tolerations, pods }) => {
            let unmet = || if tolerates(tolerations, spec) { Verdict::Unmet } else { Verdict::Excused };
            match pods.best_on(&node.name) {
                Some(pod) if pod.ready => Finding::new(Found::PodReady, Verdict::Met).since(pod.transition),
                Some(pod) => Finding::new(Found::PodNotReady, unmet()).since(pod.transition),
                None => Finding::new(Found::NoPod, unmet()),
            }
        }
    }
}

impl ValidSpec {
    pub fn findings<'a>(
        &'a self,
        node: &'a Node,
        context: &'a Context,
    ) -> impl Iterator<Item = (&'a Requirement, Finding)> + 'a {
        self.requirements.iter().map(move |requirement| (requirement, requirement.examine(self, node, context)))
    }

    /// The requirements that the node does not meet, each as `name (what was found)`.
    pub fn blockers(&self, node: &Node, context: &Context) -> Vec<String> {
        let unmet = self.findings(node, context).filter(|(_, finding)| finding.verdict != Verdict::Met);
        unmet.map(|(requirement, finding)| format!("{} ({})", requirement.name, finding.found.describe())).collect()
    }

    /// The verdict on all requirements together, and when time alone could change it.
    pub fn verdict(&self, node: &Node, context: &Context) -> (Verdict, Option<Duration>) {
        let mut verdict = if self.any_of { Verdict::Unmet } else { Verdict::Met };
        let mut expires_in = None;
        for (_, finding) in self.findings(node, context) {
            if finding.found == Found::PodsNotLoaded {
                return (Verdict::Undecided, None);
            }
            verdict = if self.any_of { verdict.max(finding.verdict) } else { verdict.min(finding.verdict) };
            expires_in = sooner(expires_in, finding.expires_in);
        }
        (verdict, expires_in)
    }
}

pub fn sooner<T: Ord>(a: Option<T>, b: Option<T>) -> Option<T> {
    a.into_iter().chain(b).min()
}
