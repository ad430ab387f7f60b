//! Which nodes a rule's checks are for, and what is stored of their results.

use super::{Context, handover, life::Life, reboot};
use crate::policy::{
    node::{
        Node,
        boot::Rejoined,
        passes::{Pass, Passes},
    },
    requirements::check::{Attempt, Check, Progress},
    rule::{Rule, ValidSpec},
};

/// Whether the node has yet to enter service in this boot. Only such a node needs to pass a check.
pub fn is_newcomer((rule, spec): (&Rule, &ValidSpec), node: &Node, context: &Context) -> bool {
    match Life::of(rule, spec, node, context) {
        Life::Joining | Life::Unclaimed | Life::Held { has_served: false } => true,
        Life::Completed | Life::Serving { .. } => false,
        // A node that reboots during a hold keeps its record, which still says that it had been in service.
        Life::Held { has_served: true } => {
            let rejoined = reboot::present_boot(rule, node, context).filter(|boot| boot.rejoined == Rejoined::Joining);
            rejoined
                .zip(handover::hold(rule, node, context))
                .is_some_and(|(boot, hold)| node.held_since(hold) <= boot.seen)
        }
    }
}

/// How far each check has come that the node needs, and has no stored pass for.
fn open_checks<'a>(
    rule: &'a Rule,
    node: &'a Node,
    context: &Context<'a>,
) -> impl Iterator<Item = (&'a Check, Progress<'a>)> + use<'a> {
    let (sources, now) = (context.sources, context.now.wall);
    let spec = rule.valid().filter(|spec| !spec.checks.is_empty() && is_newcomer((rule, spec), node, context));
    let open = spec.into_iter().flat_map(|spec| &spec.checks).filter(|check| node.pass(&rule.uid, &check.id).is_none());
    open.filter_map(move |check| Some((&**check, check.progress(&rule.uid, node, check.known(sources).ok()?, now))))
}

/// The check that the node has failed for good, with its last attempt.
pub fn failure<'a>(rule: &'a Rule, node: &'a Node, context: &Context<'a>) -> Option<(&'a Check, Attempt<'a>)> {
    open_checks(rule, node, context).find_map(|(check, progress)| match progress {
        Progress::Failed(last) => Some((check, last)),
        _ => None,
    })
}

/// What a live rule must store, if a check's pod has succeeded since it last did.
pub(super) fn passes_to_store(rule: &Rule, node: &Node, context: &Context) -> Option<Passes> {
    let spec = rule.live()?;
    let new = open_checks(rule, node, context).filter_map(|(check, progress)| match progress {
        Progress::Passed(ended) => Some(Pass { name: check.id.clone(), ended }),
        _ => None,
    });
    let new = Some(Vec::from_iter(new)).filter(|new| !new.is_empty())?;
    let old = spec.checks.iter().filter_map(|check| node.pass(&rule.uid, &check.id)).cloned();
    Some(Passes::in_present_boot(node, old.chain(new).collect()))
}

/// Whether an edit has given the rule its first checks, after it had let this node in. Without `holdAfter` nothing is
/// stored of that, so the node would seem to be joining still. It needs the rule's marker before it is judged again.
pub fn was_let_in_before_checks((old, new): (&Rule, &Rule), node: &Node, context: &Context) -> bool {
    let Some((before, after)) = old.live().zip(new.valid()) else { return false };
    before.checks.is_empty()
        && !after.checks.is_empty()
        && before.selector.matches(node)
        && !before.is_bootstrap_only()
        && !node.has_taint(&before.taint)
        && Life::of(new, after, node, context) == Life::Joining
}
