//! All that decisions read besides the nodes. It is kept apart so that it can be borrowed while a node is changed.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use crate::policy::{
    plan::{Context, Forecast},
    requirements::sources::Sources,
    rule::RuleSet,
    takeover::{Takeover, UpstreamHolds},
    time::Now,
};

#[derive(Default)]
pub struct View {
    pub rules: Arc<RuleSet>,
    /// When the read of these rules began. It is `None` until the first read.
    pub rules_as_of: Option<Instant>,
    pub statuses_as_of: Option<Instant>,
    pub upstream_holds: Arc<UpstreamHolds>,
    pub takeover: Takeover,
    pub sources: Sources,
    /// Since when the watch of nodes has been open without a break.
    pub watching_since: Option<Instant>,
    /// Since when every read of the rules has been answered promptly.
    pub in_contact_since: Option<Instant>,
}

impl View {
    pub fn context(&self, now: Now) -> Context<'_> {
        let unbroken_since = self.watching_since.zip(self.in_contact_since).map(|(watch, reads)| watch.max(reads));
        Context {
            rules: &self.rules,
            sources: &self.sources,
            takeover: &self.takeover,
            now,
            watched_for: unbroken_since.map_or(Duration::ZERO, |since| now.since(since)),
            forecast: Forecast::Now,
        }
    }
}
