//! Why one node is held.

use anyhow::Context as _;
use kube::{Client, api::DynamicObject};
use serde::{Deserialize, Serialize};

use super::{
    exemption::{self, UnknownExemption},
    kept_off::KeptOff,
    reboot::RebootView,
    requirement::{RequirementView, Words},
};
use crate::{
    api::syntax,
    cluster::{
        RequestError,
        nodes::{self, SlimNode},
    },
    plugin::{
        Answer,
        facts::Facts,
        history::GoneNode,
        layout::{BAD, CAUTION, GOOD, PLAIN, Page, STRONG, age, some_of},
        leader::Leader,
        requests::list_nodes,
        unowned::{AwaitedLabels, Unowned},
    },
    policy::{
        next_step::{IF_NOT, next_step},
        node::{Began, Record},
        plan::{Context, Forecast, checks::Case},
        preview::{self, NodeCopy},
        rule::{Rule, ValidSpec},
        status::Circles,
        text::{Text, counted, printable},
    },
};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Explanation {
    node: Text,
    held: bool,
    /// For how long Kubernetes has not heard from the kubelet, if it has stopped.
    unreachable_seconds: Option<u64>,
    rules: Vec<RuleView>,
    kept_off_daemon_sets: KeptOff,
    unowned_taints: Vec<String>,
    unknown_exemptions: Vec<UnknownExemption>,
    exemption_command: Option<String>,
    lease: Leader,
    #[serde(skip)]
    unowned: Vec<Unowned>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct RuleView {
    name: Text,
    selected: bool,
    #[serde(skip)]
    is_invalid: bool,
    /// Why the rule would not release the node even if that passed.
    #[serde(skip)]
    idle_state: Option<&'static str>,
    /// Whether the taint is on the node on this rule's account, with a record or without.
    held: bool,
    taint: Option<String>,
    held_seconds: Option<u64>,
    began: Option<Began>,
    /// What the node lacks to be selected, if it already has the rule's taint.
    missing_labels: Vec<String>,
    reboot: Option<RebootView>,
    requirements: Vec<RequirementView>,
    failure: Option<String>,
    /// What `timeoutAction: Condition` or `Replace` does to a node that has timed out.
    #[serde(skip_serializing_if = "Option::is_none")]
    timeout_action: Option<String>,
    next: String,
}

struct Subject<'a> {
    copy: &'a NodeCopy,
    words: &'a Words,
    unowned: &'a [Unowned],
    facts: &'a Facts,
    circles: Circles,
    context: Context<'a>,
}

pub enum About {
    Present(Box<Explanation>),
    Gone(GoneNode),
}

pub async fn ask(client: &Client, name: &str) -> anyhow::Result<About> {
    let facts = Facts::read(client).await?;
    match read_node(client, name).await? {
        Some(node) => Ok(About::Present(explain(client, &node, facts).await?.into())),
        None => GoneNode::find(name, &facts)
            .map(About::Gone)
            .with_context(|| format!("there is no node named {name:?}. `kubectl get nodes` lists them")),
    }
}

async fn explain(client: &Client, node: &DynamicObject, mut facts: Facts) -> anyhow::Result<Explanation> {
    let json = serde_json::to_value(node)?;
    let (node, words) = (SlimNode::deserialize(&json)?.node, Words::deserialize(&json)?);
    facts.read_helpful_sources(client, Some(&node.name)).await;
    let mut copy = NodeCopy::from(node);
    if copy.waits_for_budget(&facts.context(Forecast::AfterDelays)) {
        let mut fleet = facts.take_in_fleet(list_nodes(client).await?);
        preview::share_budgets(&mut fleet, &facts.context(Forecast::Now));
        if let Some(listed) = fleet.into_iter().find(|listed| listed.node.uid == copy.node.uid) {
            copy = NodeCopy { node: copy.node, ..listed };
        }
    }

    let context = facts.context(Forecast::Now);
    let unowned = Vec::from_iter(Unowned::on(&copy.node, &context));
    let circles = Circles::find(&context);
    let subject = Subject { copy: &copy, words: &words, unowned: &unowned, facts: &facts, circles, context };
    let orphans = copy.node.records.iter().filter(|(uid, _)| facts.rules.by_uid(uid).is_none());
    let orphans = orphans.filter_map(|(_, record)| subject.orphan(record.as_ref()?));
    let mut rules: Vec<_> = facts.rules.iter().map(|rule| subject.rule(rule)).chain(orphans).collect();
    for (view, rule) in rules.iter_mut().zip(facts.rules.iter()) {
        view.timeout_action = super::timeout::action(client, rule, &copy.node, &facts, &subject.context).await;
        for requirement in &mut view.requirements {
            requirement.look_at_pod(client).await;
        }
        if view.selected || view.held_seconds.is_some() {
            for (check, finding) in context.check_findings(rule, &copy.node) {
                let case = Case { check, node: &copy.node, context };
                view.requirements.push(RequirementView::of_check(client, rule, case, finding).await);
            }
        }
        view.requirements.sort_by_key(|requirement| requirement.met);
    }
    rules.sort_by_key(|rule| (!rule.held, !rule.selected, rule.requirements.iter().all(|requirement| requirement.met)));
    let obeys_exemption =
        |rule: &Rule| rule.valid().is_some_and(ValidSpec::obeys_exemptions) && !copy.node.is_exempt_from(&rule.name);
    let holders = rules.iter().filter(|view| view.held && facts.rules.by_name(&view.name).is_some_and(obeys_exemption));
    let holders: Vec<_> = holders.map(|view| &*view.name).collect();
    let silence = if copy.node.is_dead() { copy.node.ready_condition() } else { None };
    let silent_since = silence.map(|ready| ready.transition.max(copy.node.created));
    // Forcing a dead node into service would give it no pods now, and would leave it ungated when it comes back.
    let can_be_forced = !holders.is_empty() && !copy.node.is_dead();
    Ok(Explanation {
        node: copy.node.name.clone(),
        held: rules.iter().any(|rule| rule.held),
        unowned_taints: unowned.iter().map(|unowned| unowned.taint.clone()).collect(),
        unreachable_seconds: silent_since.map(|since| context.now.wall.since(since).as_secs()),
        kept_off_daemon_sets: KeptOff::read(client, &copy.node, &context).await,
        unknown_exemptions: UnknownExemption::all_on(&copy.node, &facts.rules),
        exemption_command: can_be_forced.then(|| exemption::command(&copy.node, &holders)),
        lease: facts.leader.clone(),
        rules,
        unowned,
    })
}

async fn read_node(client: &Client, name: &str) -> anyhow::Result<Option<DynamicObject>> {
    if !syntax::is_dns_subdomain(name) {
        return Ok(None);
    }
    match nodes::get_whole(client, name).await {
        Err(error) if error.cause.is_not_found() => Ok(None),
        result => Ok(Some(result?)),
    }
}

fn idle_state(rule: &Rule, context: &Context) -> Option<&'static str> {
    match rule.valid() {
        _ if rule.terminating => None,
        None => Some("invalid"),
        Some(spec) if spec.is_enforced() || spec.bypassed_for(context.now.wall).is_some() => None,
        Some(spec) => Some(if spec.dry_run { "in dry run" } else { "suspended" }),
    }
}

impl Subject<'_> {
    fn rule(&self, rule: &Rule) -> RuleView {
        let (node, memory, context) = (&self.copy.node, self.copy.memory(), &self.context);
        let (record, selected) = (rule.hold_on(node), rule.selects(node));
        let concerning = if selected || record.is_some() { rule.valid() } else { None };
        let mut requirements = Vec::new();
        if let Some(spec) = concerning {
            let (findings, setting) = (context.requirement_findings(rule, node), context.setting(spec));
            requirements
                .extend(findings.map(|(one, found)| RequirementView::new(one, found, node, self.words, &setting)));
        }
        let failures = self.facts.status_of(rule).into_iter().flat_map(|status| status.failed_nodes.iter().flatten());
        let mut failures = failures.filter(|failure| failure.node_name == *node.name);
        let is_unrecorded =
            concerning.is_some_and(|spec| node.has_taint(&spec.taint) && !node.has_record_for(&spec.taint));
        let mut awaited = self.unowned.iter().flat_map(|unowned| &unowned.awaiting_labels);
        let awaited = awaited.find(|awaited| awaited.rule == rule.name);
        RuleView {
            name: rule.name.clone(),
            selected,
            is_invalid: rule.valid().is_none(),
            idle_state: idle_state(rule, context),
            held: record.is_some() || is_unrecorded,
            taint: rule.valid().map(|spec| &spec.taint).or(record.map(|record| &record.taint)).map(ToString::to_string),
            held_seconds: record.map(|record| context.now.wall.since(node.held_since(record)).as_secs()),
            began: record.map(|record| record.began),
            missing_labels: awaited.map(|awaited| awaited.missing_labels.clone()).unwrap_or_default(),
            reboot: concerning.and_then(|_| RebootView::of(rule, node, context)),
            requirements,
            failure: failures.next().map(|failure| printable(&format!("{}: {}", failure.reason, failure.message))),
            timeout_action: None,
            next: awaited
                .map_or_else(|| next_step(rule, node, memory, &self.circles, context), AwaitedLabels::describe),
        }
    }

    fn orphan(&self, record: &Record) -> Option<RuleView> {
        let node = &self.copy.node;
        let next = match record.remove_only || !syntax::is_managed_key(&record.taint.key) {
            true => "The taint is not ours, and stays. A running controller removes the record now",
            false => "A running controller releases the node now",
        };
        node.has_taint(&record.taint).then(|| RuleView {
            name: record.rule.clone(),
            selected: false,
            is_invalid: false,
            idle_state: None,
            held: true,
            taint: Some(record.taint.to_string()),
            held_seconds: Some(self.context.now.wall.since(node.held_since(record)).as_secs()),
            began: Some(record.began),
            missing_labels: Vec::new(),
            reboot: None,
            requirements: Vec::new(),
            failure: None,
            timeout_action: None,
            next: format!("The rule is gone. {next}; without one, run `kubectl readiness cleanup`."),
        })
    }
}

impl Explanation {
    /// Someone who reads no further must still learn of each taint, and that a rule is not going to lift its own.
    fn write_headline(&self, page: &mut Page) {
        let describe = |rule: &RuleView| match rule.idle_state {
            Some(state) => format!("{} ({state})", rule.name),
            None => rule.name.to_string(),
        };
        let holders = Vec::from_iter(self.rules.iter().filter(|rule| rule.held).map(describe));
        let ownerless = self.unowned.iter().filter(|unowned| unowned.idle_rules.is_empty());
        let taints = some_of(&Vec::from_iter(ownerless.map(|unowned| &unowned.taint)));
        let held = format!("{} is held by {}: {}.", self.node, counted(holders.len(), "rule"), holders.join(", "));
        match (holders.is_empty(), taints.is_empty()) {
            (true, true) => page.say(GOOD, &format!("No rule holds {}.", self.node)),
            (true, false) => page.say(CAUTION, &format!("No rule holds {}, but it carries {taints}.", self.node)),
            (false, true) => page.say(BAD, &held),
            (false, false) => page.say(BAD, &format!("{held} It also carries {taints}.")),
        }
    }
}

impl Answer for Explanation {
    fn write(&self, page: &mut Page) {
        if let Some(seconds) = self.unreachable_seconds {
            let (node, age) = (&self.node, age(seconds));
            page.say(BAD, &format!("{node} is unreachable: its kubelet stopped reporting {age} ago."));
            page.say(
                PLAIN,
                "Check the machine, its network and its kubelet first. What follows is out of date until it is back.",
            );
            page.gap();
        }
        self.write_headline(page);
        self.unknown_exemptions.iter().for_each(|exemption| exemption.write(page));
        for unowned in &self.unowned {
            let fate = match (unowned.awaits_label(), unowned.idle_rules.is_empty()) {
                (true, _) => "no rule owns yet",
                (false, true) => "no rule owns and nothing will lift",
                (false, false) => "nothing will lift",
            };
            page.gap();
            page.say(CAUTION, &format!("It carries {}, which {fate}.", unowned.taint));
            unowned.write_advice(page, &self.node);
        }
        for rule in self.rules.iter().filter(|rule| rule.missing_labels.is_empty()) {
            page.gap();
            rule.write(page, &self.lease);
        }
        self.kept_off_daemon_sets.write(page);
        self.lease.write(page, self.rules.iter().any(|rule| rule.next.ends_with(IF_NOT)));
        if let Some(command) = &self.exemption_command
            && !self.lease.is_down()
        {
            page.gap();
            page.say(PLAIN, "To force the node into service:");
            page.command(command);
        }
        if self.held && !self.lease.is_up() {
            page.gap();
            page.say(
                PLAIN,
                "Only a running controller releases a node, even an exempt one. If it has been uninstalled, this lists the \
                 taints that it has left on all nodes, and --yes removes them:",
            );
            page.command("kubectl readiness cleanup");
        }
    }

    fn is_all_clear(&self) -> bool {
        !self.held && self.unowned_taints.is_empty()
    }
}

impl RuleView {
    fn write(&self, page: &mut Page, leader: &Leader) {
        let taint = self.taint.as_deref().unwrap_or_default();
        let state = match (self.held_seconds, self.held, self.selected) {
            (Some(seconds), ..) => format!("has held it for {} with {taint}", age(seconds)),
            (None, true, _) => format!("selects it, and it carries {taint} with no record"),
            (None, false, true) => "selects it and does not hold it".to_owned(),
            (None, false, false) if self.is_invalid => "judges no node".to_owned(),
            (None, false, false) => "does not select it".to_owned(),
        };
        page.say(STRONG, &format!("Rule {} {state}", self.name));
        if let Some(reboot) = &self.reboot {
            page.item(CAUTION, "  Reboot: ", &reboot.describe());
        }
        self.requirements.iter().for_each(|requirement| requirement.write(page));
        if let Some(failure) = &self.failure {
            page.item(BAD, "  Failed: ", failure);
        }
        if let Some(action) = &self.timeout_action {
            page.item(CAUTION, "  Action: ", action);
        }
        // The Lease is shown below, and takes the place of the guess.
        let next = match self.next.strip_suffix(IF_NOT) {
            Some(without_guess) if leader.has_lease() => without_guess,
            _ => &self.next,
        };
        page.item(PLAIN, "  Next:   ", next);
        self.requirements.iter().for_each(|requirement| requirement.write_commands(page));
    }
}
