//! The rules as last read, the time, and the contact with the API server: what every decision reads besides the node.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use super::{Effect, RulesRead, contact::Contact, timers::Later};
use crate::policy::{
    plan::{Context, Forecast},
    requirements::sources::Sources,
    rule::RuleSet,
    time::Now,
};

/// While a rule minds outages, the API server is probed this often. That notices an outage even when the watch of
/// nodes stays open through it.
const PROBE_INTERVAL: Duration = Duration::from_secs(1);

pub struct View {
    /// The time of the last input.
    pub now: Now,
    pub contact: Contact,
    pub rules: Arc<RuleSet>,
    /// When the last read of the rules began, and when the last one began that took in their statuses.
    read_at: Option<(Instant, Instant)>,
    probe_at: Option<Later>,
}

impl View {
    pub fn new(now: Now) -> Self {
        Self { now, contact: Contact::default(), rules: Arc::default(), read_at: None, probe_at: None }
    }

    /// Moves the clock on, and asks for a probe if one is due.
    pub fn advance_to(&mut self, now: Now) -> Option<Effect> {
        self.now = now;
        self.probe_at.take_if(|at| at.has_come(now.instant)).map(|_| Effect::Probe)
    }

    pub fn wake_at(&self) -> Option<Later> {
        self.probe_at
    }

    pub fn take_in(&mut self, RulesRead { rules, as_of, statuses_as_of }: RulesRead) {
        (self.rules, self.read_at) = (rules, Some((as_of, statuses_as_of)));
        self.note_answer(as_of);
    }

    /// Notes that a read of the rules, or a probe, has been answered.
    pub fn note_answer(&mut self, began: Instant) {
        let is_probing = self.rules.minds_outages();
        self.contact.read_answered(began, is_probing, self.now.instant);
        self.probe_at = if is_probing { Later::after(PROBE_INTERVAL, self.now.instant) } else { None };
    }

    pub fn rules_as_of(&self) -> Option<Instant> {
        self.read_at.map(|(rules, _)| rules)
    }

    pub fn has_statuses_from(&self, instant: Instant) -> bool {
        self.read_at.is_some_and(|(_, statuses)| statuses > instant)
    }

    pub fn context<'a>(&'a self, sources: &'a Sources) -> Context<'a> {
        let watched_for = self.contact.unbroken_since().map_or(Duration::ZERO, |since| self.now.since(since));
        Context {
            rules: &self.rules,
            sources,
            now: self.now,
            watched_for,
            forecast: Forecast::Now,
            is_controller: true,
        }
    }
}
