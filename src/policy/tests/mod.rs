//! Decisions across the modules: by example, and by seeded property.

mod checks;
mod deadlocks;
mod examples;
pub mod properties;
