//! `holdTimeout`: how much of it a hold has used.
//!
//! It starts anew when the node reboots, and with each new round of a check. It stands still while another rule's taint
//! keeps a required DaemonSet off the node, because that agent has then had no chance to start. A check that fails ends
//! it at once.

use std::time::Duration;

use super::{Context, checks, handover, reboot};
use crate::policy::{
    node::{Node, Record, Taint, boot::Rejoined, record::Stopwatch},
    rule::{Rule, ValidSpec},
    time::Moment,
};

/// How long until the rule's hold on the node times out. It is zero once it has, and `None` if it is not running out.
pub fn time_left(rule: &Rule, node: &Node, context: &Context) -> Option<Duration> {
    if checks::failure(rule, node, context).is_some() && handover::hold(rule, node, context).is_some() {
        return Some(Duration::ZERO);
    }
    let timeout = rule.valid()?.hold_timeout?;
    let Stopwatch { from, paused_at } = stopwatch(rule, handover::hold(rule, node, context)?, node, context)?;
    let left = timeout.saturating_sub(paused_at.unwrap_or(context.now.wall).since(from));
    (paused_at.is_none() || left.is_zero()).then_some(left)
}

pub fn has_timed_out(rule: &Rule, node: &Node, context: &Context) -> bool {
    time_left(rule, node, context) == Some(Duration::ZERO)
}

/// The same, but also true of a hold whose checks cannot be seen. A label or a condition stays through a change of leader.
pub(super) fn may_have_timed_out(rule: &Rule, node: &Node, context: &Context) -> bool {
    let is_unknown = rule.valid().is_some_and(|spec| !spec.checks.is_empty() && !context.knows_sources(spec));
    has_timed_out(rule, node, context) || (is_unknown && rule.record_on(node).is_some())
}

/// Whether another rule's taint keeps a required DaemonSet off the node.
pub fn stands_still(spec: &ValidSpec, node: &Node, context: &Context) -> bool {
    kept_away_since(spec, node, None, context).is_some()
}

/// Whether the hold has timed out and goes on, which calls for one Warning. `was_told` says whether it has had that.
pub fn is_overdue(rule: &Rule, node: &Node, was_told: bool, context: &Context) -> bool {
    // A source that is being loaded may be about to show that the time has been standing still.
    rule.live().is_some_and(|spec| {
        !spec.releases_on_timeout() && has_timed_out(rule, node, context) && (was_told || context.is_current(spec))
    })
}

/// The record to write in place of this one, if its time has just been stopped or has begun to run again.
pub(super) fn paused_or_resumed(rule: &Rule, record: &Record, node: &Node, context: &Context) -> Option<Record> {
    let was_paused = record.timeout.as_ref().is_some_and(|stored| stored.paused_at.is_some());
    let stopwatch = stopwatch(rule, record, node, context).filter(|now| now.paused_at.is_some() != was_paused)?;
    Some(Record { timeout: Some(Box::new(stopwatch)), ..record.clone() })
}

/// The stopwatch as it should be now. This is `None` for a rule without `holdTimeout`.
fn stopwatch(rule: &Rule, record: &Record, node: &Node, context: &Context) -> Option<Stopwatch> {
    let spec = rule.valid().filter(|spec| spec.hold_timeout.is_some())?;
    let stored =
        record.timeout.as_deref().copied().unwrap_or(Stopwatch { from: node.held_since(record), paused_at: None });
    let reboot = reboot::present_boot(rule, node, context).filter(|boot| boot.rejoined != Rejoined::No);
    let rounds = checks::Case::all(rule, node, context).filter_map(|case| case.current()?.result.since);
    let from = rounds.chain(reboot.map(|boot| boot.seen)).fold(stored.from, Moment::max);
    Some(match (stored.paused_at, kept_away_since(spec, node, stored.paused_at, context)) {
        (None, since) => Stopwatch { from, paused_at: since.map(|since| since.max(from)) },
        (Some(paused_at), Some(_)) => Stopwatch { from, paused_at: Some(paused_at) },
        (Some(paused_at), None) => {
            Stopwatch { from: from.plus(context.now.wall.since(paused_at.max(from))), paused_at: None }
        }
    })
}

/// Since when another rule's taint has kept a required DaemonSet off the node. That goes by the other rule's hold, and
/// not by when it was noticed, because the controller may have been down meanwhile.
fn kept_away_since(spec: &ValidSpec, node: &Node, paused_at: Option<Moment>, context: &Context) -> Option<Moment> {
    let is_anothers = |taint: &&Taint| !taint.is(&spec.taint) && context.rules.taint_keys().contains(&taint.key);
    let mut others = node.taints.iter().filter(is_anothers).peekable();
    others.peek()?;
    if !context.knows_sources(spec) && paused_at.is_some() {
        return paused_at;
    }
    let since = |taint: &Taint| {
        let records = node.records.iter().filter_map(|(_, record)| record.as_ref().filter(|r| taint.is(&r.taint)));
        records.map(|record| node.held_since(record)).min().unwrap_or(node.created)
    };
    others.filter(|taint| context.awaited(spec, node).any(|awaited| awaited.waits_behind(taint, node))).map(since).min()
}
