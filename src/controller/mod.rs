//! The async shell round the fleet. Every replica observes, and the leader also writes.
//!
//! Each object has one writer. Nodes are written by the [`driver`], which owns the [`Fleet`] and carries out its
//! effects. Rules are written by a kube `Controller`, in [`rule_controller`]. Another makes and deletes
//! pods, in [`checks`], and a third keeps an object for each node, in [`evaluations`].

mod checks;
mod driver;
mod evaluations;
mod gauges;
mod recorder;
mod rule_controller;
mod rule_metrics;
mod rule_reconciler;
mod taint_keys;
mod timeout_actions;

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

pub use driver::Driver;
use driver::{Activity, Message};
use futures::{FutureExt, StreamExt, stream::FuturesUnordered};
use kube::Client;
use recorder::Recorder;
use tokio::{
    sync::{Notify, broadcast, mpsc, oneshot, watch},
    time::timeout,
};

use crate::{
    cluster::{events, rule_cache::RuleCache},
    fleet::{Fleet, Input},
    policy::{requirements::Topic, text::Text},
    telemetry::{health::Health, metrics::METRICS},
};

/// How long writes and events that are on their way get at shutdown. It adds to the time without a leader.
const DRAIN: Duration = Duration::from_millis(500);

pub struct Settings {
    pub node_workers: u16,
    pub rule_workers: u16,
    pub status_node_limit: usize,
    pub extra_taint_keys: Vec<Text>,
    /// The name of this replica in events.
    pub instance: String,
    /// Where the ConfigMap of the taints' keys is kept.
    pub own_namespace: String,
    /// With a client for them, a NodeReadinessEvaluation is kept for each node.
    pub evaluations_client: Option<Client>,
}

/// The handle that the servers, the election and the rule `Controller` share.
pub struct Operator {
    settings: Settings,
    /// With leader election, this client writes only while the Lease is held.
    client: Client,
    watch_client: Client,
    pub rules: RuleCache,
    pub health: Health,
    recorder: Arc<Recorder>,
    /// The names of the rules of whose nodes the fleet has news.
    news: broadcast::Sender<Text>,
    /// This is told when any node may stand differently with some rule.
    news_of_all_nodes: Notify,
    inbox: mpsc::UnboundedSender<Message>,
    activity: watch::Sender<Activity>,
}

impl Operator {
    /// Nothing happens until the driver is run. `watch_client` has connections of its own, so that a watch never
    /// waits behind a wave of writes.
    pub fn new(settings: Settings, client: Client, watch_client: Client) -> (Arc<Self>, Driver) {
        let (inbox, messages) = mpsc::unbounded_channel();
        let operator = Arc::new(Self {
            rules: RuleCache::new(settings.extra_taint_keys.clone()),
            settings,
            client,
            health: Health::default(),
            watch_client: watch_client.clone(),
            recorder: Recorder::new().into(),
            news: broadcast::Sender::new(256),
            news_of_all_nodes: Notify::new(),
            inbox,
            activity: watch::Sender::default(),
        });
        (operator.clone(), Driver::new(operator, messages, watch_client))
    }

    pub fn is_ready(&self) -> bool {
        self.activity.borrow().is_ready
    }

    /// Writes until it is dropped, after which the caller must [`Self::step_down`]. No other replica has written since
    /// `alone_since`. It returns only if a `Controller` has ended, which none ever should.
    pub async fn lead(self: &Arc<Self>, alone_since: Instant) {
        METRICS.is_leader.set(1);
        let (news, rules_with_news) = futures::channel::mpsc::unbounded();
        self.send(Message::Lead { alone_since, news });
        self.until(|activity| activity.leads).await;
        let lull = async || self.until(|activity| !activity.has_nodes_in_line).await;
        let (outbox, instance) = (&self.recorder.outbox, &self.settings.instance);
        // `select!` would poll all of these for each write of a node. This polls only the one that has been woken.
        let mut parts = FuturesUnordered::from_iter([
            rule_controller::run(self.clone(), rules_with_news).boxed_local(),
            checks::run(self.clone()).boxed_local(),
            async { taint_keys::run(self).await }.boxed_local(),
            async { events::publish(outbox, self.client.clone(), instance, lull).await }.boxed_local(),
        ]);
        if let Some(client) = self.settings.evaluations_client.clone() {
            parts.push(async { evaluations::run(self.clone(), client).await }.boxed_local());
        }
        parts.next().await;
    }

    pub async fn step_down(&self) {
        METRICS.is_leader.set(0);
        METRICS.rules.depth.set(0);
        self.tell(Input::Deposed);
        self.until(|activity| !activity.leads).await;
    }

    /// Starts no more node writes, and gives those on their way, and their events, a moment to finish.
    pub async fn drain(&self) {
        self.tell(Input::Stopping);
        let drained = async {
            self.until(|activity| activity.has_stopped).await;
            if self.activity.borrow().leads {
                self.recorder.outbox.until_idle().await;
            }
        };
        if timeout(DRAIN, drained).await.is_err() {
            tracing::info!("stopping without waiting for the last writes and events");
        }
    }

    /// Tells the fleet of a write to something other than a Node, as a sign of whether the API server takes writes.
    pub fn note_write(&self, has_landed: bool) {
        self.tell(if has_landed { Input::WriteLanded } else { Input::WriteFailed });
    }

    /// Tells the fleet what has been found out about a rule. `problem` is a sentence without its full stop.
    fn note_inquiry(&self, rule_uid: &Text, topic: Topic, problem: Option<String>) {
        let trouble = problem.map(|problem| topic.trouble(format!("{}.", problem.trim_end_matches('.'))));
        self.tell(Input::Inquired { rule_uid: rule_uid.clone(), topic, trouble });
    }

    fn tell(&self, input: Input) {
        self.send(Message::Input(input.into()));
    }

    /// Asks the driver a question about the fleet.
    async fn ask<T: Send + 'static>(&self, question: impl FnOnce(&Fleet) -> T + Send + 'static) -> T {
        let (reply, answer) = oneshot::channel();
        // The reply has nowhere to go if the asker has given up, as a scrape that timed out does.
        self.send(Message::Ask(Box::new(|fleet| drop(reply.send(question(fleet))))));
        match answer.await {
            Ok(answer) => answer,
            // The driver ends only when the process does.
            Err(_) => std::future::pending().await,
        }
    }

    fn send(&self, message: Message) {
        if self.inbox.send(message).is_err() {
            tracing::debug!("a message came after the driver had stopped");
        }
    }

    async fn until(&self, is_wanted: impl FnMut(&Activity) -> bool) {
        // This fails only when the sender is gone, and the sender is a field of `self`.
        drop(self.activity.subscribe().wait_for(is_wanted).await);
    }
}
