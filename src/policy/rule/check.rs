//! One entry of a rule's `checks`: a pod that must succeed on a node before the node takes work.

use std::time::Duration;

use crate::{
    api::{CheckRequirement, syntax},
    policy::{
        digest::Digest,
        node::{
            Node,
            check_result::{CheckResult, CheckState, Ending},
        },
        requirements::{
            check_pod::{Attempt, CHECK_LABEL},
            sources::{SourceId, Sources, State},
        },
        text::{Text, counted},
    },
};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(600);

#[derive(Clone, Debug)]
pub struct Check {
    /// The name as the spec has it.
    pub name: Text,
    /// What status, events and metrics call it: `check/` and the name.
    pub title: Text,
    /// A digest of the name, the namespace and the template's name. Rules that agree on those have the same check.
    pub key: Text,
    pub namespace: Text,
    pub template: Text,
    pub timeout: Duration,
    pub attempts: usize,
    pub parallelism: usize,
    /// Where its pods are followed. All the checks in one namespace share one watch.
    pub source: SourceId,
}

impl From<&CheckRequirement> for Check {
    fn from(wanted: &CheckRequirement) -> Self {
        let CheckRequirement { name, namespace, pod_template, .. } = wanted;
        Self {
            name: name.as_str().into(),
            title: format!("check/{name}").as_str().into(),
            key: Digest::of(&format!("{name}/{namespace}/{pod_template}")).to_string().as_str().into(),
            namespace: namespace.as_str().into(),
            template: pod_template.as_str().into(),
            timeout: wanted.timeout.as_deref().and_then(syntax::parse_duration).unwrap_or(DEFAULT_TIMEOUT),
            attempts: wanted.attempts.unwrap_or(2),
            parallelism: wanted.parallelism.unwrap_or(100),
            source: SourceId::Pods { namespace: namespace.as_str().into(), selector: CHECK_LABEL.into() },
        }
    }
}

impl Check {
    /// How long a node can take to pass, if each attempt uses its whole timeout.
    pub fn longest(&self) -> Duration {
        self.timeout.saturating_mul(self.attempts.try_into().unwrap_or(u32::MAX))
    }

    /// Whether the pod was made for this check. One from before pods named their check's key has only its name to go by.
    pub fn has_made(&self, attempt: Attempt) -> bool {
        attempt.run.check_key.as_ref().is_none_or(|key| *key == self.key)
            && attempt.name_parts().is_some_and(|(check, ..)| check == &*self.name)
    }

    /// The check's pods that were made for this Node, in any round.
    pub fn attempts_on<'a>(&'a self, node: &'a Node, sources: &'a Sources) -> impl Iterator<Item = Attempt<'a>> {
        let pods = if let Some(State::Pods(pods)) = sources.get(&self.source) { pods.on(&node.name) } else { &[] };
        pods.iter()
            .filter_map(Attempt::of)
            .filter(|attempt| attempt.run.node_uid == node.uid && self.has_made(*attempt))
    }

    /// The first pod of the result's series whose outcome has yet to be written down, and its number.
    pub fn open_attempt<'a>(
        &'a self,
        result: &CheckResult,
        node: &'a Node,
        sources: &'a Sources,
    ) -> Option<(u32, Attempt<'a>)> {
        let open = self.attempts_on(node, sources).filter(|attempt| attempt.is_open_in(result));
        open.filter_map(|attempt| Some((attempt.name_parts()?.2, attempt))).min_by_key(|(number, _)| *number)
    }

    /// A sentence on how the last pod of the result has ended, without its full stop.
    pub fn describe_last_pod(&self, result: &CheckResult) -> String {
        let how = result.last.as_ref().map(Ending::describe).unwrap_or_default();
        match result.spent.last() {
            Some(pod) if result.wasted == 0 && result.state != CheckState::Passed => {
                format!("Pod {}/{pod} {how}", self.namespace)
            }
            _ => format!("Its last pod {how}"),
        }
    }

    /// What has come of the pods of a round that goes on, if one has ended.
    pub fn describe_progress(&self, result: &CheckResult) -> Option<String> {
        result.last.as_ref()?;
        let spent = format!("The node has spent {} of {}.", result.spent.len(), counted(self.attempts, "attempt"));
        Some(format!("{spent} {}.", self.describe_last_pod(result).trim_end_matches('.')))
    }

    /// A name can be taken only once, and so no restart and no second leader can run an attempt twice.
    pub fn next_pod_name(&self, result: &CheckResult) -> Text {
        format!("{}-{}-{}", self.name, result.series, result.pods.saturating_add(1)).as_str().into()
    }
}
