//! Deciding everything to write to one node.

use std::time::Duration;

use super::{
    World,
    memory::Memory,
    node::{Node, TaintId},
    record::{Began, Record, looks_like_uid},
    requirement::sooner,
    rule::Rule,
    sharing::{self, Edit, Outcome, Party},
    stance::{Ground, Stance},
    text::Text,
    write::{Deed, Part, Step, TaintEdit},
};
use crate::api::syntax;

#[derive(Debug, Default)]
pub struct Plan {
    /// They go in one write, but each is right without the others, in case the API server refuses one.
    pub parts: Vec<Part>,
    /// When time alone could change the plan.
    pub wake_in: Option<Duration>,
}

pub fn plan(node: &Node, memory: &Memory, world: &World) -> Plan {
    let of_rules = world.rules.iter().filter_map(|rule| sharing::taint_of(rule, node));
    let of_records = node.records.iter().filter_map(|(_, record)| Some(&record.as_ref()?.taint));
    let mut taints: Vec<&TaintId> = Vec::new();
    let mut plan = Plan::default();
    for taint in of_rules.chain(of_records) {
        if !taints.contains(&taint) {
            taints.push(taint);
            let outcome = sharing::decide(taint, node, memory, world);
            plan.wake_in = sooner(plan.wake_in, outcome.wake_in);
            plan.parts.push(part_for(taint, &outcome, node, world));
        }
    }
    plan.parts.push(leftovers(node, world));
    plan.parts.retain(|part| !part.steps.is_empty());
    plan
}

/// Whether the node's plan has anything to write for this rule.
pub fn has_work<'a>(rule: &Rule, node: &'a Node, memory: &Memory, world: &World<'a>) -> bool {
    let part = match sharing::taint_of(rule, node) {
        Some(taint) => part_for(taint, &sharing::decide(taint, node, memory, world), node, world),
        None => leftovers(node, world),
    };
    part.steps.iter().any(|step| step.uid == rule.uid)
}

fn part_for(taint: &TaintId, outcome: &Outcome, node: &Node, world: &World) -> Part {
    let releasing = || outcome.parties.iter().filter(|party| matches!(party.stance, Stance::Release(_)));
    let holders_release = releasing().any(|party| party.record.is_some());
    let first_to_release = releasing().next().map(|party| party.uid);
    let steps = outcome.parties.iter().filter_map(|party| {
        let deed = match party.stance {
            Stance::Hold(Began::Adopted) => Some(Deed::Adopted(taint.clone())),
            Stance::Hold(_) => Some(Deed::Added(taint.clone())),
            Stance::Release(ground) if outcome.edit == Some(Edit::Remove) => {
                let is_its_deed =
                    if holders_release { party.record.is_some() } else { first_to_release == Some(party.uid) };
                is_its_deed.then(|| Deed::Removed(taint.clone(), ground))
            }
            _ => None,
        };
        Some(Step { deed, ..annotate(party, taint, node, world) }).filter(|step| !step.is_empty())
    });
    let edit = outcome.edit.map(|edit| match edit {
        Edit::Add => TaintEdit::Add(taint.clone(), value_to_add(outcome)),
        Edit::Remove => TaintEdit::Remove(taint.clone()),
    });
    Part { taint: edit, steps: steps.collect() }
}

/// One rule's bad value must not stop a sibling with a good one.
fn value_to_add(outcome: &Outcome) -> Option<Text> {
    let holders = outcome.parties.iter().filter(|party| matches!(party.stance, Stance::Hold(_)));
    let values = holders.filter_map(|party| Some(&party.rule?.valid()?.taint_value));
    values.min_by_key(|value| !value.as_deref().is_none_or(syntax::is_label_value))?.clone()
}

fn annotate(party: &Party, taint: &TaintId, node: &Node, world: &World) -> Step {
    let began = match party.stance {
        Stance::Frozen => return Step::for_rule(party.uid, party.name),
        Stance::Hold(began) => Some(began),
        _ => (party.will_hold() && party.record.is_none()).then_some(Began::Adopted),
    };
    let completes = matches!(party.stance, Stance::Release(Ground::Met | Ground::TimedOut));
    let can_complete = |rule: &Rule| rule.valid().is_some_and(|t| t.is_bootstrap_only()) && !rule.has_completed(node);
    let record = |began| Record { rule: party.name.clone(), taint: taint.clone(), since: Some(world.now), began };
    Step {
        set_record: began.map(record),
        drop_record: !party.will_hold() && node.has_record_annotation(party.uid),
        mark: completes && party.rule.is_some_and(can_complete),
        drop_markers: party.rule.map(|rule| markers_to_drop(rule, node)).unwrap_or_default(),
        timed_out: party.stance == Stance::Release(Ground::TimedOut),
        ..Step::for_rule(party.uid, party.name)
    }
}

fn markers_to_drop(rule: &Rule, node: &Node) -> Vec<Text> {
    if rule.terminating { rule.markers_on(node).cloned().collect() } else { Vec::new() }
}

/// Annotations of deleted rules that name no taint. A marker under a name stays while no rule has that name, because
/// it may have been put there for a rule that is yet to come.
fn leftovers(node: &Node, world: &World) -> Part {
    let unplaced = world.rules.iter().filter(|rule| rule.terminating && sharing::taint_of(rule, node).is_none());
    let of_invalid_rules = unplaced.map(|rule| Step {
        drop_record: node.has_record_annotation(&rule.uid),
        drop_markers: markers_to_drop(rule, node),
        ..Step::for_rule(&rule.uid, &rule.name)
    });
    let is_orphan = |id: &Text| !world.rules.iter().any(|rule| rule.uid == *id || rule.name == *id);
    let malformed = node.records.iter().filter(|(uid, record)| record.is_none() && world.rules.by_uid(uid).is_none());
    let records = malformed.map(|(uid, _)| Step { drop_record: true, ..Step::for_rule(uid, uid) });
    let orphaned = node.markers.iter().filter(|marker| is_orphan(marker) && looks_like_uid(marker));
    let markers = orphaned.map(|uid| Step { drop_markers: vec![uid.clone()], ..Step::for_rule(uid, uid) });
    let steps = of_invalid_rules.chain(records).chain(markers).filter(|step| !step.is_empty());
    Part { taint: None, steps: steps.collect() }
}
