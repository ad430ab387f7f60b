//! `wait`: ending once enough nodes are ready for work.

use std::{cmp::Reverse, collections::BTreeMap, io::IsTerminal, num::NonZeroUsize, time::Duration};

use serde::Serialize;

use super::{
    Answer,
    connection::Connection,
    facts::Facts,
    follow::{Scope, follow},
    layout::{BAD, CAUTION, GOOD, PLAIN, Page, some_of},
    leader::Leader,
    requests::list_matching_nodes,
};
use crate::{
    api::syntax,
    policy::{
        node::{MarkerKind, Node},
        plan::{Context, Evidence, Forecast, checks},
        requirements::Verdict,
        rule::{Rule, ValidSpec},
        status::our_taints,
        text::{Text, counted, printable},
        tolerations::gates,
    },
    process::note,
};

#[derive(clap::Args)]
pub struct Goal {
    /// Only this rule, its taint, and the nodes that it selects
    rule: Option<String>,

    /// Only the nodes that match this label selector
    #[arg(short = 'l', long, value_name = "SELECTOR")]
    selector: Option<String>,

    /// How many nodes must be ready [default: all of them, and at least one]
    #[arg(long, value_name = "COUNT")]
    min_nodes: Option<NonZeroUsize>,

    /// How long to wait; 0 looks once
    #[arg(long, value_name = "DURATION", default_value = "10m", value_parser = parse_timeout)]
    timeout: Duration,
}

pub(super) fn parse_timeout(text: &str) -> Result<Duration, &'static str> {
    let timeout = if text == "0" { Some(Duration::ZERO) } else { syntax::parse_duration(text) };
    timeout.ok_or("it must be 0, or have a unit, as in 90s or 15m")
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Progress {
    done: bool,
    selected: usize,
    wanted: usize,
    ready: Vec<Text>,
    waiting: Vec<Waiting>,
    /// These rules judge no node, so nothing waits for them.
    invalid_rules: Vec<Text>,
    lease: Leader,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Waiting {
    node: Text,
    waiting_for: Vec<String>,
}

impl Goal {
    /// Returns the progress at the moment when the goal was met, or when the time ran out.
    pub async fn wait(&self, connection: &Connection) -> anyhow::Result<Progress> {
        if !self.timeout.is_zero()
            && let Ok(finished) = tokio::time::timeout(self.timeout, self.follow_until_met(connection)).await
        {
            return finished;
        }
        // The watch may be broken or yet to begin, so the last word comes from a fresh read.
        let client = connection.client()?;
        let (facts, nodes) = (Facts::read(&client).await?, list_matching_nodes(&client, self.selector.clone()).await?);
        self.measure(&facts, nodes.iter())
    }

    async fn follow_until_met(&self, connection: &Connection) -> anyhow::Result<Progress> {
        let scope = Scope { rule: self.rule.as_deref(), labels: self.selector.clone() };
        let (mut progress, mut shown) = (Progress::default(), String::new());
        follow(connection, &scope, |facts, fleet| {
            progress = self.measure(facts, fleet.iter().map(|copy| &copy.node))?;
            let line = progress.in_one_line();
            if !progress.done && line != shown && std::io::stderr().is_terminal() {
                note(&line);
                shown = line;
            }
            Ok(!progress.done)
        })
        .await?;
        Ok(progress)
    }

    fn measure<'a>(&self, facts: &Facts, nodes: impl Iterator<Item = &'a Node>) -> anyhow::Result<Progress> {
        facts.ensure_valid_rule(self.rule.as_deref())?;
        let (context, only) = (facts.context(Forecast::Now), self.rule.as_deref());
        let only = only.and_then(|name| facts.rules.by_name(name));
        let (mut ready, mut waiting) = (Vec::new(), Vec::new());
        for node in nodes.filter(|node| only.is_none_or(|rule| rule.selects(node))) {
            match waits_of(node, only, &context) {
                waiting_for if waiting_for.is_empty() => ready.push(node.name.clone()),
                waiting_for => waiting.push(Waiting { node: node.name.clone(), waiting_for }),
            }
        }
        let selected = ready.len() + waiting.len();
        let wanted = self.min_nodes.map_or(selected.max(1), NonZeroUsize::get);
        let invalid = facts.rules_named(self.rule.as_deref()).filter(|rule| rule.valid().is_none());
        Ok(Progress {
            done: ready.len() >= wanted,
            selected,
            wanted,
            ready,
            waiting,
            invalid_rules: invalid.map(|rule| rule.name.clone()).collect(),
            lease: facts.leader.clone(),
        })
    }
}

/// All that stands between the node and being ready for work, under one rule or under all that are not in dry run.
fn waits_of(node: &Node, only: Option<&Rule>, context: &Context) -> Vec<String> {
    // What a dead node last reported may still meet every rule.
    if node.is_dead() {
        return vec!["the kubelet, which is unreachable".to_owned()];
    }
    let counts = |(rule, spec): &(&Rule, &ValidSpec)| only.map_or(!spec.dry_run, |only| only.uid == rule.uid);
    let rules = Vec::from_iter(gates(context).filter(counts));
    let failed = Vec::from_iter(rules.iter().filter(|gate| gate.0.selects(node) && !passes(**gate, node, context)));
    let unmet = failed.iter().flat_map(|(rule, _)| {
        let mut blockers = context.blockers(rule, node);
        if blockers.is_empty() {
            blockers.push("a fresh read of what it needs".to_owned());
        }
        blockers.into_iter().map(|blocker| format!("rule {}: {blocker}", rule.name))
    });
    // The taint of a rule that the node fails would only say the same again.
    let taints = our_taints(node, context)
        .filter(|taint| only.is_none() || rules.iter().any(|(_, spec)| taint.is(&spec.taint)))
        .filter(|taint| !failed.iter().any(|(_, spec)| taint.is(&spec.taint)));
    unmet.chain(taints.map(|taint| format!("the taint {taint} to go"))).collect()
}

/// A node that has no taint can still fail: it may be new, exempt or deferred, or the rule may be bypassed.
fn passes((rule, spec): (&Rule, &ValidSpec), node: &Node, context: &Context) -> bool {
    // A timeout under `Release` leaves the same marker as a pass.
    let has_passed_for_good = rule.has_marked(node, MarkerKind::Completed) && !spec.releases_on_timeout();
    (has_passed_for_good && !checks::is_in_debt(rule, node, context))
        || Evidence::of(rule, node, context).actionable() == Verdict::Met
}

impl Progress {
    fn count(&self) -> String {
        format!(
            "{} ready, of {} selected and {} wanted.",
            counted(self.ready.len(), "node"),
            self.selected,
            self.wanted
        )
    }

    /// Each thing that nodes wait for with those nodes, the commonest first.
    fn causes(&self) -> Vec<(&str, Vec<&Text>)> {
        let mut causes = BTreeMap::<_, Vec<_>>::new();
        for Waiting { node, waiting_for } in &self.waiting {
            waiting_for.iter().for_each(|cause| causes.entry(cause.as_str()).or_default().push(node));
        }
        let mut causes = Vec::from_iter(causes);
        causes.sort_by_key(|(_, nodes)| Reverse(nodes.len()));
        causes
    }

    fn in_one_line(&self) -> String {
        let commonest = self.causes().first().map(|(cause, nodes)| format!(" {} waiting for {cause}.", nodes.len()));
        printable(&(self.count() + &commonest.unwrap_or_default()))
    }
}

impl Answer for Progress {
    fn write(&self, page: &mut Page) {
        match self.done {
            true => page.say(GOOD, &self.count()),
            false => page.say(BAD, &format!("Timed out with {}", self.count())),
        }
        if !self.invalid_rules.is_empty() {
            page.item(CAUTION, "Not counted, because they are invalid: ", &some_of(&self.invalid_rules));
        }
        if self.done {
            return;
        }
        if self.selected < self.wanted {
            page.say(PLAIN, "Too few nodes are selected. Check the selector, and whatever is to add the nodes.");
        }
        for (cause, nodes) in self.causes() {
            page.gap();
            page.item(PLAIN, &format!("{:>6} ", nodes.len()), &format!("waiting for {cause}"));
            page.item(PLAIN, "       ", &some_of(&nodes));
        }
        if self.lease.is_down() {
            self.lease.write(page, true);
        }
        if let Some(Waiting { node, .. }) = self.waiting.first() {
            page.gap();
            page.item(PLAIN, "Next: ", &format!("kubectl readiness explain {node}"));
        }
    }

    fn is_all_clear(&self) -> bool {
        self.done
    }
}
