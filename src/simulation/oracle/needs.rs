//! What a node shows for each kind of requirement.

use crate::simulation::model::{DAEMON_SET_CREATED, Need, Node, Reports, Rule, SECOND, Time};

pub fn is_good(need: Need, node: &Node, reports: &Reports) -> bool {
    let has_pod = || reports.pods[node.name].is_good;
    match need {
        Need::Condition => node.condition.is_good,
        Need::Pod | Need::PodOfAnyOwner => has_pod(),
        Need::Device | Need::HealthyDevice => node.has_device,
        Need::DraDevice => {
            matches!(&reports.slices[node.name], (owner, enough) if **owner == node.uid && enough.is_good)
        }
        Need::Label => node.is_labelled,
        Need::Driver => reports.csi_nodes[node.name] == (node.uid.as_str().into(), true),
        Need::PodWhereScheduled => !node.is_labelled || has_pod(),
        Need::PodBySelector | Need::PodInAnyNamespace => node.is_labelled && has_pod(),
    }
}

/// When the requirement last changed, if it bears a date. A condition's is in whole seconds.
pub fn date(need: Need, node: &Node, reports: &Reports) -> Option<Time> {
    match need {
        Need::Condition => Some(node.condition.since / SECOND * SECOND),
        Need::Pod | Need::PodOfAnyOwner => Some(reports.pods[node.name].since),
        _ => None,
    }
}

/// Whether the DaemonSet is at fault if the node does not meet the requirement.
pub fn is_excused(need: Need, rule: &Rule, node: &Node, now: Time) -> bool {
    let is_new = now < DAEMON_SET_CREATED + rule.join_window;
    match need {
        Need::Pod | Need::PodWhereScheduled => is_new,
        Need::PodBySelector | Need::PodInAnyNamespace => is_new || !node.is_labelled,
        _ => false,
    }
}
