//! A rule, checked and compiled for deciding.

use std::time::Duration;

use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;

use super::{
    budget::Budget,
    daemon_set::DaemonSetId,
    node::{Node, TaintId},
    record::Record,
    requirement::{Requirement, Source},
    selector::Selector,
    text::{Text, shorten},
    time::Moment,
};
use crate::api::{ConditionPolicy, ConditionStatus, EnforcementMode, RuleSpec, TimeoutAction, syntax, validation};

const DEFAULT_JOIN_WINDOW: Duration = Duration::from_secs(120);

#[derive(Clone, Debug)]
pub struct Rule {
    pub name: Text,
    pub uid: Text,
    pub generation: i64,
    pub created: Moment,
    pub terminating: bool,
    /// Or why the spec has no clear meaning.
    pub spec: Result<ValidSpec, String>,
    /// The nodes that upstream's status says carry this rule's taint, by name, and when it said so. Sorted.
    pub upstream_holds: Vec<(Text, Moment)>,
}

#[derive(Clone, Debug)]
pub struct ValidSpec {
    pub taint: TaintId,
    pub taint_value: Option<Text>,
    pub selector: Selector,
    pub requirements: Vec<Requirement>,
    pub any_of: bool,
    pub mode: EnforcementMode,
    pub dry_run: bool,
    pub suspend: bool,
    pub join_window: Duration,
    pub hold_after: Duration,
    pub release_after: Duration,
    pub budget: Option<Budget>,
    pub max_condition_age: Option<Duration>,
    pub hold_timeout: Option<Duration>,
    pub release_on_timeout: bool,
}

impl ValidSpec {
    pub fn compile(spec: &RuleSpec) -> Result<Self, String> {
        let fatal: Vec<_> = validation::problems(spec).iter().filter(|p| p.fatal).map(ToString::to_string).collect();
        if !fatal.is_empty() {
            return Err(shorten(&fatal.join("; "), 1000));
        }
        let conditions = spec.conditions.iter().flatten().map(|condition| Requirement {
            name: condition.type_.as_str().into(),
            required: condition.required_status,
            default: condition.default_status.unwrap_or(ConditionStatus::Unknown),
            source: Source::Condition,
        });
        let daemon_sets = spec.daemon_sets.iter().flatten().map(|daemon_set| {
            let id =
                DaemonSetId { namespace: daemon_set.namespace.as_str().into(), name: daemon_set.name.as_str().into() };
            Requirement {
                name: format!("daemonset/{id}").as_str().into(),
                required: ConditionStatus::True,
                default: ConditionStatus::Unknown,
                source: Source::DaemonSet(id),
            }
        });
        let duration = |text: &Option<String>| text.as_deref().and_then(syntax::parse_duration);
        Ok(Self {
            taint: TaintId { key: spec.taint.key.as_str().into(), effect: spec.taint.effect },
            taint_value: spec.taint.value.as_deref().filter(|value| !value.is_empty()).map(Text::from),
            selector: Selector::from(&spec.node_selector),
            requirements: conditions.chain(daemon_sets).collect(),
            any_of: spec.condition_policy == Some(ConditionPolicy::AnyOf),
            mode: spec.enforcement_mode,
            dry_run: spec.dry_run.unwrap_or(false),
            suspend: spec.suspend.unwrap_or(false),
            join_window: duration(&spec.join_window).unwrap_or(DEFAULT_JOIN_WINDOW),
            hold_after: duration(&spec.hold_after).unwrap_or_default(),
            release_after: duration(&spec.release_after).unwrap_or_default(),
            budget: spec.disruption_budget.as_ref().and_then(|budget| match budget {
                IntOrString::Int(count) => usize::try_from(*count).ok().map(Budget::Count),
                IntOrString::String(text) => syntax::parse_percentage(text).map(Budget::Percent),
            }),
            max_condition_age: duration(&spec.max_condition_age),
            hold_timeout: duration(&spec.hold_timeout),
            release_on_timeout: spec.timeout_action == Some(TimeoutAction::Release),
        })
    }

    pub fn is_bootstrap_only(&self) -> bool {
        self.mode == EnforcementMode::BootstrapOnly
    }

    pub fn is_enforced(&self) -> bool {
        !self.dry_run && !self.suspend
    }

    /// Whether the passing of time alone can change what the rule reports.
    pub fn depends_on_time(&self) -> bool {
        self.max_condition_age.is_some() || self.hold_timeout.is_some() || self.budget.is_some()
    }

    pub fn daemon_sets(&self) -> impl Iterator<Item = &DaemonSetId> {
        self.requirements.iter().filter_map(|requirement| match &requirement.source {
            Source::DaemonSet(id) => Some(id),
            Source::Condition => None,
        })
    }
}

impl Rule {
    /// A rule that is yet to be created. No annotation can name its UID, because no key has a space in it.
    pub fn unstored(name: &str, spec: Result<ValidSpec, String>, created: Moment) -> Self {
        let uid = format!("new {name}").as_str().into();
        Self { name: name.into(), uid, generation: 1, created, terminating: false, spec, upstream_holds: Vec::new() }
    }

    pub fn valid(&self) -> Option<&ValidSpec> {
        self.spec.as_ref().ok()
    }

    /// The terms of a rule that is valid, and not dry-run, suspended or terminating.
    pub fn live(&self) -> Option<&ValidSpec> {
        self.valid().filter(|spec| spec.is_enforced() && !self.terminating)
    }

    pub fn selects(&self, node: &Node) -> bool {
        self.valid().is_some_and(|spec| spec.selector.matches(node))
    }

    /// A rule's taint cannot be edited, so a record under its UID for any other taint is not its own.
    pub fn record_on<'a>(&self, node: &'a Node) -> Option<&'a Record> {
        node.record(&self.uid).filter(|record| self.valid().is_none_or(|spec| spec.taint == record.taint))
    }

    /// The record, if its taint is on the node too.
    pub fn hold_on<'a>(&self, node: &'a Node) -> Option<&'a Record> {
        self.record_on(node).filter(|record| node.has_taint(&record.taint))
    }

    pub fn markers_on<'a>(&'a self, node: &'a Node) -> impl Iterator<Item = &'a Text> {
        node.markers.iter().filter(|marker| **marker == self.uid || **marker == self.name)
    }

    pub fn has_completed(&self, node: &Node) -> bool {
        self.valid().is_some_and(ValidSpec::is_bootstrap_only) && self.markers_on(node).next().is_some()
    }

    /// When upstream reported this rule's taint on this very node, and not on an earlier one of the same name. Both
    /// times are whole seconds, and a node is usually evaluated in the second in which it joins.
    pub fn upstream_hold_on(&self, node: &Node) -> Option<Moment> {
        let spec = self.valid().filter(|spec| !spec.dry_run)?;
        let index = self.upstream_holds.binary_search_by(|(name, _)| name.cmp(&node.name)).ok()?;
        let (_, reported) = self.upstream_holds.get(index)?;
        (node.created <= *reported && node.has_taint(&spec.taint) && self.record_on(node).is_none())
            .then_some(*reported)
    }
}

/// Every rule in the cluster at one instant, in name order.
#[derive(Clone, Debug, Default)]
pub struct RuleSet(Vec<Rule>);

impl RuleSet {
    pub fn new(mut rules: Vec<Rule>) -> Self {
        rules.sort_by(|a, b| a.name.cmp(&b.name));
        Self(rules)
    }

    pub fn iter(&self) -> std::slice::Iter<'_, Rule> {
        self.0.iter()
    }

    pub fn by_uid(&self, uid: &Text) -> Option<&Rule> {
        self.iter().find(|rule| rule.uid == *uid)
    }

    pub fn by_name(&self, name: &str) -> Option<&Rule> {
        self.iter().find(|rule| &*rule.name == name)
    }

    /// The DaemonSets that some rule needs; a rule that is being deleted needs none.
    pub fn daemon_sets(&self) -> std::collections::BTreeSet<DaemonSetId> {
        self.iter()
            .filter(|rule| !rule.terminating)
            .filter_map(Rule::valid)
            .flat_map(ValidSpec::daemon_sets)
            .cloned()
            .collect()
    }

    pub fn has_budgets(&self) -> bool {
        self.iter().filter_map(Rule::live).any(|spec| spec.budget.is_some())
    }

    pub fn reads_heartbeats(&self) -> bool {
        self.iter().filter_map(Rule::valid).any(|spec| spec.max_condition_age.is_some())
    }
}
