//! All that a decision reads besides the node, and how it applies to a rule's requirements.

use std::time::Duration;

use super::reboot;
use crate::policy::{
    node::Node,
    requirements::{Finding, Presence, Requirement, Setting, Trouble, Verdict, sources::Sources},
    rule::{Rule, RuleSet, ValidSpec},
    takeover::Takeover,
    text::Text,
    time::{Now, sooner},
};

#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub rules: &'a RuleSet,
    pub sources: &'a Sources,
    pub takeover: &'a Takeover,
    pub now: Now,
    /// How long nodes have been watched without a break.
    pub watched_for: Duration,
    pub forecast: Forecast<'a>,
    /// This is false in the plugin. What the plugin cannot examine, the controller may well be able to.
    pub is_controller: bool,
}

/// Whether to decide for this instant, or to predict.
#[derive(Clone, Copy, PartialEq)]
pub enum Forecast<'a> {
    Now,
    /// Predicts what happens once `holdAfter` and `releaseAfter` have run out.
    Settled,
    /// Predicts the same for the one rule with this UID, as if it were not in dry run.
    Enforcing(&'a Text),
}

impl<'a> Context<'a> {
    pub fn setting(&self, spec: &'a ValidSpec) -> Setting<'a> {
        let Self { sources, now, watched_for, .. } = *self;
        Setting { taint: &spec.whole_taint, join_window: spec.join_window, sources, now, watched_for }
    }

    /// What the node shows for each of the rule's requirements. An invalid rule has none.
    pub fn findings(
        &self,
        rule: &'a Rule,
        node: &'a Node,
    ) -> impl Iterator<Item = (&'a dyn Requirement, Finding)> + use<'a> {
        let (context, boot) = (*self, reboot::present_boot(rule, node, self));
        let requirements =
            rule.valid().into_iter().flat_map(|spec| spec.requirements.iter().map(move |one| (spec, &**one)));
        requirements.map(move |(spec, requirement)| {
            let setting = context.setting(spec);
            let finding = requirement.examine(node, &setting);
            (
                requirement,
                boot.as_ref().map_or(finding, |boot| reboot::unless_void(finding, requirement, boot, node, &setting)),
            )
        })
    }

    /// The requirements that the node does not meet, each as `name (what was found)`.
    pub fn blockers(&self, rule: &Rule, node: &Node) -> Vec<String> {
        let unmet = self.findings(rule, node).filter(|(_, finding)| !finding.is_met());
        unmet.map(|(requirement, finding)| format!("{} ({})", requirement.name(), finding.found.words)).collect()
    }

    /// The verdict on all of a rule's requirements together, and how long until time alone could change it.
    pub fn verdict(&self, rule: &Rule, node: &Node) -> (Verdict, Option<Duration>) {
        let any_of = rule.valid().is_some_and(|spec| spec.any_of);
        let mut verdict = if any_of { Verdict::Unmet } else { Verdict::Met };
        let (mut expires_in, mut is_loading) = (None, false);
        for (_, finding) in self.findings(rule, node) {
            match finding.found.presence {
                Presence::Unknowable if self.is_controller => return (Verdict::Unknowable, None),
                Presence::Unknowable | Presence::NotLoaded => is_loading = true,
                Presence::Present | Presence::Absent => {}
            }
            verdict = if any_of { verdict.max(finding.verdict) } else { verdict.min(finding.verdict) };
            expires_in = sooner(expires_in, finding.expires_in);
        }
        if is_loading { (Verdict::Undecided, None) } else { (verdict, expires_in) }
    }

    /// The worst trouble among a rule's requirements.
    pub fn trouble(&self, spec: &ValidSpec) -> Option<Trouble> {
        spec.requirements.iter().filter_map(|requirement| requirement.trouble(&self.setting(spec))).min()
    }
}
