//! `csiDrivers`: a CSI driver must have registered on the node. `cluster::sources::csi_nodes` is its source.

use std::{collections::HashMap, sync::Arc};

use super::{
    Absence, Explain, Finding, Found, Requirement, Setting, Trouble, Verdict,
    sources::{SourceId, State},
};
use crate::{
    api::{ConditionStatus, CsiDriverRequirement},
    policy::{
        node::{Id, Node},
        text::Text,
    },
};

const REGISTERED: Found = Found::present("driver registered", ConditionStatus::True);
const NOT_REGISTERED: Found = Found::absent("driver not registered");
const NO_CSI_NODE: Found = Found::absent("no CSINode");
const LEFT_OVER: Found = Found::absent("CSINode not owned by this Node");
const UNREADABLE: Found = Found::unknowable("CSINodes not loaded");
const NOT_LOADED: Found = Found::not_loaded("CSINodes not loaded");

#[derive(Debug)]
struct RequiredDriver {
    name: Text,
    driver: Text,
}

/// By name, which is also the name of the node.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct CsiNodes(HashMap<Text, CsiNode>);

#[derive(Clone, Debug, PartialEq)]
pub struct CsiNode {
    /// The UID of the Node that owns it.
    pub owner: Option<Id>,
    pub drivers: Box<[Text]>,
}

/// News of the CSINode with this name, which is `None` if it is gone.
pub type CsiNodeUpdate = (Text, Option<CsiNode>);

pub(super) fn compile(wanted: &CsiDriverRequirement) -> Arc<dyn Requirement> {
    Arc::new(RequiredDriver {
        name: format!("csi/{}", wanted.name).as_str().into(),
        driver: wanted.name.as_str().into(),
    })
}

impl Requirement for RequiredDriver {
    fn name(&self) -> &Text {
        &self.name
    }

    fn examine(&self, node: &Node, setting: &Setting) -> Finding {
        let csi_node = match setting.sources.get(&SourceId::CsiNodes) {
            Some(State::CsiNodes(all)) => all.0.get(&node.name),
            Some(_) => return Finding::new(UNREADABLE, Verdict::Undecided),
            None => return Finding::new(NOT_LOADED, Verdict::Undecided),
        };
        match csi_node {
            None => Finding::new(NO_CSI_NODE, Verdict::Unmet),
            Some(found) if found.owner.as_ref() != Some(&node.uid) => Finding::new(LEFT_OVER, Verdict::Unmet),
            Some(found) if found.drivers.contains(&self.driver) => Finding::new(REGISTERED, Verdict::Met),
            Some(_) => Finding::new(NOT_REGISTERED, Verdict::Unmet),
        }
    }

    fn source(&self) -> Option<SourceId> {
        Some(SourceId::CsiNodes)
    }

    fn trouble(&self, setting: &Setting) -> Option<Trouble> {
        setting.sources.trouble(&SourceId::CsiNodes, "CSINodeUnreadable")
    }
}

impl Explain for RequiredDriver {
    fn how_to_meet(&self, found: Found) -> Option<String> {
        Some(match found {
            NO_CSI_NODE | LEFT_OVER => "Check the kubelet, which makes the node's CSINode when it starts.".to_owned(),
            _ => format!("Check that the node plugin of {} runs here and tolerates the taint.", self.driver),
        })
    }

    fn absence(&self, _: &[&Node], setting: &Setting) -> Option<Absence> {
        let State::CsiNodes(all) = setting.sources.get(&SourceId::CsiNodes)? else { return None };
        Absence::unless_among(all.0.values().flat_map(|found| &found.drivers), "has the CSI driver", &self.driver)
    }
}

impl CsiNodes {
    pub(super) fn agree_on(&self, other: &Self, node: &Text) -> bool {
        self.0.get(node) == other.0.get(node)
    }

    /// Returns the node's name, if the node now reads differently.
    pub(super) fn update(&mut self, (name, new): CsiNodeUpdate) -> Option<Text> {
        let before = match new.clone() {
            Some(new) => self.0.insert(name.clone(), new),
            None => self.0.remove(&name),
        };
        (before != new).then_some(name)
    }
}

impl Extend<CsiNodeUpdate> for CsiNodes {
    fn extend<I: IntoIterator<Item = CsiNodeUpdate>>(&mut self, updates: I) {
        for update in updates {
            self.update(update);
        }
    }
}
