//! All that a decision reads besides the node, and how it applies to a rule's requirements.

use std::time::Duration;

use super::{checks, reboot};
use crate::api::validation::message::REJOIN_ON_DRIVERS;
use crate::policy::{
    node::Node,
    requirements::{Agent, Finding, Requirement, Setting, Trouble, sources::Sources},
    rule::{Check, Rule, RuleSet, ValidSpec},
    text::Text,
    time::Now,
};

/// After an outage, kubelets that have been backing off get this long to be heard from again.
const RECOVERY: Duration = Duration::from_secs(120);
/// What has been reported already needs no time to recover. This only shows that there is no outage now.
const SHORTEST_RECOVERY: Duration = Duration::from_secs(1);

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
    pub fn requirement_findings(
        &self,
        rule: &'a Rule,
        node: &'a Node,
    ) -> impl Iterator<Item = (&'a dyn Requirement, Finding)> + use<'a> {
        let (boot, setting) = (reboot::present_boot(rule, node, self), rule.valid().map(|spec| self.setting(spec)));
        rule.valid().into_iter().flat_map(|spec| &spec.requirements).filter_map(move |requirement| {
            let (requirement, setting) = (&**requirement, setting.as_ref()?);
            let finding = requirement.examine(node, setting);
            Some(match &boot {
                Some(boot) => (requirement, reboot::unless_void(finding, requirement, boot, node, setting)),
                None => (requirement, finding),
            })
        })
    }

    /// Where the node stands with each of the rule's checks. Each has its turn once all that comes before it is met.
    pub fn check_findings(
        &self,
        rule: &'a Rule,
        node: &'a Node,
    ) -> impl Iterator<Item = (&'a Check, Finding)> + use<'a> {
        let (context, mut earlier_are_met) = (*self, true);
        checks::Case::all(rule, node, self).map(move |case| {
            let has_its_turn =
                || earlier_are_met && context.requirement_findings(rule, node).all(|(_, finding)| finding.is_met());
            let finding = checks::findings::of(case, has_its_turn);
            earlier_are_met &= finding.is_met();
            (case.check, finding)
        })
    }

    /// The findings of the requirements and then of the checks, each under its name.
    pub fn findings(&self, rule: &'a Rule, node: &'a Node) -> impl Iterator<Item = (&'a Text, Finding)> + use<'a> {
        let of_requirements =
            self.requirement_findings(rule, node).map(|(requirement, finding)| (requirement.name(), finding));
        of_requirements.chain(self.check_findings(rule, node).map(|(check, finding)| (&check.title, finding)))
    }

    /// The requirements and checks that the node does not meet, each as `name (what was found)`.
    pub fn blockers(&self, rule: &Rule, node: &Node) -> Vec<String> {
        let unmet = self.findings(rule, node).filter(|(_, finding)| !finding.is_met());
        unmet.map(|(name, finding)| format!("{name} ({})", finding.found.words)).collect()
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

    /// How much longer a node's silence may be due to the last outage. It gets no more time to recover than the `timeout`
    /// that it had in the first place.
    pub fn left_to_recover(&self, timeout: Duration) -> Option<Duration> {
        let left = timeout.clamp(SHORTEST_RECOVERY, RECOVERY).saturating_sub(self.watched_for);
        (!left.is_zero()).then_some(left)
    }

    /// Whether the controller has yet to find out if the rule's checks and its timeout action can work.
    pub fn awaits_inquiry(&self, rule: &Rule) -> bool {
        rule.valid().into_iter().flat_map(ValidSpec::topics).any(|topic| !self.sources.has_inquired(&rule.uid, topic))
    }

    /// What the rule's requirements have to say that is no trouble.
    pub fn notes(&self, spec: &'a ValidSpec) -> impl Iterator<Item = String> + use<'a> {
        let setting = self.setting(spec);
        spec.requirements.iter().filter_map(move |requirement| requirement.note(&setting))
    }

    /// The worst trouble with the rule's spec or among its requirements.
    pub fn trouble(&self, rule: &Rule) -> Option<Trouble> {
        self.troubles(rule).into_iter().min()
    }

    /// The same, without what only keeps a check from running on another node.
    pub fn trouble_for(&self, rule: &Rule, node: &Node) -> Option<Trouble> {
        self.troubles(rule)
            .into_iter()
            .filter(|trouble| trouble.named_node().is_none_or(|named| named == &*node.name))
            .min()
    }

    fn troubles(&self, rule: &Rule) -> Vec<Trouble> {
        let Some(spec) = rule.valid() else { return Vec::new() };
        let of_checks = spec.checks.iter().filter_map(|check| self.sources.trouble(&check.source, "PodsUnreadable"));
        let of_inquiries = spec.topics().filter_map(|topic| self.sources.trouble_on(&rule.uid, topic));
        let of_requirements =
            spec.requirements.iter().filter_map(|requirement| requirement.trouble(&self.setting(spec)));
        let of_spec = spec.rejoins_on_drivers_alone.then(|| Trouble {
            rank: 3,
            reason: "UnsafeRejoin",
            message: format!("The rule is enforced, but it must be edited: {REJOIN_ON_DRIVERS}."),
        });
        of_requirements.chain(of_checks).chain(of_inquiries).chain(of_spec).collect()
    }
}
