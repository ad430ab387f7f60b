//! `timeoutAction: Condition`: the one node condition that all rules share, and when it goes.
//!
//! Setting it takes proof, and is decided in `policy::condemn`. A condition is in the Node's status, which takes a
//! request of its own, so the change that removes it never holds anything else.

use serde_json::{Value, json};

use super::{Context, Memory, change::TaintChange, times_out};
use crate::{
    api::{ConditionStatus, TIMED_OUT_CONDITION, TimeoutAction},
    policy::{
        node::{Condition, Node},
        rule::Rule,
    },
};

pub fn on(node: &Node) -> Option<&Condition> {
    node.conditions.iter().find(|condition| &*condition.type_ == TIMED_OUT_CONDITION)
}

pub fn is_true(node: &Node) -> bool {
    on(node).is_some_and(|condition| condition.status == Some(ConditionStatus::True))
}

/// The condition stays for as long as a live rule has the node timed out. That is read from what is stored, so no restart
/// takes it back, and its time never moves.
pub(super) fn removal(node: &Node, memory: Memory, context: &Context) -> Option<TaintChange> {
    on(node)?;
    let keeps_it = |rule: &Rule| {
        rule.live().is_some_and(|spec| spec.on_timeout == TimeoutAction::Condition)
            && times_out(rule, node, memory, context)
    };
    (!context.rules.iter().any(keeps_it)).then(|| TaintChange { removes_condition: true, ..TaintChange::default() })
}

pub(super) fn remove_from(node: &mut Node) {
    node.conditions = node.conditions.iter().filter(|other| &*other.type_ != TIMED_OUT_CONDITION).cloned().collect();
}

/// The strategic merge patch of the node's status that removes the condition, and leaves the others alone.
pub fn removal_patch(node: &Node) -> Value {
    let condition = json!({"type": TIMED_OUT_CONDITION, "$patch": "delete"});
    json!({"metadata": {"resourceVersion": node.version.to_string()}, "status": {"conditions": [condition]}})
}
