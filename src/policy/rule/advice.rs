//! What is worth saying about a rule before it is stored. The webhook and `kubectl readiness plan` both say it.

use super::{Budget, Rule, RuleSet, ValidSpec};
use crate::policy::time::brief;

/// Names the other live rules with the same taint that could select a node which this one selects.
pub fn conflict(rule: &Rule, rules: &RuleSet) -> Option<String> {
    let spec = rule.live()?;
    let overlaps = |other: &ValidSpec| other.taint == spec.taint && other.selector.overlaps(&spec.selector);
    let others = rules.iter().filter(|other| other.name != rule.name && other.live().is_some_and(overlaps));
    let names: Vec<_> = others.map(|other| format!("'{}'", other.name)).collect();
    (!names.is_empty()).then(|| {
        format!(
            "taint '{}' conflicts with existing rule {}: a node could match both selectors. \
             Use another taint key, or make the selectors disjoint",
            spec.taint,
            names.join(" and ")
        )
    })
}

/// What the spec allows, and its author may not expect.
pub fn warnings(spec: &ValidSpec) -> impl Iterator<Item = String> {
    let others = [hold_after_warning(spec), idle_action_warning(spec)].into_iter().flatten();
    eviction_warning(spec).into_iter().chain(others.map(str::to_owned))
}

fn idle_action_warning(spec: &ValidSpec) -> Option<&'static str> {
    (spec.condemns_on_timeout() && spec.hold_timeout.is_none() && spec.checks.is_empty())
        .then_some("Set holdTimeout: without that or a check no node times out, so timeoutAction does nothing")
}

pub fn hold_after_warning(spec: &ValidSpec) -> Option<&'static str> {
    let spares_nodes_in_service =
        spec.remove_only || spec.is_bootstrap_only() || spec.budget.is_some_and(Budget::gates_new_nodes_only);
    (spec.trusts_labels_to_stay && !spares_nodes_in_service).then_some(
        "Set holdAfter, such as 30s: an agent that restarts can drop its labels for a moment, which taints a healthy node",
    )
}

fn eviction_warning(spec: &ValidSpec) -> Option<String> {
    let caution = "CAUTION: NoExecute with continuous evicts running pods whenever a requirement fails";
    (spec.evicts() && !spec.remove_only).then(|| match (spec.is_bootstrap_only(), spec.hold_after.is_zero()) {
        (true, _) => "NoExecute evicts the pods on any selected node that has not met the rule yet".to_owned(),
        (false, true) => format!("{caution}, however briefly"),
        (false, false) => format!("{caution} for {}", brief(spec.hold_after)),
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::policy::fixtures::rule;

    #[test]
    fn only_an_eviction_or_a_label_with_no_delay_gets_a_warning() {
        let (evicting, labels) = (json!({"effect": "NoExecute"}), json!([{"key": "a", "operator": "Exists"}]));
        let cases = [
            (json!({}), ""),
            (json!({"taint": evicting}), "however briefly"),
            (json!({"taint": evicting, "holdAfter": "90s"}), "fails for 1m30s"),
            (json!({"taint": evicting, "enforcementMode": "bootstrap-only"}), "has not met the rule yet"),
            (json!({"labels": labels, "holdAfter": null}), "taints a healthy node"),
            (json!({"labels": labels, "holdAfter": null, "disruptionBudget": 0}), ""),
            (json!({"labels": labels}), ""),
        ];
        for (changes, ending) in cases {
            let said = String::from_iter(warnings(rule("r", changes).valid().unwrap()));
            assert!(said.ends_with(ending) && said.is_empty() == ending.is_empty(), "{said:?}");
        }
    }
}
