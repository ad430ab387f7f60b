//! Sending events, with repeats as a series.

use std::{
    collections::HashMap,
    hash::{BuildHasher, RandomState},
    time::{Duration, Instant},
};

use k8s_openapi::{apimachinery::pkg::apis::meta::v1::MicroTime, jiff::Timestamp};
use serde::de::IgnoredAny;
use serde_json::json;
use tokio::time::{sleep, timeout};

use super::{Notice, Outbox};
use crate::{
    CONTROLLER_NAME,
    api::{API_VERSION, KIND},
    cluster::{
        client::Client,
        error::{ApiError, optional},
        pacing::{RateLimit, Retry},
    },
    policy::text::shorten,
    telemetry::metrics::METRICS,
};

const PATH: &str = "/apis/events.k8s.io/v1/namespaces/default/events";
/// 100 events a second, after a burst of 500.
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
    client: Client,
    instance: String,
    hasher: RandomState,
    series: HashMap<u64, Series>,
}

/// `nodes_are_waiting` says whether taints still have to be written.
pub async fn publish(outbox: &Outbox, client: Client, instance: &str, nodes_are_waiting: impl Fn() -> bool) -> ! {
    let instance = shorten(instance, 128);
    let mut publisher = Publisher { client, instance, hasher: RandomState::new(), series: HashMap::new() };
    let (mut rate, mut retry) = (RateLimit::new(INTERVAL, BURST), Retry::default());
    loop {
        let yielding_since = Instant::now();
        while nodes_are_waiting() && yielding_since.elapsed() < LONGEST_YIELD {
            sleep(INTERVAL).await;
        }
        let Some(notice) = outbox.take(Instant::now()) else {
            // The timeout is for summaries that fall due.
            let _ = timeout(Duration::from_secs(1), outbox.filled.notified()).await;
            continue;
        };
        let wait = rate.book(Instant::now());
        if !wait.is_zero() {
            sleep(wait).await;
        }
        match publisher.send(&notice).await {
            Ok(()) => retry.succeeded(),
            Err(error) => {
                METRICS.events_dropped.inc();
                retry.complain(match error.lacks_permission() {
                    true => "events are refused. Grant create and patch on events in the API group events.k8s.io, \
                             which upstream's role lacks before v0.5; the roles are in config/rbac"
                        .to_owned(),
                    // The words name the event, and would make each line a new one.
                    false if error.objects_to_content() => "events are refused by admission or a quota".to_owned(),
                    false => format!("cannot publish events: {error}"),
                });
                tracing::debug!("dropped an event: {error}");
                retry.wait_after(&error).await;
            }
        }
    }
}

impl Publisher {
    async fn send(&mut self, notice: &Notice) -> Result<(), ApiError> {
        let key = self.hasher.hash_one(notice);
        let now = MicroTime(Timestamp::now());
        if let Some(series) = self.series.get_mut(&key).filter(|series| series.last.elapsed() < SERIES_LIFE) {
            (series.count, series.last) = (series.count.saturating_add(1), Instant::now());
            let path = format!("{PATH}/{}", event_name(notice, series.id));
            let patch = json!({"series": {"count": series.count, "lastObservedTime": now}});
            if optional(self.client.patch::<IgnoredAny>(&path, &patch).await)?.is_some() {
                return Ok(());
            }
        }
        let (Notice { subject, reason, note }, id) = (notice, fastrand::u64(..));
        let (api_version, kind) = if subject.is_node { ("v1", "Node") } else { (API_VERSION, KIND) };
        let event = json!({
            "metadata": {"name": event_name(notice, id)},
            "eventTime": now,
            "type": if reason.is_warning { "Warning" } else { "Normal" },
            "reason": reason.name,
            "action": reason.action,
            "note": note,
            "regarding": {"apiVersion": api_version, "kind": kind, "name": subject.name, "uid": subject.uid},
            "reportingController": CONTROLLER_NAME,
            "reportingInstance": self.instance,
        });
        self.client.create::<IgnoredAny>(PATH, &event).await?;
        if self.series.len() >= SERIES_CAPACITY {
            self.series.retain(|_, series| series.count > 1 && series.last.elapsed() < SERIES_LIFE && fastrand::bool());
        }
        self.series.insert(key, Series { id, count: 1, last: Instant::now() });
        Ok(())
    }
}

/// A valid name however long the subject's is.
fn event_name(notice: &Notice, id: u64) -> String {
    let stem: String = notice.subject.name.chars().take(200).collect();
    format!("{}.{id:016x}", stem.trim_end_matches(['.', '-']))
}
