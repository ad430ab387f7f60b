//! Sending events, with repeats as a series.

use std::{
    collections::HashMap,
    hash::{BuildHasher, RandomState},
    time::{Duration, Instant},
};

use k8s_openapi::{
    api::{core::v1::ObjectReference, events::v1::Event},
    apimachinery::pkg::apis::meta::v1::MicroTime,
    jiff::Timestamp,
};
use kube::{
    Api, Client,
    api::{ObjectMeta, Patch, PatchParams, PostParams},
};
use serde_json::json;
use tokio::time::sleep;

use super::{Outbox, Posted};
use crate::{
    CONTROLLER_NAME,
    api::{API_VERSION, KIND},
    cluster::{RequestError, error::optional},
    pacing::{ProblemLog, RateLimit, Retry},
    policy::text::shorten,
    telemetry::metrics::METRICS,
};

/// Nodes and rules have no namespace, and the API server takes events about such objects only here.
const NAMESPACE: &str = "default";
/// These two allow 100 events a second, after a burst of 500.
const INTERVAL: Duration = Duration::from_millis(10);
const BURST: u32 = 500;
/// An event waits for node writes to pause, but no longer than this, so that a steady stream of them starves nothing.
const LONGEST_YIELD: Duration = Duration::from_secs(1);
const SERIES_CAPACITY: usize = 7000;
const SERIES_LIFE: Duration = Duration::from_secs(30 * 60);

struct Series {
    id: u64,
    count: u32,
    last: Instant,
}

struct Publisher {
    events: Api<Event>,
    instance: String,
    hasher: RandomState,
    series: HashMap<u64, Series>,
}

/// Sends what is posted to the outbox, for ever. `lull` completes when no node is in line to be written.
pub async fn publish(outbox: &Outbox, client: Client, instance: &str, lull: impl AsyncFn()) -> ! {
    let (events, instance) = (Api::namespaced(client, NAMESPACE), shorten(instance, 128));
    let mut publisher = Publisher { events, instance, hasher: RandomState::new(), series: HashMap::new() };
    let (mut rate, mut retry, mut log) = (RateLimit::new(INTERVAL, BURST), Retry::default(), ProblemLog::default());
    loop {
        tokio::select! {
            () = lull() => {}
            () = sleep(LONGEST_YIELD) => {}
        }
        let Some(posted) = outbox.take(Instant::now()) else {
            outbox.until_there_is_work().await;
            continue;
        };
        let wait = rate.book(Instant::now());
        if !wait.is_zero() {
            sleep(wait).await;
        }
        match publisher.send(&posted).await {
            Ok(()) => retry.succeeded(),
            Err(cause) => {
                METRICS.events_dropped.inc();
                tracing::debug!("dropped an event: {}", cause.describe());
                let pause = retry.failed(cause.retry_after());
                log.error(explain(cause));
                sleep(pause).await;
            }
        }
    }
}

fn explain(cause: kube::Error) -> String {
    if cause.lacks_permission() {
        "events are refused. Grant create and patch on events in the API group events.k8s.io, \
         which upstream's role lacks before v0.5; the roles are in config/rbac"
            .to_owned()
    } else if cause.objects_to_content() {
        // The API server's words name the event, so each line would be new, and none would be held back as a repeat.
        "events are refused by admission or a quota".to_owned()
    } else {
        format!("cannot publish events: {}", cause.describe())
    }
}

impl Publisher {
    async fn send(&mut self, posted: &Posted) -> kube::Result<()> {
        let key = self.hasher.hash_one(posted);
        let now = MicroTime(Timestamp::now());
        if let Some(series) = self.series.get_mut(&key).filter(|series| series.last.elapsed() < SERIES_LIFE) {
            (series.count, series.last) = (series.count.saturating_add(1), Instant::now());
            let name = event_name(posted, series.id);
            let patch = Patch::Merge(json!({"series": {"count": series.count, "lastObservedTime": now}}));
            if optional(self.events.patch(&name, &PatchParams::default(), &patch).await)?.is_some() {
                return Ok(());
            }
        }
        let (Posted { subject, reason, note }, id) = (posted, fastrand::u64(..));
        let (api_version, kind) = if subject.is_node { ("v1", "Node") } else { (API_VERSION, KIND) };
        let event = Event {
            metadata: ObjectMeta { name: Some(event_name(posted, id)), ..ObjectMeta::default() },
            event_time: Some(now),
            type_: Some(if reason.is_warning { "Warning" } else { "Normal" }.to_owned()),
            reason: Some(reason.name.to_owned()),
            action: Some(reason.action.to_owned()),
            note: Some(note.to_string()),
            regarding: Some(ObjectReference {
                api_version: Some(api_version.to_owned()),
                kind: Some(kind.to_owned()),
                name: Some(subject.name.to_string()),
                uid: Some(subject.uid.to_string()),
                ..ObjectReference::default()
            }),
            reporting_controller: Some(CONTROLLER_NAME.to_owned()),
            reporting_instance: Some(self.instance.clone()),
            ..Event::default()
        };
        self.events.create(&PostParams::default(), &event).await?;
        if self.series.len() >= SERIES_CAPACITY {
            self.series.retain(|_, series| series.count > 1 && series.last.elapsed() < SERIES_LIFE && fastrand::bool());
        }
        self.series.insert(key, Series { id, count: 1, last: Instant::now() });
        Ok(())
    }
}

/// A name for the event that is valid however long the subject's is.
fn event_name(posted: &Posted, id: u64) -> String {
    let stem: String = posted.subject.name.chars().take(200).collect();
    format!("{}.{id:016x}", stem.trim_end_matches(['.', '-']))
}
