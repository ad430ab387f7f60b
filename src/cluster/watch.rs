//! kube's `watcher()`, made to say when it can be trusted.
//!
//! A stale heartbeat proves something only if nodes were watched all the while, so the stream also tells when a watch
//! opens and when it breaks. It backs off after a failure, and it lists again when the cluster may have been restored.

use std::{
    error::Error,
    fmt::Debug,
    time::{Duration, Instant},
};

use futures::{
    Stream, StreamExt,
    stream::{self, BoxStream},
};
use http::{Request, Uri};
use http_body_util::{LengthLimitError, Limited};
use kube::{
    Api, Client, Resource,
    api::{ListParams, ObjectList, PartialObjectMeta},
    client::Body,
    core::Status,
    runtime::watcher::{self, Event, watcher},
};
use serde::de::DeserializeOwned;
use tokio::{sync::mpsc, time::sleep};
use tower_http::timeout::TimeoutError;

use super::{RequestError, client::WATCH_SECONDS, error::not_a_list};
use crate::pacing::Retry;

/// A server that is shutting down, or a proxy, can end every watch at once, and kube reopens it without a pause.
const SHORTEST_WATCH: Duration = Duration::from_secs(1);
const PAUSE_AFTER_SHORT_WATCH: Duration = Duration::from_millis(250);
/// kube holds a page three times over while it decodes it. So a list with a larger page than this begins again, with pages
/// of a quarter as many objects.
const PAGE_BYTES: usize = 4 << 20;

pub enum Watched<K> {
    Event(Event<K>),
    /// A watch is open, so each change is seen from now on.
    Opened,
    /// Changes may go unseen until the next `Opened`.
    Interrupted(kube::Error),
}

struct State<K> {
    api: Api<K>,
    config: watcher::Config,
    events: BoxStream<'static, watcher::Result<Event<K>>>,
    openings: mpsc::UnboundedReceiver<()>,
    /// Whether the last watch to open has had no error.
    is_healthy: bool,
    retry: Retry,
    pause: Duration,
}

/// Lists and then watches, for ever. `api` says what to watch, with the client that it is given.
pub fn watch<K, F>(client: &Client, api: F, config: watcher::Config) -> impl Stream<Item = Watched<K>> + use<K, F>
where
    K: Resource + Clone + Debug + DeserializeOwned + Send + 'static,
    F: FnOnce(Client) -> Api<K>,
{
    let (announce, openings) = mpsc::unbounded_channel();
    let (api, config) = (api(announcing_watches(client.clone(), announce)), config.timeout(WATCH_SECONDS));
    let events = watcher(api.clone(), config.clone()).boxed();
    let state =
        State { api, config, events, openings, is_healthy: false, retry: Retry::default(), pause: Duration::ZERO };
    stream::unfold(state, |mut state| async { Some((state.next().await?, state)) })
}

impl<K: Resource + Clone + Debug + DeserializeOwned + Send + 'static> State<K> {
    async fn next(&mut self) -> Option<Watched<K>> {
        if !self.pause.is_zero() {
            sleep(std::mem::take(&mut self.pause)).await;
        }
        tokio::select! {
            biased;
            Some(()) = self.openings.recv() => {
                if std::mem::replace(&mut self.is_healthy, true) {
                    self.retry.succeeded();
                }
                Some(Watched::Opened)
            }
            event = self.events.next() => Some(event?.map_or_else(|error| self.recover(error), Watched::Event)),
        }
    }

    fn recover(&mut self, error: watcher::Error) -> Watched<K> {
        let is_too_large = is_caused_by::<LengthLimitError>(&error);
        self.config.page_size = self.config.page_size.map(|size| if is_too_large { size.div_ceil(4) } else { size });
        if !can_resume_after(&error) {
            self.events = watcher(self.api.clone(), self.config.clone()).boxed();
        }
        if is_too_large {
            return Watched::Event(Event::Init);
        }
        let cause = cause_of(error);
        tracing::debug!(url = self.api.resource_url(), "a watch was interrupted: {}", cause.describe());
        (self.is_healthy, self.pause) = (false, self.retry.failed(cause.retry_after()));
        Watched::Interrupted(cause)
    }
}

/// Whether to go on from the last version seen. Otherwise everything is listed again, because a server that was away
/// may be back from a backup, with lower versions. kube by itself lists again only after a 410.
fn can_resume_after(error: &watcher::Error) -> bool {
    // A list would not help a busy server, nor mend a missing permission.
    matches!(error, watcher::Error::WatchStartFailed(cause) if matches!(cause.code(), Some(401 | 403 | 429)))
}

fn cause_of(error: watcher::Error) -> kube::Error {
    match error {
        watcher::Error::WatchFailed(kube::Error::ReadEvents(error)) if is_caused_by::<TimeoutError>(&error) => {
            kube::Error::Service("the watch went silent".into())
        }
        watcher::Error::InitialListFailed(cause)
        | watcher::Error::WatchStartFailed(cause)
        | watcher::Error::WatchFailed(cause) => cause,
        watcher::Error::WatchError(status) => kube::Error::Api(status),
        watcher::Error::NoResourceVersion => not_a_list(),
    }
}

fn is_caused_by<E: Error + 'static>(error: &(dyn Error + 'static)) -> bool {
    error.is::<E>() || error.source().is_some_and(is_caused_by::<E>)
}

/// Wraps `client` for a watcher, which keeps it to itself when it opens a watch. `announce` is told of each.
/// The wrapper also cuts off a page of a list that is too large.
fn announcing_watches(client: Client, announce: mpsc::UnboundedSender<()>) -> Client {
    let (namespace, mut last_began) = (client.default_namespace().to_owned(), None);
    let service = tower::service_fn(move |request: Request<Body>| {
        let is_watch = parameter(request.uri(), "watch").is_some();
        let can_shrink = parameter(request.uri(), "limit").is_some_and(|limit| limit != "1");
        let last_began = std::mem::replace(&mut last_began, is_watch.then(Instant::now));
        let (client, announce) = (client.clone(), announce.clone());
        async move {
            if is_watch && let Some(last_began) = last_began {
                if last_began.elapsed() < SHORTEST_WATCH {
                    sleep(PAUSE_AFTER_SHORT_WATCH).await;
                }
                refuse_lost_version(&client, request.uri().clone()).await?;
            }
            let response = client.send(request).await?;
            if is_watch && announce.send(()).is_ok() {
                // This lets the stream pass the announcement on before the watch's first event.
                tokio::task::yield_now().await;
            }
            Ok::<_, kube::Error>(
                response.map(|body| Limited::new(body, if can_shrink { PAGE_BYTES } else { usize::MAX })),
            )
        }
    });
    Client::new(service, namespace)
}

fn parameter(address: &Uri, name: &str) -> Option<String> {
    let mut all = form_urlencoded::parse(address.query()?.as_bytes());
    all.find(|(key, _)| key == name).map(|(_, value)| value.into_owned())
}

/// Fails if the watch at this address would resume from a version that the cluster has not reached, as after a restore
/// of etcd. The API server accepts such a watch, and says nothing until that version comes round again.
async fn refuse_lost_version(client: &Client, watch: Uri) -> kube::Result<()> {
    let request = kube::core::Request::new(watch.path()).list(&cheapest_list(&watch));
    let listed: ObjectList<PartialObjectMeta> = client.request(request.map_err(kube::Error::BuildRequest)?).await?;
    let present = listed.metadata.resource_version.and_then(|version| version.parse().ok());
    check_version(&watch, present.ok_or_else(not_a_list)?)
}

/// A list by name reads one key of etcd, and gives the present version even if nothing has that name. A watch of one
/// object keeps its own name, which may be the only one that its role allows.
fn cheapest_list(watch: &Uri) -> ListParams {
    ListParams::default().fields(parameter(watch, "fieldSelector").as_deref().unwrap_or("metadata.name=-"))
}

fn check_version(watch: &Uri, present: u64) -> kube::Result<()> {
    let wanted = parameter(watch, "resourceVersion").and_then(|version| version.parse::<u64>().ok());
    let Some(wanted) = wanted.filter(|wanted| *wanted > present) else { return Ok(()) };
    let message = format!("the cluster is back at version {present} from {wanted}, as after a restore of etcd");
    Err(kube::Error::Api(Status::failure(&message, "").with_code(409).boxed()))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn refusal(code: u16) -> Box<Status> {
        Status::failure("", "").with_code(code).boxed()
    }

    #[test]
    fn a_watch_resumes_only_if_it_was_refused_for_load_or_permission() {
        let could_not_start =
            |code| can_resume_after(&watcher::Error::WatchStartFailed(kube::Error::Api(refusal(code))));
        assert_eq!(
            [401, 403, 429, 404, 409, 410, 500].map(could_not_start),
            [true, true, true, false, false, false, false]
        );
        assert!(!can_resume_after(&watcher::Error::WatchError(refusal(429))), "the watch had begun");
        assert!(!can_resume_after(&watcher::Error::WatchStartFailed(kube::Error::Service("reset".into()))));
        assert!(!can_resume_after(&watcher::Error::NoResourceVersion));
    }

    #[test]
    fn a_watch_is_renewed_only_from_a_version_that_the_cluster_has_reached() {
        let watch = Uri::from_static("/api/v1/nodes?&watch=true&resourceVersion=20");
        assert_eq!([19, 20, 21].map(|present| check_version(&watch, present).is_ok()), [false, true, true]);
        let lost = check_version(&watch, 19).unwrap_err();
        assert!(!can_resume_after(&watcher::Error::WatchStartFailed(lost)));
    }

    #[test]
    fn the_version_is_checked_under_the_name_that_is_watched() {
        let selector = |address| cheapest_list(&Uri::from_static(address)).field_selector.unwrap();
        assert_eq!(selector("/daemonsets?watch=true&fieldSelector=metadata.name%3Dagent"), "metadata.name=agent");
        assert_eq!(selector("/pods?watch=true&labelSelector=app"), "metadata.name=-");
    }
}
