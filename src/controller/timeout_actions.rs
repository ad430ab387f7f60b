//! The requests behind `timeoutAction: Condition` and `Replace`. They are part of a rule's reconcile, because the count
//! of replacements is in the rule's status, which has one writer.

use std::{
    collections::HashMap,
    fmt::Display,
    sync::Arc,
    time::{Duration, Instant},
};

use super::Operator;
use crate::{
    api::{Replacements, RuleStatus},
    cluster::{Error, RequestError, events::Reason, nodes, rights, sources},
    policy::{
        node::{Id, Node},
        requirements::Topic,
        rule::Rule,
        status::breaker,
    },
};

const ASK_AGAIN: Duration = Duration::from_secs(10);
/// One node is looked at in this time, so that a whole pool that times out causes no storm of requests.
const BETWEEN_NODES: Duration = Duration::from_secs(1);
/// Pods are not watched for this, so a node that has one is looked at again after this long.
const LOOK_AGAIN: Duration = Duration::from_secs(15);

/// Whether the controller has the right that one rule's action needs.
#[derive(Default)]
pub struct Right {
    asked: Option<(Topic, Instant)>,
}

impl Right {
    /// Tells the fleet the answer, and returns when to ask again.
    pub async fn inquire(&mut self, operator: &Operator, rule: &Rule) -> Option<Instant> {
        let wanted = rule.valid().and_then(|spec| spec.topics().next());
        self.asked.take_if(|(topic, at)| Some(*topic) != wanted || at.elapsed() >= ASK_AGAIN);
        let (topic, action, verb, subresource, value) = match wanted? {
            Topic::Checks => return None,
            topic @ Topic::RightToSetCondition => (topic, "Condition", "patch", Some("status"), "condition"),
            topic @ Topic::RightToReplace => (topic, "Replace", "delete", None, "replace"),
        };
        if self.asked.is_none() {
            let resource = subresource.map_or("nodes".to_owned(), |part| format!("nodes/{part}"));
            let problem = match rights::over_nodes(&operator.client, verb, subresource).await {
                Ok(true) => None,
                Ok(false) => Some(format!(
                    "the controller may not {verb} {resource}. Set the chart's timeoutActions.{value} to true, or use \
                     the kustomize component timeout-{value}"
                )),
                // The last answer stands through an outage.
                Err(error) if error.cause.stops_any_write() => return Some(Instant::now() + ASK_AGAIN),
                Err(error) => Some(format!("the controller {error}")),
            };
            let message = problem.map(|problem| format!("timeoutAction {action} only warns, because {problem}"));
            operator.note_inquiry(&rule.uid, topic, message);
            self.asked = Some((topic, Instant::now()));
        }
        self.asked.map(|(_, at)| at + ASK_AGAIN)
    }
}

/// Which of one rule's condemned nodes is next.
#[derive(Default)]
pub struct Replacer {
    not_before: Option<Instant>,
    /// The nodes that are not to be looked at again before an instant, by UID.
    put_off: HashMap<Id, Instant>,
}

impl Replacer {
    /// When there may be more to do. Otherwise the fleet has the rule reconciled once a node is condemned.
    pub fn wake_at(&self) -> Option<Instant> {
        self.not_before.filter(|at| *at > Instant::now())
    }

    /// The next Node to delete, as it has just been read, and what to store before that.
    pub async fn next(
        &mut self,
        operator: &Operator,
        rule: &Rule,
        status: &Arc<RuleStatus>,
    ) -> Option<(Node, Replacements)> {
        let now = Instant::now();
        self.put_off.retain(|_, until| *until > now);
        if self.wake_at().is_some() {
            return None;
        }
        let (asked_about, stored, put_off) = (rule.clone(), status.clone(), self.put_off.clone());
        let candidate = operator.ask(move |fleet| {
            let (fleet, rule) = (fleet.overview()?, &asked_about);
            let counted = fleet.replacements(rule, &stored);
            let may_go = |node: &&Node| {
                !put_off.contains_key(&node.uid) && breaker::allows(node, counted.as_ref(), fleet.context.now.wall)
            };
            fleet.condemned(rule).find(may_go).cloned()
        });
        let candidate = candidate.await?;
        self.not_before = Some(now + BETWEEN_NODES);
        match self.confirm(&candidate, operator, rule, status).await {
            Ok(confirmed) => confirmed,
            Err(error) => {
                self.give_up(&candidate, &error, operator, rule);
                None
            }
        }
    }

    async fn confirm(
        &mut self,
        candidate: &Node,
        operator: &Operator,
        rule: &Rule,
        status: &Arc<RuleStatus>,
    ) -> Result<Option<(Node, Replacements)>, Error> {
        let (client, name) = (&operator.client, &candidate.name);
        let mut states = Vec::new();
        for source in rule.valid().into_iter().flat_map(|spec| spec.sources()) {
            let state = sources::read(client, &source, Some(name)).await;
            states.push((source, state));
        }
        let Some(fresh) = nodes::get(client, name).await? else { return Ok(None) };
        if nodes::workload_on(client, name).await?.is_some() {
            self.put_off.insert(candidate.uid.clone(), Instant::now() + LOOK_AGAIN);
            return Ok(None);
        }
        let (rule, status) = (rule.clone(), status.clone());
        let approve = operator.ask(move |fleet| {
            let counted = fleet.overview()?.approve_replacement(&rule, &status, &fresh, &states)?;
            Some((fresh, counted))
        });
        Ok(approve.await)
    }

    /// The replacement must have been stored by now.
    pub async fn delete(&mut self, node: &Node, operator: &Operator, rule: &Rule) {
        match nodes::delete(&operator.client, node).await {
            Ok(()) => {
                let (recorder, node, rule) = (operator.recorder.clone(), node.clone(), rule.clone());
                operator.ask(move |fleet| recorder.replaced(&node, &rule, &fleet.context())).await;
            }
            // The node has changed since it was judged, and is judged again.
            Err(error) if error.cause.is_conflict_or_gone() => {}
            Err(error) => self.give_up(node, &error, operator, rule),
        }
    }

    /// Leaves the node for now, with a Warning.
    pub fn give_up(&mut self, node: &Node, why: impl Display, operator: &Operator, rule: &Rule) {
        self.put_off.insert(node.uid.clone(), Instant::now() + LOOK_AGAIN);
        operator.recorder.warn_about(rule, Reason::REPLACE_ERROR, &format!("{} is not replaced: {why}", node.name));
    }
}
