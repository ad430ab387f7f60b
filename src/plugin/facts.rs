//! Reading what a decision needs, with errors that say what to do.

use std::{
    collections::HashMap,
    time::{Duration, Instant},
};

use crate::{
    api::RuleStatus,
    cluster::{
        self,
        client::Client,
        daemon_sets,
        error::ApiError,
        nodes,
        rules::{self, StoredRule},
    },
    policy::{
        Context, Forecast,
        daemon_set::{DaemonSetState, DaemonSets},
        node::Node,
        preview::NodeCopy,
        rule::{Rule, RuleSet},
        text::Text,
    },
    process::Fatal,
};

pub struct Facts {
    pub rules: RuleSet,
    daemon_sets: DaemonSets,
    /// By UID. Only the controller knows which writes fail, and it says so here.
    statuses: HashMap<Text, RuleStatus>,
}

pub fn cannot(what: &str, error: &ApiError) -> Fatal {
    format!("cannot {what}: {}", error.with_advice()).into()
}

pub async fn stored_rules(client: &Client) -> Result<Vec<StoredRule>, Fatal> {
    rules::collection()
        .list(client)
        .await
        .map_err(|error| format!("cannot list rules: {}", rules::advice(&error)).into())
}

/// In name order.
pub async fn all_nodes(client: &Client) -> Result<Vec<Node>, Fatal> {
    let mut nodes: Vec<Node> = nodes::collection().list(client).await.map_err(|error| cannot("list nodes", &error))?;
    nodes.sort_by(|a, b| a.name.cmp(&b.name));
    Ok(nodes)
}

impl Facts {
    pub async fn read(client: &Client) -> Result<Self, Fatal> {
        let stored = stored_rules(client).await?;
        let mut facts = Self::about(client, stored.iter().map(StoredRule::compile).collect()).await;
        facts.statuses = stored.iter().map(|rule| (rule.metadata.uid.clone(), rule.status())).collect();
        Ok(facts)
    }

    /// A DaemonSet that cannot be read spoils only its own rules' answers, which say so.
    pub async fn about(client: &Client, rules: Vec<Rule>) -> Self {
        let (rules, mut daemon_sets) = (RuleSet::new(rules), DaemonSets::new());
        for id in rules.daemon_sets() {
            let agent = daemon_sets::read(client, &id).await;
            daemon_sets.insert(id, agent.unwrap_or_else(|error| DaemonSetState::Unreadable(error.with_advice())));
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
