//! Requirements: the things that a rule asks of a node.
//!
//! Each kind is one file that implements [`Requirement`] and [`Explain`], and is named once in [`from_spec`]. A kind that
//! reads something other than the Node also has a source, which [`sources`] lists and `cluster::sources` follows.

mod absence;
mod agent;
mod blueprint;
pub mod check_facts;
pub mod check_pod;
mod condition;
pub mod csi_driver;
mod daemon_set;
mod daemon_set_selector;
pub mod device;
mod explain;
mod finding;
pub mod known_daemon_set;
mod label;
pub mod pod_outcome;
mod pod_selector;
pub mod pod_status;
pub mod pods;
mod resource;
pub mod sources;
mod trouble;
mod unknown_field;

use std::{fmt::Debug, sync::Arc, time::Duration};

pub use absence::Absence;
pub use agent::Agent;
pub use blueprint::{Blueprint, Interest};
pub use explain::Explain;
pub use finding::{Basis, Finding, Found, Presence, Report, Verdict};
use sources::{SourceId, Sources};
pub use trouble::{Topic, Trouble};

use crate::{
    api::{List, RuleSpec},
    policy::{
        node::{Node, Taint, success::Success},
        text::Text,
        time::Now,
    },
};

/// Every requirement of a spec, in the order in which status and the plugin show them.
pub fn from_spec(spec: &RuleSpec, unknown_fields: &[String]) -> Vec<Arc<dyn Requirement>> {
    let mut all = Vec::new();
    for list in spec.lists() {
        match list {
            List::Conditions(entries) => all.extend(entries.iter().map(|entry| condition::compile(entry, spec))),
            List::DaemonSets(entries) => all.extend(entries.iter().map(daemon_set::compile)),
            List::DaemonSetSelectors(entries) => all.extend(entries.iter().map(daemon_set_selector::compile)),
            List::Pods(entries) => all.extend(entries.iter().map(pod_selector::compile)),
            List::Resources(entries) => all.extend(entries.iter().map(resource::compile)),
            List::Devices(entries) => all.extend(entries.iter().map(device::compile)),
            List::CsiDrivers(entries) => all.extend(entries.iter().map(csi_driver::compile)),
            List::Labels(entries) => all.extend(entries.iter().map(label::compile)),
            // A check is no requirement: it is run, and its result is stored. `ValidSpec` has them in a list of their own.
            List::Checks(_) => {}
        }
    }
    all.extend(unknown_field::from_paths(unknown_fields));
    all
}

/// How a requirement is judged. Taints and timeout actions depend on these answers, and on none of [`Explain`].
pub trait Requirement: Explain + Debug + Send + Sync {
    /// What status, events and metrics call the requirement.
    fn name(&self) -> &Text;

    fn examine(&self, node: &Node, setting: &Setting) -> Finding;

    /// What must be watched, besides Nodes, to examine this requirement.
    fn source(&self) -> Option<SourceId> {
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

    /// Every agent that the requirement waits for on some node.
    fn agents<'a>(&self, _setting: &Setting<'a>) -> Vec<&'a dyn Agent> {
        Vec::new()
    }

    /// The agents whose pods must run on this node before it can meet the requirement.
    fn awaited<'a>(&self, _node: &Node, _setting: &Setting<'a>) -> Vec<&'a dyn Agent> {
        Vec::new()
    }

    /// The key under which the Node stores that a pod has succeeded there, if that is what the requirement asks for.
    fn success_key(&self) -> Option<&Text> {
        None
    }

    /// The latest such success, whether a pod shows it or the Node has it stored.
    fn latest_success(&self, _node: &Node, _setting: &Setting) -> Option<Success> {
        None
    }

    /// The reports that a finding rests on, by which a reboot tells old from new. By default there is one, with no date.
    fn reports(&self, _node: &Node, _setting: &Setting) -> Vec<Report> {
        vec![Report::Undated(self.name().clone())]
    }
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
}
