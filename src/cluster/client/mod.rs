//! Building a `kube::Client`. Its deadline, rate limit, leader fence and request metrics are tower layers.

mod connector;
mod fence;
mod refusal;
mod token_file;

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::anyhow;
use connector::{Answer, Transport};
pub use fence::Fence;
use http::{HeaderValue, Request, header};
use kube::{Client, Config, client::Body};
use tokio::{sync::Mutex, time::sleep};
use tower::{BoxError, ServiceBuilder, ServiceExt, service_fn};
use tower_http::timeout::ResponseBodyTimeoutLayer;

use crate::{pacing::RateLimit, telemetry::metrics::METRICS};

/// Admission webhooks get 10 s each by default, so a write can take longer than that and still be healthy.
const DEADLINE: Duration = Duration::from_secs(15);
/// The API server ends each watch after this long, so a healthy watch is never silent for longer.
pub const WATCH_SECONDS: u32 = 25;
/// A watch that is silent for this long is reported as broken. A second later kube would reopen it without a word.
const WATCH_SILENCE: Duration = Duration::from_secs(WATCH_SECONDS as u64 + 4);
/// A connection that is silent for this long is closed, even while it lies unused in the pool.
const CONNECTION_SILENCE: Duration = Duration::from_secs(35);

pub type SharedLimit = Arc<Mutex<RateLimit>>;

/// How one client differs from the others in a program.
#[derive(Default)]
pub struct Options {
    pub rate_limit: Option<SharedLimit>,
    /// Whether the client takes only the turns that others with the same rate limit leave unused.
    pub gives_way: bool,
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
    config.read_timeout = Some(CONNECTION_SILENCE.max(deadline));
    let host: Arc<str> = config.cluster_url.authority().map_or("", |authority| authority.as_str()).into();
    let transport = connector::transport(&config).map_err(explain)?;
    let counted = service_fn(move |request| send_and_count(transport.clone(), host.clone(), request));

    // A request passes through these from the top down. So the deadline starts after the wait for a turn, and the
    // fence is checked at the last moment. None retries, because a write must be planned again from the node as it is then.
    let service = ServiceBuilder::new()
        .filter_async(move |request| wait_for_turn(options.rate_limit.clone(), options.gives_way, request))
        .timeout(deadline)
        .layer(ResponseBodyTimeoutLayer::new(if options.is_for_watches { WATCH_SILENCE } else { deadline }))
        .and_then(refusal::unless_refused)
        .service_fn(move |request| fence::guard(options.fence.clone(), counted.clone(), request));
    Ok(Client::new(service, config.default_namespace))
}

/// This is what `--kube-api-qps` and `--kube-api-burst` do. tower's own rate limit has no burst.
async fn wait_for_turn(
    limit: Option<SharedLimit>,
    gives_way: bool,
    request: Request<Body>,
) -> Result<Request<Body>, BoxError> {
    let Some(shared) = limit else { return Ok(request) };
    loop {
        let mut limit = shared.lock().await;
        let in_use_for = limit.refilled_in(Instant::now());
        if !gives_way || in_use_for.is_zero() {
            // The lock is held during the wait, so a request that is dropped further back in the line has booked no turn.
            sleep(limit.book(Instant::now())).await;
            return Ok(request);
        }
        drop(limit);
        sleep(in_use_for).await;
    }
}

/// Counts the request in `rest_client_requests_total`, and logs it at the level `trace`.
async fn send_and_count(transport: Transport, host: Arc<str>, request: Request<Body>) -> Result<Answer, BoxError> {
    let (method, url, began) = (request.method().clone(), request.uri().clone(), Instant::now());
    let answer = transport.oneshot(request).await;
    let status = answer.as_ref().map(Answer::status);
    let code = status.as_ref().map_or("<error>", |status| status.as_str());
    METRICS.requests.with_label_values(&[code, method.as_str(), &host]).inc();
    tracing::trace!("{method} {host}{url} {code} in {} ms", began.elapsed().as_millis());
    answer
}

fn explain(error: anyhow::Error) -> anyhow::Error {
    // kube reports this as a fault of the private key.
    if error.root_cause().to_string().contains("UnsupportedCertVersion") {
        return anyhow!(
            "the client certificate is X.509 version 1, and this program's TLS library takes only version 3. Have it \
             signed again with an extension, such as extendedKeyUsage=clientAuth, or log in with a token"
        );
    }
    anyhow!("cannot use the cluster's credentials: {error}")
}

#[cfg(test)]
mod tests {
    use futures::future::join_all;

    use super::*;

    #[tokio::test]
    async fn a_client_that_gives_way_leaves_the_burst_to_the_others() {
        let limit = Arc::new(Mutex::new(RateLimit::new(Duration::from_secs(30), 3)));
        let send = |gives_way| wait_for_turn(Some(limit.clone()), gives_way, Request::new(Body::empty()));
        tokio::select! {
            biased;
            _ = join_all([true; 3].map(send)) => unreachable!("the client has used up the burst"),
            sent = join_all([false; 2].map(send)) => assert!(sent.iter().all(Result::is_ok)),
        }
    }
}
