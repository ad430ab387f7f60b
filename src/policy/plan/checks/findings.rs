//! What a check's result counts as among the findings of a rule.

use super::{Case, Current};
use crate::{
    api::ConditionStatus::{False, True, Unknown},
    policy::{
        node::check_result::{CheckResult, CheckState},
        requirements::{
            Finding, Found, Verdict,
            pod_outcome::{OutcomeKind, Stage},
            pods::{PODS_NOT_LOADED, PODS_UNREADABLE},
            sources::State,
        },
    },
};

pub const PASSED: Found = Found::present("passed", True);
pub const FAILED: Found = Found::present("failed", False);
/// The node was in service before the check applied to it. That keeps no node out, and shows nothing about it.
pub const UNTESTED: Found = Found::present("untested", Unknown);
pub const NOT_ITS_TURN: Found = Found::present("waiting for the requirements before it", Unknown);
pub const NOT_STARTED: Found = Found::present("not started", Unknown);
pub const BETWEEN_ATTEMPTS: Found = Found::present("waiting for another attempt", Unknown);
pub const RUNNING: Found = Found::present("running", Unknown);
pub const CANNOT_RUN: Found = Found::present("could not run", Unknown);

/// `has_its_turn` says whether the node meets the rule's requirements, and the checks that are listed before this one.
pub fn of(case: Case, has_its_turn: impl Fn() -> bool) -> Finding {
    let Some(Current { result, changes_in, .. }) = case.current() else { return Finding::new(UNTESTED, Verdict::Met) };
    let ended = result.time().unwrap_or_default();
    match (result.state, case.context.sources.get(&case.check.source)) {
        (CheckState::Passed, _) => Finding::new(PASSED, Verdict::Met).since(ended),
        (CheckState::Failed, _) => Finding::new(FAILED, Verdict::Unmet).since(ended),
        (CheckState::Owed, Some(State::Pods(_))) => {
            Finding { expires_in: changes_in, ..while_owed(case, &result, has_its_turn) }
        }
        (CheckState::Owed, Some(_)) => Finding::new(PODS_UNREADABLE, Verdict::Unproven),
        (CheckState::Owed, None) => Finding::new(PODS_NOT_LOADED, Verdict::Unproven),
    }
}

fn while_owed(Case { check, node, context }: Case, result: &CheckResult, has_its_turn: impl Fn() -> bool) -> Finding {
    let unmet = |found| Finding::new(found, Verdict::Unmet);
    let waiting = if result.spent.is_empty() { NOT_STARTED } else { BETWEEN_ATTEMPTS };
    match check.open_attempt(result, node, context.sources).map(|(_, attempt)| &attempt.run.stage) {
        Some(Stage::Running { started, .. }) => unmet(RUNNING).since(*started),
        Some(Stage::Pending(Some(_))) => unmet(CANNOT_RUN),
        Some(Stage::Ended(outcome)) if outcome.kind != OutcomeKind::Passed => unmet(CANNOT_RUN),
        Some(Stage::Pending(None) | Stage::Ended(_) | Stage::Deleting(_)) => unmet(waiting),
        None if !has_its_turn() => unmet(NOT_ITS_TURN),
        None if result.wasted > 0 => unmet(CANNOT_RUN),
        None => unmet(waiting),
    }
}
