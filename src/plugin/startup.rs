//! `startup`: how long joining nodes waited for each requirement.

use std::{collections::BTreeMap, time::Duration};

use kube::Client;
use serde::Serialize;

use super::{
    Answer,
    facts::Facts,
    layout::{CAUTION, PLAIN, Page, STRONG, age, some_of},
};
use crate::policy::{
    plan::{Context, Forecast},
    preview::NodeCopy,
    rule::{Rule, ValidSpec},
    text::{Text, counted},
    time::brief,
    waits::{self, Untimed},
};

const BAR_WIDTH: u64 = 30;
const SOURCE: &str = "The figures are taken from the nodes that exist now: from each Node's creationTimestamp, or the \
                      reboot at which it rejoined, to the lastTransitionTime of the condition or of the pod's \
                      readiness. Those are in whole seconds, and by the node's clock.";

#[derive(Serialize)]
pub struct Startup {
    source: &'static str,
    rules: Vec<RuleStartup>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct RuleStartup {
    name: Text,
    matched: usize,
    timed: usize,
    any_of: bool,
    /// The wait until the rule as a whole was met.
    total: Option<Spread>,
    requirements: Vec<RequirementWait>,
    untimed: Vec<UntimedNodes>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct RequirementWait {
    name: Text,
    /// This is `None` if no node has a date for the requirement.
    wait: Option<Spread>,
    /// On how many nodes it ended the wait. Each of those that share the last second counts.
    came_last: usize,
}

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "camelCase")]
struct Spread {
    median_seconds: u64,
    p90_seconds: u64,
    slowest_seconds: u64,
}

#[derive(Serialize)]
struct UntimedNodes {
    reason: &'static str,
    message: String,
    nodes: Vec<Text>,
}

pub async fn ask(client: &Client, name: Option<&str>, within: Duration) -> anyhow::Result<Startup> {
    let (facts, fleet) = Facts::read_with_fleet(client, name).await?;
    let valid = facts.rules_named(name).filter_map(|rule| Some((rule, rule.valid()?)));
    let rules = valid.map(|rule| RuleStartup::new(rule, &fleet, within, &facts.context(Forecast::Now)));
    Ok(Startup { source: SOURCE, rules: rules.collect() })
}

impl RuleStartup {
    fn new((rule, spec): (&Rule, &ValidSpec), fleet: &[NodeCopy], within: Duration, context: &Context) -> Self {
        let (mut timed, mut untimed) = (Vec::new(), BTreeMap::<_, Vec<_>>::new());
        for NodeCopy { node, .. } in fleet.iter().filter(|copy| rule.selects(&copy.node)) {
            match waits::when_joining((rule, spec), node, within, context) {
                Ok(each) => timed.push((waits::decisive(spec, each.iter().flatten().copied()), each)),
                Err(why) => untimed.entry(why).or_default().push(node.name.clone()),
            }
        }
        let requirements = spec.names().enumerate().map(|(position, name)| {
            let waits = || timed.iter().filter_map(|(total, each)| total.zip(*each.get(position)?));
            RequirementWait {
                name: name.clone(),
                wait: Spread::of(waits().map(|(_, own)| own)),
                came_last: waits().filter(|(total, own)| own == total).count(),
            }
        });
        Self {
            name: rule.name.clone(),
            matched: timed.len() + untimed.values().map(Vec::len).sum::<usize>(),
            timed: timed.len(),
            any_of: spec.any_of,
            total: Spread::of(timed.iter().filter_map(|(total, _)| *total)),
            requirements: requirements.collect(),
            untimed: untimed.into_iter().map(|(why, nodes)| UntimedNodes::new(why, nodes, within)).collect(),
        }
    }

    fn write(&self, page: &mut Page) {
        page.gap();
        page.say(STRONG, &format!("Rule {}: timed {} of {}", self.name, self.timed, counted(self.matched, "node")));
        if let Some(total) = self.total {
            let dated = || self.requirements.iter().filter_map(|one| Some((one, one.wait?)));
            let longest = dated().map(|(_, wait)| wait.slowest_seconds).max().unwrap_or_default();
            let rows = dated().map(|(one, wait)| wait.row(&one.name, one.came_last.to_string(), longest));
            let whole = (dated().count() > 1).then(|| total.row("(the rule)", String::new(), longest));
            let last = if self.any_of { "CAME FIRST" } else { "CAME LAST" };
            page.table(["REQUIREMENT", "MEDIAN", "P90", "SLOWEST", last, ""], rows.chain(whole));
        }
        let undated = self.requirements.iter().filter(|one| one.wait.is_none() && self.timed > 0);
        let undated: Vec<_> = undated.map(|one| &*one.name).collect();
        if !undated.is_empty() {
            let advice = "The metric node_readiness_last_requirement_total counts those too.";
            page.item(CAUTION, "  No date:   ", &format!("{}, which may have come last. {advice}", undated.join(", ")));
        }
        for UntimedNodes { message, nodes, .. } in &self.untimed {
            let text = format!("{} {message}: {}", counted(nodes.len(), "node"), some_of(nodes));
            page.item(CAUTION, "  Not timed: ", &text);
        }
    }
}

impl UntimedNodes {
    fn new(why: Untimed, nodes: Vec<Text>, within: Duration) -> Self {
        let (reason, message) = match why {
            Untimed::OlderThanRule => ("OlderThanRule", "in service before the rule was made"),
            Untimed::NotMet => ("NotMet", "still waiting, or failing again"),
            Untimed::NoDate => ("NoDate", "with no date to go by"),
            Untimed::DatedBeforeJoining => ("DatedBeforeJoining", "dated before joining, as by a wrong clock"),
            Untimed::ChangedSince => {
                ("ChangedSince", &*format!("changed in service, or over {} after joining", brief(within)))
            }
        };
        Self { reason, message: message.to_owned(), nodes }
    }
}

impl Spread {
    /// Each figure is the wait of a real node: the first that at least that share of the nodes do not exceed.
    fn of(waits: impl Iterator<Item = Duration>) -> Option<Self> {
        let mut seconds: Vec<_> = waits.map(|wait| wait.as_secs()).collect();
        seconds.sort_unstable();
        let at = |percent: usize| seconds.get((seconds.len() * percent).div_ceil(100).checked_sub(1)?).copied();
        Some(Self { median_seconds: at(50)?, p90_seconds: at(90)?, slowest_seconds: at(100)? })
    }

    /// A wait of `longest` seconds fills the bar.
    fn row(self, name: &str, came_last: String, longest: u64) -> [String; 6] {
        let figures = [self.median_seconds, self.p90_seconds, self.slowest_seconds];
        let mut bar = Vec::new();
        for (seconds, shade) in figures.into_iter().zip(['█', '▒', '░']) {
            bar.resize(seconds.saturating_mul(BAR_WIDTH).div_ceil(longest.max(1)) as usize, shade);
        }
        let [median, p90, slowest] = figures.map(age);
        [name.to_owned(), median, p90, slowest, came_last, String::from_iter(bar)]
    }
}

impl Answer for Startup {
    fn write(&self, page: &mut Page) {
        if self.rules.is_empty() {
            return page.say(PLAIN, "There is no valid rule to time.");
        }
        page.say(PLAIN, "How long joining nodes waited: █ to the median, ▒ to p90, ░ to the slowest.");
        self.rules.iter().for_each(|rule| rule.write(page));
        page.gap();
        page.say(PLAIN, self.source);
    }

    fn is_all_clear(&self) -> bool {
        true
    }
}
