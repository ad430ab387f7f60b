//! The checks on a rule's lists of requirements.

use std::collections::BTreeSet;

use super::{Problems, check_expression, check_selector, message};
use crate::api::{ConditionPolicy, EnforcementMode, RuleSpec, syntax};

const DNS_NAMES: &str = "namespace and name must be lowercase DNS names";

pub fn check(spec: &RuleSpec, found: &mut Problems) {
    check_conditions(spec, found);
    let counts = [
        spec.conditions.iter().flatten().count(),
        check_list("daemonSets", &spec.daemon_sets, found, |entry, field, found| {
            found.require(
                syntax::is_dns_label(&entry.namespace) && syntax::is_dns_subdomain(&entry.name),
                field,
                DNS_NAMES,
            );
            Some(format!("{}/{}", entry.namespace, entry.name))
        }),
        check_list("daemonSetSelectors", &spec.daemon_set_selectors, found, |entry, field, found| {
            found.require(
                syntax::is_dns_label(&entry.namespace) && syntax::is_dns_subdomain(&entry.name),
                field,
                DNS_NAMES,
            );
            found.advise(entry.minimum <= Some(100), &format!("{field}.minimum"), "must be from 0 to 100");
            let expressions = entry.selector.match_expressions.iter().flatten().count();
            found.advise(expressions <= 64, &format!("{field}.selector"), "must have at most 64 expressions");
            check_selector(&entry.selector, &format!("{field}.selector"), found);
            Some(entry.name.clone())
        }),
        check_list("resources", &spec.resources, found, |entry, field, found| {
            found.require(syntax::is_qualified_name(&entry.name), &format!("{field}.name"), message::RESOURCE_NAME);
            let is_quantity = |text: String| text.len() <= 64 && syntax::parse_quantity(&text).is_some();
            let is_valid = entry.at_least.as_ref().map(ToString::to_string).is_none_or(is_quantity);
            found.require(
                is_valid,
                &format!("{field}.atLeast"),
                "must be a quantity such as 4, 500m or 2Gi, and not negative",
            );
            Some(entry.name.clone())
        }),
        check_list("csiDrivers", &spec.csi_drivers, found, |entry, field, found| {
            let is_valid = entry.name.len() <= 63 && syntax::is_dns_subdomain(&entry.name.to_ascii_lowercase());
            found.require(is_valid, &format!("{field}.name"), "must be a DNS name of at most 63 characters");
            Some(entry.name.clone())
        }),
        // One key can have several entries, such as Exists beside NotIn.
        check_list("labels", &spec.labels, found, |entry, field, found| {
            check_expression(entry, field, found);
            None
        }),
    ];
    found.require(counts.iter().any(|count| *count > 0), "conditions", message::NO_REQUIREMENT);
}

/// Whether a node could pass again after a reboot on the word of its CSINode, which the kubelet does not clear.
pub fn rejoins_on_drivers_alone(spec: &RuleSpec) -> bool {
    fn has<T>(list: &Option<Vec<T>>) -> bool {
        list.as_ref().is_some_and(|entries| !entries.is_empty())
    }
    let has_others = has(&spec.conditions)
        || has(&spec.daemon_sets)
        || has(&spec.daemon_set_selectors)
        || has(&spec.resources)
        || has(&spec.labels);
    let needs_others = has_others && spec.condition_policy != Some(ConditionPolicy::AnyOf);
    has(&spec.rejoin_on) && has(&spec.csi_drivers) && !needs_others
}

/// Returns the number of entries. `check_entry` returns what no two entries may have in common.
fn check_list<T>(
    name: &str,
    list: &Option<Vec<T>>,
    found: &mut Problems,
    check_entry: impl Fn(&T, &str, &mut Problems) -> Option<String>,
) -> usize {
    let (entries, mut keys) = (list.as_deref().unwrap_or_default(), BTreeSet::new());
    found.advise(entries.len() <= 16, name, "must have at most 16 entries");
    for (index, entry) in entries.iter().enumerate() {
        let field = format!("{name}[{index}]");
        let is_new = check_entry(entry, &field, found).is_none_or(|key| keys.insert(key));
        found.advise(is_new, &field, "is listed twice");
    }
    entries.len()
}

fn check_conditions(spec: &RuleSpec, found: &mut Problems) {
    let conditions = spec.conditions.as_deref().unwrap_or_default();
    let count_is_fine = spec.conditions.is_none() || (1..=32).contains(&conditions.len());
    found.advise(count_is_fine, "conditions", "must have 1 to 32 entries");

    let mut types = BTreeSet::new();
    for (index, condition) in conditions.iter().enumerate() {
        let field = format!("conditions[{index}].type");
        found.advise((1..=316).contains(&condition.type_.chars().count()), &field, "must be 1 to 316 characters");
        found.advise(types.insert(&condition.type_), &field, "is listed twice");
    }

    let any_of = spec.condition_policy == Some(ConditionPolicy::AnyOf);
    if spec.enforcement_mode == EnforcementMode::BootstrapOnly {
        found.advise(!any_of, "conditionPolicy", message::BOOTSTRAP_ANY_OF);
        found.advise(conditions.iter().all(|c| c.default_status.is_none()), "conditions", message::BOOTSTRAP_DEFAULT);
    }
    let met_by_default = conditions.iter().any(|c| c.default_status == Some(c.required_status));
    found.advise(!(any_of && met_by_default), "conditions", message::ALWAYS_OPEN);
}
