//! The layer that stops a replica from writing once its Lease may have passed to another.

use std::{future::poll_fn, pin::pin, sync::Arc, task::Poll, time::Instant};

use arc_swap::ArcSwap;
use http::{Method, Request};
use kube::client::Body;
use tower::{BoxError, Service, ServiceExt};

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

/// Passes on a read, and a write while the fence is open. Without a fence, every request passes.
///
/// A write is sent only once it has its connection, and the process may be paused while it waits for that. So the fence is
/// checked again before each step that the write takes.
pub async fn guard<S>(fence: Option<Fence>, inner: S, request: Request<Body>) -> Result<S::Response, BoxError>
where
    S: Service<Request<Body>, Error = BoxError>,
{
    let fence = if request.method() == Method::GET { None } else { fence };
    let is_open = || fence.as_ref().is_none_or(Fence::is_open);
    if !is_open() {
        return Err(NotLeader.into());
    }
    let mut answer = pin!(inner.oneshot(request));
    poll_fn(|context| match is_open() {
        true => answer.as_mut().poll(context),
        // This is not `NotLeader`, because the write may have left already.
        false => Poll::Ready(Err("the Lease ran out while the write was on its way".into())),
    })
    .await
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use futures::{FutureExt, channel::oneshot};

    use super::*;

    /// Sends a request whose connection is made only after `meanwhile`.
    fn send(fence: &Fence, method: Method, meanwhile: impl FnOnce()) -> Result<&'static str, BoxError> {
        let (connect, connected) = oneshot::channel::<()>();
        let connected = connected.shared();
        let transport = tower::service_fn(move |_| connected.clone().map(|_| Ok("sent")));
        let request = Request::builder().method(method).body(Body::empty()).unwrap();
        let mut answer = pin!(guard(Some(fence.clone()), transport, request));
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
