//! The layer that counts requests, as `rest_client_requests_total`, and logs them at the level `trace`.

use std::{
    sync::Arc,
    task::{Context, Poll},
    time::Instant,
};

use futures::{FutureExt, future::BoxFuture};
use http::{Request, Response};
use kube::client::Body;
use tower::{Layer, Service};

use crate::telemetry::metrics::METRICS;

pub struct CountLayer {
    host: Arc<str>,
}

pub struct Count<S> {
    inner: S,
    host: Arc<str>,
}

impl CountLayer {
    pub fn new(host: &str) -> Self {
        Self { host: host.into() }
    }
}

impl<S> Layer<S> for CountLayer {
    type Service = Count<S>;

    fn layer(&self, inner: S) -> Count<S> {
        Count { inner, host: self.host.clone() }
    }
}

impl<S, B> Service<Request<Body>> for Count<S>
where
    S: Service<Request<Body>, Response = Response<B>, Future: Send + 'static>,
{
    type Response = S::Response;
    type Error = S::Error;
    type Future = BoxFuture<'static, Result<S::Response, S::Error>>;

    fn poll_ready(&mut self, context: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.inner.poll_ready(context)
    }

    fn call(&mut self, request: Request<Body>) -> Self::Future {
        let (method, host) = (request.method().clone(), self.host.clone());
        let (url, began) = (request.uri().clone(), Instant::now());
        let count = move |result: &Result<S::Response, S::Error>| {
            let status = result.as_ref().map(Response::status);
            let code = status.as_ref().map_or("<error>", |status| status.as_str());
            METRICS.requests.with_label_values(&[code, method.as_str(), &host]).inc();
            tracing::trace!("{method} {host}{url} {code} in {} ms", began.elapsed().as_millis());
        };
        self.inner.call(request).inspect(count).boxed()
    }
}
