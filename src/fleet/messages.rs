//! What goes into the fleet, and what comes out of it.

use std::{
    collections::BTreeSet,
    sync::Arc,
    time::{Duration, Instant},
};

use crate::policy::{
    node::Node,
    plan::change::{RuleChange, TaintChange, UNDONE},
    requirements::sources::{SourceId, SourceUpdate, State},
    rule::RuleSet,
    takeover::UpstreamHolds,
    text::Text,
};

#[derive(Debug)]
pub enum Input {
    ListBegan,
    NodeListed(Node),
    ListEnded,
    /// A watch of nodes is open, so every change is seen from now on.
    WatchOpened,
    /// Changes of nodes may go unseen until the next `WatchOpened`.
    WatchBroke,
    NodeSeen(Node),
    NodeGone(Node),
    /// A page of the list that [`Effect::CatchUp`] asked for.
    CatchUpListed(Vec<Node>),
    CatchUpEnded,
    RulesRead(RulesRead),
    /// A read of the rules has failed. It is tried again without being asked for.
    RuleReadFailed {
        /// Whether the read was answered at all.
        was_refused: bool,
    },
    /// A write to something other than a Node, such as the Lease, has been seen to land.
    WriteLanded,
    /// Such a write has failed in a way that anyone's would.
    WriteFailed,
    SourceChanged(SourceUpdate),
    /// The answer to [`Effect::ReadSources`].
    SourcesRead {
        name: Text,
        states: Vec<(SourceId, State)>,
    },
    /// The answer to [`Effect::PatchNode`].
    Patched {
        name: Text,
        result: Result<Node, Refusal>,
    },
    /// The answer to [`Effect::GetNode`], which is `None` if there is no such node.
    Fetched {
        name: Text,
        result: Result<Option<Node>, Refusal>,
    },
    /// The answer to [`Effect::CheckNode`], which is `None` if the node is gone or cannot be read.
    Checked {
        name: Text,
        node: Option<Node>,
    },
    /// This replica may write, and no other has written since `alone_since`.
    Elected {
        alone_since: Instant,
    },
    Deposed,
    /// The process is shutting down.
    Stopping,
    TimePassed,
}

#[derive(Debug)]
pub struct RulesRead {
    /// This is the same allocation for as long as no rule changes.
    pub rules: Arc<RuleSet>,
    pub upstream_holds: Arc<UpstreamHolds>,
    /// When the read began. The rules reflect every edit that had finished by then.
    pub as_of: Instant,
    /// When the last read began that took in the statuses too.
    pub statuses_as_of: Instant,
}

#[derive(Debug)]
pub enum Effect {
    /// Make the changes in one write, on condition that the node is still at this version.
    PatchNode {
        node: Box<Node>,
        changes: Vec<TaintChange>,
    },
    /// Read what these sources say of one node, as the first step of its write.
    ReadSources {
        name: Text,
        sources: BTreeSet<SourceId>,
    },
    /// Read the node, as a step of its write.
    GetNode(Text),
    /// Read the node, to see whether a write that got no answer has landed.
    CheckNode(Text),
    /// Drop the patches and gets that are on their way. Their answers are no longer wanted.
    AbandonRequests,
    /// List all nodes while the watch goes on, in place of any such list that is under way.
    CatchUp,
    AbandonCatchUp,
    /// End the watch, list all nodes again, and watch from there.
    WatchAfresh,
    /// Read the rules, unless a read that began after this instant is under way.
    ReadRules {
        after: Instant,
    },
    /// Read the rules with their statuses, unless that has been done since this instant.
    ReadStatuses {
        after: Instant,
    },
    /// Follow these sources, and no others.
    FollowSources(BTreeSet<SourceId>),
    /// Look at the status and the finalizer of the rule with this name.
    ReconcileRule(Text),
    /// Another writer keeps undoing this change. Find out which, and give a Warning.
    TellOfContest {
        node: Box<Node>,
        change: TaintChange,
    },
    Report(Report),
}

/// Something that people should hear of, through an event, the log or a metric. Nodes are given by name.
#[derive(Debug)]
pub enum Report {
    /// This many nodes have entered the queue.
    Queued(u64),
    /// A node has left the queue after this long in it.
    Dequeued(Duration),
    Evaluated {
        node: Text,
        result: Evaluation,
        took: Duration,
    },
    /// The changes have landed. `before` and `rules` are what they were planned from.
    Written {
        before: Box<Node>,
        changes: Vec<TaintChange>,
        rules: Arc<RuleSet>,
        /// For each hold that has ended as met, the rule's UID and the requirement that came last.
        came_last: Vec<(Text, Text)>,
    },
    /// A hold has timed out, and goes on.
    TimedOut {
        node: Text,
        rule_uid: Text,
    },
    /// A write has met a newer version of the node.
    Conflict(RuleChange),
    /// A rule's change has failed, and this is the node's `tries`th failure in a row.
    Failed {
        node: Text,
        change: RuleChange,
        refusal: Refusal,
        tries: u32,
    },
}

/// How the evaluation of a node ended.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Evaluation {
    Succeeded,
    /// The write met a conflict or was throttled, and is tried again without a back-off.
    Requeued,
    Failed,
}

/// Why a request about a node did not succeed.
#[derive(Clone, Debug, Default)]
pub struct Refusal {
    /// The HTTP status code, if the API server answered.
    pub code: Option<u16>,
    /// The cause, in the API server's words if it answered.
    pub message: String,
    /// The cause with its remedy, for the log.
    pub with_advice: String,
    pub retry_after: Option<Duration>,
    /// Whether the write may have landed all the same, or may still land.
    pub leaves_doubt: bool,
    /// Whether a reporter's write would have failed too.
    pub stops_any_write: bool,
    /// Whether the write was refused for what it holds, so that a part of it might pass.
    pub is_about_content: bool,
    /// Whether the plan had counted on something that has turned out not to be so.
    pub needs_new_plan: bool,
}

impl Refusal {
    /// A refusal that is the fleet's own finding, and no answer of the API server.
    fn because(message: &str) -> Self {
        Self { message: message.to_owned(), with_advice: message.to_owned(), ..Self::default() }
    }

    /// Stands for a write that the API server accepted, and that the node it returned does not show.
    pub(super) fn undone() -> Self {
        Self::because(UNDONE)
    }

    /// Stands for a write that landed, and in which a webhook took something else from the node.
    pub(super) fn lost_more() -> Self {
        let message = "in this write the node lost another taint or annotation; check the mutating webhooks";
        Self { needs_new_plan: true, ..Self::because(message) }
    }

    /// Stands for a write that was not sent, because a fresh read did not bear out what the watch of a source had shown.
    pub(super) fn unconfirmed(source: &SourceId, read: &State) -> Self {
        match read {
            State::Unreadable(why) => Self::because(&format!("{source} cannot be read for this node: {why}")),
            _ => Self { needs_new_plan: true, ..Self::because(&format!("the watch of {source} lags behind")) },
        }
    }

    /// Stands for a write that could never be sent.
    pub(super) fn starved() -> Self {
        Self::because("another writer changes the node faster than it can be judged")
    }

    /// What the client makes of this status code. `None` stands for no answer.
    #[cfg(test)]
    pub fn with_code(code: Option<u16>) -> Self {
        let leaves_doubt = code.is_none_or(|code| code >= 500);
        Self {
            code,
            message: format!("refused with {code:?}"),
            leaves_doubt,
            stops_any_write: leaves_doubt || code == Some(429),
            is_about_content: code == Some(422),
            ..Self::default()
        }
    }

    pub(super) fn is_conflict(&self) -> bool {
        self.code == Some(409)
    }

    pub(super) fn is_throttling(&self) -> bool {
        self.code == Some(429)
    }

    /// Whether the node is planned again at once, and fails only if this goes on.
    pub(super) fn is_setback(&self) -> bool {
        self.is_conflict() || self.is_throttling() || self.needs_new_plan
    }

    /// Whether it takes a fresh read of the node to know where things stand.
    pub(super) fn calls_for_read(&self) -> bool {
        self.leaves_doubt || self.is_conflict() || self.code == Some(404)
    }
}
