//! What a requirement can tell people. Status and the plugin read this, and no decision about a node does.

use super::{Absence, Blueprint, Found, Interest, Setting, sources::SourceId};
use crate::{
    api::ConditionStatus,
    policy::{node::Node, text::Text},
};

pub trait Explain {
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

    /// Gives a copy of the node what it will have once it meets the requirement, as far as the scheduler would notice.
    fn imagine_met(&self, _node: &mut Node) {}

    /// A source that is not needed, but that lets [`Self::obstacles`] say more. Only the plugin reads it.
    fn helpful_source(&self) -> Option<SourceId> {
        None
    }

    /// Something that the rule's message should say, though it is no trouble.
    fn note(&self, _setting: &Setting) -> Option<String> {
        None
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

    /// More about a finding, or a command that shows more.
    fn details(&self, _node: &Node, _setting: &Setting) -> Option<String> {
        None
    }

    /// The obstacles if any are known, and else the details.
    fn more_about(&self, node: &Node, setting: &Setting) -> Option<String> {
        // On a dead node every pod is missing or not Ready, and that says nothing about its agent.
        if node.is_dead() {
            return None;
        }
        Some(self.obstacles(node, setting).join(" "))
            .filter(|text| !text.is_empty())
            .or_else(|| self.details(node, setting))
    }

    /// What the requirement asks for, if no node in the fleet has it.
    fn absence(&self, _fleet: &[&Node], _setting: &Setting) -> Option<Absence> {
        None
    }
}
