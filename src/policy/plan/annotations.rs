//! The annotations, and the label, that go with each rule's decision.

use super::{
    Context,
    change::{RuleChange, TaintChange},
    checks::edits::{self, CheckEdit},
    decision::{Decision, ReleaseReason},
    never_open, reboot,
    sharing::{self, Edit, RuleDecision},
    successes, timeout, timeout_label,
};
use crate::policy::{
    node::{Began, Marker, MarkerKind, Node, Record, TaintId, boot::Rejoined},
    rule::Rule,
};

/// `edit` is what becomes of the taint.
pub fn of(rule: &RuleDecision, taint: &TaintId, edit: Option<Edit>, node: &Node, context: &Context) -> RuleChange {
    // A rule that is not live forgets the boot, so that it holds no node for a reboot that it has slept through.
    let keeps_boot = |own: &Rule| {
        own.valid()
            .map_or(!own.terminating, |spec| spec.rejoins_on_reboot && (own.live().is_some() || rule.will_hold()))
    };
    let checks = rule.rule.map(|own| edits::of_rule(own, node, context)).unwrap_or_default();
    let change = RuleChange {
        drop_boot: node.boots.has_annotation(rule.uid) && rule.rule.is_some_and(|own| !keeps_boot(own)),
        set_record: wanted_record(rule, taint, node, context).filter(|wanted| Some(wanted) != rule.record),
        rests_on_wait: checks.iter().any(CheckEdit::rests_on_wait),
        checks,
        successes: rule.rule.map(|own| successes::of_rule(own, node, context)).unwrap_or_default(),
        ..RuleChange::for_rule(rule.uid, rule.name)
    };
    if rule.ruling.decision == Decision::Frozen {
        return change;
    }
    let change = RuleChange {
        drop_record: !rule.will_hold() && node.has_record_annotation(rule.uid),
        timed_out: rule.release() == Some(ReleaseReason::TimedOut),
        ends_hold: rule.release().filter(|_| rule.record.is_some() && (node.has_taint(taint) || rule.is_remove_only())),
        ..change
    };
    let Some(own) = rule.rule else { return change };

    let set_boot = reboot::boot_to_store(own, node, change.drop_record, context).map(Box::new);
    let stores_reboot = set_boot.is_some() && own.has_unrecorded_reboot(node);
    let earned = if rule.ruling.earns_marker { own.marker_kind() } else { None };
    let is_dropped =
        |marker: &&Marker| own.terminating || (stores_reboot && earned.is_none() && marker.kind != MarkerKind::Served);
    let is_current = own.valid().is_some_and(|spec| context.is_current(spec));
    let needs_label = rule.will_hold() && timeout_label::is_due(own, node, context) && !timeout_label::is_on(node);
    RuleChange {
        mark: earned.filter(|kind| own.markers_on(node).all(|marker| marker.kind != *kind)),
        marks_served: never_open::needs_marker(own, rule, edit, node, context),
        drop_markers: own.markers_on(node).filter(is_dropped).cloned().collect(),
        rejoined: set_boot.as_ref().filter(|_| stores_reboot).map_or(Rejoined::No, |boot| boot.rejoined),
        set_boot,
        adds_label: needs_label && is_current,
        rests_on_wait: change.rests_on_wait || rule.ruling.rests_on_wait,
        ..change
    }
}

/// The rule's record as it should be after the write, if the rule holds the node then.
fn wanted_record(rule: &RuleDecision, taint: &TaintId, node: &Node, context: &Context) -> Option<Record> {
    let own = rule.rule.filter(|_| rule.will_hold())?;
    let going_on = match (rule.offered, rule.record, rule.ruling.decision) {
        (Some(old), ..) => Record { rule: rule.name.clone(), remove_only: rule.is_remove_only(), ..old.clone() },
        (None, Some(record), Decision::Frozen) => record.clone(),
        (None, Some(record), _) => {
            timeout::paused_or_resumed(own, record, node, context).unwrap_or_else(|| record.clone())
        }
        (None, None, decision) => {
            let began = if let Decision::Hold(began) = decision { began } else { Began::Adopted };
            return Some(Record {
                remove_only: rule.is_remove_only(),
                cordoned: rule.ruling.relies_on_cordon,
                never_open: never_open::is_earned(own, began, node, context),
                ..Record::new(rule.name, taint, began, context.now.wall)
            });
        }
    };
    Some(never_open::kept_up(going_on, rule, node))
}

/// Removes those annotations of deleted rules that name no taint. A marker under a name stays while no rule has that
/// name, because it may have been put there for a rule that is yet to come.
pub fn leftovers(node: &Node, context: &Context) -> TaintChange {
    let unplaced = context.rules.iter().filter(|rule| rule.terminating && sharing::taint_of(rule, node).is_none());
    let of_invalid_rules = unplaced.map(|rule| RuleChange {
        drop_record: node.has_record_annotation(&rule.uid),
        drop_boot: node.boots.has_annotation(&rule.uid),
        checks: edits::of_rule(rule, node, context),
        drop_markers: rule.markers_on(node).cloned().collect(),
        ..RuleChange::for_rule(&rule.uid, &rule.name)
    });
    let malformed = node.records.iter().filter(|(uid, record)| record.is_none() && context.rules.by_uid(uid).is_none());
    let records = malformed.map(|(uid, _)| RuleChange { drop_record: true, ..RuleChange::for_rule(uid, uid) });
    let is_orphan = |marker: &&Marker| {
        !context.rules.iter().any(|rule| rule.uid == marker.rule || rule.name == marker.rule) && marker.has_uid()
    };
    let markers = node.markers.iter().filter(is_orphan).map(RuleChange::dropping);
    let of_gone_rules = node.boots.annotations().iter().filter(|(uid, _)| context.rules.by_uid(uid).is_none());
    let boots = of_gone_rules.map(|(uid, _)| RuleChange { drop_boot: true, ..RuleChange::for_rule(uid, uid) });
    let of_checks = edits::leftovers(node, context);
    let rules = of_invalid_rules
        .chain(records)
        .chain(markers)
        .chain(boots)
        .chain(of_checks)
        .chain(successes::leftovers(node, context))
        .filter(|change| !change.is_empty());
    TaintChange::of_annotations(rules)
}
