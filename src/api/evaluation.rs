//! The object that is kept for each node. The doc comments are what `kubectl explain` prints.
//!
//! Upstream writes these objects too. So no field of the status is required, and none is limited to the values known today.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::ConditionResult;

/// Which node is described.
#[derive(CustomResource, Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "readiness.node.x-k8s.io",
    version = "v1alpha1",
    kind = "NodeReadinessEvaluation",
    shortname = "nre",
    status = "EvaluationStatus",
    doc = "A NodeReadinessEvaluation says which rules hold one node, and why. Only the controller writes it.",
    printcolumn = r#"{"name":"Node","type":"string","jsonPath":".spec.nodeName"}"#,
    printcolumn = r#"{"name":"State","type":"string","jsonPath":".status.state"}"#,
    printcolumn = r#"{"name":"Age","type":"date","jsonPath":".metadata.creationTimestamp"}"#,
    printcolumn = r#"{"name":"Why","type":"string","jsonPath":".status.conditions[?(@.type==\"Available\")].message"}"#
)]
#[serde(rename_all = "camelCase")]
pub struct EvaluationSpec {
    /// The node's name, which is this object's name too. It cannot be changed.
    #[schemars(length(min = 1, max = 253))]
    #[schemars(extend("x-kubernetes-validations" = [{"rule": "self == oldSelf", "message": "nodeName is immutable"}]))]
    pub node_name: String,
}

/// Where the node stands with each rule.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct EvaluationStatus {
    /// NotAvailable while the taint of a listed rule is on the node, and else Available.
    pub state: String,
    /// Evaluated is always True. Available says the same as state, and its message says why.
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<Condition>,
    // `None` is serialized as null, which is how a merge patch clears the list.
    /// Each rule that holds the node, or that selects it and is neither in dry run nor being deleted. There are at most
    /// 100, and those whose taint is on the node come first.
    #[schemars(extend("x-kubernetes-list-type" = "atomic"))]
    pub rules: Option<Vec<RuleEntry>>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct RuleEntry {
    /// The rule's name.
    pub rule_name: String,
    /// The rule's UID.
    #[serde(rename = "ruleUID")]
    pub rule_uid: String,
    /// The key of the rule's taint.
    pub taint_key: String,
    /// The effect of the rule's taint.
    pub taint_effect: String,
    /// allOf or anyOf, as in the rule.
    pub condition_policy: String,
    /// Satisfied if the node meets the rule now, and else Unsatisfied.
    pub rule_status: String,
    /// Present if the rule's taint is on the node, and else Absent.
    pub taint_status: String,
    /// NodeReady, TaintPendingRemoval or ConditionsNotSatisfied.
    pub reason: String,
    /// What the node lacks, and what happens next.
    pub message: String,
    /// The result of each requirement and check. There are at most 32, and the unmet ones come first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "atomic"))]
    pub readiness_conditions: Vec<ConditionResult>,
    #[serde(flatten)]
    pub dates: EntryDates,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct EntryDates {
    /// When this entry was first written.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub first_evaluated_at: Option<Time>,
    /// When this entry last changed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_evaluated_at: Option<Time>,
    /// While the taint is on the node, since when it has been.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub taint_observed_at: Option<Time>,
    /// The same, but only if the controller or the join gate added the taint.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub taint_added_at: Option<Time>,
    /// While the taint is not on the node, when this entry first said that it had gone.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub taint_removed_at: Option<Time>,
}
