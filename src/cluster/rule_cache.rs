//! The rules, readable without a lock and as fresh as the reader needs.
//!
//! Only consistent lists fill the cache. The watch just asks for one, so a late event cannot roll anything back. All
//! who ask at about the same time share one list, of metadata alone unless a rule has changed.

use std::{
    collections::HashMap,
    pin::pin,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Instant,
};

use arc_swap::{ArcSwap, ArcSwapOption};
use futures::{FutureExt, Stream, StreamExt, stream};
use kube::{Client, runtime::watcher::Event};
use tokio::{sync::Notify, time::sleep};

use super::{Error, RequestError, metadata, rules, watch::Watched};
use crate::{
    pacing::{ProblemLog, Retry},
    policy::{rule::RuleSet, takeover::UpstreamHolds, text::Text},
    telemetry::health::Watchdog,
};

#[derive(Clone)]
pub struct Snapshot {
    /// This is the same allocation for as long as no rule changes.
    pub rules: Arc<RuleSet>,
    pub upstream_holds: Arc<UpstreamHolds>,
    /// Each rule's `resourceVersion`, by UID.
    pub versions: HashMap<Text, u64>,
    /// When the read began. The rules reflect every edit that had finished by then.
    pub as_of: Instant,
    /// When the last read began that took in whole rules, with their statuses.
    pub statuses_as_of: Instant,
}

pub struct RuleCache {
    client: Client,
    current: ArcSwapOption<Snapshot>,
    published: Notify,
    wanted: Notify,
    last_read_began: ArcSwap<Instant>,
    statuses_wanted_after: ArcSwap<Instant>,
    last_read_succeeded: AtomicBool,
    is_watching: AtomicBool,
}

impl RuleCache {
    pub fn new(client: Client) -> Self {
        Self {
            client,
            current: ArcSwapOption::empty(),
            published: Notify::new(),
            wanted: Notify::new(),
            last_read_began: ArcSwap::from_pointee(Instant::now()),
            statuses_wanted_after: ArcSwap::from_pointee(Instant::now()),
            last_read_succeeded: AtomicBool::new(false),
            is_watching: AtomicBool::new(false),
        }
    }

    pub fn current(&self) -> Option<Arc<Snapshot>> {
        self.current.load_full()
    }

    /// Whether rules can be both read and watched.
    pub fn is_current(&self) -> bool {
        self.last_read_succeeded.load(Ordering::Relaxed) && self.is_watching.load(Ordering::Relaxed)
    }

    /// Asks for a read, unless one has begun since `after`.
    pub fn request(&self, after: Instant) {
        if **self.last_read_began.load() <= after {
            self.wanted.notify_one();
        }
    }

    /// Asks for a read that takes in the statuses too, unless one has done so since `after`.
    pub fn request_statuses(&self, after: Instant) {
        self.statuses_wanted_after.store(Arc::new(after));
        self.wanted.notify_one();
    }

    /// Asks for a read that begins after `instant`, and waits for it however long the API server is away.
    pub async fn newer_than(&self, instant: Instant) -> Arc<Snapshot> {
        self.request(instant);
        self.published_after(Some(instant)).await
    }

    /// Waits for a snapshot whose read began after `instant`, without asking for one. Any snapshot does for `None`.
    pub async fn published_after(&self, instant: Option<Instant>) -> Arc<Snapshot> {
        loop {
            let published = self.published.notified();
            match self.current().filter(|snapshot| Some(snapshot.as_of) > instant) {
                Some(snapshot) => return snapshot,
                None => published.await,
            }
        }
    }

    /// Asks for a read whenever a rule changes.
    pub async fn watch(&self, client: &Client, watchdog: Watchdog) {
        let (mut changes, mut log) = (pin!(rules::watch_metadata(client)), ProblemLog::default());
        while let Some(change) = changes.next().await {
            watchdog.reset();
            if matches!(change, Watched::Opened | Watched::Interrupted(_)) {
                self.is_watching.store(matches!(change, Watched::Opened), Ordering::Relaxed);
            }
            match change {
                // Any other cause stops the reads too, and they report it.
                Watched::Interrupted(cause) if cause.lacks_permission() => log.will_retry(Error::WatchRules(cause)),
                Watched::Event(Event::Init | Event::InitApply(_)) | Watched::Opened => continue,
                _ => {}
            }
            self.request(Instant::now());
        }
    }

    /// Makes the reads that are asked for, and yields the snapshot of each. Nothing is read unless this is polled.
    ///
    /// A read that fails is logged, and is tried again.
    pub fn reads(&self) -> impl Stream<Item = Result<Arc<Snapshot>, Error>> {
        self.wanted.notify_one();
        stream::unfold((Retry::default(), ProblemLog::default(), None), move |(mut retry, mut log, pause)| async move {
            match pause {
                Some(pause) => sleep(pause).await,
                None => self.wanted.notified().await,
            }
            // The read that is about to begin serves every request so far.
            self.wanted.notified().now_or_never();
            let (snapshot, pause) = match self.read().await {
                Ok(snapshot) => {
                    retry.succeeded();
                    (Ok(self.publish(snapshot)), None)
                }
                Err(error) => {
                    log.will_retry(&error);
                    let pause = retry.failed(error.cause().retry_after());
                    (Err(error), Some(pause))
                }
            };
            self.last_read_succeeded.store(snapshot.is_ok(), Ordering::Relaxed);
            Some((snapshot, (retry, log, pause)))
        })
    }

    fn publish(&self, snapshot: Snapshot) -> Arc<Snapshot> {
        let snapshot = Arc::new(snapshot);
        self.current.store(Some(snapshot.clone()));
        self.published.notify_waiters();
        snapshot
    }

    async fn read(&self) -> Result<Snapshot, Error> {
        let as_of = Instant::now();
        self.last_read_began.store(Arc::new(as_of));
        if let Some(known) = self.current().filter(|known| known.statuses_as_of > **self.statuses_wanted_after.load()) {
            let listed = rules::list_metadata(&self.client).await?;
            let is_known = |metadata| {
                let uid = rules::uid(metadata);
                // A version goes down when etcd is restored, and a generation may then come to mean another spec.
                known.versions.get(&uid) <= Some(&metadata::version(metadata))
                    && known.rules.by_uid(&uid).is_some_and(|rule| rules::describes(metadata, rule))
            };
            if listed.len() == known.versions.len() && listed.iter().all(is_known) {
                let versions = listed.iter().map(|rule| (rules::uid(rule), metadata::version(rule))).collect();
                return Ok(Snapshot { versions, as_of, ..Snapshot::clone(&known) });
            }
        }
        // This is one list and not a get of each changed rule, so that a taint which passes from one rule to another
        // is never seen with neither.
        let (mut versions, mut upstream_holds) = (HashMap::new(), UpstreamHolds::default());
        let compile = |stored: rules::StoredRule| {
            let rule = stored.compile();
            versions.insert(rule.uid.clone(), metadata::version(&stored.metadata));
            upstream_holds.read(&rule, &stored.status());
            rule
        };
        let rules = Arc::new(RuleSet::new(rules::list(&self.client, compile).await?));
        Ok(Snapshot { rules, upstream_holds: Arc::new(upstream_holds), versions, as_of, statuses_as_of: as_of })
    }
}
