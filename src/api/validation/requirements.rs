//! The checks on a rule's lists of requirements.

use std::collections::{BTreeMap, BTreeSet};

use super::{Problems, check_expression, check_selector, is_empty, is_positive_duration, message};
use crate::api::{lists::entries, *};

/// What no two entries of a list may have in common.
type Key = Option<String>;

pub fn check(spec: &RuleSpec, found: &mut Problems) {
    for list in spec.lists() {
        let field = list.field();
        match list {
            List::Conditions(entries) => check_conditions(entries, spec, found),
            List::DaemonSets(entries) => check_list(field, entries, 16, found, check_daemon_set),
            List::DaemonSetSelectors(entries) => check_list(field, entries, 16, found, check_daemon_set_selector),
            List::Pods(entries) => check_list(field, entries, 16, found, check_pod),
            List::Resources(entries) => check_list(field, entries, 16, found, check_resource),
            List::Devices(entries) => check_list(field, entries, 16, found, check_device),
            List::CsiDrivers(entries) => check_list(field, entries, 16, found, check_csi_driver),
            List::Labels(entries) => check_list(field, entries, 16, found, check_label),
            List::Checks(entries) => check_checks(entries, spec, found),
        }
    }
    found.require(count(spec) > 0, "conditions", &message::no_requirement());
}

fn count(spec: &RuleSpec) -> usize {
    spec.lists().into_iter().map(List::len).sum()
}

/// Whether a node could pass again after a reboot on the word of its CSINode, which the kubelet does not clear.
pub fn rejoins_on_drivers_alone(spec: &RuleSpec) -> bool {
    let drivers = entries(&spec.csi_drivers).len();
    let needs_others = count(spec) > drivers && spec.condition_policy != Some(ConditionPolicy::AnyOf);
    !entries(&spec.rejoin_on).is_empty() && drivers > 0 && !needs_others
}

fn check_daemon_set(entry: &DaemonSetRequirement, field: &str, found: &mut Problems) -> Key {
    check_names(Some(&entry.namespace), &entry.name, field, found);
    Some(format!("{}/{}", entry.namespace, entry.name))
}

fn check_daemon_set_selector(entry: &DaemonSetSelectorRequirement, field: &str, found: &mut Problems) -> Key {
    check_names(entry.namespace.as_deref(), &entry.name, field, found);
    found.advise(entry.minimum <= Some(100), &format!("{field}.minimum"), "must be from 0 to 100");
    check_selector_of_entry(&entry.selector, field, found);
    check_list(&format!("{field}.except"), entries(&entry.except), 64, found, |entry, field, found| {
        check_names(Some(&entry.namespace), &entry.name, field, found);
        Some(format!("{}/{}", entry.namespace, entry.name))
    });
    Some(entry.name.clone())
}

fn check_pod(entry: &PodRequirement, field: &str, found: &mut Problems) -> Key {
    check_names(Some(&entry.namespace), &entry.name, field, found);
    found.require(!is_empty(&entry.selector), &format!("{field}.selector"), message::EMPTY_POD_SELECTOR);
    check_selector_of_entry(&entry.selector, field, found);
    Some(entry.name.clone())
}

fn check_resource(entry: &ResourceRequirement, field: &str, found: &mut Problems) -> Key {
    found.require(syntax::is_qualified_name(&entry.name), &format!("{field}.name"), message::RESOURCE_NAME);
    let is_quantity = |text: String| text.len() <= 64 && syntax::parse_quantity(&text).is_some();
    let is_valid = entry.at_least.as_ref().map(ToString::to_string).is_none_or(is_quantity);
    let wanted = "must be a quantity such as 4, 500m or 2Gi, and not negative";
    found.require(is_valid, &format!("{field}.atLeast"), wanted);
    let can_hold = entry.all_healthy != Some(true) || syntax::is_extended_resource(&entry.name);
    found.require(can_hold, &format!("{field}.allHealthy"), message::NEVER_ALL_HEALTHY);
    Some(entry.name.clone())
}

fn check_device(entry: &DeviceRequirement, field: &str, found: &mut Problems) -> Key {
    check_driver(&entry.driver, &format!("{field}.driver"), found);
    let is_valid = entry.at_least.is_none_or(|count| count > 0 && i32::try_from(count).is_ok());
    found.require(is_valid, &format!("{field}.atLeast"), "must be from 1 to 2147483647");
    let attributes = entry.attributes.as_ref().map_or(0, BTreeMap::len);
    found.require(attributes <= 32, &format!("{field}.attributes"), "must have at most 32 items");
    Some(entry.driver.clone())
}

fn check_csi_driver(entry: &CsiDriverRequirement, field: &str, found: &mut Problems) -> Key {
    check_driver(&entry.name, &format!("{field}.name"), found);
    Some(entry.name.clone())
}

/// One key can have several entries, such as Exists beside NotIn.
fn check_label(entry: &SelectorExpression, field: &str, found: &mut Problems) -> Key {
    check_expression(entry, field, found);
    None
}

fn check_names(namespace: Option<&str>, name: &str, field: &str, found: &mut Problems) {
    let are_valid = namespace.is_none_or(syntax::is_dns_label) && syntax::is_dns_subdomain(name);
    found.require(are_valid, field, "namespace and name must be lowercase DNS names");
}

fn check_driver(name: &str, field: &str, found: &mut Problems) {
    let is_valid = name.len() <= 63 && syntax::is_dns_subdomain(&name.to_ascii_lowercase());
    found.require(is_valid, field, "must be a DNS name of at most 63 characters");
}

fn check_selector_of_entry(selector: &LabelSelector, entry: &str, found: &mut Problems) {
    let field = format!("{entry}.selector");
    found.advise(entries(&selector.match_expressions).len() <= 64, &field, "must have at most 64 expressions");
    check_selector(selector, &field, found);
}

fn check_list<T>(
    name: &str,
    entries: &[T],
    most: usize,
    found: &mut Problems,
    check_entry: impl Fn(&T, &str, &mut Problems) -> Key,
) {
    let mut keys = BTreeSet::new();
    found.advise(entries.len() <= most, name, &format!("must have at most {most} entries"));
    for (index, entry) in entries.iter().enumerate() {
        let field = format!("{name}[{index}]");
        let is_new = check_entry(entry, &field, found).is_none_or(|key| keys.insert(key));
        found.advise(is_new, &field, "is listed twice");
    }
}

fn check_conditions(conditions: &[ConditionRequirement], spec: &RuleSpec, found: &mut Problems) {
    let count_is_fine = spec.conditions.is_none() || (1..=32).contains(&conditions.len());
    found.advise(count_is_fine, "conditions", "must have 1 to 32 entries");

    let mut types = BTreeSet::new();
    for (index, condition) in conditions.iter().enumerate() {
        let field = format!("conditions[{index}].type");
        found.advise((1..=316).contains(&condition.type_.chars().count()), &field, "must be 1 to 316 characters");
        found.advise(types.insert(&condition.type_), &field, "is listed twice");
        // A rule that only reads the condition still has a clear meaning.
        if condition.type_ == TIMED_OUT_CONDITION {
            found.add(spec.timeout_action == Some(TimeoutAction::Condition), &field, message::REQUIRES_OWN_CONDITION);
        }
    }

    let any_of = spec.condition_policy == Some(ConditionPolicy::AnyOf);
    if spec.enforcement_mode == EnforcementMode::BootstrapOnly {
        found.advise(!any_of, "conditionPolicy", message::BOOTSTRAP_ANY_OF);
        found.advise(conditions.iter().all(|c| c.default_status.is_none()), "conditions", message::BOOTSTRAP_DEFAULT);
    }
    let met_by_default = conditions.iter().any(|c| c.default_status == Some(c.required_status));
    found.advise(!(any_of && met_by_default), "conditions", message::ALWAYS_OPEN);
}

fn check_checks(checks: &[CheckRequirement], spec: &RuleSpec, found: &mut Problems) {
    check_list("checks", checks, 8, found, |entry, field, found| {
        found.require(syntax::is_dns_label(&entry.name), &format!("{field}.name"), "must be a lowercase DNS label");
        let are_names = syntax::is_dns_label(&entry.namespace) && syntax::is_dns_subdomain(&entry.pod_template);
        found.require(are_names, field, "namespace and podTemplate must be lowercase DNS names");
        let is_timeout = entry.timeout.as_deref().is_none_or(is_positive_duration);
        found.require(is_timeout, &format!("{field}.timeout"), message::POSITIVE_DURATION);
        for (name, count, most) in
            [("attempts", entry.attempts, MOST_ATTEMPTS), ("parallelism", entry.parallelism, 5000)]
        {
            let is_valid = count.is_none_or(|count| (1..=most).contains(&count));
            found.require(is_valid, &format!("{field}.{name}"), &format!("must be from 1 to {most}"));
        }
        Some(entry.name.clone())
    });
    if !checks.is_empty() {
        found.require(spec.condition_policy != Some(ConditionPolicy::AnyOf), "checks", message::CHECKS_ANY_OF);
        found.require(spec.timeout_action != Some(TimeoutAction::Release), "checks", message::CHECKS_RELEASE);
    }
}
