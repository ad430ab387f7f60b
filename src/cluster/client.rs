//! Requests with a deadline, no hidden retries, and an optional rate limit and leadership fence.

use std::{
    path::Path,
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use http::{HeaderValue, Method, Request, header};
use http_body_util::BodyExt;
use kube::{
    Config,
    client::Body,
    config::{KubeConfigOptions, Kubeconfig},
    core::Status,
};
use serde::{Serialize, de::DeserializeOwned};
use tokio::time::timeout;

use super::{
    error::{ApiError, root_cause},
    lease::Fence,
    lock,
    pacing::{LONGEST_RETRY, RateLimit},
};
use crate::telemetry::metrics::METRICS;

/// Admission webhooks get 10 s each by default, so a write can legitimately take longer than that.
pub const DEADLINE: Duration = Duration::from_secs(15);
/// A connection that stays silent this long is dead, in use or pooled: even a watch ends sooner.
const SILENCE: Duration = Duration::from_secs(35);

pub const JSON: &str = "application/json";
pub const TABLE: &str = "application/json;as=Table;g=meta.k8s.io;v=v1";
pub const METADATA: &str = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1";
pub const METADATA_LIST: &str = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1";

#[derive(Debug, thiserror::Error)]
#[error("cannot load the cluster's credentials: {0}. Pass --kubeconfig or set KUBECONFIG, or run inside a cluster")]
pub struct ConfigError(String);

fn config_error(error: impl std::error::Error) -> ConfigError {
    let (outer, cause) = (error.to_string(), root_cause(&error));
    ConfigError(if outer.contains(&cause) { outer } else { format!("{outer}: {cause}") })
}

pub async fn load_config(kubeconfig: Option<&Path>, context: Option<String>) -> Result<Config, ConfigError> {
    let options = KubeConfigOptions { context, ..KubeConfigOptions::default() };
    match kubeconfig {
        Some(path) => {
            let file = Kubeconfig::read_from(path).map_err(config_error)?;
            Config::from_custom_kubeconfig(file, &options).await.map_err(config_error)
        }
        None if options.context.is_some() => Config::from_kubeconfig(&options).await.map_err(config_error),
        None => Config::infer().await.map_err(config_error),
    }
}

#[derive(Clone)]
pub struct Client {
    inner: kube::Client,
    host: Arc<str>,
    rate_limit: Option<Arc<Mutex<RateLimit>>>,
    fence: Option<Fence>,
}

impl Client {
    /// A client with connections of its own. `program` is its user agent, and so its field manager.
    pub fn new(mut config: Config, program: &str) -> Result<Self, ConfigError> {
        let agent = HeaderValue::try_from(format!("{program}/{}", crate::VERSION)).map_err(config_error)?;
        config.headers.push((header::USER_AGENT, agent));
        config.default_retry = false;
        config.read_timeout = Some(SILENCE);
        config.reset_reader_on_write = true;
        let host = config.cluster_url.authority().map_or("", |authority| authority.as_str()).into();
        Ok(Self { inner: kube::Client::try_from(config).map_err(config_error)?, host, rate_limit: None, fence: None })
    }

    pub fn limited(self, rate_limit: Option<RateLimit>) -> Self {
        Self { rate_limit: rate_limit.map(|limit| Arc::new(Mutex::new(limit))), ..self }
    }

    /// A client that writes only while the fence is open.
    pub fn fenced(&self, fence: Fence) -> Self {
        Self { fence: Some(fence), ..self.clone() }
    }

    pub async fn get<T: DeserializeOwned>(&self, path: &str) -> Result<T, ApiError> {
        self.get_as(path, JSON).await
    }

    pub async fn get_as<T: DeserializeOwned>(&self, path: &str, accept: &str) -> Result<T, ApiError> {
        self.exchange(Request::get(path).header(header::ACCEPT, accept), Vec::new()).await
    }

    pub async fn patch<T: DeserializeOwned>(&self, path: &str, patch: &impl Serialize) -> Result<T, ApiError> {
        self.write(Method::PATCH, "application/merge-patch+json", path, patch).await
    }

    pub async fn create<T: DeserializeOwned>(&self, path: &str, object: &impl Serialize) -> Result<T, ApiError> {
        self.write(Method::POST, JSON, path, object).await
    }

    pub async fn replace<T: DeserializeOwned>(&self, path: &str, object: &impl Serialize) -> Result<T, ApiError> {
        self.write(Method::PUT, JSON, path, object).await
    }

    /// The deadline covers the start of the answer; the caller must bound the rest.
    pub async fn stream(&self, path: &str, accept: &str) -> Result<Body, ApiError> {
        self.take_turn().await;
        let response = self.send(Request::get(path).header(header::ACCEPT, accept), Vec::new());
        timeout(DEADLINE, response).await.map_err(|_| ApiError::timed_out(DEADLINE))?
    }

    async fn write<T: DeserializeOwned>(
        &self,
        method: Method,
        content_type: &str,
        path: &str,
        body: &impl Serialize,
    ) -> Result<T, ApiError> {
        let request = Request::builder().method(method).uri(path).header(header::CONTENT_TYPE, content_type);
        self.exchange(request, serde_json::to_vec(body)?).await
    }

    async fn exchange<T: DeserializeOwned>(
        &self,
        request: http::request::Builder,
        body: Vec<u8>,
    ) -> Result<T, ApiError> {
        self.take_turn().await;
        let whole = async { collect(self.send(request, body).await?).await };
        let answer = timeout(DEADLINE, whole).await.map_err(|_| ApiError::timed_out(DEADLINE))??;
        Ok(serde_json::from_slice(&answer)?)
    }

    async fn take_turn(&self) {
        if let Some(limit) = &self.rate_limit {
            let wait = lock(limit).book(Instant::now());
            tokio::time::sleep(wait).await;
        }
    }

    async fn send(&self, request: http::request::Builder, body: Vec<u8>) -> Result<Body, ApiError> {
        let request = request.body(Body::from(body)).map_err(|error| ApiError::unreachable(&error))?;
        let method = request.method().clone();
        // Checked for each write, because a process that was paused can wake up after its lease has gone.
        if method != Method::GET && self.fence.as_ref().is_some_and(|fence| !fence.is_open()) {
            return Err(ApiError::NotLeader);
        }
        let response = self.inner.send(request).await;
        let code = response.as_ref().map(|response| response.status());
        let code = code.as_ref().map_or("<error>", |code| code.as_str());
        METRICS.requests.with_label_values(&[code, method.as_str(), &self.host]).inc();

        let (head, body) = response.map_err(|error| ApiError::unreachable(&error))?.into_parts();
        if head.status.is_success() {
            return Ok(body);
        }
        let answer = collect(body).await?;
        let message = serde_json::from_slice::<Status>(&answer)
            .map_or_else(|_| String::from_utf8_lossy(&answer).trim().to_owned(), |status| status.message);
        let seconds = head.headers.get(header::RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse().ok());
        Err(ApiError::Refused {
            code: head.status.as_u16(),
            message: if message.is_empty() { head.status.to_string() } else { message },
            retry_after: seconds.map(|seconds| Duration::from_secs(seconds).min(LONGEST_RETRY)),
        })
    }
}

/// Appends the next piece of `body`. False at its end.
pub async fn read_more(body: &mut Body, into: &mut Vec<u8>) -> Result<bool, ApiError> {
    let Some(frame) = body.frame().await else { return Ok(false) };
    if let Some(data) = frame.map_err(|error| ApiError::unreachable(&error))?.data_ref() {
        into.extend_from_slice(data);
    }
    Ok(true)
}

async fn collect(mut body: Body) -> Result<Vec<u8>, ApiError> {
    let mut whole = Vec::new();
    while read_more(&mut body, &mut whole).await? {}
    Ok(whole)
}
