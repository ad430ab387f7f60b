//! Writing the outcome of each pod into the result. That happens once, under the pod's number.

use std::time::Duration;

use super::{
    Case, Current,
    trial::{Progress, Trial},
};
use crate::policy::{
    node::check_result::{CheckResult, CheckState, Ending},
    requirements::{
        check_pod::Attempt,
        pod_outcome::{Outcome, OutcomeKind, Stage},
    },
};

/// What has been written down of one pod, for metrics.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Recorded {
    pub result: PodResult,
    pub ran: Duration,
    /// Whether the pod had not ended by its own status. A watch that lags would look the same.
    pub rests_on_wait: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum PodResult {
    Passed,
    Failed,
    TimedOut,
    CouldNotRun,
}

impl PodResult {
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
}

/// Takes the outcomes of the round's pods into the result, in order, up to the first pod that has none.
pub(super) fn record<'a>(case: Case<'a>, current: &mut Current<'a>) {
    let Case { check, node, context } = case;
    while current.result.state == CheckState::Owed
        && context.sources.is_known(&check.source)
        && let Some((number, attempt)) = check.open_attempt(&current.result, node, context.sources)
    {
        let trial = Trial::of(case, attempt);
        let (outcome, is_last) = match trial.progress(&current.result) {
            Progress::Open(changes_in) => return current.changes_in = changes_in,
            Progress::Blocked(outcome) => (outcome, true),
            Progress::Over(outcome) => match trial.weigh(outcome) {
                Some(outcome) => (outcome, false),
                None => return,
            },
        };
        current.recorded.push(as_recorded(trial, &outcome));
        write_down(trial, outcome, is_last, number, current.result.to_mut());
    }
}

/// Whether it is known that no pod of the result's series has an outcome to write down.
pub(super) fn has_recorded_all(case @ Case { check, node, context }: Case, result: &CheckResult) -> bool {
    let open = check.open_attempt(result, node, context.sources);
    context.sources.is_known(&check.source)
        && open.is_none_or(|(_, attempt)| matches!(Trial::of(case, attempt).progress(result), Progress::Open(_)))
}

fn write_down(trial: Trial, outcome: Outcome, is_last: bool, number: u32, result: &mut CheckResult) {
    let (Case { check, node, context }, Attempt { pod, run }) = (trial.case, trial.attempt);
    // A reboot that has ended the pod came before its verdict, and so opens no new round.
    (result.pods, result.boot) = (number, node.boot_id.clone().or(result.boot.take()));
    // A date in the future is a wrong clock's, and would put off the next attempt.
    result.last = Some(Ending { time: outcome.ending.time.min(context.now.wall), ..outcome.ending });
    if run.hides_room {
        result.large_since.get_or_insert(pod.created);
    }
    if outcome.kind == OutcomeKind::NotTheMachine {
        result.wasted = result.wasted.saturating_add(1);
        return;
    }
    if outcome.kind == OutcomeKind::Passed {
        result.state = CheckState::Passed;
    } else {
        // The attempts that an earlier template has cost say nothing about this one.
        if result.template.is_some_and(|earlier| Some(earlier) != run.template) {
            result.spent.clear();
        }
        result.spent.push(pod.name.clone());
        let own = trial.rule.and_then(|rule| rule.valid()?.check(&check.key)).unwrap_or(check);
        if is_last || result.spent.len() >= own.attempts {
            result.state = CheckState::Failed;
        }
    }
    (result.wasted, result.template) = (0, run.template);
}

fn as_recorded(trial: Trial, Outcome { kind, started, ending }: &Outcome) -> Recorded {
    let has_timed_out = match &trial.attempt.run.stage {
        Stage::Ended(own) | Stage::Running { if_overdue: Some(own), .. } => {
            own.ending == *ending && own.kind == *kind && ending.exit_code.is_none()
        }
        Stage::Running { .. } | Stage::Pending(_) | Stage::Deleting(_) => false,
    };
    let result = match kind {
        OutcomeKind::Passed => PodResult::Passed,
        OutcomeKind::Failed if has_timed_out => PodResult::TimedOut,
        OutcomeKind::Failed => PodResult::Failed,
        OutcomeKind::PerhapsTheMachine | OutcomeKind::NotTheMachine => PodResult::CouldNotRun,
    };
    Recorded {
        result,
        ran: ending.time.since(*started),
        rests_on_wait: !matches!(trial.attempt.run.stage, Stage::Ended(_)),
    }
}
