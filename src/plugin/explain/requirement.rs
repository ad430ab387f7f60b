//! What `explain` says of one requirement or check on a node.

use kube::Client;
use serde::{Deserialize, Serialize};

use super::{check, waiting::Waiting};
use crate::{
    api::ConditionStatus,
    plugin::layout::{BAD, CAUTION, GOOD, PLAIN, Page, age},
    policy::{
        node::Node,
        plan::checks::{
            Case,
            findings::{BETWEEN_ATTEMPTS, NOT_STARTED, UNTESTED},
        },
        requirements::{Finding, Requirement, Setting},
        rule::Rule,
        text::{Text, printable, shorten},
        time::Moment,
    },
};

/// A message is cut to this, because a reporter can write one of any length.
const MESSAGE_BYTES: usize = 1000;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct RequirementView {
    name: Text,
    pub met: bool,
    wanted: ConditionStatus,
    found: &'static str,
    /// The `defaultStatus` that stands in for a condition which is not reported.
    counts_as: Option<ConditionStatus>,
    /// The time since the last transition.
    age_seconds: Option<u64>,
    heartbeat_age_seconds: Option<u64>,
    reason: Option<String>,
    message: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    commands: Vec<Command>,
    /// Why the pod that the node waits for has not started.
    #[serde(skip_serializing_if = "Option::is_none")]
    waiting: Option<Waiting>,
    #[serde(skip)]
    late_pod: Option<(Text, Text)>,
}

#[derive(Serialize)]
struct Command {
    purpose: &'static str,
    command: String,
}

/// The reasons and messages of the conditions, which the slim node leaves out.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Words {
    status: WordsStatus,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct WordsStatus {
    conditions: Vec<WordsCondition>,
}

/// The library's `NodeCondition` would fail on a date as late as the last day of the year 9999.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct WordsCondition {
    r#type: String,
    reason: Option<String>,
    message: Option<String>,
    last_heartbeat_time: Option<Moment>,
}

impl RequirementView {
    pub fn new(requirement: &dyn Requirement, finding: Finding, node: &Node, words: &Words, setting: &Setting) -> Self {
        let (conditions, now) = (&words.status.conditions, setting.now.wall);
        let words = conditions.iter().find(|words| requirement.has_reporter() && words.r#type == **requirement.name());
        let details = requirement.more_about(node, setting);
        let clean = |text: &Option<String>| Some(shorten(&printable(text.as_deref()?), MESSAGE_BYTES));
        let heartbeat = words.and_then(|words| words.last_heartbeat_time).filter(|time| *time != Moment::default());
        Self {
            wanted: requirement.required_status(),
            heartbeat_age_seconds: heartbeat.map(|time| now.since(time).as_secs()),
            reason: words.and_then(|words| clean(&words.reason)),
            message: clean(&details).or_else(|| clean(&words?.message)),
            late_pod: if finding.is_met() || node.is_dead() { None } else { requirement.late_pod(node, setting) },
            ..Self::of_finding(requirement.name(), finding, now)
        }
    }

    pub async fn of_check(client: &Client, rule: &Rule, case: Case<'_>, finding: Finding) -> Self {
        let mut sentences = Vec::from_iter(check::details(client, case).await);
        if [NOT_STARTED, BETWEEN_ATTEMPTS].contains(&finding.found) {
            sentences.extend(check::wait_for_pool(client, rule, case).await);
        }
        let commands = check::commands(case).into_iter().map(|(purpose, command)| Command { purpose, command });
        Self {
            message: (!sentences.is_empty()).then(|| printable(&sentences.join(" "))),
            commands: commands.collect(),
            ..Self::of_finding(&case.check.title, finding, case.context.now.wall)
        }
    }

    fn of_finding(name: &Text, finding: Finding, now: Moment) -> Self {
        Self {
            name: name.clone(),
            met: finding.is_met(),
            wanted: ConditionStatus::True,
            found: finding.found.words,
            counts_as: finding.counts_as,
            age_seconds: finding.transition.map(|transition| now.since(transition).as_secs()),
            heartbeat_age_seconds: None,
            reason: None,
            message: None,
            commands: Vec::new(),
            waiting: None,
            late_pod: None,
        }
    }

    pub async fn look_at_pod(&mut self, client: &Client) {
        if let Some(pod) = &self.late_pod {
            self.waiting = Waiting::read(client, pod).await;
        }
    }

    pub fn write(&self, page: &mut Page) {
        let Self { name, wanted, found, .. } = self;
        let since = self.age_seconds.map(|seconds| format!(" for {}", age(seconds))).unwrap_or_default();
        let (style, lead) = if self.met { (GOOD, "  Met:    ") } else { (BAD, "  Unmet:  ") };
        let assumed = self.counts_as.map(|status| format!(", which counts as {status:?}")).unwrap_or_default();
        match *found == UNTESTED.words {
            true => page.item(CAUTION, "  Note:   ", &format!("{name}: {found}")),
            false => page.item(style, lead, &format!("{name}: wanted {wanted:?}, found {found}{assumed}{since}")),
        }
        if let Some(waiting) = &self.waiting {
            page.item(PLAIN, "          ", &format!("The pod is waiting: {waiting}"));
        }
        let words: Vec<_> = [&self.reason, &self.message].into_iter().flatten().cloned().collect();
        let heard = self.heartbeat_age_seconds.map(|seconds| format!(" (reported {} ago)", age(seconds)));
        if !words.is_empty() || heard.is_some() {
            page.item(PLAIN, "          ", &(words.join(": ") + &heard.unwrap_or_default()));
        }
    }

    pub fn write_commands(&self, page: &mut Page) {
        for Command { purpose, command } in &self.commands {
            page.gap();
            page.say(PLAIN, &format!("{purpose}:"));
            page.command(command);
        }
    }
}
