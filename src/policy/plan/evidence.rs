//! What a rule's requirements and checks together say of one node.

use std::time::Duration;

use super::Context;
use crate::policy::{
    node::Node,
    requirements::{Basis, Finding, Presence, Verdict},
    rule::Rule,
    time::sooner,
};

#[derive(Clone, Copy, Debug)]
pub struct Evidence {
    /// The verdict by what was last known, which may be out of date.
    pub verdict: Verdict,
    /// What the pass rests on, if the verdict is that the rule is met.
    pub basis: Basis,
    /// Whether some requirement is met only because an old report has stood for long enough.
    pub has_waited: bool,
    /// Whether no source is being loaded or is outdated.
    pub is_current: bool,
    /// How long until time alone could change the verdict.
    pub expires_in: Option<Duration>,
}

impl Evidence {
    pub fn of<'a>(rule: &'a Rule, node: &'a Node, context: &Context<'a>) -> Self {
        Self::sum(rule, context.findings(rule, node).map(|(_, finding)| finding), context)
    }

    /// The same without the rule's checks.
    pub fn of_requirements<'a>(rule: &'a Rule, node: &'a Node, context: &Context<'a>) -> Self {
        Self::sum(rule, context.requirement_findings(rule, node).map(|(_, finding)| finding), context)
    }

    fn sum(rule: &Rule, findings: impl Iterator<Item = Finding>, context: &Context) -> Self {
        let any_of = rule.valid().is_some_and(|spec| spec.any_of);
        let mut whole = Self {
            verdict: if any_of { Verdict::Unmet } else { Verdict::Met },
            basis: if any_of { Basis::Taint } else { Basis::Shown },
            has_waited: false,
            is_current: rule.valid().is_none_or(|spec| context.is_current(spec)),
            expires_in: None,
        };
        let (mut is_unknowable, mut has_undecided) = (false, false);
        for finding in findings {
            if !any_of {
                (whole.verdict, whole.basis) = (whole.verdict.min(finding.verdict), whole.basis.min(finding.basis));
            } else if finding.is_met() {
                (whole.verdict, whole.basis) = (Verdict::Met, whole.basis.max(finding.basis));
            } else {
                whole.verdict = whole.verdict.max(finding.verdict);
            }
            whole.has_waited |= finding.basis == Basis::Waited;
            whole.expires_in = sooner(whole.expires_in, finding.expires_in);
            is_unknowable |= finding.found.presence == Presence::Unknowable;
            has_undecided |= finding.verdict == Verdict::Undecided;
        }
        let verdict = match whole.verdict {
            _ if is_unknowable && context.is_controller => Verdict::Unproven,
            _ if is_unknowable => Verdict::Undecided,
            // A DaemonSet is at fault, but the node may turn out to be at fault too.
            Verdict::Excused if has_undecided => Verdict::Unproven,
            verdict => verdict,
        };
        Self { verdict, ..whole }
    }

    /// The verdict to act on. Evidence that may be out of date can keep a joining node out, and do nothing else.
    pub fn actionable(&self) -> Verdict {
        match self.verdict {
            verdict if self.is_current => verdict,
            Verdict::Unmet | Verdict::Unproven | Verdict::Excused => Verdict::Unproven,
            Verdict::Undecided | Verdict::Met => Verdict::Undecided,
        }
    }
}
