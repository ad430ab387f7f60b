//! The kube `Controller` for rules: what triggers it, and its error policy.
//!
//! It is fed from the rule cache and not from a watch of its own, so it never sees a rule that the fleet has not.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use futures::{Stream, StreamExt, stream};
use kube::{
    ResourceExt,
    core::ObjectMeta,
    runtime::{
        Controller,
        controller::{self, Action, Config},
        reflector::{self, ObjectRef, store::Writer},
        watcher::Event,
    },
};

use super::{
    Operator,
    rule_reconciler::{Failure, Reconciler, RuleState},
};
use crate::{
    cluster::{
        RequestError,
        events::Reason,
        rule_cache::Snapshot,
        rules::{self, RuleMetadata},
    },
    pacing::{LONGEST_RETRY, backoff},
    policy::{rule::Rule, text::Text},
    process::lock,
    telemetry::metrics::{METRICS, Reconciled},
};

/// Every rule is reconciled this often, which keeps `rule_last_reconciliation_timestamp_seconds` current.
const RESYNC: Duration = Duration::from_secs(60);
const CONFLICT_RETRY: Duration = Duration::from_millis(100);
/// More conflicts than this in a row are a failure.
const CONFLICT_LIMIT: u32 = 10;

struct Context {
    operator: Arc<Operator>,
    /// By UID. A rule's state is taken out while the rule is reconciled.
    states: Mutex<HashMap<Text, RuleState>>,
    /// When each rule that waits was triggered, by name. kube has no metrics for its queue.
    triggered_at: Mutex<HashMap<String, Instant>>,
}

/// Reconciles each rule when it changes, and when the fleet names it in `news`.
pub async fn run(operator: Arc<Operator>, news: impl Stream<Item = Text> + Send + 'static) {
    let config = Config::default().concurrency(operator.settings.rule_workers);
    let watchdog = operator.health.watchdog("rule controller");
    let context = Arc::new(Context { operator, states: Mutex::default(), triggered_at: Mutex::default() });
    let (reader, writer) = reflector::store();
    let news = news.map({
        let context = context.clone();
        move |name| {
            context.note_triggered(&name);
            ObjectRef::new(&name)
        }
    });
    let resync = stream::repeat(()).then(|()| tokio::time::sleep(RESYNC)).inspect(move |()| watchdog.reset());

    Controller::for_stream(changed_rules(context.clone(), writer).map(Ok), reader)
        .reconcile_on(news)
        .reconcile_all_on(resync)
        .with_config(config)
        .run(reconcile, error_policy, context.clone())
        .for_each(async |result| match result {
            // The error policy has dealt with a reconcile that failed.
            Ok(_) | Err(controller::Error::ReconcilerFailed(..)) => {}
            Err(controller::Error::ObjectNotFound(deleted)) => context.note_started(&deleted.name),
            Err(error) => tracing::error!("the rule controller has failed: {error}"),
        })
        .await;
}

async fn reconcile(object: Arc<RuleMetadata>, context: Arc<Context>) -> Result<Action, Failure> {
    context.note_started(&object.name_any());
    let (uid, operator, _timer) =
        (rules::uid(&object.metadata), &context.operator, METRICS.rules.duration.start_timer());
    let snapshot = operator.rules.current();
    let found = snapshot.as_ref().and_then(|snapshot| snapshot.rules.by_uid(&uid).zip(snapshot.versions.get(&uid)));
    let Some((rule, &version)) = found else { return Ok(Action::await_change()) };

    let mut state = lock(&context.states).remove(&uid).unwrap_or_default();
    // kube lets any trigger cut a back-off short, and in a wave there are five triggers a second.
    let result = match state.retry_at.filter(|at| *at > Instant::now()) {
        Some(retry_at) => Ok((Reconciled::RequeueAfter, Some(retry_at))),
        None => {
            let result = Reconciler { operator, rule, state: &mut state }.reconcile(version).await;
            result.inspect(|_| state.failures = 0).map(|again_at| (Reconciled::Success, again_at))
        }
    };
    lock(&context.states).insert(uid, state);
    let (result, again_at) = result?;
    METRICS.rules.count(result);
    Ok(again_at.map_or_else(Action::await_change, |at| Action::requeue(at.saturating_duration_since(Instant::now()))))
}

/// Tries again soon after a conflict. Any other failure gets a Warning on the rule, and a back-off.
fn error_policy(object: Arc<RuleMetadata>, failure: &Failure, context: Arc<Context>) -> Action {
    let (uid, recorder, snapshot) =
        (rules::uid(&object.metadata), &context.operator.recorder, context.operator.rules.current());
    let Some(rule) = snapshot.as_ref().and_then(|snapshot| snapshot.rules.by_uid(&uid)) else {
        tracing::debug!(rule = object.metadata.name, "the rule was deleted while it was reconciled: {failure}");
        return Action::await_change();
    };
    let (reason, part, was_write) = match failure {
        Failure::WriteFinalizer(_) => (Reason::FINALIZER_ERROR, "finalizer", true),
        Failure::WriteStatus(_) => (Reason::STATUS_UPDATE_ERROR, "status", true),
        // The status cannot be brought up to date without the read.
        Failure::Read(_) => (Reason::STATUS_UPDATE_ERROR, "status", false),
    };
    let cause = failure.cause();
    if was_write && cause.stops_any_write() {
        context.operator.note_write(false);
    }
    let mut states = lock(&context.states);
    let state = states.entry(uid).or_default();
    state.count_failure();
    if cause.is_conflict_or_gone() && state.failures <= CONFLICT_LIMIT {
        recorder.metrics.of(rule).conflicts.with_label_values(&[format!("update_{part}")]).inc();
        METRICS.rules.count(Reconciled::Requeue);
        return Action::requeue(CONFLICT_RETRY);
    }
    recorder.warn_about(rule, reason, &format!("Cannot update the {part}: {}", cause.with_advice()));
    METRICS.rules.count(Reconciled::Error);
    let asked_for = cause.retry_after().unwrap_or_default();
    let delay = backoff(state.failures, LONGEST_RETRY, fastrand::u64(..)).max(asked_for);
    state.retry_at = Some(Instant::now() + delay);
    Action::requeue(delay)
}

/// Yields each rule whose version has changed, and keeps the `Controller`'s store filled.
fn changed_rules(context: Arc<Context>, mut store: Writer<RuleMetadata>) -> impl Stream<Item = RuleMetadata> {
    let snapshots = stream::unfold((context.operator.clone(), None::<Arc<Snapshot>>), async |(operator, before)| {
        let snapshot =
            operator.rules.published(|next| before.as_ref().is_none_or(|before| !Arc::ptr_eq(before, next))).await;
        Some(((before, snapshot.clone()), (operator, Some(snapshot))))
    });
    snapshots.flat_map(move |(before, snapshot)| {
        if before.as_ref().is_none_or(|before| !Arc::ptr_eq(&before.rules, &snapshot.rules)) {
            let listed = snapshot.rules.iter().map(|rule| Event::InitApply(object(rule)));
            let events = [Event::Init].into_iter().chain(listed).chain([Event::InitDone]);
            events.for_each(|event| store.apply_watcher_event(&event));
        }
        let old_version = |uid: &Text| before.as_ref().and_then(|before| before.versions.get(uid));
        // After a restore of etcd, what was remembered of a rule is no longer what is stored.
        let is_restored = |uid: &Text, version| before.as_ref().is_some_and(|before| before.is_ahead_of(uid, version));
        lock(&context.states).retain(|uid, _| snapshot.versions.get(uid).is_some_and(|new| !is_restored(uid, *new)));
        let changed = snapshot.rules.iter().filter(|rule| old_version(&rule.uid) != snapshot.versions.get(&rule.uid));
        stream::iter(changed.inspect(|rule| context.note_triggered(&rule.name)).map(object).collect::<Vec<_>>())
    })
}

fn object(rule: &Rule) -> RuleMetadata {
    let (name, uid) = (Some(rule.name.to_string()), Some(rule.uid.to_string()));
    RuleMetadata { metadata: ObjectMeta { name, uid, ..ObjectMeta::default() } }
}

impl Context {
    fn note_triggered(&self, name: &str) {
        lock(&self.triggered_at).entry(name.to_owned()).or_insert_with(|| {
            METRICS.rules.adds.inc();
            METRICS.rules.depth.inc();
            Instant::now()
        });
    }

    fn note_started(&self, name: &str) {
        if let Some(triggered_at) = lock(&self.triggered_at).remove(name) {
            METRICS.rules.depth.dec();
            METRICS.rules.queue_duration.observe(triggered_at.elapsed().as_secs_f64());
        }
    }
}
