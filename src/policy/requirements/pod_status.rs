//! What a pod's status says: whether the pod is Ready, and what it waits for. [`super::pod_outcome`] reads it for a check.

use serde::Deserialize;

use crate::{
    api::PodState,
    policy::{
        text::{Text, printable, shorten},
        time::Moment,
    },
};

/// The words of a kubelet can be of any length.
const MESSAGE_BYTES: usize = 500;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PodStatus {
    pub(super) phase: Text,
    pub(super) reason: Option<String>,
    pub(super) message: String,
    pub(super) start_time: Option<Moment>,
    pub(super) conditions: Vec<PodCondition>,
    pub(super) init_container_statuses: Vec<ContainerStatus>,
    pub(super) container_statuses: Vec<ContainerStatus>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct PodCondition {
    pub(super) r#type: Text,
    pub(super) status: Text,
    pub(super) message: String,
    pub(super) last_transition_time: Option<Moment>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub(super) struct ContainerStatus {
    pub(super) name: String,
    pub(super) state: ContainerState,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub(super) struct ContainerState {
    pub(super) waiting: Option<Box<Details>>,
    pub(super) running: Option<Box<Details>>,
    pub(super) terminated: Option<Box<Details>>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Details {
    pub(super) reason: String,
    pub(super) message: String,
    pub(super) exit_code: i64,
    pub(super) started_at: Option<Moment>,
    pub(super) finished_at: Option<Moment>,
}

fn clean(text: &str) -> String {
    shorten(&printable(text.trim()), MESSAGE_BYTES)
}

impl PodStatus {
    pub(super) fn condition(&self, type_: &str, status: &str) -> Option<&PodCondition> {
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
}
