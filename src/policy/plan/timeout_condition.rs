//! `timeoutAction: Condition`: the one node condition that all rules share.
//!
//! A condition is in the Node's status, which takes a request of its own. So its change never holds anything else.

use serde_json::{Value, json};

use super::{Context, Memory, blame, change::TaintChange, is_timed_out_under};
use crate::{
    api::{ConditionStatus, TIMED_OUT_CONDITION, TimeoutAction},
    policy::{
        node::{Condition, Node, boot::NamedBoot},
        rule::Rule,
        text::Text,
        time::Moment,
    },
};

#[derive(Clone, Debug, PartialEq)]
pub enum ConditionEdit {
    Set { since: Moment, rule: Text },
    Remove,
}

pub fn on(node: &Node) -> Option<&Condition> {
    node.conditions.iter().find(|condition| &*condition.type_ == TIMED_OUT_CONDITION)
}

fn is_true(node: &Node) -> bool {
    on(node).is_some_and(|condition| condition.status == Some(ConditionStatus::True))
}

/// Whether the rule calls for the condition, and the node lacks it.
pub(super) fn is_due(rule: &Rule, node: &Node, context: &Context) -> bool {
    rule.valid().is_some_and(|spec| spec.on_timeout == TimeoutAction::Condition)
        && !is_true(node)
        && blame::excuse(rule, node, context).is_none()
}

/// A condition that is there is left as it is for as long as any rule has the node timed out, so its time never moves.
pub(super) fn change(node: &Node, memory: Memory, context: &Context) -> Option<TaintChange> {
    let edit = match context.rules.iter().find(|rule| is_due(rule, node, context)) {
        Some(rule) => ConditionEdit::Set { since: context.now.wall, rule: rule.name.clone() },
        None if on(node).is_some() && !is_timed_out_under(TimeoutAction::Condition, node, memory, context) => {
            ConditionEdit::Remove
        }
        None => return None,
    };
    Some(TaintChange { condition: Some(edit), ..TaintChange::default() })
}

impl ConditionEdit {
    pub(super) fn apply_to(&self, node: &mut Node) {
        let others = node.conditions.iter().filter(|condition| &*condition.type_ != TIMED_OUT_CONDITION).cloned();
        let own = match *self {
            Self::Remove => None,
            Self::Set { since, .. } => Some(Condition {
                type_: TIMED_OUT_CONDITION.into(),
                status: Some(ConditionStatus::True),
                heartbeat: since,
                transition: since,
                boot: NamedBoot::None,
                seen_changing: None,
                is_unproven: false,
            }),
        };
        node.conditions = others.chain(own).collect();
    }

    pub(super) fn is_applied_to(&self, node: &Node) -> bool {
        if *self == Self::Remove { on(node).is_none() } else { is_true(node) }
    }

    /// The strategic merge patch of the node's status, which leaves its other conditions alone.
    pub fn patch(&self, node: &Node) -> Value {
        let condition = match self {
            Self::Remove => json!({"type": TIMED_OUT_CONDITION, "$patch": "delete"}),
            Self::Set { since, rule } => json!({
                "type": TIMED_OUT_CONDITION,
                "status": "True",
                "reason": "HoldTimedOut",
                "message": format!("The node has timed out under rule '{rule}'. Run: kubectl readiness explain {}", node.name),
                "lastHeartbeatTime": since.api_time(),
                "lastTransitionTime": since.api_time(),
            }),
        };
        json!({"metadata": {"resourceVersion": node.version.to_string()}, "status": {"conditions": [condition]}})
    }
}
