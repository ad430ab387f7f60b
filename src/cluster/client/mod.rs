//! Building a `kube::Client`. Its deadline, rate limit, leader fence and request metrics are tower layers.

mod count;
mod fence;
mod refusal;
mod throttle;

use std::{path::Path, time::Duration};

pub use fence::Fence;
use http::{HeaderValue, header};
use kube::{
    Client, Config,
    client::ClientBuilder,
    config::{KubeConfigOptions, Kubeconfig},
};
use tower::ServiceBuilder;
use tower_http::timeout::ResponseBodyTimeoutLayer;

use super::root_cause;
use crate::pacing::RateLimit;

/// Admission webhooks get 10 s each by default, so a write can take longer than that and still be healthy.
const DEADLINE: Duration = Duration::from_secs(15);
/// The API server ends each watch after this long, so a healthy watch is never silent for longer.
pub(super) const WATCH_SECONDS: u32 = 25;
/// A watch that is silent for this long is reported as broken. A second later kube would reopen it without a word.
const WATCH_SILENCE: Duration = Duration::from_secs(WATCH_SECONDS as u64 + 4);
/// A connection that is silent for this long is closed, even while it lies unused in the pool.
const CONNECTION_SILENCE: Duration = Duration::from_secs(35);

#[derive(Debug, thiserror::Error)]
#[error("cannot load the cluster's credentials: {0}. Pass --kubeconfig or set KUBECONFIG, or run inside a cluster")]
pub struct LoadConfigError(String);

impl LoadConfigError {
    fn new(error: impl std::error::Error) -> Self {
        let (outer, cause) = (error.to_string(), root_cause(&error));
        Self(if outer.contains(&cause) { outer } else { format!("{outer}: {cause}") })
    }
}

pub async fn load_config(kubeconfig: Option<&Path>, context: Option<String>) -> Result<Config, LoadConfigError> {
    let options = KubeConfigOptions { context, ..KubeConfigOptions::default() };
    match kubeconfig {
        Some(path) => {
            let file = Kubeconfig::read_from(path).map_err(LoadConfigError::new)?;
            Config::from_custom_kubeconfig(file, &options).await.map_err(LoadConfigError::new)
        }
        None if options.context.is_some() => Config::from_kubeconfig(&options).await.map_err(LoadConfigError::new),
        None => Config::infer().await.map_err(LoadConfigError::new),
    }
}

/// How one client differs from the others in a program.
#[derive(Default)]
pub struct Options {
    pub rate_limit: Option<RateLimit>,
    /// With a fence, the client writes only while this replica holds the Lease.
    pub fence: Option<Fence>,
    /// A watch may pause between events for longer than any other answer.
    pub is_for_watches: bool,
}

/// Makes a client with connections of its own. `program` is its user agent, and so its field manager.
pub fn connect(mut config: Config, program: &str, options: Options) -> Result<Client, LoadConfigError> {
    let user_agent = HeaderValue::try_from(format!("{program}/{}", crate::VERSION)).map_err(LoadConfigError::new)?;
    config.headers.push((header::USER_AGENT, user_agent));
    // Callers retry by themselves, because a write must be planned again from the node as it is by then.
    config.default_retry = false;
    config.read_timeout = Some(CONNECTION_SILENCE);
    config.reset_reader_on_write = true;
    let host = config.cluster_url.authority().map_or("", |authority| authority.as_str());

    // A request passes through these from the top down. So the deadline starts after the wait for a turn, and the
    // fence is checked at the last moment.
    let layers = ServiceBuilder::new()
        .layer(throttle::ThrottleLayer::new(options.rate_limit))
        .timeout(DEADLINE)
        .layer(ResponseBodyTimeoutLayer::new(if options.is_for_watches { WATCH_SILENCE } else { DEADLINE }))
        .and_then(refusal::unless_refused)
        .layer(fence::FenceLayer(options.fence))
        .layer(count::CountLayer::new(host));
    Ok(ClientBuilder::try_from(config).map_err(LoadConfigError::new)?.with_layer(&layers).build())
}
