//! All that decisions read besides the nodes. It is kept apart so that it can be borrowed while a node is changed.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use super::contact::Contact;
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
    pub contact: Contact,
}

impl View {
    pub fn context(&self, now: Now) -> Context<'_> {
        Context {
            rules: &self.rules,
            sources: &self.sources,
            takeover: &self.takeover,
            now,
            watched_for: self.contact.unbroken_since().map_or(Duration::ZERO, |since| now.since(since)),
            forecast: Forecast::Now,
            is_controller: true,
        }
    }
}
