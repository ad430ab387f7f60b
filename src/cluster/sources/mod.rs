//! Following the sources that rules need, and only those. Each kind of source is one file here.

mod daemon_set;

use std::collections::{BTreeMap, BTreeSet};

use futures::{
    FutureExt, StreamExt,
    channel::mpsc,
    stream::{self, AbortHandle, Abortable, BoxStream, SelectAll},
};
use kube::Client;

use crate::policy::requirements::sources::{SourceId, SourceUpdate};

/// Reads a source once. If that fails, the update says so.
pub async fn read(client: &Client, source: SourceId) -> SourceUpdate {
    let SourceId::DaemonSet(id) = source;
    let update = daemon_set::read(client, &id).await;
    SourceUpdate::DaemonSet(id, update)
}

/// Tells `send` how a source is, and then of each change, for ever.
async fn follow(client: Client, watch_client: Client, source: SourceId, send: impl Fn(SourceUpdate)) -> ! {
    let SourceId::DaemonSet(id) = source;
    daemon_set::follow(client, watch_client, id.clone(), |update| send(SourceUpdate::DaemonSet(id.clone(), update)))
        .await
}

/// Starts and stops sources, and merges their updates.
pub struct Supervisor {
    client: Client,
    watch_client: Client,
    running: BTreeMap<SourceId, AbortHandle>,
    updates: SelectAll<Abortable<BoxStream<'static, SourceUpdate>>>,
}

impl Supervisor {
    pub fn new(client: Client, watch_client: Client) -> Self {
        Self { client, watch_client, running: BTreeMap::new(), updates: SelectAll::new() }
    }

    /// A source that is no longer needed stops at once, and the updates that it had ready are dropped with it.
    pub fn follow_only(&mut self, needed: BTreeSet<SourceId>) {
        self.running.extract_if(.., |source, _| !needed.contains(source)).for_each(|(_, handle)| handle.abort());
        for source in needed {
            self.running.entry(source).or_insert_with_key(|source| {
                let (updates, handle) = stream::abortable(updates(&self.client, &self.watch_client, source));
                self.updates.push(updates);
                handle
            });
        }
    }

    /// The next update, or `None` if no source is followed. Sources make progress only while this is awaited.
    pub async fn next(&mut self) -> Option<SourceUpdate> {
        self.updates.next().await
    }
}

fn updates(client: &Client, watch_client: &Client, source: &SourceId) -> BoxStream<'static, SourceUpdate> {
    let (sender, updates) = mpsc::unbounded();
    // Sending cannot fail, because the two ends of the channel are in one stream and are dropped together.
    let following =
        follow(client.clone(), watch_client.clone(), source.clone(), move |update| drop(sender.unbounded_send(update)));
    stream::select(updates, following.map(|never| never).into_stream()).boxed()
}
