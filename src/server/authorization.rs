//! Letting the API server decide who may scrape.

use std::sync::{Arc, Mutex};

use axum::{
    Router,
    extract::{Request, State},
    middleware::{self, Next},
    response::{IntoResponse, Response},
};
use http::{StatusCode, header};
use k8s_openapi::api::{authentication::v1::TokenReview, authorization::v1::SubjectAccessReview};
use serde_json::json;
use tokio::sync::Semaphore;

use crate::cluster::{client::Client, error::ApiError, lock, pacing::Retry};

/// Anyone who can reach the port can ask for a review, and must not be able to flood the API server that way.
const CONCURRENT_REVIEWS: usize = 4;

struct Reviewer {
    client: Client,
    turns: Semaphore,
    log: Mutex<Retry>,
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
            lock(&reviewer.log).complain(format!("cannot check who asks for metrics: {}", error.with_advice()));
            (StatusCode::INTERNAL_SERVER_ERROR, "the token could not be checked").into_response()
        }
    }
}

impl Reviewer {
    async fn review(&self, token: &str) -> Result<StatusCode, ApiError> {
        let _turn = self.turns.acquire().await;
        let question = json!({"spec": {"token": token}});
        let answer: TokenReview = self.client.create("/apis/authentication.k8s.io/v1/tokenreviews", &question).await?;
        let Some(user) =
            answer.status.filter(|status| status.authenticated == Some(true)).and_then(|status| status.user)
        else {
            return Ok(StatusCode::UNAUTHORIZED);
        };
        let question = json!({"spec": {
            "user": user.username,
            "uid": user.uid,
            "groups": user.groups,
            "extra": user.extra,
            "nonResourceAttributes": {"verb": "get", "path": "/metrics"},
        }});
        let answer: SubjectAccessReview =
            self.client.create("/apis/authorization.k8s.io/v1/subjectaccessreviews", &question).await?;
        Ok(if answer.status.is_some_and(|status| status.allowed) { StatusCode::OK } else { StatusCode::FORBIDDEN })
    }
}
