//! What `plan` warns of.

use std::collections::BTreeMap;

use super::agents::Agents;
use crate::{
    plugin::{facts::Facts, layout::some_of},
    policy::{
        node::{Node, Placement, Taint},
        plan::{Context, Forecast},
        requirements::Interest,
        rule::{Check, Rule, ValidSpec, advice, cluster_autoscaler},
        status::Counts,
        text::counted,
        time::brief,
    },
};

pub fn of_rule(rule: &Rule, counts: &Counts, fleet: &[&Node], facts: &Facts, agents: &Agents) -> Vec<String> {
    let context = &facts.context(Forecast::AfterDelays);
    let spec = match &rule.spec {
        Ok(spec) => spec,
        Err(problem) => return vec![format!("The rule stays invalid, and touches no node: {problem}")],
    };
    let setting = context.setting(spec);
    // No node has the pods of a DaemonSet that is yet to be applied, and that is no sign of a mistake.
    let unprovided = spec.requirements.iter().filter(|requirement| {
        !agents.changed.iter().any(|blueprint| requirement.interest_in(blueprint, &setting) == Interest::Awaits)
    });
    let absences = unprovided.filter_map(|requirement| requirement.absence(fleet, &setting));
    let absences = absences.filter(|absence| absence.is_worth_a_warning(counts.summary.matched > 0));
    let others = [
        rule.terminating.then(|| "The rule is being deleted, and applying it does not stop that.".to_owned()),
        spec.suspend.then(|| "The rule is suspended, so it neither taints nor releases.".to_owned()),
        spec.bypassed_for(context.now.wall)
            .map(|left| format!("The rule is bypassed for another {}, and holds no node until then.", brief(left))),
        (spec.needs_extra_key() && !facts.is_known_extra_key(&spec.taint.key)).then(|| {
            format!("The rule does nothing unless the controller has {} in its --extra-taint-keys.", spec.taint.key)
        }),
        (counts.summary.matched == 0).then(|| format!("The selector {} matches no node.", spec.selector)),
        advice::conflict(rule, context.rules)
            .map(|conflict| format!("The webhook, if installed, refuses it: {conflict}.")),
        counts.trouble(rule, context).map(|trouble| trouble.message),
    ];
    let of_spec = advice::warnings(spec)
        .chain(cluster_autoscaler::warnings(spec, context.rules))
        .map(|warning| format!("{warning}."))
        .chain(context.notes(spec));
    let of_nodes = obstacles(spec, fleet, agents, context);
    others
        .into_iter()
        .flatten()
        .chain(of_spec)
        .chain(absences.map(|absence| absence.to_string()))
        .chain(missing_templates(spec, agents))
        .chain(of_nodes)
        .collect()
}

fn missing_templates(spec: &ValidSpec, agents: &Agents) -> impl Iterator<Item = String> {
    spec.checks.iter().filter(|check| agents.lacks_template(check)).map(|check| {
        let (namespace, template) = (&check.namespace, &check.template);
        format!(
            "PodTemplate {namespace}/{template} is neither in the cluster nor in the input, so check {} cannot run.",
            check.name
        )
    })
}

/// What keeps the pod of a check off the node. The controller adds a toleration for the taint of every rule.
fn obstacle_to_check(check: &Check, template: &Placement, node: &Node, context: &Context) -> Option<String> {
    let repels = |taint: &&Taint| template.is_kept_off_by(taint) && taint.is_lasting(context.rules.taint_keys());
    let cause = match template.unmet_need(node) {
        Some(need) => format!("needs {need}"),
        None => format!("does not tolerate the taint {}", node.taints.iter().find(repels)?),
    };
    Some(format!(
        "Check {} cannot run there, because PodTemplate {}/{} {cause}.",
        check.name, check.namespace, check.template
    ))
}

/// What keeps nodes from getting what the rule needs, each with the nodes on which it does.
fn obstacles(spec: &ValidSpec, fleet: &[&Node], agents: &Agents, context: &Context) -> Vec<String> {
    let mut found = BTreeMap::<_, Vec<_>>::new();
    for node in fleet.iter().filter(|node| spec.selector.matches(node)) {
        let of_requirements =
            spec.requirements.iter().flat_map(|needed| needed.obstacles(node, &context.setting(spec)));
        let of_checks =
            spec.checks.iter().filter_map(|check| obstacle_to_check(check, agents.template(check)?, node, context));
        for obstacle in of_requirements.chain(of_checks) {
            found.entry(obstacle).or_default().push(node.name.clone());
        }
    }
    let describe = |(obstacle, nodes): (_, Vec<_>)| {
        format!("On {} ({}): {obstacle}", counted(nodes.len(), "node"), some_of(&nodes))
    };
    found.into_iter().map(describe).collect()
}
