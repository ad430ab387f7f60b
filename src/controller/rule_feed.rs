//! The kube `Controller` for rules, fed from the rule cache so that rules are watched only once.

use std::{
    collections::HashMap,
    convert::Infallible,
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use futures::{StreamExt, stream};
use kube::{
    core::{ObjectMeta, PartialObjectMeta, PartialObjectMetaExt},
    runtime::{
        Controller,
        controller::{Action, Config},
        reflector::{self, store::Writer},
        watcher::Event,
    },
};

use super::{Leadership, rule_reconciler::LastWritten};
use crate::{
    api::NodeReadinessRule,
    cluster::rule_cache::Snapshot,
    policy::{rule::Rule, text::Text},
    process::lock,
    telemetry::metrics::METRICS,
};

type RuleRef = PartialObjectMeta<NodeReadinessRule>;

const POLL: Duration = Duration::from_millis(50);
/// Counting the fleet for each rule is the controller's dearest computation, so changes of nodes are gathered up.
const GATHER: Duration = Duration::from_millis(400);

struct Context {
    leadership: Arc<Leadership>,
    /// By UID. A rule's memo is taken out while it is reconciled.
    memos: Mutex<HashMap<Text, LastWritten>>,
    queued_at: Mutex<HashMap<Text, Instant>>,
}

struct Feed {
    context: Arc<Context>,
    store: Writer<RuleRef>,
    snapshot: Option<Arc<Snapshot>>,
    revision: Option<u64>,
    all_fed_at: Instant,
}

pub async fn run(leadership: Arc<Leadership>) {
    let config = Config::default().concurrency(leadership.controller.settings.rule_workers);
    let watchdog = leadership.controller.health.watchdog("rule controller");
    let context = Arc::new(Context { leadership, memos: Mutex::default(), queued_at: Mutex::default() });
    let (reader, store) = reflector::store();
    let feed = Feed { context: context.clone(), store, snapshot: None, revision: None, all_fed_at: Instant::now() };
    let due = stream::unfold((feed, watchdog), |(mut feed, watchdog)| async {
        tokio::time::sleep(POLL).await;
        watchdog.reset();
        Some((stream::iter(feed.due()), (feed, watchdog)))
    });
    let controller = Controller::for_stream(due.flatten().map(Ok), reader).with_config(config);
    controller.run(reconcile, |_, _, _| Action::await_change(), context).for_each(|_| async {}).await;
    METRICS.rules.depth.set(0);
}

async fn reconcile(rule: Arc<RuleRef>, context: Arc<Context>) -> Result<Action, Infallible> {
    let (uid, began) = (Text::from(rule.metadata.uid.as_deref().unwrap_or_default()), Instant::now());
    context.update_queue(|queued_at| {
        let waited = queued_at.remove(&uid).map(|since| began - since);
        METRICS.rules.queue_duration.observe(waited.unwrap_or_default().as_secs_f64());
    });
    let mut last = lock(&context.memos).remove(&uid).unwrap_or_default();
    let (result, again_in) = context.leadership.reconcile_rule(&uid, &mut last).await;
    lock(&context.memos).insert(uid, last);
    METRICS.rules.finished(result, began.elapsed());
    Ok(Action::requeue(again_in))
}

impl Context {
    fn update_queue(&self, update: impl FnOnce(&mut HashMap<Text, Instant>)) {
        let mut queued_at = lock(&self.queued_at);
        update(&mut queued_at);
        METRICS.rules.depth.set(queued_at.len().try_into().unwrap_or(i64::MAX));
    }
}

impl Feed {
    /// The rules that have changed, or all of them when nodes have.
    fn due(&mut self) -> Vec<RuleRef> {
        let controller = &self.context.leadership.controller;
        let Some(snapshot) = controller.rules.current() else { return Vec::new() };
        let before = self.snapshot.replace(snapshot.clone());
        if before.as_ref().is_none_or(|before| !Arc::ptr_eq(&before.rules, &snapshot.rules)) {
            self.store.apply_watcher_event(&Event::Init);
            snapshot.rules.iter().for_each(|rule| self.store.apply_watcher_event(&Event::InitApply(reference(rule))));
            self.store.apply_watcher_event(&Event::InitDone);
        }
        lock(&self.context.memos).retain(|uid, _| snapshot.versions.contains_key(uid));

        let revision = Some(controller.fleet().revision);
        let all = revision != self.revision && (self.all_fed_at.elapsed() >= GATHER || self.revision.is_none());
        if all {
            (self.revision, self.all_fed_at) = (revision, Instant::now());
        }
        let moved =
            |rule: &Rule| before.as_ref().and_then(|b| b.versions.get(&rule.uid)) != snapshot.versions.get(&rule.uid);
        let due: Vec<_> = snapshot.rules.iter().filter(|rule| all || moved(rule)).collect();
        METRICS.rules.adds.inc_by(due.len() as u64);
        self.context.update_queue(|queued_at| {
            queued_at.retain(|uid, _| snapshot.versions.contains_key(uid));
            for rule in &due {
                queued_at.entry(rule.uid.clone()).or_insert_with(Instant::now);
            }
        });
        due.into_iter().map(reference).collect()
    }
}

fn reference(rule: &Rule) -> RuleRef {
    let (name, uid) = (Some(rule.name.to_string()), Some(rule.uid.to_string()));
    ObjectMeta { name, uid, ..ObjectMeta::default() }.into_response_partial()
}
