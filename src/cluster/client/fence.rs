//! The layer that stops a replica from writing once its Lease may have passed to another.

use std::{
    future::{poll_fn, ready},
    sync::Arc,
    task::{Context, Poll},
    time::Instant,
};

use arc_swap::ArcSwap;
use futures::{FutureExt, future::BoxFuture};
use http::{Method, Request};
use kube::client::Body;
use tower::{BoxError, Layer, Service};

use crate::cluster::error::NotLeader;

/// The instant until which this process may write. The elector moves it forward with each renewal.
#[derive(Clone)]
pub struct Fence(Arc<ArcSwap<Instant>>);

impl Fence {
    pub fn closed() -> Self {
        Self(Arc::new(ArcSwap::from_pointee(Instant::now())))
    }

    pub fn is_open(&self) -> bool {
        Instant::now() < self.closes_at()
    }

    pub fn closes_at(&self) -> Instant {
        **self.0.load()
    }

    pub fn close_at(&self, instant: Instant) {
        self.0.store(Arc::new(instant));
    }
}

/// Without a fence, every request passes.
pub struct FenceLayer(pub Option<Fence>);

#[derive(Clone)]
pub struct Fenced<S> {
    inner: S,
    fence: Option<Fence>,
}

impl<S> Layer<S> for FenceLayer {
    type Service = Fenced<S>;

    fn layer(&self, inner: S) -> Fenced<S> {
        Fenced { inner, fence: self.0.clone() }
    }
}

impl<S> Service<Request<Body>> for Fenced<S>
where
    S: Service<Request<Body>, Response: Send + 'static, Error = BoxError, Future: Send + 'static>,
{
    type Response = S::Response;
    type Error = BoxError;
    type Future = BoxFuture<'static, Result<S::Response, BoxError>>;

    fn poll_ready(&mut self, context: &mut Context<'_>) -> Poll<Result<(), BoxError>> {
        self.inner.poll_ready(context)
    }

    /// A write is sent only once it has its connection, and the process may be paused while it waits for that. So the
    /// fence is checked again before each step that the write takes.
    fn call(&mut self, request: Request<Body>) -> Self::Future {
        let Some(fence) = self.fence.clone().filter(|_| request.method() != Method::GET) else {
            return self.inner.call(request).boxed();
        };
        if !fence.is_open() {
            return ready(Err(NotLeader.into())).boxed();
        }
        let mut write = self.inner.call(request).boxed();
        poll_fn(move |context| match fence.is_open() {
            true => write.poll_unpin(context),
            // This is not `NotLeader`, because the write may have left already.
            false => Poll::Ready(Err("the Lease ran out while the write was on its way".into())),
        })
        .boxed()
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use futures::channel::oneshot;

    use super::*;

    /// Sends a request whose connection is made only after `meanwhile`.
    fn send(fence: &Fence, method: Method, meanwhile: impl FnOnce()) -> Result<&'static str, BoxError> {
        let (connect, connected) = oneshot::channel::<()>();
        let connected = connected.shared();
        let transport = tower::service_fn(move |_| connected.clone().map(|_| Ok("sent")));
        let request = Request::builder().method(method).body(Body::empty()).unwrap();
        let mut answer = FenceLayer(Some(fence.clone())).layer(transport).call(request);
        (&mut answer).now_or_never().unwrap_or_else(|| {
            meanwhile();
            connect.send(()).unwrap();
            answer.now_or_never().unwrap()
        })
    }

    #[test]
    fn a_write_that_waits_for_its_connection_while_the_fence_closes_is_never_sent() {
        let fence = Fence::closed();
        assert!(send(&fence, Method::PATCH, || {}).unwrap_err().is::<NotLeader>());
        assert_eq!(send(&fence, Method::GET, || {}).unwrap(), "sent");
        fence.close_at(Instant::now() + Duration::from_secs(3600));
        assert_eq!(send(&fence, Method::PATCH, || {}).unwrap(), "sent");
        assert!(!send(&fence, Method::PATCH, || fence.close_at(Instant::now())).unwrap_err().is::<NotLeader>());
    }
}
