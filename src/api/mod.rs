//! The resources `NodeReadinessRule` and `NodeReadinessEvaluation`: their types, their CRDs, and a rule's checks in Rust.

mod crd;
mod evaluation;
mod lists;
mod requirements;
mod spec;
mod status;
pub mod syntax;
pub mod validation;

pub use crd::crd_yaml;
pub use evaluation::*;
pub use lists::List;
pub use requirements::*;
pub use spec::*;
pub use status::*;

pub const GROUP: &str = "readiness.node.x-k8s.io";
pub const API_VERSION: &str = "readiness.node.x-k8s.io/v1alpha1";
pub const KIND: &str = "NodeReadinessRule";
/// The label that `timeoutAction: Label` puts on a node.
pub const TIMED_OUT_LABEL: &str = "readiness.k8s.io/timed-out";
/// The condition that `timeoutAction: Condition` sets on a node.
pub const TIMED_OUT_CONDITION: &str = "ReadinessTimedOut";
pub const FINALIZER: &str = "readiness.node.x-k8s.io/cleanup-taints";
