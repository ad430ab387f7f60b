//! The figures that status, metrics and the plugin report for one rule.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use super::{Standing, Tally};
use crate::{
    api::{Summary, syntax},
    policy::{
        node::{Node, Taint},
        plan::{
            Context,
            sharing::{self, Edit},
        },
        requirements::{Presence, Trouble},
        rule::{Group, Rule, RuleSet, Usage, ValidSpec},
        text::Text,
        time::Moment,
    },
};

#[derive(Debug, Default)]
pub struct Counts {
    /// Its `omitted` is zero, because that depends on the lists of a status.
    pub summary: Summary,
    /// Matched nodes that carry the taint, whichever rule holds them.
    pub tainted: usize,
    /// Held nodes, by unmet requirement and by what was found in its place.
    pub blockers: BTreeMap<(Text, &'static str), usize>,
    /// The groups in which failing nodes are left untainted.
    pub full_groups: Vec<(Group, Usage)>,
    /// Why the gate can never open on some node.
    pub deadlock: Option<Text>,
    /// Why the rule does not lift a taint that some node has under its key.
    pub other_effect: Option<Text>,
    /// Matched nodes on which some requirement finds nothing to examine.
    pub lacking: usize,
    /// The taints that a rule in dry run would add if it were enforced.
    pub to_add: usize,
    /// The taints that a rule in dry run would remove if it were enforced.
    pub to_remove: usize,
}

impl Counts {
    pub fn of(rule: &Rule, tally: &Tally) -> Self {
        let full_groups = tally.reported_usages(rule).filter(|(_, usage)| usage.deferred() > 0);
        let full_groups = Vec::from_iter(full_groups.map(|(group, usage)| (group.clone(), usage)));
        let matched = |is_wanted: fn(&Standing) -> bool| tally.count(|node| node.is_matched && is_wanted(node));
        let over_budget: usize = full_groups.iter().map(|(_, usage)| usage.deferred()).sum();
        Self {
            summary: Summary {
                matched: matched(|_| true),
                passing: tally.count(|node| node.is_matched && rule.valid().is_some_and(|spec| node.passes(spec))),
                held: tally.count(|node| node.is_held),
                released: matched(|node| !node.is_held),
                failed: tally.count(|node| node.has_failed),
                omitted: 0,
                deferred: over_budget + matched(|node| node.is_spared_eviction),
                timed_out: tally.count(|node| node.is_timed_out),
                exempt: matched(|node| node.is_exempt),
                untested: matched(|node| node.is_untested),
            },
            tainted: matched(|node| node.is_tainted),
            blockers: blockers(rule, tally),
            full_groups,
            deadlock: tally.groups().filter_map(|(standing, _)| standing.deadlock.clone()).min(),
            other_effect: tally.groups().filter_map(|(standing, _)| standing.other_effect.clone()).min(),
            lacking: matched(|node| node.findings.iter().any(|(found, _)| found.presence == Presence::Absent)),
            to_add: tally.count(|node| node.dry_run_edit == Some(Edit::Add)) + tally.about_to_be_tainted(rule),
            to_remove: tally.count(|node| node.dry_run_edit == Some(Edit::Remove)),
        }
    }

    /// The worst trouble that the rule has, in itself or on some node.
    pub fn trouble(&self, rule: &Rule, context: &Context) -> Option<Trouble> {
        let of_taint = || {
            Some(Trouble { rank: 2, reason: "TaintEffectDiffers", message: self.other_effect.as_ref()?.to_string() })
        };
        let of_deadlock = || Some(Trouble::missing_toleration(self.deadlock.as_ref()?.to_string()));
        context.trouble(rule).or_else(of_deadlock).or_else(of_taint)
    }

    /// The blockers with the commonest first, each as the number of nodes, the requirement, and what was found.
    pub fn top_blockers(&self) -> Vec<(usize, &Text, &'static str)> {
        let mut top: Vec<_> = self.blockers.iter().map(|((name, found), count)| (*count, name, *found)).collect();
        top.sort_by_key(|(count, ..)| Reverse(*count));
        top
    }
}

fn blockers(rule: &Rule, tally: &Tally) -> BTreeMap<(Text, &'static str), usize> {
    let mut blockers = BTreeMap::new();
    for (standing, nodes) in tally.groups().filter(|(standing, _)| standing.is_held) {
        let findings = rule.valid().into_iter().flat_map(ValidSpec::names).zip(&standing.findings);
        // Two requirements on one label have one name, and must not count a node twice.
        let unmet = findings.filter(|(_, (_, is_met))| !is_met);
        for blocker in BTreeSet::from_iter(unmet.map(|(name, (found, _))| (name.clone(), found.words))) {
            *blockers.entry(blocker).or_default() += nodes;
        }
    }
    blockers
}

/// The age of the rule's oldest hold, or zero if it holds no node.
pub fn oldest_hold<'a>(rule: &Rule, nodes: impl Iterator<Item = &'a Node>, now: Moment) -> Duration {
    nodes.filter_map(|node| Some(now.since(node.held_since(rule.hold_on(node)?)))).max().unwrap_or_default()
}

/// Whether the rule was most likely meant to lift this taint, and does not because it names another effect.
fn misses(rule: &Rule, taint: &Taint, node: &Node, rules: &RuleSet) -> bool {
    let has_its_key = |spec: &ValidSpec| spec.remove_only && spec.taint.key == taint.key && spec.selector.matches(node);
    let names_it = |other: &Rule| other.selects(node) && other.valid().is_some_and(|spec| taint.is(&spec.taint));
    !rule.terminating && rule.valid().is_some_and(has_its_key) && !rules.iter().any(names_it)
}

/// Names the taint that a `removeOnly` rule leaves on the node, because only the key is the same.
pub fn other_effect(rule: &Rule, node: &Node, context: &Context) -> Option<String> {
    let (spec, taint) = (rule.valid()?, node.taints.iter().find(|taint| misses(rule, taint, node, context.rules))?);
    Some(format!(
        "The rule lifts {}, and so leaves the taint {taint} where it is. A rule's taint cannot be edited, so make the rule \
         anew with that effect.",
        spec.taint
    ))
}

/// Our taints that no rule holds or acts on, and that nothing will therefore lift. A rule that is suspended or in dry
/// run does not act on the nodes that it selects.
pub fn unowned_taints<'a>(node: &'a Node, context: &Context<'a>) -> impl Iterator<Item = &'a Taint> + use<'a> {
    let (rules, now) = (context.rules, context.now.wall);
    let acts = move |spec: &ValidSpec| spec.is_enforced() || spec.bypassed_for(now).is_some();
    let owns = move |rule: &Rule, taint: &Taint| {
        sharing::taint_of(rule, node).is_some_and(|id| taint.is(id))
            && (rule.record_on(node).is_some() || (rule.selects(node) && rule.valid().is_some_and(acts)))
    };
    // Other controllers use the autoscaler's prefixes too, so a taint there is ours only if some rule would add it.
    let is_ours = |taint: &Taint| {
        let adds_it = |spec: &ValidSpec| spec.taint.key == taint.key && !spec.remove_only;
        taint.key.starts_with(syntax::OWN_PREFIX)
            || (syntax::is_managed_key(&taint.key) && rules.iter().filter_map(Rule::valid).any(adds_it))
            || rules.iter().any(|rule| misses(rule, taint, node, rules))
    };
    node.taints.iter().filter(move |taint| is_ours(taint) && !rules.iter().any(|rule| owns(rule, taint)))
}

/// The node's taints that are ours: those of some rule or record, and those that no rule owns.
pub fn our_taints<'a>(node: &'a Node, context: &Context<'a>) -> impl Iterator<Item = &'a Taint> + use<'a> {
    let context = *context;
    node.taints.iter().filter(move |taint| {
        let of_rules = context.rules.iter().filter_map(Rule::valid).map(|spec| &spec.taint);
        let of_records = node.records.iter().filter_map(|(_, record)| record.as_ref()).map(|record| &record.taint);
        of_rules.chain(of_records).any(|id| taint.is(id)) || unowned_taints(node, &context).any(|one| one == *taint)
    })
}
