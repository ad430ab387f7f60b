//! A rule, checked and compiled for deciding.

pub mod advice;
mod budget;
mod spec;

use std::collections::BTreeSet;

pub use budget::{Budget, Claim, Group, Usage};
pub use spec::ValidSpec;

use super::{
    node::{Node, Record, boot::Boot},
    requirements::sources::SourceId,
    text::Text,
    time::Moment,
};

#[derive(Clone, Debug)]
pub struct Rule {
    pub name: Text,
    pub uid: Text,
    pub generation: i64,
    pub created: Moment,
    pub terminating: bool,
    /// The error says why the spec has no clear meaning.
    pub spec: Result<ValidSpec, String>,
}

impl Rule {
    /// A rule that is yet to be created. No annotation can name its UID, because no key has a space in it.
    pub fn unstored(name: &str, spec: Result<ValidSpec, String>, created: Moment) -> Self {
        let uid = format!("new {name}").as_str().into();
        Self { name: name.into(), uid, generation: 1, created, terminating: false, spec }
    }

    pub fn valid(&self) -> Option<&ValidSpec> {
        self.spec.as_ref().ok()
    }

    /// The spec of a live rule: one that is valid, and not in dry run, suspended or being deleted.
    pub fn live(&self) -> Option<&ValidSpec> {
        self.valid().filter(|spec| spec.is_enforced() && !self.terminating)
    }

    pub fn has_live_budget(&self) -> bool {
        self.live().is_some_and(|spec| spec.budget.is_some())
    }

    pub fn selects(&self, node: &Node) -> bool {
        self.valid().is_some_and(|spec| spec.selector.matches(node))
    }

    /// The rule's record on the node. A rule's taint cannot be edited, so a record for any other taint is not its own.
    pub fn record_on<'a>(&self, node: &'a Node) -> Option<&'a Record> {
        node.record(&self.uid).filter(|record| self.valid().is_none_or(|spec| spec.taint == record.taint))
    }

    /// The rule's record on the node, if the taint is there too.
    pub fn hold_on<'a>(&self, node: &'a Node) -> Option<&'a Record> {
        self.record_on(node).filter(|record| node.has_taint(&record.taint))
    }

    /// The hold of an earlier rule with this name and taint, whose UID is gone. A rule that is restored from a backup
    /// finds its holds like that.
    pub fn hold_under_old_uid<'a>(&self, node: &'a Node) -> Option<&'a Record> {
        let taint = &self.valid().filter(|spec| node.has_taint(&spec.taint))?.taint;
        let others = node.records.iter().filter(|(uid, _)| *uid != self.uid);
        others
            .filter_map(|(_, record)| record.as_ref())
            .find(|record| record.rule == self.name && record.taint == *taint)
    }

    pub fn markers_on<'a>(&'a self, node: &'a Node) -> impl Iterator<Item = &'a Text> {
        node.markers.iter().filter(|marker| **marker == self.uid || **marker == self.name)
    }

    /// A reboot voids a marker from the moment that it shows, and before the marker has been removed.
    pub fn has_completed(&self, node: &Node) -> bool {
        self.valid().is_some_and(ValidSpec::is_bootstrap_only)
            && self.markers_on(node).next().is_some()
            && !self.has_unrecorded_reboot(node)
    }

    /// What the rule has stored of the node's boot, if it makes nodes rejoin.
    pub fn boot_on<'a>(&self, node: &'a Node) -> Option<&'a Boot> {
        self.valid().filter(|spec| spec.rejoins_on_reboot).and_then(|_| node.boots.stored(&self.uid))
    }

    pub fn has_unrecorded_reboot(&self, node: &Node) -> bool {
        self.boot_on(node).zip(node.boot_id.as_ref()).is_some_and(|(stored, id)| stored.id != *id)
    }
}

/// Every rule in the cluster at one instant, in name order.
#[derive(Clone, Debug, Default)]
pub struct RuleSet(Vec<Rule>);

impl RuleSet {
    pub fn new(mut rules: Vec<Rule>) -> Self {
        rules.sort_by(|a, b| a.name.cmp(&b.name));
        Self(rules)
    }

    pub fn iter(&self) -> std::slice::Iter<'_, Rule> {
        self.0.iter()
    }

    pub fn by_uid(&self, uid: &Text) -> Option<&Rule> {
        self.iter().find(|rule| rule.uid == *uid)
    }

    pub fn by_name(&self, name: &str) -> Option<&Rule> {
        self.iter().find(|rule| &*rule.name == name)
    }

    /// The sources that some rule needs. A rule that is being deleted needs none.
    pub fn sources(&self) -> BTreeSet<SourceId> {
        self.iter().filter(|rule| !rule.terminating).filter_map(Rule::valid).flat_map(ValidSpec::sources).collect()
    }

    pub fn reads_heartbeats(&self) -> bool {
        self.iter().filter_map(Rule::valid).any(|spec| spec.reads_heartbeats)
    }
}
