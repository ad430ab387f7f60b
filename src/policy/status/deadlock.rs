//! Finding a gate that can never open on a node, because taints keep away the very pods that would lift them.

use std::collections::VecDeque;

use crate::policy::{
    node::Node,
    plan::Context,
    requirements::{Agent, Requirement, Setting},
    rule::{Rule, RuleSet, ValidSpec},
    text::Text,
};

/// The UIDs of the live rules that could wait for each other in a circle on some node. Usually there are none, and then no
/// node needs to be searched. This must be found again whenever a rule or a whole source changes.
#[derive(Default)]
pub struct Circles(Vec<Text>);

/// A rule, with what it waits for.
struct Gate<'a> {
    rule: &'a Rule,
    spec: &'a ValidSpec,
    /// For each requirement, the agents that it waits for.
    awaited: Vec<Vec<&'a dyn Agent>>,
}

impl Circles {
    /// Supposes that every rule waits for all its agents at once. A rule that then waits for no other, or that no other
    /// waits for, is in no circle, and is taken out until none is left to take.
    pub fn find(context: &Context) -> Self {
        let live = context.rules.iter().filter(|rule| rule.live().is_some());
        let gates = Vec::from_iter(live.filter_map(|rule| Gate::of(rule, context, |one, setting| one.agents(setting))));
        let pairs = gates.iter().flat_map(|gate| gates.iter().map(move |other| (gate, other)));
        let waiting = pairs.filter(|(gate, other)| gate.waits_behind(other).is_some());
        let mut waits: Vec<_> = waiting.map(|(gate, other)| (&gate.rule.uid, &other.rule.uid)).collect();
        loop {
            let (mut waiters, blockers): (Vec<_>, Vec<_>) = waits.iter().copied().unzip();
            waiters.dedup();
            let in_both = Vec::from_iter(waiters.iter().copied().filter(|waiter| blockers.contains(waiter)).cloned());
            let before = waits.len();
            waits.retain(|(waiter, blocker)| in_both.contains(waiter) && in_both.contains(blocker));
            if waits.len() == before {
                return Self(in_both);
            }
        }
    }

    pub fn has(&self, rule: &Rule) -> bool {
        self.0.contains(&rule.uid)
    }

    /// Finds the circles again after some rules or their sources have changed. Returns the rules under which a node may now
    /// stand differently: those that share a taint with a changed one, those that are or were in a circle, and those that
    /// give machines up, because they wait for other rules' timeouts.
    pub fn update<'a>(
        &mut self,
        has_changed: impl Fn(&Rule) -> bool,
        rules: &'a RuleSet,
        context: &Context,
    ) -> Vec<&'a Rule> {
        let earlier = std::mem::replace(self, Self::find(context));
        let changed = rules.iter().filter(|rule| has_changed(rule));
        let taints = Vec::from_iter(changed.filter_map(Rule::valid).map(|spec| &spec.taint));
        let shares_taint = |rule: &Rule| rule.valid().is_none_or(|spec| taints.contains(&&spec.taint));
        let condemns = |rule: &Rule| rule.valid().is_some_and(ValidSpec::condemns_on_timeout);
        rules
            .iter()
            .filter(|rule| shares_taint(rule) || earlier.has(rule) || self.has(rule) || condemns(rule))
            .collect()
    }
}

impl<'a> Gate<'a> {
    /// This is `None` for a rule that waits for no pod.
    fn of(
        rule: &'a Rule,
        context: &Context<'a>,
        awaited: impl Fn(&dyn Requirement, &Setting<'a>) -> Vec<&'a dyn Agent>,
    ) -> Option<Self> {
        let spec = rule.valid().filter(|spec| spec.sources().next().is_some())?;
        let awaited = spec.requirements.iter().map(|requirement| awaited(&**requirement, &context.setting(spec)));
        Some(Self { rule, spec, awaited: awaited.collect() })
    }

    fn on(node: &Node, rule: &'a Rule, context: &Context<'a>) -> Option<Self> {
        rule.selects(node).then(|| Self::of(rule, context, |one, setting| one.awaited(node, setting)))?
    }

    /// An agent that this gate waits for, and that the other's taint keeps away.
    fn waits_behind(&self, other: &Self) -> Option<&'a dyn Agent> {
        self.awaited.iter().flatten().copied().find(|awaited| other.keeps_away(*awaited))
    }

    fn keeps_away(&self, agent: &dyn Agent) -> bool {
        agent.placement().is_kept_off_by(&self.spec.whole_taint)
    }

    fn can_open_before(&self, closed: &[Self]) -> bool {
        let can_run = |agent: &&dyn Agent| !closed.iter().any(|gate| gate.keeps_away(*agent));
        let mut can_be_met = self.awaited.iter().map(|awaited| awaited.iter().all(can_run));
        if self.spec.any_of { can_be_met.any(|can| can) } else { can_be_met.all(|can| can) }
    }
}

/// Says which tolerations are missing, if the rule waits on this node for an agent that its own taint keeps away, or
/// is in a circle of live rules that wait for each other.
pub fn deadlock<'a>(rule: &'a Rule, node: &Node, circles: &Circles, context: &Context<'a>) -> Option<String> {
    let own = Gate::on(node, rule, context)?;
    if let Some(agent) = own.waits_behind(&own) {
        return agent.missing_toleration(&own.spec.whole_taint);
    }
    if !circles.has(rule) {
        return None;
    }
    let suspects = context.rules.iter().filter(|rule| circles.has(rule));
    let mut closed: Vec<_> = suspects.filter_map(|rule| Gate::on(node, rule, context)).collect();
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
            if reached.contains(&&next.rule.uid) {
                continue;
            }
            let Some(agent) = gate.waits_behind(next) else { continue };
            let (name, agent, other, taint) = (&gate.rule.name, agent.title(), &next.rule.name, &next.spec.taint);
            let mut steps = steps.clone();
            steps.push(format!("{name} needs {agent}, which does not tolerate the taint {taint} of {other}"));
            if next.rule.uid == start.rule.uid {
                return Some(steps);
            }
            reached.push(&next.rule.uid);
            paths.push_back((next, steps));
        }
    }
    None
}
