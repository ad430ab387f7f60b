//! Decisions across the modules: by example, and by seeded property.

mod deadlocks;
mod examples;
pub mod properties;
