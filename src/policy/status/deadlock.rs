//! Finding a gate that can never open on a node, because taints keep away the very pods that would lift them.

use std::collections::VecDeque;

use crate::policy::{
    node::Node,
    plan::Context,
    requirements::known_daemon_set::DaemonSet,
    rule::{Rule, ValidSpec},
};

/// A rule that selects the node.
struct Gate<'a> {
    rule: &'a Rule,
    spec: &'a ValidSpec,
    /// For each requirement, the DaemonSets that it waits for.
    awaited: Vec<Vec<&'a DaemonSet>>,
}

impl<'a> Gate<'a> {
    /// This is `None` for a rule that could not be part of a deadlock on the node.
    fn of(rule: &'a Rule, node: &Node, context: &Context<'a>) -> Option<Self> {
        let spec = rule.valid().filter(|spec| spec.sources().next().is_some() && spec.selector.matches(node))?;
        let awaited = spec.requirements.iter().map(|requirement| requirement.awaited(node, &context.setting(spec)));
        Some(Self { rule, spec, awaited: awaited.collect() })
    }

    /// A DaemonSet that this gate waits for, and that the other's taint keeps away.
    fn waits_behind(&self, other: &Self) -> Option<&'a DaemonSet> {
        self.awaited.iter().flatten().copied().find(|awaited| other.keeps_away(awaited))
    }

    fn keeps_away(&self, daemon_set: &DaemonSet) -> bool {
        daemon_set.placement.is_kept_off_by(&self.spec.whole_taint)
    }

    fn can_open_before(&self, closed: &[Self]) -> bool {
        let can_run = |daemon_set: &&DaemonSet| !closed.iter().any(|gate| gate.keeps_away(daemon_set));
        let mut can_be_met = self.awaited.iter().map(|awaited| awaited.iter().all(can_run));
        if self.spec.any_of { can_be_met.any(|can| can) } else { can_be_met.all(|can| can) }
    }
}

/// Says which tolerations are missing, if the rule waits on this node for a DaemonSet that its own taint keeps away, or
/// is in a circle of live rules that wait for each other.
pub fn deadlock<'a>(rule: &'a Rule, node: &Node, context: &Context<'a>) -> Option<String> {
    let own = Gate::of(rule, node, context)?;
    if let Some(daemon_set) = own.waits_behind(&own) {
        return daemon_set.missing_toleration(&own.spec.whole_taint);
    }
    let live = || context.rules.iter().filter(|rule| rule.live().is_some());
    let mut taints = live().filter_map(Rule::valid).map(|spec| &spec.whole_taint);
    // Most DaemonSets tolerate every rule's taint, and then there is no need to look at the other rules.
    taints.find(|taint| own.awaited.iter().flatten().any(|awaited| awaited.placement.is_kept_off_by(taint)))?;

    let mut closed: Vec<_> = live().filter_map(|rule| Gate::of(rule, node, context)).collect();
    while let Some(position) = closed.iter().position(|gate| gate.can_open_before(&closed)) {
        closed.remove(position);
    }
    let steps = shortest_circle(closed.iter().find(|gate| gate.rule.uid == rule.uid)?, &closed)?;
    Some(format!(
        "Rules wait for each other, so a node that they all hold stays held: {}. Add one of these tolerations.",
        steps.join("; ")
    ))
}

/// The steps that lead from a gate back to itself. A gate that only waits behind a circle has none.
fn shortest_circle(start: &Gate, closed: &[Gate]) -> Option<Vec<String>> {
    let (mut paths, mut reached) = (VecDeque::from([(start, Vec::new())]), Vec::new());
    while let Some((gate, steps)) = paths.pop_front() {
        for next in closed {
            let Some(daemon_set) = gate.waits_behind(next).filter(|_| !reached.contains(&&next.rule.uid)) else {
                continue;
            };
            let (name, other, taint) = (&gate.rule.name, &next.rule.name, &next.spec.taint);
            let mut steps = steps.clone();
            steps.push(format!(
                "{name} needs DaemonSet {daemon_set}, which does not tolerate the taint {taint} of {other}"
            ));
            if next.rule.uid == start.rule.uid {
                return Some(steps);
            }
            reached.push(&next.rule.uid);
            paths.push_back((next, steps));
        }
    }
    None
}
