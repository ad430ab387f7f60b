//! `rejoinOn: [Reboot]`: whether a node has rebooted, how recently, and which of its reports that voids.
//!
//! All of that is in the rule's [`Boot`]. Decisions read it as it is about to be stored, so one write does everything.

use std::{borrow::Cow, time::Duration};

use super::{Context, Evidence};
use crate::{
    api::ConditionStatus,
    policy::{
        node::{
            CLOCK_SKEW, Id, KUBELET_SETTLES, Node,
            boot::{Boot, NamedBoot, Rejoined, Sight, StoredReport},
        },
        requirements::{Basis, Finding, Found, Presence, Report, Requirement, Setting, Verdict},
        rule::{Rule, ValidSpec},
        time::{Moment, sooner},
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

/// The node's present boot, if that has made it join again.
pub fn joining_boot<'a>(rule: &Rule, node: &'a Node, context: &Context) -> Option<Cow<'a, Boot>> {
    present_boot(rule, node, context).filter(|boot| boot.rejoined == Rejoined::Joining)
}

/// What a live rule must store on a node that it gates, unless that is there already. `ends_hold` says whether the node
/// is being released, so that a write is due anyway.
pub fn boot_to_store(rule: &Rule, node: &Node, ends_hold: bool, context: &Context) -> Option<Boot> {
    let spec = rule
        .live()
        .filter(|spec| spec.rejoins_on_reboot && spec.selector.matches(node) && !node.is_exempt_from(&rule.name))?;
    let (setting, knows_reports) = (context.setting(spec), context.knows_sources(spec));
    match present_boot(rule, node, context) {
        // The next reboot is judged against the stored reports, so the first boot waits until they are all known.
        None if !knows_reports => None,
        None => {
            let (id, reports) = (node.boot_id.clone()?, snapshot(spec, node, &setting, |_| false));
            Some(Boot { id, seen: context.now.wall, rejoined: Rejoined::No, settling: false, reports })
        }
        Some(Cow::Borrowed(stored)) if knows_reports && has_settled(stored, node, context.now.wall) => {
            brought_up_to_date(stored, spec, node, ends_hold, &setting)
        }
        Some(Cow::Borrowed(stored)) => without_renewed_conditions(stored, node),
        Some(Cow::Owned(_)) if !context.is_current(spec) => None,
        Some(Cow::Owned(boot)) => match (Evidence::of(rule, node, context).verdict, boot.rejoined) {
            // A node that is held already needs the time of its reboot stored, because `holdTimeout` runs from there.
            (Verdict::Undecided | Verdict::Unproven, _) if rule.hold_on(node).is_some() => Some(boot),
            // The reboot stays pending until it is known whether it holds the node.
            (Verdict::Undecided, _) | (Verdict::Unproven, Rejoined::InService) => None,
            (Verdict::Met, Rejoined::InService) => Some(Boot { rejoined: Rejoined::No, ..boot }),
            _ => Some(boot),
        },
    }
}

/// How long until the rule could have something new to store, because the node has settled.
pub fn settles_for_storing_in(rule: &Rule, node: &Node, now: Moment) -> Option<Duration> {
    settles_in(rule.boot_on(node).filter(|boot| boot.settling)?, node, now).filter(|left| !left.is_zero())
}

/// How long until the pods, resources, drivers and labels from before the boot count again. This is `None` while the
/// node is not Ready, because the kubelet corrects them only once it is.
fn settles_in(boot: &Boot, node: &Node, now: Moment) -> Option<Duration> {
    let since_boot = boot.seen.plus(KUBELET_SETTLES).since(now);
    if boot.settling { node.settles_in(now).map(|since_ready| since_ready.max(since_boot)) } else { Some(since_boot) }
}

fn has_settled(boot: &Boot, node: &Node, now: Moment) -> bool {
    let has_voided_nothing = boot.rejoined == Rejoined::No && !boot.reports.iter().any(|report| report.void);
    has_voided_nothing || settles_in(boot, node, now) == Some(Duration::ZERO)
}

/// The boot with the reports as they are now, if that is worth a write. Only a report that must be renewed can still be void.
fn brought_up_to_date(
    stored: &Boot,
    spec: &ValidSpec,
    node: &Node,
    ends_hold: bool,
    setting: &Setting,
) -> Option<Boot> {
    let stays_void = |report: &Report| {
        let is_void_one = |old: &StoredReport| old.void && old.name == *report.name() && old.stamp == report.stamp();
        report.must_be_renewed() && stored.reports.iter().any(is_void_one)
    };
    let reports = snapshot(spec, node, setting, stays_void);
    let is_new =
        |report: &StoredReport| report.stamp.is_some() && stored.reports.iter().all(|old| old.name != report.name);
    let is_due = stored.settling
        || reports.iter().any(is_new)
        || (ends_hold && reports != stored.reports)
        || without_renewed_conditions(stored, node).is_some();
    is_due.then(|| Boot { settling: false, reports, ..stored.clone() })
}

/// A condition that has been written again counts for good, even if it should come to look as it did before the boot.
fn without_renewed_conditions(stored: &Boot, node: &Node) -> Option<Boot> {
    let renewed = |report: &StoredReport| {
        if !report.void {
            return None;
        }
        let stamp = Some(node.condition(&report.name)?.stamp());
        (stamp != report.stamp).then(|| StoredReport { name: report.name.clone(), stamp, void: false })
    };
    stored.reports.iter().find_map(renewed)?;
    let reports = stored.reports.iter().map(|report| renewed(report).unwrap_or_else(|| report.clone()));
    Some(Boot { reports: reports.collect(), ..stored.clone() })
}

fn after_reboot(id: &Id, earlier: &Boot, spec: &ValidSpec, node: &Node, setting: &Setting) -> Boot {
    let (now, seen) = (setting.now.wall, node.boots.seen_reboot());
    let watched = seen.filter(|seen| seen.sight != Sight::AfterGap);
    // The only sign of when a boot was, for a controller that did not watch it, is when the node last turned Ready.
    let ready_at = node.ready_condition().map(|ready| ready.transition).filter(|at| at.since(now) <= CLOCK_SKEW);
    let age_by_ready = ready_at.filter(|at| at.0 / 1000 >= earlier.seen.0 / 1000).map(|at| now.since(at));
    let is_recent = match watched {
        Some(seen) => now.since(seen.at) < spec.join_window.max(RECENT_IF_WATCHED),
        None => age_by_ready.is_some_and(|age| age < spec.join_window),
    };
    let is_not_ready = !node.is_ready();
    let has_just_turned_ready = is_recent && age_by_ready.is_some_and(|age| age < KUBELET_SETTLES);
    let is_settling = watched.is_some() || is_not_ready || has_just_turned_ready;
    let is_dated_before = |date: Moment| ready_at.is_some_and(|at| date < at);
    let is_unchanged =
        |report: &Report| earlier.reports.iter().any(|old| old.name == *report.name() && old.stamp == report.stamp());
    let is_void = |report: &Report| match report {
        Report::Undated(_) => is_settling,
        Report::Final { date, .. } => {
            is_unchanged(report) || watched.map_or(is_dated_before(*date), |seen| *date <= seen.at)
        }
        Report::Dated { date, .. } => {
            watched.is_some() || is_unchanged(report) || (is_settling && is_dated_before(*date))
        }
        Report::Condition { boot: NamedBoot::Present, .. } => false,
        Report::Condition { boot: NamedBoot::Earlier, .. } => true,
        Report::Condition { name, stamp, date, boot: NamedBoot::None } => match seen {
            Some(seen) if seen.conditions.contains(&(name.clone(), *stamp)) => true,
            // A change that was seen counts before any date, because a clock is often wrong just after a boot.
            Some(seen) if seen.sight == Sight::Consecutive => false,
            _ => is_unchanged(report) || is_dated_before(*date),
        },
    };
    let needs_kubelet = spec.requirements.iter().any(|requirement| !requirement.has_reporter());
    Boot {
        id: id.clone(),
        seen: seen.map_or(now, |seen| seen.at),
        rejoined: if is_recent { Rejoined::Joining } else { Rejoined::InService },
        settling: is_settling && needs_kubelet,
        reports: snapshot(spec, node, setting, is_void),
    }
}

fn snapshot(spec: &ValidSpec, node: &Node, setting: &Setting, is_void: impl Fn(&Report) -> bool) -> Vec<StoredReport> {
    let store =
        |report: Report| StoredReport { name: report.name().clone(), stamp: report.stamp(), void: is_void(&report) };
    let reports = spec.requirements.iter().flat_map(|requirement| match requirement.source() {
        // What comes in once the source is known again would look new, though it may be from before the boot.
        Some(source) if !setting.sources.is_known(&source) => {
            vec![StoredReport { name: requirement.name().clone(), stamp: None, void: true }]
        }
        _ => requirement.reports(node, setting).into_iter().map(store).collect(),
    });
    reports.collect()
}

/// The finding, unless it rests on a report from before the boot.
pub fn unless_void(
    finding: Finding,
    requirement: &dyn Requirement,
    boot: &Boot,
    node: &Node,
    setting: &Setting,
) -> Finding {
    let settles_in = settles_in(boot, node, setting.now.wall);
    let has_settled = settles_in == Some(Duration::ZERO);
    let voids_unlisted = boot.rejoined == Rejoined::Joining && (boot.settling || !has_settled);
    let might_pass =
        finding.verdict >= Verdict::Undecided && matches!(finding.found.presence, Presence::Present | Presence::Absent);
    if !might_pass || !(voids_unlisted || boot.reports.iter().any(|report| report.void)) {
        return finding;
    }
    let stored = |name: &str| boot.reports.iter().find(|old| *old.name == *name);
    let is_void_as_a_whole = stored(requirement.name()).is_some_and(|old| old.void && old.stamp.is_none());
    let reports = requirement.reports(node, setting);
    let void = Vec::from_iter(reports.iter().filter(|report| match (report, stored(report.name())) {
        (Report::Condition { boot: NamedBoot::Present, .. }, _) | (Report::Condition { .. }, None) => false,
        (Report::Final { .. }, None) => false,
        (_, Some(old)) => old.void && old.stamp == report.stamp(),
        // A change of labels has brought in a report that was not looked at when the boot was stored.
        (_, None) => voids_unlisted,
    }));
    // A void report still ages. Once it fails on its own account, that is the reason to give.
    let voided = Finding { expires_in: finding.expires_in, ..Finding::new(BEFORE_BOOT, Verdict::Unmet) };
    if void.iter().any(|report| report.must_be_renewed()) {
        voided
    } else if void.is_empty() && !is_void_as_a_whole {
        finding
    } else if has_settled {
        finding.resting_on(Basis::Waited)
    } else {
        Finding { expires_in: sooner(voided.expires_in, settles_in), ..voided }
    }
}
