//! `status --watch`: the same answer, again each time that it changes.

use std::{collections::BTreeMap, pin::pin, time::Duration};

use anyhow::bail;
use futures::StreamExt;
use kube::runtime::watcher::Event;
use serde_json::Value;
use tokio::time::{MissedTickBehavior, interval, sleep};

use super::{Overview, Question};
use crate::{
    cluster::{
        RequestError,
        nodes::{self, SlimNode},
        rules,
        sources::Supervisor,
        watch::Watched,
    },
    plugin::{connection::Connection, facts::Facts, leader::Leader},
    policy::{node::Node, text::Text},
    process::note,
};

/// Changes are gathered for this long, so that a wave does not flood the terminal.
const PACE: Duration = Duration::from_secs(1);
/// Time alone can change the answer, and so can the Lease, which is not watched.
const QUIET_PACE: Duration = Duration::from_secs(5);

/// Calls `show` with each new answer, until it returns false.
pub async fn follow(
    connection: &Connection,
    question: &Question,
    mut show: impl FnMut(&Overview) -> anyhow::Result<bool>,
) -> anyhow::Result<()> {
    let mut last = None;
    let mut show_if_new = |overview: Overview| {
        let substance = Some((without_ages(serde_json::to_value(&overview)?), overview.names.clone()));
        Ok(std::mem::replace(&mut last, substance.clone()) == substance || show(&overview)?)
    };
    while follow_until_logged_out(connection, question, &mut show_if_new).await? {
        sleep(PACE).await;
    }
    Ok(())
}

/// Returns true once the credentials have expired, and false once nobody reads the answers.
async fn follow_until_logged_out(
    connection: &Connection,
    question: &Question,
    mut show: impl FnMut(Overview) -> anyhow::Result<bool>,
) -> anyhow::Result<bool> {
    let (client, watch_client) = connection.clients()?;
    let (mut facts, mut fleet) = (Facts::read(&client).await?, WatchedNodes::default());
    let (mut node_events, mut rule_events) =
        (pin!(nodes::watch(&watch_client)), pin!(rules::watch_metadata(&watch_client)));
    let mut sources = Supervisor::new(client.clone(), watch_client.clone());
    let (mut tick, mut quiet_tick) = (interval(PACE), interval(QUIET_PACE));
    tick.set_missed_tick_behavior(MissedTickBehavior::Delay);
    quiet_tick.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let (mut has_news, mut rules_changed) = (true, false);
    loop {
        facts.ensure_rule(question.rule.as_deref())?;
        sources.follow_only(facts.rules.sources());
        let mut failure = None;
        tokio::select! {
            Some(watched) = node_events.next() => (failure, has_news) = (fleet.take_in(watched), true),
            Some(watched) = rule_events.next() => match watched {
                Watched::Interrupted(cause) => failure = Some(cause),
                Watched::Event(_) | Watched::Opened => rules_changed = true,
            },
            Some(update) = sources.next() => (_, has_news) = (facts.sources.apply(update), true),
            _ = quiet_tick.tick() => (facts.leader, has_news) = (Leader::read(&client).await, true),
            _ = tick.tick(), if fleet.is_current => {
                // A read that fails is tried again at the next tick. The watches say why.
                if rules_changed && let Ok(rules) = rules::list(&client, |stored| stored.compile_with_status()).await {
                    facts.set_rules(rules);
                    facts.ensure_rule(question.rule.as_deref())?;
                    (rules_changed, has_news) = (false, true);
                }
                let is_loaded = facts.rules.sources().iter().all(|source| facts.sources.get(source).is_some());
                if is_loaded && std::mem::take(&mut has_news) {
                    let copies = facts.take_in_fleet(fleet.nodes.values().cloned().collect());
                    if !show(question.answer(&facts, &copies))? {
                        return Ok(false);
                    }
                }
            }
        }
        match failure.map(|cause| (cause.code(), cause.with_advice())) {
            // These credentials have worked, so new ones may. If they do not, the first read says so.
            Some((Some(401), _)) => return Ok(true),
            Some((Some(403), cause)) => bail!("cannot watch: {cause}"),
            None | Some((Some(410), _)) => {}
            Some((_, cause)) => note(&format!("The watch has broken, and is being tried again: {cause}")),
        }
    }
}

#[derive(Default)]
struct WatchedNodes {
    nodes: BTreeMap<Text, Node>,
    /// Whether the nodes are whole and watched. No answer is given from others.
    is_current: bool,
}

impl WatchedNodes {
    /// Returns the cause if the watch has broken.
    fn take_in(&mut self, watched: Watched<SlimNode>) -> Option<kube::Error> {
        match watched {
            Watched::Event(Event::Init) => *self = Self::default(),
            Watched::Event(Event::InitApply(slim) | Event::Apply(slim)) => {
                self.nodes.insert(slim.node.name.clone(), slim.node);
            }
            Watched::Event(Event::Delete(slim)) => drop(self.nodes.remove(&slim.node.name)),
            Watched::Event(Event::InitDone) => {}
            Watched::Opened => self.is_current = true,
            Watched::Interrupted(cause) => {
                self.is_current = false;
                return Some(cause);
            }
        }
        None
    }
}

/// Ages grow all the time, which is no news.
fn without_ages(answer: Value) -> Value {
    match answer {
        Value::Array(items) => items.into_iter().map(without_ages).collect(),
        Value::Object(fields) => {
            let kept = fields.into_iter().filter(|(name, _)| !name.ends_with("Seconds"));
            kept.map(|(name, field)| (name, without_ages(field))).collect()
        }
        other => other,
    }
}
