//! The entries of a rule's lists of requirements. The doc comments are what `kubectl explain` prints.

use std::collections::BTreeMap;
use std::fmt;

use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{ConditionStatus, LabelSelector, crd::checks};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ConditionRequirement {
    /// The type of the node condition, such as example.com/NetworkReady.
    #[serde(rename = "type")]
    #[schemars(length(min = 1, max = 316))]
    pub type_: String,
    /// The status that meets the requirement. Quote it in YAML: "True".
    pub required_status: ConditionStatus,
    /// The status to assume while the node lacks the condition; Unknown when omitted.
    pub default_status: Option<ConditionStatus>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct DaemonSetRequirement {
    /// The DaemonSet's namespace.
    #[schemars(length(max = 63), pattern(checks::DNS_LABEL))]
    pub namespace: String,
    /// The DaemonSet's name.
    #[schemars(length(max = 253), pattern(checks::DNS_SUBDOMAIN))]
    pub name: String,
    /// Also let a node pass that the DaemonSet is not meant for, by its nodeSelector, its required node affinity,
    /// or a lasting taint that it does not tolerate.
    pub where_scheduled: Option<bool>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct DaemonSetSelectorRequirement {
    /// What to call this requirement. It shows as daemonsets/NAME.
    #[schemars(length(max = 253), pattern(checks::DNS_SUBDOMAIN))]
    pub name: String,
    /// The namespace of the DaemonSets. When omitted, all namespaces count, and a DaemonSet that does not tolerate the
    /// rule's taint is skipped.
    #[schemars(length(max = 63), pattern(checks::DNS_LABEL))]
    pub namespace: Option<String>,
    /// The labels of the DaemonSets themselves, not of their pods. An empty or omitted selector takes them all.
    #[serde(default)]
    #[schemars(extend("x-kubernetes-map-type" = "atomic"), transform = checks::allow_fewer_expressions)]
    pub selector: LabelSelector,
    /// DaemonSets to leave out, up to 64.
    #[schemars(length(max = 64))]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["namespace", "name"]))]
    pub except: Option<Vec<DaemonSetName>>,
    /// How many of them must be meant for the node, from 0 to 100; 1 when omitted.
    #[schemars(range(max = 100))]
    pub minimum: Option<usize>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct DaemonSetName {
    /// The DaemonSet's namespace.
    #[schemars(length(max = 63), pattern(checks::DNS_LABEL))]
    pub namespace: String,
    /// The DaemonSet's name.
    #[schemars(length(max = 253), pattern(checks::DNS_SUBDOMAIN))]
    pub name: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct PodRequirement {
    /// What to call this requirement. It shows as pods/NAME.
    #[schemars(length(max = 253), pattern(checks::DNS_SUBDOMAIN))]
    pub name: String,
    /// The namespace of the pods. Anyone who can make a pod there can meet the requirement.
    #[schemars(length(max = 63), pattern(checks::DNS_LABEL))]
    pub namespace: String,
    /// The labels of the pods. It must not be empty.
    #[schemars(extend("x-kubernetes-validations" = checks::pod_selector(), "x-kubernetes-map-type" = "atomic"))]
    #[schemars(transform = checks::allow_fewer_expressions)]
    pub selector: LabelSelector,
    /// Whether one of them on the node must be Ready (when omitted), or must have Succeeded.
    pub state: Option<PodState>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub enum PodState {
    Ready,
    Succeeded,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct DeviceRequirement {
    /// The name of the DRA driver, such as gpu.nvidia.com.
    #[schemars(length(max = 63), pattern(checks::DRIVER_NAME))]
    pub driver: String,
    /// How many devices the driver's ResourceSlices for the node must have; 1 when omitted.
    #[schemars(range(min = 1, max = 2147483647))]
    pub at_least: Option<usize>,
    /// Count only the devices that have all these attributes, up to 32, with exactly these values. Write a number or a
    /// boolean as text, such as "80" or "true".
    #[schemars(extend("maxProperties" = 32))]
    pub attributes: Option<BTreeMap<String, String>>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = checks::resource()))]
pub struct ResourceRequirement {
    /// The resource's name, such as nvidia.com/gpu.
    #[schemars(length(max = 317), extend("x-kubernetes-validations" = checks::resource_name()))]
    pub name: String,
    /// The least that must be allocatable: a whole number, or a quantity such as 500m or 2Gi; 1 when omitted.
    #[schemars(with = "Option<IntOrString>", extend("minimum" = 0, "maxLength" = 64, "pattern" = checks::QUANTITY))]
    pub at_least: Option<Amount>,
    /// Also require that allocatable equals the node's own capacity, so that no device is unhealthy. It is only for
    /// extended resources, such as nvidia.com/gpu.
    pub all_healthy: Option<bool>,
}

/// `IntOrString` would not do, because a number of bytes can need more than 32 bits.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged, expecting = "must be a whole number, or a quantity such as 500m or 2Gi")]
pub enum Amount {
    Number(i64),
    Quantity(String),
}

impl fmt::Display for Amount {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Number(number) => number.fmt(f),
            Self::Quantity(text) => text.fmt(f),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct CsiDriverRequirement {
    /// The driver's name, such as ebs.csi.aws.com.
    #[schemars(length(max = 63), pattern(checks::DRIVER_NAME))]
    pub name: String,
}

pub const MOST_ATTEMPTS: usize = 10;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CheckRequirement {
    /// What to call this check. It shows as check/NAME, and the names of its pods begin with it.
    #[schemars(length(max = 63), pattern(checks::DNS_LABEL))]
    pub name: String,
    /// The namespace of the PodTemplate and of the pods. The controller needs a Role there.
    #[schemars(length(max = 63), pattern(checks::DNS_LABEL))]
    pub namespace: String,
    /// The name of the PodTemplate from which the pods are made.
    #[schemars(length(max = 253), pattern(checks::DNS_SUBDOMAIN))]
    pub pod_template: String,
    /// An attempt fails if its pod has not ended this long after it started; 10m when omitted. That includes the time
    /// to pull its images.
    #[schemars(length(max = 32), extend("x-kubernetes-validations" = checks::duration(">")))]
    pub timeout: Option<String>,
    /// How many pods must fail before the node has failed, from 1 to 10; 2 when omitted.
    #[schemars(range(min = 1, max = MOST_ATTEMPTS))]
    pub attempts: Option<usize>,
    /// On how many nodes the check may run at once, from 1 to 5000; 100 when omitted.
    #[schemars(range(min = 1, max = 5000))]
    pub parallelism: Option<usize>,
}
