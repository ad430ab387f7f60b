//! A Node, cut down to what decisions read.

mod labels;
mod placement;
pub mod record;
mod selector;
mod taint;

use std::{
    collections::BTreeMap,
    sync::Arc,
    time::{Duration, Instant},
};

pub use labels::Labels;
pub use placement::Placement;
pub use record::{Began, Record};
pub use selector::{Expression, Selector};
pub use taint::{Taint, TaintId};

use super::{
    text::Text,
    time::{Moment, Now},
};
use crate::api::{ConditionStatus, syntax};

/// A heartbeat that is ahead by no more than this is taken at its word, because no two clocks agree exactly.
const CLOCK_SKEW: Duration = Duration::from_secs(5);

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Node {
    pub name: Text,
    pub uid: Text,
    pub version: u64,
    pub created: Moment,
    pub labels: Labels,
    /// The quantity of each resource. Nodes of one kind share this.
    pub allocatable: Arc<BTreeMap<Text, Text>>,
    /// Every taint is kept, in order, because a write replaces the whole list.
    pub taints: Vec<Taint>,
    pub conditions: Box<[Condition]>,
    /// The `held-by` annotations, each with its rule's UID. The record is `None` if the annotation is malformed.
    pub records: Vec<(Text, Option<Record>)>,
    /// The completion markers, each as the UID or the name of its rule.
    pub markers: Vec<Text>,
    pub exempt_from: Option<Text>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Condition {
    pub type_: Text,
    /// This is `None` for anything but the three valid values.
    pub status: Option<ConditionStatus>,
    /// A missing time is the epoch, here and in `transition`.
    pub heartbeat: Moment,
    pub transition: Moment,
    /// When this process last saw the condition change, which stands in for a reporter's wrong clock.
    pub seen_changing: Option<Instant>,
    /// Whether the condition was dated in the future when it was first listed, and has not changed since. Then
    /// `seen_changing` is when it was listed, and nothing shows whether its reporter is alive.
    pub is_unproven: bool,
}

impl Node {
    pub fn has_taint(&self, id: &TaintId) -> bool {
        self.taints.iter().any(|taint| taint.is(id))
    }

    /// The first condition of this type. The API server lets duplicates through.
    pub fn condition(&self, type_: &Text) -> Option<&Condition> {
        self.conditions.iter().find(|condition| condition.type_ == *type_)
    }

    pub fn has_record_annotation(&self, rule_uid: &Text) -> bool {
        self.records.iter().any(|(uid, _)| uid == rule_uid)
    }

    pub fn record(&self, rule_uid: &Text) -> Option<&Record> {
        self.records.iter().find(|(uid, _)| uid == rule_uid)?.1.as_ref()
    }

    /// Whether any rule's record on the node names this taint.
    pub fn has_record_for(&self, taint: &TaintId) -> bool {
        self.records.iter().filter_map(|(_, record)| record.as_ref()).any(|record| record.taint == *taint)
    }

    pub fn held_since(&self, record: &Record) -> Moment {
        record.since.unwrap_or(self.created)
    }

    pub fn is_exempt_from(&self, rule_name: &str) -> bool {
        self.exempt_from.as_ref().is_some_and(|list| list.split(',').map(str::trim).any(|n| n == "*" || n == rule_name))
    }

    /// Whether the two differ by no more than heartbeats and other people's taints.
    pub fn reads_the_same_as(&self, other: &Self) -> bool {
        fn statuses(node: &Node) -> impl Iterator<Item = (&Text, Option<ConditionStatus>)> {
            node.conditions.iter().map(|condition| (&condition.type_, condition.status))
        }
        fn managed(node: &Node) -> impl Iterator<Item = &Taint> {
            node.taints.iter().filter(|taint| syntax::is_managed_key(&taint.key))
        }
        self.uid == other.uid
            && self.labels == other.labels
            && self.allocatable == other.allocatable
            && managed(self).eq(managed(other))
            && self.records == other.records
            && self.markers == other.markers
            && self.exempt_from == other.exempt_from
            && statuses(self).eq(statuses(other))
    }

    /// Lets go of what one of the other nodes has too, and shares that node's copy.
    pub fn share_with<'a>(&mut self, mut others: impl Iterator<Item = &'a Self> + Clone) {
        self.labels.share_keys(others.clone().map(|other| &other.labels));
        if let Some(other) = others.find(|other| other.allocatable == self.allocatable) {
            self.allocatable = other.allocatable.clone();
        }
    }

    /// Notes which conditions have changed since `earlier`, the same node as last seen.
    pub fn note_changes_since(&mut self, earlier: &Self, now: Instant) {
        let content = |condition: &Condition| (condition.status, condition.heartbeat, condition.transition);
        for condition in &mut self.conditions {
            (condition.seen_changing, condition.is_unproven) = match earlier.condition(&condition.type_) {
                Some(before) if content(before) == content(condition) => (before.seen_changing, before.is_unproven),
                _ => (Some(now), false),
            };
        }
    }

    /// Starts our own clock on each heartbeat that is dated in the future, for a node that is seen for the first time.
    /// `is_new` says whether the node has just been created, which shows that the heartbeat is fresh.
    pub fn note_future_heartbeats(&mut self, is_new: bool, now: Now) {
        for condition in self.conditions.iter_mut().filter(|condition| condition.heartbeat.since(now.wall) > CLOCK_SKEW)
        {
            (condition.seen_changing, condition.is_unproven) = (Some(now.instant), !is_new);
        }
    }
}
