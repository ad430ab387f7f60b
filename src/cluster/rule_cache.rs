//! The rules, readable without a lock and as fresh as the reader needs.
//!
//! Only consistent lists fill the cache. The watch just asks for one, so a late event cannot roll anything back.

use std::{
    collections::HashMap,
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering},
    },
    time::{Duration, Instant},
};

use arc_swap::ArcSwapOption;
use futures::StreamExt;
use kube::{Client, runtime::watcher::Event};
use tokio::sync::{Notify, watch};

use super::{Error, RequestError, metadata, rules, watch::Watched};
use crate::{
    pacing::{ProblemLog, Retry},
    policy::{rule::RuleSet, text::Text},
    process::lock,
    telemetry::health::Watchdog,
};

/// While a rule reads heartbeats, the API server is asked this often, so that an outage is noticed even when the
/// node watch stays open through it.
const PROBE_INTERVAL: Duration = Duration::from_secs(1);
/// A read this slow counts as an outage.
const STALL: Duration = Duration::from_secs(2);

pub struct Snapshot {
    /// The same allocation for as long as no rule changes.
    pub rules: Arc<RuleSet>,
    /// Each rule's `resourceVersion`, by UID.
    pub versions: HashMap<Text, u64>,
    /// The rules reflect every edit that had finished by then.
    pub as_of: Instant,
    /// Since when every read has been answered promptly.
    pub in_contact_since: Instant,
}

pub struct RuleCache {
    client: Client,
    current: ArcSwapOption<Snapshot>,
    published: watch::Sender<()>,
    wanted: Notify,
    wanted_as_of: Mutex<Instant>,
    reload_whole: AtomicBool,
}

impl RuleCache {
    pub fn new(client: Client) -> Self {
        Self {
            client,
            current: ArcSwapOption::empty(),
            published: watch::Sender::new(()),
            wanted: Notify::new(),
            wanted_as_of: Mutex::new(Instant::now()),
            reload_whole: AtomicBool::new(false),
        }
    }

    pub fn current(&self) -> Option<Arc<Snapshot>> {
        self.current.load_full()
    }

    pub fn subscribe(&self) -> watch::Receiver<()> {
        self.published.subscribe()
    }

    /// Waits for a read that began after `instant`, however long the API server is away. Waiters share reads.
    pub async fn newer_than(&self, instant: Instant) -> Arc<Snapshot> {
        let mut published = self.subscribe();
        loop {
            if let Some(snapshot) = self.current().filter(|snapshot| snapshot.as_of > instant) {
                return snapshot;
            }
            self.want(instant);
            // The sender lives in `self`, so this cannot fail.
            let _ = published.changed().await;
        }
    }

    /// Reads the statuses again too. A new leader must: its predecessor may have been upstream.
    pub async fn reload(&self) {
        self.reload_whole.store(true, Ordering::SeqCst);
        self.newer_than(Instant::now()).await;
    }

    fn want(&self, instant: Instant) {
        let mut wanted_as_of = lock(&self.wanted_as_of);
        *wanted_as_of = instant.max(*wanted_as_of);
        self.wanted.notify_one();
    }

    pub async fn watch(&self, client: &Client, watchdog: Watchdog) {
        let (mut changes, mut log) = (std::pin::pin!(rules::watch_metadata(client)), ProblemLog::default());
        while let Some(change) = changes.next().await {
            watchdog.reset();
            match change {
                // Any other cause stops the reads too, and they report it.
                Watched::Interrupted(cause) if cause.lacks_permission() => log.will_retry(Error::WatchRules(cause)),
                Watched::Event(Event::Init | Event::InitApply(_)) | Watched::Opened => continue,
                _ => {}
            }
            self.want(Instant::now());
        }
    }

    pub async fn serve_reads(&self) -> ! {
        let (mut retry, mut log) = (Retry::default(), ProblemLog::default());
        let mut in_contact_since = Some(Instant::now());
        loop {
            self.until_a_read_is_due().await;
            let as_of = Instant::now();
            match self.read().await {
                Ok((rules, versions)) => {
                    retry.succeeded();
                    in_contact_since = in_contact_since.filter(|_| as_of.elapsed() < STALL);
                    let in_contact_since = *in_contact_since.get_or_insert_with(Instant::now);
                    self.current.store(Some(Arc::new(Snapshot { rules, versions, as_of, in_contact_since })));
                    self.published.send_replace(());
                }
                Err(error) => {
                    in_contact_since = None;
                    self.want(Instant::now());
                    log.will_retry(&error);
                    tokio::time::sleep(retry.failed(error.cause().retry_after())).await;
                }
            }
        }
    }

    async fn until_a_read_is_due(&self) {
        while let Some(snapshot) = self.current().filter(|snapshot| snapshot.as_of > *lock(&self.wanted_as_of)) {
            tokio::select! {
                () = self.wanted.notified() => {}
                () = tokio::time::sleep(PROBE_INTERVAL), if snapshot.rules.reads_heartbeats() => return,
            }
        }
    }

    async fn read(&self) -> Result<(Arc<RuleSet>, HashMap<Text, u64>), Error> {
        let reload_whole = self.reload_whole.load(Ordering::SeqCst);
        if let Some(known) = self.current().filter(|_| !reload_whole) {
            let listed = rules::list_metadata(&self.client).await?;
            let is_known = |metadata| {
                known.rules.by_uid(&rules::uid(metadata)).is_some_and(|rule| rules::describes(metadata, rule))
            };
            if listed.len() == known.versions.len() && listed.iter().all(is_known) {
                let versions = listed.iter().map(|rule| (rules::uid(rule), metadata::version(rule)));
                return Ok((known.rules.clone(), versions.collect()));
            }
        }
        // One list and not a GET for each change: a taint that passes between two rules must never be seen with neither.
        let compile = |stored: rules::StoredRule| {
            (stored.compile(), (rules::uid(&stored.metadata), metadata::version(&stored.metadata)))
        };
        let (compiled, versions) = rules::list(&self.client, compile).await?.into_iter().unzip();
        if reload_whole {
            self.reload_whole.store(false, Ordering::SeqCst);
        }
        Ok((Arc::new(RuleSet::new(compiled)), versions))
    }
}
