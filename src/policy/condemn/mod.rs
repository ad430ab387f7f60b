//! Giving a machine up, which is what `timeoutAction: Condition` and `Replace` do. That cannot be undone, so it takes
//! proof, and if a fact is missing the answer is no.
//!
//! [`condemn`] asks for the node's own [`fault`], for fresh reads that agree with the watches, and for the [`breaker`]'s
//! consent. To delete a Node it also asks for [`NeverOpen`], and that no work is on it. Nodes are looked at in [`turns`],
//! and what has become of them is kept in the [`history`].

pub mod breaker;
pub mod fault;
pub mod history;
pub mod turns;

use std::fmt;

use breaker::Breaker;
use fault::{Excuse, FaultClock, OwnFault};
use serde_json::{Value, json};

use super::{
    digest::Digest,
    node::{Disposal, Node},
    plan::{Context, checks, never_open::NeverOpen, timeout_condition},
    requirements::sources::{SourceId, State},
    rule::Rule,
    text::Text,
    time::Moment,
};
use crate::api::{HistoryEntry, HistoryOutcome, Replacements, RuleStatus, TIMED_OUT_CONDITION, TimeoutAction};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Action {
    Delete(NeverOpen),
    SetCondition,
}

/// Why a node is not given up.
#[derive(Clone, Debug, PartialEq)]
pub enum Spared {
    Excused(Excuse),
    NotKarpenters,
    DoNotDisrupt,
    AlreadyDeleted,
    AlreadyHasCondition,
    MayHaveServed,
    /// This is the namespace and the name of a pod.
    HasWork(String),
    PausedUntil(Moment),
    HasChanged,
}

/// A node that the watches show to be at fault, and on which the rule's action can be taken.
pub struct Suspect<'a> {
    rule: &'a Rule,
    node: &'a Node,
    action: Action,
    fault: OwnFault,
}

/// What has just been read from the API server, because a watch can lag.
pub struct Fresh {
    pub node: Node,
    pub sources: Vec<(SourceId, State)>,
    /// The digest of the template of each of the rule's checks, by the check's key.
    pub templates: Vec<(Text, Digest)>,
    pub pods: FreshPods,
}

pub enum FreshPods {
    NotRead,
    NoWork,
    Work(String),
}

/// Only [`condemn`] can make one, and the requests that delete a Node or set the condition take nothing else.
pub struct Condemned {
    node: Node,
    rule: Text,
    action: Action,
    counted: Replacements,
    entry: HistoryEntry,
}

impl Action {
    /// What the rule would do to the node if that were at fault.
    pub fn of(rule: &Rule, node: &Node) -> Result<Self, Spared> {
        match (rule.valid().map(|spec| spec.on_timeout), node.disposal) {
            (None | Some(TimeoutAction::Warn | TimeoutAction::Release | TimeoutAction::Label), _) => {
                Err(Spared::Excused(Excuse::RuleNotLive))
            }
            (Some(TimeoutAction::Condition), _) if timeout_condition::is_true(node) => Err(Spared::AlreadyHasCondition),
            (_, Disposal::UnderWay) => Err(Spared::AlreadyDeleted),
            (Some(TimeoutAction::Condition), _) => Ok(Self::SetCondition),
            (Some(TimeoutAction::Replace), Disposal::Unmanaged) => Err(Spared::NotKarpenters),
            (Some(TimeoutAction::Replace), Disposal::Protected) => Err(Spared::DoNotDisrupt),
            (Some(TimeoutAction::Replace), Disposal::Terminates) => {
                NeverOpen::of(rule, node).map(Self::Delete).ok_or(Spared::MayHaveServed)
            }
        }
    }
}

impl<'a> Suspect<'a> {
    pub fn of(rule: &'a Rule, node: &'a Node, clocks: &[FaultClock], context: &Context) -> Result<Self, Spared> {
        let action = Action::of(rule, node)?;
        let fault = OwnFault::of(rule, node, clocks, context).map_err(Spared::Excused)?;
        Ok(Self { rule, node, action, fault })
    }

    /// Even a heartbeat that the watch has not brought yet could make a stale condition count again. And a template that
    /// has just been mended gives a failed node a new round.
    fn is_confirmed_by(&self, fresh: &Fresh, context: &Context) -> bool {
        let Self { rule, node, .. } = self;
        let agrees = |source: SourceId| {
            let read = fresh.sources.iter().find(|(read, _)| *read == source);
            context.sources.get(&source).zip(read).is_some_and(|(seen, (_, read))| seen.agrees_on(read, &node.name))
        };
        let has_same_template = checks::failure(rule, node, context).is_none_or(|(check, result)| {
            fresh.templates.iter().any(|(key, digest)| *key == check.key && Some(*digest) == result.template)
        });
        (&fresh.node.uid, fresh.node.version) == (&node.uid, node.version)
            && rule.valid().is_some_and(|spec| spec.sources().all(agrees))
            && has_same_template
    }
}

/// `nodes` are all the nodes.
pub fn condemn<'a>(
    suspect: Suspect,
    fresh: &Fresh,
    breaker: &Breaker,
    nodes: impl Iterator<Item = &'a Node> + Clone,
    context: &Context,
) -> Result<Condemned, Spared> {
    let Suspect { rule, node, action, .. } = suspect;
    let outcome = match (action, &fresh.pods) {
        (Action::Delete(_), FreshPods::Work(pod)) => return Err(Spared::HasWork(pod.clone())),
        (Action::Delete(_), FreshPods::NotRead) => return Err(Spared::HasChanged),
        (Action::Delete(_), FreshPods::NoWork) => HistoryOutcome::Replaced,
        (Action::SetCondition, _) => HistoryOutcome::ConditionSet,
    };
    if !suspect.is_confirmed_by(fresh, context) {
        return Err(Spared::HasChanged);
    }
    if let Some(until) = breaker.paused_until(node, context.now.wall) {
        return Err(Spared::PausedUntil(until));
    }
    Ok(Condemned {
        node: node.clone(),
        rule: rule.name.clone(),
        action,
        counted: breaker.with(node, rule, nodes, context),
        entry: history::entry(node, outcome, &suspect.fault.describe(rule, node, context), context.now.wall),
    })
}

impl Condemned {
    /// The node as it was judged. A request must be conditional on its version.
    pub fn node(&self) -> &Node {
        &self.node
    }

    pub fn action(&self) -> Action {
        self.action
    }

    pub fn entry(&self) -> &HistoryEntry {
        &self.entry
    }

    /// Enters the node in the breaker's count and in the history. That must be stored before the action is taken.
    pub fn enter_in(&self, status: &mut RuleStatus) {
        let earlier = status.replacements.replace(self.counted.clone()).map(|earlier| earlier.all);
        // An earlier try at this node may have left an entry, if its request got no answer.
        if let Some(earlier) = earlier.filter(|earlier| earlier.last_node_uid == self.counted.all.last_node_uid) {
            history::remove(&mut status.history, &HistoryEntry { time: earlier.last_time, ..self.entry.clone() });
        }
        history::add(&mut status.history, self.entry.clone());
    }

    /// The strategic merge patch of the node's status that sets the condition, and leaves the others alone.
    pub fn condition_patch(&self) -> Value {
        let Self { node, rule, entry, .. } = self;
        let condition = json!({
            "type": TIMED_OUT_CONDITION,
            "status": "True",
            "reason": "HoldTimedOut",
            "message": format!("The node has timed out under rule '{rule}'. Run: kubectl readiness explain {}", node.name),
            "lastHeartbeatTime": entry.time,
            "lastTransitionTime": entry.time,
        });
        json!({"metadata": {"resourceVersion": node.version.to_string()}, "status": {"conditions": [condition]}})
    }
}

/// The words follow "because".
impl fmt::Display for Spared {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Excused(excuse) => f.write_str(excuse.describe()),
            Self::NotKarpenters => {
                f.write_str("it lacks the finalizer karpenter.sh/termination, so nothing would end its machine")
            }
            Self::DoNotDisrupt => f.write_str("it has the annotation karpenter.sh/do-not-disrupt"),
            Self::AlreadyDeleted => f.write_str("it is being deleted already"),
            Self::AlreadyHasCondition => f.write_str("it has the condition already"),
            Self::MayHaveServed => f.write_str("it has been in service, or may have been"),
            Self::HasWork(pod) => write!(f, "the pod {pod} is on it"),
            Self::PausedUntil(until) => {
                write!(f, "replacements are paused until {}, or until a new node passes", until.timestamp())
            }
            Self::HasChanged => f.write_str("something has changed since it was judged"),
        }
    }
}
