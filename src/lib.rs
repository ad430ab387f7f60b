//! Keeps a taint on each Kubernetes node until a `NodeReadinessRule` is met.
//!
//! The library exists to share code between three programs, and offers only their entry points.

mod api;
mod cluster;
mod controller;
mod fleet;
mod manager;
mod pacing;
mod plugin;
mod policy;
mod process;
mod reporter;
mod server;
#[cfg(test)]
mod simulation;
mod telemetry;
mod trust;

pub use manager::run_controller;
pub use plugin::run_plugin;
pub use reporter::run_reporter;

const CONTROLLER_NAME: &str = "node-readiness-controller";
/// Upstream's Lease has this name too, so that the two controllers never lead at the same time.
const LEASE_NAME: &str = "ba65f13e.readiness.node.x-k8s.io";
/// Where the shipped manifests put the controller.
const USUAL_NAMESPACE: &str = "nrr-system";
const VERSION: &str = env!("CARGO_PKG_VERSION");
