//! Paged lists and watches, decoded straight into slim types.
//!
//! kube's watcher is not used because it holds whole pages, takes five minutes to notice a silent watch,
//! and does not say when a watch has had a break.

use std::time::{Duration, Instant};

use kube::core::Status;
use serde::{Deserialize, de::DeserializeOwned};
use tokio::time::timeout;

use super::{
    client::{Client, JSON, METADATA, METADATA_LIST, read_more},
    error::ApiError,
    pacing::Retry,
    page::read_page,
};

/// The server ends each watch after this long, so one that outlasts it by `GRACE` has gone silent.
const WATCH_SECONDS: u64 = 25;
const GRACE: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub struct Collection {
    pub path: String,
    pub selectors: Vec<(&'static str, String)>,
    pub metadata_only: bool,
    pub page_size: usize,
}

pub trait Versioned {
    fn version(&self) -> u64;
}

pub enum Change<T> {
    /// A full list begins. What it does not name by `ListDone` is gone.
    ListBegan,
    Listed(T),
    ListDone,
    /// A watch is open.
    Connected,
    Applied(T),
    Deleted(T),
    /// Changes may now go unseen until the next `Connected`.
    Interrupted(ApiError),
}

#[derive(Deserialize)]
struct Line<T> {
    r#type: LineType,
    object: T,
}

#[derive(Deserialize, PartialEq)]
#[serde(rename_all = "UPPERCASE")]
enum LineType {
    Added,
    Modified,
    Deleted,
    Bookmark,
    Error,
}

impl Collection {
    pub fn at(path: impl Into<String>) -> Self {
        Self { path: path.into(), selectors: Vec::new(), metadata_only: false, page_size: 500 }
    }

    pub fn named(self, name: &str) -> Self {
        Self { selectors: vec![("fieldSelector", format!("metadata.name={name}"))], ..self }
    }

    fn url(&self, parameters: &[(&str, &str)]) -> String {
        let mut query = form_urlencoded::Serializer::new(String::new());
        format!("{}?{}", self.path, query.extend_pairs(&self.selectors).extend_pairs(parameters).finish())
    }

    /// A consistent list: it reflects every write that finished before it began. Returns its version.
    pub async fn for_each<T: DeserializeOwned>(
        &self,
        client: &Client,
        mut each: impl FnMut(T),
    ) -> Result<String, ApiError> {
        let accept = if self.metadata_only { METADATA_LIST } else { JSON };
        let (limit, mut token) = (self.page_size.to_string(), String::new());
        loop {
            let body = client.stream(&self.url(&[("limit", &limit), ("continue", &token)]), accept).await?;
            let page = read_page(body, &mut each).await?;
            token = page.r#continue;
            if token.is_empty() {
                return Ok(page.resource_version);
            }
        }
    }

    pub async fn list<T: DeserializeOwned>(&self, client: &Client) -> Result<Vec<T>, ApiError> {
        let mut items = Vec::new();
        self.for_each(client, |item| items.push(item)).await?;
        Ok(items)
    }

    /// Lists, then watches, for ever. `what` names the objects in the log; `None` leaves complaints to the caller.
    pub async fn follow<T>(&self, client: &Client, what: Option<&str>, mut sink: impl FnMut(Change<T>)) -> !
    where
        T: DeserializeOwned + Versioned,
    {
        let mut retry = Retry::default();
        let mut resume_from = None;
        loop {
            let began = Instant::now();
            let error = match self.list_and_watch(client, &mut resume_from, &mut sink).await {
                Ok(()) if began.elapsed() > Duration::from_secs(1) => {
                    retry.succeeded();
                    continue;
                }
                // A server that is shutting down, or a proxy, can end every watch at once.
                Ok(()) => {
                    tokio::time::sleep(Duration::from_millis(250)).await;
                    continue;
                }
                Err(error) => error,
            };
            match what {
                Some(what) if error.code() == Some(410) => tracing::info!("the watch of {what} expired; listing again"),
                Some(what) => {
                    retry.complain(format!("cannot watch {what}, and will keep trying: {}", error.with_advice()))
                }
                None => {}
            }
            sink(Change::Interrupted(error.clone()));
            retry.wait_after(&error).await;
        }
    }

    async fn list_and_watch<T: DeserializeOwned + Versioned>(
        &self,
        client: &Client,
        resume_from: &mut Option<String>,
        sink: &mut impl FnMut(Change<T>),
    ) -> Result<(), ApiError> {
        // A watch that cannot be opened starts over with a list: a server that was away may be back from a backup,
        // with lower versions.
        let mut version = match resume_from.take() {
            Some(version) => version,
            None => {
                sink(Change::ListBegan);
                let version = self.for_each(client, |item| sink(Change::Listed(item))).await?;
                sink(Change::ListDone);
                version
            }
        };
        let url = self.url(&[
            ("watch", "true"),
            ("allowWatchBookmarks", "true"),
            ("timeoutSeconds", &WATCH_SECONDS.to_string()),
            ("resourceVersion", &version),
        ]);
        let mut body = match client.stream(&url, if self.metadata_only { METADATA } else { JSON }).await {
            Ok(body) => body,
            Err(error) => {
                // A busy server is not helped by a list, and neither is a missing permission.
                *resume_from = matches!(error.code(), Some(401 | 403 | 429 | 500)).then_some(version);
                return Err(error);
            }
        };
        sink(Change::Connected);
        let events = async {
            let mut buffer = Vec::new();
            while read_more(&mut body, &mut buffer).await? {
                let whole_lines = buffer.iter().rposition(|byte| *byte == b'\n').map_or(0, |end| end + 1);
                let lines = buffer.drain(..whole_lines);
                for line in
                    str::from_utf8(lines.as_slice()).map_err(|error| ApiError::Garbled(error.to_string()))?.lines()
                {
                    version = deliver(line, sink)?.to_string();
                }
            }
            Ok(())
        };
        let deadline = Duration::from_secs(WATCH_SECONDS) + GRACE;
        let result = timeout(deadline, events)
            .await
            .unwrap_or_else(|_| Err(ApiError::Unreachable("the watch went silent".to_owned())));
        *resume_from = matches!(result, Ok(()) | Err(ApiError::Unreachable(_))).then_some(version);
        result
    }
}

/// Returns the version that the line has brought the watch to.
fn deliver<T: DeserializeOwned + Versioned>(line: &str, sink: &mut impl FnMut(Change<T>)) -> Result<u64, ApiError> {
    let Line { r#type, object } = match serde_json::from_str::<Line<T>>(line) {
        Ok(event) if event.r#type != LineType::Error => event,
        unexpected => {
            let status = serde_json::from_str::<Line<Status>>(line).map_err(|e| unexpected.err().unwrap_or(e))?.object;
            return Err(ApiError::Refused { code: status.code, message: status.message, retry_after: None });
        }
    };
    let version = object.version();
    match r#type {
        LineType::Added | LineType::Modified => sink(Change::Applied(object)),
        LineType::Deleted => sink(Change::Deleted(object)),
        LineType::Bookmark | LineType::Error => {}
    }
    Ok(version)
}
