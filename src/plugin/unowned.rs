//! Taints that no rule holds or acts on. Most are leftovers, but some wait for a label, or for a rule that is not live.

use serde::Serialize;

use super::layout::{CAUTION, PLAIN, Page};
use crate::policy::{
    node::{Node, Taint},
    plan::Context,
    rule::RuleSet,
    status::unowned_taints,
    text::Text,
};

#[derive(Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Unowned {
    pub taint: String,
    /// The rules that have this taint, and do not select the node.
    pub awaiting_labels: Vec<AwaitedLabels>,
    /// The rules that have this taint and select the node, but are suspended or in dry run.
    pub idle_rules: Vec<IdleRule>,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct AwaitedLabels {
    pub rule: Text,
    pub missing_labels: Vec<String>,
}

#[derive(PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct IdleRule {
    rule: Text,
    /// The field that keeps the rule from acting.
    field: &'static str,
}

impl Unowned {
    pub fn on<'a>(node: &'a Node, context: &Context<'a>) -> impl Iterator<Item = Self> + use<'a> {
        let rules = context.rules;
        unowned_taints(node, context).map(|taint| Self::new(taint, node, rules))
    }

    pub fn new(taint: &Taint, node: &Node, rules: &RuleSet) -> Self {
        let mut unowned = Self { taint: taint.to_string(), ..Self::default() };
        for rule in rules.iter().filter(|rule| !rule.terminating) {
            let Some(spec) = rule.valid().filter(|spec| taint.is(&spec.taint)) else { continue };
            let missing_labels = Vec::from_iter(spec.selector.unmet_by(node).map(ToString::to_string));
            let (rule, field) = (rule.name.clone(), if spec.dry_run { "dryRun" } else { "suspend" });
            if missing_labels.is_empty() {
                unowned.idle_rules.push(IdleRule { rule, field });
            } else {
                unowned.awaiting_labels.push(AwaitedLabels { rule, missing_labels });
            }
        }
        unowned
    }

    /// Adds what was found for the same taint on another node.
    pub fn merge(&mut self, other: Self) {
        fn unite<T: Ord>(known: &mut Vec<T>, more: Vec<T>) {
            known.extend(more);
            known.sort();
            known.dedup();
        }
        unite(&mut self.awaiting_labels, other.awaiting_labels);
        unite(&mut self.idle_rules, other.idle_rules);
    }

    /// Whether a rule takes the taint over by itself, once the node has a label.
    pub fn awaits_label(&self) -> bool {
        !self.awaiting_labels.is_empty() && self.idle_rules.is_empty()
    }

    /// Says what to do. Removing a rule's taint would open its gate, so that is advised only if no rule has it.
    pub fn write_advice(&self, page: &mut Page, node: &str) {
        for IdleRule { rule, field } in &self.idle_rules {
            let state = if *field == "dryRun" { "in dry run" } else { "suspended" };
            page.item(
                CAUTION,
                "  Rule:   ",
                &format!("Rule {rule} has this taint, but is {state} and does not lift it."),
            );
            let advice = format!("Set its {field} to false, or run: kubectl readiness bypass {rule} --for 2h");
            page.item(PLAIN, "  Next:   ", &advice);
        }
        self.awaiting_labels.iter().for_each(|awaited| page.item(CAUTION, "  Label:  ", &awaited.describe()));
        if self.awaits_label() {
            let advice = "Find out what should set that label. The rule then takes the taint over. On a node that is \
                          not meant for the rule, the taint is a mistake in how the node registers.";
            page.item(PLAIN, "  Next:   ", advice);
        } else if self.idle_rules.is_empty() {
            page.item(PLAIN, "  Next:   ", &format!("kubectl taint node {node} {}-", self.taint));
        }
    }
}

impl AwaitedLabels {
    pub fn describe(&self) -> String {
        let labels = self.missing_labels.join(" and ");
        format!("Rule {} has this taint, and selects a node only once it has the label {labels}.", self.rule)
    }
}
