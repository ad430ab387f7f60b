//! Showing the `history` of rules' statuses, for one rule or for a node that is gone.

use std::cmp::Reverse;

use serde::Serialize;

use super::{
    Answer,
    facts::Facts,
    layout::{CAUTION, PLAIN, Page, STRONG},
};
use crate::{
    api::HistoryEntry,
    policy::{
        rule::Rule,
        text::{Text, printable},
    },
};

/// The rule's history, with the newest entry first.
pub fn of_rule(rule: &Rule, facts: &Facts) -> Vec<HistoryEntry> {
    let stored = facts.status_of(rule).into_iter().flat_map(|status| status.history.iter().flatten());
    let clean = |entry: &HistoryEntry| HistoryEntry {
        node: printable(&entry.node),
        provider_id: entry.provider_id.as_deref().map(printable),
        instance_type: entry.instance_type.as_deref().map(printable),
        message: printable(&entry.message),
        ..entry.clone()
    };
    stored.map(clean).collect()
}

pub fn write_table(entries: &[HistoryEntry], page: &mut Page) {
    let or_dash = |text: &Option<String>| text.clone().unwrap_or_else(|| "-".to_owned());
    let row = |entry: &HistoryEntry| {
        let [time, outcome] = [entry.time.0.to_string(), format!("{:?}", entry.outcome)];
        [time, entry.node.clone(), outcome, or_dash(&entry.instance_type), or_dash(&entry.provider_id)]
    };
    page.table(["TIME", "NODE", "OUTCOME", "TYPE", "PROVIDER ID"], entries.iter().map(row));
}

/// What `explain` says of a node that is gone.
#[derive(Serialize)]
pub struct GoneNode {
    node: String,
    gone: bool,
    history: Vec<RuleEntry>,
}

#[derive(Serialize)]
struct RuleEntry {
    rule: Text,
    #[serde(flatten)]
    entry: HistoryEntry,
}

impl GoneNode {
    /// This is `None` if no rule remembers a node with this name.
    pub fn find(name: &str, facts: &Facts) -> Option<Self> {
        let mut history = Vec::new();
        for rule in facts.rules.iter() {
            let own = of_rule(rule, facts).into_iter().filter(|entry| entry.node == name);
            history.extend(own.map(|entry| RuleEntry { rule: rule.name.clone(), entry }));
        }
        history.sort_by_key(|RuleEntry { entry, .. }| Reverse(entry.time.0));
        (!history.is_empty()).then(|| Self { node: name.to_owned(), gone: true, history })
    }
}

impl Answer for GoneNode {
    fn write(&self, page: &mut Page) {
        page.say(CAUTION, &format!("{} is gone. This is what the rules remember of it, newest first.", self.node));
        for RuleEntry { rule, entry } in &self.history {
            page.gap();
            page.say(STRONG, &format!("{:?} under rule {rule}, at {}", entry.outcome, entry.time.0));
            if let Some(id) = &entry.provider_id {
                page.item(PLAIN, "  Machine: ", id);
            }
            if let Some(instance_type) = &entry.instance_type {
                page.item(PLAIN, "  Type:    ", instance_type);
            }
            page.item(PLAIN, "  Why:     ", &entry.message);
        }
    }

    fn is_all_clear(&self) -> bool {
        false
    }
}
