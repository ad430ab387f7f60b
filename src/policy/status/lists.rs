//! The three lists of nodes in a status, bounded in entries and in bytes.

use std::collections::HashMap;

use serde::Serialize;

use super::{NodeState, Standing, Tally};
use crate::{
    api::{ConditionResult, ConditionStatus, NodeEvaluation, NodeFailure, RuleStatus, TaintStatus},
    policy::{
        node::Node,
        plan::{Context, plan_for},
        requirements::Finding,
        rule::{Rule, ValidSpec},
        text::Text,
    },
};

/// This leaves room within 1 MiB for the rest of the status.
const LIST_BYTES: usize = 1000 * 1000;

#[derive(Default)]
pub struct Lists {
    pub applied: Vec<String>,
    pub evaluations: Vec<NodeEvaluation>,
    pub failed: Vec<NodeFailure>,
    pub omitted: usize,
}

/// The order in which nodes are listed, and so which are left out when not all fit.
#[derive(Clone, Copy, PartialEq)]
enum Rank {
    Failed,
    Held,
    Released,
}

fn rank(standing: &Standing) -> Option<Rank> {
    if standing.has_failed {
        Some(Rank::Failed)
    } else if standing.is_held {
        Some(Rank::Held)
    } else {
        standing.is_matched.then_some(Rank::Released)
    }
}

impl Lists {
    pub fn make<'a>(
        rule: &Rule,
        tally: &Tally,
        find: impl Fn(&Text) -> Option<NodeState<'a>>,
        previous: &RuleStatus,
        node_limit: usize,
        context: &Context,
    ) -> Self {
        let first = |limit, wanted| {
            let names = tally.first(limit, |standing| rank(standing) == Some(wanted));
            names.into_iter().filter_map(|name| find(&name))
        };
        let earlier: HashMap<_, _> = previous.node_evaluations.iter().flatten().map(|e| (&*e.node_name, e)).collect();

        let (mut lists, mut room) = (Self::default(), LIST_BYTES);
        let lists_released = tally.count(|standing| standing.is_matched) <= node_limit;
        let ranks = [Rank::Failed, Rank::Held].into_iter().chain(lists_released.then_some(Rank::Released));
        for state @ NodeState { node, memory, .. } in ranks.flat_map(|rank| first(node_limit, rank)).take(node_limit) {
            let name = node.name.to_string();
            let failure = state.failure(rule).map(|failure| NodeFailure {
                node_name: name.clone(),
                reason: failure.reason.to_owned(),
                message: failure.message.to_string(),
                last_evaluation_time: failure.since.api_time(),
            });
            let evaluation = rule
                .valid()
                .map(|spec| evaluation(rule, spec, node, earlier.get(&*name).copied(), lists_released, context));
            let is_applied = rule.selects(node) && !plan_for(rule, node, memory, context).has_work;
            let applied = (failure.is_none() && is_applied).then_some(name);
            let Some(left) = room.checked_sub(size(&(&failure, &evaluation, &applied))) else { break };
            room = left;
            lists.failed.extend(failure);
            lists.evaluations.extend(evaluation);
            lists.applied.extend(applied);
        }
        lists.applied.sort();
        lists.omitted = tally.count(|standing| rank(standing).is_some()).saturating_sub(lists.evaluations.len());
        lists
    }
}

fn evaluation(
    rule: &Rule,
    spec: &ValidSpec,
    node: &Node,
    earlier: Option<&NodeEvaluation>,
    lists_all: bool,
    context: &Context,
) -> NodeEvaluation {
    let listed = condition_results(rule, node, context).filter(|(_, is_met)| lists_all || !is_met);
    let condition_results = Vec::from_iter(listed.map(|(result, _)| result));
    let taint_status = if node.has_taint(&spec.taint) { TaintStatus::Present } else { TaintStatus::Absent };
    let unchanged =
        earlier.filter(|old| old.taint_status == taint_status && old.condition_results == condition_results);
    NodeEvaluation {
        node_name: node.name.to_string(),
        taint_status,
        last_evaluation_time: unchanged.map_or(context.now.wall.api_time(), |old| old.last_evaluation_time.clone()),
        condition_results,
    }
}

/// The result of each requirement and then of each check, with whether the node meets it.
pub fn condition_results<'a>(
    rule: &'a Rule,
    node: &'a Node,
    context: &Context<'a>,
) -> impl Iterator<Item = (ConditionResult, bool)> + use<'a> {
    let result = |name: &Text, finding: Finding, required_status, default_status| {
        let (type_, current_status) = (name.to_string(), finding.found.status);
        (
            ConditionResult { type_, current_status, required_status, default_status: Some(default_status) },
            finding.is_met(),
        )
    };
    let (requirements, checks) = (context.requirement_findings(rule, node), context.check_findings(rule, node));
    requirements
        .map(move |(one, finding)| result(one.name(), finding, one.required_status(), one.default_status()))
        .chain(checks.map(move |(check, finding)| {
            result(&check.title, finding, ConditionStatus::True, ConditionStatus::Unknown)
        }))
}

/// The size of a value as the API server stores it. Go writes `<`, `>` and `&` as six bytes each.
fn size(value: &impl Serialize) -> usize {
    let json = serde_json::to_string(value).unwrap_or_default();
    json.len() + 5 * json.matches(['<', '>', '&', '\u{2028}', '\u{2029}']).count() + 1
}
