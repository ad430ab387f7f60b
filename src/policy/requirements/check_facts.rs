//! What decisions about checks need, and that neither the node nor its pods show. Only the leader knows these.

use std::collections::{BTreeMap, BTreeSet};

use crate::policy::{digest::Digest, node::Id, text::Text};

#[derive(Default)]
pub struct CheckFacts {
    /// The digest of each check's template as it was last read, by the check's key.
    templates: BTreeMap<Text, Digest>,
    /// The pods that are stuck through something on their node, by the UID of their rule.
    stuck: BTreeMap<Text, BTreeSet<NodeAndPod>>,
    /// By the name of the pod's node.
    notes: BTreeMap<Text, Vec<PodNote>>,
}

/// The name of a node, and the name of a pod that was made for it.
pub type NodeAndPod = (Text, Text);

/// What the controller for checks has found out for one rule.
#[derive(Debug, Default)]
pub struct CheckReport {
    pub templates: Vec<(Text, Digest)>,
    /// The pods that have long failed to start, or to fit a node that has no work.
    pub stuck: BTreeSet<NodeAndPod>,
}

/// What the leader has seen around one pod.
#[derive(Clone, Debug, PartialEq)]
pub struct PodNote {
    pub pod_uid: Id,
    /// Whether a requirement was seen to be unmet while the pod was still running.
    pub was_interrupted: bool,
    /// Whether the pod's template has passed on another node of the same kind. That is looked up only where it matters.
    pub has_witness: Option<bool>,
}

impl CheckFacts {
    pub const NONE: Self = Self { templates: BTreeMap::new(), stuck: BTreeMap::new(), notes: BTreeMap::new() };

    pub fn template(&self, check_key: &Text) -> Option<Digest> {
        self.templates.get(check_key).copied()
    }

    pub fn is_stuck(&self, pod: &NodeAndPod) -> bool {
        self.stuck.values().any(|pods| pods.contains(pod))
    }

    pub fn note(&self, node: &Text, pod_uid: &Id) -> Option<&PodNote> {
        self.notes.get(node)?.iter().find(|note| note.pod_uid == *pod_uid)
    }

    pub fn set_notes(&mut self, node: &Text, notes: Vec<PodNote>) {
        if notes.is_empty() {
            self.notes.remove(node);
        } else {
            self.notes.insert(node.clone(), notes);
        }
    }

    /// Returns the keys of the checks whose template is new or has changed.
    pub fn take_in(&mut self, rule_uid: &Text, CheckReport { templates, stuck }: CheckReport) -> Vec<Text> {
        self.stuck.insert(rule_uid.clone(), stuck);
        let changed = templates.into_iter().filter(|(key, new)| self.templates.insert(key.clone(), *new) != Some(*new));
        changed.map(|(key, _)| key).collect()
    }

    pub fn keep_only(&mut self, is_rule: impl Fn(&Text) -> bool, is_check: impl Fn(&Text) -> bool) {
        self.stuck.retain(|rule_uid, _| is_rule(rule_uid));
        self.templates.retain(|key, _| is_check(key));
    }
}
