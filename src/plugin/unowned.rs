//! Taints that no rule holds or selects. Most are leftovers, but some only wait for their node to be labelled.

use serde::Serialize;

use super::layout::{CAUTION, PLAIN, Page};
use crate::policy::{
    node::{Node, Taint},
    rule::RuleSet,
    status::unowned_taints,
    text::Text,
};

#[derive(PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Unowned {
    pub taint: String,
    /// The rules that have this taint, and do not select the node.
    pub awaiting_labels: Vec<AwaitedLabels>,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct AwaitedLabels {
    pub rule: Text,
    pub missing_labels: Vec<String>,
}

impl Unowned {
    pub fn on<'a>(node: &'a Node, rules: &'a RuleSet) -> impl Iterator<Item = Self> {
        unowned_taints(node, rules).map(|taint| Self::new(taint, node, rules))
    }

    pub fn new(taint: &Taint, node: &Node, rules: &RuleSet) -> Self {
        let awaiting = rules.iter().filter(|rule| !rule.terminating).filter_map(|rule| {
            let spec = rule.valid().filter(|spec| taint.is(&spec.taint))?;
            let missing_labels = spec.selector.unmet_by(node).map(ToString::to_string).collect();
            Some(AwaitedLabels { rule: rule.name.clone(), missing_labels })
        });
        Self { taint: taint.to_string(), awaiting_labels: awaiting.collect() }
    }

    /// Says what to do. Removing a rule's taint would open its gate, so that is advised only if no rule has it.
    pub fn write_advice(&self, page: &mut Page, node: &str) {
        if self.awaiting_labels.is_empty() {
            return page.item(PLAIN, "  Next:   ", &format!("kubectl taint node {node} {}-", self.taint));
        }
        self.awaiting_labels.iter().for_each(|awaited| page.item(CAUTION, "  Label:  ", &awaited.describe()));
        let advice = "Find out what should set that label. The rule then takes the taint over. On a node that is not \
                      meant for the rule, the taint is a mistake in how the node registers.";
        page.item(PLAIN, "  Next:   ", advice);
    }
}

impl AwaitedLabels {
    pub fn describe(&self) -> String {
        let labels = self.missing_labels.join(" and ");
        format!("Rule {} has this taint, and selects a node only once it has the label {labels}.", self.rule)
    }
}
