//! How long a node waited for each requirement, and which one ended its wait.

use std::time::Duration;

use super::{
    node::{Began, CLOCK_SKEW, Node, boot::Rejoined},
    plan::{Context, Evidence, change::TaintChange},
    requirements::{Presence, Verdict},
    rule::{Rule, ValidSpec},
    status::Standing,
    text::Text,
};

/// Why a node's dates do not show how long it waited when it joined.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Untimed {
    OlderThanRule,
    NotMet,
    NoDate,
    DatedBeforeJoining,
    ChangedSince,
}

/// For each of the rule's requirements in order, the time from the node's joining to the transition that met it. That is
/// `None` for one that is unmet or has no date. A transition later than `within` is taken for a change in service.
pub fn when_joining(
    (rule, spec): (&Rule, &ValidSpec),
    node: &Node,
    within: Duration,
    context: &Context,
) -> Result<Vec<Option<Duration>>, Untimed> {
    let rejoined = rule.boot_on(node).filter(|boot| boot.rejoined == Rejoined::Joining);
    let joined = rejoined.map_or(node.created, |boot| boot.seen);
    if rule.created > joined.plus(spec.join_window) {
        return Err(Untimed::OlderThanRule);
    } else if Evidence::of(rule, node, context).verdict != Verdict::Met {
        return Err(Untimed::NotMet);
    } else if rule.hold_on(node).is_some_and(|record| record.began == Began::InService) {
        return Err(Untimed::ChangedSince);
    }
    let of_requirements = context.requirement_findings(rule, node).map(|(one, finding)| (one.has_reporter(), finding));
    let findings = of_requirements.chain(context.check_findings(rule, node).map(|(_, finding)| (false, finding)));
    let waits = findings.map(|(has_reporter, finding)| match finding.transition {
        _ if !finding.is_met() => Ok(None),
        Some(time) if joined.since(time) > CLOCK_SKEW => Err(Untimed::DatedBeforeJoining),
        Some(time) if time.since(joined) > within => Err(Untimed::ChangedSince),
        Some(time) => Ok(Some(time.since(joined))),
        None if has_reporter && finding.counts_as.is_none() => Err(Untimed::NoDate),
        None => Ok(None),
    });
    let waits: Vec<_> = waits.collect::<Result<_, _>>()?;
    if waits.iter().any(Option::is_some) { Ok(waits) } else { Err(Untimed::NoDate) }
}

/// Of the times at which requirements were met, the one at which the rule was: the last, or under `anyOf` the first.
pub fn decisive<T: Ord>(spec: &ValidSpec, times: impl Iterator<Item = T>) -> Option<T> {
    if spec.any_of { times.min() } else { times.max() }
}

/// For one held node that has come to pass, the positions of the requirements that made it so, by the rule's UID.
#[derive(Debug, Default)]
pub struct Decisive(Vec<(Text, Vec<usize>)>);

impl Decisive {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The positions of the requirements whose change made a held node pass. This is `None` for any other change.
    pub fn between(spec: &ValidSpec, old: &Standing, new: &Standing) -> Option<Vec<usize>> {
        if !old.is_held || old.passes(spec) || !new.passes(spec) {
            return None;
        }
        let changes = old.findings.iter().zip(&new.findings).enumerate();
        let was_examined = |presence| matches!(presence, Presence::Present | Presence::Absent);
        let newly_met =
            changes.filter(|(_, ((found, was_met), (_, is_met)))| was_examined(found.presence) && !was_met && *is_met);
        Some(Vec::from_iter(newly_met.map(|(position, _)| position))).filter(|positions| !positions.is_empty())
    }

    pub fn set(&mut self, rule: &Rule, positions: Vec<usize>) {
        self.keep_only(|uid| *uid != rule.uid);
        self.0.push((rule.uid.clone(), positions));
    }

    pub fn keep_only(&mut self, is_kept: impl Fn(&Text) -> bool) {
        self.0.retain(|(uid, _)| is_kept(uid));
    }

    /// Takes out what is known of the holds that these changes end.
    pub fn take_for(&mut self, changes: &[TaintChange]) -> Self {
        let ends = |uid: &Text| {
            changes.iter().flat_map(|change| &change.rules).any(|rule| rule.uid == *uid && rule.drop_record)
        };
        Self(self.0.extract_if(.., |(uid, _)| ends(uid)).collect())
    }

    /// The requirement that ended the rule's hold. Where the change was not seen, or several came at once, their dates
    /// decide. So the answer is `None` if the change was not seen and one of several requirements has no date.
    pub fn came_last(&self, rule: &Rule, node: &Node, context: &Context) -> Option<Text> {
        let seen = self.0.iter().find(|(uid, _)| *uid == rule.uid).map(|(_, positions)| positions);
        let findings = context.findings(rule, node).enumerate();
        let met = findings
            .filter(|(position, (_, finding))| finding.is_met() && seen.is_none_or(|seen| seen.contains(position)));
        let dated: Vec<_> = met.map(|(_, (name, finding))| (finding.transition, name)).collect();
        let is_unknown = seen.is_none() && dated.len() > 1 && dated.iter().any(|(date, _)| date.is_none());
        if is_unknown {
            return None;
        }
        decisive(rule.valid()?, dated.into_iter()).map(|(_, name)| name.clone())
    }
}
