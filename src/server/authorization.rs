//! Letting the API server decide who may scrape.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use axum::{
    Router,
    extract::{Request, State},
    middleware::{self, Next},
    response::{IntoResponse, Response},
};
use http::{StatusCode, header};
use kube::Client;
use tokio::sync::Semaphore;

use super::reviews;
use crate::{cluster, pacing::ProblemLog, process::lock};

/// Reviews are limited, or anyone who can reach the port could flood the API server with them.
const CONCURRENT_REVIEWS: usize = 4;
/// How long a token that was let in is not reviewed again.
const ALLOWED_FOR: Duration = Duration::from_secs(60);
/// A refusal is kept for less, so that a new binding soon counts.
const REFUSED_FOR: Duration = Duration::from_secs(10);
/// How many tokens are kept with each verdict. So made-up tokens cannot crowd out real ones, or fill the memory.
const TOKENS_PER_VERDICT: usize = 32;

/// Each recent token's verdict, and when that runs out.
#[derive(Default)]
struct Verdicts(HashMap<String, (StatusCode, Instant)>);

impl Verdicts {
    fn get(&self, token: &str, now: Instant) -> Option<StatusCode> {
        self.0.get(token).filter(|(_, until)| now < *until).map(|(verdict, _)| *verdict)
    }

    fn keep(&mut self, token: &str, verdict: StatusCode, now: Instant) {
        self.0.retain(|_, (_, until)| now < *until);
        if self.0.values().filter(|(other, _)| *other == verdict).count() < TOKENS_PER_VERDICT {
            let lasts = if verdict == StatusCode::OK { ALLOWED_FOR } else { REFUSED_FOR };
            self.0.insert(token.to_owned(), (verdict, now + lasts));
        }
    }
}

struct Reviewer {
    client: Client,
    turns: Semaphore,
    verdicts: Mutex<Verdicts>,
    log: Mutex<ProblemLog>,
}

pub fn require_scrape_permission(routes: Router, client: Client) -> Router {
    let reviewer = Reviewer {
        client,
        turns: Semaphore::new(CONCURRENT_REVIEWS),
        verdicts: Mutex::default(),
        log: Mutex::default(),
    };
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
        if let Some(verdict) = lock(&self.verdicts).get(token, Instant::now()) {
            return Ok(verdict);
        }
        let _turn = self.turns.acquire().await;
        let verdict = match reviews::authenticate(&self.client, token).await? {
            None => StatusCode::UNAUTHORIZED,
            Some(user) => match reviews::may_get(&self.client, user, "/metrics").await? {
                true => StatusCode::OK,
                false => StatusCode::FORBIDDEN,
            },
        };
        lock(&self.verdicts).keep(token, verdict, Instant::now());
        Ok(verdict)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn verdicts_run_out_and_strangers_crowd_out_no_reader() {
        let (mut verdicts, now) = (Verdicts::default(), Instant::now());
        (0..1000).for_each(|n| verdicts.keep(&n.to_string(), StatusCode::UNAUTHORIZED, now));
        verdicts.keep("reader", StatusCode::OK, now);
        assert_eq!(verdicts.0.len(), TOKENS_PER_VERDICT + 1);
        let known =
            |token| [9, 10, 59, 60].map(|later| verdicts.get(token, now + Duration::from_secs(later)).is_some());
        assert_eq!((known("0"), known("reader")), ([true, false, false, false], [true, true, true, false]));
    }
}
