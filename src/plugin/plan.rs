//! `plan`: what applying some rules would do.

use std::collections::BTreeMap;

use anyhow::bail;
use kube::Client;
use serde::Serialize;

use super::{
    Answer,
    facts::Facts,
    layout::{CAUTION, GOOD, PLAIN, Page, STRONG, some_of},
    manifest::Manifest,
    requests::{get_rule, list_nodes},
};
use crate::{
    api::{DryRunResults, RuleStatus},
    cluster::{self, rules},
    policy::{
        node::{MarkerKind, Node},
        plan::{Context, Forecast, change::RuleChange},
        preview::{self, NodeCopy},
        rule::{Rule, ValidSpec, advice},
        status::{Counts, Tally, dry_run_results},
        text::{Text, counted, printable},
        time::brief,
    },
};

#[derive(Serialize)]
pub struct Plan {
    rules: Vec<RulePlan>,
    /// The nodes whose taints change, under all rules together.
    nodes: Vec<NodePlan>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct RulePlan {
    name: Text,
    action: &'static str,
    matched: usize,
    /// Every node that the rule holds once every write has landed.
    held: Vec<Text>,
    taint: Vec<Text>,
    adopt: Vec<Text>,
    release: Vec<Text>,
    complete: Vec<Text>,
    deferred: usize,
    dry_run_results: Option<DryRunResults>,
    warnings: Vec<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct NodePlan {
    name: Text,
    add_taints: Vec<String>,
    remove_taints: Vec<String>,
}

pub async fn ask(client: &Client, manifests: &[Manifest]) -> anyhow::Result<Plan> {
    let stored = rules::list(client, |stored| stored).await?;
    let mut rules: Vec<_> = stored.iter().map(rules::StoredRule::compile_with_status).collect();
    let (mut actions, mut problems) = (Vec::new(), Vec::new());
    for manifest in manifests {
        let whole = get_rule(client, &manifest.name).await?.map(serde_json::to_value).transpose()?;
        let Ok(spec) = manifest.applied_over(whole.as_ref()).map_err(|found| problems.extend(found)) else { continue };
        let compiled = ValidSpec::compile(&spec, &[]);
        actions.push(match rules.iter_mut().zip(&stored).find(|((rule, _), _)| *rule.name == manifest.name) {
            Some((_, stored)) if stored.spec().as_ref() == Ok(&spec) => "unchanged",
            Some(((rule, _), _)) => {
                rule.spec = compiled;
                "update"
            }
            None => {
                rules.push((Rule::unstored(&manifest.name, compiled, cluster::now().wall), RuleStatus::default()));
                "create"
            }
        });
    }
    if !problems.is_empty() {
        bail!("the API server would refuse this:\n  {}", problems.join("\n  "));
    }

    let mut facts = Facts::about(client, rules).await;
    facts.read_helpful_sources(client, None).await;
    let before = Vec::from_iter(list_nodes(client).await?.into_iter().map(NodeCopy::from));
    let context = facts.context(Forecast::AfterDelays);
    let mut after = before.clone();
    for old in stored.iter().map(rules::StoredRule::compile) {
        preview::spare_from_new_checks(&mut after, &old, &context);
    }
    preview::run_to_end(&mut after, &context);
    let planned = manifests.iter().filter_map(|manifest| facts.rules.by_name(&manifest.name)).zip(actions);
    Ok(Plan {
        rules: planned.map(|(rule, action)| rule_plan(rule, action, &before, &after, &facts)).collect(),
        nodes: before
            .iter()
            .zip(&after)
            .filter_map(|(before, after)| taint_changes(&before.node, &after.node))
            .collect(),
    })
}

fn rule_plan(rule: &Rule, action: &'static str, before: &[NodeCopy], after: &[NodeCopy], facts: &Facts) -> RulePlan {
    let context = &facts.context(Forecast::AfterDelays);
    let counts = Counts::of(rule, &Tally::of(rule, after.iter().map(NodeCopy::state), context));
    let nodes = |wanted: &dyn Fn(&Node, &NodeCopy) -> bool| {
        before
            .iter()
            .zip(after)
            .filter(|(old, new)| wanted(&old.node, new))
            .map(|(old, _)| old.node.name.clone())
            .collect()
    };
    let holds = |node: &Node| rule.hold_on(node).is_some();
    let is_tainted = |node: &Node| rule.valid().is_some_and(|spec| node.has_taint(&spec.taint));
    let did = |new: &NodeCopy, what: fn(&RuleChange) -> bool| {
        new.written.iter().flat_map(|change| &change.rules).any(|change| change.uid == rule.uid && what(change))
    };
    RulePlan {
        name: rule.name.clone(),
        action,
        matched: counts.summary.matched,
        held: nodes(&|_, new| holds(&new.node)),
        taint: nodes(&|old, new| holds(&new.node) && !is_tainted(old)),
        adopt: nodes(&|old, new| holds(&new.node) && !holds(old) && is_tainted(old)),
        release: nodes(&|old, new| !holds(&new.node) && (holds(old) || did(new, |change| change.action.is_some()))),
        complete: nodes(&|_, new| did(new, |change| change.mark == Some(MarkerKind::Completed))),
        deferred: counts.summary.deferred,
        dry_run_results: rule.valid().filter(|spec| spec.dry_run).map(|_| dry_run_results(&counts)),
        warnings: warnings(rule, &counts, after, facts).iter().map(|warning| printable(warning)).collect(),
    }
}

fn taint_changes(before: &Node, after: &Node) -> Option<NodePlan> {
    let only_on = |one: &Node, other: &Node| {
        one.taints.iter().filter(|taint| !other.taints.contains(taint)).map(ToString::to_string).collect()
    };
    let (add_taints, remove_taints) = (only_on(after, before), only_on(before, after));
    (before.taints != after.taints).then(|| NodePlan { name: before.name.clone(), add_taints, remove_taints })
}

fn warnings(rule: &Rule, counts: &Counts, fleet: &[NodeCopy], facts: &Facts) -> Vec<String> {
    let context = &facts.context(Forecast::AfterDelays);
    let spec = match &rule.spec {
        Ok(spec) => spec,
        Err(problem) => return vec![format!("The rule stays invalid, and touches no node: {problem}")],
    };
    let nodes: Vec<_> = fleet.iter().map(|copy| &copy.node).collect();
    let of_requirements =
        spec.requirements.iter().filter_map(|requirement| requirement.warning(&nodes, &context.setting(spec)));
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
        .chain(advice::autoscaler_warnings(spec))
        .map(|warning| format!("{warning}."))
        .chain(context.notes(spec));
    others.into_iter().flatten().chain(of_spec).chain(of_requirements).chain(obstacles(spec, &nodes, context)).collect()
}

/// What keeps nodes from getting what the rule needs, each with the nodes on which it does.
fn obstacles(spec: &ValidSpec, fleet: &[&Node], context: &Context) -> Vec<String> {
    let mut found = BTreeMap::<_, Vec<_>>::new();
    for node in fleet.iter().filter(|node| spec.selector.matches(node)) {
        for obstacle in spec.requirements.iter().flat_map(|needed| needed.obstacles(node, &context.setting(spec))) {
            found.entry(obstacle).or_default().push(node.name.clone());
        }
    }
    let describe = |(obstacle, nodes): (_, Vec<_>)| {
        format!("On {} ({}): {obstacle}", counted(nodes.len(), "node"), some_of(&nodes))
    };
    found.into_iter().map(describe).collect()
}

impl Answer for Plan {
    fn write(&self, page: &mut Page) {
        let gain = self.nodes.iter().filter(|node| !node.add_taints.is_empty()).count();
        let lose = self.nodes.iter().filter(|node| !node.remove_taints.is_empty()).count();
        match self.nodes.len() {
            0 => page.say(GOOD, "No node's taints would change."),
            _ => page.say(CAUTION, &format!("{} would get a taint, and {lose} would lose one.", counted(gain, "node"))),
        }
        for rule in &self.rules {
            page.gap();
            let RulePlan { name, action, matched, held, .. } = rule;
            page.say(
                STRONG,
                &format!("Rule {name} ({action}) selects {} and would hold {}", counted(*matched, "node"), held.len()),
            );
            rule.warnings.iter().for_each(|warning| page.item(CAUTION, "  Warning:  ", warning));
            let lists = [
                ("Taint:", &rule.taint),
                ("Adopt:", &rule.adopt),
                ("Release:", &rule.release),
                ("Complete:", &rule.complete),
            ];
            for (verb, nodes) in lists.into_iter().filter(|(_, nodes)| !nodes.is_empty()) {
                page.item(
                    PLAIN,
                    &format!("  {verb:10}"),
                    &format!("{}: {}", counted(nodes.len(), "node"), some_of(nodes)),
                );
            }
            if rule.deferred > 0 {
                page.item(
                    PLAIN,
                    "  Defer:    ",
                    &format!("{}, for lack of room in disruptionBudget", counted(rule.deferred, "node")),
                );
            }
            if let Some(results) = &rule.dry_run_results {
                page.item(PLAIN, "  Dry run:  ", &results.summary);
            }
        }
    }

    fn is_all_clear(&self) -> bool {
        self.nodes.is_empty()
    }
}
