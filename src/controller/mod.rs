//! The running controller. Every replica observes; the leader also writes.
//!
//! Nodes have one writer, [`node_writer`], and so have rules, [`rule_reconciler`]. A change of rule only queues nodes.

mod daemon_sets;
mod entry;
mod fleet;
mod gauges;
mod node_writer;
mod queue;
mod refusal;
mod report;
mod rule_feed;
mod rule_metrics;
mod rule_reconciler;
mod schedule;

use std::{
    sync::{Arc, Mutex, MutexGuard},
    time::{Duration, Instant},
};

use futures::StreamExt;
use kube::Client;
use tokio::{
    sync::Notify,
    task::JoinSet,
    time::{sleep, timeout},
};

use crate::{
    cluster::{events, nodes, rule_cache::RuleCache},
    process::lock,
    telemetry::{health::Health, metrics::METRICS},
};
use fleet::Fleet;
use queue::Queue;
use report::Report;

/// How finely timers fire and budgets are shared out.
const TICK: Duration = Duration::from_millis(100);
/// For writes and events that are on their way at shutdown. It adds to the time without a leader.
const DRAIN: Duration = Duration::from_millis(500);

pub struct Settings {
    pub node_workers: u16,
    pub rule_workers: u16,
    pub status_node_limit: usize,
    /// Names this replica in events.
    pub instance: String,
}

pub struct Controller {
    settings: Settings,
    /// Has connections of its own, so that a watch never waits behind a wave of writes.
    watch_client: Client,
    pub rules: RuleCache,
    pub health: Health,
    fleet: Mutex<Fleet>,
    relist: Notify,
    report: Report,
}

/// One unbroken spell as the leader.
struct Leadership {
    controller: Arc<Controller>,
    /// Writes only while the lease is held.
    client: Client,
    has_work: Arc<Notify>,
}

impl Controller {
    pub fn new(settings: Settings, client: Client, watch_client: Client) -> Arc<Self> {
        Arc::new(Self {
            settings,
            watch_client,
            rules: RuleCache::new(client),
            health: Health::default(),
            fleet: Mutex::default(),
            relist: Notify::new(),
            report: Report::new(),
        })
    }

    /// The fleet, under the newest rules that have been read.
    fn fleet(&self) -> MutexGuard<'_, Fleet> {
        let mut fleet = lock(&self.fleet);
        if self.rules.current().is_some_and(|snapshot| fleet.use_rules(&snapshot)) {
            self.report.metrics.keep_only(&fleet.view.rules);
        }
        fleet
    }

    pub fn is_ready(&self) -> bool {
        self.rules.current().is_some() && self.fleet().listed_since.is_some()
    }

    /// Keeps the caches current.
    pub async fn observe(&self) {
        tokio::select! {
            never = self.rules.serve_reads() => never,
            () = self.rules.watch(&self.watch_client, self.health.watchdog("rule watch")) => {},
            () = self.watch_nodes() => {},
        }
    }

    async fn watch_nodes(&self) {
        let watchdog = self.health.watchdog("node watch");
        loop {
            let sink = |change| {
                watchdog.reset();
                self.fleet().apply(change);
                std::future::ready(())
            };
            tokio::select! {
                () = nodes::watch(&self.watch_client).for_each(sink) => return,
                () = self.relist.notified() => {}
            }
        }
    }

    /// Writes until it is dropped. Nobody else has written since `alone_since`. Returns only if a task has died.
    pub async fn lead(self: &Arc<Self>, client: Client, alone_since: Instant) -> String {
        METRICS.is_leader.set(1);
        let leadership = Arc::new(Leadership { controller: self.clone(), client, has_work: Arc::default() });
        while !self.is_ready() {
            sleep(Duration::from_millis(5)).await;
        }
        self.rules.reload().await;
        self.fleet().begin_leading(Queue::new(self.settings.node_workers.into(), leadership.has_work.clone()));
        let mut tasks = JoinSet::new();
        for _ in 0..self.settings.node_workers {
            tasks.spawn(node_writer::work(leadership.clone()));
        }
        tasks.spawn(rule_feed::run(leadership.clone()));
        tasks.spawn(daemon_sets::follow_required(leadership.clone()));
        let nodes_are_waiting = || self.fleet().backlog() > 0;
        let publish =
            events::publish(&self.report.outbox, leadership.client.clone(), &self.settings.instance, nodes_are_waiting);
        tokio::select! {
            ended = tasks.join_next() => format!("a core task ended: {ended:?}"),
            never = publish => never,
            never = self.keep_time(alone_since) => never,
        }
    }

    /// For after [`Self::lead`] has been dropped.
    pub fn step_down(&self) {
        METRICS.is_leader.set(0);
        self.fleet().stop_leading();
    }

    /// Starts no more node writes, and gives those on their way a moment to finish.
    pub async fn drain(&self) {
        self.fleet().queue.iter_mut().for_each(Queue::close);
        let is_busy = || self.fleet().queue.as_ref().is_some_and(|q| q.is_busy() || !self.report.outbox.is_empty());
        let idle = async {
            while is_busy() {
                sleep(Duration::from_millis(10)).await;
            }
        };
        let _ = timeout(DRAIN, idle).await;
    }

    async fn keep_time(&self, alone_since: Instant) -> ! {
        let (watchdog, mut published) = (self.health.watchdog("timers"), self.rules.subscribe());
        let (mut shared_out, mut asked_for_list) = (None, false);
        let mut ticks = tokio::time::interval(TICK);
        ticks.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
        loop {
            let is_tick = tokio::select! {
                _ = ticks.tick() => true,
                _ = published.changed() => false,
            };
            watchdog.reset();
            // Taking the fleet is what starts the sweep for a change of rule.
            let mut fleet = self.fleet();
            if !is_tick {
                continue;
            }
            fleet.fire_timers();
            // Time alone can make room too, when an unanswered write can no longer land.
            let is_current = |(revision, at): (u64, Instant)| revision == fleet.revision && at.elapsed() < 50 * TICK;
            if !fleet.view.rules.has_budgets() || shared_out.is_some_and(is_current) {
                continue;
            }
            // A watch can lag, so only a list shows for certain what the last leader spent.
            if fleet.listed_since.is_some_and(|since| since >= alone_since) {
                fleet.share_out_budgets();
                shared_out = Some((fleet.revision, Instant::now()));
            } else if !std::mem::replace(&mut asked_for_list, true) {
                self.relist.notify_one();
            }
        }
    }
}
