//! What a pod's status says: whether the pod is Ready, and how far it has come as an attempt of a check.

use std::time::Duration;

use serde::Deserialize;

use crate::{
    api::PodState,
    policy::{
        node::CLOCK_SKEW,
        text::{Text, printable, shorten},
        time::Moment,
    },
};

/// A container's last words can be 4 KB, and every failed pod's are kept in memory.
const MESSAGE_BYTES: usize = 500;
/// With these reasons, the exit code is one that the kubelet or the runtime has made up.
const NEVER_EXITED: [&str; 4] = ["ContainerStatusUnknown", "Unknown", "StartError", "ContainerCannotRun"];

#[derive(Clone, Debug, PartialEq)]
pub enum Stage {
    /// Not every container has started. The text says what is in the way, if something is known to be.
    Pending(Option<String>),
    /// The pod has failed if it is still running at `overdue_at`. A kubelet cannot stop a process that hangs in a driver.
    Running {
        started: Moment,
        overdue_at: Option<Moment>,
    },
    Succeeded(Span),
    Failed(Span, Exit),
    /// The pod has ended in a way that says nothing about the node. The text says how.
    Aborted(String),
    Deleting,
}

/// When a pod started and ended, by its node's clock.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Span {
    pub started: Moment,
    pub ended: Moment,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Exit {
    Code { code: i64, message: String },
    Timeout,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PodStatus {
    phase: Text,
    reason: Option<String>,
    message: String,
    start_time: Option<Moment>,
    conditions: Vec<PodCondition>,
    init_container_statuses: Vec<ContainerStatus>,
    container_statuses: Vec<ContainerStatus>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct PodCondition {
    r#type: Text,
    status: Text,
    message: String,
    last_transition_time: Option<Moment>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct ContainerStatus {
    state: ContainerState,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct ContainerState {
    waiting: Option<Box<Details>>,
    terminated: Option<Box<Details>>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Details {
    reason: String,
    message: String,
    exit_code: i64,
    finished_at: Option<Moment>,
}

fn clean(text: &str) -> String {
    shorten(&printable(text.trim()), MESSAGE_BYTES)
}

fn in_words(reason: &str, message: &str) -> String {
    clean(format!("{reason}: {message}").trim_end_matches([':', ' ']))
}

impl ContainerStatus {
    fn exit(&self) -> Option<&Details> {
        self.state.terminated.as_deref().filter(|ended| !NEVER_EXITED.contains(&&*ended.reason))
    }

    fn has_started(&self) -> bool {
        self.state.waiting.is_none() && (self.state.terminated.is_none() || self.exit().is_some())
    }

    /// Why the container could not be started or followed. It is only waiting its turn with the reasons left out here.
    fn obstacle(&self) -> Option<String> {
        let usual = ["", "ContainerCreating", "PodInitializing", "ContainerStatusUnknown"];
        let ended = self.state.terminated.as_deref().filter(|_| self.exit().is_none());
        let details = self.state.waiting.as_deref().or(ended).filter(|details| !usual.contains(&&*details.reason))?;
        Some(in_words(&details.reason, &details.message))
    }
}

impl PodStatus {
    fn condition(&self, type_: &str, status: &str) -> Option<&PodCondition> {
        self.conditions.iter().find(|condition| &*condition.r#type == type_ && &*condition.status == status)
    }

    /// The date of the last transition of the condition `Ready`.
    pub fn transition(&self) -> Option<Moment> {
        self.conditions.iter().find(|condition| &*condition.r#type == "Ready")?.last_transition_time
    }

    pub fn state(&self) -> Option<PodState> {
        match &*self.phase {
            // A pod that is stopped early also ends as Succeeded, if its containers then exit with 0.
            "Succeeded" => self.condition("DisruptionTarget", "True").is_none().then_some(PodState::Succeeded),
            // A pod that the kubelet has evicted or refused can keep the conditions that it had.
            "Failed" => None,
            _ => self.condition("Ready", "True").map(|_| PodState::Ready),
        }
    }

    /// The reason and the message of a container that waits. `PodInitializing` only says that an init container is first.
    pub fn waiting(&self) -> Option<(String, String)> {
        let containers = self.init_container_statuses.iter().chain(&self.container_statuses);
        let waiting = containers.filter_map(|container| container.state.waiting.as_deref());
        let telling = waiting.filter(|waiting| !waiting.reason.is_empty());
        let first = telling.min_by_key(|waiting| waiting.reason == "PodInitializing")?;
        Some((clean(&first.reason), clean(&first.message)))
    }

    /// `timeout` is the pod's `activeDeadlineSeconds`.
    pub fn stage(&self, created: Moment, timeout: Option<Duration>) -> Stage {
        let containers = || self.container_statuses.iter().chain(&self.init_container_statuses);
        // A node's clock can be behind, so the control plane's dates are the earliest that are believed.
        let bound = self.condition("PodScheduled", "True").and_then(|condition| condition.last_transition_time);
        let started = self.start_time.max(bound).unwrap_or_default().max(created);
        let ends = containers().filter_map(|container| container.exit()?.finished_at);
        let span = Span { started, ended: ends.max().or(self.transition()).unwrap_or_default().max(started) };
        let have_started =
            !self.container_statuses.is_empty() && self.container_statuses.iter().all(ContainerStatus::has_started);
        let obstacle = containers().find_map(ContainerStatus::obstacle);
        let bad_exit = containers().find_map(|container| {
            let exit = container.exit().filter(|exit| exit.exit_code != 0)?;
            Some(Exit::Code { code: exit.exit_code, message: clean(&exit.message) })
        });
        match (&*self.phase, self.condition("DisruptionTarget", "True"), self.reason.as_deref()) {
            ("Succeeded" | "Failed", Some(disruption), _) => Stage::Aborted(in_words("Evicted", &disruption.message)),
            ("Succeeded", ..) => Stage::Succeeded(span),
            ("Failed", _, Some("DeadlineExceeded")) if have_started => Stage::Failed(span, Exit::Timeout),
            ("Failed", _, Some("DeadlineExceeded")) => {
                Stage::Aborted(obstacle.unwrap_or_else(|| "its containers did not start within the timeout".to_owned()))
            }
            // The kubelet gives the whole pod a reason when it refuses it or stops it.
            ("Failed", _, Some(reason)) => Stage::Aborted(in_words(reason, &self.message)),
            ("Failed", ..) => match (obstacle, bad_exit) {
                (None, Some(exit)) => Stage::Failed(span, exit),
                (obstacle, _) => Stage::Aborted(obstacle.unwrap_or_else(|| "the kubelet lost track of it".to_owned())),
            },
            _ if have_started => {
                Stage::Running { started, overdue_at: timeout.map(|timeout| started.plus(timeout).plus(CLOCK_SKEW)) }
            }
            _ => {
                let unscheduled = self.condition("PodScheduled", "False");
                Stage::Pending(obstacle.or_else(|| Some(in_words("Unschedulable", &unscheduled?.message))))
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn only_a_containers_own_exit_or_the_timeout_is_a_verdict() {
        let ended = |code: i32, reason: &str| json!([{"name": "c", "state": {"terminated": {"exitCode": code, "reason": reason}}}]);
        let waiting = |reason: &str| json!([{"name": "c", "state": {"waiting": {"reason": reason}}}]);
        let (running, lost) = (json!([{"name": "c", "state": {"running": {}}}]), ended(137, "ContainerStatusUnknown"));
        let pod = |phase: &str, reason: Option<&str>, containers: Value| json!({"phase": phase, "reason": reason, "containerStatuses": containers});
        let with = |mut status: Value, field: &str, value: Value| {
            status[field] = value;
            status
        };
        let (late, evicted) = (Some("DeadlineExceeded"), json!([{"type": "DisruptionTarget", "status": "True"}]));
        let unscheduled = json!([{"type": "PodScheduled", "status": "False", "message": "no GPU"}]);
        let cases = [
            (json!({}), "Pending(None)"),
            (json!({"conditions": unscheduled}), r#"Pending(Some("Unschedulable: no GPU"))"#),
            (pod("Pending", None, waiting("ContainerCreating")), "Pending(None)"),
            (pod("Pending", None, waiting("ErrImagePull")), r#"Pending(Some("ErrImagePull"))"#),
            (pod("Running", None, running.clone()), "Running"),
            (pod("Succeeded", None, ended(0, "Completed")), "Succeeded"),
            (with(pod("Succeeded", None, ended(0, "Completed")), "conditions", evicted.clone()), "Aborted"),
            (pod("Failed", None, ended(3, "Error")), "code: 3"),
            (pod("Failed", None, ended(137, "OOMKilled")), "code: 137"),
            (with(pod("Failed", None, lost.clone()), "initContainerStatuses", ended(2, "Error")), "code: 2"),
            (pod("Failed", late, ended(0, "Completed")), "Timeout"),
            (pod("Failed", late, running), "Timeout"),
            (pod("Failed", late, waiting("ImagePullBackOff")), r#"Aborted("ImagePullBackOff")"#),
            (with(pod("Failed", late, lost.clone()), "initContainerStatuses", ended(143, "Error")), "Aborted"),
            (with(pod("Failed", None, ended(143, "Error")), "conditions", evicted), "Aborted"),
            (pod("Failed", Some("Evicted"), ended(137, "Error")), "Aborted"),
            (pod("Failed", Some("UnexpectedAdmissionError"), json!([])), "Aborted"),
            (pod("Failed", None, ended(128, "StartError")), r#"Aborted("StartError")"#),
            (pod("Failed", None, ended(255, "Unknown")), "Aborted"),
            (pod("Failed", None, lost), "Aborted"),
        ];
        for (status, expected) in cases {
            let stage = PodStatus::deserialize(&status).unwrap().stage(Moment(0), None);
            assert!(format!("{stage:?}").contains(expected), "{status}: {stage:?}");
        }
    }
}
