//! The one view of all of a rule's lists of requirements.
//!
//! Code that must deal with every kind of requirement matches on [`List`], with no catch-all arm. So the compiler finds
//! each place that a new kind has to be added to. A kind that was forgotten somewhere could open a gate.

use super::{RuleSpec, SelectorExpression, requirements::*};

const KINDS: usize = 9;

/// One list of requirements. A list that the spec omits is empty here.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum List<'a> {
    Conditions(&'a [ConditionRequirement]),
    DaemonSets(&'a [DaemonSetRequirement]),
    DaemonSetSelectors(&'a [DaemonSetSelectorRequirement]),
    Pods(&'a [PodRequirement]),
    Resources(&'a [ResourceRequirement]),
    Devices(&'a [DeviceRequirement]),
    CsiDrivers(&'a [CsiDriverRequirement]),
    Labels(&'a [SelectorExpression]),
    Checks(&'a [CheckRequirement]),
}

impl List<'_> {
    /// Each kind of list, for code that has no spec at hand. They are in the order of [`RuleSpec::lists`].
    pub const EMPTY: [Self; KINDS] = [
        Self::Conditions(&[]),
        Self::DaemonSets(&[]),
        Self::DaemonSetSelectors(&[]),
        Self::Pods(&[]),
        Self::Resources(&[]),
        Self::Devices(&[]),
        Self::CsiDrivers(&[]),
        Self::Labels(&[]),
        Self::Checks(&[]),
    ];

    /// The name of the list's field, as users write it.
    pub fn field(self) -> &'static str {
        match self {
            Self::Conditions(_) => "conditions",
            Self::DaemonSets(_) => "daemonSets",
            Self::DaemonSetSelectors(_) => "daemonSetSelectors",
            Self::Pods(_) => "pods",
            Self::Resources(_) => "resources",
            Self::Devices(_) => "devices",
            Self::CsiDrivers(_) => "csiDrivers",
            Self::Labels(_) => "labels",
            Self::Checks(_) => "checks",
        }
    }

    pub fn len(self) -> usize {
        match self {
            Self::Conditions(entries) => entries.len(),
            Self::DaemonSets(entries) => entries.len(),
            Self::DaemonSetSelectors(entries) => entries.len(),
            Self::Pods(entries) => entries.len(),
            Self::Resources(entries) => entries.len(),
            Self::Devices(entries) => entries.len(),
            Self::CsiDrivers(entries) => entries.len(),
            Self::Labels(entries) => entries.len(),
            Self::Checks(entries) => entries.len(),
        }
    }

    pub fn is_empty(self) -> bool {
        self.len() == 0
    }
}

impl RuleSpec {
    /// Every list of requirements, in the order in which status and the plugin show them.
    pub fn lists(&self) -> [List<'_>; KINDS] {
        // Each field is named, so that nobody can add one without deciding whether it is a list of requirements.
        let Self {
            conditions,
            daemon_sets,
            daemon_set_selectors,
            pods,
            resources,
            devices,
            csi_drivers,
            labels,
            checks,
            condition_policy: _,
            enforcement_mode: _,
            taint: _,
            remove_only: _,
            node_selector: _,
            dry_run: _,
            suspend: _,
            bypass_until: _,
            join_window: _,
            hold_after: _,
            release_after: _,
            disruption_budget: _,
            disruption_budget_per: _,
            rejoin_on: _,
            max_condition_age: _,
            hold_timeout: _,
            timeout_action: _,
        } = self;
        [
            List::Conditions(entries(conditions)),
            List::DaemonSets(entries(daemon_sets)),
            List::DaemonSetSelectors(entries(daemon_set_selectors)),
            List::Pods(entries(pods)),
            List::Resources(entries(resources)),
            List::Devices(entries(devices)),
            List::CsiDrivers(entries(csi_drivers)),
            List::Labels(entries(labels)),
            List::Checks(entries(checks)),
        ]
    }
}

/// The entries of a list that may have been omitted.
pub(super) fn entries<T>(list: &Option<Vec<T>>) -> &[T] {
    list.as_deref().unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use serde_json::{Value, json};

    use super::*;

    fn fields() -> BTreeSet<&'static str> {
        List::EMPTY.map(List::field).into()
    }

    #[test]
    fn the_view_has_each_list_of_objects_in_the_schema() {
        let crd: Value = serde_saphyr::from_multiple(&crate::api::crd_yaml().unwrap()).unwrap().remove(0);
        let schema = &crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"]["properties"];
        let lists = schema.as_object().unwrap().iter().filter(|(_, field)| field["items"]["type"] == "object");
        assert_eq!(fields(), lists.map(|(name, _)| name.as_str()).collect());

        let taint = json!({"key": "k", "effect": "NoSchedule"});
        let spec = json!({"enforcementMode": "continuous", "taint": taint, "nodeSelector": {}});
        assert_eq!(serde_json::from_value::<RuleSpec>(spec).unwrap().lists(), List::EMPTY);
    }

    /// The gate would take a rule for passed if it left out the only list that the rule has.
    #[test]
    fn the_join_gate_judges_or_counts_each_list_once() {
        let gate = include_str!("../../config/components/join-gate/join-gate.yaml");
        let policy: Value = serde_saphyr::from_str(gate.split("\n---").next().unwrap()).unwrap();
        let variables = policy["spec"]["variables"].as_array().unwrap();
        let fields_in = |name: &str| {
            let variable = variables.iter().find(|variable| variable["name"] == name).unwrap();
            let reads = variable["expression"].as_str().unwrap().split("params.spec.?").skip(1);
            reads.map(|rest| rest.split('.').next().unwrap())
        };
        let mut named = Vec::from_iter(fields_in("metWithoutReports").chain(fields_in("otherRequirements")));
        named.sort_unstable();
        assert_eq!(named, Vec::from_iter(fields()));
    }
}
