//! What one process remembers about a node. None of it says who owns a taint, and losing it only lengthens a wait.

use std::time::{Duration, Instant};

use super::Context;
use crate::policy::{node::Node, requirements::Verdict, rule::Rule, text::Text, time::Now};

#[derive(Clone, Debug, Default)]
pub struct Memory {
    streaks: Vec<Streak>,
    /// The UIDs of the rules that have a place in their budget reserved for this node.
    pub reservations: Vec<Text>,
}

/// Since when a rule's verdict on the node has been the same. `holdAfter` and `releaseAfter` are measured from that.
#[derive(Clone, Debug)]
struct Streak {
    rule_uid: Text,
    verdict: Verdict,
    since: Instant,
}

impl Memory {
    /// Updates the streaks. It must be called for every state of the node, or a short break would go unnoticed.
    pub fn track(&mut self, node: &Node, context: &Context) {
        let streaks = context.rules.iter().filter_map(|rule| {
            let spec = rule.valid().filter(|spec| !spec.hold_after.is_zero() || !spec.release_after.is_zero())?;
            let (verdict, _) = spec.selector.matches(node).then(|| context.verdict(spec, node))?;
            let since = self.streak_start(rule, verdict).unwrap_or(context.now.instant);
            Some(Streak { rule_uid: rule.uid.clone(), verdict, since })
        });
        self.streaks = streaks.collect();
    }

    /// Starts every wait again. This is for when some states of the node may have been missed.
    pub fn break_streaks(&mut self) {
        self.streaks.clear();
    }

    /// For how long the rule's verdict has been this one.
    pub fn streak(&self, rule: &Rule, verdict: Verdict, now: Now) -> Duration {
        self.streak_start(rule, verdict).map_or(Duration::ZERO, |start| now.since(start))
    }

    fn streak_start(&self, rule: &Rule, verdict: Verdict) -> Option<Instant> {
        let streak = self.streaks.iter().find(|streak| streak.rule_uid == rule.uid && streak.verdict == verdict)?;
        Some(streak.since)
    }
}
