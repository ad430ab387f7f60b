//! Which of one rule's suspects is looked at next. A look takes a few requests, so they come one at a time.

use std::{
    collections::HashMap,
    time::{Duration, Instant},
};

use crate::policy::{
    node::{Id, Node},
    text::Text,
};

/// One node is looked at in this time, so that a whole pool that times out causes no storm of requests.
const BETWEEN_NODES: Duration = Duration::from_secs(1);
/// Pods are not watched for this, so a node that has work is looked at again after this long.
const LOOK_AGAIN: Duration = Duration::from_secs(15);

#[derive(Default)]
pub struct Turns {
    next_at: Option<Instant>,
    /// By the name of the node.
    looks: HashMap<Text, Look>,
}

struct Look {
    node_uid: Id,
    /// The node is not looked at again before this. With `None` it is among the first.
    again_at: Option<Instant>,
    was_warned: bool,
}

impl Turns {
    /// When there may be more to do. Otherwise the fleet has the rule reconciled once it has a new suspect.
    pub fn wake_at(&self, now: Instant) -> Option<Instant> {
        self.next_at.filter(|at| *at > now)
    }

    pub fn forget_gone<'a>(&mut self, find: impl Fn(&Text) -> Option<&'a Node>) {
        self.looks.retain(|name, look| find(name).is_some_and(|node| node.uid == look.node_uid));
    }

    /// The node that has waited longest goes first, so that those which are spared again and again starve no other.
    pub fn next<'a>(&mut self, suspects: impl Iterator<Item = &'a Node>, now: Instant) -> Option<&'a Node> {
        if self.wake_at(now).is_some() {
            return None;
        }
        let due_at = |node: &&Node| self.looks.get(&node.name).and_then(|look| look.again_at);
        let node = suspects.filter(|node| due_at(node) <= Some(now)).min_by_key(due_at)?;
        self.next_at = Some(now + BETWEEN_NODES);
        self.look_at(node).again_at = Some(now + LOOK_AGAIN);
        Some(node)
    }

    /// The node has changed while it was looked at. It goes behind the others that are due, and waits for nothing else.
    pub fn try_again(&mut self, node: &Node, now: Instant) {
        self.look_at(node).again_at = Some(now);
    }

    /// The node has changed after it was counted. It goes first, because the breaker does not count it twice in a row.
    pub fn try_again_first(&mut self, node: &Node) {
        self.look_at(node).again_at = None;
    }

    /// Whether to give the one Warning that says that this node is spared for its work.
    pub fn take_warning(&mut self, node: &Node) -> bool {
        !std::mem::replace(&mut self.look_at(node).was_warned, true)
    }

    fn look_at(&mut self, node: &Node) -> &mut Look {
        let first = || Look { node_uid: node.uid.clone(), again_at: None, was_warned: false };
        self.looks.entry(node.name.clone()).or_insert_with(first)
    }
}
