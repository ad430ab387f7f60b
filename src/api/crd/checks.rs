//! The CRD's CEL rules. `api::validation` makes the same checks offline, with the same messages.
//!
//! The API server skips a check on a single field when an update leaves that field alone. Checks across fields do
//! the same through `optionalOldSelf`. So a rule that was stored under a looser CRD can still be put in dry run.
//!
//! Optional values are compared inside lists of one, because the API server cannot estimate the cost otherwise.

use serde_json::{Value, json};

use crate::api::{
    List, TIMED_OUT_CONDITION, TIMED_OUT_LABEL,
    syntax::{END_OF_TIME, MANAGED_PREFIXES, RESERVED_DOMAINS},
    validation::message,
};

pub const DNS_LABEL: &str = "^[a-z0-9]([-a-z0-9]*[a-z0-9])?$";
pub const DNS_SUBDOMAIN: &str = "^[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*$";
pub const DRIVER_NAME: &str = "^[A-Za-z0-9]([-A-Za-z0-9]*[A-Za-z0-9])?([.][A-Za-z0-9]([-A-Za-z0-9]*[A-Za-z0-9])?)*$";
pub const QUANTITY: &str = "^[+]?([0-9]+([.][0-9]*)?|[.][0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]{1,2})?$";
const NAME: &str = "[A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?";
const SHORT_NAME: &str = "[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?";

fn check(rule: impl Into<String>, message: impl Into<String>) -> Value {
    json!({"rule": rule.into(), "message": message.into()})
}

/// Before Kubernetes 1.33, a write of the status is checked against the whole spec, changed or not. So a check that a
/// working rule from a looser CRD could fail must itself pass an unchanged field.
fn unless_unchanged(rule: &str, message: &str) -> Value {
    let rule = format!("({rule}) || (oldSelf.hasValue() && self == oldSelf.value())");
    json!({"rule": rule, "optionalOldSelf": true, "message": message})
}

/// A check on the spec that passes while none of `fields` has changed. It is reported on the first of them.
fn across(fields: &[&str], rule: &str, message: &str) -> Value {
    let unchanged: Vec<_> =
        fields.iter().map(|field| format!("[self.?{field}] == [oldSelf.value().?{field}]")).collect();
    json!({
        "rule": format!("({rule}) || (oldSelf.hasValue() && {})", unchanged.join(" && ")),
        "optionalOldSelf": true,
        "message": message,
        "fieldPath": fields.first().map(|field| format!(".{field}")),
    })
}

pub fn spec() -> Value {
    let any_of = "has(self.conditionPolicy) && self.conditionPolicy == 'anyOf'";
    let bootstrap = "self.enforcementMode == 'bootstrap-only'";
    let some_default = "has(self.conditions) && self.conditions.exists(c, has(c.defaultStatus)";
    let lists = List::EMPTY.map(List::field);
    let has_entries = |list: &str| format!("(has(self.{list}) && size(self.{list}) > 0)");
    let [drivers, labels, checks] = ["csiDrivers", "labels", "checks"].map(has_entries);
    let needs_more_than_drivers =
        Vec::from_iter(lists.into_iter().filter(|list| *list != "csiDrivers").map(has_entries)).join(" || ");
    let is_managed = MANAGED_PREFIXES.map(|prefix| format!("self.taint.key.startsWith('{prefix}')")).join(" || ");
    let (remove_only, is_reserved) = ("self.?removeOnly.orValue(false)", is_under(&RESERVED_DOMAINS, "self.taint.key"));
    let rejoins = "has(self.rejoinOn) && size(self.rejoinOn) > 0";
    let sets_label = "has(self.timeoutAction) && self.timeoutAction == 'Label'";
    json!([
        across(&lists, &lists.map(has_entries).join(" || "), &message::no_requirement()),
        across(&["taint.key"], &format!("{remove_only} || {is_managed}"), &message::key_prefix()),
        across(&["taint.key"], &format!("!{remove_only} || {is_managed} || !{is_reserved}"), &message::reserved_key()),
        across(&["taint.key"], &format!("!{remove_only} || ({})", is_label_key("self.taint.key")), message::KEY_DOMAIN),
        {
            "rule": format!("{remove_only} == oldSelf.?removeOnly.orValue(false)"),
            "message": "removeOnly is immutable",
            "fieldPath": ".removeOnly",
        },
        across(&["conditionPolicy"], &format!("!({bootstrap} && {any_of})"), message::BOOTSTRAP_ANY_OF),
        across(&["conditions"], &format!("!({bootstrap} && {some_default}))"), message::BOOTSTRAP_DEFAULT),
        across(
            &["conditions", "conditionPolicy"],
            &format!("!({any_of} && {some_default} && c.defaultStatus == c.requiredStatus))"),
            message::ALWAYS_OPEN,
        ),
        across(
            &["timeoutAction"],
            &format!("{bootstrap} || !has(self.timeoutAction) || self.timeoutAction != 'Release'"),
            message::CONTINUOUS_RELEASE,
        ),
        across(
            &[&["rejoinOn", "conditionPolicy"][..], &lists].concat(),
            &format!("!({rejoins} && {drivers} && ({any_of} || !({needs_more_than_drivers})))"),
            message::REJOIN_ON_DRIVERS,
        ),
        across(
            &["labels", "timeoutAction"],
            &format!("!({sets_label} && {labels} && self.labels.exists(term, term.key == '{TIMED_OUT_LABEL}'))"),
            message::REQUIRES_TIMED_OUT,
        ),
        across(
            &["conditions"],
            &format!("!has(self.conditions) || self.conditions.all(c, c.type != '{TIMED_OUT_CONDITION}')"),
            message::REQUIRES_OWN_CONDITION,
        ),
        across(&["checks", "conditionPolicy"], &format!("!({checks} && {any_of})"), message::CHECKS_ANY_OF),
        across(
            &["checks", "timeoutAction"],
            &format!("!({checks} && self.?timeoutAction.orValue('') == 'Release')"),
            message::CHECKS_RELEASE,
        ),
    ])
}

fn unchanged(what: &str) -> Value {
    check("self == oldSelf", format!("{what} is immutable"))
}

pub fn immutable(what: &str) -> Value {
    json!([unchanged(what)])
}

pub fn taint() -> Value {
    json!([{
        "rule": "[self.?value.orValue('')] == [oldSelf.?value.orValue('')]",
        "message": "taint value is immutable",
        "fieldPath": ".value",
    }])
}

pub fn taint_key() -> Value {
    json!([
        check("self.matches('^[^/]*(/[^/]*)?$')", message::KEY_SEPARATOR),
        check("self.matches('(^|/)[^/]{1,63}$')", message::KEY_LENGTH),
        check(format!("self.matches('(^|/)({NAME})?$')"), message::KEY_CHARACTERS),
        unchanged("taint key"),
    ])
}

pub fn taint_value() -> Value {
    json!([check(format!("self.matches('^({SHORT_NAME})?$')"), message::TAINT_VALUE)])
}

const SELECTOR_IS_FILLED: &str = "(has(self.matchLabels) && size(self.matchLabels) > 0) || \
                                  (has(self.matchExpressions) && size(self.matchExpressions) > 0)";

pub fn pod_selector() -> Value {
    json!([check(SELECTOR_IS_FILLED, message::EMPTY_POD_SELECTOR)])
}

pub fn node_selector() -> Value {
    let in_labels = format!("has(self.matchLabels) && '{TIMED_OUT_LABEL}' in self.matchLabels");
    let in_expressions =
        format!("has(self.matchExpressions) && self.matchExpressions.exists(term, term.key == '{TIMED_OUT_LABEL}')");
    json!([
        unless_unchanged(SELECTOR_IS_FILLED, message::EMPTY_SELECTOR),
        unless_unchanged(&format!("!({in_labels}) && !({in_expressions})"), message::SELECTS_TIMED_OUT),
    ])
}

fn is_label_key(variable: &str) -> String {
    let prefix = DNS_SUBDOMAIN.trim_matches(['^', '$']);
    format!("{variable}.matches('^({prefix}/)?{SHORT_NAME}$') && {variable}.indexOf('/') <= 253")
}

fn is_under(domains: &[&str], variable: &str) -> String {
    format!("{variable}.matches('(^|[.])({})/')", domains.join("|").replace('.', "[.]"))
}

pub fn label_key() -> Value {
    json!([check(is_label_key("self"), message::LABEL_KEY)])
}

pub fn resource_name() -> Value {
    json!([check(is_label_key("self"), message::RESOURCE_NAME)])
}

pub fn resource() -> Value {
    let is_extended = format!("self.name.contains('/') && !{}", is_under(&["kubernetes.io"], "self.name"));
    json!([{
        "rule": format!("!self.?allHealthy.orValue(false) || ({is_extended})"),
        "message": message::NEVER_ALL_HEALTHY,
        "fieldPath": ".allHealthy",
    }])
}

/// The API server limits what all checks together may cost, and a list of selectors multiplies that.
pub fn allow_fewer_expressions(selector: &mut schemars::Schema) {
    if let Some(most) = selector.pointer_mut("/properties/matchExpressions/maxItems") {
        *most = json!(64);
    }
}

pub fn match_labels() -> Value {
    json!([check(format!("self.all(key, {})", is_label_key("key")), message::LABEL_KEY)])
}

pub fn label_value_schema() -> Value {
    json!({"type": "string", "maxLength": 63, "pattern": format!("^({NAME})?$")})
}

pub fn expression() -> Value {
    let has_values = "(has(self.values) && size(self.values) > 0)";
    json!([
        check(format!("!(self.operator in ['In', 'NotIn']) || {has_values}"), message::NEEDS_VALUES),
        check(format!("!(self.operator in ['Exists', 'DoesNotExist']) || !{has_values}"), message::TAKES_NO_VALUES),
    ])
}

/// `comparison` is how the duration must compare with zero: `>` or `>=`.
pub fn duration(comparison: &str) -> Value {
    let grammar = "^(0|(([0-9]+([.][0-9]*)?|[.][0-9]+)(ns|us|µs|ms|s|m|h))+)$";
    let text = if comparison == ">" { message::POSITIVE_DURATION } else { message::DURATION };
    json!([check(format!("self.matches('{grammar}') && duration(self) {comparison} duration('0s')"), text)])
}

pub fn timestamp() -> Value {
    json!([check(format!("self < timestamp('{END_OF_TIME}')"), message::TIMESTAMP)])
}

pub fn budget() -> Value {
    json!([check(
        "type(self) == int ? self >= 0 && self <= 2147483647 : self.matches('^(100|[1-9]?[0-9])%$')",
        message::BUDGET,
    )])
}
