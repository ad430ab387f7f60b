//! `timeoutAction: Replace`: which Node may be deleted. That destroys a machine, so every doubt is a reason not to.

use std::time::Duration;

use super::{
    Context,
    blame::{self, Excuse},
    sharing::RuleDecision,
};
use crate::{
    api::TimeoutAction,
    policy::{
        node::{Began, Disposal, MarkerKind, Node},
        rule::{Rule, ValidSpec},
    },
};

/// A node that was left without the taint for longer than this after it was made counts as having been in service.
const LONGEST_OPEN: Duration = Duration::from_secs(60);

/// Why a node is not replaced.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Reprieve {
    Excused(Excuse),
    NotKarpenters,
    DoNotDisrupt,
    AlreadyDeleted,
    HasServed,
}

impl Reprieve {
    pub fn describe(self) -> &'static str {
        match self {
            Self::Excused(excuse) => excuse.describe(),
            Self::NotKarpenters => "it lacks the finalizer karpenter.sh/termination, so nothing would end its machine",
            Self::DoNotDisrupt => "it has the annotation karpenter.sh/do-not-disrupt",
            Self::AlreadyDeleted => "it is being deleted already",
            Self::HasServed => "it has been in service, or may have been",
        }
    }
}

/// This is `None` if all that is known of the node calls for its replacement. Its pods and the breaker have yet to be asked.
pub fn reprieve((rule, spec): (&Rule, &ValidSpec), node: &Node, context: &Context) -> Option<Reprieve> {
    let excuse = blame::excuse(rule, node, context);
    match node.disposal {
        _ if spec.on_timeout != TimeoutAction::Replace => Some(Reprieve::Excused(Excuse::RuleNotLive)),
        Disposal::UnderWay => Some(Reprieve::AlreadyDeleted),
        Disposal::Unmanaged => Some(Reprieve::NotKarpenters),
        Disposal::Protected => Some(Reprieve::DoNotDisrupt),
        Disposal::Terminates if !is_held_from_the_start((rule, spec), node) => Some(Reprieve::HasServed),
        Disposal::Terminates => excuse.map(Reprieve::Excused),
    }
}

/// Whether the rule has held the node without a break since it joined.
pub fn is_held_from_the_start((rule, spec): (&Rule, &ValidSpec), node: &Node) -> bool {
    let Some(record) = rule.hold_on(node) else { return false };
    if rule.markers_on(node).next().is_some() {
        return false;
    }
    let began_after = node.held_since(record).since(node.created);
    match record.began {
        Began::Joining => began_after <= LONGEST_OPEN,
        // The node has most likely registered with the taint, however long the controller took to find that.
        Began::Adopted => began_after <= first_minutes(spec),
        Began::InService => false,
    }
}

fn first_minutes(spec: &ValidSpec) -> Duration {
    spec.join_window.max(LONGEST_OPEN)
}

/// Whether the node needs the marker that says that it has been open to pods. A later hold could otherwise look like its first.
pub(super) fn shows_service(rule: &Rule, decided: &RuleDecision, node: &Node, context: &Context) -> bool {
    let Some(spec) = rule.valid().filter(|spec| spec.on_timeout == TimeoutAction::Replace && !rule.terminating) else {
        return false;
    };
    let is_young = context.now.wall.since(node.created) <= first_minutes(spec);
    let is_open = match decided.record {
        Some(_) if decided.will_hold() => !node.has_taint(&spec.taint),
        _ => is_young && decided.release().is_some(),
    };
    is_open && rule.markers_on(node).all(|marker| marker.kind != MarkerKind::Served)
}
