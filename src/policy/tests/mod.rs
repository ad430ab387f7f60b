//! Decisions across the modules: by example, and by seeded property.

mod checks;
mod condemning;
mod deadlocks;
mod evaluations;
mod examples;
mod pod_outcomes;
pub mod properties;
