//! What the programs serve over HTTP: probes, metrics and the validating webhook.

mod address;
mod authorization;
mod limits;
mod reviews;
mod tls;
mod webhook;

pub use address::BindAddress;
pub use authorization::require_scrape_permission;
pub use limits::{CONNECTIONS, WEBHOOK_CONNECTIONS, serve};
pub use tls::Certificate;
pub use webhook::webhook;

use std::{sync::Arc, time::Instant};

use axum::{Router, extract::State, response::IntoResponse, routing::get};
use http::{StatusCode, header};
use prometheus::{TEXT_FORMAT, TextEncoder, proto::MetricFamily};

use crate::controller::Operator;

pub fn probes(operator: Arc<Operator>) -> Router {
    async fn healthz(State(operator): State<Arc<Operator>>) -> (StatusCode, String) {
        match operator.health.hung_task(Instant::now()) {
            None => (StatusCode::OK, "ok".to_owned()),
            Some(task) => (StatusCode::INTERNAL_SERVER_ERROR, format!("the {task} hangs")),
        }
    }
    async fn readyz(State(operator): State<Arc<Operator>>) -> (StatusCode, &'static str) {
        match operator.is_ready() {
            true => (StatusCode::OK, "ok"),
            false => (StatusCode::SERVICE_UNAVAILABLE, "rules and nodes are not loaded yet; the log says why"),
        }
    }
    Router::new().route("/healthz", get(healthz)).route("/readyz", get(readyz)).with_state(operator)
}

pub fn metrics<F: Future<Output = Vec<MetricFamily>> + Send>(
    gather: impl Fn() -> F + Clone + Send + Sync + 'static,
) -> Router {
    let scrape = move || async move {
        match TextEncoder::new().encode_to_string(&gather().await) {
            Ok(text) => ([(header::CONTENT_TYPE, TEXT_FORMAT)], text).into_response(),
            Err(error) => (StatusCode::INTERNAL_SERVER_ERROR, error.to_string()).into_response(),
        }
    };
    Router::new().route("/metrics", get(scrape))
}
