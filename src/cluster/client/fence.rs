//! The layer that stops a replica from writing once its Lease may have passed to another.

use std::{sync::Arc, time::Instant};

use arc_swap::ArcSwap;
use http::{Method, Request};
use kube::client::Body;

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

/// The filter that refuses writes while the fence is closed. It checks each write, because a process that was paused
/// can wake up after its Lease has expired.
pub fn guard(fence: Option<Fence>) -> impl Fn(Request<Body>) -> Result<Request<Body>, NotLeader> + Clone {
    move |request| match &fence {
        Some(fence) if request.method() != Method::GET && !fence.is_open() => Err(NotLeader),
        _ => Ok(request),
    }
}
