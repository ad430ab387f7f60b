//! The pod of a check. A pod is only how an attempt is made: what has come of it is stored on the Node.

use std::time::Duration;

use super::{pod_outcome::Stage, pods::Pod};
use crate::policy::{
    digest::Digest,
    node::{
        Id,
        check_result::{CheckResult, CheckState},
    },
    text::Text,
    time::Moment,
};

/// The labels of a check's pod, whose values are the check's name and the UID of the rule that made it.
pub const CHECK_LABEL: &str = "readiness.k8s.io/check";
pub const RULE_LABEL: &str = "readiness.k8s.io/rule-uid";
/// The value is the node's name and UID, with a `/` between them.
pub const NODE_ANNOTATION: &str = "readiness.k8s.io/node";
pub const KEY_ANNOTATION: &str = "readiness.k8s.io/check-key";
pub const TEMPLATE_ANNOTATION: &str = "readiness.k8s.io/template";
pub const MADE_FROM_ANNOTATION: &str = "readiness.k8s.io/made-from";
/// The names of the template's containers that are to run to their end, with commas between them.
pub const CONTAINERS_ANNOTATION: &str = "readiness.k8s.io/containers";
/// A pod has this if it could make Karpenter take its node for full.
pub const LARGE_ANNOTATION: &str = "readiness.k8s.io/large";

/// A pod that is still there this long after its grace period cannot be killed.
const TO_BE_GONE: Duration = Duration::from_secs(10);

/// What more is kept of a check's pod. It counts as being on its node from the start, before it has been scheduled.
#[derive(Clone, Debug, PartialEq)]
pub struct Run {
    pub uid: Id,
    pub node_uid: Id,
    pub rule_uid: Option<Text>,
    pub check_key: Option<Text>,
    pub template: Option<Digest>,
    /// A digest of the template and of the tolerations that were added to it.
    pub made_from: Option<Digest>,
    /// Whether the pod has [`LARGE_ANNOTATION`].
    pub hides_room: bool,
    pub is_scheduled: bool,
    /// Whether the pod has yet to end as a whole. Until it has, it keeps its share of the node.
    pub is_alive: bool,
    pub stage: Stage,
}

/// One pod of a check on one node.
#[derive(Clone, Copy)]
pub struct Attempt<'a> {
    pub pod: &'a Pod,
    pub run: &'a Run,
}

/// The three parts of a pod's name: the name of its check, its series, and its number in that.
pub fn name_parts(pod: &str) -> Option<(&str, Digest, u32)> {
    let (rest, number) = pod.rsplit_once('-')?;
    let (check, series) = rest.rsplit_once('-')?;
    Some((check, series.parse().ok()?, number.parse().ok()?))
}

impl<'a> Attempt<'a> {
    pub fn of(pod: &'a Pod) -> Option<Self> {
        Some(Self { pod, run: pod.run.as_deref()? })
    }

    pub fn name_parts(self) -> Option<(&'a str, Digest, u32)> {
        name_parts(&self.pod.name)
    }

    /// Whether the pod is one of the result's series, and its outcome has yet to be written down there.
    pub fn is_open_in(self, result: &CheckResult) -> bool {
        result.state == CheckState::Owed
            && self.name_parts().is_some_and(|(_, series, number)| series == result.series && number > result.pods)
    }

    pub fn takes_room(self) -> bool {
        self.run.is_scheduled && self.run.is_alive
    }

    /// When the pod should be gone, by its timeout or because it is being deleted.
    pub fn due_to_go(self) -> Option<Moment> {
        match &self.run.stage {
            Stage::Running { if_overdue, .. } => if_overdue.as_ref().map(|outcome| outcome.ending.time),
            Stage::Deleting(deadline) => Some(deadline.plus(TO_BE_GONE)),
            Stage::Pending(_) | Stage::Ended(_) => None,
        }
    }

    /// Whether the kubelet should have stopped the pod by now, and has not.
    pub fn has_outstayed(self, now: Moment) -> bool {
        self.due_to_go().is_some_and(|time| time <= now)
    }
}
