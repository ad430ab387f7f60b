//! Decisions across the modules: by example, and by seeded property.

mod examples;
mod properties;
