//! A Node, cut down to what decisions read.

use std::{fmt, time::Instant};

use serde::{Deserialize, Serialize};

use super::{record::Record, text::Text, time::Moment};
use crate::api::{ConditionStatus, TaintEffect, syntax};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Node {
    pub name: Text,
    pub uid: Text,
    pub version: u64,
    pub created: Moment,
    pub labels: Box<[(Text, Text)]>,
    /// All of them, in order, because a write replaces the whole list.
    pub taints: Vec<Taint>,
    pub conditions: Box<[Condition]>,
    /// By rule UID; `None` where the annotation is malformed.
    pub records: Vec<(Text, Option<Record>)>,
    /// What follows the marker prefix: a rule's UID or name.
    pub markers: Vec<Text>,
    pub exempt_from: Option<Text>,
}

/// What identifies a taint. Its value does not.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TaintId {
    pub key: Text,
    pub effect: TaintEffect,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Taint {
    pub key: Text,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub value: Option<Text>,
    /// Text, so that an effect which this version does not know is written back as it came.
    #[serde(default)]
    pub effect: Text,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub time_added: Option<Text>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Condition {
    pub type_: Text,
    /// `None` for anything but the three valid values.
    pub status: Option<ConditionStatus>,
    /// The epoch when missing.
    pub heartbeat: Moment,
    /// The epoch when missing.
    pub transition: Moment,
    /// When this process last saw the condition change, which stands in for a reporter's wrong clock.
    pub seen_changing: Option<Instant>,
}

impl fmt::Display for TaintId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.key, self.effect.as_str())
    }
}

impl fmt::Display for Taint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.key, self.effect)
    }
}

impl Taint {
    pub fn is(&self, id: &TaintId) -> bool {
        self.key == id.key && &*self.effect == id.effect.as_str()
    }
}

impl Node {
    pub fn label(&self, key: &Text) -> Option<&Text> {
        self.labels.iter().find(|(found, _)| found == key).map(|(_, value)| value)
    }

    pub fn has_taint(&self, id: &TaintId) -> bool {
        self.taints.iter().any(|taint| taint.is(id))
    }

    /// The first of its type: the API server lets duplicates through.
    pub fn condition(&self, type_: &Text) -> Option<&Condition> {
        self.conditions.iter().find(|condition| condition.type_ == *type_)
    }

    pub fn has_record_annotation(&self, rule_uid: &Text) -> bool {
        self.records.iter().any(|(uid, _)| uid == rule_uid)
    }

    pub fn record(&self, rule_uid: &Text) -> Option<&Record> {
        self.records.iter().find(|(uid, _)| uid == rule_uid)?.1.as_ref()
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
            && managed(self).eq(managed(other))
            && self.records == other.records
            && self.markers == other.markers
            && self.exempt_from == other.exempt_from
            && statuses(self).eq(statuses(other))
    }

    /// Notes which conditions have changed since `earlier`, the same node as last seen.
    pub fn note_changes_since(&mut self, earlier: &Self, tick: Instant) {
        let content = |condition: &Condition| (condition.status, condition.heartbeat, condition.transition);
        for condition in &mut self.conditions {
            condition.seen_changing = match earlier.condition(&condition.type_) {
                Some(before) if content(before) == content(condition) => before.seen_changing,
                _ => Some(tick),
            };
        }
    }
}
