//! Taking over from upstream, the Go controller.
//!
//! Upstream keeps no record on a node. The only sign that a taint is a rule's is an entry in the status that upstream
//! wrote. Taking over is one step: each such entry becomes a record, and from then on the hold is like any other. Until
//! the record has been written, the entry is kept in the status, so that a crash loses nothing.

use std::{
    collections::HashMap,
    time::{Duration, Instant},
};

use crate::{
    api::{NodeEvaluation, RuleStatus, TaintStatus},
    policy::{
        node::{Began, Node, Record},
        rule::Rule,
        text::Text,
        time::Moment,
    },
};

/// The nodes that a status lists as tainted, if it is upstream's. Upstream writes no summary.
pub fn holds_in(status: &RuleStatus) -> HashMap<Text, Moment> {
    if status.summary.is_some() {
        return HashMap::new();
    }
    let entries = status.node_evaluations.iter().flatten();
    let tainted = entries.filter(|entry| entry.taint_status == TaintStatus::Present);
    tainted.map(|entry| (entry.node_name.as_str().into(), entry.last_evaluation_time.0.into())).collect()
}

/// The records to write for the rule, each with the name of its node.
pub fn records<'a, 'b>(
    rule: &'a Rule,
    node: impl Fn(&Text) -> Option<&'b Node>,
    now: Moment,
) -> impl Iterator<Item = (&'a Text, Record)> {
    rule.upstream_holds.keys().filter_map(move |name| Some((name, record_for(rule, node(name)?, now)?)))
}

/// The record to write on the node, if upstream has tainted it for this rule.
pub fn record_for(rule: &Rule, node: &Node, now: Moment) -> Option<Record> {
    // An entry that is older than the node is about an earlier node of the same name. Both times are in whole seconds,
    // and upstream usually saw a node in the second in which it joined.
    rule.upstream_holds.get(&node.name).filter(|listed_at| node.created <= **listed_at)?;
    let spec = rule.valid().filter(|spec| !spec.dry_run && !spec.remove_only)?;
    let record = Record::new(&rule.name, &spec.taint, Began::Adopted, now);
    node.lacks_record_for(&record.taint).then_some(record)
}

/// Makes the status look like upstream's for as long as some nodes lack their record, so that the next leader takes those
/// over too. It then lists only these nodes, and without their results, because they must all fit.
pub fn keep_evidence<'a>(rule: &Rule, status: &mut RuleStatus, unrecorded: impl Iterator<Item = &'a Text>) {
    let entry = |name: &Text| {
        Some(NodeEvaluation {
            node_name: name.to_string(),
            taint_status: TaintStatus::Present,
            last_evaluation_time: rule.upstream_holds.get(name)?.api_time(),
            condition_results: Vec::new(),
        })
    };
    let entries: Vec<_> = unrecorded.filter_map(entry).collect();
    if !entries.is_empty() {
        (status.summary, status.node_evaluations) = (None, Some(entries));
    }
}

/// Notices that the installed CRD is still upstream's, which prunes a part of each status that is written.
///
/// Writing the status again would be pruned again, for ever. So the CRD is checked now and then, and the status is
/// written again once the CRD is ours.
#[derive(Default)]
pub struct OldCrd {
    next_check: Option<Instant>,
}

impl OldCrd {
    pub const WARNING: &str = "the installed CRD is upstream's, which prunes status.summary and status.conditions. \
                               Rules work; run `kubectl apply -f crds` to see those too";
    const CHECK_GAP: Duration = Duration::from_secs(10);

    /// Notes whether the CRD has just been found to prune a status.
    pub fn note(&mut self, prunes: bool, now: Instant) {
        self.next_check = prunes.then(|| now + Self::CHECK_GAP);
    }

    pub fn next_check(&self) -> Option<Instant> {
        self.next_check
    }
}
