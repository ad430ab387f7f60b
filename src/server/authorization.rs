//! Letting the API server decide who may scrape.

use std::sync::{Arc, Mutex};

use axum::{
    Router,
    extract::{Request, State},
    middleware::{self, Next},
    response::{IntoResponse, Response},
};
use http::{StatusCode, header};
use kube::Client;
use tokio::sync::Semaphore;

use crate::{
    cluster::{self, reviews},
    pacing::ProblemLog,
    process::lock,
};

/// Reviews are limited, or anyone who can reach the port could flood the API server with them.
const CONCURRENT_REVIEWS: usize = 4;

struct Reviewer {
    client: Client,
    turns: Semaphore,
    log: Mutex<ProblemLog>,
}

pub fn require_scrape_permission(routes: Router, client: Client) -> Router {
    let reviewer = Reviewer { client, turns: Semaphore::new(CONCURRENT_REVIEWS), log: Mutex::default() };
    routes.route_layer(middleware::from_fn_with_state(Arc::new(reviewer), guard))
}

async fn guard(State(reviewer): State<Arc<Reviewer>>, request: Request, next: Next) -> Response {
    let credentials =
        request.headers().get(header::AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' '));
    let verdict = match credentials.filter(|(scheme, token)| scheme.eq_ignore_ascii_case("bearer") && !token.is_empty())
    {
        Some((_, token)) => reviewer.review(token).await,
        None => Ok(StatusCode::UNAUTHORIZED),
    };
    match verdict {
        Ok(StatusCode::OK) => next.run(request).await,
        Ok(refusal) => (refusal, refusal.to_string()).into_response(),
        Err(error) => {
            lock(&reviewer.log).error(error);
            (StatusCode::INTERNAL_SERVER_ERROR, "the token could not be checked").into_response()
        }
    }
}

impl Reviewer {
    async fn review(&self, token: &str) -> Result<StatusCode, cluster::Error> {
        let _turn = self.turns.acquire().await;
        let Some(user) = reviews::authenticate(&self.client, token).await? else { return Ok(StatusCode::UNAUTHORIZED) };
        Ok(if reviews::may_get(&self.client, user, "/metrics").await? { StatusCode::OK } else { StatusCode::FORBIDDEN })
    }
}
