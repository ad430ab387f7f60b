//! What one process remembers about a node. None of it says who owns a taint, and losing it only lengthens a wait.

use std::time::{Duration, Instant};

use super::{Context, Evidence};
use crate::policy::{
    node::Node,
    requirements::Verdict,
    rule::Rule,
    text::Text,
    time::{Now, Tick},
};

#[derive(Clone, Copy)]
pub struct Memory<'a> {
    pub streaks: &'a Streaks,
    pub places: &'a dyn Places,
}

/// Knows for which nodes a place is reserved in each rule's budget.
pub trait Places {
    fn is_reserved(&self, rule: &Rule, node: &Node) -> bool;
}

/// One streak for each rule that selects the node and has a delay.
#[derive(Clone, Debug, Default)]
pub struct Streaks(Box<[Streak]>);

/// Since when a rule's verdict on the node has been the same. `holdAfter` and `releaseAfter` are measured from that.
#[derive(Clone, Debug)]
struct Streak {
    rule_uid: Text,
    verdict: Verdict,
    /// A node that comes back from the dead starts a new streak, because its agents could not recover until then.
    is_dead: bool,
    /// A debt keeps the verdict the same, and must not make a requirement that has just gone look as if it had gone long ago.
    fails_only_a_check: bool,
    since: Tick,
    /// The sum of the requirements' transition times, which changes when any of them does.
    transitions: i64,
}

impl Streaks {
    /// Updates the streaks. It must be called for every state of the node, or a short break would go unnoticed.
    pub fn track(&mut self, node: &Node, context: &Context) {
        self.0 = context.rules.iter().filter_map(|rule| self.next(rule, node, context)).collect();
    }

    /// Updates one rule's streak, when that rule has changed and the node has not.
    pub fn track_rule(&mut self, rule: &Rule, node: &Node, context: &Context) {
        let next = self.next(rule, node, context);
        let mut streaks = std::mem::take(&mut self.0).into_vec();
        streaks.retain(|streak| streak.rule_uid != rule.uid);
        streaks.extend(next);
        self.0 = streaks.into();
    }

    fn next(&self, rule: &Rule, node: &Node, context: &Context) -> Option<Streak> {
        let spec = rule.valid().filter(|spec| !spec.hold_after.is_zero() || !spec.release_after.is_zero())?;
        let verdict = spec.selector.matches(node).then(|| Evidence::of(rule, node, context).verdict)?;
        let is_dead = node.is_dead();
        let fails_only_a_check = verdict == Verdict::Unmet
            && !spec.checks.is_empty()
            && Evidence::of_requirements(rule, node, context).verdict != Verdict::Unmet;
        let goes_on =
            |streak: &&Streak| (is_dead || !streak.is_dead) && (fails_only_a_check || !streak.fails_only_a_check);
        let so_far = self.find(rule, verdict).filter(goes_on);
        let since = so_far.map_or(context.now.instant.into(), |streak| streak.since);
        Some(Streak {
            rule_uid: rule.uid.clone(),
            verdict,
            is_dead,
            fails_only_a_check,
            since,
            transitions: transitions(rule, node, context),
        })
    }

    /// Ends each streak in which a requirement has a new transition time. This is for when states of the node may have
    /// been missed, so that the time is the only sign of a break. It must come before [`Self::track`].
    pub fn notice_missed_breaks(&mut self, node: &Node, context: &Context) {
        let is_unbroken = |streak: &Streak| {
            let rule = context.rules.by_uid(&streak.rule_uid);
            rule.is_some_and(|rule| transitions(rule, node, context) == streak.transitions)
        };
        self.0 = std::mem::take(&mut self.0).into_iter().filter(is_unbroken).collect();
    }

    /// Takes the node as having failed the rule since this instant, on another process's word.
    pub fn assume_unmet_since(&mut self, rule: &Rule, since: Instant) {
        let streak = Streak {
            rule_uid: rule.uid.clone(),
            verdict: Verdict::Unmet,
            is_dead: false,
            fails_only_a_check: false,
            since: since.into(),
            transitions: 0,
        };
        self.0 = self.0.iter().cloned().chain([streak]).collect();
    }

    /// For how long the rule's verdict has been this one.
    pub fn length(&self, rule: &Rule, verdict: Verdict, now: Now) -> Duration {
        self.find(rule, verdict).map_or(Duration::ZERO, |streak| now.since(streak.since.into()))
    }

    fn find(&self, rule: &Rule, verdict: Verdict) -> Option<&Streak> {
        self.0.iter().find(|streak| streak.rule_uid == rule.uid && streak.verdict == verdict)
    }
}

/// A number that changes with the transition time of any of the rule's requirements.
pub fn transitions(rule: &Rule, node: &Node, context: &Context) -> i64 {
    context
        .findings(rule, node)
        .filter_map(|(_, finding)| finding.transition)
        .fold(0, |sum, time| sum.wrapping_add(time.0))
}
