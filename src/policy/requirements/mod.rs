//! Requirements: the things that a rule asks of a node.
//!
//! Each kind is one file that implements [`Requirement`], and is named once in [`from_spec`]. A kind that reads
//! something other than the Node also has a source, which [`sources`] lists and `cluster::sources` follows.

mod agent;
mod blueprint;
pub mod check;
mod condition;
pub mod csi_driver;
mod daemon_set;
mod daemon_set_selector;
pub mod device;
mod finding;
pub mod known_daemon_set;
mod label;
mod pod_selector;
pub mod pod_status;
pub mod pods;
mod resource;
pub mod sources;
mod trouble;
mod unknown_field;

use std::{collections::BTreeSet, fmt::Debug, sync::Arc, time::Duration};

pub use agent::Agent;
pub use blueprint::{Blueprint, Interest};
pub use finding::{Basis, Finding, Found, Presence, Report, Verdict};
use sources::{SourceId, Sources};
pub use trouble::{Topic, Trouble};

use crate::{
    api::{ConditionStatus, RuleSpec},
    policy::{
        node::{Node, Taint},
        text::{Text, nearest},
        time::Now,
    },
};

/// Every requirement of a spec, in the order in which status and the plugin show them.
pub fn from_spec(spec: &RuleSpec, unknown_fields: &[String]) -> Vec<Arc<dyn Requirement>> {
    condition::from_spec(spec)
        .chain(daemon_set::from_spec(spec))
        .chain(daemon_set_selector::from_spec(spec))
        .chain(pod_selector::from_spec(spec))
        .chain(resource::from_spec(spec))
        .chain(device::from_spec(spec))
        .chain(csi_driver::from_spec(spec))
        .chain(label::from_spec(spec))
        .chain(unknown_field::from_paths(unknown_fields))
        .chain(check::from_spec(spec).map(|check| -> Arc<dyn Requirement> { check }))
        .collect()
}

pub trait Requirement: Debug + Send + Sync {
    /// What status, events and metrics call the requirement.
    fn name(&self) -> &Text;

    fn examine(&self, node: &Node, setting: &Setting) -> Finding;

    /// What someone on call should do about a node on which this was found in place of what is required.
    fn how_to_meet(&self, found: Found) -> Option<String>;

    /// The `requiredStatus` that the rule's status shows for this requirement.
    fn required_status(&self) -> ConditionStatus {
        ConditionStatus::True
    }

    /// The `defaultStatus` that the rule's status shows for this requirement.
    fn default_status(&self) -> ConditionStatus {
        ConditionStatus::Unknown
    }

    /// What must be watched, besides Nodes, to examine this requirement.
    fn source(&self) -> Option<SourceId> {
        None
    }

    /// A source that is not needed, but that lets [`Self::obstacles`] say more. Only the plugin reads it.
    fn helpful_source(&self) -> Option<SourceId> {
        None
    }

    /// Something that the rule's message should say, though it is no trouble.
    fn note(&self, _setting: &Setting) -> Option<String> {
        None
    }

    /// Why no node can meet the requirement as things are. This makes the rule `Ready=False`.
    fn trouble(&self, _setting: &Setting) -> Option<Trouble> {
        None
    }

    /// Whether a reporter writes this on the Node under the requirement's name, with a date and a message. Everything
    /// else comes from the kubelet, or is corrected by it after a boot.
    fn has_reporter(&self) -> bool {
        false
    }

    /// Whether what met the requirement before a reboot could seem to meet it afterwards, so that `rejoinOn` must void it.
    fn can_outlive_a_boot(&self) -> bool {
        true
    }

    /// Every agent that the requirement waits for on some node.
    fn agents<'a>(&self, _setting: &Setting<'a>) -> Vec<&'a dyn Agent> {
        Vec::new()
    }

    /// The agents whose pods must run on this node before it can meet the requirement.
    fn awaited<'a>(&self, _node: &Node, _setting: &Setting<'a>) -> Vec<&'a dyn Agent> {
        Vec::new()
    }

    /// Whether the requirement is met by the work of some agent that the rule does not name, such as a device plugin.
    fn has_unnamed_agent(&self) -> bool {
        true
    }

    fn interest_in(&self, _blueprint: &Blueprint, _setting: &Setting) -> Interest {
        Interest::Ignores
    }

    /// The namespace and the name of the pod that is on the node and has yet to meet the requirement.
    fn late_pod(&self, _node: &Node, _setting: &Setting) -> Option<(Text, Text)> {
        None
    }

    /// What keeps the node from getting what it lacks, in sentences that would suit any node like it.
    fn obstacles(&self, _node: &Node, _setting: &Setting) -> Vec<String> {
        Vec::new()
    }

    /// The reports that a finding rests on, by which a reboot tells old from new. By default there is one, with no date.
    fn reports(&self, _node: &Node, _setting: &Setting) -> Vec<Report> {
        vec![Report::Undated(self.name().clone())]
    }

    /// More about a finding, or a command that shows more.
    fn details(&self, _node: &Node, _setting: &Setting) -> Option<String> {
        None
    }

    /// Commands for a node that does not meet the requirement, each after what it is for.
    fn commands(&self, _node: &Node, _setting: &Setting) -> Vec<(&'static str, String)> {
        Vec::new()
    }

    /// A sign, taken from the whole fleet, that the requirement is written wrongly.
    fn warning(&self, _fleet: &[&Node], _setting: &Setting) -> Option<String> {
        None
    }
}

/// A name that no node has is often misspelt, so the warning about it gives the nearest one that some node does have.
fn warn_unless_among<'a>(known: impl Iterator<Item = &'a Text>, verb: &str, wanted: &Text) -> Option<String> {
    let known: BTreeSet<_> = known.collect();
    let hint = nearest(known.iter().copied(), wanted).map(|nearest| format!(" The nearest that some do is {nearest}."));
    (!known.contains(wanted)).then(|| format!("No node {verb} {wanted}.{}", hint.unwrap_or_default()))
}

/// All that a requirement may read besides the node.
#[derive(Clone, Copy)]
pub struct Setting<'a> {
    /// The taint of the rule that the requirement belongs to.
    pub taint: &'a Taint,
    /// The keys of all rules' taints.
    pub rule_keys: &'a [Text],
    pub join_window: Duration,
    pub sources: &'a Sources,
    pub now: Now,
    /// How long nodes have been watched without a break.
    pub watched_for: Duration,
    /// This is worked out only for one node under a rule with checks.
    pub turn: Option<Turn<'a>>,
}

/// Where a node is on its way through a rule, for a requirement that has to wait its turn.
#[derive(Clone, Copy)]
pub struct Turn<'a> {
    pub rule_uid: &'a Text,
    /// Whether the node has yet to enter service in this boot.
    pub is_newcomer: bool,
    /// Whether the node meets each requirement that comes before this one.
    pub earlier_are_met: bool,
}
