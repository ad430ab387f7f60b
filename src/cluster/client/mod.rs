//! Building a `kube::Client`. Its deadline, rate limit, leader fence and request metrics are tower layers.

mod count;
mod fence;
mod refusal;
mod socks;
mod throttle;

use std::time::Duration;

use anyhow::anyhow;
pub use fence::Fence;
use http::{HeaderValue, header};
use kube::{Client, Config, client::ClientBuilder};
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

/// How one client differs from the others in a program.
#[derive(Default)]
pub struct Options {
    pub rate_limit: Option<RateLimit>,
    /// With a fence, the client writes only while this replica holds the Lease.
    pub fence: Option<Fence>,
    /// A watch may pause between events for longer than any other answer.
    pub is_for_watches: bool,
    /// How long to wait for an answer, if not for the usual time.
    pub deadline: Option<Duration>,
}

/// Makes a client with connections of its own. `program` is its user agent, and so its field manager.
pub fn connect(mut config: Config, program: &str, options: Options) -> anyhow::Result<Client> {
    let user_agent = HeaderValue::try_from(format!("{program}/{}", crate::VERSION))?;
    let deadline = options.deadline.unwrap_or(DEADLINE);
    config.headers.push((header::USER_AGENT, user_agent));
    // Callers retry by themselves, because a write must be planned again from the node as it is by then.
    config.default_retry = false;
    config.read_timeout = Some(CONNECTION_SILENCE.max(deadline));
    config.reset_reader_on_write = true;
    let host = config.cluster_url.authority().map_or("", |authority| authority.as_str());

    // A request passes through these from the top down. So the deadline starts after the wait for a turn, and the
    // fence is checked at the last moment.
    let layers = ServiceBuilder::new()
        .layer(throttle::ThrottleLayer::new(options.rate_limit))
        .timeout(deadline)
        .layer(ResponseBodyTimeoutLayer::new(if options.is_for_watches { WATCH_SILENCE } else { deadline }))
        .and_then(refusal::unless_refused)
        .layer(fence::FenceLayer(options.fence))
        .layer(count::CountLayer::new(host));
    let builder = match socks::login(&config) {
        Some(login) => socks::builder(&config, login),
        None => ClientBuilder::try_from(config),
    };
    Ok(builder.map_err(explain)?.with_layer(&layers).build())
}

fn explain(error: kube::Error) -> anyhow::Error {
    // kube reports this as a fault of the private key.
    if root_cause(&error).contains("UnsupportedCertVersion") {
        return anyhow!(
            "the client certificate is X.509 version 1, and this program's TLS library takes only version 3. Have it \
             signed again with an extension, such as extendedKeyUsage=clientAuth, or log in with a token"
        );
    }
    anyhow!("cannot use the cluster's credentials: {error}")
}
