//! What a node shows for each kind of requirement.

use crate::simulation::model::{DAEMON_SET_CREATED, Need, Node, Reports, Rule, SECOND, Signal, Time};

pub fn signal(rule: &Rule, node: &Node, reports: &Reports) -> Signal {
    // What bears no date can change and change back unseen in a gap, so its waits are held only to the node's age.
    let undated = |is_good| Signal { is_good, since: node.created };
    let has_pod = || reports.pods[node.name].is_good;
    match rule.needs {
        // Its date is in whole seconds, so a break within one can go unseen in a gap too.
        Need::Condition => Signal { since: node.condition.since / SECOND * SECOND, ..node.condition },
        Need::Pod => reports.pods[node.name],
        Need::Device => undated(node.has_device),
        Need::Label => undated(node.is_labelled),
        Need::Driver => undated(reports.csi_nodes[node.name] == (node.uid.as_str().into(), true)),
        Need::PodWhereScheduled => undated(!node.is_labelled || has_pod()),
        Need::PodBySelector => undated(node.is_labelled && has_pod()),
    }
}

/// Whether the node, if it is in service, goes untainted although it fails.
pub fn is_spared(rule: &Rule, node: &Node, now: Time) -> bool {
    let is_new = now < DAEMON_SET_CREATED + rule.join_window;
    match rule.needs {
        Need::Pod | Need::PodWhereScheduled => is_new,
        Need::PodBySelector => is_new || !node.is_labelled,
        Need::Condition | Need::Device | Need::Label | Need::Driver => false,
    }
}
