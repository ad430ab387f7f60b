//! Every decision, as pure functions: no client, no async, and no clock but the one in [`World`].
//!
//! For one node, [`requirement`] says what it shows, [`stance`] what each rule wants of it, [`sharing`] what
//! becomes of each taint, and [`plan`] what to [`mod@write`]. For one rule, [`budget`] shares out its room, [`census`]
//! counts, and [`status`] reports.

pub mod advice;
pub mod budget;
pub mod change;
pub mod counts;
pub mod daemon_set;
pub mod decision;
#[cfg(test)]
pub mod fixtures;
pub mod memory;
pub mod node;
pub mod plan;
pub mod preview;
pub mod record;
pub mod requirement;
pub mod rule;
pub mod selector;
pub mod sharing;
pub mod status;
#[cfg(test)]
mod tests;
pub mod text;
pub mod time;

use std::time::{Duration, Instant};

use daemon_set::DaemonSets;
use rule::RuleSet;
use time::Moment;

/// All that a decision reads besides the node.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub rules: &'a RuleSet,
    pub daemon_sets: &'a DaemonSets,
    /// The wall clock, for times that the cluster stores.
    pub now: Moment,
    /// The monotonic clock, for what this process has seen itself.
    pub tick: Instant,
    /// How long nodes have been watched without a break.
    pub watched_for: Duration,
    pub forecast: Forecast<'a>,
}

/// Whether to decide for this instant, or to predict.
#[derive(Clone, Copy, PartialEq)]
pub enum Forecast<'a> {
    Now,
    /// Once `holdAfter` and `releaseAfter` have run out.
    Settled,
    /// The same for this one rule, as if it were not in dry run.
    Enforcing(&'a text::Text),
}
