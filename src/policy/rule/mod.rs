//! A rule, checked and compiled for deciding.

pub mod advice;
mod budget;
mod check;
pub mod cluster_autoscaler;
mod invalid;
mod revision;
mod spec;

use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
};

pub use budget::{Budget, Claim, Group, Shares, Usage};
pub use check::Check;
pub use invalid::Invalid;
pub use revision::Revision;
pub use spec::ValidSpec;

use super::{
    node::{Marker, MarkerKind, Node, Record, TaintId, boot::Boot},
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
    /// Whether the rule's status, when this was read, described an earlier spec.
    pub has_unobserved_edit: bool,
    /// How many nodes the rule's status, when this was read, said were deferred.
    pub deferred_in_status: usize,
    pub spec: Result<ValidSpec, Invalid>,
    /// The nodes that the rule's status lists as tainted by upstream, each with the time of its entry.
    pub upstream_holds: Arc<HashMap<Text, Moment>>,
}

impl Rule {
    /// A rule that is yet to be created. No annotation can name its UID, because no key has a space in it.
    pub fn unstored(name: &str, spec: Result<ValidSpec, Invalid>, created: Moment) -> Self {
        let uid = format!("new {name}").as_str().into();
        Self {
            name: name.into(),
            uid,
            generation: 1,
            created,
            terminating: false,
            has_unobserved_edit: false,
            deferred_in_status: 0,
            spec,
            upstream_holds: Arc::default(),
        }
    }

    /// The rule as a controller with these `--extra-taint-keys` takes it.
    pub fn under(self, extra_keys: &[Text]) -> Self {
        match self.valid().filter(|spec| spec.needs_extra_key() && !extra_keys.contains(&spec.taint.key)) {
            Some(spec) => Self { spec: Err(Invalid::key_not_allowed(&spec.taint.key)), ..self },
            None => self,
        }
    }

    /// Whether this and another version of the rule would do the same to every node.
    pub fn acts_like(&self, other: &Self) -> bool {
        self.terminating == other.terminating
            && self.valid().map(|spec| spec.digest) == other.valid().map(|spec| spec.digest)
    }

    pub fn valid(&self) -> Option<&ValidSpec> {
        self.spec.as_ref().ok()
    }

    /// The spec of a live rule: one that is valid, and not in dry run, suspended or being deleted.
    pub fn live(&self) -> Option<&ValidSpec> {
        self.valid().filter(|spec| spec.is_enforced() && !self.terminating)
    }

    /// The spec of a live rule that selects the node, unless a bypass or an exemption lets the node in.
    pub fn enforced_on(&self, node: &Node, now: Moment) -> Option<&ValidSpec> {
        self.live().filter(|spec| {
            spec.selector.matches(node) && !node.is_exempt_from(&self.name) && spec.bypassed_for(now).is_none()
        })
    }

    /// An invalid rule has none.
    pub fn checks(&self) -> &[Check] {
        self.valid().map_or(&[], |spec| &spec.checks)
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

    pub fn markers_on<'a>(&'a self, node: &'a Node) -> impl Iterator<Item = &'a Marker> {
        node.markers.iter().filter(|marker| marker.rule == self.uid || marker.rule == self.name)
    }

    /// The kind of marker that the rule gives. An invalid rule gives none.
    pub fn marker_kind(&self) -> Option<MarkerKind> {
        self.valid().map(|spec| if spec.is_bootstrap_only() { MarkerKind::Completed } else { MarkerKind::Passed })
    }

    /// Whether the node has this marker of the rule's. Only a `bootstrap-only` rule can be completed. A reboot voids a
    /// marker from the moment that it shows, and before the marker has been removed.
    pub fn has_marked(&self, node: &Node, kind: MarkerKind) -> bool {
        self.marker_kind().is_some_and(|own| own == kind || kind == MarkerKind::Passed)
            && self.markers_on(node).any(|marker| marker.kind == kind)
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
pub struct RuleSet {
    rules: Vec<Rule>,
    taint_keys: Vec<Text>,
}

impl RuleSet {
    pub fn new(mut rules: Vec<Rule>) -> Self {
        rules.sort_by(|a, b| a.name.cmp(&b.name));
        let taint_keys = rules.iter().filter_map(Rule::valid).map(|spec| spec.taint.key.clone()).collect();
        Self { rules, taint_keys }
    }

    pub fn taint_keys(&self) -> &[Text] {
        &self.taint_keys
    }

    pub fn iter(&self) -> std::slice::Iter<'_, Rule> {
        self.rules.iter()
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

    /// Whether the node has this taint, and no record says on whose account. A record counts even if its rule is gone.
    pub fn is_unclaimed(&self, taint: &TaintId, node: &Node) -> bool {
        let claims = |(uid, record): &(Text, Option<Record>)| {
            record.as_ref().is_some_and(|record| record.taint == *taint)
                && self.by_uid(uid).is_none_or(|rule| rule.record_on(node).is_some())
        };
        node.has_taint(taint) && !node.records.iter().any(claims)
    }

    /// Whether a rule that is staying has the check with this key. An invalid one may, for all that is known.
    pub fn may_have_check(&self, key: &Text) -> bool {
        self.iter().any(|rule| !rule.terminating && rule.valid().is_none_or(|spec| spec.check(key).is_some()))
    }

    pub fn minds_outages(&self) -> bool {
        self.iter().filter_map(Rule::valid).any(ValidSpec::minds_outages)
    }
}
