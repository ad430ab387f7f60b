//! What happens next between a rule and a node, in words for whoever is on call.

use std::time::Duration;

use crate::policy::{
    node::{Disposal, MarkerKind, Node},
    plan::{
        Context, Memory,
        checks::{
            self,
            findings::{BETWEEN_ATTEMPTS, CANNOT_RUN, FAILED, NOT_STARTED, RUNNING},
        },
        decision::{Decision, ReleaseReason, SkipReason},
        plan_for,
        reboot::BEFORE_BOOT,
        sharing::Edit,
        timeout::time_left,
    },
    requirements::{Found, Report},
    rule::{Check, Rule, ValidSpec},
    status::{Circles, deadlock, other_effect},
    time::brief,
};

/// The words begin with this where nothing will happen.
pub const NOTHING: &str = "Nothing: ";
pub const IF_NOT: &str = "If that does not happen, the controller is down or its write fails: see its log.";

pub fn next_step(rule: &Rule, node: &Node, memory: Memory, circles: &Circles, context: &Context) -> String {
    let spec = match &rule.spec {
        Ok(spec) => spec,
        Err(problem) => {
            return format!("The rule is invalid and changes nothing until it is fixed or deleted: {problem}");
        }
    };
    let plan = plan_for(rule, node, memory, context);
    let is_tainted = node.has_taint(&spec.taint);
    if !is_tainted && let Some(words) = other_effect(rule, node, context) {
        return words;
    }
    let trouble = || {
        context
            .trouble_for(rule, node)
            .map(|trouble| trouble.message)
            .or_else(|| deadlock(rule, node, circles, context))
    };
    match plan.decision {
        Decision::Unrelated => format!("{NOTHING}the node does not match {}.", spec.selector),
        Decision::Frozen => {
            let (state, field) = if spec.dry_run { ("in dry run", "dryRun") } else { ("suspended", "suspend") };
            let other_way = if spec.remove_only { "bypass" } else { "delete" };
            let remedy = rule.hold_on(node).map(|_| format!("Set {field} to false, or {other_way} the rule."));
            format!("{NOTHING}the rule is {state}, and neither taints nor releases. {}", remedy.unwrap_or_default())
        }
        Decision::Keep | Decision::AwaitingRelease | Decision::Undecided if plan.edit == Some(Edit::Add) => {
            format!("The taint has been removed, but the hold goes on. The controller puts it back now. {IF_NOT}")
        }
        Decision::Undecided => match context.trouble_for(rule, node) {
            Some(trouble) => trouble.message,
            None => "Nothing changes until the requirements can be judged.".to_owned(),
        },
        Decision::Hold(_) if is_tainted => format!("The controller takes the taint over now. {IF_NOT}"),
        Decision::Hold(_) => format!("The controller adds the taint now. {IF_NOT}"),
        Decision::Keep if node.disposal == Disposal::UnderWay => format!("{NOTHING}the Node is being deleted."),
        Decision::Keep if node.is_dead() => {
            "Bring the node back, or delete it. No agent can run or report there until its kubelet does.".to_owned()
        }
        Decision::Keep => while_held(rule, spec, node, context) + " " + &trouble().unwrap_or_default(),
        Decision::AwaitingRelease => {
            format!("The taint goes once the node has passed for {} without a break.", brief(spec.release_after))
        }
        Decision::Skip(SkipReason::Completed) => format!("{NOTHING}the node has completed this bootstrap-only rule."),
        Decision::Skip(SkipReason::NotKnown) => {
            let usual = "Only a joining node is held before it is known to fail.";
            format!("The node is in service, and is not tainted. {}", trouble().as_deref().unwrap_or(usual))
        }
        Decision::Skip(SkipReason::DaemonSetAtFault) => {
            let usual = "A DaemonSet that is younger than joinWindow, or too few of them, holds only joining nodes.";
            format!("The node is in service, and is not tainted. {}", trouble().as_deref().unwrap_or(usual))
        }
        Decision::Skip(SkipReason::RemoveOnly) => {
            format!("{NOTHING}the node does not have the taint, and a rule with removeOnly never adds it.")
        }
        Decision::Skip(SkipReason::HoldAfter) => {
            format!("The node is tainted once it has failed for {} without a break.", brief(spec.hold_after))
        }
        Decision::Skip(SkipReason::WouldEvict) => {
            "The node stays in service, because a check never evicts. To have it tested, drain it and add the rule's taint yourself.".to_owned()
        }
        Decision::Skip(SkipReason::Budget) => {
            let full = spec.describe_group(&spec.group_of(node)).map(|group| format!(" for {group}, which is full"));
            let way = if checks::is_in_debt(rule, node, context) && !spec.evicts() { " Cordon it to have it tested without that." } else { "" };
            format!("The node is tainted when there is room in disruptionBudget{}.{way}", full.unwrap_or_default())
        }
        Decision::Release(reason) if plan.edit == Some(Edit::Remove) => {
            format!("The controller removes the taint now, because {}. {IF_NOT}", reason.describe())
        }
        Decision::Release(reason @ (ReleaseReason::Deleted | ReleaseReason::Deselected))
            if is_tainted && spec.remove_only =>
        {
            format!("This rule lets go, because {}. It has removeOnly, so it leaves the taint.", reason.describe())
        }
        Decision::Release(reason) if is_tainted => {
            format!(
                "This rule lets go, because {}. The taint stays for another rule that shares it.",
                reason.describe()
            )
        }
        Decision::Release(ReleaseReason::Met) if checks::is_untested(rule, node, context) => {
            format!("{NOTHING}the node stays in service, untested.")
        }
        Decision::Release(ReleaseReason::Met)
            if rule.has_marked(node, MarkerKind::Completed) && !spec.rejoins_on_reboot =>
        {
            format!("{NOTHING}the node has passed for good.")
        }
        Decision::Release(reason) => format!("{NOTHING}{}.", reason.describe()),
    }
    .trim_end()
    .to_owned()
}

fn while_held(rule: &Rule, spec: &ValidSpec, node: &Node, context: &Context) -> String {
    let blocker = context.requirement_findings(rule, node).find(|(_, finding)| !finding.is_met());
    // Where an obstacle is known, it has been named, and there is nothing left to find out.
    let blocker = blocker.filter(|(requirement, _)| requirement.obstacles(node, &context.setting(spec)).is_empty());
    let advice = blocker.and_then(|(requirement, finding)| match finding.found {
        BEFORE_BOOT if requirement.has_reporter() => {
            Some(format!("Check that the reporter of {} runs again.", requirement.name()))
        }
        BEFORE_BOOT if requirement.reports(node, &context.setting(spec)).iter().any(Report::must_be_renewed) => {
            Some(format!("Run a new pod for {}, because the last one ended before the boot.", requirement.name()))
        }
        BEFORE_BOOT => {
            Some("What was reported before the boot counts again once the node has been Ready for 20s.".to_owned())
        }
        found => requirement.how_to_meet(found),
    });
    let advice = advice.or_else(|| {
        let (check, finding) = context.check_findings(rule, node).find(|(_, finding)| !finding.is_met())?;
        how_to_pass(check, finding.found)
    });
    let wanted = if spec.any_of { "one requirement is" } else { "every requirement is" };
    let timeout = match time_left(rule, node, context) {
        Some(Duration::ZERO) => " The hold has timed out.".to_owned(),
        // The controller stores these words, and a time that is left would be out of date at once.
        Some(left) if spec.releases_on_timeout() && context.is_controller => {
            format!(" It goes anyway at {}.", context.now.wall.plus(left).api_time().0)
        }
        Some(left) if spec.releases_on_timeout() => format!(" It goes anyway in {}.", brief(left)),
        None if spec.hold_timeout.is_some() && rule.record_on(node).is_some() => {
            " holdTimeout stands still while another rule's taint keeps that DaemonSet away.".to_owned()
        }
        _ => String::new(),
    };
    format!("{} The taint goes when {wanted} met.{timeout}", advice.unwrap_or_default()).trim_start().to_owned()
}

/// What someone on call should do about a held node on which this was found.
fn how_to_pass(check: &Check, found: Found) -> Option<String> {
    match found {
        FAILED => Some("Read the log. Then mend the node and test it again, or replace it.".to_owned()),
        CANNOT_RUN => {
            Some("The check goes on once what is named above is out of its way. It has no verdict yet.".to_owned())
        }
        RUNNING => Some(format!("Wait for the check, which has {} for each attempt.", brief(check.timeout))),
        NOT_STARTED | BETWEEN_ATTEMPTS => {
            Some(format!("Wait for the check to have its turn. At most {} of its pods run at once.", check.parallelism))
        }
        _ => None,
    }
}
