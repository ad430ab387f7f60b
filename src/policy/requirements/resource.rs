//! `resources`: the node must have some amount of a resource allocatable.

use std::sync::Arc;

use super::{Finding, Found, Requirement, Setting, Verdict, warn_unless_among};
use crate::{
    api::{ConditionStatus, RuleSpec, syntax::parse_quantity},
    policy::{node::Node, text::Text},
};

const ENOUGH: Found = Found::present("enough allocatable", ConditionStatus::True);
const TOO_LITTLE: Found = Found::present("too little allocatable", ConditionStatus::False);
const NOT_ADVERTISED: Found = Found::absent("not advertised");

#[derive(Debug)]
struct RequiredResource {
    name: Text,
    resource: Text,
    at_least: String,
}

pub fn from_spec(spec: &RuleSpec) -> impl Iterator<Item = Arc<dyn Requirement>> {
    spec.resources.iter().flatten().map(|wanted| -> Arc<dyn Requirement> {
        Arc::new(RequiredResource {
            name: format!("resource/{}", wanted.name).as_str().into(),
            resource: wanted.name.as_str().into(),
            at_least: wanted.at_least.as_ref().map_or("1".to_owned(), ToString::to_string),
        })
    })
}

impl RequiredResource {
    /// As for the scheduler, a node has none of a resource that it does not advertise.
    fn amount_on<'a>(&self, node: &'a Node) -> &'a str {
        node.allocatable.get(&self.resource).map_or("0", |amount| amount)
    }
}

impl Requirement for RequiredResource {
    fn name(&self) -> &Text {
        &self.name
    }

    fn examine(&self, node: &Node, _: &Setting) -> Finding {
        if parse_quantity(self.amount_on(node)) >= parse_quantity(&self.at_least) {
            Finding::new(ENOUGH, Verdict::Met)
        } else if node.allocatable.contains_key(&self.resource) {
            Finding::new(TOO_LITTLE, Verdict::Unmet)
        } else {
            Finding::new(NOT_ADVERTISED, Verdict::Unmet)
        }
    }

    fn how_to_meet(&self, _: Found) -> Option<String> {
        Some(format!("Check that whatever advertises {} runs here and tolerates the taint.", self.resource))
    }

    fn details(&self, node: &Node, _: &Setting) -> Option<String> {
        Some(format!("The node has {}, and needs at least {}.", self.amount_on(node), self.at_least))
    }

    fn warning(&self, fleet: &[&Node], _: &Setting) -> Option<String> {
        warn_unless_among(fleet.iter().flat_map(|node| node.allocatable.keys()), "advertises", &self.resource)
    }
}
