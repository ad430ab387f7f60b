//! Following the rules, their sources and the nodes, for the commands that keep running.

use std::{collections::BTreeMap, pin::pin, time::Duration};

use anyhow::bail;
use futures::StreamExt;
use kube::runtime::watcher::Event;
use tokio::time::{MissedTickBehavior, interval, sleep};

use super::{connection::Connection, facts::Facts, leader::Leader};
use crate::{
    cluster::{
        RequestError,
        nodes::{self, SlimNode},
        rules,
        sources::Supervisor,
        watch::Watched,
    },
    policy::{node::Node, preview::NodeCopy, text::Text},
    process::note,
};

/// Changes are gathered for this long, so that a wave does not flood the terminal.
const PACE: Duration = Duration::from_secs(1);
/// Time alone can change the answer, and so can the Lease, which is not watched.
const QUIET_PACE: Duration = Duration::from_secs(5);

/// What to follow.
pub struct Scope<'a> {
    /// A rule that must exist throughout.
    pub rule: Option<&'a str>,
    /// A label selector for the nodes.
    pub labels: Option<String>,
}

/// Calls `look` whenever something may have changed, until it returns false.
pub async fn follow(
    connection: &Connection,
    scope: &Scope<'_>,
    mut look: impl FnMut(&Facts, &[NodeCopy]) -> anyhow::Result<bool>,
) -> anyhow::Result<()> {
    while follow_until_logged_out(connection, scope, &mut look).await? {
        sleep(PACE).await;
    }
    Ok(())
}

/// Returns true once the credentials have expired, and false once `look` has had enough.
async fn follow_until_logged_out(
    connection: &Connection,
    scope: &Scope<'_>,
    mut look: impl FnMut(&Facts, &[NodeCopy]) -> anyhow::Result<bool>,
) -> anyhow::Result<bool> {
    let (client, watch_client) = connection.clients()?;
    let (mut facts, mut fleet) = (Facts::read(&client).await?, WatchedNodes::default());
    let mut node_events = match &scope.labels {
        Some(selector) => nodes::watch_matching(&watch_client, selector).boxed(),
        None => nodes::watch_all(&watch_client).boxed(),
    };
    let mut rule_events = pin!(rules::watch_metadata(&watch_client));
    let mut sources = Supervisor::new(client.clone(), watch_client.clone());
    let (mut tick, mut quiet_tick) = (interval(PACE), interval(QUIET_PACE));
    tick.set_missed_tick_behavior(MissedTickBehavior::Delay);
    quiet_tick.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let (mut has_news, mut rules_changed) = (true, false);
    loop {
        facts.ensure_rule(scope.rule)?;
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
                    facts.ensure_rule(scope.rule)?;
                    (rules_changed, has_news) = (false, true);
                }
                let is_loaded = facts.rules.sources().iter().all(|source| facts.sources.get(source).is_some());
                if is_loaded && std::mem::take(&mut has_news) {
                    let copies = facts.take_in_fleet(fleet.nodes.values().cloned().collect());
                    if !look(&facts, &copies)? {
                        return Ok(false);
                    }
                }
            }
        }
        match failure.map(|cause| (cause.code(), cause.with_advice())) {
            // These credentials have worked, so new ones may. If they do not, the first read says so.
            Some((Some(401), _)) => return Ok(true),
            Some((Some(400 | 403), cause)) => bail!("cannot watch: {cause}"),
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
