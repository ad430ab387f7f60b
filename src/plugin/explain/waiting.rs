//! Why the containers of a pod have not started.

use std::fmt;

use k8s_openapi::api::core::v1::Pod;
use kube::Client;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    plugin::requests::get_plain,
    policy::{requirements::pod_status::PodStatus, text::Text},
};

#[derive(Serialize)]
pub struct Waiting {
    /// The kubelet's word for it, such as `CrashLoopBackOff`.
    reason: String,
    message: String,
}

impl Waiting {
    pub fn of(pod: &Value) -> Option<Self> {
        let (reason, message) = PodStatus::deserialize(pod.get("status")?).ok()?.waiting()?;
        Some(Self { reason, message })
    }

    /// The sources do not keep this, so the pod is read. If that fails, the command that describes the pod is still shown.
    pub async fn read(client: &Client, (namespace, name): &(Text, Text)) -> Option<Self> {
        Self::of(&get_plain::<Pod>(client, namespace, name).await.ok()??)
    }
}

impl fmt::Display for Waiting {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { reason, message } = self;
        if message.is_empty() { f.write_str(reason) } else { write!(f, "{reason} ({message})") }
    }
}
