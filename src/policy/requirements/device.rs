//! `devices`: a DRA driver must have published enough devices for the node. `cluster::sources::resource_slices` is its source.

use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
};

use super::{
    Absence, Explain, Finding, Found, Report, Requirement, Setting, Trouble, Verdict,
    sources::{Affected, SourceId, State},
};
use crate::{
    api::{ConditionStatus, DeviceRequirement},
    policy::{
        node::{Id, Node},
        text::{Text, counted},
        time::Moment,
    },
};

const ENOUGH: Found = Found::present("enough devices", ConditionStatus::True);
const TOO_FEW: Found = Found::present("too few devices", ConditionStatus::False);
const INCOMPLETE: Found = Found::present("pool not complete", ConditionStatus::False);
const NO_SLICE: Found = Found::absent("no ResourceSlice");
const UNREADABLE: Found = Found::unknowable("ResourceSlices not loaded");
const NOT_LOADED: Found = Found::not_loaded("ResourceSlices not loaded");

#[derive(Debug)]
struct RequiredDevices {
    name: Text,
    driver: Text,
    at_least: usize,
    attributes: Attributes,
    source: SourceId,
}

/// Names and values, in the order of the names.
pub type Attributes = Vec<(Text, Text)>;

pub(super) const ALL_DEVICES: SourceId = SourceId::ResourceSlices(Vec::new());

/// A driver publishes its devices in pools, and each pool in one or more slices. Most pools belong to one node.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Slices {
    /// Each pool's slices are in the order of their names, and so are each node's pools.
    pools: HashMap<PoolId, Vec<Slice>>,
    pools_by_node: HashMap<Text, Vec<PoolId>>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct PoolId {
    pub driver: Text,
    pub name: Text,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Slice {
    pub name: Text,
    /// This is `None` for devices that several nodes can reach.
    pub node: Option<Text>,
    /// The UID of the Node that owns the slice, if one does.
    pub owner: Option<Id>,
    pub created: Moment,
    pub generation: i64,
    /// How many slices the pool has in this generation.
    pub slices_in_pool: u32,
    /// The devices that no taint keeps pods from.
    pub usable: u32,
    pub tainted: u32,
}

#[derive(Clone, Debug)]
pub struct SliceUpdate {
    pub pool: PoolId,
    pub slice: Slice,
    pub is_gone: bool,
}

/// What one driver has published for one node.
#[derive(Default)]
struct Published<'a> {
    /// The node's slices in the pools that are complete.
    slices: Vec<&'a Slice>,
    has_incomplete_pool: bool,
}

pub(super) fn compile(wanted: &DeviceRequirement) -> Arc<dyn Requirement> {
    let attributes = wanted.attributes.iter().flatten();
    let attributes = Vec::from_iter(attributes.map(|(name, value)| (name.as_str().into(), value.as_str().into())));
    Arc::new(RequiredDevices {
        name: format!("devices/{}", wanted.driver).as_str().into(),
        driver: wanted.driver.as_str().into(),
        at_least: wanted.at_least.unwrap_or(1),
        source: SourceId::ResourceSlices(attributes.clone()),
        attributes,
    })
}

/// The slices, or what to report for as long as those are not known.
fn known<'a>(source: &SourceId, setting: &Setting<'a>) -> Result<&'a Slices, Found> {
    match setting.sources.get(source) {
        Some(State::Slices(slices)) => Ok(slices),
        Some(_) => Err(UNREADABLE),
        None => Err(NOT_LOADED),
    }
}

/// The drivers that have published something for the node, as far as is known.
pub(super) fn drivers_on<'a>(node: &'a Node, setting: &Setting<'a>) -> BTreeSet<&'a str> {
    let Ok(slices) = known(&ALL_DEVICES, setting) else { return BTreeSet::new() };
    let is_own =
        |pool: &&PoolId| slices.of_pool(pool).any(|slice| slice.is_on(&node.name) && !slice.is_left_over(node));
    slices.pools_on(&node.name).filter(is_own).map(|pool| &*pool.driver).collect()
}

impl Requirement for RequiredDevices {
    fn name(&self) -> &Text {
        &self.name
    }

    fn examine(&self, node: &Node, setting: &Setting) -> Finding {
        match known(&self.source, setting).map(|slices| slices.published(&self.driver, node)) {
            Err(found) => Finding::new(found, Verdict::Undecided),
            Ok(found) if found.count(|slice| slice.usable) >= self.at_least => Finding::new(ENOUGH, Verdict::Met),
            Ok(found) if found.has_incomplete_pool => Finding::new(INCOMPLETE, Verdict::Unmet),
            Ok(found) if found.slices.is_empty() => Finding::new(NO_SLICE, Verdict::Unmet),
            Ok(_) => Finding::new(TOO_FEW, Verdict::Unmet),
        }
    }

    fn source(&self) -> Option<SourceId> {
        Some(self.source.clone())
    }

    fn trouble(&self, setting: &Setting) -> Option<Trouble> {
        setting.sources.trouble(&self.source, "ResourceSliceUnreadable")
    }

    /// A kubelet deletes its node's slices when it starts. So once even the oldest is new, all are from this boot.
    fn reports(&self, node: &Node, setting: &Setting) -> Vec<Report> {
        let slices =
            known(&self.source, setting).map(|slices| slices.published(&self.driver, node).slices).unwrap_or_default();
        let date = slices.iter().map(|slice| slice.created).min().unwrap_or_default();
        vec![Report::Dated { name: self.name.clone(), stamp: date.0 / 1000, date }]
    }
}

impl Explain for RequiredDevices {
    fn how_to_meet(&self, found: Found) -> Option<String> {
        Some(match found {
            NO_SLICE => format!("Check that the DRA driver {} runs here and tolerates the taint.", self.driver),
            _ => format!("Check the log of the DRA driver {} on this node.", self.driver),
        })
    }

    fn details(&self, node: &Node, setting: &Setting) -> Option<String> {
        let found = known(&self.source, setting).ok()?.published(&self.driver, node);
        let tainted = match found.count(|slice| slice.tainted) {
            0 => String::new(),
            count => format!(", not counting {count} with a taint"),
        };
        let wanted = Vec::from_iter(self.attributes.iter().map(|(name, value)| format!("{name}={value}")));
        let with = if wanted.is_empty() { String::new() } else { format!(" with {}", wanted.join(" and ")) };
        Some(format!(
            "The node has {}{with}{tainted}, and needs at least {}: kubectl get resourceslices --field-selector spec.nodeName={}",
            counted(found.count(|slice| slice.usable), "device"),
            self.at_least,
            node.name
        ))
    }

    fn absence(&self, _: &[&Node], setting: &Setting) -> Option<Absence> {
        let drivers = known(&self.source, setting).ok()?.pools_by_node.values().flatten().map(|pool| &pool.driver);
        Absence::unless_among(drivers, "has devices of the driver", &self.driver)
    }
}

impl Published<'_> {
    fn count(&self, devices: fn(&Slice) -> u32) -> usize {
        self.slices.iter().map(|slice| devices(slice) as usize).sum()
    }
}

impl Slice {
    fn is_on(&self, node: &Text) -> bool {
        self.node.as_ref() == Some(node)
    }

    /// Whether an earlier Node of the same name owns the slice.
    fn is_left_over(&self, node: &Node) -> bool {
        self.is_on(&node.name) && self.owner.as_ref().is_some_and(|owner| *owner != node.uid)
    }
}

impl Slices {
    fn pools_on(&self, node: &Text) -> impl Iterator<Item = &PoolId> + use<'_> {
        self.pools_by_node.get(node).into_iter().flatten()
    }

    fn of_pool(&self, pool: &PoolId) -> impl Iterator<Item = &Slice> + Clone + use<'_> {
        self.pools.get(pool).into_iter().flatten()
    }

    /// As for the scheduler, only a pool's highest generation counts, and only once all its slices are there.
    fn published(&self, driver: &Text, node: &Node) -> Published<'_> {
        let mut found = Published::default();
        for pool in self.pools_on(&node.name).filter(|pool| pool.driver == *driver) {
            let slices = self.of_pool(pool).filter(|slice| !slice.is_left_over(node));
            let highest = slices.clone().map(|slice| slice.generation).max();
            let current = Vec::from_iter(slices.filter(|slice| Some(slice.generation) == highest));
            if current.iter().all(|slice| slice.slices_in_pool as usize == current.len()) {
                found.slices.extend(current.into_iter().filter(|slice| slice.is_on(&node.name)));
            } else {
                found.has_incomplete_pool = true;
            }
        }
        found
    }

    /// Whether both have the same slices on this node.
    pub(super) fn agree_on(&self, other: &Self, node: &Text) -> bool {
        let [these, those] = [self, other].map(|all| {
            let slices = all.pools_on(node).flat_map(|pool| all.of_pool(pool));
            Vec::from_iter(slices.filter(|slice| slice.is_on(node)))
        });
        these == those
    }

    pub(super) fn update(&mut self, SliceUpdate { pool, slice, is_gone }: SliceUpdate) -> Affected {
        let before = self.pools.remove(&pool).unwrap_or_default();
        let mut after = Vec::from_iter(before.iter().filter(|other| other.name != slice.name).cloned());
        if !is_gone {
            after.push(slice);
        }
        after.sort_by(|a, b| a.name.cmp(&b.name));
        after.shrink_to_fit();
        let mut nodes = BTreeSet::from_iter(before.iter().chain(&after).filter_map(|slice| slice.node.clone()));
        for node in &nodes {
            self.note_membership(node, &pool, after.iter().any(|slice| slice.is_on(node)));
        }
        let has_changed = after != before;
        if !after.is_empty() {
            self.pools.insert(pool, after);
        }
        if !has_changed {
            return Affected::NoNode;
        }
        match nodes.pop_first() {
            None => Affected::NoNode,
            Some(node) if nodes.is_empty() => Affected::Node(node),
            Some(_) => Affected::AllNodes,
        }
    }

    fn note_membership(&mut self, node: &Text, pool: &PoolId, has_slice_in_it: bool) {
        let mut pools = self.pools_by_node.remove(node).unwrap_or_default();
        pools.retain(|other| other != pool);
        if has_slice_in_it {
            pools.push(pool.clone());
        }
        pools.sort();
        pools.shrink_to_fit();
        if !pools.is_empty() {
            self.pools_by_node.insert(node.clone(), pools);
        }
    }
}

impl Extend<SliceUpdate> for Slices {
    fn extend<I: IntoIterator<Item = SliceUpdate>>(&mut self, updates: I) {
        for update in updates {
            self.update(update);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::policy::fixtures::node;

    /// Each slice has four devices, and is given as its name, node, owner, generation and the size of its pool.
    type Given<'a> = (&'a str, &'a str, Option<&'a str>, i64, u32);

    fn news((name, node, owner, generation, slices_in_pool): Given) -> SliceUpdate {
        let (name, node, owner) = (name.into(), Some(node.into()), owner.map(Id::from));
        let slice = Slice { name, node, owner, generation, slices_in_pool, usable: 4, ..Slice::default() };
        SliceUpdate { pool: PoolId { driver: "gpu".into(), name: "pool".into() }, slice, is_gone: false }
    }

    #[test]
    fn the_devices_that_count_do_not_depend_on_the_order_of_the_news() {
        let cases: [(&[Given], usize); 7] = [
            (&[("a", "n", None, 1, 1)], 4),
            (&[("a", "n", Some("uid-n"), 1, 2)], 0),
            (&[("a", "n", None, 1, 2), ("b", "n", None, 1, 2)], 8),
            (&[("a", "n", None, 1, 1), ("b", "n", None, 2, 2)], 0),
            (&[("a", "n", None, 1, 1), ("b", "n", None, 2, 1)], 4),
            (&[("a", "n", Some("earlier"), 9, 1), ("b", "n", Some("uid-n"), 1, 1)], 4),
            (&[("a", "n", None, 1, 2), ("b", "other", Some("uid-other"), 1, 2)], 4),
        ];
        for (given, expected) in cases {
            let (mut forwards, mut backwards) = (Slices::default(), Slices::default());
            forwards.extend(given.iter().copied().map(news));
            backwards.extend(given.iter().copied().rev().map(news));
            let counted = forwards.published(&"gpu".into(), &node("n", "a", None)).count(|slice| slice.usable);
            assert_eq!((counted, &forwards), (expected, &backwards), "{given:?}");
            forwards.extend(given.iter().map(|slice| SliceUpdate { is_gone: true, ..news(*slice) }));
            assert_eq!(forwards, Slices::default());
        }
    }

    #[test]
    fn news_concerns_every_node_that_has_a_slice_in_the_pool() {
        let mut slices = Slices::default();
        let updates = [("a", "n", None, 1, 2), ("a", "n", None, 1, 2), ("b", "other", None, 1, 2)];
        let affected = updates.map(|slice| slices.update(news(slice)));
        assert_eq!(affected, [Affected::Node("n".into()), Affected::NoNode, Affected::AllNodes]);
    }
}
