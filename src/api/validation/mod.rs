//! The CRD's checks, for a rule that no API server has seen: `kubectl readiness plan`, and rules that were stored
//! under a looser CRD. A cluster test keeps the two in agreement.

mod requirements;

use std::{fmt, time::Duration};

use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;

pub use requirements::rejoins_on_drivers_alone;

use super::{
    EnforcementMode, LabelSelector, RuleSpec, RuleTaint, SelectorExpression, SelectorOperator, TIMED_OUT_LABEL,
    TimeoutAction, syntax,
};

pub mod message {
    use crate::api::{
        List,
        syntax::{MANAGED_PREFIXES, RESERVED_DOMAINS},
    };

    pub const EMPTY_POD_SELECTOR: &str =
        "the selector must not be empty, or any pod in the namespace would open the gate";
    pub const NEVER_ALL_HEALTHY: &str = "allHealthy is only for extended resources, such as nvidia.com/gpu. A node \
                                         reserves a part of its cpu, memory and the like, so it might never pass";
    pub const RESOURCE_NAME: &str = "a resource name must be a qualified name, such as nvidia.com/gpu";
    pub const BOOTSTRAP_ANY_OF: &str = "conditionPolicy anyOf is not supported with bootstrap-only";
    pub const BOOTSTRAP_DEFAULT: &str = "defaultStatus is not supported with bootstrap-only";
    pub const ALWAYS_OPEN: &str =
        "with anyOf, a defaultStatus must not equal its requiredStatus: the gate would always be open";
    pub const CONTINUOUS_RELEASE: &str = "timeoutAction Release needs enforcementMode bootstrap-only";
    pub const REJOIN_ON_DRIVERS: &str = "with rejoinOn, csiDrivers alone must not pass a node, because a driver stays \
                                         listed after a reboot even if it is dead. Add the driver's DaemonSet to \
                                         daemonSets, and use conditionPolicy allOf";
    pub const SELECTS_TIMED_OUT: &str = "nodeSelector must not use the label readiness.k8s.io/timed-out, which rules \
                                         set and remove themselves; select on another label";
    pub const REQUIRES_TIMED_OUT: &str =
        "with timeoutAction Label, labels must not use readiness.k8s.io/timed-out, which this rule sets itself";
    pub const REQUIRES_OWN_CONDITION: &str =
        "a rule must not require the condition ReadinessTimedOut, which rules set and remove themselves";
    pub const CHECKS_ANY_OF: &str =
        "checks cannot be used with conditionPolicy anyOf, because a check starts only once all else is met";
    pub const CHECKS_RELEASE: &str =
        "checks cannot be used with timeoutAction Release, which would put a node that failed into service";
    pub const TIMESTAMP: &str = "must be a time such as 2026-01-02T15:04:05Z, before the year 9999";
    pub const KEY_SEPARATOR: &str = "taint key must have exactly one '/' separator";
    pub const KEY_DOMAIN: &str = "taint key must be a qualified name, such as example.com/agent-not-ready";
    pub const KEY_LENGTH: &str = "taint key name must be 1-63 characters";
    pub const KEY_CHARACTERS: &str = "taint key name must consist of alphanumeric characters, '-', '_' or '.', \
                                      and must start and end with an alphanumeric character";
    pub const TAINT_VALUE: &str = "taint value must be a label value: at most 63 characters, alphanumeric at both \
                                   ends, with '-', '_' or '.' inside";
    pub const EMPTY_SELECTOR: &str = "nodeSelector must not be empty; to gate every node, select on a label that \
                                      all have, such as kubernetes.io/hostname with operator Exists";
    pub const LABEL_KEY: &str = "a label key must be a qualified name, such as example.com/pool";
    pub const NEEDS_VALUES: &str = "operators In and NotIn need values";
    pub const TAKES_NO_VALUES: &str = "operators Exists and DoesNotExist take no values";
    pub const DURATION: &str = "must be a duration such as 30s, 5m or 1h30m";
    pub const POSITIVE_DURATION: &str = "must be a duration above zero, such as 30s, 5m or 1h30m";
    pub const BUDGET: &str = "must be an unquoted count such as 5, or a percentage from 0% to 100%";

    pub fn no_requirement() -> String {
        let [others @ .., last] = List::EMPTY.map(List::field);
        format!("a rule needs at least one entry in {} or {last}", others.join(", "))
    }

    pub fn key_prefix() -> String {
        format!("taint key must start with '{}', unless the rule has removeOnly", MANAGED_PREFIXES.join("' or '"))
    }

    pub fn reserved_key() -> String {
        format!(
            "taint key must not be under {} or a subdomain, because lifting such a taint could undo a cordon or a drain",
            RESERVED_DOMAINS.join(", ")
        )
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Problem {
    pub field: String,
    pub message: String,
    /// Whether the problem leaves the rule with no clear meaning, so that even a stored rule cannot be enforced.
    pub fatal: bool,
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "spec.{}: {}", self.field, self.message)
    }
}

#[derive(Default)]
struct Problems(Vec<Problem>);

impl Problems {
    fn add(&mut self, fatal: bool, field: &str, message: &str) {
        self.0.push(Problem { field: field.to_owned(), message: message.to_owned(), fatal });
    }

    fn advise(&mut self, ok: bool, field: &str, message: &str) {
        if !ok {
            self.add(false, field, message);
        }
    }

    fn require(&mut self, ok: bool, field: &str, message: &str) {
        if !ok {
            self.add(true, field, message);
        }
    }
}

pub fn problems(spec: &RuleSpec) -> Vec<Problem> {
    let mut found = Problems::default();
    check_taint(&spec.taint, spec.remove_only == Some(true), &mut found);
    found.advise(!is_empty(&spec.node_selector), "nodeSelector", message::EMPTY_SELECTOR);
    check_selector(&spec.node_selector, "nodeSelector", &mut found);
    requirements::check(spec, &mut found);
    check_guard_rails(spec, &mut found);
    check_timed_out_label(spec, &mut found);
    found.0
}

/// What the API server would refuse in an edit. Like the API server, this lets through a problem that the stored rule
/// already has.
pub fn edit_problems(stored: &RuleSpec, edited: &RuleSpec) -> Vec<Problem> {
    let known = problems(stored);
    let mut found = Problems(problems(edited).into_iter().filter(|problem| !known.contains(problem)).collect());
    let (old, new) = (&stored.taint, &edited.taint);
    let same_value = old.value.as_deref().unwrap_or_default() == new.value.as_deref().unwrap_or_default();
    found.advise(stored.enforcement_mode == edited.enforcement_mode, "enforcementMode", "enforcementMode is immutable");
    let is_remove_only = |spec: &RuleSpec| spec.remove_only == Some(true);
    found.advise(is_remove_only(stored) == is_remove_only(edited), "removeOnly", "removeOnly is immutable");
    found.advise(old.key == new.key, "taint.key", "taint key is immutable");
    found.advise(old.effect == new.effect, "taint.effect", "taint effect is immutable");
    found.advise(same_value, "taint.value", "taint value is immutable");
    found.0
}

fn check_taint(taint: &RuleTaint, is_remove_only: bool, found: &mut Problems) {
    let (name, is_managed) = (taint.key.rsplit('/').next().unwrap_or_default(), syntax::is_managed_key(&taint.key));
    if is_remove_only {
        found.require(is_managed || !syntax::is_reserved_key(&taint.key), "taint.key", &message::reserved_key());
        found.require(syntax::is_qualified_name(&taint.key), "taint.key", message::KEY_DOMAIN);
    } else {
        found.advise(is_managed, "taint.key", &message::key_prefix());
    }
    found.require(taint.key.matches('/').count() <= 1, "taint.key", message::KEY_SEPARATOR);
    found.require((1..=63).contains(&name.chars().count()), "taint.key", message::KEY_LENGTH);
    found.require(name.is_empty() || syntax::has_name_characters(name), "taint.key", message::KEY_CHARACTERS);
    found.advise(taint.value.as_deref().is_none_or(syntax::is_label_value), "taint.value", message::TAINT_VALUE);
}

fn is_empty(LabelSelector { match_labels, match_expressions }: &LabelSelector) -> bool {
    match_labels.iter().flatten().count() + match_expressions.iter().flatten().count() == 0
}

fn check_selector(selector: &LabelSelector, field: &str, found: &mut Problems) {
    let labels: Vec<_> = selector.match_labels.iter().flatten().collect();
    let expressions = selector.match_expressions.as_deref().unwrap_or_default();
    found.advise(labels.len().max(expressions.len()) <= 256, field, "must have at most 256 entries in a list");
    for (key, value) in labels {
        check_label(key, std::slice::from_ref(value), &format!("{field}.matchLabels[{key:?}]"), found);
    }
    for (index, expression) in expressions.iter().enumerate() {
        check_expression(expression, &format!("{field}.matchExpressions[{index}]"), found);
    }
}

fn check_expression(expression: &SelectorExpression, field: &str, found: &mut Problems) {
    let values = expression.values.as_deref().unwrap_or_default();
    check_label(&expression.key, values, field, found);
    match expression.operator {
        SelectorOperator::In | SelectorOperator::NotIn => {
            found.require(!values.is_empty(), field, message::NEEDS_VALUES)
        }
        SelectorOperator::Exists | SelectorOperator::DoesNotExist => {
            found.require(values.is_empty(), field, message::TAKES_NO_VALUES);
        }
    }
}

fn check_label(key: &str, values: &[String], field: &str, found: &mut Problems) {
    found.require(syntax::is_qualified_name(key), field, message::LABEL_KEY);
    for value in values {
        found.require(syntax::is_label_value(value), field, &format!("{value:?} is not a label value"));
    }
}

/// A rule that reads the label which it sets would undo its own work. One that only reads it still has a clear meaning.
fn check_timed_out_label(spec: &RuleSpec, found: &mut Problems) {
    let is_among =
        |terms: &Option<Vec<SelectorExpression>>| terms.iter().flatten().any(|term| term.key == TIMED_OUT_LABEL);
    let LabelSelector { match_labels, match_expressions } = &spec.node_selector;
    let sets_label = spec.timeout_action == Some(TimeoutAction::Label);
    if match_labels.iter().any(|labels| labels.contains_key(TIMED_OUT_LABEL)) || is_among(match_expressions) {
        found.add(sets_label, "nodeSelector", message::SELECTS_TIMED_OUT);
    }
    found.advise(!(sets_label && is_among(&spec.labels)), "labels", message::REQUIRES_TIMED_OUT);
}

fn parse_duration(text: &str) -> Option<Duration> {
    if text.chars().count() <= 32 { syntax::parse_duration(text) } else { None }
}

fn is_positive_duration(text: &str) -> bool {
    parse_duration(text).is_some_and(|duration| !duration.is_zero())
}

fn check_guard_rails(spec: &RuleSpec, found: &mut Problems) {
    for (field, text) in
        [("joinWindow", &spec.join_window), ("holdAfter", &spec.hold_after), ("releaseAfter", &spec.release_after)]
    {
        found.require(text.as_deref().is_none_or(|text| parse_duration(text).is_some()), field, message::DURATION);
    }
    for (field, text) in [("maxConditionAge", &spec.max_condition_age), ("holdTimeout", &spec.hold_timeout)] {
        found.require(text.as_deref().is_none_or(is_positive_duration), field, message::POSITIVE_DURATION);
    }
    let time_is_valid = spec.bypass_until.as_deref().is_none_or(|text| syntax::parse_time(text).is_some());
    found.require(time_is_valid, "bypassUntil", message::TIMESTAMP);
    let budget_is_valid = spec.disruption_budget.as_ref().is_none_or(|budget| match budget {
        IntOrString::Int(count) => *count >= 0,
        IntOrString::String(text) => syntax::parse_percentage(text).is_some(),
    });
    found.require(budget_is_valid, "disruptionBudget", message::BUDGET);
    let key_is_valid = spec.disruption_budget_per.as_deref().is_none_or(syntax::is_qualified_name);
    found.require(key_is_valid, "disruptionBudgetPer", message::LABEL_KEY);
    found.advise(spec.rejoin_on.iter().flatten().count() <= 1, "rejoinOn[1]", "is listed twice");
    found.advise(!rejoins_on_drivers_alone(spec), "rejoinOn", message::REJOIN_ON_DRIVERS);
    let releases = spec.timeout_action == Some(TimeoutAction::Release);
    let is_bootstrap = spec.enforcement_mode == EnforcementMode::BootstrapOnly;
    found.require(!releases || is_bootstrap, "timeoutAction", message::CONTINUOUS_RELEASE);
}
