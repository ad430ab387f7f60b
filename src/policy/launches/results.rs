//! What people should hear of the pods of one rule's checks, once each.

use std::{collections::HashSet, time::Duration};

use crate::policy::{
    node::Id,
    requirements::{
        check::Attempt,
        pod_status::{Exit, Stage},
    },
    time::Moment,
};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Outcome {
    Passed,
    Failed,
    TimedOut,
    CouldNotRun,
}

impl Outcome {
    pub const ALL: [Self; 4] = [Self::Passed, Self::Failed, Self::TimedOut, Self::CouldNotRun];

    /// The value of a metric's label.
    pub fn label(self) -> &'static str {
        match self {
            Self::Passed => "passed",
            Self::Failed => "failed",
            Self::TimedOut => "timed-out",
            Self::CouldNotRun => "could-not-run",
        }
    }

    /// How the pod has ended, if it has, and how long it ran for a verdict.
    pub(super) fn of(attempt: Attempt, now: Moment) -> Option<(Self, Option<Duration>)> {
        let (outcome, started, ended) = match (&attempt.run.stage, attempt.failure(now)) {
            (Stage::Aborted(_), _) => return Some((Self::CouldNotRun, None)),
            (Stage::Succeeded(span), _) => (Self::Passed, span.started, span.ended),
            (Stage::Failed(span, Exit::Code { .. }), _) => (Self::Failed, span.started, span.ended),
            (Stage::Failed(span, Exit::Timeout), _) => (Self::TimedOut, span.started, span.ended),
            (Stage::Running { started, .. }, Some((overdue_at, _))) => (Self::TimedOut, *started, overdue_at),
            _ => return None,
        };
        Some((outcome, Some(ended.since(started))))
    }
}

/// The pods that something has been said of, by UID.
#[derive(Default)]
pub(super) struct Told(Option<HashSet<Id>>);

impl Told {
    /// Keeps what has not been said before, and forgets the pods that are no longer among `all`.
    pub fn news<T>(&mut self, all: Vec<(Id, T)>) -> Vec<T> {
        let before = self.0.replace(all.iter().map(|(uid, _)| uid.clone()).collect()).unwrap_or_default();
        all.into_iter().filter(|(uid, _)| !before.contains(uid)).map(|(_, news)| news).collect()
    }

    /// Whether this leader has yet to look at the pods. What it finds then, the last leader has counted.
    pub fn is_fresh(&self) -> bool {
        self.0.is_none()
    }
}
