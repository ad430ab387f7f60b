//! What a pod takes of its node, worked out as the scheduler does.

use std::collections::BTreeMap;

use serde::{Deserialize, de::IgnoredAny};

use super::Node;
use crate::{
    api::syntax::{is_extended_resource, parse_quantity},
    policy::text::Text,
};

type Quantities = BTreeMap<Text, String>;

/// Whole numbers, so that sums are exact: thousandths for `cpu`, and units for every other resource.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Amounts(pub BTreeMap<Text, u128>);

/// The part of a pod's spec that takes room.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Claims {
    containers: Vec<Container>,
    init_containers: Vec<Container>,
    /// What is requested here takes the place of the containers' requests.
    resources: Resources,
    overhead: Quantities,
    resource_claims: Vec<IgnoredAny>,
}

/// A container's spec, or its status.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Container {
    name: String,
    resources: Resources,
    restart_policy: String,
    ports: Vec<Port>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct Resources {
    requests: Quantities,
    limits: Quantities,
}

impl Resources {
    /// A limit stands in for a missing request. The API server fills that in for a pod, and not for a template.
    fn amounts(&self) -> Amounts {
        let mut amounts = Amounts::of(&self.limits);
        amounts.0.extend(Amounts::of(&self.requests).0);
        amounts
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Port {
    #[serde(rename = "hostPort")]
    pub number: u32,
    protocol: String,
    #[serde(rename = "hostIP")]
    address: String,
}

pub fn amount(resource: &str, quantity: &str) -> u128 {
    let scaled = parse_quantity(quantity).unwrap_or_default() * if resource == "cpu" { 1000.0 } else { 1.0 };
    // A fraction is rounded up, but not one that is only the error of a float.
    (scaled - 1e-6).ceil() as u128
}

impl Amounts {
    fn of(quantities: &Quantities) -> Self {
        Self(quantities.iter().map(|(resource, quantity)| (resource.clone(), amount(resource, quantity))).collect())
    }

    fn combine(&mut self, other: &Self, with: fn(u128, u128) -> u128) {
        for (resource, more) in &other.0 {
            let own = self.0.entry(resource.clone()).or_default();
            *own = with(*own, *more);
        }
    }

    pub fn add(&mut self, other: &Self) {
        self.combine(other, u128::saturating_add);
    }

    fn raise_to(&mut self, other: &Self) {
        self.combine(other, u128::max);
    }
}

impl Container {
    fn is_sidecar(&self) -> bool {
        self.restart_policy == "Always"
    }

    /// While a container is being resized, it takes the larger of what it had and what it asks for.
    fn requests(&self, statuses: &[Container]) -> Amounts {
        let mut requests = self.resources.amounts();
        if let Some(status) = statuses.iter().find(|status| status.name == self.name) {
            requests.raise_to(&Amounts::of(&status.resources.requests));
        }
        requests
    }
}

impl Port {
    pub fn clashes_with(&self, other: &Self) -> bool {
        let is_everywhere = |port: &Self| ["", "0.0.0.0"].contains(&port.address.as_str());
        let share_an_address = is_everywhere(self) || is_everywhere(other) || self.address == other.address;
        self.number == other.number && self.protocol == other.protocol && share_an_address
    }
}

impl Claims {
    /// Init containers run one at a time, each beside the sidecars that come before it. The pod takes the most that it
    /// needs at any moment, and one of the node's `pods`.
    pub fn requests(&self, statuses: &[Container]) -> Amounts {
        let (mut running, mut peak) = (Amounts::default(), Amounts::default());
        for container in &self.init_containers {
            let mut with_it = running.clone();
            with_it.add(&container.requests(statuses));
            peak.raise_to(&with_it);
            if container.is_sidecar() {
                running = with_it;
            }
        }
        for container in &self.containers {
            running.add(&container.requests(statuses));
        }
        peak.raise_to(&running);
        peak.0.extend(self.resources.amounts().0);
        peak.add(&Amounts::of(&self.overhead));
        peak.0.insert("pods".into(), 1);
        peak
    }

    pub fn has_resource_claims(&self) -> bool {
        !self.resource_claims.is_empty()
    }

    /// Whether the pod takes devices, or more than a quarter of the node's CPU or memory.
    pub fn is_large_for(&self, node: &Node) -> bool {
        let is_much = |(resource, wanted): (&Text, &u128)| match &**resource {
            "cpu" | "memory" => {
                *wanted > node.resources.allocatable.get(resource).map_or(0, |all| amount(resource, all)) / 4
            }
            _ => *wanted > 0 && is_extended_resource(resource),
        };
        self.has_resource_claims() || self.requests(&[]).0.iter().any(is_much)
    }

    pub fn host_ports(&self) -> impl Iterator<Item = &Port> {
        let sidecars = self.init_containers.iter().filter(|container| container.is_sidecar());
        self.containers.iter().chain(sidecars).flat_map(|container| &container.ports).filter(|port| port.number > 0)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_pod_takes_the_most_that_it_needs_at_any_moment() {
        let cpu = |cpu: &str| json!({"name": "c", "resources": {"requests": {"cpu": cpu}}});
        let sidecar = |cpu: &str| json!({"restartPolicy": "Always", "resources": {"requests": {"cpu": cpu}}});
        let cases = [
            (json!({"containers": vec![cpu("0.1"); 10]}), 1000),
            (json!({"containers": [cpu("1")], "initContainers": [cpu("3"), cpu("2")]}), 3000),
            (json!({"containers": [cpu("1")], "initContainers": [cpu("3"), sidecar("500m")]}), 3000),
            (json!({"containers": [cpu("1")], "initContainers": [sidecar("500m"), cpu("3")]}), 3500),
            (
                json!({"containers": [cpu("1")], "initContainers": [sidecar("500m")], "overhead": {"cpu": "1100u"}}),
                1502,
            ),
            (json!({"containers": [cpu("1")], "resources": {"requests": {"cpu": "2"}}}), 2000),
        ];
        for (spec, expected) in cases {
            assert_eq!(Claims::deserialize(&spec).unwrap().requests(&[]).0["cpu"], expected, "{spec}");
        }
        let shrinking = Claims::deserialize(json!({"containers": [cpu("1")]})).unwrap();
        assert_eq!(shrinking.requests(&[Container::deserialize(cpu("2")).unwrap()]).0["cpu"], 2000);
    }

    #[test]
    fn a_pod_is_large_if_it_takes_devices_or_more_than_a_quarter() {
        let allocatable = [("cpu".into(), "8".into()), ("memory".into(), "8Gi".into())].into();
        let resources = crate::policy::node::Resources { allocatable, ..Default::default() };
        let node = Node { resources: resources.into(), ..Node::default() };
        let taking = |resources| json!({"containers": [{"resources": resources}]});
        for (spec, is_large) in [
            (taking(json!({})), false),
            (taking(json!({"requests": {"cpu": "2", "memory": "2Gi", "ephemeral-storage": "1Ti"}})), false),
            (taking(json!({"requests": {"cpu": "1"}, "limits": {"cpu": "8", "nvidia.com/gpu": "0"}})), false),
            (taking(json!({"requests": {"cpu": "2001m"}})), true),
            (taking(json!({"limits": {"memory": "2049Mi"}})), true),
            (taking(json!({"limits": {"nvidia.com/gpu": "1"}})), true),
            (json!({"resourceClaims": [{"name": "gpu"}]}), true),
        ] {
            assert_eq!(Claims::deserialize(&spec).unwrap().is_large_for(&node), is_large, "{spec}");
        }
    }
}
