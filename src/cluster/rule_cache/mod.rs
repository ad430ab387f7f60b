//! The rules, readable without a lock and as fresh as the reader needs.
//!
//! Only consistent reads change a rule in the cache. The watch just asks for one, so a late event cannot roll anything
//! back. All who ask at about the same time share one list of metadata, and only the rules that have changed are read whole.

mod snapshot;

use std::{
    collections::HashMap,
    pin::pin,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Instant,
};

use arc_swap::ArcSwapOption;
use futures::{FutureExt, Stream, StreamExt, stream};
use kube::{Client, runtime::watcher::Event};
pub use snapshot::Snapshot;
use tokio::{sync::Notify, time::sleep};

use super::{Error, RequestError, cannot, metadata, rules, watch::Watched};
use crate::{
    pacing::{ProblemLog, Retry},
    policy::{
        rule::{Rule, RuleSet},
        text::Text,
    },
    telemetry::health::Watchdog,
};

/// Up to this many changed rules are read one by one. For more, a list of all is quicker.
const MOST_GETS: usize = 3;

pub enum Answer {
    Rules(Arc<Snapshot>),
    Probe { began: Instant },
}

#[derive(Default)]
pub struct RuleCache {
    /// The keys outside the managed prefixes that a `removeOnly` rule may have.
    pub extra_keys: Vec<Text>,
    current: ArcSwapOption<Snapshot>,
    published: Notify,
    wanted: Notify,
    /// While this is false, a probe is all that is wanted.
    is_read_wanted: AtomicBool,
    last_read_began: ArcSwapOption<Instant>,
    statuses_wanted_after: ArcSwapOption<Instant>,
    last_read_succeeded: AtomicBool,
    is_watching: AtomicBool,
}

impl RuleCache {
    pub fn new(extra_keys: Vec<Text>) -> Self {
        Self { extra_keys, ..Self::default() }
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
        if self.last_read_began.load().as_deref() <= Some(&after) {
            self.want_read();
        }
    }

    fn want_read(&self) {
        self.is_read_wanted.store(true, Ordering::Relaxed);
        self.wanted.notify_one();
    }

    /// Asks for a request that shows whether the API server answers, and whose cost does not grow with the rules.
    pub fn request_probe(&self) {
        self.wanted.notify_one();
    }

    /// Asks for a read that takes in the statuses too, unless one has done so since `after`.
    pub fn request_statuses(&self, after: Instant) {
        self.statuses_wanted_after.store(Some(after.into()));
        self.want_read();
    }

    /// Asks for a read that begins after `instant`, and waits for it however long the API server is away.
    pub async fn newer_than(&self, instant: Instant) -> Arc<Snapshot> {
        self.request(instant);
        self.published(|snapshot| snapshot.as_of > instant).await
    }

    /// Waits for a snapshot that is wanted, without asking for a read.
    pub async fn published(&self, is_wanted: impl Fn(&Arc<Snapshot>) -> bool) -> Arc<Snapshot> {
        loop {
            let published = self.published.notified();
            match self.current().filter(&is_wanted) {
                Some(snapshot) => return snapshot,
                None => published.await,
            }
        }
    }

    /// Asks for a read whenever the spec of a rule may have changed.
    pub async fn watch(&self, client: &Client, watchdog: Watchdog) {
        let (mut changes, mut log) = (pin!(rules::watch_metadata(client)), ProblemLog::default());
        while let Some(change) = changes.next().await {
            watchdog.reset();
            if matches!(change, Watched::Opened | Watched::Interrupted(_)) {
                self.is_watching.store(matches!(change, Watched::Opened), Ordering::Relaxed);
            }
            match change {
                // Any other cause stops the reads too, and they report it.
                Watched::Interrupted(cause) if cause.lacks_permission() => log.will_retry(cannot("watch rules")(cause)),
                Watched::Event(Event::Init | Event::InitApply(_)) | Watched::Opened => continue,
                Watched::Event(Event::Apply(rule)) => {
                    if let Some(snapshot) = self.current().and_then(|known| known.with_version_of(&rule.metadata)) {
                        self.publish(snapshot);
                        continue;
                    }
                }
                _ => {}
            }
            self.request(Instant::now());
        }
    }

    /// Makes the reads that are asked for, and yields the answer to each. Nothing is read unless this is polled.
    ///
    /// A read that fails is logged, and is tried again.
    pub fn reads(&self, client: &Client) -> impl Stream<Item = Result<Answer, Error>> {
        self.want_read();
        stream::unfold((Retry::default(), ProblemLog::default(), None), move |(mut retry, mut log, pause)| async move {
            match pause {
                Some(pause) => sleep(pause).await,
                None => self.wanted.notified().await,
            }
            // The read that is about to begin serves every request so far.
            self.wanted.notified().now_or_never();
            let (answer, pause) = match self.read_or_probe(client).await {
                Ok(answer) => {
                    retry.succeeded();
                    (Ok(answer), None)
                }
                Err(error) => {
                    log.will_retry(&error);
                    self.want_read();
                    let pause = retry.failed(error.cause.retry_after());
                    (Err(error), Some(pause))
                }
            };
            self.last_read_succeeded.store(answer.is_ok(), Ordering::Relaxed);
            Some((answer, (retry, log, pause)))
        })
    }

    fn publish(&self, snapshot: Snapshot) -> Arc<Snapshot> {
        let snapshot = Arc::new(snapshot);
        self.current.store(Some(snapshot.clone()));
        self.published.notify_waiters();
        snapshot
    }

    async fn read_or_probe(&self, client: &Client) -> Result<Answer, Error> {
        let (began, before) = (Instant::now(), self.current());
        if !self.is_read_wanted.swap(false, Ordering::Relaxed) {
            return rules::probe(client).await.map(|()| Answer::Probe { began });
        }
        self.last_read_began.store(Some(began.into()));
        let has_statuses =
            |known: &&Snapshot| Some(&known.statuses_as_of) > self.statuses_wanted_after.load().as_deref();
        let mut snapshot = match before.as_deref().filter(has_statuses) {
            Some(known) => self.read_changes(client, known, began).await?,
            None => self.read_all(client, began).await?,
        };
        if let Some((before, after)) = before.zip(self.current()) {
            snapshot.keep_versions_watched(&before, &after);
        }
        Ok(Answer::Rules(self.publish(snapshot)))
    }

    async fn read_changes(&self, client: &Client, known: &Snapshot, as_of: Instant) -> Result<Snapshot, Error> {
        let (listed, mut compiled) = (rules::list_metadata(client).await?, Vec::new());
        if let Some(changed) = known.changed_among(&listed).filter(|changed| changed.len() <= MOST_GETS) {
            for name in changed.iter().filter_map(|rule| rule.name.as_deref()) {
                compiled.extend(rules::get(client, name).await?.map(|stored| self.compile(&stored)));
            }
            if let Some(updated) = known.updated(&listed, &compiled, as_of) {
                return Ok(updated);
            }
        }
        self.read_all(client, as_of).await
    }

    async fn read_all(&self, client: &Client, as_of: Instant) -> Result<Snapshot, Error> {
        let mut versions = HashMap::new();
        let compile = |stored: rules::StoredRule| {
            versions.insert(rules::uid(&stored.metadata), metadata::version(&stored.metadata));
            self.compile(&stored)
        };
        let rules = RuleSet::new(rules::list(client, compile).await?).into();
        Ok(Snapshot { rules, versions, as_of, statuses_as_of: as_of })
    }

    fn compile(&self, stored: &rules::StoredRule) -> Rule {
        stored.compile_with_status().0.under(&self.extra_keys)
    }
}
