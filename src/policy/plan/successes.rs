//! The writes that keep a pod's success on its Node, so that a clean-up of finished pods changes nothing.
//!
//! A success belongs to the node and the requirement, whichever rules have that requirement.

use super::{Context, change::RuleChange};
use crate::policy::{
    node::{
        Node,
        success::{SUCCESS_PREFIX, Success},
    },
    rule::{Rule, ValidSpec},
    text::Text,
};

/// A change to one annotation. With no success, it removes the annotation.
#[derive(Clone, Debug, PartialEq)]
pub struct SuccessEdit {
    key: Text,
    success: Option<Success>,
}

/// The rule's selector does not matter here, because a node may get its label only when the pod has long gone.
pub fn of_rule(rule: &Rule, node: &Node, context: &Context) -> Vec<SuccessEdit> {
    match rule.valid() {
        Some(spec) if rule.terminating => {
            let left = spec.success_keys().filter(|key| node.has_success_annotation(key) && !is_needed(key, context));
            left.map(SuccessEdit::removing).collect()
        }
        Some(spec) if !spec.dry_run => to_store(spec, node, context),
        _ => Vec::new(),
    }
}

fn to_store(spec: &ValidSpec, node: &Node, context: &Context) -> Vec<SuccessEdit> {
    let edits = spec.requirements.iter().filter_map(|requirement| {
        let key = requirement.success_key()?;
        let latest = requirement.latest_success(node, &context.setting(spec))?;
        // A later success matters only after a reboot. Otherwise each run of a CronJob would cost a write.
        let is_due = node.stored_success(key).is_none_or(|stored| spec.rejoins_on_reboot && *stored != latest);
        is_due.then(|| SuccessEdit { key: key.clone(), success: Some(latest) })
    });
    edits.collect()
}

/// Whether a rule that is staying has the requirement with this key. An invalid one may, for all that is known.
fn is_needed(key: &Text, context: &Context) -> bool {
    let mut staying = context.rules.iter().filter(|rule| !rule.terminating);
    staying.any(|rule| rule.valid().is_none_or(|spec| spec.success_keys().any(|own| own == key)))
}

/// Removes the successes of requirements that no rule has any more.
pub fn leftovers(node: &Node, context: &Context) -> Vec<RuleChange> {
    let is_a_rules = |key: &Text| {
        context.rules.iter().filter_map(Rule::valid).flat_map(ValidSpec::success_keys).any(|own| own == key)
    };
    let keys = node.successes.iter().map(|(key, _)| key).filter(|key| !is_needed(key, context) && !is_a_rules(key));
    keys.map(|key| RuleChange { successes: vec![SuccessEdit::removing(key)], ..RuleChange::for_rule(key, key) })
        .collect()
}

impl SuccessEdit {
    fn removing(key: &Text) -> Self {
        Self { key: key.clone(), success: None }
    }

    /// The annotation's key, and its value unless it is removed.
    pub fn annotation(&self) -> (String, Option<String>) {
        let value = self.success.as_ref().and_then(|success| serde_json::to_string(success).ok());
        (format!("{SUCCESS_PREFIX}{}", self.key), value)
    }

    pub fn apply_to(&self, node: &mut Node) {
        node.successes.retain(|(key, _)| *key != self.key);
        if self.success.is_some() {
            node.successes.push((self.key.clone(), self.success.clone()));
        }
    }

    pub fn is_applied_to(&self, node: &Node) -> bool {
        match &self.success {
            Some(success) => node.stored_success(&self.key) == Some(success),
            None => !node.has_success_annotation(&self.key),
        }
    }
}
