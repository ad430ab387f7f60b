//! `resources`: the node must have some amount of a resource allocatable.

use std::sync::Arc;

use super::{Absence, Explain, Finding, Found, Requirement, Setting, Verdict, device, sources::SourceId};
use crate::{
    api::{
        ConditionStatus, ResourceRequirement,
        syntax::{is_extended_resource, parse_quantity},
    },
    policy::{
        node::{Node, Resources},
        text::Text,
    },
};

const ENOUGH: Found = Found::present("enough allocatable", ConditionStatus::True);
const TOO_LITTLE: Found = Found::present("too little allocatable", ConditionStatus::False);
const UNHEALTHY: Found = Found::present("allocatable differs from capacity", ConditionStatus::False);
const NOT_ADVERTISED: Found = Found::absent("not advertised");

#[derive(Debug)]
struct RequiredResource {
    name: Text,
    resource: Text,
    at_least: String,
    all_healthy: bool,
}

pub(super) fn compile(wanted: &ResourceRequirement) -> Arc<dyn Requirement> {
    Arc::new(RequiredResource {
        name: format!("resource/{}", wanted.name).as_str().into(),
        resource: wanted.name.as_str().into(),
        at_least: wanted.at_least.as_ref().map_or("1".to_owned(), ToString::to_string),
        all_healthy: wanted.all_healthy.unwrap_or(false),
    })
}

impl RequiredResource {
    /// As for the scheduler, a node has none of a resource that it does not advertise.
    fn amount_on<'a>(&self, node: &'a Node) -> &'a str {
        node.resources.allocatable.get(&self.resource).map_or("0", |amount| amount)
    }

    /// The node's capacity, if all of it must be allocatable and is not.
    fn unmet_capacity<'a>(&self, node: &'a Node) -> Option<&'a Text> {
        node.resources.unequal_capacity.get(&self.resource).filter(|_| self.all_healthy)
    }
}

impl Requirement for RequiredResource {
    fn name(&self) -> &Text {
        &self.name
    }

    fn examine(&self, node: &Node, _: &Setting) -> Finding {
        if parse_quantity(self.amount_on(node)) >= parse_quantity(&self.at_least) {
            self.unmet_capacity(node)
                .map_or(Finding::new(ENOUGH, Verdict::Met), |_| Finding::new(UNHEALTHY, Verdict::Unmet))
        } else if node.resources.allocatable.contains_key(&self.resource) {
            Finding::new(TOO_LITTLE, Verdict::Unmet)
        } else {
            Finding::new(NOT_ADVERTISED, Verdict::Unmet)
        }
    }
}

impl Explain for RequiredResource {
    fn how_to_meet(&self, found: Found) -> Option<String> {
        Some(match found {
            UNHEALTHY => {
                format!("Check the log of the device plugin for {}, which says what is unhealthy.", self.resource)
            }
            _ => format!("Check that whatever advertises {} runs here and tolerates the taint.", self.resource),
        })
    }

    /// A node that has none of a resource may turn out to have any amount. Its `cpu` and its `memory` will not grow.
    fn imagine_met(&self, node: &mut Node) {
        if !is_extended_resource(&self.resource) {
            return;
        }
        let Resources { allocatable, unequal_capacity } = &*node.resources;
        let capacity = unequal_capacity.get(&self.resource).map_or(self.amount_on(node), |amount| amount);
        let amount = match parse_quantity(capacity) {
            Some(0.0) => "1E",
            known if known >= parse_quantity(&self.at_least) => capacity,
            _ => &self.at_least,
        };
        let mut resources = Resources { allocatable: allocatable.clone(), unequal_capacity: unequal_capacity.clone() };
        resources.allocatable.insert(self.resource.clone(), amount.into());
        node.resources = resources.into();
    }

    fn helpful_source(&self) -> Option<SourceId> {
        is_extended_resource(&self.resource).then_some(device::ALL_DEVICES)
    }

    /// A DRA driver advertises no resource, so a rule that was written for a device plugin would wait for ever.
    fn obstacles(&self, node: &Node, setting: &Setting) -> Vec<String> {
        let (resource, drivers) = (&self.resource, Vec::from_iter(device::drivers_on(node, setting)));
        let is_missing = parse_quantity(self.amount_on(node)) == Some(0.0) && !self.examine(node, setting).is_met();
        Vec::from_iter((is_extended_resource(resource) && is_missing && !drivers.is_empty()).then(|| {
            format!(
                "Nothing advertises {resource} there, but the node has ResourceSlices of {}. If it gets these devices \
                 through DRA, require them in spec.devices instead. Otherwise check their device plugin.",
                drivers.join(" and ")
            )
        }))
    }

    fn details(&self, node: &Node, _: &Setting) -> Option<String> {
        let amount = self.amount_on(node);
        Some(match self.unmet_capacity(node) {
            Some(capacity) => format!("The node has {amount} of its {capacity}, and needs them all."),
            None => format!("The node has {amount}, and needs at least {}.", self.at_least),
        })
    }

    fn absence(&self, fleet: &[&Node], _: &Setting) -> Option<Absence> {
        Absence::unless_among(
            fleet.iter().flat_map(|node| node.resources.allocatable.keys()),
            "advertises",
            &self.resource,
        )
    }
}
