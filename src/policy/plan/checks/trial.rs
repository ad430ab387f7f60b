//! What one pod's outcome means for its node.
//!
//! The pod's own status is sorted in [`crate::policy::requirements::pod_outcome`]. This adds what was going on around it.

use std::time::Duration;

use super::{Case, gates, rounds::has_rebooted_since};
use crate::policy::{
    node::check_result::{CheckResult, Ending},
    requirements::{
        Verdict,
        check_facts::PodNote,
        check_pod::Attempt,
        pod_outcome::{Obstacle, ObstacleKind, Outcome, OutcomeKind, Stage},
    },
    rule::Rule,
    text::Text,
    time::{Moment, sooner},
};

/// A pod that has been stuck for this long is not about to start.
pub const LASTING: Duration = Duration::from_secs(20);
/// Kubernetes gives a pod this long to stop, unless it asks for another time.
const USUAL_GRACE: Duration = Duration::from_secs(30);

pub(super) enum Progress {
    /// The pod has no outcome yet. Time alone could give it one after this long.
    Open(Option<Duration>),
    Over(Outcome),
    /// An earlier pod hangs and keeps the devices, so no further attempt can be made.
    Blocked(Outcome),
}

/// One pod, and the rule by whose requirements and number of attempts it is judged.
#[derive(Clone, Copy)]
pub(super) struct Trial<'a> {
    pub case: Case<'a>,
    pub attempt: Attempt<'a>,
    pub rule: Option<&'a Rule>,
}

impl<'a> Trial<'a> {
    pub fn of(case: Case<'a>, attempt: Attempt<'a>) -> Self {
        let selecting = case.rules().filter(|(_, spec)| !spec.dry_run && spec.selector.matches(case.node));
        let rule = selecting.map(|(rule, _)| rule).min_by_key(|rule| attempt.run.rule_uid.as_ref() != Some(&rule.uid));
        Self { case, attempt, rule }
    }

    pub fn progress(self, result: &CheckResult) -> Progress {
        use OutcomeKind::{Failed, NotTheMachine, Passed, PerhapsTheMachine};
        let (Case { node, context, .. }, stage) = (self.case, &self.attempt.run.stage);
        let over = |kind, cause: &str| Progress::Over(self.ended_now(kind, cause));
        if has_rebooted_since(result, node) {
            return match stage {
                Stage::Ended(outcome) if outcome.kind == NotTheMachine => Progress::Over(outcome.clone()),
                Stage::Ended(outcome) if outcome.kind == Passed => {
                    over(NotTheMachine, "passed before the node rebooted")
                }
                Stage::Ended(_) | Stage::Running { .. } => {
                    over(PerhapsTheMachine, "was running when the node rebooted")
                }
                Stage::Pending(_) | Stage::Deleting(_) => Progress::Open(None),
            };
        }
        match stage {
            Stage::Ended(outcome) if outcome.kind == Failed => Progress::Over(self.unless_interrupted(outcome.clone())),
            Stage::Ended(outcome) => Progress::Over(outcome.clone()),
            Stage::Running { if_overdue, .. } => match (self.lost_requirement(), if_overdue) {
                (Some((name, verdict, _)), _) => {
                    let kind = if verdict == Verdict::Excused { NotTheMachine } else { PerhapsTheMachine };
                    over(kind, &format!("was running when the node lost {name}"))
                }
                (None, Some(outcome)) => self.after(outcome.ending.time, || match outcome.kind {
                    Failed if node.is_dead() => over(PerhapsTheMachine, "was running when the node stopped reporting"),
                    _ => Progress::Over(outcome.clone()),
                }),
                (None, None) => Progress::Open(None),
            },
            Stage::Deleting(_) => self
                .after(self.attempt.due_to_go().unwrap_or_default(), || over(PerhapsTheMachine, "could not be killed")),
            Stage::Pending(Some(Obstacle { kind: ObstacleKind::Unschedulable, .. }))
                if let Some(hung) = self.hung_pod(result) =>
            {
                let cause =
                    format!("cannot be scheduled, because pod {hung} hangs past its timeout and keeps its devices");
                self.after(self.attempt.pod.created.plus(LASTING), || Progress::Blocked(self.ended_now(Failed, &cause)))
            }
            Stage::Pending(Some(obstacle))
                if context.sources.checks.is_stuck(&(node.name.clone(), self.attempt.pod.name.clone())) =>
            {
                over(PerhapsTheMachine, &format!("could not start on a node that had no work ({})", obstacle.words))
            }
            Stage::Pending(_) => Progress::Open(None),
        }
    }

    /// Turns an outcome into a pass, a failure or nothing. This is `None` if the pod stays open for now.
    pub fn weigh(self, outcome: Outcome) -> Option<Outcome> {
        let is_pending = matches!(self.attempt.run.stage, Stage::Pending(_));
        let (kind, gate) = match (outcome.kind, gates::closed_during(self, &outcome)) {
            (kind @ (OutcomeKind::Passed | OutcomeKind::NotTheMachine), _) => (kind, None),
            (_, Some(gate)) => (OutcomeKind::NotTheMachine, Some(gate)),
            (OutcomeKind::Failed, None) => (OutcomeKind::Failed, None),
            (OutcomeKind::PerhapsTheMachine, None) => match self.note()?.has_witness? {
                true => (OutcomeKind::Failed, None),
                false => (OutcomeKind::NotTheMachine, None),
            },
        };
        // A pod that is only stuck may yet start, so it is given up only for a verdict.
        (!is_pending || kind == OutcomeKind::Failed).then(|| Outcome {
            kind,
            ending: Ending { gate, ..outcome.ending },
            ..outcome
        })
    }

    /// A pod's silence counts only once this time has come, and its kubelet has had the chance to report.
    fn after(self, time: Moment, then: impl FnOnce() -> Progress) -> Progress {
        let Case { check, context, .. } = self.case;
        let patience = if matches!(self.attempt.run.stage, Stage::Deleting(_)) { USUAL_GRACE } else { check.timeout };
        match sooner(
            Some(time.since(context.now.wall)).filter(|left| !left.is_zero()),
            context.left_to_recover(patience),
        ) {
            Some(left) => Progress::Open(Some(left)),
            None => then(),
        }
    }

    fn ended_now(self, kind: OutcomeKind, cause: &str) -> Outcome {
        let now = self.case.context.now.wall;
        let started = match &self.attempt.run.stage {
            Stage::Running { started, .. } | Stage::Ended(Outcome { started, .. }) => *started,
            Stage::Pending(_) | Stage::Deleting(_) => now,
        };
        Outcome { kind, started, ending: Ending::by(cause, now) }
    }

    /// A test that fails after a requirement has gone may have failed for that. One that fails first may have caused it.
    fn unless_interrupted(self, outcome: Outcome) -> Outcome {
        let came_first = match self.lost_requirement() {
            Some((.., Some(since))) if since != outcome.ending.time => since < outcome.ending.time,
            _ => self.was_interrupted(),
        };
        if !came_first {
            return outcome;
        }
        let Ending { cause, .. } = Ending::by("was running when the node lost a requirement", outcome.ending.time);
        Outcome { kind: OutcomeKind::PerhapsTheMachine, ending: Ending { cause, ..outcome.ending }, ..outcome }
    }

    /// A requirement that the node is known not to meet, with its verdict and since when, if it has a date.
    pub fn lost_requirement(self) -> Option<(&'a Text, Verdict, Option<Moment>)> {
        let Case { node, context, .. } = self.case;
        let rule = self.rule.filter(|rule| rule.valid().is_some_and(|spec| context.is_current(spec)))?;
        let findings = context.requirement_findings(rule, node);
        let failing = findings.filter(|(_, finding)| matches!(finding.verdict, Verdict::Unmet | Verdict::Excused));
        failing
            .map(|(requirement, finding)| (requirement.name(), finding.verdict, finding.transition))
            .min_by_key(|(_, verdict, _)| *verdict)
    }

    /// The name of an earlier pod of this round that has run into its timeout, and that the kubelet has not stopped.
    fn hung_pod(self, result: &CheckResult) -> Option<&'a Text> {
        let Case { check, node, context } = self.case;
        let hangs = |earlier: &Attempt| {
            result.spent.contains(&earlier.pod.name)
                && matches!(earlier.run.stage, Stage::Running { .. })
                && earlier.has_outstayed(context.now.wall)
        };
        check.attempts_on(node, context.sources).find(hangs).map(|hung| &hung.pod.name)
    }

    fn note(self) -> Option<&'a PodNote> {
        self.case.context.sources.checks.note(&self.case.node.name, &self.attempt.run.uid)
    }

    pub fn was_interrupted(self) -> bool {
        self.note().is_some_and(|note| note.was_interrupted)
    }
}
