//! What the controller reports. The doc comments are what `kubectl explain` prints.
//!
//! The lists are atomic: a list of type `map` doubles the cost of a write and the size of the object.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::ConditionStatus;

/// A report on the present state of the cluster, written by the controller.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RuleStatus {
    // An absent field is serialized as null, which is how a merge patch clears it.
    /// The generation of the rule that this status describes. It is 0 until a controller has seen the rule.
    pub observed_generation: Option<i64>,
    /// Exact counts of nodes, however few the lists name.
    pub summary: Option<Summary>,
    /// Ready says whether the rule is working. NodesReleased says whether it holds no node, and else what they lack.
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Option<Vec<Condition>>,
    /// The nodes in nodeEvaluations that the rule selects and whose last evaluation succeeded.
    #[schemars(extend("x-kubernetes-list-type" = "atomic"))]
    pub applied_nodes: Option<Vec<String>>,
    /// What each node shows. Past the controller's --status-node-limit, only failed and held nodes are listed.
    #[schemars(extend("x-kubernetes-list-type" = "atomic"))]
    pub node_evaluations: Option<Vec<NodeEvaluation>>,
    /// Nodes that could not be written. The controller keeps trying.
    #[schemars(extend("x-kubernetes-list-type" = "atomic"))]
    pub failed_nodes: Option<Vec<NodeFailure>>,
    /// What the rule would do if it were not in dry run.
    pub dry_run_results: Option<DryRunResults>,
    /// The nodes that timeoutAction Condition or Replace has given up since a new node last passed. This is stored
    /// state, and the controller reads it back. Set it to null to end a pause.
    pub replacements: Option<Replacements>,
    /// The last 50 failed checks, replacements and conditions, newest first. This is stored state too.
    #[schemars(extend("x-kubernetes-list-type" = "atomic"))]
    pub history: Option<Vec<HistoryEntry>>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Replacements {
    #[serde(flatten)]
    pub all: ReplacementCount,
    /// The same count for each kind of node, of which only a node of that kind ends it. There are at most 100.
    #[schemars(extend("x-kubernetes-list-type" = "atomic"))]
    pub kinds: Option<Vec<KindCount>>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct KindCount {
    #[serde(flatten)]
    pub kind: NodeKind,
    #[serde(flatten)]
    pub counted: ReplacementCount,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct NodeKind {
    /// The label node.kubernetes.io/instance-type.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub instance_type: Option<String>,
    /// The label kubernetes.io/arch.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub arch: Option<String>,
    /// The label karpenter.sh/nodepool.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node_pool: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ReplacementCount {
    /// How many there have been. From three on, there is one an hour.
    pub count: usize,
    /// When the last one was counted, which is just before the action was taken.
    pub last_time: Time,
    /// The name of the last Node.
    pub last_node: String,
    /// The UID of the last Node, so that a second try at it is not counted.
    #[serde(rename = "lastNodeUID")]
    pub last_node_uid: String,
    /// The count ends once a node passes that was created after this time.
    pub new_after: Time,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct HistoryEntry {
    /// When it happened.
    pub time: Time,
    /// The node's name.
    pub node: String,
    /// The node's spec.providerID, by which its cloud or its vendor knows the machine.
    #[serde(rename = "providerID", skip_serializing_if = "Option::is_none")]
    pub provider_id: Option<String>,
    /// The node's label node.kubernetes.io/instance-type.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub instance_type: Option<String>,
    /// CheckFailed, Replaced or ConditionSet.
    pub outcome: HistoryOutcome,
    /// What was wrong with the node.
    #[serde(default)]
    pub message: String,
}

// Within one second, a node's entries come in this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub enum HistoryOutcome {
    CheckFailed,
    ConditionSet,
    Replaced,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Summary {
    /// Nodes that the selector matches.
    pub matched: usize,
    /// Matched nodes that meet the requirements now, whether or not they are held.
    pub passing: usize,
    /// Nodes on which this rule keeps its taint.
    pub held: usize,
    /// Matched nodes that this rule does not hold.
    pub released: usize,
    /// Nodes whose last write failed.
    pub failed: usize,
    /// Nodes left out of nodeEvaluations.
    pub omitted: usize,
    /// Failing nodes that wait for room in disruptionBudget, or that owe a check under a NoExecute taint.
    pub deferred: usize,
    /// Held nodes that have failed a check, or have been held for longer than holdTimeout.
    pub timed_out: usize,
    /// Matched nodes with an exemption from this rule.
    pub exempt: usize,
    /// Matched nodes that have no result for one of the checks, because they were in service before it applied to them.
    pub untested: usize,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct NodeEvaluation {
    /// The node's name.
    pub node_name: String,
    /// Whether the rule's taint is on the node.
    pub taint_status: TaintStatus,
    /// When this entry last changed.
    pub last_evaluation_time: Time,
    /// One result for each requirement. Past the node limit, only the unmet ones are listed.
    #[serde(default)]
    #[schemars(extend("x-kubernetes-list-type" = "atomic"))]
    pub condition_results: Vec<ConditionResult>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum TaintStatus {
    Present,
    Absent,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ConditionResult {
    /// The condition's type, or daemonset/NAMESPACE/NAME, daemonsets/NAME, pods/NAME, resource/NAME, devices/DRIVER,
    /// csi/NAME, label/KEY or check/NAME.
    #[serde(rename = "type")]
    pub type_: String,
    /// The node's status for it. Unknown when the condition is missing, stale or not a valid status.
    pub current_status: ConditionStatus,
    /// The status that meets the requirement.
    pub required_status: ConditionStatus,
    /// The status that is assumed while the node lacks the condition.
    pub default_status: Option<ConditionStatus>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct NodeFailure {
    /// The node's name.
    pub node_name: String,
    /// AddTaintError, RemoveTaintError or EvaluationError.
    #[serde(default)]
    pub reason: String,
    /// The API server's words.
    #[serde(default)]
    #[schemars(length(max = 10240))]
    pub message: String,
    /// When the node first failed in this way.
    pub last_evaluation_time: Time,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct DryRunResults {
    /// Nodes that the selector matches.
    pub affected_nodes: usize,
    /// Nodes that would get the taint, within disruptionBudget.
    pub taints_to_add: usize,
    /// Nodes that would lose the taint.
    pub taints_to_remove: usize,
    /// Matched nodes that lack a required condition.
    pub risky_operations: usize,
    /// The same in a sentence.
    pub summary: String,
}
