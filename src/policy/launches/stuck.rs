//! A pod that has not started: whether its node only waits, the rule is at fault, or the machine may be.

use std::time::{Duration, Instant};

use super::Template;
use crate::policy::{
    node::{Id, Node},
    plan::{Context, checks::trial::LASTING},
    requirements::pod_outcome::{Obstacle, ObstacleKind},
    time::Now,
};

/// Pods are not watched for this, so a node's are listed again after this long. Work can last for hours, so a busy node
/// is looked at less often.
const LOOK_AT_IDLE_NODE: Duration = Duration::from_secs(4);
const LOOK_AT_BUSY_NODE: Duration = Duration::from_secs(15);

/// Why a pod does not start.
#[derive(Debug, PartialEq)]
pub(super) enum Cause {
    /// Something that is expected to end is in its way, and nobody is at fault.
    Waiting,
    /// The template or the cluster keeps it from running, in these words.
    NotTheMachine(String),
    /// The pod would fit if the node had all its devices and no work.
    DoesNotFit,
    CannotStart,
}

/// A pod that may be stuck through its machine.
pub(super) struct Suspect {
    pub pod_uid: Id,
    /// Since when nothing else has explained it.
    since: Option<Instant>,
    looked_at: Option<Instant>,
}

/// `has_witness` says whether the template has passed on another node of this kind.
pub(super) fn cause(
    obstacle: &Obstacle,
    template: &Template,
    node: &Node,
    has_witness: impl Fn() -> bool,
    context: &Context,
) -> Cause {
    let placement = &template.placement;
    let taints = Vec::from_iter(node.taints.iter().filter(|taint| placement.is_kept_off_by(taint)));
    let lasting = taints.iter().find(|taint| taint.is_lasting(context.rules.taint_keys()));
    let words = |more: &str| Cause::NotTheMachine(format!("{}{more}", obstacle.words));
    match (obstacle.kind, lasting) {
        (ObstacleKind::Other, _) => words(""),
        (ObstacleKind::CannotStart, _) => Cause::CannotStart,
        (ObstacleKind::Unschedulable, _) if !placement.is_meant_for(node) => words(""),
        // If the template has run on a node of this kind, the taint is not one that all such nodes keep.
        (ObstacleKind::Unschedulable, Some(taint)) if !has_witness() => {
            words(&format!(" The template does not tolerate the taint {taint}"))
        }
        (ObstacleKind::Unschedulable, _) if !taints.is_empty() || waits_for_another_check(node, context) => {
            Cause::Waiting
        }
        (ObstacleKind::Unschedulable, _) => Cause::DoesNotFit,
    }
}

/// Whether the pod of some check has a share of the node, and is expected to give that back.
fn waits_for_another_check(node: &Node, context: &Context) -> bool {
    context
        .sources
        .attempts_on(&node.name)
        .any(|(_, attempt)| attempt.takes_room() && !attempt.has_outstayed(context.now.wall))
}

impl Suspect {
    pub fn new(pod_uid: Id) -> Self {
        Self { pod_uid, since: None, looked_at: None }
    }

    pub fn wants_a_look(&self, now: Now) -> bool {
        let pause = if self.since.is_some() { LOOK_AT_IDLE_NODE } else { LOOK_AT_BUSY_NODE };
        self.looked_at.is_none_or(|at| now.since(at) >= pause)
    }

    /// The scheduler takes a while to find that work has ended, so the time begins only then.
    pub fn note_work(&mut self, has_work: bool, now: Now) {
        self.since = if has_work { None } else { self.since.or(Some(now.instant)) };
        self.looked_at = Some(now.instant);
    }

    pub fn has_lasted(&self) -> bool {
        self.since.zip(self.looked_at).is_some_and(|(since, looked_at)| looked_at.duration_since(since) >= LASTING)
    }
}
