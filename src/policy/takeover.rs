//! Taking over from upstream, the Go controller.
//!
//! Upstream keeps no record on a node. A taint on a node that a rule selects is simply adopted, but a taint on a node
//! that has left the selector would be stranded. The only sign that it is the rule's is an entry in the status that
//! upstream wrote. That entry is treated as the rule's hold until the node has been written, and it is kept in the
//! status for as long, so that a crash loses nothing.

use std::{
    collections::{HashMap, HashSet},
    time::{Duration, Instant},
};

use crate::{
    api::{NodeEvaluation, RuleStatus, Summary, TaintStatus},
    policy::{
        node::Node,
        rule::{Rule, RuleSet},
        text::Text,
        time::Moment,
    },
};

/// What upstream's statuses say: for each rule's UID, the names of the tainted nodes and when each was reported.
#[derive(Debug, Default)]
pub struct UpstreamHolds(HashMap<Text, HashMap<Text, Moment>>);

impl UpstreamHolds {
    pub fn read(&mut self, rule: &Rule, status: &RuleStatus) {
        let entries = status.node_evaluations.iter().flatten().filter(|_| is_upstreams(status));
        for entry in entries.filter(|entry| entry.taint_status == TaintStatus::Present) {
            let holds = self.0.entry(rule.uid.clone()).or_default();
            holds.insert(entry.node_name.as_str().into(), entry.last_evaluation_time.0.into());
        }
    }
}

/// Whether the entries of a status count as upstream's. Upstream writes no summary.
pub fn is_upstreams(status: &RuleStatus) -> bool {
    status.summary.is_none()
}

/// The summary to write. There is none while holds are inherited, so that the next leader inherits them too.
pub fn summary_to_write(summary: Summary, inherited_holds: usize) -> Option<Summary> {
    (inherited_holds == 0).then_some(summary)
}

/// The holds that were inherited from upstream and are not yet recorded on their nodes.
#[derive(Default)]
pub struct Takeover {
    /// The UIDs of the rules whose status has been searched. A status counts only once, because it soon goes stale.
    searched: HashSet<Text>,
    /// For each node's UID, the UIDs of the rules that hold it and when upstream said so.
    holds: HashMap<Text, Vec<(Text, Moment)>>,
}

impl Takeover {
    /// Inherits the holds of each rule that has not been searched yet.
    pub fn search<'a>(
        &mut self,
        rules: &RuleSet,
        reported: &UpstreamHolds,
        nodes: impl Iterator<Item = &'a Node> + Clone,
    ) {
        self.searched.retain(|uid| rules.by_uid(uid).is_some());
        for rule in rules.iter().filter(|rule| self.searched.insert(rule.uid.clone())) {
            let is_in_force = rule.valid().is_some_and(|spec| !spec.dry_run);
            let Some(holds) = reported.0.get(&rule.uid).filter(|_| is_in_force) else { continue };
            for node in nodes.clone().filter(|node| has_unrecorded_taint(rule, node)) {
                // An entry that is older than the node is about an earlier node of the same name. Both times are in
                // whole seconds, and upstream usually saw a node in the second in which it joined.
                if let Some(&at) = holds.get(&node.name).filter(|at| node.created <= **at) {
                    self.holds.entry(node.uid.clone()).or_default().push((rule.uid.clone(), at));
                }
            }
        }
    }

    pub fn has_hold(&self, rule: &Rule, node: &Node) -> bool {
        self.reported_at(rule, node).is_some()
    }

    /// The status entry that keeps an inherited hold. It has no results, because all such entries must fit.
    pub fn status_entry(&self, rule: &Rule, node: &Node) -> Option<NodeEvaluation> {
        Some(NodeEvaluation {
            node_name: node.name.to_string(),
            taint_status: TaintStatus::Present,
            last_evaluation_time: self.reported_at(rule, node)?.api_time(),
            condition_results: Vec::new(),
        })
    }

    /// Ends the node's inherited holds after an evaluation. A rule that could not act on its hold keeps it: one that
    /// is not live, or whose write failed.
    pub fn settle(&mut self, node: &Node, rules: &RuleSet, has_failed: impl Fn(&Rule) -> bool) {
        let Some(holds) = self.holds.get_mut(&node.uid) else { return };
        let is_pending = |rule: &Rule| has_unrecorded_taint(rule, node) && (rule.live().is_none() || has_failed(rule));
        holds.retain(|(uid, _)| rules.by_uid(uid).is_some_and(is_pending));
        if holds.is_empty() {
            self.forget(node);
        }
    }

    pub fn forget(&mut self, node: &Node) {
        self.holds.remove(&node.uid);
    }

    fn reported_at(&self, rule: &Rule, node: &Node) -> Option<Moment> {
        self.holds.get(&node.uid)?.iter().find(|(uid, _)| *uid == rule.uid).map(|(_, at)| *at)
    }
}

fn has_unrecorded_taint(rule: &Rule, node: &Node) -> bool {
    rule.valid().is_some_and(|spec| node.has_taint(&spec.taint)) && rule.record_on(node).is_none()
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

    /// Looks at what the API server kept of a status. Returns whether it was pruned.
    pub fn note_stored(&mut self, stored: &RuleStatus, now: Instant) -> bool {
        self.next_check = stored.conditions.is_none().then(|| now + Self::CHECK_GAP);
        self.next_check.is_some()
    }

    /// Whether to check the CRD now. If so, the next check is put off.
    pub fn take_due_check(&mut self, now: Instant) -> bool {
        self.next_check.as_mut().filter(|at| **at <= now).map(|at| *at = now + Self::CHECK_GAP).is_some()
    }

    pub fn next_check(&self) -> Option<Instant> {
        self.next_check
    }
}
