//! The shipped manifests on real nodes, each with containerd and a kubelet. `make e2e` runs these, one at a time.
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic, clippy::indexing_slicing)]

#[path = "../support/mod.rs"]
mod support;

mod checks;
mod controller;
mod gates;
mod harness;
mod reboots;
