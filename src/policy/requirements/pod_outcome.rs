//! What the status of a check's pod shows. It judges the template's own containers, and not the phase of the pod, because
//! a sidecar that a webhook has injected can keep a pod running or make it fail.

use std::time::Duration;

use super::pod_status::{ContainerStatus, Details, PodStatus};
use crate::policy::{
    node::{
        CLOCK_SKEW,
        check_result::{Ending, excerpt},
    },
    time::{Moment, brief},
};

/// With this code a test says that it could not test. It is `EX_TEMPFAIL` in sysexits.h.
const COULD_NOT_TEST: i64 = 75;
/// A shell ends with these if it cannot run a program, or cannot find it.
const NOT_EXECUTED: [i64; 2] = [126, 127];
/// With these reasons, the exit code is one that the kubelet or the runtime has made up.
const NEVER_EXITED: [&str; 4] = ["ContainerStatusUnknown", "Unknown", "StartError", "ContainerCannotRun"];
/// With these a container that has its image is not started. A broken driver or runtime does that.
const CANNOT_START: [&str; 4] = ["CreateContainerError", "RunContainerError", "StartError", "ContainerCannotRun"];
/// The kubelet gives a pod these reasons when it stops it for the sake of something else.
const STOPPED: [&str; 5] = ["Evicted", "Preempting", "Terminated", "NodeShutdown", "Shutdown"];
const USE_NATIVE_SIDECAR: &str = "A sidecar must be a native one: an init container with restartPolicy Always";

#[derive(Clone, Debug, PartialEq)]
pub enum Stage {
    /// The test has not started.
    Pending(Option<Obstacle>),
    /// `if_overdue` holds if the test is still running at its time. A kubelet cannot stop a process that hangs in a driver.
    Running {
        started: Moment,
        if_overdue: Option<Outcome>,
    },
    Ended(Outcome),
    /// The pod is being deleted, and should be gone by this time.
    Deleting(Moment),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Obstacle {
    pub kind: ObstacleKind,
    pub words: Box<str>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ObstacleKind {
    Unschedulable,
    CannotStart,
    /// Such as an image that cannot be pulled, or a Secret that is missing.
    Other,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Outcome {
    pub kind: OutcomeKind,
    pub started: Moment,
    pub ending: Ending,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum OutcomeKind {
    Passed,
    Failed,
    /// A broken machine would end a pod like this, and so would a broken template.
    PerhapsTheMachine,
    NotTheMachine,
}

/// What the pod's spec and annotations add to its status.
pub struct AsMade<'a> {
    pub created: Moment,
    /// The pod's `activeDeadlineSeconds`.
    pub timeout: Option<Duration>,
    /// The names of the template's containers that are to run to their end, in order.
    pub containers: Vec<&'a str>,
}

/// A status, with its containers sorted into the test's own and the injected ones.
struct Reading<'a> {
    status: &'a PodStatus,
    timeout: Option<Duration>,
    started: Moment,
    own: Vec<&'a ContainerStatus>,
    own_init: Vec<&'a ContainerStatus>,
    injected: Vec<&'a ContainerStatus>,
    /// These include the template's native sidecars, which are stopped when the test has ended.
    other_init: Vec<&'a ContainerStatus>,
}

fn in_words(reason: &str, message: &str) -> String {
    format!("{reason}: {message}").trim_end_matches([':', ' ']).to_owned()
}

impl Obstacle {
    fn new(kind: ObstacleKind, reason: &str, message: &str) -> Self {
        Self { kind, words: excerpt(&in_words(reason, message)).unwrap_or_default() }
    }
}

impl ContainerStatus {
    fn exit(&self) -> Option<&Details> {
        self.state.terminated.as_deref().filter(|ended| !NEVER_EXITED.contains(&&*ended.reason))
    }

    fn has_started(&self) -> bool {
        self.state.waiting.is_none() && (self.state.terminated.is_none() || self.exit().is_some())
    }

    /// Why the container could not be started or followed. It is only waiting its turn with the reasons left out here.
    fn obstacle(&self) -> Option<Obstacle> {
        let usual = ["", "ContainerCreating", "PodInitializing", "ContainerStatusUnknown"];
        let ended = self.state.terminated.as_deref().filter(|_| self.exit().is_none());
        let Details { reason, message, .. } = self.state.waiting.as_deref().or(ended)?;
        let kind = if CANNOT_START.contains(&&**reason) { ObstacleKind::CannotStart } else { ObstacleKind::Other };
        (!usual.contains(&&**reason)).then(|| Obstacle::new(kind, reason, message))
    }
}

impl PodStatus {
    pub fn has_ended(&self) -> bool {
        matches!(&*self.phase, "Succeeded" | "Failed")
    }

    pub fn stage(&self, made: &AsMade) -> Stage {
        let reading = Reading::of(self, made);
        if let Some(outcome) = reading.outcome() {
            Stage::Ended(outcome)
        } else if reading.has_started() {
            let if_overdue = reading.timeout.map(|timeout| {
                let outcome = reading.at_timeout();
                let time = reading.started.plus(timeout).plus(CLOCK_SKEW);
                Outcome { ending: Ending { time, ..outcome.ending }, ..outcome }
            });
            Stage::Running { started: reading.started, if_overdue }
        } else {
            let unscheduled = self.condition("PodScheduled", "False");
            let unscheduled =
                unscheduled.map(|why| Obstacle::new(ObstacleKind::Unschedulable, "Unschedulable", &why.message));
            Stage::Pending(reading.obstacle().or(unscheduled))
        }
    }
}

impl<'a> Reading<'a> {
    fn of(status: &'a PodStatus, AsMade { created, timeout, containers }: &AsMade) -> Self {
        let position = |container: &ContainerStatus| containers.iter().position(|name| *name == container.name);
        // A pod that does not say which containers are its own has no others.
        let all_are_own = status.container_statuses.iter().all(|container| position(container).is_none());
        let is_own = |container: &&ContainerStatus| all_are_own || position(container).is_some();
        let (mut own, injected): (Vec<_>, Vec<_>) = status.container_statuses.iter().partition(is_own);
        own.sort_by_key(|container| position(container));
        let (own_init, other_init) = status.init_container_statuses.iter().partition(is_own);
        // A node's clock can be behind, so the control plane's dates are the earliest that are believed.
        let bound = status.condition("PodScheduled", "True").and_then(|condition| condition.last_transition_time);
        let started = status.start_time.max(bound).unwrap_or_default().max(*created);
        Self { status, timeout: *timeout, started, own, own_init, injected, other_init }
    }

    /// The table that sorts every way in which a pod can end. The first row that fits decides.
    fn outcome(&self) -> Option<Outcome> {
        use OutcomeKind::{NotTheMachine, PerhapsTheMachine};
        let (status, has_failed) = (self.status, &*self.status.phase == "Failed");
        let of_kubelet = status.reason.as_deref().filter(|_| has_failed && !self.is_late());
        let disruption = status.condition("DisruptionTarget", "True");
        Some(if let Some(disruption) = disruption {
            // A container that is told to stop can exit with any code, so none counts.
            let cause = format!("was stopped ({})", in_words("Evicted", &disruption.message));
            status.has_ended().then(|| self.ended_by(NotTheMachine, &cause))?
        } else if let Some(reason) = of_kubelet {
            let (kind, verb) =
                if STOPPED.contains(&reason) { (NotTheMachine, "stopped") } else { (PerhapsTheMachine, "refused") };
            self.ended_by(kind, &format!("was {verb} by the kubelet ({})", in_words(reason, &status.message)))
        } else if let Some(name) = self.failed_sidecar() {
            let cause =
                format!("has a container {name} that is not part of the test, and that failed. {USE_NATIVE_SIDECAR}");
            self.ended_by(NotTheMachine, &cause)
        } else if let Some(exit) = self.own_exit() {
            self.by_exit(exit)
        } else if &*status.phase == "Succeeded" {
            self.by_exit(&Details::default())
        } else if self.is_late() && self.has_started() {
            self.at_timeout()
        } else if self.is_late() {
            match self.obstacle() {
                Some(Obstacle { kind, words }) => {
                    let kind = if kind == ObstacleKind::CannotStart { PerhapsTheMachine } else { NotTheMachine };
                    self.ended_by(kind, &format!("did not start within the timeout ({words})"))
                }
                None => self.ended_by(NotTheMachine, "did not start its containers within the timeout"),
            }
        } else if has_failed || self.own.iter().any(|own| own.state.terminated.is_some() && own.exit().is_none()) {
            let cause = self.obstacle().map(|obstacle| format!("could not be run ({})", obstacle.words));
            self.ended_by(PerhapsTheMachine, cause.as_deref().unwrap_or("was lost by the kubelet"))
        } else {
            return None;
        })
    }

    fn by_exit(&self, exit: &Details) -> Outcome {
        let (kind, cause) = match exit.exit_code {
            0 => (OutcomeKind::Passed, ""),
            COULD_NOT_TEST => (OutcomeKind::NotTheMachine, "could not test"),
            code if NOT_EXECUTED.contains(&code) || exit.message.contains("exec format error") => {
                (OutcomeKind::PerhapsTheMachine, "could not run its program")
            }
            _ => (OutcomeKind::Failed, ""),
        };
        let Outcome { started, ending, .. } = self.ended_by(kind, cause);
        Outcome {
            kind,
            started,
            ending: Ending { exit_code: Some(exit.exit_code), message: excerpt(&exit.message), ..ending },
        }
    }

    /// What it means that the test has started and has run out of time.
    fn at_timeout(&self) -> Outcome {
        let (first, timeout) = (self.own.first(), self.timeout.unwrap_or_default());
        let began = first.and_then(|first| first.state.running.as_deref().or(first.exit())?.started_at);
        let delay = began.zip(self.status.start_time).map(|(began, pod_began)| began.since(pod_began));
        if first.is_some_and(|first| self.exit_by_itself(first).is_some()) {
            let cause = format!("timed out after its first container had succeeded. {USE_NATIVE_SIDECAR}");
            self.ended_by(OutcomeKind::NotTheMachine, &cause)
        } else if let Some(delay) = delay.filter(|delay| *delay > timeout / 2) {
            let cause = format!("took {} of its {} to start the test, and timed out", brief(delay), brief(timeout));
            self.ended_by(OutcomeKind::NotTheMachine, &cause)
        } else {
            self.ended_by(OutcomeKind::Failed, &format!("did not end within {}", brief(timeout)))
        }
    }

    fn ended_by(&self, kind: OutcomeKind, cause: &str) -> Outcome {
        let ends = self.own.iter().chain(&self.own_init).filter_map(|container| container.exit()?.finished_at);
        let time = ends.max().or(self.status.transition()).unwrap_or_default().max(self.started);
        Outcome { kind, started: self.started, ending: Ending::by(cause, time) }
    }

    /// The exit that decides the test: the first bad one, or else the first container's once all have exited with 0.
    fn own_exit(&self) -> Option<&'a Details> {
        let exits = Vec::from_iter(self.own.iter().map(|container| self.exit_by_itself(container)));
        let of_init = self.own_init.iter().filter(|_| self.failed_before_the_test()).filter_map(|init| init.exit());
        let bad = exits.iter().copied().flatten().chain(of_init).find(|exit| exit.exit_code != 0);
        bad.or(if exits.iter().all(Option::is_some) { exits.first().copied().flatten() } else { None })
    }

    /// The name of a container that is not the test's, and that failed before the test had ended.
    fn failed_sidecar(&self) -> Option<&'a str> {
        let has_failed = |container: &ContainerStatus| container.exit().is_some_and(|exit| exit.exit_code != 0);
        let test_ended = self.own_exit().and_then(|_| self.own.iter().filter_map(|own| own.exit()?.finished_at).max());
        let came_first = |container: &ContainerStatus| {
            self.exit_by_itself(container)
                .is_some_and(|exit| test_ended.is_none_or(|end| exit.finished_at <= Some(end)))
        };
        let blocked_start = self.failed_before_the_test() && self.own_exit().is_none();
        let injected = self.injected.iter().filter(|container| came_first(container));
        let init = if blocked_start { self.other_init.as_slice() } else { &[] };
        injected.chain(init).find(|container| has_failed(container)).map(|container| container.name.as_str())
    }

    /// The container's exit, unless it came because the kubelet had stopped the pod at its deadline.
    fn exit_by_itself(&self, container: &'a ContainerStatus) -> Option<&'a Details> {
        let exit = container.exit()?;
        let deadline = self.timeout.map(|timeout| self.status.start_time.unwrap_or(self.started).plus(timeout));
        let is_in_time = exit.finished_at.zip(deadline).is_none_or(|(finished, deadline)| finished < deadline);
        let is_by_itself = if self.is_late() {
            // Something was still running at the deadline, and that must have been another container.
            let order = |exit: &Details| (exit.finished_at, exit.exit_code != 0);
            let outlasts = |other: &ContainerStatus| other.exit().is_none_or(|later| order(later) > order(exit));
            is_in_time && self.status.container_statuses.iter().any(outlasts)
        } else {
            is_in_time || self.status.has_ended()
        };
        is_by_itself.then_some(exit)
    }

    fn is_late(&self) -> bool {
        self.status.reason.as_deref() == Some("DeadlineExceeded")
    }

    fn has_started(&self) -> bool {
        !self.own.is_empty() && self.own.iter().all(|container| container.has_started())
    }

    /// Whether an init container must be what has ended the pod.
    fn failed_before_the_test(&self) -> bool {
        &*self.status.phase == "Failed"
            && !self.is_late()
            && self.own.iter().all(|container| !container.has_started() && container.obstacle().is_none())
    }

    fn obstacle(&self) -> Option<Obstacle> {
        self.own.iter().chain(&self.own_init).chain(&self.other_init).find_map(|container| container.obstacle())
    }
}
