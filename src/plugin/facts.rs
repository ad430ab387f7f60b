//! Reading what a decision needs, with errors that say what to do.

use std::{
    collections::HashMap,
    time::{Duration, Instant},
};

use kube::Client;

use crate::{
    api::RuleStatus,
    cluster::{self, daemon_sets, rules},
    policy::{
        Context, Forecast,
        daemon_set::DaemonSets,
        node::Node,
        preview::NodeCopy,
        rule::{Rule, RuleSet},
        text::Text,
    },
};

pub struct Facts {
    pub rules: RuleSet,
    daemon_sets: DaemonSets,
    /// By UID. Only the controller knows which writes fail, and it says so here.
    statuses: HashMap<Text, RuleStatus>,
}

impl Facts {
    pub async fn read(client: &Client) -> anyhow::Result<Self> {
        let read = |stored: rules::StoredRule| (stored.compile(), (rules::uid(&stored.metadata), stored.status()));
        let (rules, statuses) = rules::list(client, read).await?.into_iter().unzip();
        let facts = Self { statuses, ..Self::about(client, rules).await };
        Ok(facts)
    }

    /// A DaemonSet that cannot be read spoils only its own rules' answers, which say so.
    pub async fn about(client: &Client, rules: Vec<Rule>) -> Self {
        let (rules, mut daemon_sets) = (RuleSet::new(rules), DaemonSets::new());
        for id in rules.daemon_sets() {
            let state = daemon_sets::read(client, &id).await;
            daemon_sets.insert(id, state);
        }
        Self { rules, daemon_sets, statuses: HashMap::new() }
    }

    pub fn status_of(&self, rule: &Rule) -> Option<&RuleStatus> {
        self.statuses.get(&rule.uid)
    }

    /// As a controller that has long been running sees it.
    pub fn context(&self, forecast: Forecast<'static>) -> Context<'_> {
        let (now, tick) = (cluster::now(), Instant::now());
        Context { rules: &self.rules, daemon_sets: &self.daemon_sets, now, tick, watched_for: Duration::MAX, forecast }
    }

    pub fn fleet_of(&self, nodes: Vec<Node>) -> Vec<NodeCopy> {
        nodes.into_iter().map(|node| NodeCopy::new(node, &self.rules)).collect()
    }
}
