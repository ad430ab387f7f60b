//! A change to a node: what it holds, what it does, and the patch that makes it.

use serde_json::{Map, Value, json};

use super::{
    checks::edits::CheckEdit, decision::ReleaseReason, successes::SuccessEdit, timeout_condition, timeout_label,
};
use crate::policy::{
    node::{
        Marker, MarkerKind, Node, Record, Taint, TaintId,
        boot::{BOOT_PREFIX, Boot, Rejoined},
        record::RECORD_PREFIX,
    },
    requirements::sources::SourceId,
    rule::RuleSet,
    text::Text,
};

/// What to say of a write that the API server accepted, and that the node it returned does not show.
pub const UNDONE: &str =
    "the API server took the write but the node does not show it; a mutating webhook or policy undoes it";

/// The changes that concern one taint. The annotations that concern no taint are a `TaintChange` of their own, and so
/// are the removals of the timeout label and of the timeout condition.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct TaintChange {
    pub taint: Option<TaintEdit>,
    pub rules: Vec<RuleChange>,
    pub removes_label: bool,
    pub removes_condition: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum TaintEdit {
    Add(TaintId, Option<Text>),
    Remove(TaintId),
}

/// One rule's share of a [`TaintChange`]: its annotations, and what it does to the taint.
#[derive(Clone, Debug, PartialEq)]
pub struct RuleChange {
    pub uid: Text,
    pub name: Text,
    pub set_record: Option<Record>,
    pub drop_record: bool,
    pub mark: Option<MarkerKind>,
    pub marks_served: bool,
    pub drop_markers: Vec<Marker>,
    pub checks: Vec<CheckEdit>,
    pub successes: Vec<SuccessEdit>,
    pub set_boot: Option<Box<Boot>>,
    pub drop_boot: bool,
    /// Whether to add the label of a hold that has timed out.
    pub adds_label: bool,
    pub action: Option<Action>,
    pub rejoined: Rejoined,
    pub timed_out: bool,
    /// Why the rule's hold ends with this change. The taint may stay for another rule.
    pub ends_hold: Option<ReleaseReason>,
    /// Whether the rule's sources must be read afresh for this node before the change is written.
    pub rests_on_wait: bool,
}

/// What a rule does to the taint, as events and metrics tell it.
#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    Added(TaintId),
    Adopted(TaintId),
    Removed(TaintId, ReleaseReason),
}

/// The three kinds of write that can fail for a rule.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Operation {
    AddTaint,
    RemoveTaint,
    Annotate,
}

impl Operation {
    /// The reason that `failedNodes`, the Warning and the metric give for a failure.
    pub const fn error_reason(self) -> &'static str {
        match self {
            Self::AddTaint => "AddTaintError",
            Self::RemoveTaint => "RemoveTaintError",
            Self::Annotate => "EvaluationError",
        }
    }
}

impl RuleChange {
    pub fn for_rule(uid: &Text, name: &Text) -> Self {
        Self {
            uid: uid.clone(),
            name: name.clone(),
            set_record: None,
            drop_record: false,
            mark: None,
            marks_served: false,
            drop_markers: Vec::new(),
            checks: Vec::new(),
            successes: Vec::new(),
            set_boot: None,
            drop_boot: false,
            adds_label: false,
            action: None,
            rejoined: Rejoined::No,
            timed_out: false,
            ends_hold: None,
            rests_on_wait: false,
        }
    }

    /// The change that removes a marker whose rule is gone.
    pub fn dropping(marker: &Marker) -> Self {
        Self { drop_markers: vec![marker.clone()], ..Self::for_rule(&marker.rule, &marker.rule) }
    }

    /// The same change without what would make the annotations larger. Markers are smaller than the record that they replace.
    pub(super) fn without_growth(self) -> Self {
        let (mark, marks_served) = if self.drop_record { (self.mark, self.marks_served) } else { (None, false) };
        let (checks, successes) = (Vec::new(), Vec::new());
        Self { mark, marks_served, set_boot: None, checks, successes, rejoined: Rejoined::No, ..self }
    }

    fn new_markers(&self) -> impl Iterator<Item = Marker> {
        self.mark.into_iter().chain(self.marks_served.then_some(MarkerKind::Served)).map(|kind| kind.of(&self.uid))
    }

    pub fn operation(&self) -> Operation {
        match self.action {
            Some(Action::Added(_)) => Operation::AddTaint,
            Some(Action::Removed(..)) => Operation::RemoveTaint,
            Some(Action::Adopted(_)) | None => Operation::Annotate,
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.set_record.is_none()
            && !self.drop_record
            && self.mark.is_none()
            && !self.marks_served
            && self.drop_markers.is_empty()
            && self.checks.is_empty()
            && self.successes.is_empty()
            && self.set_boot.is_none()
            && !self.drop_boot
            && !self.adds_label
            && self.action.is_none()
    }
}

impl TaintChange {
    pub fn of_annotations(rules: impl IntoIterator<Item = RuleChange>) -> Self {
        Self { rules: rules.into_iter().collect(), ..Self::default() }
    }

    /// The change that writes these records, each for the rule with that UID.
    pub fn of_records(records: &[(Text, Record)]) -> Self {
        Self::of_annotations(records.iter().map(|(uid, record)| RuleChange {
            set_record: Some(record.clone()),
            ..RuleChange::for_rule(uid, &record.rule)
        }))
    }

    /// The taint, if the change undoes someone else's edit: it removes a taint with no record, or adds one that has one.
    pub fn disputed_taint(&self, node: &Node) -> Option<&TaintId> {
        match self.taint.as_ref()? {
            TaintEdit::Add(taint, _) => node.has_record_for(taint).then_some(taint),
            TaintEdit::Remove(taint) => (!node.has_record_for(taint)).then_some(taint),
        }
    }

    /// The sources to read afresh before the write. If only the passing of time has called for it, a watch may be lagging.
    pub fn sources_to_confirm(&self, rules: &RuleSet) -> impl Iterator<Item = SourceId> {
        let waited = self.rules.iter().filter(|rule| rule.rests_on_wait);
        waited.filter_map(|rule| rules.by_uid(&rule.uid)?.valid()).flat_map(|spec| spec.sources())
    }

    fn adds_label(&self) -> bool {
        self.rules.iter().any(|rule| rule.adds_label)
    }

    pub fn apply_to(&self, node: &mut Node) {
        self.edit_taints(&mut node.taints);
        for rule in &self.rules {
            if rule.drop_record || rule.set_record.is_some() {
                node.records.retain(|(uid, _)| *uid != rule.uid);
            }
            node.records.extend(rule.set_record.clone().map(|record| (rule.uid.clone(), Some(record))));
            let kept = node.markers.iter().filter(|marker| !rule.drop_markers.contains(marker));
            node.markers = kept.cloned().chain(rule.new_markers()).collect();
            rule.checks.iter().for_each(|edit| edit.apply_to(node));
            rule.successes.iter().for_each(|edit| edit.apply_to(node));
            if rule.drop_boot {
                node.boots.remove(&rule.uid);
            }
            if let Some(boot) = &rule.set_boot {
                node.boots.insert(rule.uid.clone(), Some(Boot::clone(boot)));
            }
        }
        if self.removes_condition {
            timeout_condition::remove_from(node);
        }
        if self.adds_label() || self.removes_label {
            node.labels.set(&timeout_label::KEY.into(), self.adds_label().then(|| "true".into()));
        }
    }

    pub fn is_applied_to(&self, node: &Node) -> bool {
        let taint_is_right = match &self.taint {
            Some(TaintEdit::Add(id, _)) => node.has_taint(id),
            Some(TaintEdit::Remove(id)) => !node.has_taint(id),
            None => true,
        };
        let label_is_right = if timeout_label::is_on(node) { !self.removes_label } else { !self.adds_label() };
        taint_is_right
            && label_is_right
            && !(self.removes_condition && timeout_condition::on(node).is_some())
            && self.rules.iter().all(|rule| {
                rule.set_record.as_ref().is_none_or(|record| node.record(&rule.uid) == Some(record))
                    && !(rule.drop_record && node.has_record_annotation(&rule.uid))
                    && rule.set_boot.as_deref().is_none_or(|boot| node.boots.stored(&rule.uid) == Some(boot))
                    && !(rule.drop_boot && node.boots.has_annotation(&rule.uid))
                    && rule.checks.iter().all(|edit| edit.is_applied_to(node))
                    && rule.successes.iter().all(|edit| edit.is_applied_to(node))
                    && rule.new_markers().all(|marker| node.markers.contains(&marker))
                    && !rule.drop_markers.iter().any(|marker| node.markers.contains(marker))
            })
    }

    fn edit_taints(&self, taints: &mut Vec<Taint>) {
        match &self.taint {
            Some(TaintEdit::Add(id, value)) => taints.push(id.with_value(value.clone())),
            Some(TaintEdit::Remove(id)) => taints.retain(|taint| !taint.is(id)),
            None => {}
        }
    }
}

/// The merge patch that makes the changes, of which none may remove the condition. It replaces the whole list of taints,
/// which is safe only because it names the version that the list was read from.
pub fn patch(node: &Node, changes: &[TaintChange]) -> Value {
    let mut annotations = Map::new();
    for rule in changes.iter().flat_map(|change| &change.rules) {
        if rule.drop_record || rule.set_record.is_some() {
            let record = rule.set_record.as_ref().and_then(|record| serde_json::to_string(record).ok());
            annotations.insert(format!("{RECORD_PREFIX}{}", rule.uid), record.into());
        }
        if rule.drop_boot || rule.set_boot.is_some() {
            let boot = rule.set_boot.as_ref().and_then(|boot| serde_json::to_string(boot).ok());
            annotations.insert(format!("{BOOT_PREFIX}{}", rule.uid), boot.into());
        }
        let of_checks = rule.checks.iter().map(CheckEdit::annotation);
        let of_successes = rule.successes.iter().map(SuccessEdit::annotation);
        annotations.extend(of_checks.chain(of_successes).map(|(key, value)| (key, value.into())));
        annotations.extend(rule.new_markers().map(|marker| (marker.key(), Marker::value(&rule.name).into())));
        annotations.extend(rule.drop_markers.iter().map(|marker| (marker.key(), Value::Null)));
    }
    let mut metadata = Map::from_iter([("annotations".to_owned(), annotations.into())]);
    metadata.insert("resourceVersion".to_owned(), node.version.to_string().into());
    if let Some(change) = changes.iter().find(|change| change.adds_label() || change.removes_label) {
        metadata.insert("labels".to_owned(), json!({timeout_label::KEY: change.adds_label().then_some("true")}));
    }
    if changes.iter().all(|change| change.taint.is_none()) {
        return json!({"metadata": metadata});
    }
    let mut taints = node.taints.to_vec();
    changes.iter().for_each(|change| change.edit_taints(&mut taints));
    json!({"metadata": metadata, "spec": {"taints": taints}})
}
