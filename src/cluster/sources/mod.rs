//! Following the sources that rules need, and only those. Each kind of source is one file here.

mod changes;
mod csi_nodes;
mod daemon_sets;
pub mod pods;
mod resource_slices;

use std::{
    collections::{BTreeMap, BTreeSet},
    time::{Duration, Instant},
};

use changes::Change;
use futures::{
    FutureExt, Stream, StreamExt, TryStreamExt,
    channel::mpsc,
    stream::{self, AbortHandle, Abortable, BoxStream, SelectAll},
};
use kube::{Api, Client, Resource, api::ListParams, core::NamespaceResourceScope};

use super::RequestError;
use crate::{
    pacing::{ProblemLog, Retry},
    policy::{
        requirements::sources::{SourceId, SourceUpdate, State, Update},
        text::Text,
    },
};

/// A source that has worked for this long starts its back-off afresh.
const RECOVERED_AFTER: Duration = Duration::from_secs(30);

/// Reads a source once, for one node or for all. If that fails, the state says so.
pub async fn read(client: &Client, source: &SourceId, node: Option<&Text>) -> State {
    let state = match source {
        SourceId::DaemonSets(query) => daemon_sets::read(client, query, node).await,
        SourceId::Pods { namespace, selector } => {
            pods::read(client, Some(namespace), selector, node).await.map(State::Pods)
        }
        SourceId::ResourceSlices(wanted) => resource_slices::read(client, wanted, node).await,
        SourceId::CsiNodes => csi_nodes::read(client, node).await,
    };
    state.unwrap_or_else(|cause| State::Unreadable(cause.with_advice()))
}

/// A list in pages of this size, of the objects whose `field` names the node, or of all.
fn list_params(page_size: u32, field: &str, node: Option<&Text>) -> ListParams {
    ListParams { field_selector: node.map(|node| format!("{field}={node}")), ..ListParams::default().limit(page_size) }
}

/// The objects in this namespace, or in all.
fn api_in<K: Resource<Scope = NamespaceResourceScope, DynamicType = ()>>(
    client: Client,
    namespace: Option<&Text>,
) -> Api<K> {
    match namespace {
        Some(namespace) => Api::namespaced(client, namespace),
        None => Api::all(client),
    }
}

/// Tells the outlet how its source is, and then of each change, for ever. After a failure the source is said to be
/// unreadable, so that what was known of it is not taken for current, and it is followed anew.
async fn follow(client: Client, watch_client: Client, outlet: Outlet) -> ! {
    let (mut retry, mut log) = (Retry::default(), ProblemLog::default());
    loop {
        let began = Instant::now();
        let outcome = match &outlet.source {
            SourceId::DaemonSets(query) => daemon_sets::follow(&client, &watch_client, query, &outlet).await,
            SourceId::Pods { namespace, selector } => pods::follow(&watch_client, namespace, selector, &outlet).await,
            SourceId::ResourceSlices(wanted) => resource_slices::follow(&watch_client, wanted, &outlet).await,
            SourceId::CsiNodes => csi_nodes::follow(&watch_client, &outlet).await,
        };
        let Err(cause) = outcome else { continue };
        if began.elapsed() > RECOVERED_AFTER {
            retry.succeeded();
        }
        outlet.send(Update::Whole(State::Unreadable(cause.with_advice())));
        // An expired watch is routine.
        if cause.code() != Some(410) {
            log.will_retry(format_args!("cannot read {}: {}", outlet.source, cause.with_advice()));
        }
        tokio::time::sleep(retry.failed(cause.retry_after())).await;
    }
}

/// Where one source sends its updates.
struct Outlet {
    source: SourceId,
    sender: mpsc::UnboundedSender<SourceUpdate>,
}

impl Outlet {
    /// Passes on all that a watch tells, until it fails.
    async fn relay<All, One>(
        &self,
        changes: impl Stream<Item = kube::Result<Change<All, One>>>,
        as_state: fn(All) -> State,
        as_update: fn(One) -> Update,
    ) -> kube::Result<()> {
        let updates = changes.map_ok(|change| match change {
            Change::All(all) => self.send(Update::Whole(as_state(all))),
            Change::One(one) => self.send(as_update(one)),
        });
        updates.try_collect().await
    }

    fn send(&self, update: Update) {
        // Sending cannot fail, because the two ends of the channel are in one stream and are dropped together.
        drop(self.sender.unbounded_send(SourceUpdate { source: self.source.clone(), update }));
    }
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
    let following = follow(client.clone(), watch_client.clone(), Outlet { source: source.clone(), sender });
    stream::select(updates, following.map(|never| never).into_stream()).boxed()
}
