//! What the programs serve over HTTP: probes, metrics and the validating webhook.

mod address;
mod authorization;
mod tls;
mod webhook;

pub use address::BindAddress;
pub use authorization::require_scrape_permission;
pub use tls::Certificate;
pub use webhook::webhook;

use std::{net::TcpListener, sync::Arc, time::Instant};

use axum::{Router, extract::State, response::IntoResponse, routing::get};
use http::{StatusCode, header};
use prometheus::{TEXT_FORMAT, TextEncoder, proto::MetricFamily};

use crate::controller::Controller;

pub fn probes(controller: Arc<Controller>) -> Router {
    async fn healthz(State(controller): State<Arc<Controller>>) -> (StatusCode, String) {
        match controller.health.hung_task(Instant::now()) {
            None => (StatusCode::OK, "ok".to_owned()),
            Some(task) => (StatusCode::INTERNAL_SERVER_ERROR, format!("the {task} hangs")),
        }
    }
    async fn readyz(State(controller): State<Arc<Controller>>) -> (StatusCode, &'static str) {
        match controller.is_ready() {
            true => (StatusCode::OK, "ok"),
            false => (StatusCode::SERVICE_UNAVAILABLE, "rules and nodes are not loaded yet; the log says why"),
        }
    }
    Router::new().route("/healthz", get(healthz)).route("/readyz", get(readyz)).with_state(controller)
}

pub fn metrics(gather: impl Fn() -> Vec<MetricFamily> + Clone + Send + Sync + 'static) -> Router {
    let scrape = async move || match TextEncoder::new().encode_to_string(&gather()) {
        Ok(text) => ([(header::CONTENT_TYPE, TEXT_FORMAT)], text).into_response(),
        Err(error) => (StatusCode::INTERNAL_SERVER_ERROR, error.to_string()).into_response(),
    };
    Router::new().route("/metrics", get(scrape))
}

/// Returns only if the server cannot go on.
pub async fn serve(listener: TcpListener, routes: Router, certificate: Option<Certificate>) -> anyhow::Result<()> {
    let (server, service) = (axum_server::from_tcp(listener)?, routes.into_make_service());
    let Some(certificate) = certificate else { return Ok(server.serve(service).await?) };
    tokio::select! {
        result = server.acceptor(certificate.acceptor()).serve(service) => Ok(result?),
        never = certificate.keep_current() => never,
    }
}
