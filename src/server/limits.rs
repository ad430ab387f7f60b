//! Serving a port within limits, so that no client can use up the process's memory.

use std::{net::TcpListener, sync::Arc, time::Duration};

use axum::{Extension, Router};
use http::StatusCode;
use hyper_util::rt::TokioTimer;
use tokio::sync::{AcquireError, Semaphore};
use tower_http::timeout::TimeoutLayer;

use super::Certificate;

/// How many connections a port serves at once. Further ones wait in the kernel's queue.
pub const CONNECTIONS: usize = 64;
/// The webhook serves fewer, because it is the only port that reads a body, and each can be megabytes.
pub const WEBHOOK_CONNECTIONS: usize = 8;
/// The time for a TLS handshake, and again for the headers.
const HEADER_TIME: Duration = Duration::from_secs(5);
/// This leaves room for a large bearer token.
const HEADER_BYTES: usize = 32 << 10;
/// The time from the headers to the answer, with the reading of the body.
const REQUEST_TIME: Duration = Duration::from_secs(20);

/// Returns only if the server cannot go on.
pub async fn serve(
    listener: TcpListener,
    routes: Router,
    certificate: Option<Certificate>,
    connections: usize,
) -> anyhow::Result<()> {
    // A connection serves one request, so that an idle one never keeps a turn. HTTP/2 has no limit on header time.
    let mut server = axum_server::from_tcp(listener)?.http1_only();
    let mut http = server.http_builder().http1();
    http.keep_alive(false).timer(TokioTimer::new()).header_read_timeout(HEADER_TIME).max_buf_size(HEADER_BYTES);

    let routes = routes.layer(TimeoutLayer::with_status_code(StatusCode::REQUEST_TIMEOUT, REQUEST_TIME));
    let turns = Arc::new(Semaphore::new(connections));
    // Each connection's service keeps a permit, which is returned when the connection ends.
    let service = tower::service_fn(move |_| {
        let (routes, turns) = (routes.clone(), turns.clone());
        async move { Ok::<_, AcquireError>(routes.layer(Extension(Arc::new(turns.acquire_owned().await?)))) }
    });
    let Some(certificate) = certificate else { return Ok(server.serve(service).await?) };
    tokio::select! {
        result = server.acceptor(certificate.acceptor().handshake_timeout(HEADER_TIME)).serve(service) => Ok(result?),
        never = certificate.keep_current() => never,
    }
}
