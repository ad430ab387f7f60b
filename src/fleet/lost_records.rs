//! Records that a write removed while their taint stayed, because a mutating webhook put the taint back.
//!
//! Without its record such a taint could be stranded, so the record is written back before anything else is written.

use std::collections::BTreeMap;

use crate::policy::{
    node::{Node, Record},
    plan::change::{RuleChange, TaintChange, TaintEdit},
    rule::Rule,
    text::Text,
};

/// For each node's name, the lost records with the UIDs of their rules.
#[derive(Default)]
pub struct LostRecords(BTreeMap<Text, Vec<(Text, Record)>>);

impl LostRecords {
    /// Notes the records that a change was to remove with its taint, when the node does not show that change.
    pub fn note_undone(&mut self, before: &Node, change: &TaintChange) {
        if matches!(change.taint, Some(TaintEdit::Remove(_))) {
            let records =
                change.rules.iter().filter_map(|rule| Some((rule.uid.clone(), before.record(&rule.uid)?.clone())));
            self.0.entry(before.name.clone()).or_default().extend(records);
        }
    }

    /// The change that writes the node's lost records back. One is forgotten once its taint is gone, or has a record.
    pub fn repair(&mut self, node: &Node) -> Option<TaintChange> {
        let lost = self.0.get_mut(&node.name)?;
        lost.retain(|(_, record)| node.has_taint(&record.taint) && !node.has_record_for(&record.taint));
        let write_back = |(uid, record): &(Text, Record)| RuleChange {
            set_record: Some(record.clone()),
            ..RuleChange::for_rule(uid, &record.rule)
        };
        let rules: Vec<_> = lost.iter().map(write_back).collect();
        if rules.is_empty() {
            self.forget(&node.name);
        }
        (!rules.is_empty()).then_some(TaintChange { taint: None, rules })
    }

    pub fn concern(&self, rule: &Rule) -> bool {
        self.0.values().flatten().any(|(uid, _)| *uid == rule.uid)
    }

    pub fn forget(&mut self, node: &Text) {
        self.0.remove(node);
    }
}
