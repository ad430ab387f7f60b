//! The layer behind `--kube-api-qps` and `--kube-api-burst`. tower's own rate limit has no burst.

use std::{
    pin::Pin,
    task::{Context, Poll, ready},
    time::Instant,
};

use tokio::time::{Sleep, sleep};
use tower::{Layer, Service};

use crate::pacing::RateLimit;

pub struct ThrottleLayer(Option<RateLimit>);

pub struct Throttle<S> {
    inner: S,
    limit: Option<RateLimit>,
    /// The wait for the turn that is booked for the next request.
    turn: Option<Pin<Box<Sleep>>>,
}

impl ThrottleLayer {
    pub fn new(limit: Option<RateLimit>) -> Self {
        Self(limit)
    }
}

impl<S> Layer<S> for ThrottleLayer {
    type Service = Throttle<S>;

    fn layer(&self, inner: S) -> Throttle<S> {
        Throttle { inner, limit: self.0.clone(), turn: None }
    }
}

impl<S: Service<R>, R> Service<R> for Throttle<S> {
    type Response = S::Response;
    type Error = S::Error;
    type Future = S::Future;

    fn poll_ready(&mut self, context: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        if let Some(limit) = &mut self.limit {
            let turn = self.turn.get_or_insert_with(|| Box::pin(sleep(limit.book(Instant::now()))));
            ready!(turn.as_mut().poll(context));
        }
        self.inner.poll_ready(context)
    }

    fn call(&mut self, request: R) -> S::Future {
        self.turn = None;
        self.inner.call(request)
    }
}
