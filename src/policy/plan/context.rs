//! All that a decision reads besides the node, and how it applies to a rule's requirements.

use std::time::Duration;

use super::reboot;
use crate::api::validation::message::REJOIN_ON_DRIVERS;
use crate::policy::{
    node::Node,
    requirements::{Agent, Finding, Requirement, Setting, Trouble, sources::Sources},
    rule::{Rule, RuleSet, ValidSpec},
    text::Text,
    time::Now,
};

#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub rules: &'a RuleSet,
    pub sources: &'a Sources,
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
    AfterDelays,
    /// Predicts the same for the one rule with this UID, as if it were not in dry run.
    Enforcing(&'a Text),
}

impl<'a> Context<'a> {
    pub fn setting(&self, spec: &'a ValidSpec) -> Setting<'a> {
        let Self { sources, now, watched_for, .. } = *self;
        Setting {
            taint: &spec.whole_taint,
            rule_keys: self.rules.taint_keys(),
            join_window: spec.join_window,
            sources,
            now,
            watched_for,
        }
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

    /// The agents that the rule waits for on the node, and that are meant for it.
    pub fn awaited(&self, spec: &'a ValidSpec, node: &'a Node) -> impl Iterator<Item = &'a dyn Agent> + use<'a> {
        let setting = self.setting(spec);
        let all = spec.requirements.iter().flat_map(move |requirement| requirement.awaited(node, &setting));
        all.filter(move |agent| agent.is_meant_for(node, &setting))
    }

    /// Whether none of the rule's sources is being loaded or is outdated.
    pub fn is_current(&self, spec: &ValidSpec) -> bool {
        spec.sources().all(|source| self.sources.is_current(&source))
    }

    /// Whether the rule's sources are current, and can all be read.
    pub fn knows_sources(&self, spec: &ValidSpec) -> bool {
        spec.sources().all(|source| self.sources.is_known(&source))
    }

    /// What the rule's requirements have to say that is no trouble.
    pub fn notes(&self, spec: &'a ValidSpec) -> impl Iterator<Item = String> + use<'a> {
        let setting = self.setting(spec);
        spec.requirements.iter().filter_map(move |requirement| requirement.note(&setting))
    }

    /// The worst trouble with the rule's spec or among its requirements.
    pub fn trouble(&self, spec: &ValidSpec) -> Option<Trouble> {
        let of_requirements =
            spec.requirements.iter().filter_map(|requirement| requirement.trouble(&self.setting(spec)));
        let of_spec = spec.rejoins_on_drivers_alone.then(|| Trouble {
            rank: 3,
            reason: "UnsafeRejoin",
            message: format!("The rule is enforced, but it must be edited: {REJOIN_ON_DRIVERS}."),
        });
        of_requirements.chain(of_spec).min()
    }
}
