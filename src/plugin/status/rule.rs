//! What `status` says of one rule.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use serde::Serialize;

use super::listing::in_words;
use crate::{
    api::HistoryEntry,
    plugin::{
        facts::Facts,
        history,
        layout::{BAD, CAUTION, PLAIN, Page, STRONG, age},
        leader::Leader,
    },
    policy::{
        node::Began,
        plan::{Context, Forecast},
        preview::NodeCopy,
        rule::Rule,
        status::{Counts, Tally, oldest_hold, readiness},
        text::{Text, counted, printable},
    },
};

const TOP_BLOCKERS: usize = 5;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct RuleOverview {
    name: Text,
    pub ready: bool,
    reason: String,
    message: String,
    matched: usize,
    passing: usize,
    pub held: usize,
    released: usize,
    failed: usize,
    deferred: usize,
    timed_out: usize,
    /// How many of those have timed out by failing a check.
    #[serde(skip)]
    failed_check: usize,
    exempt: usize,
    untested: usize,
    /// How many of the deferred nodes are so because of `NoExecute`, and not for lack of room.
    #[serde(skip)]
    spared_eviction: usize,
    /// Nodes that the controller has yet to write.
    pub pending: usize,
    oldest_hold_seconds: u64,
    blockers: Vec<Blocker>,
    /// The holds are listed only for a rule that was asked for by name.
    #[serde(skip_serializing_if = "Option::is_none")]
    holds: Option<Vec<Hold>>,
    /// So is the history.
    #[serde(skip_serializing_if = "Option::is_none")]
    history: Option<Vec<HistoryEntry>>,
}

#[derive(Serialize)]
pub struct Blocker {
    pub requirement: Text,
    pub found: &'static str,
    pub nodes: usize,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Hold {
    node: Text,
    held_seconds: u64,
    began: Began,
    waiting_for: Vec<String>,
}

impl RuleOverview {
    pub fn new(rule: &Rule, tally: &Tally, fleet: &[NodeCopy], facts: &Facts, with_holds: bool) -> Self {
        let (mut counts, status, context) =
            (Counts::of(rule, tally), facts.status_of(rule), facts.context(Forecast::Now));
        let failures = status.and_then(|status| status.failed_nodes.as_deref()).unwrap_or_default();
        counts.summary.failed =
            status.and_then(|status| status.summary).map_or(failures.len(), |summary| summary.failed);
        let (own, summary) = (readiness(rule, &counts, failures.first(), &context), counts.summary);
        let (ready, reason, message) = match trouble_of_controller(rule, facts) {
            Some(trouble) if own.is_true => (false, trouble.reason.as_str(), &trouble.message),
            None if rule.terminating && own.is_true => (true, "Deleting", &own.message),
            _ => (own.is_true, own.reason, &own.message),
        };
        let blockers = counts.top_blockers().into_iter();
        Self {
            name: rule.name.clone(),
            ready,
            reason: printable(reason),
            message: printable(message),
            matched: summary.matched,
            passing: summary.passing,
            held: summary.held,
            released: summary.released,
            failed: summary.failed,
            deferred: summary.deferred,
            timed_out: summary.timed_out,
            failed_check: tally.count(|standing| standing.is_timed_out && standing.has_failed_check),
            exempt: summary.exempt,
            untested: summary.untested,
            spared_eviction: tally.count(|standing| standing.is_spared_eviction),
            pending: tally.count(|standing| standing.has_work),
            oldest_hold_seconds: oldest_hold(rule, fleet.iter().map(|copy| &copy.node), context.now.wall).as_secs(),
            blockers: blockers
                .map(|(nodes, name, found)| Blocker { requirement: name.clone(), found, nodes })
                .collect(),
            holds: with_holds.then(|| holds(rule, fleet, &context)),
            history: with_holds.then(|| history::of_rule(rule, facts)),
        }
    }

    pub fn row(&self) -> [String; 7] {
        let [matched, held, released, timed_out, failed] =
            [self.matched, self.held, self.released, self.timed_out, self.failed].map(|n| n.to_string());
        [self.name.to_string(), matched, held, released, timed_out, failed, self.reason.clone()]
    }

    pub fn write_trouble(&self, page: &mut Page, leader: &Leader) {
        let guess = if leader.has_lease() { "" } else { "; if that lasts, the controller is down or its writes fail" };
        let notes = [
            (self.pending, &*format!("yet to be written{guess}")),
            (self.failed_check, "timed out for a failed check"),
            (self.timed_out - self.failed_check, "held for longer than holdTimeout"),
            (self.deferred - self.spared_eviction, "failing, and untainted for lack of room in disruptionBudget"),
            (self.spared_eviction, "owing or failing a check, and untainted because the taint is NoExecute"),
            (self.untested, "untested, having been in service before a check applied"),
            (self.exempt, "exempt"),
        ];
        let has_message = !self.ready || self.reason == "Bypassed";
        if self.held == 0 && !has_message && notes.iter().all(|(count, _)| *count == 0) {
            return;
        }
        page.gap();
        let longest =
            if self.held > 0 { format!(", the longest for {}", age(self.oldest_hold_seconds)) } else { String::new() };
        page.say(STRONG, &format!("{} holds {}{longest}", self.name, counted(self.held, "node")));
        self.blockers.iter().take(TOP_BLOCKERS).for_each(|blocker| blocker.write(page));
        for (count, note) in notes.into_iter().filter(|(count, _)| *count > 0) {
            page.item(CAUTION, &format!("{count:>6} "), note);
        }
        if has_message {
            page.item(BAD, "  ", &format!("{}: {}", self.reason, self.message));
        }
    }

    pub fn write_holds(&self, page: &mut Page) {
        let Some(holds) = self.holds.as_ref().filter(|holds| !holds.is_empty()) else { return };
        let row = |hold: &Hold| [hold.node.to_string(), age(hold.held_seconds), in_words(&hold.waiting_for)];
        page.gap();
        page.table(["NODE", "HELD", "WAITING FOR"], holds.iter().map(row));
    }

    pub fn write_history(&self, page: &mut Page) {
        if let Some(entries) = self.history.as_ref().filter(|entries| !entries.is_empty()) {
            page.gap();
            page.say(
                STRONG,
                "History, newest first. `kubectl readiness explain NODE` says more, even if the node is gone.",
            );
            history::write_table(entries, page);
        }
    }

    pub fn next_command(&self) -> String {
        match self.holds.iter().flatten().next() {
            Some(hold) => format!("kubectl readiness explain {}", hold.node),
            None => format!("kubectl readiness status {}", self.name),
        }
    }
}

impl Blocker {
    pub fn write(&self, page: &mut Page) {
        page.item(PLAIN, &format!("{:>6} ", self.nodes), &format!("waiting for {} ({})", self.requirement, self.found));
    }
}

/// The rule's own `Ready=False`, if only the controller can see its cause: what it may read, what its version knows, or
/// how long it has watched a heartbeat stand still.
fn trouble_of_controller<'a>(rule: &Rule, facts: &'a Facts) -> Option<&'a Condition> {
    if facts.leader.is_down() {
        return None;
    }
    let conditions = facts.current_status_of(rule)?.conditions.as_ref()?;
    let ready = conditions.iter().find(|condition| condition.type_ == "Ready" && condition.status == "False")?;
    match ready.reason.as_str() {
        "DaemonSetNotFound" | "MissingToleration" => None,
        "DisruptionBudgetExhausted" => rule.valid()?.reads_heartbeats.then_some(ready),
        _ => Some(ready),
    }
}

/// The rule's holds, with the longest first.
fn holds(rule: &Rule, fleet: &[NodeCopy], context: &Context) -> Vec<Hold> {
    let holds = fleet.iter().filter_map(|NodeCopy { node, .. }| {
        let record = rule.hold_on(node)?;
        let since = node.held_since(record);
        let hold = Hold {
            node: node.name.clone(),
            held_seconds: context.now.wall.since(since).as_secs(),
            began: record.began,
            waiting_for: context.blockers(rule, node),
        };
        Some((since, hold))
    });
    // Sorting by the rounded ages would shuffle the list from one second to the next.
    let mut holds: Vec<_> = holds.collect();
    holds.sort_by_key(|(since, _)| *since);
    holds.into_iter().map(|(_, hold)| hold).collect()
}
