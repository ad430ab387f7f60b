//! What a node's NodeReadinessEvaluation should say.
//!
//! A [`Draft`] is made from the node and the rules alone, with one [`entry`] for each rule. It becomes a status once the
//! stored one is known, because [`dates`] are carried over from there.

mod dates;
mod entry;
mod words;

use entry::Entry;

use super::{
    digest::Digest,
    node::Id,
    plan::Context,
    status::{Answer, Circles, NodeState, unowned_taints},
    text::Text,
    time::Moment,
};
use crate::api::EvaluationStatus;

/// Upstream's CRD takes no more entries than this.
const MOST_RULES: usize = 100;

pub struct Draft {
    pub node_name: Text,
    pub node_uid: Id,
    entries: Vec<Entry>,
    unowned_taints: Vec<String>,
    now: Moment,
}

impl Draft {
    pub fn of(state: NodeState, circles: &Circles, context: &Context) -> Self {
        let node = state.node;
        Self {
            node_name: node.name.clone(),
            node_uid: node.uid.clone(),
            entries: context.rules.iter().filter_map(|rule| Entry::of(rule, state, circles, context)).collect(),
            unowned_taints: unowned_taints(node, context).map(|taint| taint.to_string()).collect(),
            now: context.now.wall,
        }
    }

    /// The status that should take the place of the stored one. The two are equal if there is nothing to write.
    pub fn status(&self, stored: &EvaluationStatus) -> EvaluationStatus {
        let earlier = |entry: &Entry| stored.rules.iter().flatten().find(|old| old.rule_uid == entry.content.rule_uid);
        let mut entries =
            Vec::from_iter(self.entries.iter().filter_map(|entry| entry.in_place_of(earlier(entry), self.now)));
        entries.sort_by_key(|entry| (!entry.has_taint(), entry.is_satisfied()));
        let is_available = !entries.iter().any(Entry::has_taint);
        let rules = Vec::from_iter(entries.iter().take(MOST_RULES).map(|entry| entry.content.clone()));
        let rules = Some(rules).filter(|rules| !rules.is_empty());
        let why = match stored.conditions.iter().find(|old| old.type_ == "Available") {
            // The stored summary goes with the stored entries, which this process cannot check yet.
            Some(old) if rules == stored.rules && entries.iter().any(Entry::is_loading) => old.message.clone(),
            _ => words::summary(&entries, &self.unowned_taints),
        };
        let condition = |type_, is_true, reason, message: &str| {
            Answer { is_true, reason, message: message.to_owned() }.as_condition(type_, &stored.conditions, self.now)
        };
        EvaluationStatus {
            state: if is_available { "Available" } else { "NotAvailable" }.to_owned(),
            conditions: vec![
                condition("Available", is_available, if is_available { "NodeAvailable" } else { "TaintsActive" }, &why),
                condition("Evaluated", true, "EvaluationSuccessful", "The node has been judged by every rule."),
            ],
            rules,
        }
    }

    /// A stored status that has this [`digest`] needs no write.
    pub fn digest(&self) -> Digest {
        digest(self.status(&EvaluationStatus::default()))
    }
}

/// Stands for all that the status says but for its dates, so that the statuses of a whole fleet need not be kept.
pub fn digest(mut status: EvaluationStatus) -> Digest {
    status.conditions.iter_mut().for_each(|condition| condition.last_transition_time = Moment::default().api_time());
    status.rules.iter_mut().flatten().for_each(|entry| entry.dates = dates::blanked(&entry.dates));
    Digest::of(&serde_json::to_string(&status).unwrap_or_default())
}
