//! `plan`: what applying some rules would do.

mod agents;
mod kept_off;
mod manifest;
mod warnings;
mod yaml;

use agents::Agents;
use anyhow::bail;
use kept_off::Remarks;
use kube::Client;
use manifest::Input;
pub use manifest::read as read_input;
use serde::Serialize;

use super::{
    Answer,
    facts::Facts,
    layout::{CAUTION, GOOD, PLAIN, Page, STRONG, some_of},
    requests::{get_rule, list_nodes},
};
use crate::{
    api::{DryRunResults, RuleStatus},
    cluster::{self, rules},
    policy::{
        node::{MarkerKind, Node},
        plan::{Forecast, change::RuleChange},
        preview::{self, NodeCopy},
        rule::{Rule, ValidSpec},
        status::{Counts, Tally, dry_run_results},
        text::{Text, counted, printable},
    },
};

const UNCHANGED: &str = "unchanged";

#[derive(Serialize)]
pub struct Plan {
    rules: Vec<RulePlan>,
    /// The nodes whose taints change, under all rules together.
    nodes: Vec<NodePlan>,
    /// The warnings that are about no rule in the input.
    warnings: Vec<String>,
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
    /// What is worth a look, and does not fail `--strict`.
    notes: Vec<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct NodePlan {
    name: Text,
    add_taints: Vec<String>,
    remove_taints: Vec<String>,
}

pub async fn ask(client: &Client, input: &Input) -> anyhow::Result<Plan> {
    let stored = rules::list(client, |stored| stored).await?;
    let mut rules: Vec<_> = stored.iter().map(rules::StoredRule::compile_with_status).collect();
    let (mut actions, mut problems) = (Vec::new(), Vec::new());
    for manifest in &input.rules {
        let whole = get_rule(client, &manifest.name).await?.map(serde_json::to_value).transpose()?;
        let Ok(spec) = manifest.applied_over(whole.as_ref()).map_err(|found| problems.extend(found)) else { continue };
        let compiled = ValidSpec::compile(&spec, &[]);
        actions.push(match rules.iter_mut().zip(&stored).find(|((rule, _), _)| *rule.name == manifest.name) {
            Some((_, stored)) if stored.spec().as_ref() == Ok(&spec) => UNCHANGED,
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
    let agents = Agents::read(client, input, &facts).await?;
    agents.show_to(&mut facts);
    let before = Vec::from_iter(list_nodes(client).await?.into_iter().map(NodeCopy::from));
    let context = facts.context(Forecast::AfterDelays);
    let mut after = before.clone();
    for old in stored.iter().map(rules::StoredRule::compile) {
        preview::spare_from_checks(&mut after, &old, &context);
    }
    preview::run_to_end(&mut after, &context);
    let planned = input.rules.iter().filter_map(|manifest| facts.rules.by_name(&manifest.name)).zip(actions);
    let changed = planned.clone().filter(|(_, action)| *action != UNCHANGED).map(|(rule, _)| &rule.name);
    let fleet = Vec::from_iter(after.iter().map(|copy| &copy.node));
    let mut remarks = Remarks::find(&Vec::from_iter(changed), &agents, &fleet, &context);
    let rules = planned.map(|(rule, action)| {
        let counts = Counts::of(rule, &Tally::of(rule, after.iter().map(NodeCopy::state), &context));
        let mut warnings = warnings::of_rule(rule, &counts, &fleet, &facts, &agents);
        // The rule's own trouble may have named the same missing toleration.
        let more = remarks.warnings.remove(&rule.name).into_iter().flatten();
        warnings.extend(Vec::from_iter(more.filter(|warning| !warnings.contains(warning))));
        let clean = |texts: Vec<String>| texts.iter().map(|text| printable(text)).collect();
        let notes = clean(remarks.notes.remove(&rule.name).unwrap_or_default());
        RulePlan { warnings: clean(warnings), notes, ..rule_plan(rule, action, &counts, &before, &after) }
    });
    Ok(Plan {
        rules: rules.collect(),
        nodes: before
            .iter()
            .zip(&after)
            .filter_map(|(before, after)| taint_changes(&before.node, &after.node))
            .collect(),
        warnings: remarks.other_warnings,
    })
}

/// What the rule would do to which nodes, without any warning or note.
fn rule_plan(rule: &Rule, action: &'static str, counts: &Counts, before: &[NodeCopy], after: &[NodeCopy]) -> RulePlan {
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
        dry_run_results: rule.valid().filter(|spec| spec.dry_run).map(|_| dry_run_results(counts)),
        warnings: Vec::new(),
        notes: Vec::new(),
    }
}

/// The summary in a rule's status has upstream's wording, which scripts match on.
fn in_words(results: &DryRunResults) -> String {
    let (added, removed) = (counted(results.taints_to_add, "taint"), counted(results.taints_to_remove, "taint"));
    let silent = match results.risky_operations {
        0 => String::new(),
        count => format!(". Some requirement finds nothing at all on {}", counted(count, "node")),
    };
    format!("would add {added} and remove {removed}{silent}")
}

fn taint_changes(before: &Node, after: &Node) -> Option<NodePlan> {
    let only_on = |one: &Node, other: &Node| {
        one.taints.iter().filter(|taint| !other.taints.contains(taint)).map(ToString::to_string).collect()
    };
    let (add_taints, remove_taints) = (only_on(after, before), only_on(before, after));
    (before.taints != after.taints).then(|| NodePlan { name: before.name.clone(), add_taints, remove_taints })
}

impl Plan {
    pub fn has_warnings(&self) -> bool {
        !self.warnings.is_empty() || self.rules.iter().any(|rule| !rule.warnings.is_empty())
    }

    /// A remark that several rules have stands under the first of them, and names the others.
    fn said_under<'a>(
        &'a self,
        rule: &'a RulePlan,
        remarks: fn(&RulePlan) -> &Vec<String>,
    ) -> impl Iterator<Item = String> + 'a {
        remarks(rule).iter().filter_map(move |remark| {
            let sharers = self.rules.iter().filter(|other| remarks(other).contains(remark));
            match Vec::from_iter(sharers.map(|other| &other.name)).split_first()? {
                (first, _) if **first != rule.name => None,
                (_, []) => Some(remark.clone()),
                (_, others) => Some(format!("{remark} The same goes for {}.", some_of(others))),
            }
        })
    }
}

impl Answer for Plan {
    fn write(&self, page: &mut Page) {
        let gain = self.nodes.iter().filter(|node| !node.add_taints.is_empty()).count();
        let lose = self.nodes.iter().filter(|node| !node.remove_taints.is_empty()).count();
        match self.nodes.len() {
            0 => page.say(GOOD, "No node's taints would change."),
            _ => page.say(CAUTION, &format!("{} would get a taint, and {lose} would lose one.", counted(gain, "node"))),
        }
        self.warnings.iter().for_each(|warning| page.item(CAUTION, "  Warning:  ", warning));
        for rule in &self.rules {
            page.gap();
            let RulePlan { name, action, matched, held, .. } = rule;
            page.say(
                STRONG,
                &format!("Rule {name} ({action}) selects {} and would hold {}", counted(*matched, "node"), held.len()),
            );
            self.said_under(rule, |rule| &rule.warnings).for_each(|text| page.item(CAUTION, "  Warning:  ", &text));
            self.said_under(rule, |rule| &rule.notes).for_each(|text| page.item(PLAIN, "  Note:     ", &text));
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
                page.item(PLAIN, "  Dry run:  ", &in_words(results));
            }
        }
    }

    fn is_all_clear(&self) -> bool {
        self.nodes.is_empty()
    }
}
