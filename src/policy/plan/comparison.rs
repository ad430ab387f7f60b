//! A write is done when the node shows it. This compares the node that was expected with the one that came back.

use super::change::{TaintChange, TaintEdit};
use crate::policy::{
    node::{Node, Record},
    text::Text,
};

pub struct Comparison {
    pub shown: Vec<TaintChange>,
    pub not_shown: Vec<TaintChange>,
    /// Whether the node lacks a taint, a record or a marker that the changes which it shows would have left.
    pub has_other_loss: bool,
    /// The records that went while their taint stayed, each with its rule's UID. A mutating webhook can do that.
    pub lost_records: Vec<(Text, Record)>,
}

impl Comparison {
    pub fn of(before: &Node, sent: Vec<TaintChange>, after: &Node) -> Self {
        let (shown, not_shown): (Vec<_>, Vec<_>) =
            sent.into_iter().partition(|change| after.uid == before.uid && change.is_applied_to(after));
        let mut expected = before.clone();
        shown.iter().for_each(|change| change.apply_to(&mut expected));
        let has_other_loss = expected
            .taints
            .iter()
            .any(|taint| !after.taints.iter().any(|kept| kept.key == taint.key && kept.effect == taint.effect))
            || expected.records.iter().any(|(uid, _)| !after.has_record_annotation(uid))
            || expected.markers.iter().any(|marker| !after.markers.contains(marker));
        let removals = not_shown
            .iter()
            .filter(|change| matches!(&change.taint, Some(TaintEdit::Remove(taint)) if after.lacks_record_for(taint)));
        let records = removals
            .flat_map(|change| &change.rules)
            .filter_map(|rule| Some((rule.uid.clone(), before.record(&rule.uid)?.clone())));
        Self { lost_records: records.collect(), shown, not_shown, has_other_loss }
    }
}
