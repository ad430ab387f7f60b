//! `timeoutAction: Label`: the one label that all rules share.

use super::{Context, Memory, change::TaintChange, timeout::has_timed_out, times_out};
use crate::{
    api::TimeoutAction,
    policy::{node::Node, rule::Rule},
};

pub const KEY: &str = crate::api::TIMED_OUT_LABEL;

pub fn is_on(node: &Node) -> bool {
    node.labels.get(&KEY.into()).is_some_and(|value| &**value == "true")
}

/// Whether the rule's hold has timed out in a way that calls for the label, for as long as it goes on.
pub(super) fn is_due(rule: &Rule, node: &Node, context: &Context) -> bool {
    rule.valid().is_some_and(|spec| spec.on_timeout == TimeoutAction::Label) && has_timed_out(rule, node, context)
}

/// Each rule adds the label for itself. Removing it takes them all, so that is a change of its own.
pub(super) fn removal(node: &Node, memory: Memory, context: &Context) -> Option<TaintChange> {
    let keeps_it = |rule: &Rule| {
        rule.valid().is_some_and(|spec| spec.on_timeout == TimeoutAction::Label)
            && times_out(rule, node, memory, context)
    };
    let is_unwanted = is_on(node) && !context.rules.iter().any(keeps_it);
    is_unwanted.then(|| TaintChange { removes_label: true, ..TaintChange::default() })
}
