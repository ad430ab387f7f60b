//! Where a node stands with each check, and what to store of that.
//!
//! A result belongs to the node and the check, whichever rules have that check. [`current`] takes the stored result two
//! steps further: [`attempts`] writes down what has come of its pods, each judged in a [`trial`], and [`rounds`] says
//! whether the check is owed anew. Decisions read the result as it is about to be stored, so one write does everything.

pub mod attempts;
pub mod edits;
pub mod findings;
pub mod gates;
pub mod notes;
pub mod rounds;
pub mod trial;

use std::{borrow::Cow, time::Duration};

use attempts::Recorded;

use super::Context;
use crate::policy::{
    node::{
        Node,
        check_result::{CheckResult, CheckState},
    },
    rule::{Check, Rule, ValidSpec},
};

/// One check on one node.
#[derive(Clone, Copy)]
pub struct Case<'a> {
    pub check: &'a Check,
    pub node: &'a Node,
    pub context: Context<'a>,
}

/// A result as it should be stored now.
pub struct Current<'a> {
    pub result: Cow<'a, CheckResult>,
    /// The pods whose outcome is in the result, and not yet in the stored one.
    pub recorded: Vec<Recorded>,
    /// How long until time alone could change the result.
    pub changes_in: Option<Duration>,
}

impl<'a> Case<'a> {
    /// Each of the rule's checks on this node, in order. An invalid rule has none.
    pub fn all(rule: &'a Rule, node: &'a Node, context: &Context<'a>) -> impl Iterator<Item = Self> + use<'a> {
        let context = *context;
        rule.checks().iter().map(move |check| Self { check, node, context })
    }

    /// This is `None` if the node is untested.
    pub fn current(self) -> Option<Current<'a>> {
        let mut current = Current { result: rounds::starting_point(self)?, recorded: Vec::new(), changes_in: None };
        attempts::record(self, &mut current);
        if let Some(next) = rounds::next(self, &current.result) {
            current.result = Cow::Owned(next);
        }
        Some(current)
    }

    pub fn state(self) -> Option<CheckState> {
        self.current().map(|current| current.result.state)
    }

    pub fn stored(self) -> Option<&'a CheckResult> {
        self.node.stored_result(&self.check.key)
    }

    /// The rules that have this check, and are not being deleted.
    pub fn rules(self) -> impl Iterator<Item = (&'a Rule, &'a ValidSpec)> {
        let staying = self.context.rules.iter().filter(|rule| !rule.terminating);
        staying.filter_map(|rule| Some((rule, rule.valid()?))).filter(|(_, spec)| spec.check(&self.check.key).is_some())
    }
}

/// The first of the rule's checks that the node has failed, with its result.
pub fn failure<'a>(rule: &'a Rule, node: &'a Node, context: &Context<'a>) -> Option<(&'a Check, Cow<'a, CheckResult>)> {
    let results = Case::all(rule, node, context).filter_map(|case| Some((case.check, case.current()?.result)));
    results.into_iter().find(|(_, result)| result.state == CheckState::Failed)
}

/// Whether a failure is on the Node already, and is not about to give way to a new round.
pub fn has_stored_failure(rule: &Rule, node: &Node, context: &Context) -> bool {
    failure(rule, node, context).is_some_and(|(check, result)| node.stored_result(&check.key) == Some(&result))
}

/// Whether the node owes one of the rule's checks, or has failed one.
pub fn is_in_debt(rule: &Rule, node: &Node, context: &Context) -> bool {
    Case::all(rule, node, context).any(|case| case.state().is_some_and(|state| state != CheckState::Passed))
}

pub fn is_untested(rule: &Rule, node: &Node, context: &Context) -> bool {
    Case::all(rule, node, context).any(|case| case.state().is_none())
}
