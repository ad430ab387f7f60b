//! What a trial needs to know, and only the leader can see: the order of events, and the rest of the fleet.

use super::{
    Case, rounds,
    trial::{Progress, Trial},
};
use crate::policy::{
    digest::Digest,
    node::{
        Node,
        check_result::{CheckResult, CheckState},
    },
    plan::Context,
    requirements::{
        check_facts::PodNote,
        pod_outcome::{OutcomeKind, Stage},
    },
    rule::Check,
};

/// What the leader should remember of the node's pods. `peers` are all the nodes.
pub fn of_pods<'a, Peers: Iterator<Item = &'a Node>>(
    node: &'a Node,
    peers: impl Fn() -> Peers,
    context: &Context<'a>,
) -> Vec<PodNote> {
    let mut notes = Vec::<PodNote>::new();
    for case in context.rules.iter().flat_map(|rule| Case::all(rule, node, context)) {
        if case.check.attempts_on(node, context.sources).next().is_none() {
            continue;
        }
        let Some(result) = rounds::starting_point(case).filter(|result| result.state == CheckState::Owed) else {
            continue;
        };
        for attempt in case.check.attempts_on(node, context.sources).filter(|attempt| attempt.is_open_in(&result)) {
            let trial = Trial::of(case, attempt);
            let is_running = matches!(attempt.run.stage, Stage::Running { .. });
            let needs_witness = match trial.progress(&result) {
                Progress::Over(outcome) => outcome.kind == OutcomeKind::PerhapsTheMachine,
                Progress::Open(_) | Progress::Blocked(_) => false,
            };
            notes.push(PodNote {
                pod_uid: attempt.run.uid.clone(),
                was_interrupted: trial.was_interrupted() || (is_running && trial.lost_requirement().is_some()),
                has_witness: needs_witness.then(|| has_witness(case.check, attempt.run.template, node, peers())),
            });
        }
    }
    notes
}

/// Whether this template has passed on another node of the same kind. If it has, it is not the template that is at fault.
pub fn has_witness<'a>(
    check: &Check,
    template: Option<Digest>,
    node: &Node,
    mut peers: impl Iterator<Item = &'a Node>,
) -> bool {
    let has_passed = |result: &CheckResult| result.state == CheckState::Passed && result.template == template;
    template.is_some()
        && peers.any(|peer| {
            peer.stored_result(&check.key).is_some_and(has_passed) && peer.uid != node.uid && peer.is_same_kind_as(node)
        })
}
