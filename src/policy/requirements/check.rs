//! `checks`: a pod must succeed on each new node. `cluster::sources::pods` is its source, and `controller::checks` makes the pods.

use std::{sync::Arc, time::Duration};

use super::{
    Explain, Finding, Found, Requirement, Setting, Trouble, Verdict,
    pod_status::{Exit, Stage},
    pods::{PODS_NOT_LOADED, PODS_UNREADABLE, Pod, Pods, Run},
    sources::{SourceId, Sources, State},
};
use crate::{
    api::{CheckRequirement, ConditionStatus, syntax},
    policy::{
        node::{CLOCK_SKEW, Node},
        text::Text,
        time::{Moment, brief},
    },
};

/// The labels of a check's pod, whose values are the check's name and the rule's UID.
pub const CHECK_LABEL: &str = "readiness.k8s.io/check";
pub const RULE_LABEL: &str = "readiness.k8s.io/rule-uid";
/// The value is the node's name and UID, with a `/` between them.
pub const NODE_ANNOTATION: &str = "readiness.k8s.io/node";
pub const MADE_FROM_ANNOTATION: &str = "readiness.k8s.io/made-from";

/// The time between two attempts. It has a second to spare, because a pod's dates are rounded down to whole ones.
pub const BETWEEN_ATTEMPTS: Duration = Duration::from_secs(11);
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(600);

const FAILED: Found = Found::present("failed", ConditionStatus::False);
const PASSED: Found = Found::present("passed", ConditionStatus::True);
const NOT_NEEDED: Found = Found::present("not needed in service", ConditionStatus::True);
const NOT_ITS_TURN: Found = Found::present("waiting for the requirements before it", ConditionStatus::Unknown);
const NOT_STARTED: Found = Found::present("not started", ConditionStatus::Unknown);
const RUNNING: Found = Found::present("running", ConditionStatus::Unknown);
const CANNOT_RUN: Found = Found::present("could not run", ConditionStatus::Unknown);

#[derive(Debug)]
pub struct Check {
    /// This is `check/` and the ID.
    name: Text,
    /// The name as the spec has it.
    pub id: Text,
    pub namespace: Text,
    pub template: Text,
    pub timeout: Duration,
    attempts: usize,
    pub parallelism: usize,
}

/// One pod of a check on one node.
#[derive(Clone, Copy)]
pub struct Attempt<'a> {
    pub pod: &'a Pod,
    pub run: &'a Run,
}

/// How far a check has come on one node in its present boot, by its pods alone.
pub enum Progress<'a> {
    Passed(Moment),
    /// Every attempt has failed, and this one last.
    Failed(Attempt<'a>),
    /// This pod has no verdict, and no other is made while it is there.
    UnderWay(Attempt<'a>),
    /// The next pod has this name, and may be made after this long.
    Due {
        pod: Text,
        wait: Duration,
    },
}

pub fn compile(wanted: &CheckRequirement) -> Arc<Check> {
    Arc::new(Check {
        name: format!("check/{}", wanted.name).as_str().into(),
        id: wanted.name.as_str().into(),
        namespace: wanted.namespace.as_str().into(),
        template: wanted.pod_template.as_str().into(),
        timeout: wanted.timeout.as_deref().and_then(syntax::parse_duration).unwrap_or(DEFAULT_TIMEOUT),
        attempts: wanted.attempts.unwrap_or(2),
        parallelism: wanted.parallelism.unwrap_or(100),
    })
}

impl<'a> Attempt<'a> {
    pub fn of(pod: &'a Pod) -> Option<Self> {
        Some(Self { pod, run: pod.run.as_deref()? })
    }

    /// When and how the attempt failed, if it has.
    pub fn failure(self, now: Moment) -> Option<(Moment, &'a Exit)> {
        match &self.run.stage {
            Stage::Failed(span, exit) => Some((span.ended, exit)),
            Stage::Running { overdue_at: Some(at), .. } if *at <= now => Some((*at, &Exit::Timeout)),
            _ => None,
        }
    }

    /// How much of `period` is left since the attempt failed. A date in the future is a wrong clock's, and leaves none.
    pub fn left_since_failure(self, period: Duration, now: Moment) -> Duration {
        let failed_at = self.failure(now).map(|(at, _)| at).filter(|at| at.since(now) <= CLOCK_SKEW);
        failed_at.map(|at| at.plus(period).since(now)).unwrap_or_default()
    }

    /// How long until the pod is overdue, if it is running and is not yet.
    pub fn overdue_in(self, now: Moment) -> Option<Duration> {
        let Stage::Running { overdue_at, .. } = self.run.stage else { return None };
        Some(overdue_at?.since(now)).filter(|left| !left.is_zero())
    }

    /// Why the pod cannot run, if that is known.
    pub fn obstacle(self) -> Option<&'a str> {
        match &self.run.stage {
            Stage::Pending(obstacle) => obstacle.as_deref(),
            Stage::Aborted(how) => Some(how),
            _ => None,
        }
    }
}

impl Check {
    /// What the names of the check's pods on this node begin with. A name can be taken only once, and so no restart and no
    /// second leader can run an attempt twice. Pods outlive a release, so the formula must stay as it is. It is FNV-1a.
    pub fn pod_prefix(&self, rule_uid: &Text, node: &Node) -> String {
        let boot = node.boot_id.as_ref().map(ToString::to_string).unwrap_or_default();
        let hash = format!("{rule_uid}/{}/{boot}", node.uid)
            .bytes()
            .fold(0xcbf2_9ce4_8422_2325_u64, |hash, byte| (hash ^ u64::from(byte)).wrapping_mul(0x0100_0000_01b3));
        format!("{}-{hash:016x}-", self.id)
    }

    /// The ID of the check that the pod with this name was made for.
    pub fn id_in(pod: &str) -> Option<Text> {
        pod.rsplitn(3, '-').nth(2).map(Text::from)
    }

    /// The check's pods on this node in its present boot, in the order of their names.
    pub fn attempts_on<'a>(&self, rule_uid: &Text, node: &Node, pods: &'a Pods) -> Vec<Attempt<'a>> {
        let prefix = self.pod_prefix(rule_uid, node);
        let own = pods.on(&node.name).iter().filter(|pod| pod.name.starts_with(&prefix));
        let mut attempts = Vec::from_iter(own.filter_map(Attempt::of));
        attempts.sort_by_key(|attempt| &attempt.pod.name);
        attempts
    }

    pub fn progress<'a>(&self, rule_uid: &Text, node: &Node, pods: &'a Pods, now: Moment) -> Progress<'a> {
        let all = self.attempts_on(rule_uid, node, pods);
        let passed = all.iter().find_map(|attempt| match attempt.run.stage {
            Stage::Succeeded(span) => Some(span.ended),
            _ => None,
        });
        let (failed, open): (Vec<&Attempt>, Vec<_>) = all.iter().partition(|attempt| attempt.failure(now).is_some());
        let last_failed = failed.iter().max_by_key(|attempt| attempt.failure(now).map(|(at, _)| at));
        match (passed, open.first(), last_failed) {
            (Some(ended), ..) => Progress::Passed(ended),
            (_, Some(attempt), _) => Progress::UnderWay(**attempt),
            (.., Some(last)) if failed.len() >= self.attempts => Progress::Failed(**last),
            _ => {
                let prefix = self.pod_prefix(rule_uid, node);
                let mut names = (1..).map(|number| format!("{prefix}{number}"));
                let free = names.find(|name| all.iter().all(|attempt| *attempt.pod.name != **name)).unwrap_or_default();
                let wait = last_failed.map(|last| last.left_since_failure(BETWEEN_ATTEMPTS, now));
                Progress::Due { pod: free.as_str().into(), wait: wait.unwrap_or_default() }
            }
        }
    }

    /// How long a node can take to pass, if each attempt uses its whole timeout.
    pub fn longest(&self) -> Duration {
        self.timeout.saturating_mul(self.attempts.try_into().unwrap_or(u32::MAX))
    }

    /// All the checks in one namespace share one watch.
    fn source_id(&self) -> SourceId {
        SourceId::Pods { namespace: self.namespace.clone(), selector: CHECK_LABEL.into() }
    }

    /// The pods of the checks in this one's namespace, or what to report for as long as those are not known.
    pub fn known<'a>(&self, sources: &'a Sources) -> Result<&'a Pods, Found> {
        match sources.get(&self.source_id()) {
            Some(State::Pods(pods)) => Ok(pods),
            Some(_) => Err(PODS_UNREADABLE),
            None => Err(PODS_NOT_LOADED),
        }
    }

    /// How an attempt has failed, in words that follow the name of its pod.
    pub fn describe(&self, exit: &Exit) -> String {
        match exit {
            Exit::Timeout => format!("did not end within {}", brief(self.timeout)),
            Exit::Code { code, message } if message.is_empty() => format!("ended with exit code {code}"),
            Exit::Code { code, message } => format!("ended with exit code {code}: {message}"),
        }
    }
}

impl Requirement for Check {
    fn name(&self) -> &Text {
        &self.name
    }

    fn examine(&self, node: &Node, setting: &Setting) -> Finding {
        if let Some(pass) = setting.turn.and_then(|turn| node.pass(turn.rule_uid, &self.id)) {
            return Finding::new(PASSED, Verdict::Met).since(pass.ended);
        }
        let Some(turn) = setting.turn.filter(|turn| turn.is_newcomer) else {
            return Finding::new(NOT_NEEDED, Verdict::Met);
        };
        let now = setting.now.wall;
        match self.known(setting.sources).map(|pods| self.progress(turn.rule_uid, node, pods, now)) {
            Err(found) => Finding::new(found, Verdict::Unproven),
            Ok(Progress::Passed(ended)) => Finding::new(PASSED, Verdict::Met).since(ended),
            Ok(Progress::Failed(last)) => {
                Finding::new(FAILED, Verdict::Unmet).since(last.failure(now).map(|(at, _)| at).unwrap_or_default())
            }
            Ok(Progress::Due { .. }) if !turn.earlier_are_met => Finding::new(NOT_ITS_TURN, Verdict::Unmet),
            Ok(Progress::Due { .. }) => Finding::new(NOT_STARTED, Verdict::Unmet),
            Ok(Progress::UnderWay(attempt)) => match attempt.run.stage {
                Stage::Running { started, .. } => Finding {
                    expires_in: attempt.overdue_in(now),
                    ..Finding::new(RUNNING, Verdict::Unmet).since(started)
                },
                _ if attempt.obstacle().is_some() => Finding::new(CANNOT_RUN, Verdict::Unmet),
                _ => Finding::new(NOT_STARTED, Verdict::Unmet),
            },
        }
    }

    fn source(&self) -> Option<SourceId> {
        Some(self.source_id())
    }

    fn trouble(&self, setting: &Setting) -> Option<Trouble> {
        setting.sources.trouble(&self.source_id(), "PodsUnreadable")
    }

    fn can_outlive_a_boot(&self) -> bool {
        false
    }
}

impl Explain for Check {
    fn how_to_meet(&self, found: Found) -> Option<String> {
        match found {
            FAILED => Some("Read the log. Then mend the node and try again, or replace it.".to_owned()),
            CANNOT_RUN => {
                Some("Mend what keeps the pod above from running. That is no verdict on the node.".to_owned())
            }
            RUNNING => Some(format!("Wait for the check, which has {} for each attempt.", brief(self.timeout))),
            NOT_STARTED => Some(format!("Wait for the check. At most {} of its pods run at once.", self.parallelism)),
            _ => None,
        }
    }

    fn has_unnamed_agent(&self) -> bool {
        false
    }

    fn details(&self, node: &Node, setting: &Setting) -> Option<String> {
        let (pods, turn) = (self.known(setting.sources).ok()?, setting.turn.filter(|turn| turn.is_newcomer)?);
        let (namespace, now) = (&self.namespace, setting.now.wall);
        let last = match self.progress(turn.rule_uid, node, pods, now) {
            Progress::UnderWay(attempt) => {
                let obstacle = attempt.obstacle().map(|obstacle| format!("{}. ", obstacle.trim_end_matches('.')));
                return Some(format!(
                    "{}kubectl describe pod -n {namespace} {}",
                    obstacle.unwrap_or_default(),
                    attempt.pod.name
                ));
            }
            Progress::Failed(last) => last,
            Progress::Passed(_) | Progress::Due { .. } => return None,
        };
        Some(format!("Pod {namespace}/{} {}", last.pod.name, self.describe(last.failure(now)?.1)))
    }

    fn commands(&self, node: &Node, setting: &Setting) -> Vec<(&'static str, String)> {
        let (Ok(pods), Some(turn), namespace) = (self.known(setting.sources), setting.turn, &self.namespace) else {
            return Vec::new();
        };
        let Progress::Failed(last) = self.progress(turn.rule_uid, node, pods, setting.now.wall) else {
            return Vec::new();
        };
        let all = self.attempts_on(turn.rule_uid, node, pods);
        let names = Vec::from_iter(all.iter().map(|attempt| &*attempt.pod.name)).join(" ");
        vec![
            ("To read the log", format!("kubectl logs -n {namespace} {} --all-containers", last.pod.name)),
            ("To try again", format!("kubectl delete pod -n {namespace} {names}")),
        ]
    }
}
