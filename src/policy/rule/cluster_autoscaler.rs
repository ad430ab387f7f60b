//! What Cluster Autoscaler would make of a rule's taint. `docs/reference/autoscalers.md` has the facts behind each warning.

use std::time::Duration;

use super::{Budget, Check, Rule, RuleSet, ValidSpec};
use crate::policy::time::brief;

const STARTUP_PREFIXES: [&str; 2] =
    ["startup-taint.cluster-autoscaler.kubernetes.io/", "ignore-taint.cluster-autoscaler.kubernetes.io/"];
const STATUS_PREFIX: &str = "status-taint.cluster-autoscaler.kubernetes.io/";
/// After this long, a node with a start-up taint counts as unready.
const STARTUP_PATIENCE: Duration = Duration::from_secs(15 * 60);
const HALTS: &str = "stops scaling the whole cluster once more than three nodes and more than 45% are unready";

fn has_startup_key(spec: &ValidSpec) -> bool {
    STARTUP_PREFIXES.iter().any(|prefix| spec.taint.key.starts_with(prefix))
}

/// `rules` are all the rules, as they will be.
pub fn warnings(spec: &ValidSpec, rules: &RuleSet) -> Vec<String> {
    if has_startup_key(spec) {
        of_startup_key(spec)
    } else if spec.taint.key.starts_with(STATUS_PREFIX) {
        Vec::from_iter(of_status_key(spec, rules))
    } else {
        Vec::new()
    }
}

fn of_startup_key(spec: &ValidSpec) -> Vec<String> {
    let (mut warnings, patience) = (Vec::new(), brief(STARTUP_PATIENCE));
    let lets_go_in_time = spec.releases_on_timeout() && spec.hold_timeout.is_some_and(|time| time < STARTUP_PATIENCE);
    if !spec.is_bootstrap_only() && !spec.remove_only && !spec.budget.is_some_and(Budget::gates_new_nodes_only) {
        warnings.push(format!(
            "This rule puts a start-up key on nodes in service. Cluster Autoscaler counts those as unready, and {HALTS}. \
             Use a key under {STATUS_PREFIX}"
        ));
    } else if !lets_go_in_time {
        let remedy = match spec.checks.is_empty() {
            true => "Use the pair of rules in docs/reference/autoscalers.md, which lets go of this taint in time",
            false => "A rule with checks cannot let go in time, so set holdTimeout and alert on it",
        };
        warnings.push(format!(
            "Cluster Autoscaler counts a node that keeps a start-up taint for {patience} as unready, and {HALTS}. {remedy}"
        ));
    }
    let longest = spec.checks.iter().map(Check::longest).fold(Duration::ZERO, Duration::saturating_add);
    if longest > STARTUP_PATIENCE {
        warnings.push(format!(
            "The checks can take {}, and Cluster Autoscaler adds another node for each {patience} that they do",
            brief(longest)
        ));
    }
    warnings
}

fn of_status_key(spec: &ValidSpec, rules: &RuleSet) -> Option<String> {
    let others = rules.iter().filter(|rule| !rule.terminating).filter_map(Rule::valid);
    let partners =
        Vec::from_iter(others.filter(|other| has_startup_key(other) && other.selector.overlaps(&spec.selector)));
    if partners.is_empty() {
        return Some(
            "Cluster Autoscaler takes a new node with this key for one that has no room, and adds node after node. Pair \
             the rule with a bootstrap-only one that has a start-up key, as in docs/reference/autoscalers.md"
                .to_owned(),
        );
    }
    let alone = spec.checks.iter().find(|check| partners.iter().all(|partner| partner.check(&check.key).is_none()))?;
    Some(format!(
        "Cluster Autoscaler adds more nodes while check {} runs under this key alone. Move the check to the rule that has \
         the start-up key",
        alone.name
    ))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::policy::fixtures::rule;

    fn with_key(prefix: &str, mut changes: Value) -> Rule {
        json_patch::merge(&mut changes, &json!({"taint": {"key": format!("{prefix}a")}}));
        rule(prefix.split_once('-').unwrap().0, changes)
    }

    #[test]
    fn only_the_pair_that_works_gets_no_warning() {
        let checks = json!([{"name": "c", "namespace": "ns", "podTemplate": "t"}]);
        let startup = |mut changes: Value| {
            json_patch::merge(&mut changes, &json!({"enforcementMode": "bootstrap-only"}));
            with_key(STARTUP_PREFIXES[0], changes)
        };
        let releasing = |after: &str| startup(json!({"holdTimeout": after, "timeoutAction": "Release"}));
        let status = |changes| with_key(STATUS_PREFIX, changes);
        let cases: [(Vec<Rule>, &[&str]); 9] = [
            (vec![rule("plain", json!({}))], &[]),
            (vec![releasing("13m"), status(json!({}))], &[]),
            (vec![releasing("15m")], &["Use the pair"]),
            (vec![startup(json!({}))], &["Use the pair"]),
            (vec![with_key(STARTUP_PREFIXES[1], json!({}))], &["nodes in service"]),
            (vec![status(json!({}))], &["node after node"]),
            (vec![releasing("13m"), status(json!({"nodeSelector": {"matchLabels": {"pool": "b"}}}))], &["node after"]),
            (vec![releasing("13m"), status(json!({"checks": checks}))], &["Move the check"]),
            (vec![startup(json!({"checks": checks})), status(json!({}))], &["cannot let go", "can take 20m"]),
        ];
        for (rules, expected) in cases {
            let rules = RuleSet::new(rules);
            let said = Vec::from_iter(rules.iter().flat_map(|rule| warnings(rule.valid().unwrap(), &rules)));
            let is_as_expected = said.len() == expected.len() && said.iter().zip(expected).all(|(a, b)| a.contains(b));
            assert!(is_as_expected, "{said:?} for {expected:?}");
        }
    }
}
