//! When a node comes to owe a check. Only a pass ends that debt.

use std::borrow::Cow;

use super::Case;
use crate::policy::{
    digest::Digest,
    node::{
        Began, Id, MarkerKind, Node,
        boot::Rejoined,
        check_result::{CheckResult, CheckState, Ending},
    },
    plan::{
        Context, Evidence, Forecast, handover,
        life::{Life, joining_for},
        reboot,
    },
    requirements::{
        Verdict,
        check_pod::Attempt,
        pod_outcome::{OutcomeKind, Stage},
    },
    rule::{Rule, ValidSpec},
};

/// The stored result, or the first one for a node that needs one. This is `None` if the node is untested.
pub(super) fn starting_point(case: Case<'_>) -> Option<Cow<'_, CheckResult>> {
    if let Some(pass) = pass_of_format_5(case) {
        return Some(Cow::Owned(pass));
    }
    if let Some(stored) = case.stored() {
        return Some(Cow::Borrowed(stored));
    }
    let causes = [is_asked_for, joins, rejoins, has_failed_in_format_5];
    let (rule, _) = case.rules().find(|rule| causes.iter().any(|cause| cause(case, *rule)))?;
    Some(Cow::Owned(owed(case, first_series(rule, case.node))))
}

/// The result that takes the place of this one, if the node or the template has changed in a way that matters to it.
pub(super) fn next(case: Case, result: &CheckResult) -> Option<CheckResult> {
    let (node, template) = (case.node, case.context.sources.checks.template(&case.check.key));
    let has_rebooted = has_rebooted_since(result, node);
    let is_asked_again = result.recheck != node.recheck && case.rules().any(|rule| is_asked_for(case, rule));
    let is_over = match result.state {
        CheckState::Owed => false,
        CheckState::Failed => has_rebooted || differ(result.template, template),
        CheckState::Passed => has_rebooted && case.rules().any(|rule| rejoins(case, rule)),
    };
    if is_over || is_asked_again || differ(result.machine, node.machine) {
        return Some(CheckResult { since: Some(case.context.now.wall), ..owed(case, next_series(result, node)) });
    }
    if result.state == CheckState::Owed && has_rebooted {
        // The attempts stay spent, or a machine that crashes under the test would never fail it.
        let next =
            CheckResult { boot: node.boot_id.clone(), series: next_series(result, node), pods: 0, ..result.clone() };
        return super::attempts::has_recorded_all(case, result).then_some(next);
    }
    // What was not known when the result was stored is added, so that a later change of it can be seen.
    let known = (
        result.machine.or(node.machine),
        result.boot.clone().or(node.boot_id.clone()),
        if result.state == CheckState::Failed { result.template.or(template) } else { result.template },
    );
    let is_news = known != (result.machine, result.boot.clone(), result.template);
    let (machine, boot, template) = known;
    is_news.then(|| CheckResult { machine, boot, template, ..result.clone() })
}

pub(super) fn has_rebooted_since(result: &CheckResult, node: &Node) -> bool {
    differ(result.boot.as_ref(), node.boot_id.as_ref())
}

/// Whether both are known, and are not the same.
fn differ<T: PartialEq>(one: Option<T>, other: Option<T>) -> bool {
    one.zip(other).is_some_and(|(one, other)| one != other)
}

fn owed(Case { check, node, .. }: Case, series: Digest) -> CheckResult {
    CheckResult {
        check: check.name.clone(),
        state: CheckState::Owed,
        node: node.uid.clone(),
        machine: node.machine,
        boot: node.boot_id.clone(),
        recheck: node.recheck,
        since: None,
        series,
        pods: 0,
        spent: Vec::new(),
        wasted: 0,
        template: None,
        large_since: None,
        last: None,
    }
}

/// Format 5 named every pod like this. So the pods that it has left behind are read as those of the first round.
fn first_series(rule: &Rule, node: &Node) -> Digest {
    let boot = node.boot_id.as_ref().map(Id::to_string).unwrap_or_default();
    let recheck = node.recheck.map(|request| format!("/{request}")).unwrap_or_default();
    Digest::of(&format!("{}/{}/{boot}{recheck}", rule.uid, node.uid))
}

/// A pod can be made before its round is stored. All that opens a round is in here, so a later cause gives other names.
fn next_series(result: &CheckResult, node: &Node) -> Digest {
    Digest::of(&serde_json::json!([result.series, node.boot_id, node.machine, node.recheck]).to_string())
}

/// Such a pass also ends a first round that is stored, because the release that wrote it may have run in between.
fn pass_of_format_5(case: Case) -> Option<CheckResult> {
    let Case { check, node, context } = case;
    let mut with_check = context.rules.iter().filter(|rule| rule.checks().iter().any(|own| own.key == check.key));
    let (rule, (time, boot)) = with_check.find_map(|rule| Some((rule, node.pass_under(&rule.uid, &check.name)?)))?;
    let is_superseded =
        |stored: &CheckResult| stored.state != CheckState::Owed || stored.since.is_some() || stored.boot != boot;
    if case.stored().is_some_and(is_superseded) {
        return None;
    }
    let last = Some(Ending { time, exit_code: Some(0), ..Ending::default() });
    Some(CheckResult { state: CheckState::Passed, boot, last, recheck: None, ..owed(case, first_series(rule, node)) })
}

/// Format 5 kept a failure only in its pods, also on a node that was let in afterwards.
fn has_failed_in_format_5(case @ Case { check, node, context }: Case, (rule, spec): (&Rule, &ValidSpec)) -> bool {
    let has_failed = |attempt: Attempt| {
        attempt.run.check_key.is_none()
            && matches!(&attempt.run.stage, Stage::Ended(outcome) if outcome.kind == OutcomeKind::Failed)
            && attempt.name_parts().is_some_and(|(_, series, _)| series == first_series(rule, node))
    };
    check.attempts_on(node, context.sources).any(has_failed) && concerns(case, (rule, spec))
}

/// Whether the rule can put the node in debt. An exemption or a bypass lets a node in, and does not let it off.
fn concerns(Case { node, context, .. }: Case, (rule, spec): (&Rule, &ValidSpec)) -> bool {
    (!spec.dry_run || context.forecast == Forecast::Enforcing(&rule.uid)) && spec.selector.matches(node)
}

fn is_asked_for(case: Case, rule: (&Rule, &ValidSpec)) -> bool {
    case.node.open_recheck().is_some() && concerns(case, rule)
}

/// Whether the node is on its way into service under the rule.
fn joins(case: Case, (rule, spec): (&Rule, &ValidSpec)) -> bool {
    let Case { node, context, .. } = case;
    if !concerns(case, (rule, spec)) {
        return false;
    }
    match Life::of(rule, spec, node, &context) {
        Life::Held { has_served: false } => true,
        Life::Unclaimed => !spec.suspend,
        // The marker of another rule with this check shows that the node is in service, as when a rule is being renamed.
        Life::Joining => can_hold(spec, node) && !case.rules().any(|(other, _)| has_let_in(other, node)),
        Life::Completed | Life::Serving { .. } => false,
        // A node that reboots during a hold keeps its record, which still says that it had been in service.
        Life::Held { has_served: true } => {
            let rejoined = reboot::joining_boot(rule, node, &context);
            let hold = handover::hold(rule, node, &context);
            rejoined.zip(hold).is_some_and(|(boot, hold)| node.held_since(hold) <= boot.seen)
        }
    }
}

/// Whether the rule has `rejoinOn`, and is about to store a reboot or still holds the node for one. An older reboot does
/// not count, because the check may have come to the rule since.
fn rejoins(case: Case, (rule, spec): (&Rule, &ValidSpec)) -> bool {
    let has_rejoined = rule.boot_on(case.node).is_some_and(|boot| boot.rejoined == Rejoined::Joining);
    let is_new = rule.has_unrecorded_reboot(case.node) && can_hold(spec, case.node) && concerns(case, (rule, spec));
    is_new || (has_rejoined && joins(case, (rule, spec)))
}

fn can_hold(spec: &ValidSpec, node: &Node) -> bool {
    !spec.suspend && (!spec.remove_only || node.has_taint(&spec.taint))
}

fn has_let_in(rule: &Rule, node: &Node) -> bool {
    rule.has_marked(node, MarkerKind::Passed) || rule.has_marked(node, MarkerKind::Completed)
}

/// Whether an edit makes a node in service look as if it were joining. Such a node needs the rule's marker before it is
/// judged again, or it would owe the rule's checks. `old` is `None` if the edit was made while no controller ran.
pub fn only_seems_to_join(old: Option<&Rule>, new: &Rule, node: &Node, context: &Context) -> bool {
    let Some(after) = new.valid().filter(|spec| !spec.checks.is_empty() && !spec.dry_run && !new.terminating) else {
        return false;
    };
    let is_kept_out = node.holds().any(|record| record.taint == after.taint && record.began != Began::InService);
    match Life::of(new, after, node, context) {
        Life::Joining if after.selector.matches(node) && !is_kept_out => {}
        // A hold in service can end without a pass, as under a bypass, and the node would look new then.
        Life::Held { has_served: true } => {
            let has_rejoined = reboot::joining_boot(new, node, context).is_some();
            return joining_for(new, node, context).is_some() && !has_rejoined && !has_let_in(new, node);
        }
        Life::Joining | Life::Held { .. } | Life::Unclaimed | Life::Completed | Life::Serving { .. } => return false,
    }
    let Some((old, before)) = old.and_then(|old| Some((old, old.valid()?))) else { return true };
    let is_past_window = joining_for(old, node, context).is_none();
    // Without `holdAfter` and checks, a rule stores nothing on a young node that it has let in.
    let was_let_in = || {
        before.checks.is_empty()
            && before.is_enforced()
            && Evidence::of(old, node, context).verdict >= Verdict::Undecided
    };
    is_past_window || (!before.dry_run && !before.selector.matches(node)) || was_let_in()
}
