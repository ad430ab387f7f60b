//! The breaker. If every new node fails, the image or the rule is at fault, and giving machines up only costs money.
//!
//! Its state is the `replacements` of the rule's status. There is one count for the rule and one for each kind of node,
//! and both must allow an action. So the passes in a sound pool buy nothing in a broken one.

use std::time::Duration;

use crate::{
    api::{KindCount, NodeKind, ReplacementCount, Replacements},
    policy::{
        node::Node,
        plan::{Context, Evidence, checks, never_open::NeverOpen},
        requirements::Verdict,
        rule::Rule,
        time::Moment,
    },
};

/// After this many nodes with no new one passing in between, one is given up in each [`PAUSE`].
const IN_A_ROW: usize = 3;
/// This is an hour, and a second because the stored time is rounded down.
const PAUSE: Duration = Duration::from_secs(3601);
/// Past this many kinds, the count that has stood still for longest is dropped. The rule's own count still holds.
const MOST_KINDS: usize = 100;

/// The counts that have not ended.
#[derive(Clone, Default)]
pub struct Breaker(Option<Replacements>);

/// A count that has reached its limit.
pub struct Pause<'a> {
    pub count: usize,
    pub until: Moment,
    /// This is `None` if the pause is for all kinds.
    pub kind: Option<&'a NodeKind>,
}

impl Breaker {
    /// The stored counts, without those that have ended. `nodes` are all the nodes.
    pub fn of<'a>(
        stored: Option<&Replacements>,
        rule: &Rule,
        nodes: impl Iterator<Item = &'a Node> + Clone,
        context: &Context,
    ) -> Self {
        let (Some(stored), Some(spec)) = (stored, rule.valid()) else { return Self::as_stored(stored) };
        // A node that has been repaired in place shows as much as a new one that takes its place.
        let ends = |count: &ReplacementCount, node: &Node| {
            (node.created > count.new_after.0.into() || is_last(count, node)) && has_passed(rule, node, context)
        };
        let goes_on = |KindCount { kind, counted }: &&KindCount| {
            let mut of_kind = nodes.clone().filter(|node| node.is_of(kind)).peekable();
            let is_in_use = of_kind.peek().is_some() || end_of_pause(counted) > context.now.wall;
            is_in_use && !of_kind.any(|node| ends(counted, node))
        };
        let kinds = Vec::from_iter(stored.kinds.iter().flatten().filter(goes_on).cloned());
        let count = if nodes.clone().any(|node| ends(&stored.all, node)) { 0 } else { stored.all.count };
        Self((spec.condemns_on_timeout() && (count > 0 || !kinds.is_empty())).then(|| Replacements {
            all: ReplacementCount { count, ..stored.all.clone() },
            kinds: Some(kinds).filter(|kinds| !kinds.is_empty()),
        }))
    }

    /// This is for those who do not have all the nodes. The controller stores the end of a count within seconds.
    pub fn as_stored(stored: Option<&Replacements>) -> Self {
        Self(stored.cloned())
    }

    pub fn into_stored(self) -> Option<Replacements> {
        self.0
    }

    fn counts(&self) -> impl Iterator<Item = (Option<&NodeKind>, &ReplacementCount)> {
        self.0.iter().flat_map(|Replacements { all, kinds }| {
            [(None, all)].into_iter().chain(kinds.iter().flatten().map(|one| (Some(&one.kind), &one.counted)))
        })
    }

    /// The first of the counts that have tripped. The rule's own comes before those of the kinds.
    pub fn pause(&self) -> Option<Pause<'_>> {
        let (kind, counted) = self.counts().find(|(_, counted)| counted.count >= IN_A_ROW)?;
        Some(Pause { count: counted.count, until: end_of_pause(counted), kind })
    }

    /// Until when this node must wait, if it must. A second try at the node that was counted last is always allowed.
    pub fn paused_until(&self, node: &Node, now: Moment) -> Option<Moment> {
        let own = self.counts().filter(|(kind, _)| kind.is_none_or(|kind| node.is_of(kind)));
        let tripped = own.filter(|(_, counted)| counted.count >= IN_A_ROW && !is_last(counted, node));
        tripped.map(|(_, counted)| end_of_pause(counted)).max().filter(|until| *until > now)
    }

    /// The counts with one more node in them. `nodes` are all the nodes.
    pub(super) fn with<'a>(
        &self,
        victim: &Node,
        rule: &Rule,
        nodes: impl Iterator<Item = &'a Node> + Clone,
        context: &Context,
    ) -> Replacements {
        let next = |kind: Option<&NodeKind>| {
            let earlier = self.counts().find(|(other, counted)| *other == kind && counted.count > 0);
            let (count, new_after) = match earlier {
                Some((_, earlier)) if is_last(earlier, victim) => (earlier.count, earlier.new_after.clone()),
                Some((_, earlier)) => (earlier.count.saturating_add(1), earlier.new_after.clone()),
                None => {
                    // Creation times are compared with each other, so our own clock plays no part.
                    let concerned = nodes.clone().filter(|node| kind.is_none_or(|kind| node.is_of(kind)));
                    let old = concerned.filter(|node| rule.selects(node) && !is_untried(rule, node, context));
                    (1, old.map(|node| node.created).max().unwrap_or_default().api_time())
                }
            };
            let (last_node, last_node_uid) = (victim.name.to_string(), victim.uid.to_string());
            ReplacementCount { count, last_time: context.now.wall.api_time(), last_node, last_node_uid, new_after }
        };
        let kind = victim.kind_in_status();
        let others = self.0.iter().flat_map(|stored| stored.kinds.iter().flatten()).filter(|other| other.kind != kind);
        let own = KindCount { counted: next(Some(&kind)), kind: kind.clone() };
        Replacements {
            all: next(None),
            kinds: Some([own].into_iter().chain(others.cloned()).take(MOST_KINDS).collect()),
        }
    }
}

fn end_of_pause(counted: &ReplacementCount) -> Moment {
    Moment::from(counted.last_time.0).plus(PAUSE)
}

fn is_last(counted: &ReplacementCount, node: &Node) -> bool {
    node.uid == counted.last_node_uid.as_str().into()
}

/// Whether the node is a new machine that has yet to show anything. It is so until its pass can end a count, and never
/// again, so no pass ends two. An old node that is held again, as after a reboot, shows nothing about new machines.
fn is_untried(rule: &Rule, node: &Node, context: &Context) -> bool {
    awaits_first_pass(rule, node) && !meets(rule, node, context)
}

fn awaits_first_pass(rule: &Rule, node: &Node) -> bool {
    NeverOpen::of(rule, node).is_some() && rule.hold_on(node).is_some_and(|record| !record.has_met)
}

/// A pass counts once it is stored, as a release or in the record of a hold that lasts for `releaseAfter`.
fn has_passed(rule: &Rule, node: &Node, context: &Context) -> bool {
    rule.selects(node) && !awaits_first_pass(rule, node) && meets(rule, node, context)
}

fn meets(rule: &Rule, node: &Node, context: &Context) -> bool {
    !checks::is_untested(rule, node, context) && Evidence::of(rule, node, context).actionable() == Verdict::Met
}
