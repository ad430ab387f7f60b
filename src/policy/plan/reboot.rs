//! `rejoinOn: [Reboot]`: whether a node has rebooted, how recently, and which of its reports that voids.
//!
//! All of that is in the rule's [`Boot`]. Decisions read it as it is about to be stored, so one write does everything.

use std::{borrow::Cow, time::Duration};

use super::Context;
use crate::{
    api::ConditionStatus,
    policy::{
        node::{
            CLOCK_SKEW, KUBELET_SETTLES, Node,
            boot::{Boot, BootId, Rejoined, Sight, StoredReport},
        },
        requirements::{Finding, Found, Presence, Report, Requirement, Setting, Verdict},
        rule::{Rule, ValidSpec},
        time::Moment,
    },
};

pub const BEFORE_BOOT: Found = Found::present("reported before the boot", ConditionStatus::Unknown);
/// A reboot that was seen on the watch is recent for at least this long, which covers a change of leader.
const RECENT_IF_WATCHED: Duration = Duration::from_secs(30);

/// The node's present boot, if the rule has stored that or an earlier one.
pub fn present_boot<'a>(rule: &Rule, node: &'a Node, context: &Context) -> Option<Cow<'a, Boot>> {
    let (stored, spec) = (rule.boot_on(node)?, rule.valid()?);
    Some(match node.boot_id.as_ref().filter(|id| **id != stored.id) {
        Some(id) => Cow::Owned(after_reboot(id, stored, spec, node, &context.setting(spec))),
        None => Cow::Borrowed(stored),
    })
}

/// What a live rule must store on a node that it gates, unless that is there already.
pub fn boot_to_store(rule: &Rule, node: &Node, context: &Context) -> Option<Boot> {
    let spec = rule
        .live()
        .filter(|spec| spec.rejoins_on_reboot && spec.selector.matches(node) && !node.is_exempt_from(&rule.name))?;
    let setting = context.setting(spec);
    match present_boot(rule, node, context) {
        None => {
            let reports = snapshot(spec, node, &setting, |_| false);
            Some(Boot { id: node.boot_id.clone()?, seen: context.now.wall, rejoined: Rejoined::No, reports })
        }
        Some(Cow::Borrowed(stored)) => without_renewed_conditions(stored, node),
        Some(Cow::Owned(boot)) => match (context.verdict(rule, node).0, boot.rejoined) {
            // The reboot stays pending until it is known whether it holds the node.
            (Verdict::Undecided, _) | (Verdict::Unknowable, Rejoined::InService) => None,
            (Verdict::Met, Rejoined::InService) => Some(Boot { rejoined: Rejoined::No, ..boot }),
            _ => Some(boot),
        },
    }
}

/// A condition that has been written again counts for good, even if it should come to look as it did before the boot.
fn without_renewed_conditions(stored: &Boot, node: &Node) -> Option<Boot> {
    let renewed = |report: &StoredReport| {
        let stamp = Some(node.condition(&report.name).filter(|_| report.void)?.stamp());
        (stamp != report.stamp).then(|| StoredReport { name: report.name.clone(), stamp, void: false })
    };
    stored.reports.iter().find_map(renewed)?;
    let reports = stored.reports.iter().map(|report| renewed(report).unwrap_or_else(|| report.clone()));
    Some(Boot { reports: reports.collect(), ..stored.clone() })
}

fn after_reboot(id: &BootId, earlier: &Boot, spec: &ValidSpec, node: &Node, setting: &Setting) -> Boot {
    let (now, seen) = (setting.now.wall, node.boots.seen_reboot());
    let watched = seen.filter(|seen| seen.sight != Sight::AfterGap);
    // The only sign of when a boot was, for a controller that did not watch it, is when the node last turned Ready.
    let ready_at = node.ready_condition().map(|ready| ready.transition).filter(|at| at.since(now) <= CLOCK_SKEW);
    let age_by_ready = ready_at.filter(|at| at.0 / 1000 >= earlier.seen.0 / 1000).map(|at| now.since(at));
    let is_recent = match watched {
        Some(seen) => now.since(seen.at) < spec.join_window.max(RECENT_IF_WATCHED),
        None => age_by_ready.is_some_and(|age| age < spec.join_window),
    };
    let is_settling = watched.is_some() || (is_recent && age_by_ready.is_some_and(|age| age < KUBELET_SETTLES));
    let is_dated_before = |date: Moment| ready_at.is_some_and(|at| date < at);
    let is_unchanged =
        |report: &Report| earlier.reports.iter().any(|old| old.name == *report.name() && old.stamp == report.stamp());
    let is_void = |report: &Report| match report {
        Report::Undated(_) => is_settling,
        Report::Pod { date, .. } => {
            watched.is_some() || is_unchanged(report) || (is_settling && is_dated_before(*date))
        }
        Report::Condition { name, stamp, date } => match seen {
            Some(seen) if seen.conditions.contains(&(name.clone(), *stamp)) => true,
            // A change that was seen counts before any date, because a clock is often wrong just after a boot.
            Some(seen) if seen.sight == Sight::Next => false,
            _ => is_unchanged(report) || is_dated_before(*date),
        },
    };
    Boot {
        id: id.clone(),
        seen: seen.map_or(now, |seen| seen.at),
        rejoined: if is_recent { Rejoined::Joining } else { Rejoined::InService },
        reports: snapshot(spec, node, setting, is_void),
    }
}

fn snapshot(spec: &ValidSpec, node: &Node, setting: &Setting, is_void: impl Fn(&Report) -> bool) -> Vec<StoredReport> {
    let reports = spec.requirements.iter().flat_map(|requirement| match requirement.source() {
        // What comes in once the doubt is over would look new, though it may be from before the boot.
        Some(source) if setting.sources.is_in_doubt(&source) => vec![Report::Undated(requirement.name().clone())],
        _ => requirement.reports(node, setting),
    });
    reports
        .map(|report| StoredReport { name: report.name().clone(), stamp: report.stamp(), void: is_void(&report) })
        .collect()
}

/// The finding, unless it rests on a report from before the boot.
pub fn unless_void(
    finding: Finding,
    requirement: &dyn Requirement,
    boot: &Boot,
    node: &Node,
    setting: &Setting,
) -> Finding {
    let settles_in = boot.seen.plus(KUBELET_SETTLES).since(setting.now.wall);
    let is_settling = boot.rejoined == Rejoined::Joining && !settles_in.is_zero();
    let might_pass =
        finding.verdict >= Verdict::Undecided && matches!(finding.found.presence, Presence::Present | Presence::Absent);
    if !might_pass || !(is_settling || boot.reports.iter().any(|report| report.void)) {
        return finding;
    }
    let stored = |name: &str| boot.reports.iter().find(|old| *old.name == *name);
    let is_void_as_a_whole = stored(requirement.name()).is_some_and(|old| old.void && old.stamp.is_none());
    let reports = requirement.reports(node, setting);
    let void = Vec::from_iter(reports.iter().filter(|report| match stored(report.name()) {
        Some(old) if old.stamp == report.stamp() => old.void,
        // A change of labels has brought in a report that was not looked at when the boot was stored.
        None if !matches!(report, Report::Condition { .. }) => is_settling,
        _ => false,
    }));
    if void.iter().any(|report| matches!(report, Report::Condition { .. })) {
        Finding::new(BEFORE_BOOT, Verdict::Unmet)
    } else if (is_void_as_a_whole || !void.is_empty()) && !settles_in.is_zero() {
        Finding { expires_in: Some(settles_in), ..Finding::new(BEFORE_BOOT, Verdict::Unmet) }
    } else {
        finding
    }
}
