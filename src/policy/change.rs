//! A change to a node: what it holds, what it does, and the patch that makes it.

use serde_json::{Map, Value, json};

use super::{
    decision::ReleaseReason,
    node::{Node, Taint, TaintId},
    record::{MARKER_PREFIX, RECORD_PREFIX, Record},
    text::Text,
};

/// What to say of a write that the API server accepted, and that the node it returned does not show.
pub const UNDONE: &str =
    "the API server took the write but the node does not show it; a mutating webhook or policy undoes it";

/// The changes that concern one taint, or the sweeping of annotations that concern none.
#[derive(Clone, Debug, PartialEq)]
pub struct TaintChange {
    pub taint: Option<TaintEdit>,
    pub rules: Vec<RuleChange>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum TaintEdit {
    Add(TaintId, Option<Text>),
    Remove(TaintId),
}

/// One rule's share of a part.
#[derive(Clone, Debug, PartialEq)]
pub struct RuleChange {
    pub uid: Text,
    pub name: Text,
    pub set_record: Option<Record>,
    pub drop_record: bool,
    pub mark: bool,
    pub drop_markers: Vec<Text>,
    pub action: Option<Action>,
    pub timed_out: bool,
}

/// What a step does to the taint, for events and metrics.
#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    Added(TaintId),
    Adopted(TaintId),
    Removed(TaintId, ReleaseReason),
}

impl RuleChange {
    pub fn for_rule(uid: &Text, name: &Text) -> Self {
        Self {
            uid: uid.clone(),
            name: name.clone(),
            set_record: None,
            drop_record: false,
            mark: false,
            drop_markers: Vec::new(),
            action: None,
            timed_out: false,
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.set_record.is_none()
            && !self.drop_record
            && !self.mark
            && self.drop_markers.is_empty()
            && self.action.is_none()
    }
}

impl TaintChange {
    pub fn apply_to(&self, node: &mut Node) {
        self.edit_taints(&mut node.taints);
        for step in &self.rules {
            if step.drop_record || step.set_record.is_some() {
                node.records.retain(|(uid, _)| *uid != step.uid);
            }
            node.records.extend(step.set_record.clone().map(|record| (step.uid.clone(), Some(record))));
            node.markers.retain(|marker| !step.drop_markers.contains(marker));
            node.markers.extend(step.mark.then(|| step.uid.clone()));
        }
    }

    pub fn is_applied_to(&self, node: &Node) -> bool {
        let taint_is_right = match &self.taint {
            Some(TaintEdit::Add(id, _)) => node.has_taint(id),
            Some(TaintEdit::Remove(id)) => !node.has_taint(id),
            None => true,
        };
        taint_is_right
            && self.rules.iter().all(|step| {
                step.set_record.as_ref().is_none_or(|record| node.record(&step.uid) == Some(record))
                    && !(step.drop_record && node.has_record_annotation(&step.uid))
                    && (!step.mark || node.markers.contains(&step.uid))
                    && !step.drop_markers.iter().any(|marker| node.markers.contains(marker))
            })
    }

    fn edit_taints(&self, taints: &mut Vec<Taint>) {
        match &self.taint {
            Some(TaintEdit::Add(id, value)) => taints.push(Taint {
                key: id.key.clone(),
                value: value.clone(),
                effect: id.effect.as_str().into(),
                time_added: None,
            }),
            Some(TaintEdit::Remove(id)) => taints.retain(|taint| !taint.is(id)),
            None => {}
        }
    }
}

/// A merge patch. It replaces the whole list of taints, which is safe only because it names the version that the
/// list was read from.
pub fn patch(node: &Node, changes: &[TaintChange]) -> Value {
    let mut annotations = Map::new();
    for step in changes.iter().flat_map(|change| &change.rules) {
        if step.drop_record || step.set_record.is_some() {
            let record = step.set_record.as_ref().and_then(|record| serde_json::to_string(record).ok());
            annotations.insert(format!("{RECORD_PREFIX}{}", step.uid), record.into());
        }
        if step.mark {
            let marker = json!({"rule-name": step.name}).to_string();
            annotations.insert(format!("{MARKER_PREFIX}{}", step.uid), marker.into());
        }
        annotations.extend(step.drop_markers.iter().map(|marker| (format!("{MARKER_PREFIX}{marker}"), Value::Null)));
    }
    let metadata = json!({"resourceVersion": node.version.to_string(), "annotations": annotations});
    if changes.iter().all(|change| change.taint.is_none()) {
        return json!({"metadata": metadata});
    }
    let mut taints = node.taints.clone();
    changes.iter().for_each(|change| change.edit_taints(&mut taints));
    json!({"metadata": metadata, "spec": {"taints": taints}})
}
