//! What a user asks for. The doc comments are what `kubectl explain` prints.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{RuleStatus, crd::checks, requirements::*};

/// Which nodes to gate, what they must show, and the taint that holds them until they do.
#[derive(CustomResource, Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "readiness.node.x-k8s.io",
    version = "v1alpha1",
    kind = "NodeReadinessRule",
    shortname = "nrr",
    status = "RuleStatus",
    doc = "A NodeReadinessRule keeps a taint on each node that it selects until the node meets its requirements.",
    selectable = ".spec.enforcementMode",
    selectable = ".spec.taint.key",
    selectable = ".spec.dryRun",
    printcolumn = r#"{"name":"Mode","type":"string","jsonPath":".spec.enforcementMode"}"#,
    printcolumn = r#"{"name":"Taint","type":"string","jsonPath":".spec.taint.key"}"#,
    printcolumn = r#"{"name":"Effect","type":"string","jsonPath":".spec.taint.effect"}"#,
    printcolumn = r#"{"name":"DryRun","type":"boolean","jsonPath":".spec.dryRun"}"#,
    printcolumn = r#"{"name":"Held","type":"integer","jsonPath":".status.summary.held"}"#,
    printcolumn = r#"{"name":"Released","type":"integer","jsonPath":".status.summary.released"}"#,
    printcolumn = r#"{"name":"TimedOut","type":"integer","jsonPath":".status.summary.timedOut"}"#,
    printcolumn = r#"{"name":"WriteErrors","type":"integer","jsonPath":".status.summary.failed"}"#,
    printcolumn = r#"{"name":"Ready","type":"string","jsonPath":".status.conditions[?(@.type==\"Ready\")].status"}"#,
    printcolumn = r#"{"name":"Passing","type":"integer","jsonPath":".status.summary.passing"}"#,
    printcolumn = r#"{"name":"Deferred","type":"integer","jsonPath":".status.summary.deferred"}"#,
    printcolumn = r#"{"name":"Suspended","type":"boolean","jsonPath":".spec.suspend","priority":1}"#,
    printcolumn = r#"{"name":"BypassUntil","type":"string","jsonPath":".spec.bypassUntil","priority":1}"#,
    printcolumn = r#"{"name":"Age","type":"date","jsonPath":".metadata.creationTimestamp"}"#
)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = checks::spec()))]
pub struct RuleSpec {
    /// Node conditions that must have a given status, 1 to 32. May be left out when the rule has another requirement.
    #[schemars(length(min = 1, max = 32))]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Option<Vec<ConditionRequirement>>,

    /// DaemonSets that must each have a Ready pod on the node, up to 16. Their pods must tolerate the taint.
    #[schemars(length(max = 16))]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["namespace", "name"]))]
    pub daemon_sets: Option<Vec<DaemonSetRequirement>>,

    /// Groups of DaemonSets, up to 16. Each DaemonSet of a group that is meant for the node must have a Ready pod there.
    #[schemars(length(max = 16))]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["name"]))]
    pub daemon_set_selectors: Option<Vec<DaemonSetSelectorRequirement>>,

    /// Pods that must be on the node, whoever owns them, up to 16. They must tolerate the taint, unless they are static.
    #[schemars(length(max = 16))]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["name"]))]
    pub pods: Option<Vec<PodRequirement>>,

    /// Resources that the node must have allocatable, up to 16.
    #[schemars(length(max = 16))]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["name"]))]
    pub resources: Option<Vec<ResourceRequirement>>,

    /// Devices that a DRA driver must have published for the node, for up to 16 drivers. This needs Kubernetes 1.34.
    #[schemars(length(max = 16))]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["driver"]))]
    pub devices: Option<Vec<DeviceRequirement>>,

    /// CSI drivers that must have registered on the node, up to 16.
    #[schemars(length(max = 16))]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["name"]))]
    pub csi_drivers: Option<Vec<CsiDriverRequirement>>,

    /// Expressions that the node's labels must satisfy, up to 16.
    #[schemars(length(max = 16), extend("x-kubernetes-list-type" = "atomic"))]
    pub labels: Option<Vec<SelectorExpression>>,

    /// Pods that must succeed on each new node, one after another, once it meets the other requirements; up to 8. A
    /// node in service is tested only if the annotation readiness.k8s.io/recheck gets a new value.
    #[schemars(length(max = 8))]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["name"]))]
    pub checks: Option<Vec<CheckRequirement>>,

    /// Whether a node must meet every requirement in the lists (allOf, when omitted) or just one (anyOf).
    pub condition_policy: Option<ConditionPolicy>,

    /// continuous taints a node whenever it fails the requirements. bootstrap-only holds it until it first meets
    /// them, and never taints it again. Cannot be edited.
    #[schemars(extend("x-kubernetes-validations" = checks::immutable("enforcementMode")))]
    pub enforcement_mode: EnforcementMode,

    /// The taint that holds a node. Cannot be edited.
    #[schemars(extend("x-kubernetes-validations" = checks::taint()))]
    pub taint: RuleTaint,

    /// Adopt and lift a taint that something else puts on nodes, and never add it. Deleting the rule leaves the taint.
    /// Cannot be edited.
    pub remove_only: Option<bool>,

    /// The nodes to gate, by label. It must not be empty. A held node that stops matching is released.
    #[schemars(extend("x-kubernetes-validations" = checks::node_selector(), "x-kubernetes-map-type" = "atomic"))]
    pub node_selector: LabelSelector,

    /// Change no node, and preview the rule in status.dryRunResults. Nodes that are already held stay held.
    pub dry_run: Option<bool>,

    /// Freeze the rule: it neither taints nor releases, except to release an exempt node or when it is deleted.
    pub suspend: Option<bool>,

    /// Fail open until this time, such as 2026-01-02T15:04:05Z: release every node, and lift the taint from nodes that
    /// arrive with it. This overrides suspend and dryRun. `kubectl readiness bypass` sets it.
    #[schemars(extend("format" = "date-time", "x-kubernetes-validations" = checks::timestamp()))]
    pub bypass_until: Option<String>,

    /// How long after its creation a node counts as joining, such as 5m; 2m when omitted. A joining node is held
    /// whatever disruptionBudget says, and at once unless it has already passed. After that it is in service.
    #[schemars(length(max = 32), extend("x-kubernetes-validations" = checks::duration(">=")))]
    pub join_window: Option<String>,

    /// Taint a node that is in service, or has passed, only after it has failed this long without a break. When
    /// omitted it is 0s for a rule with only conditions and labels. For any other it is 30s, or 90s if it has devices, or
    /// 5m with NoExecute.
    #[schemars(length(max = 32), extend("x-kubernetes-validations" = checks::duration(">=")))]
    pub hold_after: Option<String>,

    /// Release a held node only after it has passed this long without a break, such as 30s.
    #[schemars(length(max = 32), extend("x-kubernetes-validations" = checks::duration(">=")))]
    pub release_after: Option<String>,

    /// The most nodes to take out of service at once: a count, or a percentage of the matched nodes (rounded up) such
    /// as 10%. 100% means no limit. When omitted it is half of them but at least 10, or with NoExecute a tenth but at
    /// least 1. Joining nodes and adopted taints are held whatever it is, and do not count. It never delays a release.
    #[schemars(extend("x-kubernetes-validations" = checks::budget()))]
    pub disruption_budget: Option<IntOrString>,

    /// A label key, such as topology.kubernetes.io/zone. disruptionBudget then applies to each group of nodes with one
    /// value of it, and a percentage is of the group. Nodes without the label are one group.
    #[schemars(length(max = 317), extend("x-kubernetes-validations" = checks::label_key()))]
    pub disruption_budget_per: Option<String>,

    /// What makes a node join again, in either mode. After a Reboot it is held as a joining node is, and nothing that
    /// was reported before the boot counts. It is refused where csiDrivers alone could pass a node.
    #[schemars(length(max = 8), extend("x-kubernetes-list-type" = "set"))]
    pub rejoin_on: Option<Vec<RejoinCause>>,

    /// A condition with no heartbeat and no change for this long meets no requirement. Set it above twice the
    /// reporter's heartbeat period, such as 15m.
    #[schemars(length(max = 32), extend("x-kubernetes-validations" = checks::duration(">")))]
    pub max_condition_age: Option<String>,

    /// Take timeoutAction on a node that has been held this long, such as 20m. A reboot under rejoinOn starts the time
    /// anew. It stands still while another rule's taint keeps a required DaemonSet off the node.
    #[schemars(length(max = 32), extend("x-kubernetes-validations" = checks::duration(">")))]
    pub hold_timeout: Option<String>,

    /// What follows holdTimeout or a failed check. Warn (when omitted) gives a HoldTimedOut Warning. Release, for
    /// bootstrap-only rules, also releases the node for good. The others warn and keep the hold. Label labels the node
    /// readiness.k8s.io/timed-out=true, and Condition sets its condition ReadinessTimedOut. Replace deletes a Node of
    /// Karpenter's that has never been in service, which destroys the machine. Those two act only for the node's own
    /// fault, and pause after three nodes with no new one passing.
    pub timeout_action: Option<TimeoutAction>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RuleTaint {
    /// A qualified name under readiness.k8s.io/, startup-taint.cluster-autoscaler.kubernetes.io/,
    /// status-taint.cluster-autoscaler.kubernetes.io/ or ignore-taint.cluster-autoscaler.kubernetes.io/. With
    /// removeOnly, it can also be a key that is in the controller's --extra-taint-keys.
    #[schemars(length(max = 512), extend("x-kubernetes-validations" = checks::taint_key()))]
    pub key: String,
    /// The value to give the taint. A taint that is already on a node keeps its own.
    #[schemars(extend("x-kubernetes-validations" = checks::taint_value()))]
    pub value: Option<String>,
    /// NoSchedule keeps new pods off the node, PreferNoSchedule discourages them, and NoExecute also evicts running
    /// pods.
    #[schemars(extend("x-kubernetes-validations" = checks::immutable("taint effect")))]
    pub effect: TaintEffect,
    /// Accepted and ignored.
    #[schemars(extend("format" = "date-time"))]
    pub time_added: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct LabelSelector {
    /// Labels that must be there, with exactly these values.
    #[schemars(extend("maxProperties" = 256, "x-kubernetes-validations" = checks::match_labels()))]
    #[schemars(extend("additionalProperties" = checks::label_value_schema()))]
    pub match_labels: Option<BTreeMap<String, String>>,
    /// Expressions that must all hold for the labels.
    #[schemars(length(max = 256), extend("x-kubernetes-list-type" = "atomic"))]
    pub match_expressions: Option<Vec<SelectorExpression>>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("x-kubernetes-validations" = checks::expression()))]
pub struct SelectorExpression {
    /// The label's key.
    #[schemars(length(max = 317), extend("x-kubernetes-validations" = checks::label_key()))]
    pub key: String,
    /// In and NotIn need values. Exists and DoesNotExist take none.
    pub operator: SelectorOperator,
    /// The label values for In and NotIn.
    #[schemars(extend("x-kubernetes-list-type" = "atomic", "items" = checks::label_value_schema()))]
    pub values: Option<Vec<String>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum SelectorOperator {
    In,
    NotIn,
    Exists,
    DoesNotExist,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub enum ConditionStatus {
    True,
    False,
    Unknown,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum ConditionPolicy {
    AllOf,
    AnyOf,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum EnforcementMode {
    Continuous,
    BootstrapOnly,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum TaintEffect {
    NoSchedule,
    PreferNoSchedule,
    NoExecute,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum TimeoutAction {
    Warn,
    Release,
    Label,
    Condition,
    Replace,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum RejoinCause {
    Reboot,
}

impl EnforcementMode {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Continuous => "continuous",
            Self::BootstrapOnly => "bootstrap-only",
        }
    }
}

impl TaintEffect {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::NoSchedule => "NoSchedule",
            Self::PreferNoSchedule => "PreferNoSchedule",
            Self::NoExecute => "NoExecute",
        }
    }
}
