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

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::policy::{
        fixtures::{KEY, node, rule, taint},
        node::Began,
        plan::change::RuleChange,
    };

    /// A node that the rule `r` holds beside someone else's taint, and the change that releases it.
    fn held() -> (Node, TaintChange) {
        let (rule, mut node) = (rule("r", json!({})), node("n", "a", Some(true)));
        let id = rule.valid().unwrap().taint.clone();
        let record = Record {
            rule: "r".into(),
            taint: id.clone(),
            since: None,
            began: Began::InService,
            timeout: None,
            remove_only: false,
            cordoned: false,
            never_open: false,
            has_met: false,
        };
        node.taints = vec![taint("other", "NoSchedule"), taint(KEY, "NoSchedule")].into();
        node.records = vec![(rule.uid.clone(), Some(record))].into();
        let rules = vec![RuleChange { drop_record: true, ..RuleChange::for_rule(&rule.uid, &rule.name) }];
        (node, TaintChange { taint: Some(TaintEdit::Remove(id)), rules, ..TaintChange::default() })
    }

    /// Releases the node, lets a webhook tamper with the result, and sums the comparison up.
    fn after(tamper: impl FnOnce(&mut Node)) -> (usize, bool, usize) {
        let (before, release) = held();
        let mut after = before.clone();
        release.apply_to(&mut after);
        tamper(&mut after);
        let Comparison { shown, not_shown, has_other_loss, lost_records } =
            Comparison::of(&before, vec![release], &after);
        assert_eq!(shown.len() + not_shown.len(), 1);
        (shown.len(), has_other_loss, lost_records.len())
    }

    #[test]
    fn a_write_is_shown_only_by_the_same_node_and_each_loss_is_named() {
        assert_eq!(after(|_| {}), (1, false, 0));
        assert_eq!(after(|node| node.uid = "another".into()), (0, true, 0));
        assert_eq!(after(|node| node.taints.clear()), (1, true, 0));
        assert_eq!(after(|node| node.taints = vec![taint("other", "NoExecute")].into()), (1, true, 0));
        assert_eq!(after(|node| *node = held().0), (0, false, 0));
        assert_eq!(after(|node| node.taints = held().0.taints), (0, true, 1));
    }
}
