//! The requests behind `timeoutAction: Condition` and `Replace`. They are part of a rule's reconcile, because the breaker's
//! count is in the rule's status, which has one writer. All that is decided here is decided in `policy::condemn`.

use std::{
    collections::BTreeSet,
    fmt::Display,
    sync::Arc,
    time::{Duration, Instant},
};

use super::{Operator, checks};
use crate::{
    api::{RuleStatus, TimeoutAction},
    cluster::{Error, RequestError, nodes, rights, sources},
    fleet::Refusal,
    policy::{
        condemn::{Condemned, Fresh, FreshPods, Spared, turns::Turns},
        node::Node,
        requirements::Topic,
        rule::Rule,
    },
};

const ASK_AGAIN: Duration = Duration::from_secs(10);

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
            let problem = match rights::has(&operator.client, verb, "", "nodes", subresource).await {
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

/// Takes one rule's action, on one node at a time.
pub struct Actions<'a> {
    pub operator: &'a Operator,
    pub rule: &'a Rule,
    pub turns: &'a mut Turns,
}

impl Actions<'_> {
    /// The next node to give up, and the status to store before that.
    pub async fn next(&mut self, status: &Arc<RuleStatus>) -> Option<(Condemned, RuleStatus)> {
        let (rule, stored, mut turns) = (self.rule.clone(), status.clone(), std::mem::take(self.turns));
        let suspect;
        (suspect, *self.turns) = self
            .operator
            .ask(move |fleet| {
                (fleet.overview().and_then(|fleet| fleet.next_suspect(&rule, &stored, &mut turns)).cloned(), turns)
            })
            .await;
        let suspect = suspect?;
        let fresh = self.read_afresh(&suspect).await.inspect_err(|error| self.warn(&suspect, error)).ok()??;
        let (rule, stored) = (self.rule.clone(), status.clone());
        match self.operator.ask(move |fleet| Some(fleet.overview()?.condemn(&rule, &stored, &fresh))).await? {
            Ok(condemned) => return Some(condemned),
            Err(why @ Spared::HasWork(_)) if self.turns.take_warning(&suspect) => {
                self.operator.recorder.spared(&suspect, self.rule, &why);
            }
            Err(Spared::HasWork(_)) => {}
            Err(_) => self.turns.try_again(&suspect, Instant::now()),
        }
        None
    }

    /// This is `None` if the node is gone.
    async fn read_afresh(&self, Node { name, .. }: &Node) -> Result<Option<Fresh>, Error> {
        let (client, Some(spec)) = (&self.operator.client, self.rule.valid()) else { return Ok(None) };
        let (mut sources, mut templates) = (Vec::new(), Vec::new());
        for source in BTreeSet::from_iter(spec.sources()) {
            let state = sources::read(client, &source, Some(name)).await;
            sources.push((source, state));
        }
        for check in &spec.checks {
            templates.extend(checks::template_digest(client, check).await?.map(|digest| (check.key.clone(), digest)));
        }
        let Some(node) = nodes::get(client, name).await? else { return Ok(None) };
        let pods = match spec.on_timeout {
            TimeoutAction::Replace => {
                nodes::workload_on(client, name).await?.map_or(FreshPods::NoWork, FreshPods::Work)
            }
            _ => FreshPods::NotRead,
        };
        Ok(Some(Fresh { node, sources, templates, pods }))
    }

    /// The count must have been stored by now. Returns whether the action has been taken, or may have been.
    pub async fn take(&mut self, condemned: Condemned) -> bool {
        let Err(error) = nodes::give_up(&self.operator.client, &condemned).await else {
            let (recorder, rule) = (self.operator.recorder.clone(), self.rule.clone());
            self.operator.ask(move |fleet| recorder.gave_up(&condemned, &rule, &fleet.context())).await;
            return true;
        };
        if error.cause.is_conflict_or_gone() {
            self.turns.try_again_first(condemned.node());
        } else {
            self.warn(condemned.node(), &error);
        }
        matches!(Refusal::from(&error.cause), Refusal::InDoubt(_))
    }

    pub fn warn(&self, node: &Node, why: impl Display) {
        self.operator.recorder.action_failed(node, self.rule, why);
    }
}
