//! Where a node is in its life under one rule. That is read from what is stored, and never from the requirements.

use std::time::Duration;

use super::{Context, handover, reboot};
use crate::policy::{
    node::{Began, MarkerKind, Node},
    rule::{Rule, ValidSpec},
};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Life {
    /// The rule has a record on the node, whether or not the taint is there.
    Held {
        /// Whether the node was taking pods when the hold began.
        has_served: bool,
    },
    /// The node has the rule's taint, and no record says on whose account.
    Unclaimed,
    /// The node has completed a `bootstrap-only` rule.
    Completed,
    /// The node is new or has rebooted, and has yet to meet the rule.
    Joining,
    /// The node is past `joinWindow`, or has met the rule within it.
    Serving { is_young: bool },
}

impl Life {
    pub fn of(rule: &Rule, spec: &ValidSpec, node: &Node, context: &Context) -> Self {
        let has_passed = rule.has_marked(node, MarkerKind::Passed);
        if let Some(record) = handover::hold(rule, node, context) {
            Self::Held {
                has_served: record.began == Began::InService || (record.began == Began::Joining && has_passed),
            }
        } else if context.rules.is_unclaimed(&spec.taint, node) {
            Self::Unclaimed
        } else if rule.has_marked(node, MarkerKind::Completed) {
            Self::Completed
        } else {
            match joining_for(rule, node, context) {
                Some(_) if !has_passed => Self::Joining,
                left => Self::Serving { is_young: left.is_some() },
            }
        }
    }
}

/// How much of `joinWindow` the node has left, or `None` if it is past that.
pub fn joining_for(rule: &Rule, node: &Node, context: &Context) -> Option<Duration> {
    let rejoined = reboot::joining_boot(rule, node, context);
    let joined = rejoined.as_ref().map_or(node.created, |boot| boot.seen.max(node.created));
    let left = rule.valid()?.join_window.saturating_sub(context.now.wall.since(joined));
    // However short the window is, the write that stores a recent reboot finds the node joining.
    let least =
        if rejoined.is_some() && rule.has_unrecorded_reboot(node) { Duration::from_secs(1) } else { Duration::ZERO };
    Some(left.max(least)).filter(|left| !left.is_zero())
}

/// Whether the node is joining under any live rule.
pub fn is_joining(node: &Node, context: &Context) -> bool {
    let mut selecting = context.rules.iter().filter(|rule| rule.live().is_some() && rule.selects(node));
    selecting.any(|rule| joining_for(rule, node, context).is_some())
}
