//! The three lists of nodes in a status, bounded in entries and in bytes.

use std::collections::HashMap;

use serde::Serialize;

use crate::{
    api::{ConditionResult, NodeEvaluation, NodeFailure, RuleStatus, TaintStatus},
    policy::{
        Context,
        counts::NodeState,
        plan::has_work,
        rule::{Rule, ValidSpec},
    },
};

/// Leaves room within 1 MiB for the rest of the status.
const LIST_BYTES: usize = 1000 * 1000;

#[derive(Default)]
pub struct Lists {
    pub applied: Vec<String>,
    pub evaluations: Vec<NodeEvaluation>,
    pub failed: Vec<NodeFailure>,
    pub omitted: usize,
    /// Some entries are still the only sign that upstream's taint is this rule's.
    pub carries_evidence: bool,
}

/// Who gets listed first when not all fit.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Rank {
    Evidence,
    Failed,
    Held,
    Released,
}

impl Lists {
    pub fn make<'a>(
        rule: &'a Rule,
        members: impl Iterator<Item = NodeState<'a>>,
        matched: usize,
        previous: &RuleStatus,
        node_limit: usize,
        context: &Context<'a>,
    ) -> Self {
        let mut ranked: Vec<_> = members.filter_map(|member| Some((rank(rule, &member)?, member))).collect();
        ranked.sort_by_key(|(rank, _)| *rank);
        let evidence = ranked.iter().take_while(|(rank, _)| *rank == Rank::Evidence).count();
        let earlier: HashMap<_, _> = previous.node_evaluations.iter().flatten().map(|e| (&*e.node_name, e)).collect();
        let mut lists = Self { carries_evidence: evidence > 0, ..Self::default() };

        // Evidence cannot be cut, so its room is set aside first, and it goes without results.
        let mut room = LIST_BYTES;
        for (_, member) in ranked.iter().take(evidence) {
            let entry = NodeEvaluation {
                node_name: member.node.name.to_string(),
                taint_status: TaintStatus::Present,
                last_evaluation_time: member.memory.inherited_from(rule).unwrap_or(context.now).api_time(),
                condition_results: Vec::new(),
            };
            room = room.saturating_sub(size(&entry));
            lists.evaluations.push(entry);
        }

        let listed = ranked.iter().filter(|(rank, _)| matched <= node_limit || *rank != Rank::Released);
        for (rank, member) in listed.take(node_limit) {
            let name = member.node.name.to_string();
            let failure = member.failure(rule).map(|failure| NodeFailure {
                node_name: name.clone(),
                reason: failure.reason.to_owned(),
                message: failure.message.to_string(),
                last_evaluation_time: failure.since.api_time(),
            });
            let spec = rule.valid().filter(|_| *rank != Rank::Evidence);
            let evaluation = spec.map(|spec| evaluation(spec, member, earlier.get(&*name).copied(), context));
            let is_applied = rule.selects(member.node) && !has_work(rule, member.node, member.memory, context);
            let applied = Some(name).filter(|_| failure.is_none() && is_applied);
            let Some(left) = room.checked_sub(size(&(&failure, &evaluation, &applied))) else { break };
            room = left;
            lists.failed.extend(failure);
            lists.evaluations.extend(evaluation);
            lists.applied.extend(applied);
        }
        lists.applied.sort();
        lists.omitted = ranked.len() - lists.evaluations.len();
        lists
    }
}

fn rank(rule: &Rule, member: &NodeState) -> Option<Rank> {
    if member.memory.inherited_from(rule).is_some() {
        Some(Rank::Evidence)
    } else if member.failure(rule).is_some() {
        Some(Rank::Failed)
    } else if rule.hold_on(member.node).is_some() {
        Some(Rank::Held)
    } else {
        rule.selects(member.node).then_some(Rank::Released)
    }
}

fn evaluation(
    spec: &ValidSpec,
    member: &NodeState,
    earlier: Option<&NodeEvaluation>,
    context: &Context,
) -> NodeEvaluation {
    let results = spec.findings(member.node, context).map(|(requirement, finding)| ConditionResult {
        type_: requirement.name.to_string(),
        current_status: finding.found.status(),
        required_status: requirement.required,
        default_status: Some(requirement.default),
    });
    let condition_results: Vec<_> = results.collect();
    let taint_status = if member.node.has_taint(&spec.taint) { TaintStatus::Present } else { TaintStatus::Absent };
    let unchanged =
        earlier.filter(|old| old.taint_status == taint_status && old.condition_results == condition_results);
    NodeEvaluation {
        node_name: member.node.name.to_string(),
        taint_status,
        last_evaluation_time: unchanged.map_or(context.now.api_time(), |old| old.last_evaluation_time.clone()),
        condition_results,
    }
}

/// As the API server stores it: Go writes `<`, `>` and `&` as six bytes each.
fn size(value: &impl Serialize) -> usize {
    let json = serde_json::to_string(value).unwrap_or_default();
    json.len() + 5 * json.matches(['<', '>', '&', '\u{2028}', '\u{2029}']).count() + 1
}
