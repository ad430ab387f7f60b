//! Reading all that a decision needs, once.

use std::{
    collections::{BTreeSet, HashMap},
    time::Duration,
};

use anyhow::{anyhow, ensure};
use kube::Client;

use super::leader::Leader;
use super::requests::list_nodes;
use crate::{
    api::RuleStatus,
    cluster::{self, rules, sources},
    policy::{
        node::Node,
        plan::{Context, Forecast},
        preview::{self, NodeCopy},
        requirements::sources::{SourceId, SourceUpdate, Sources, Update},
        rule::{Invalid, Rule, RuleSet},
        text::{Text, printable},
    },
};

#[derive(Default)]
pub struct Facts {
    pub rules: RuleSet,
    pub sources: Sources,
    pub leader: Leader,
    /// Each rule's status, by UID. Only the controller knows which writes fail, and it says so there.
    statuses: HashMap<Text, RuleStatus>,
}

pub fn no_such_rule(name: &str) -> String {
    format!("there is no rule named {name:?}. `kubectl get nrr` lists them")
}

/// Only the rule's status tells whether the controller has the key in its `--extra-taint-keys`.
fn as_controller_takes_it(rule: Rule, status: &RuleStatus) -> Rule {
    let is_refused = status.conditions.iter().flatten().any(|condition| condition.reason == Invalid::KEY_NOT_ALLOWED);
    if is_refused { rule.under(&[]) } else { rule }
}

impl Facts {
    pub async fn read(client: &Client) -> anyhow::Result<Self> {
        let rules = async {
            let mut facts = Self::read_rules(client).await?;
            facts.read_sources(client, facts.rules.sources(), None).await;
            Ok(facts)
        };
        let (facts, leader) = tokio::try_join!(rules, async { anyhow::Ok(Leader::read(client).await) })?;
        Ok(Self { leader, ..facts })
    }

    /// Reads the rules, and neither their sources nor the Lease.
    pub async fn read_rules(client: &Client) -> anyhow::Result<Self> {
        let mut facts = Self::default();
        facts.set_rules(rules::list(client, |stored| stored.compile_with_status()).await?);
        Ok(facts)
    }

    /// Reads the nodes at the same time, because large statuses take the API server a while too. It fails as soon as it
    /// finds that the rule with this name does not exist.
    pub async fn read_with_fleet(client: &Client, rule: Option<&str>) -> anyhow::Result<(Self, Vec<NodeCopy>)> {
        let facts = async {
            let facts = Self::read(client).await?;
            facts.ensure_rule(rule).map(|()| facts)
        };
        let (facts, nodes) = tokio::try_join!(facts, async { Ok(list_nodes(client).await?) })?;
        let fleet = facts.take_in_fleet(nodes);
        Ok((facts, fleet))
    }

    /// Reads the sources of these rules. One that cannot be read spoils only its own rules' answers, which say so.
    pub async fn about(client: &Client, rules: Vec<(Rule, RuleStatus)>) -> Self {
        let mut facts = Self::default();
        facts.set_rules(rules);
        facts.read_sources(client, facts.rules.sources(), None).await;
        facts
    }

    /// Reads the sources that help to explain an unmet requirement, for one node or for all. A failure costs only that help.
    pub async fn read_helpful_sources(&mut self, client: &Client, node: Option<&Text>) {
        let requirements = self.rules.iter().filter_map(Rule::valid).flat_map(|spec| &spec.requirements);
        let helpful = BTreeSet::from_iter(requirements.filter_map(|requirement| requirement.helpful_source()));
        self.read_sources(client, &helpful - &self.rules.sources(), node).await;
    }

    async fn read_sources(&mut self, client: &Client, wanted: BTreeSet<SourceId>, node: Option<&Text>) {
        let reads = wanted.into_iter().map(async |source| {
            let update = Update::Whole(sources::read(client, &source, node).await);
            SourceUpdate { source, update }
        });
        for update in futures::future::join_all(reads).await {
            self.sources.apply(update);
        }
    }

    pub fn set_rules(&mut self, rules: Vec<(Rule, RuleStatus)>) {
        let rules = rules.into_iter().map(|(rule, status)| (as_controller_takes_it(rule, &status), status));
        let (statuses, rules) = rules.map(|(rule, status)| ((rule.uid.clone(), status), rule)).unzip();
        (self.rules, self.statuses) = (RuleSet::new(rules), statuses);
        self.sources.keep_only(&self.rules.sources());
        // Only the controller can find out whether it may run a rule's checks or take its timeout action.
        for (rule, spec) in self.rules.iter().filter_map(|rule| Some((rule, rule.valid()?))) {
            let conditions =
                self.statuses.get(&rule.uid).into_iter().flat_map(|status| status.conditions.iter().flatten());
            for topic in spec.topics() {
                let told = conditions.clone().find(|condition| condition.reason == topic.reason());
                self.sources.note_inquiry(&rule.uid, topic, told.map(|told| topic.trouble(printable(&told.message))));
            }
        }
    }

    pub fn ensure_rule(&self, name: Option<&str>) -> anyhow::Result<()> {
        let Some(name) = name else { return Ok(()) };
        ensure!(self.rules.by_name(name).is_some(), no_such_rule(name));
        Ok(())
    }

    /// Fails unless the rule with this name is there, is valid and is staying.
    pub fn ensure_valid_rule(&self, name: Option<&str>) -> anyhow::Result<()> {
        self.ensure_rule(name)?;
        let Some(rule) = name.and_then(|name| self.rules.by_name(name)) else { return Ok(()) };
        ensure!(!rule.terminating, "rule {} is being deleted", rule.name);
        let problem = rule.spec.as_ref().err().map(|problem| printable(&problem.to_string()));
        problem.map_or(Ok(()), |problem| Err(anyhow!("rule {} is invalid, and judges no node: {problem}", rule.name)))
    }

    /// The rule with this name, or every rule.
    pub fn rules_named(&self, name: Option<&str>) -> impl Iterator<Item = &Rule> {
        self.rules.iter().filter(move |rule| name.is_none_or(|name| name == &*rule.name))
    }

    /// Whether a controller is known to have this key in its `--extra-taint-keys`, because it has taken a rule that needs it.
    pub fn is_known_extra_key(&self, key: &Text) -> bool {
        let needs_it = |rule: &&Rule| rule.valid().is_some_and(|spec| spec.needs_extra_key() && spec.taint.key == *key);
        self.rules
            .iter()
            .filter(needs_it)
            .filter_map(|rule| self.status_of(rule))
            .any(|status| status.conditions.is_some())
    }

    /// The rule's status, if it is about the present spec.
    pub fn current_status_of(&self, rule: &Rule) -> Option<&RuleStatus> {
        self.status_of(rule).filter(|status| status.observed_generation == Some(rule.generation))
    }

    pub fn status_of(&self, rule: &Rule) -> Option<&RuleStatus> {
        self.statuses.get(&rule.uid)
    }

    /// Copies all the nodes, with what the controller has said of the deferred ones.
    pub fn take_in_fleet(&self, nodes: Vec<Node>) -> Vec<NodeCopy> {
        let mut fleet = Vec::from_iter(nodes.into_iter().map(NodeCopy::from));
        for rule in self.rules.iter() {
            let deferred = self.current_status_of(rule).and_then(|status| status.summary).unwrap_or_default().deferred;
            preview::assume_deferred(&mut fleet, rule, deferred, &self.context(Forecast::Now));
        }
        fleet
    }

    /// The context of a controller that has been watching for a long time.
    pub fn context(&self, forecast: Forecast<'static>) -> Context<'_> {
        let Self { rules, sources, .. } = self;
        Context { rules, sources, now: cluster::now(), watched_for: Duration::MAX, forecast, is_controller: false }
    }
}
