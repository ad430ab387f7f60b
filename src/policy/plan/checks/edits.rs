//! The writes that keep the results of checks, and the answer to a request for another test.

use super::{Case, attempts::Recorded};
use crate::policy::{
    digest::Digest,
    node::{
        Node,
        check_result::{CheckResult, RECHECK_KEY, RECHECK_SEEN_KEY, RESULT_PREFIX},
        passes::PASSES_PREFIX,
    },
    plan::{Context, change::RuleChange},
    rule::Rule,
    text::Text,
};

/// A change to one annotation. Two rules with the same check make the same one.
#[derive(Clone, Debug, PartialEq)]
pub enum CheckEdit {
    Store {
        key: Text,
        result: Box<CheckResult>,
        recorded: Vec<Recorded>,
    },
    Drop {
        key: Text,
    },
    DropPasses {
        rule_uid: Text,
    },
    NoteRecheck(Option<Digest>),
    /// Only `cleanup` removes the request itself.
    DropRecheck,
}

/// What goes with every other change of the rule's, so that no marker and no boot is ever stored without it.
pub fn of_rule(rule: &Rule, node: &Node, context: &Context) -> Vec<CheckEdit> {
    let mut edits = Vec::new();
    if rule.terminating {
        let keys = rule.checks().iter().map(|check| &check.key);
        let left = keys.filter(|key| node.has_result_annotation(key) && !context.rules.may_have_check(key));
        edits.extend(left.map(|key| CheckEdit::Drop { key: key.clone() }));
    } else if rule.valid().is_some_and(|spec| !spec.dry_run) {
        edits.extend(Case::all(rule, node, context).filter_map(store));
    } else {
        return edits;
    }
    if node.has_passes_annotation(&rule.uid) {
        edits.push(CheckEdit::DropPasses { rule_uid: rule.uid.clone() });
    }
    edits
}

fn store(case: Case) -> Option<CheckEdit> {
    let key = case.check.key.clone();
    match case.current() {
        Some(current) if Some(&*current.result) == case.stored() => None,
        Some(current) => {
            Some(CheckEdit::Store { key, result: current.result.into_owned().into(), recorded: current.recorded })
        }
        // What is there is malformed, or has been copied from another Node.
        None => case.node.has_result_annotation(&key).then_some(CheckEdit::Drop { key }),
    }
}

/// The changes that belong to no rule.
pub fn leftovers(node: &Node, context: &Context) -> Vec<RuleChange> {
    let change = |name: &Text, checks| RuleChange { checks, ..RuleChange::for_rule(name, name) };
    let is_a_rules = |key: &Text| context.rules.iter().flat_map(Rule::checks).any(|check| check.key == *key);
    let keys =
        node.results.iter().map(|(key, _)| key).filter(|key| !context.rules.may_have_check(key) && !is_a_rules(key));
    let mut changes = Vec::from_iter(keys.map(|key| change(key, vec![CheckEdit::Drop { key: key.clone() }])));
    for (uid, _) in node.passes.iter().filter(|(uid, _)| context.rules.by_uid(uid).is_none()) {
        changes.push(change(uid, vec![CheckEdit::DropPasses { rule_uid: uid.clone() }]));
    }
    // A request is answered even if no check selects the node. Otherwise it would act when a rule is next edited.
    if node.recheck != node.recheck_seen {
        let debts = context.rules.iter().flat_map(|rule| of_rule(rule, node, context));
        let debts = debts.filter(|edit| matches!(edit, CheckEdit::Store { .. }));
        changes.push(CheckEdit::for_recheck(debts.chain([CheckEdit::NoteRecheck(node.recheck)]).collect()));
    }
    changes
}

impl CheckEdit {
    /// The change with these edits, which are made for a request and not for one rule.
    pub fn for_recheck(checks: Vec<Self>) -> RuleChange {
        let name = "recheck".into();
        RuleChange { checks, ..RuleChange::for_rule(&name, &name) }
    }

    /// The annotation's key, and its value unless it is removed.
    pub fn annotation(&self) -> (String, Option<String>) {
        match self {
            Self::Store { key, result, .. } => (format!("{RESULT_PREFIX}{key}"), serde_json::to_string(result).ok()),
            Self::Drop { key } => (format!("{RESULT_PREFIX}{key}"), None),
            Self::DropPasses { rule_uid } => (format!("{PASSES_PREFIX}{rule_uid}"), None),
            Self::NoteRecheck(request) => (RECHECK_SEEN_KEY.to_owned(), request.map(|request| request.to_string())),
            Self::DropRecheck => (RECHECK_KEY.to_owned(), None),
        }
    }

    pub fn apply_to(&self, node: &mut Node) {
        match self {
            Self::Store { key, result, .. } => {
                node.results.retain(|(other, _)| other != key);
                node.results.push((key.clone(), Some(CheckResult::clone(result))));
            }
            Self::Drop { key } => node.results.retain(|(other, _)| other != key),
            Self::DropPasses { rule_uid } => node.passes.retain(|(uid, _)| uid != rule_uid),
            Self::NoteRecheck(request) => node.recheck_seen = *request,
            Self::DropRecheck => node.recheck = None,
        }
    }

    pub fn is_applied_to(&self, node: &Node) -> bool {
        match self {
            Self::Store { key, result, .. } => node.stored_result(key) == Some(result),
            Self::Drop { key } => !node.has_result_annotation(key),
            Self::DropPasses { rule_uid } => !node.has_passes_annotation(rule_uid),
            Self::NoteRecheck(request) => node.recheck_seen == *request,
            Self::DropRecheck => node.recheck.is_none(),
        }
    }

    pub fn rests_on_wait(&self) -> bool {
        matches!(self, Self::Store { recorded, .. } if recorded.iter().any(|pod| pod.rests_on_wait))
    }
}
