//! How a set of rules differs from the one before it, which says how much must be worked out again.

use super::{Rule, RuleSet, ValidSpec};
use crate::policy::text::Text;

/// Rules are given by UID.
#[derive(Debug, PartialEq)]
pub struct Revision {
    pub added: Vec<Text>,
    pub edited: Vec<Text>,
    /// The rules that have a new generation, even if they act as they did. Each needs a new status.
    pub rewritten: Vec<Text>,
    /// Whether a rule has come or gone, or has another taint, or stores other results. That can matter to every other rule, and
    /// can leave annotations behind on any node.
    pub concerns_all: bool,
}

impl Revision {
    pub fn between(old: &RuleSet, new: &RuleSet) -> Self {
        let (added, kept): (Vec<_>, Vec<_>) = new.iter().partition(|rule| old.by_uid(&rule.uid).is_none());
        let pairs = kept.iter().filter_map(|rule| Some((old.by_uid(&rule.uid)?, *rule)));
        let edited = Vec::from_iter(pairs.clone().filter(|(before, after)| !before.acts_like(after)));
        let rewritten = pairs.filter(|(before, after)| before.generation != after.generation);
        let taint = |rule: &Rule| rule.valid().map(|spec| spec.taint.clone());
        let stored = |rule: &Rule| {
            let successes = rule.valid().into_iter().flat_map(ValidSpec::success_keys);
            Vec::from_iter(rule.checks().iter().map(|check| &check.key).chain(successes).cloned())
        };
        // Rules with the same check share its results, so an edit of one can put a node in debt to the others.
        let shares_a_check = |rule: &Rule| {
            let mut others = new.iter().filter(|other| other.uid != rule.uid).flat_map(Rule::checks);
            others.any(|other| rule.checks().iter().any(|own| own.key == other.key))
        };
        let matters_to_others = |(before, after): &(&Rule, &Rule)| {
            taint(before) != taint(after) || stored(before) != stored(after) || shares_a_check(after)
        };
        Self {
            concerns_all: !added.is_empty() || kept.len() < old.iter().len() || edited.iter().any(matters_to_others),
            added: added.iter().map(|rule| rule.uid.clone()).collect(),
            edited: edited.iter().map(|(_, rule)| rule.uid.clone()).collect(),
            rewritten: rewritten.map(|(_, rule)| rule.uid.clone()).collect(),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::policy::fixtures::rule;

    /// What has changed since there were the plain rules `a` and `b`: how many were added and edited, and whether that concerns all.
    fn revised(rules: &[(&str, Value)]) -> (usize, usize, bool) {
        let old = RuleSet::new(vec![rule("a", json!({})), rule("b", json!({}))]);
        let new = RuleSet::new(rules.iter().map(|(name, changes)| rule(name, changes.clone())).collect());
        let Revision { added, edited, concerns_all, .. } = Revision::between(&old, &new);
        (added.len(), edited.len(), concerns_all)
    }

    #[test]
    fn an_edit_concerns_every_rule_only_if_a_taint_comes_or_goes() {
        let (a, b) = (("a", json!({})), ("b", json!({})));
        assert_eq!(revised(&[a.clone(), b.clone()]), (0, 0, false));
        assert_eq!(revised(&[a.clone(), ("b", json!({"holdAfter": "1m"}))]), (0, 1, false));
        assert_eq!(revised(&[a.clone(), ("b", json!({"taint": {"effect": "NoExecute"}}))]), (0, 1, true));
        assert_eq!(revised(&[a.clone(), b, ("c", json!({}))]), (1, 0, true));
        assert_eq!(revised(&[a]), (0, 0, true));
    }
}
