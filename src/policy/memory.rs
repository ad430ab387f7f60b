//! What one process remembers about a node. None of it says who owns a taint, and losing it only lengthens a wait.

use std::time::{Duration, Instant};

use super::{
    Context,
    counts::Failure,
    node::Node,
    requirement::Verdict,
    rule::{Rule, RuleSet},
    text::Text,
    time::Moment,
};

#[derive(Clone, Debug, Default)]
pub struct Memory {
    /// For rules with `holdAfter` or `releaseAfter`: since when the verdict has been what it is.
    streaks: Vec<(Text, Verdict, Instant)>,
    /// The rules whose budget has room set aside for this node.
    pub admitted: Vec<Text>,
    /// The rules whose taint upstream put here with no record, and when it reported that.
    pub inherited: Vec<(Text, Moment)>,
}

impl Memory {
    /// Must see every state of the node, not just those that are evaluated, or a short break would go unnoticed.
    pub fn track(&mut self, node: &Node, context: &Context) {
        let streaks = context.rules.iter().filter_map(|rule| {
            let spec = rule.valid().filter(|spec| !spec.hold_after.is_zero() || !spec.release_after.is_zero())?;
            let (verdict, _) = spec.selector.matches(node).then(|| spec.verdict(node, context))?;
            Some((rule.uid.clone(), verdict, self.streak_start(rule, verdict).unwrap_or(context.tick)))
        });
        self.streaks = streaks.collect();
    }

    /// For when states of the node may have been missed.
    pub fn break_streaks(&mut self) {
        self.streaks.clear();
    }

    pub fn streak(&self, rule: &Rule, verdict: Verdict, tick: Instant) -> Duration {
        self.streak_start(rule, verdict).map_or(Duration::ZERO, |start| tick.saturating_duration_since(start))
    }

    fn streak_start(&self, rule: &Rule, verdict: Verdict) -> Option<Instant> {
        self.streaks.iter().find(|(uid, seen, _)| *uid == rule.uid && *seen == verdict).map(|(.., start)| *start)
    }

    pub fn inherit(&mut self, rule: &Rule, node: &Node) {
        self.inherited.extend(rule.upstream_hold_on(node).map(|reported| (rule.uid.clone(), reported)));
    }

    /// For after an evaluation. Evidence stays for a rule that could not act on it: one that is frozen, or failed.
    pub fn forget_spent_evidence(&mut self, node: &Node, failures: &[Failure], rules: &RuleSet) {
        self.inherited.retain(|(uid, _)| {
            rules.by_uid(uid).is_some_and(|rule| {
                rule.valid().is_some_and(|spec| node.has_taint(&spec.taint))
                    && rule.record_on(node).is_none()
                    && (rule.live().is_none() || failures.iter().any(|failure| failure.rule_uid == *uid))
            })
        });
        self.inherited.shrink_to_fit();
    }

    pub fn inherited_from(&self, rule: &Rule) -> Option<Moment> {
        self.inherited.iter().find(|(uid, _)| *uid == rule.uid).map(|(_, reported)| *reported)
    }
}
