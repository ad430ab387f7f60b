//! Reading all that a decision needs, once.

use std::{collections::HashMap, time::Duration};

use kube::Client;

use crate::{
    api::RuleStatus,
    cluster::{
        self,
        rules::{self, StoredRule},
        sources,
    },
    policy::{
        node::Node,
        plan::{Context, Forecast},
        preview::NodeCopy,
        requirements::sources::Sources,
        rule::{Rule, RuleSet},
        takeover::{Takeover, UpstreamHolds},
        text::Text,
    },
};

pub struct Facts {
    pub rules: RuleSet,
    sources: Sources,
    takeover: Takeover,
    /// Each rule's status, by UID. Only the controller knows which writes fail, and it says so there.
    statuses: HashMap<Text, RuleStatus>,
}

/// A stored rule, compiled, with its status.
pub fn with_status(stored: &StoredRule) -> (Rule, RuleStatus) {
    (stored.compile(), stored.status())
}

impl Facts {
    pub async fn read(client: &Client) -> anyhow::Result<Self> {
        Ok(Self::about(client, rules::list(client, |stored| with_status(&stored)).await?).await)
    }

    /// Reads the sources of these rules. One that cannot be read spoils only its own rules' answers, which say so.
    pub async fn about(client: &Client, rules: Vec<(Rule, RuleStatus)>) -> Self {
        let (statuses, rules) = rules.into_iter().map(|(rule, status)| ((rule.uid.clone(), status), rule)).unzip();
        let (rules, mut sources) = (RuleSet::new(rules), Sources::default());
        for source in rules.sources() {
            sources.apply(sources::read(client, source).await);
        }
        Self { rules, sources, takeover: Takeover::default(), statuses }
    }

    pub fn status_of(&self, rule: &Rule) -> Option<&RuleStatus> {
        self.statuses.get(&rule.uid)
    }

    /// Copies the nodes as a controller would have them on starting, with the holds that it would inherit.
    pub fn take_in(&mut self, nodes: Vec<Node>) -> Vec<NodeCopy> {
        let mut reported = UpstreamHolds::default();
        for rule in self.rules.iter() {
            self.status_of(rule).into_iter().for_each(|status| reported.read(rule, status));
        }
        self.takeover = Takeover::default();
        self.takeover.search(&self.rules, &reported, nodes.iter());
        nodes.into_iter().map(NodeCopy::from).collect()
    }

    /// The context of a controller that has been watching for a long time.
    pub fn context(&self, forecast: Forecast<'static>) -> Context<'_> {
        let Self { rules, sources, takeover, .. } = self;
        Context {
            rules,
            sources,
            takeover,
            now: cluster::now(),
            watched_for: Duration::MAX,
            forecast,
            is_controller: false,
        }
    }
}
