//! A rule's spec, checked and with its defaults filled in.

use std::{
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
    sync::Arc,
    time::Duration,
};

use super::{Budget, Check, Group, Invalid};
use crate::{
    api::{
        ConditionPolicy, EnforcementMode, List, RejoinCause, RuleSpec, TaintEffect, TimeoutAction, syntax,
        validation::{self, message},
    },
    policy::{
        node::{Node, Selector, Taint, TaintId},
        requirements::{self, Requirement, Topic, sources::SourceId},
        text::{Text, shorten},
        time::Moment,
    },
};

const DEFAULT_JOIN_WINDOW: Duration = Duration::from_secs(120);
/// A restart of the kubelet or of an agent takes Ready pods, resources and CSI drivers away for about this long at most.
const DEFAULT_HOLD_AFTER: Duration = Duration::from_secs(30);
/// A kubelet that starts deletes its ResourceSlices, and a DRA driver waits for 30 s before it publishes them again.
const DEFAULT_HOLD_AFTER_FOR_DEVICES: Duration = Duration::from_secs(90);
/// An eviction cannot be undone, so it waits as long as Kubernetes does for a node that is not Ready.
const DEFAULT_EVICT_AFTER: Duration = Duration::from_secs(300);
/// The problems of a spec go into an event, whose note can be little longer than this.
const PROBLEM_BYTES: usize = 1000;

#[derive(Clone, Debug)]
pub struct ValidSpec {
    /// A hash of all that the spec was compiled from.
    pub digest: u64,
    pub taint: TaintId,
    /// The taint with its value, as the rule adds it.
    pub whole_taint: Taint,
    /// Whether the rule only lifts its taint. It then has no `holdAfter` and no budget, which are for adding one.
    pub remove_only: bool,
    pub selector: Selector,
    pub requirements: Vec<Arc<dyn Requirement>>,
    pub checks: Vec<Check>,
    pub any_of: bool,
    pub mode: EnforcementMode,
    pub dry_run: bool,
    pub suspend: bool,
    pub bypass_until: Option<Moment>,
    pub join_window: Duration,
    pub hold_after: Duration,
    pub release_after: Duration,
    /// Whether a label that is gone for a moment taints a node, and the spec does not say that this is meant.
    pub trusts_labels_to_stay: bool,
    /// This is `None` if there is no limit.
    pub budget: Option<Budget>,
    /// The key of the label that divides the nodes into groups, each with a budget of its own.
    pub budget_per: Option<Text>,
    pub rejoins_on_reboot: bool,
    pub rejoins_on_drivers_alone: bool,
    pub reads_heartbeats: bool,
    pub hold_timeout: Option<Duration>,
    pub on_timeout: TimeoutAction,
}

/// Whether a healthy node can fail this list for a while, because its kubelet or an agent is restarting. A rule with such
/// a list has a `holdAfter` by default.
fn lapses_in_a_restart(list: List) -> bool {
    match list {
        List::Conditions(_) | List::Labels(_) | List::Checks(_) => false,
        List::DaemonSets(_)
        | List::DaemonSetSelectors(_)
        | List::Pods(_)
        | List::Resources(_)
        | List::Devices(_)
        | List::CsiDrivers(_) => !list.is_empty(),
    }
}

impl ValidSpec {
    /// Fails with the problems that leave the spec without a clear meaning. `unknown_fields` has the paths of the
    /// stored fields that `spec` has no place for.
    pub fn compile(spec: &RuleSpec, unknown_fields: &[String]) -> Result<Self, Invalid> {
        let mut problems = validation::problems(spec);
        // A rule that seems to require nothing may have all its requirements in the fields that are not known.
        problems.retain(|problem| {
            problem.fatal && (unknown_fields.is_empty() || problem.message != message::no_requirement())
        });
        let fatal: Vec<_> = problems.iter().map(ToString::to_string).collect();
        if !fatal.is_empty() {
            return Err(shorten(&fatal.join("; "), PROBLEM_BYTES).into());
        }
        let duration = |text: &Option<String>| text.as_deref().and_then(syntax::parse_duration);
        let taint = TaintId { key: spec.taint.key.as_str().into(), effect: spec.taint.effect };
        let requirements = requirements::from_spec(spec, unknown_fields);
        let checks = Vec::from_iter(spec.checks.iter().flatten().map(Check::from));
        let has_labels = spec.labels.iter().flatten().next().is_some();
        let can_lapse = !unknown_fields.is_empty() || spec.lists().into_iter().any(lapses_in_a_restart);
        let default_hold_after = match taint.effect {
            _ if !can_lapse => Duration::ZERO,
            TaintEffect::NoExecute => DEFAULT_EVICT_AFTER,
            _ if spec.devices.iter().flatten().next().is_some() => DEFAULT_HOLD_AFTER_FOR_DEVICES,
            TaintEffect::NoSchedule | TaintEffect::PreferNoSchedule => DEFAULT_HOLD_AFTER,
        };
        let remove_only = spec.remove_only.unwrap_or(false);
        let written = (serde_json::to_string(spec).ok(), unknown_fields);
        Ok(Self {
            digest: BuildHasherDefault::<DefaultHasher>::new().hash_one(written),
            whole_taint: taint
                .with_value(spec.taint.value.as_deref().filter(|value| !value.is_empty()).map(Text::from)),
            taint,
            remove_only,
            selector: Selector::from(&spec.node_selector),
            requirements,
            checks,
            any_of: spec.condition_policy == Some(ConditionPolicy::AnyOf),
            mode: spec.enforcement_mode,
            dry_run: spec.dry_run.unwrap_or(false),
            suspend: spec.suspend.unwrap_or(false),
            bypass_until: spec.bypass_until.as_deref().and_then(syntax::parse_time).map(Moment::from),
            join_window: duration(&spec.join_window).unwrap_or(DEFAULT_JOIN_WINDOW),
            hold_after: if remove_only {
                Duration::ZERO
            } else {
                duration(&spec.hold_after).unwrap_or(default_hold_after)
            },
            trusts_labels_to_stay: has_labels && spec.hold_after.is_none() && default_hold_after.is_zero(),
            release_after: duration(&spec.release_after).unwrap_or_default(),
            budget: if remove_only { None } else { Budget::of(spec) },
            budget_per: spec.disruption_budget_per.as_deref().map(Text::from),
            rejoins_on_reboot: spec.rejoin_on.iter().flatten().any(|cause| *cause == RejoinCause::Reboot),
            rejoins_on_drivers_alone: validation::rejoins_on_drivers_alone(spec),
            reads_heartbeats: duration(&spec.max_condition_age).is_some(),
            hold_timeout: duration(&spec.hold_timeout),
            on_timeout: spec.timeout_action.unwrap_or(TimeoutAction::Warn),
        })
    }

    pub fn is_bootstrap_only(&self) -> bool {
        self.mode == EnforcementMode::BootstrapOnly
    }

    pub fn is_enforced(&self) -> bool {
        !self.dry_run && !self.suspend
    }

    /// Whether the controller must have the taint's key in its `--extra-taint-keys`.
    pub fn needs_extra_key(&self) -> bool {
        self.remove_only && !syntax::is_managed_key(&self.taint.key)
    }

    /// A node can exempt itself, and that must not lift someone else's taint while the rule is not live.
    pub fn obeys_exemptions(&self) -> bool {
        if self.remove_only { self.is_enforced() } else { !self.dry_run }
    }

    pub fn releases_on_timeout(&self) -> bool {
        self.on_timeout == TimeoutAction::Release
    }

    /// Whether a timeout has the machine repaired or replaced, by us or by another controller.
    pub fn condemns_on_timeout(&self) -> bool {
        matches!(self.on_timeout, TimeoutAction::Condition | TimeoutAction::Replace)
    }

    /// Whether the rule acts on a node's silence, which an outage of the API server would explain too.
    pub fn minds_outages(&self) -> bool {
        self.reads_heartbeats || self.condemns_on_timeout()
    }

    /// What the controller must find out before it can say that the rule works.
    pub fn topics(&self) -> impl Iterator<Item = Topic> + use<> {
        let right = match self.on_timeout {
            TimeoutAction::Condition => Some(Topic::RightToSetCondition),
            TimeoutAction::Replace => Some(Topic::RightToReplace),
            TimeoutAction::Warn | TimeoutAction::Release | TimeoutAction::Label => None,
        };
        right.into_iter().chain((!self.checks.is_empty()).then_some(Topic::Checks))
    }

    pub fn evicts(&self) -> bool {
        self.taint.effect == TaintEffect::NoExecute
    }

    /// For how much longer the rule is bypassed, if it is.
    pub fn bypassed_for(&self, now: Moment) -> Option<Duration> {
        Some(self.bypass_until?.since(now)).filter(|left| !left.is_zero())
    }

    /// The group whose budget the node falls under.
    pub fn group_of(&self, node: &Node) -> Group {
        node.labels.get(self.budget_per.as_ref()?).cloned()
    }

    /// The group in words, if the rule has groups.
    pub fn describe_group(&self, group: &Group) -> Option<String> {
        let key = self.budget_per.as_ref()?;
        Some(group.as_ref().map_or(format!("the nodes without {key}"), |value| format!("{key}={value}")))
    }

    pub fn sources(&self) -> impl Iterator<Item = SourceId> {
        let of_checks = self.checks.iter().map(|check| check.source.clone());
        self.requirements.iter().filter_map(|requirement| requirement.source()).chain(of_checks)
    }

    pub fn success_keys(&self) -> impl Iterator<Item = &Text> {
        self.requirements.iter().filter_map(|requirement| requirement.success_key())
    }

    /// What the requirements and then the checks are called, in the order of a node's findings.
    pub fn names(&self) -> impl Iterator<Item = &Text> {
        self.requirements
            .iter()
            .map(|requirement| requirement.name())
            .chain(self.checks.iter().map(|check| &check.title))
    }

    pub fn check(&self, key: &Text) -> Option<&Check> {
        self.checks.iter().find(|check| check.key == *key)
    }
}
