//! Decisions across the modules: by example, and by seeded property.

mod examples;
pub mod properties;
