//! `recheck`: asking for nodes to be tested again.

mod outlook;
mod results;

use std::time::Duration;

use anyhow::{Context, bail, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use kube::Client;
use outlook::Caution;
pub use results::Results;
use serde::Serialize;

use super::{
    Answer,
    connection::Connection,
    facts::Facts,
    layout::{CAUTION, GOOD, PLAIN, Page, some_of},
    leader::Leader,
    requests::{self, list_matching_nodes},
    wait::parse_timeout,
};
use crate::{
    cluster,
    policy::{
        node::Node,
        plan::{self, Forecast, checks},
        rule::Rule,
        text::{Text, counted},
    },
};

const CONCURRENT_WRITES: usize = 16;

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("which").required(true).multiple(true))]
pub struct Request {
    /// The nodes to test
    #[arg(value_name = "NODE", group = "which", conflicts_with_all = ["selector", "untested"])]
    nodes: Vec<String>,

    /// The nodes that match this label selector
    #[arg(short = 'l', long, value_name = "SELECTOR", group = "which")]
    selector: Option<String>,

    /// The nodes that were in service before a check applied to them
    #[arg(long, group = "which")]
    untested: bool,

    /// With --selector or --untested, ask for the tests, and do not just list the nodes
    #[arg(long)]
    yes: bool,

    /// Follow the results, and exit with 3 if a node fails or the time runs out
    #[arg(long)]
    wait: bool,

    /// How long to wait
    #[arg(long, value_name = "DURATION", default_value = "1h", value_parser = parse_timeout, requires = "wait")]
    timeout: Duration,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Recheck {
    /// Whether the tests have been asked for, and not only listed.
    requested: bool,
    nodes: Vec<Text>,
    /// What will keep some of the nodes from being tested, or make them wait.
    cautions: Vec<Caution>,
    /// Only with `--wait`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub results: Option<Results>,
    lease: Leader,
}

/// The rules whose checks a request would make the node owe.
fn testers<'a>(node: &'a Node, context: &plan::Context<'a>) -> impl Iterator<Item = &'a Rule> + use<'a> {
    let acts = |rule: &Rule| !rule.terminating && rule.valid().is_some_and(|spec| !spec.dry_run);
    context.rules.iter().filter(move |rule| acts(rule) && !rule.checks().is_empty() && rule.selects(node))
}

impl Request {
    /// Finds the nodes, and asks for their tests unless that needs `--yes`.
    pub async fn send(&self, client: &Client) -> anyhow::Result<Recheck> {
        let (facts, fleet) = Facts::read_with_fleet(client, None).await?;
        let context = facts.context(Forecast::AfterDelays);
        let nodes = self.choose(client, fleet.iter().map(|copy| &copy.node), &context).await?;
        let value = cluster::now().wall.timestamp().to_string();
        let cautions = outlook::cautions(&nodes, &value, fleet, &context);
        let requested = self.yes || !self.nodes.is_empty();
        if requested {
            let ask = async |name: &Text| {
                requests::ask_for_recheck(client, name, &value).await.with_context(|| format!("node {name}"))
            };
            stream::iter(&nodes).map(Ok).try_for_each_concurrent(CONCURRENT_WRITES, ask).await?;
        }
        Ok(Recheck { requested, nodes, cautions, results: None, lease: facts.leader.clone() })
    }

    /// Whether there will be results to follow.
    pub fn waits_for(&self, recheck: &Recheck) -> bool {
        self.wait && recheck.requested && !recheck.nodes.is_empty()
    }

    pub async fn follow(&self, connection: &Connection, recheck: &Recheck) -> anyhow::Result<Results> {
        results::follow_until_done(connection, &recheck.nodes, self.timeout).await
    }

    /// The names of the nodes, in order. A node that is named must be one that can be tested, or none is asked for.
    async fn choose<'a>(
        &self,
        client: &Client,
        fleet: impl Iterator<Item = &'a Node> + Clone,
        context: &plan::Context<'a>,
    ) -> anyhow::Result<Vec<Text>> {
        let is_wanted =
            |node: &Node| testers(node, context).any(|rule| !self.untested || checks::is_untested(rule, node, context));
        let mut chosen = Vec::new();
        for name in self.nodes.iter().map(|name| name.strip_prefix("node/").unwrap_or(name)) {
            let Some(node) = fleet.clone().find(|node| *node.name == *name) else {
                bail!("there is no node named {name:?}. `kubectl get nodes` lists them")
            };
            ensure!(
                is_wanted(node),
                "no rule with checks selects {name}, or only one in dry run, so there is nothing to test"
            );
            chosen.push(node.name.clone());
        }
        if let Some(selector) = &self.selector {
            let matching = list_matching_nodes(client, Some(selector.clone())).await?;
            chosen.extend(matching.iter().filter(|node| is_wanted(node)).map(|node| node.name.clone()));
            ensure!(
                self.untested || !chosen.is_empty(),
                "no node that matches {selector:?} is selected by a rule with checks"
            );
        } else if self.untested {
            chosen.extend(fleet.filter(|node| is_wanted(node)).map(|node| node.name.clone()));
        }
        chosen.sort();
        chosen.dedup();
        Ok(chosen)
    }
}

impl Answer for Recheck {
    fn write(&self, page: &mut Page) {
        if let Some(results) = &self.results {
            return results.write(page);
        }
        let count = counted(self.nodes.len(), "node");
        match (self.nodes.is_empty(), self.requested) {
            (true, _) => return page.say(GOOD, "No node is untested."),
            (false, true) => page.item(GOOD, &format!("Asked for a test of {count}: "), &some_of(&self.nodes)),
            (false, false) => {
                page.say(CAUTION, &format!("{count} would be tested:"));
                page.item(PLAIN, "  ", &Vec::from_iter(self.nodes.iter().map(|name| &**name)).join(", "));
            }
        }
        self.cautions.iter().for_each(|caution| caution.write(page));
        if self.lease.is_down() {
            self.lease.write(page, true);
        }
        if !self.requested {
            page.gap();
            page.say(PLAIN, "Nothing has been changed. Run it again with --yes to do this.");
        }
    }

    fn is_all_clear(&self) -> bool {
        self.results.as_ref().map_or(self.requested || self.nodes.is_empty(), Results::have_all_passed)
    }
}
