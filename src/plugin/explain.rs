//! `explain`: why one node is held.

use anyhow::bail;
use kube::{Client, api::DynamicObject};
use serde::{Deserialize, Serialize};

use super::{
    Answer,
    facts::Facts,
    layout::{BAD, CAUTION, GOOD, PLAIN, Page, STRONG, age},
    next_step::{exemption_command, next_step},
    reboot::RebootView,
};
use crate::{
    api::{ConditionStatus, syntax},
    cluster::{
        RequestError,
        nodes::{self, SlimNode},
    },
    policy::{
        node::{Began, Record},
        plan::{Context, Forecast},
        preview::{self, NodeCopy},
        requirements::{Finding, Requirement},
        rule::{Rule, ValidSpec},
        status::unowned_taints,
        text::{Text, counted, printable, shorten},
        time::Moment,
    },
};

/// A message is cut to this, because a reporter can write one of any length.
const MESSAGE_BYTES: usize = 1000;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Explanation {
    node: Text,
    held: bool,
    rules: Vec<RuleView>,
    unowned_taints: Vec<String>,
    exemption_command: Option<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct RuleView {
    name: Text,
    selected: bool,
    /// Whether the taint is on the node on this rule's account, with a record or without.
    held: bool,
    taint: Option<String>,
    held_seconds: Option<u64>,
    began: Option<Began>,
    reboot: Option<RebootView>,
    requirements: Vec<RequirementView>,
    failure: Option<String>,
    next: String,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct RequirementView {
    name: Text,
    met: bool,
    wanted: ConditionStatus,
    found: &'static str,
    /// The `defaultStatus` that stands in for a condition which is not reported.
    counts_as: Option<ConditionStatus>,
    /// The time since the last transition.
    age_seconds: Option<u64>,
    heartbeat_age_seconds: Option<u64>,
    reason: Option<String>,
    message: Option<String>,
}

/// The reasons and messages of the conditions, which the slim node leaves out.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Words {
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

struct Subject<'a> {
    copy: &'a NodeCopy,
    words: &'a Words,
    facts: &'a Facts,
    context: Context<'a>,
}

pub async fn ask(client: &Client, name: &str) -> anyhow::Result<Explanation> {
    let mut facts = Facts::read(client).await?;
    let name = name.strip_prefix("node/").unwrap_or(name);
    let json = serde_json::to_value(read_node(client, name).await?)?;
    let (node, words) = (SlimNode::deserialize(&json)?.node, Words::deserialize(&json)?);
    let mut copy = facts.take_in(vec![node]).remove(0);
    if copy.waits_for_budget(&facts.context(Forecast::Now)) {
        let mut fleet = facts.take_in(nodes::list(client).await?);
        preview::share_budgets(&mut fleet, &facts.context(Forecast::Now));
        let listed = fleet.into_iter().find(|listed| listed.node.uid == copy.node.uid);
        copy.memory = listed.map_or(copy.memory, |listed| listed.memory);
    }

    let context = facts.context(Forecast::Now);
    let subject = Subject { copy: &copy, words: &words, facts: &facts, context };
    let orphans = copy.node.records.iter().filter(|(uid, _)| facts.rules.by_uid(uid).is_none());
    let orphans = orphans.filter_map(|(_, record)| subject.orphan(record.as_ref()?));
    let mut rules: Vec<_> = facts.rules.iter().map(|rule| subject.rule(rule)).chain(orphans).collect();
    rules.sort_by_key(|rule| (!rule.held, !rule.selected, rule.requirements.iter().all(|requirement| requirement.met)));
    let obeys_exemption =
        |rule: &Rule| rule.valid().is_some_and(|spec| !spec.dry_run) && !copy.node.is_exempt_from(&rule.name);
    let holders = rules.iter().filter(|view| view.held && facts.rules.by_name(&view.name).is_some_and(obeys_exemption));
    let holders: Vec<_> = holders.map(|view| &*view.name).collect();
    Ok(Explanation {
        node: copy.node.name.clone(),
        held: rules.iter().any(|rule| rule.held),
        unowned_taints: unowned_taints(&copy.node, &facts.rules).map(ToString::to_string).collect(),
        exemption_command: (!holders.is_empty()).then(|| exemption_command(&copy.node, &holders)),
        rules,
    })
}

async fn read_node(client: &Client, name: &str) -> anyhow::Result<DynamicObject> {
    if syntax::is_dns_subdomain(name) {
        match nodes::get_whole(client, name).await {
            Err(error) if error.cause().is_not_found() => {}
            result => return Ok(result?),
        }
    }
    bail!("there is no node named {name:?}. `kubectl get nodes` lists them")
}

impl Subject<'_> {
    fn rule(&self, rule: &Rule) -> RuleView {
        let (NodeCopy { node, memory, .. }, context) = (self.copy, &self.context);
        let (record, selected) = (rule.hold_on(node), rule.selects(node));
        let concerning = rule.valid().filter(|_| selected || record.is_some());
        let mut requirements = Vec::new();
        if let Some(spec) = concerning {
            let findings = context.findings(rule, node);
            requirements.extend(findings.map(|(requirement, finding)| self.requirement(spec, requirement, finding)));
        }
        requirements.sort_by_key(|requirement| requirement.met);
        let failures = self.facts.status_of(rule).into_iter().flat_map(|status| status.failed_nodes.iter().flatten());
        let mut failures = failures.filter(|failure| failure.node_name == *node.name);
        let is_unrecorded =
            concerning.is_some_and(|spec| node.has_taint(&spec.taint) && !node.has_record_for(&spec.taint));
        RuleView {
            name: rule.name.clone(),
            selected,
            held: record.is_some() || is_unrecorded,
            taint: rule.valid().map(|spec| &spec.taint).or(record.map(|record| &record.taint)).map(ToString::to_string),
            held_seconds: record.map(|record| context.now.wall.since(node.held_since(record)).as_secs()),
            began: record.map(|record| record.began),
            reboot: concerning.and_then(|_| RebootView::of(rule, node, context)),
            requirements,
            failure: failures.next().map(|failure| printable(&format!("{}: {}", failure.reason, failure.message))),
            next: next_step(rule, node, memory, context),
        }
    }

    fn orphan(&self, record: &Record) -> Option<RuleView> {
        let node = &self.copy.node;
        node.has_taint(&record.taint).then(|| RuleView {
            name: record.rule.clone(),
            selected: false,
            held: true,
            taint: Some(record.taint.to_string()),
            held_seconds: Some(self.context.now.wall.since(node.held_since(record)).as_secs()),
            began: Some(record.began),
            reboot: None,
            requirements: Vec::new(),
            failure: None,
            next: "The rule is gone. A running controller releases the node now; without one, run `kubectl readiness cleanup`."
                .to_owned(),
        })
    }

    fn requirement(&self, spec: &ValidSpec, requirement: &dyn Requirement, finding: Finding) -> RequirementView {
        let (node, now) = (&self.copy.node, self.context.now.wall);
        let conditions = &self.words.status.conditions;
        let words = requirement.condition_type().and_then(|type_| conditions.iter().find(|c| c.r#type == **type_));
        let setting = self.context.setting(spec);
        let obstacles = Some(requirement.obstacles(node, &setting).join(" ")).filter(|text| !text.is_empty());
        let details = obstacles.or_else(|| requirement.details(node, &setting));
        let clean = |text: &Option<String>| Some(shorten(&printable(text.as_deref()?), MESSAGE_BYTES));
        let heartbeat = words.and_then(|words| words.last_heartbeat_time).filter(|time| *time != Moment::default());
        RequirementView {
            name: requirement.name().clone(),
            met: finding.is_met(),
            wanted: requirement.required_status(),
            found: finding.found.words,
            counts_as: finding.counts_as,
            age_seconds: finding.transition.map(|transition| now.since(transition).as_secs()),
            heartbeat_age_seconds: heartbeat.map(|time| now.since(time).as_secs()),
            reason: words.and_then(|words| clean(&words.reason)),
            message: clean(&details).or_else(|| clean(&words?.message)),
        }
    }
}

impl Answer for Explanation {
    fn write(&self, page: &mut Page) {
        let holders: Vec<_> = self.rules.iter().filter(|rule| rule.held).map(|rule| &*rule.name).collect();
        match holders.len() {
            0 => page.say(GOOD, &format!("No rule holds {}.", self.node)),
            count => {
                page.say(BAD, &format!("{} is held by {}: {}.", self.node, counted(count, "rule"), holders.join(", ")))
            }
        }
        for taint in &self.unowned_taints {
            page.gap();
            page.say(CAUTION, &format!("It carries {taint}, which no rule owns and nothing will lift."));
            page.item(PLAIN, "  Next:   ", &format!("kubectl taint node {} {taint}-", self.node));
        }
        for rule in &self.rules {
            page.gap();
            rule.write(page);
        }
        if let Some(command) = &self.exemption_command {
            page.gap();
            page.say(PLAIN, "To force the node into service:");
            page.command(command);
        }
    }

    fn is_all_clear(&self) -> bool {
        !self.held && self.unowned_taints.is_empty()
    }
}

impl RuleView {
    fn write(&self, page: &mut Page) {
        let taint = self.taint.as_deref().unwrap_or_default();
        let state = match (self.held_seconds, self.held, self.selected) {
            (Some(seconds), ..) => format!("has held it for {} with {taint}", age(seconds)),
            (None, true, _) => format!("selects it, and it carries {taint} with no record"),
            (None, false, true) => "selects it and does not hold it".to_owned(),
            (None, false, false) => "does not select it".to_owned(),
        };
        page.say(STRONG, &format!("Rule {} {state}", self.name));
        self.reboot.iter().for_each(|reboot| page.item(CAUTION, "  Reboot: ", &reboot.describe()));
        for requirement in &self.requirements {
            let RequirementView { name, wanted, found, .. } = requirement;
            let since = requirement.age_seconds.map(|seconds| format!(" for {}", age(seconds))).unwrap_or_default();
            let (style, lead) = if requirement.met { (GOOD, "  Met:    ") } else { (BAD, "  Unmet:  ") };
            let assumed =
                requirement.counts_as.map(|status| format!(", which counts as {status:?}")).unwrap_or_default();
            page.item(style, lead, &format!("{name}: wanted {wanted:?}, found {found}{assumed}{since}"));
            let words: Vec<_> = [&requirement.reason, &requirement.message].into_iter().flatten().cloned().collect();
            let heard = requirement.heartbeat_age_seconds.map(|seconds| format!(" (reported {} ago)", age(seconds)));
            if !words.is_empty() || heard.is_some() {
                page.item(PLAIN, "          ", &(words.join(": ") + &heard.unwrap_or_default()));
            }
        }
        self.failure.iter().for_each(|failure| page.item(BAD, "  Failed: ", failure));
        page.item(PLAIN, "  Next:   ", &self.next);
    }
}
