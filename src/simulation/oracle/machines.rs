//! Reports that outlive a boot, or a machine.

use super::{
    Told, Write,
    reading::ROUNDING,
    shown::{Shown, WatchedReboot},
};
use crate::simulation::model::{MILLISECOND, Need, Node, Reboot, Reports, Rule, SECOND, Time};

const KUBELET_SETTLES: Time = 20 * SECOND - ROUNDING;
/// A reboot can pass for recent for as long as a watch lags, and then for 30 s.
const LONGEST_RECENT: Time = 80 * SECOND;

fn waits_for_pod(need: Need, node: &Node) -> bool {
    match need {
        Need::Pod | Need::PodOfAnyOwner => true,
        Need::PodWhereScheduled | Need::PodBySelector | Need::PodInAnyNamespace => node.is_labelled,
        _ => false,
    }
}

/// The last reboot, if it is of any concern to the rule.
fn reboot<'a>(rule: &Rule, node: &'a Node) -> Option<&'a Reboot> {
    node.last_reboot.as_ref().filter(|_| rule.rejoins && node.boots.contains_key(&rule.uid))
}

pub fn has_unstored_reboot(rule: &Rule, node: &Node) -> bool {
    reboot(rule, node).is_some() && node.boots[&rule.uid].boot != node.boot
}

/// Whether the node passes only on what was reported before its boot, or by the machine before it. A reboot that was not
/// `watched` counts only as far as the node itself shows when it was.
pub fn rests_on_old_report(
    need: Need,
    rule: &Rule,
    write: &Write,
    told: Option<&Told>,
    watched: Option<WatchedReboot>,
) -> bool {
    let (node, now) = (write.before, write.evidence.planned_at);
    let has_news_since = |time: Time| {
        let heard = |told: &Told| {
            Some(told.reports.as_ref()?.written(need.source()?, node.name)).max(told.news_heard.get(node.name).copied())
        };
        (waits_for_pod(need, node) || need == Need::DraDevice)
            && told.and_then(heard).is_some_and(|heard| heard + MILLISECOND >= time)
    };
    let is_replaced =
        waits_for_pod(need, node) && now < node.created + KUBELET_SETTLES && !has_news_since(node.created);
    is_replaced
        || reboot(rule, node).filter(|reboot| reboot.known_to.contains(&rule.uid)).is_some_and(|reboot| match need {
            Need::Condition => {
                let was_seen_before = watched.is_some_and(|watched| watched.last_report == node.heartbeat);
                node.heartbeat < reboot.at && (was_seen_before || (reboot.came_after_a_pause && reboot.is_evident))
            }
            _ => {
                let is_dead_since =
                    node.is_dead && node.revived < reboot.at && node.ready_date < reboot.at.cast_signed();
                watched.is_some() && (now < reboot.at + KUBELET_SETTLES || is_dead_since) && !has_news_since(reboot.at)
            }
        })
}

/// Whether a controller may take the condition for one from before the boot.
fn condition_may_be_void(rule: &Rule, node: &Node) -> bool {
    let is_dated_before = node.heartbeat_date.max(node.transition_date) < node.ready_date;
    reboot(rule, node).is_some_and(|reboot| node.heartbeat < reboot.at + SECOND || is_dated_before)
}

/// Whether a reboot may fail a node that otherwise passes.
pub fn may_be_void(need: Need, rule: &Rule, node: &Node, now: Time) -> bool {
    let is_settling = || {
        let stored = &node.boots[&rule.uid];
        has_unstored_reboot(rule, node) || stored.is_settling || now < stored.seen + 21 * SECOND
    };
    match need {
        Need::Condition => condition_may_be_void(rule, node),
        _ => reboot(rule, node).is_some() && is_settling(),
    }
}

/// Whether the pod may be taken for that of an earlier machine with the node's name. That ends when the pod changes, or
/// when the node has been Ready for long enough.
pub fn pod_may_be_old(need: Need, node: &Node, reports: &Reports, shown: &Shown, now: Time) -> bool {
    waits_for_pod(need, node)
        && reports.pods[node.name].since < node.created
        && shown.longest_ready(node, now) < KUBELET_SETTLES + 2 * ROUNDING
}

/// Whether the node may count as joining because of a reboot.
pub fn may_be_joining_again(rule: &Rule, node: &Node, now: Time) -> bool {
    reboot(rule, node).is_some_and(|reboot| match has_unstored_reboot(rule, node) {
        // For a reboot that is found late, the last transition of Ready stands in.
        true => {
            now < reboot.at + LONGEST_RECENT
                || (now.cast_signed() - node.ready_date).unsigned_abs() <= rule.join_window + SECOND
        }
        false => now < node.boots[&rule.uid].seen + rule.join_window + SECOND,
    })
}

/// The time of the last reboot, if the controller has watched it, and otherwise zero.
pub fn restarts_timeout_at(rule: &Rule, node: &Node, watched: Option<WatchedReboot>) -> Time {
    let known = reboot(rule, node).filter(|reboot| watched.is_some() && reboot.known_to.contains(&rule.uid));
    known.map_or(0, |reboot| reboot.at)
}

/// Whether a report that is good may go on not counting: a condition that has not been written since the boot, or
/// anything else on a node that died before it had been Ready for long enough.
pub fn may_never_count(need: Need, rule: &Rule, node: &Node, has_old_pod: bool) -> bool {
    let is_settling = reboot(rule, node).is_some() && node.boots[&rule.uid].is_settling;
    match need {
        Need::Condition => condition_may_be_void(rule, node),
        _ => node.is_dead && (is_settling || has_old_pod),
    }
}
