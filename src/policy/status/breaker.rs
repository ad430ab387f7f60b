//! The breaker of `timeoutAction: Replace`. If every new node fails, the image or the rule is at fault, and replacing
//! machines only costs money. Its state is the `replacements` of the rule's status.

use std::time::Duration;

use crate::{
    api::{Replacements, TimeoutAction},
    policy::{
        node::Node,
        plan::{Context, Evidence, checks, replacement::is_held_from_the_start},
        requirements::Verdict,
        rule::Rule,
        time::Moment,
    },
};

/// After this many replacements with no new node passing in between, there is one in each [`PAUSE`].
const IN_A_ROW: usize = 3;
const PAUSE: Duration = Duration::from_secs(3600);

pub fn has_tripped(counted: &Replacements) -> bool {
    counted.count >= IN_A_ROW
}

/// When the next Node may be deleted, if the breaker has tripped.
pub fn paused_until(counted: &Replacements) -> Option<Moment> {
    // The stored time is rounded down to a whole second.
    has_tripped(counted).then(|| Moment::from(counted.last_time.0).plus(PAUSE + Duration::from_secs(1)))
}

/// The count, unless a new node has passed since it began or the rule replaces no more.
pub fn still_counted<'a>(
    counted: Option<&Replacements>,
    rule: &Rule,
    mut nodes: impl Iterator<Item = &'a Node>,
    context: &Context,
) -> Option<Replacements> {
    let (counted, Some(spec)) = (counted?, rule.valid()) else { return counted.cloned() };
    let has_passed = |node: &Node| {
        // A node that has not been tested shows nothing about new machines.
        rule.selects(node)
            && !checks::is_untested(rule, node, context)
            && Evidence::of(rule, node, context).actionable() == Verdict::Met
    };
    let is_over = spec.on_timeout != TimeoutAction::Replace
        || nodes.any(|node| node.created > counted.new_after.0.into() && has_passed(node));
    (!is_over).then(|| counted.clone())
}

/// A second try at deleting the Node that was counted last is always allowed.
pub fn allows(victim: &Node, counted: Option<&Replacements>, now: Moment) -> bool {
    counted.is_none_or(|counted| paused_until(counted) <= Some(now) || counted.last_node_uid == victim.uid.to_string())
}

/// What to store before this Node is deleted, or `None` if it must wait.
pub fn count_in<'a>(
    victim: &Node,
    counted: Option<&Replacements>,
    rule: &Rule,
    nodes: impl Iterator<Item = &'a Node>,
    now: Moment,
) -> Option<Replacements> {
    let (last_time, last_node, last_node_uid) = (now.api_time(), victim.name.to_string(), victim.uid.to_string());
    match counted {
        _ if !allows(victim, counted, now) => None,
        Some(counted) if counted.last_node_uid == last_node_uid => Some(Replacements { last_time, ..counted.clone() }),
        Some(counted) => Some(Replacements {
            count: counted.count.saturating_add(1),
            last_time,
            last_node,
            last_node_uid,
            ..counted.clone()
        }),
        None => {
            // Creation times are compared with each other, so our own clock plays no part. An old node that is held again,
            // as after a reboot, must not count as new: that it passes shows nothing about new machines.
            let spec = rule.valid()?;
            let has_joined = |node: &&Node| !is_held_from_the_start((rule, spec), node);
            let newest = nodes.filter(|node| rule.selects(node)).filter(has_joined).map(|node| node.created).max();
            Some(Replacements {
                count: 1,
                last_time,
                last_node,
                last_node_uid,
                new_after: newest.unwrap_or_default().api_time(),
            })
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::policy::{
        fixtures::{KEY, NOW, Scene, node, rule, taint},
        node::{Began, Record},
    };

    #[test]
    fn after_three_there_is_one_an_hour_until_a_new_node_passes() {
        let replacing = rule("r", json!({"timeoutAction": "Replace"}));
        let (scene, old) =
            (Scene::new([replacing.clone()]), Node { created: Moment(5000), ..node("old", "a", Some(true)) });
        let mut counted = None;
        let tries = [("a", 0), ("a", 1), ("b", 2), ("c", 3), ("d", 4), ("c", 5), ("d", 3605), ("d", 3606), ("e", 3607)];
        let counts = tries.map(|(name, seconds)| {
            let now = NOW.plus(Duration::from_secs(seconds));
            counted = Some(count_in(&node(name, "a", None), counted.as_ref(), &replacing, [&old].into_iter(), now)?);
            counted.as_ref().map(|counted| counted.count)
        });
        assert_eq!(counts, [Some(1), Some(1), Some(2), Some(3), None, Some(3), None, Some(4), None]);
        let goes_on = |created, pool, is_up| {
            let other = Node { created: Moment(created), ..node("other", pool, Some(is_up)) };
            still_counted(counted.as_ref(), &replacing, [&old, &other].into_iter(), &scene.at(0)).is_some()
        };
        assert!(goes_on(5000, "a", true) && goes_on(6000, "a", false) && goes_on(6000, "b", true));
        assert!(!goes_on(6000, "a", true));
    }

    #[test]
    fn a_node_that_was_already_held_when_the_count_began_is_new_only_if_it_has_never_been_in_service() {
        let replacing = rule("r", json!({"timeoutAction": "Replace"}));
        let scene = Scene::new([replacing.clone()]);
        let ends_count = |began, since: Moment| {
            let passing = Node { created: Moment(5000), ..node("other", "a", Some(true)) };
            let record = Record::new(&replacing.name, &replacing.valid().unwrap().taint, began, since);
            let held = Node {
                taints: vec![taint(KEY, "NoSchedule")].into(),
                records: vec![(replacing.uid.clone(), Some(record))].into(),
                ..passing.clone()
            };
            let counted = count_in(&node("victim", "a", None), None, &replacing, [&held].into_iter(), NOW);
            still_counted(counted.as_ref(), &replacing, [&passing].into_iter(), &scene.at(0)).is_none()
        };
        assert!(ends_count(Began::Joining, Moment(5000)) && ends_count(Began::Adopted, Moment(5000)));
        // These are an old node that has rebooted, one that a person has tainted, and one that has failed in service.
        for began in [Began::Joining, Began::Adopted, Began::InService] {
            assert!(!ends_count(began, NOW), "{began:?}");
        }
    }
}
