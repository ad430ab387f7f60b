//! What goes into the fleet, and what comes out of it.

use std::{
    collections::BTreeSet,
    sync::Arc,
    time::{Duration, Instant},
};

use super::Refusal;
use crate::policy::{
    node::Node,
    plan::change::TaintChange,
    requirements::{
        Topic, Trouble,
        check_facts::CheckReport,
        sources::{SourceId, SourceUpdate, State},
    },
    rule::RuleSet,
    text::Text,
    waits::Decisive,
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
    /// The answer to [`Effect::Probe`].
    Probed {
        began: Instant,
    },
    /// A read of the rules, or a probe, has failed. It is tried again without being asked for.
    RuleReadFailed {
        /// Whether the read was answered at all.
        was_refused: bool,
    },
    /// A write to something other than a Node, such as the Lease, has been seen to land.
    WriteLanded,
    /// Such a write has failed in a way that anyone's would.
    WriteFailed,
    SourceChanged(SourceUpdate),
    /// The controller has found out whether the rule has trouble on this topic.
    Inquired {
        rule_uid: Text,
        topic: Topic,
        trouble: Option<Trouble>,
    },
    /// The controller for checks has read the rule's templates, and looked at its pods that do not start.
    ChecksReported {
        rule_uid: Text,
        report: CheckReport,
    },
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
    /// When the read began. The rules reflect every edit that had finished by then.
    pub as_of: Instant,
    /// When the last read began that took in the statuses too.
    pub statuses_as_of: Instant,
}

#[derive(Debug)]
pub enum Effect {
    /// Make the changes in one write, on condition that the node is still at this version. The removal of the timeout
    /// condition always comes alone.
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
    /// Ask the API server something cheap, only to see whether it answers.
    Probe,
    /// Read the rules with their statuses, unless that has been done since this instant.
    ReadStatuses {
        after: Instant,
    },
    /// Follow these sources, and no others.
    FollowSources(BTreeSet<SourceId>),
    /// Look at the status and the finalizer of the rule with this name.
    ReconcileRule(Text),
    /// Look at the NodeReadinessEvaluations of the nodes with these names, some of which may have gone.
    ReconcileNodes(BTreeSet<Text>),
    ReconcileAllNodes,
    /// Another writer keeps undoing this change. Find out which, and give a Warning.
    TellOfContest {
        node: Box<Node>,
        change: TaintChange,
    },
    Tell(Notice),
}

/// Something that people should hear of, through an event, the log or a metric. Nodes are given by name.
#[derive(Debug)]
pub enum Notice {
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
        /// Which requirements were seen to end the holds that these changes end.
        decisive: Decisive,
    },
    /// A hold has timed out, and goes on.
    TimedOut {
        node: Text,
        rule_uid: Text,
    },
    /// A write has met a newer version of the node.
    Conflict(TaintChange),
    /// A change has failed, and this is the node's `tries`th failure in a row.
    Failed {
        node: Text,
        change: TaintChange,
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
