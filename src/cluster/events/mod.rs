//! Kubernetes events. They wait behind taints in a bounded queue, and a failure to publish one affects nothing else.
//!
//! kube's recorder is not used because it merges two rules' events on one node, and scans its cache for each event.

mod outbox;
mod publisher;

pub use outbox::Outbox;
pub use publisher::publish;

use crate::policy::{
    node::{Id, Node},
    plan::change::Operation,
    rule::Rule,
    text::Text,
};

/// An event's reason, with the action that goes with it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Reason {
    pub name: &'static str,
    action: &'static str,
    is_warning: bool,
}

impl Reason {
    pub const TAINT_ADDED: Self = Self::normal("TaintAdded", "AddTaint");
    pub const TAINT_REMOVED: Self = Self::normal("TaintRemoved", "RemoveTaint");
    pub const TAINT_ADOPTED: Self = Self::normal("TaintAdopted", "AdoptTaint");
    pub const NODE_REJOINED: Self = Self::normal("NodeRejoined", "Evaluate");
    pub const TAINT_CONTESTED: Self = Self::warning("TaintContested", "Evaluate");
    pub const HOLD_TIMED_OUT: Self = Self::warning("HoldTimedOut", "Evaluate");
    pub const CHECK_FAILED: Self = Self::warning("CheckFailed", "RunCheck");
    pub const NODE_REPLACED: Self = Self::warning("NodeReplaced", "DeleteNode");
    pub const NODE_SPARED: Self = Self::warning("NodeSpared", "DeleteNode");
    pub const REPLACE_ERROR: Self = Self::warning("ReplaceError", "DeleteNode");
    pub const STATUS_UPDATE_ERROR: Self = Self::warning("StatusUpdateError", "UpdateStatus");
    pub const FINALIZER_ERROR: Self = Self::warning("FinalizerError", "UpdateFinalizer");

    const fn normal(name: &'static str, action: &'static str) -> Self {
        Self { name, action, is_warning: false }
    }

    /// The Warning for a write to a node that failed.
    pub fn failed(operation: Operation) -> Self {
        let action = match operation {
            Operation::AddTaint => "AddTaint",
            Operation::RemoveTaint => "RemoveTaint",
            Operation::Annotate => "Evaluate",
        };
        Self::warning(operation.error_reason(), action)
    }

    /// The Warning for a rule that is `Ready=False` with this reason.
    pub fn not_ready(reason: &'static str) -> Self {
        Self::warning(reason, "Evaluate")
    }

    const fn warning(name: &'static str, action: &'static str) -> Self {
        Self { name, action, is_warning: true }
    }
}

/// What an event is about. `kubectl describe` finds an event only by the UID.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Subject {
    is_node: bool,
    name: Text,
    uid: Id,
}

impl From<&Node> for Subject {
    fn from(node: &Node) -> Self {
        Self { is_node: true, name: node.name.clone(), uid: node.uid.clone() }
    }
}

impl From<&Rule> for Subject {
    fn from(rule: &Rule) -> Self {
        Self { is_node: false, name: rule.name.clone(), uid: Id::from(&*rule.uid) }
    }
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Posted {
    subject: Subject,
    reason: Reason,
    /// The note is interned, because a wave gives thousands of nodes the same note.
    note: Text,
}
