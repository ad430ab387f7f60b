//! `status`: which rule holds how many nodes, and on what.

mod listing;
mod rule;
pub mod watch;

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
};

use kube::Client;
use listing::{Listed, State};
pub use rule::Blocker;
use rule::RuleOverview;
use serde::Serialize;

use super::{
    Answer,
    facts::Facts,
    layout::{BAD, CAUTION, GOOD, PLAIN, Page, some_of},
    leader::Leader,
    unowned::Unowned,
};
use crate::policy::{
    plan::Forecast,
    preview::NodeCopy,
    status::Tally,
    text::{Text, counted},
};

#[derive(clap::Args)]
pub struct Question {
    /// Only this rule
    rule: Option<String>,

    /// List the nodes that are held
    #[arg(long)]
    held: bool,

    /// List the nodes that fail and are left in service, as for lack of room in disruptionBudget
    #[arg(long)]
    deferred: bool,

    /// List the held nodes that have failed a check, or have been held for longer than holdTimeout
    #[arg(long)]
    timed_out: bool,

    /// List the nodes that were in service before a check applied to them
    #[arg(long)]
    untested: bool,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Overview {
    nodes: usize,
    held_nodes: usize,
    rules: Vec<RuleOverview>,
    unowned_taints: Vec<UnownedTaint>,
    /// The nodes in the states that flags have asked for.
    #[serde(skip_serializing_if = "Option::is_none")]
    listed: Option<Vec<Listed>>,
    lease: Leader,
    /// The listed nodes, or the held ones if no flag has asked for any.
    #[serde(skip)]
    pub names: BTreeSet<Text>,
    #[serde(skip)]
    only_rule: Option<String>,
}

#[derive(Serialize)]
pub struct UnownedTaint {
    #[serde(flatten)]
    pub unowned: Unowned,
    pub nodes: Vec<Text>,
}

impl UnownedTaint {
    /// There is one entry for each taint. Its nodes may each lack another label.
    pub fn group<'a>(found: impl IntoIterator<Item = (Unowned, &'a Text)>) -> Vec<Self> {
        let mut groups = BTreeMap::new();
        for (unowned, node) in found {
            let group = groups.entry(unowned.taint.clone()).or_insert_with_key(|taint| Self {
                unowned: Unowned { taint: taint.clone(), ..Unowned::default() },
                nodes: Vec::new(),
            });
            group.unowned.merge(unowned);
            group.nodes.push(node.clone());
        }
        groups.into_values().collect()
    }

    fn write(&self, page: &mut Page) {
        let (taint, nodes) = (&self.unowned.taint, counted(self.nodes.len(), "node"));
        page.gap();
        match self.unowned.awaits_label() {
            false => page.say(CAUTION, &format!("No rule owns {taint}, so nothing will lift it from {nodes}:")),
            true => page.say(CAUTION, &format!("No rule owns {taint} yet, on {nodes}:")),
        }
        page.item(PLAIN, "  ", &some_of(&self.nodes));
        self.unowned.write_advice(page, "NODE");
    }
}

pub async fn ask(client: &Client, question: &Question) -> anyhow::Result<Overview> {
    let (facts, fleet) = Facts::read_with_fleet(client, question.rule.as_deref()).await?;
    Ok(question.answer(&facts, &fleet))
}

impl Question {
    fn answer(&self, facts: &Facts, fleet: &[NodeCopy]) -> Overview {
        let flags = [
            (self.held, State::Held),
            (self.deferred, State::Deferred),
            (self.timed_out, State::TimedOut),
            (self.untested, State::Untested),
        ];
        let states: Vec<_> = flags.into_iter().filter_map(|(is_set, state)| is_set.then_some(state)).collect();
        let (context, with_holds) = (facts.context(Forecast::Now), self.rule.is_some() && states.is_empty());
        let (mut rules, mut listed, mut held) = (Vec::new(), Vec::new(), BTreeSet::new());
        for rule in facts.rules_named(self.rule.as_deref()) {
            let tally = Tally::of(rule, fleet.iter().map(NodeCopy::state), &context);
            rules.push(RuleOverview::new(rule, &tally, fleet, facts, with_holds));
            listed.extend(listing::list(rule, &tally, fleet, &states, &context));
            held.extend(tally.first(usize::MAX, |standing| standing.is_held));
        }
        rules.sort_by_key(|rule| (Reverse(rule.held), rule.ready));
        listed.sort_by(|a, b| a.node.cmp(&b.node));
        let unowned = fleet
            .iter()
            .flat_map(|NodeCopy { node, .. }| Unowned::on(node, &context).map(|unowned| (unowned, &node.name)));
        Overview {
            nodes: fleet.len(),
            held_nodes: held.len(),
            rules,
            unowned_taints: UnownedTaint::group(unowned),
            names: if states.is_empty() { held } else { listed.iter().map(|entry| entry.node.clone()).collect() },
            listed: (!states.is_empty()).then_some(listed),
            lease: facts.leader.clone(),
            only_rule: self.rule.clone(),
        }
    }
}

impl Overview {
    fn write_headline(&self, page: &mut Page) {
        let stuck = BTreeSet::from_iter(self.unowned_taints.iter().flat_map(|taint| &taint.nodes)).len();
        // Other rules may hold the nodes that the named one does not.
        let by = self.only_rule.as_ref().map(|rule| format!(" by {rule}")).unwrap_or_default();
        let (held, ownerless) =
            (format!("{} held{by}", counted(self.held_nodes, "node")), "tainted on no rule's account");
        let (style, state) = match (self.held_nodes, stuck) {
            _ if self.rules.is_empty() => return page.say(PLAIN, "There are no rules."),
            (0, 0) => (GOOD, format!("No node is held{by}")),
            (0, _) => (BAD, format!("{} {ownerless}", counted(stuck, "node"))),
            (_, 0) => (BAD, held),
            (_, _) => (BAD, format!("{held}, and {stuck} {ownerless}")),
        };
        page.say(style, &format!("{state}, out of {}.", self.nodes));
    }
}

impl Answer for Overview {
    fn write(&self, page: &mut Page) {
        let is_awaited = self.rules.iter().any(|rule| rule.pending > 0);
        if let Some(listed) = &self.listed {
            listing::write(listed, page);
            return if self.lease.is_down() {
                self.lease.write(page, is_awaited)
            };
        }
        self.write_headline(page);
        self.rules.iter().for_each(|rule| rule.write_trouble(page, &self.lease));
        self.unowned_taints.iter().for_each(|taint| taint.write(page));
        if self.rules.is_empty() {
            return;
        }
        page.gap();
        page.table(
            ["RULE", "MATCHED", "HELD", "RELEASED", "TIMEDOUT", "WRITEERRORS", "STATE"],
            self.rules.iter().map(RuleOverview::row),
        );
        self.rules.iter().for_each(|rule| rule.write_holds(page));
        self.rules.iter().for_each(|rule| rule.write_history(page));
        self.lease.write(page, is_awaited);
        if let Some(rule) = self.rules.first().filter(|rule| rule.held > 0) {
            page.gap();
            page.item(PLAIN, "Next: ", &rule.next_command());
        }
    }

    fn is_all_clear(&self) -> bool {
        self.names.is_empty() && (self.listed.is_some() || self.unowned_taints.is_empty())
    }
}
