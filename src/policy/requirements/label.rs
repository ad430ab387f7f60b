//! `labels`: the node's labels must satisfy an expression.

use std::sync::Arc;

use super::{Explain, Finding, Found, Requirement, Setting, Verdict};
use crate::{
    api::{ConditionStatus, SelectorExpression},
    policy::{
        node::{Expression, Node},
        text::Text,
    },
};

const AS_WANTED: Found = Found::present("label as wanted", ConditionStatus::True);
const OTHER_VALUE: Found = Found::present("label not as wanted", ConditionStatus::False);
const MISSING: Found = Found::absent("no such label");

#[derive(Debug)]
struct RequiredLabel {
    name: Text,
    expression: Expression,
}

pub(super) fn compile(wanted: &SelectorExpression) -> Arc<dyn Requirement> {
    Arc::new(RequiredLabel { name: format!("label/{}", wanted.key).as_str().into(), expression: wanted.into() })
}

impl Requirement for RequiredLabel {
    fn name(&self) -> &Text {
        &self.name
    }

    fn examine(&self, node: &Node, _: &Setting) -> Finding {
        match node.labels.get(&self.expression.key) {
            _ if self.expression.matches(node) => Finding::new(AS_WANTED, Verdict::Met),
            Some(_) => Finding::new(OTHER_VALUE, Verdict::Unmet),
            None => Finding::new(MISSING, Verdict::Unmet),
        }
    }
}

impl Explain for RequiredLabel {
    fn how_to_meet(&self, _: Found) -> Option<String> {
        Some(format!("Check whatever sets the label {} on this node.", self.expression.key))
    }

    fn imagine_met(&self, node: &mut Node) {
        if let Some(value) = self.expression.only_value() {
            node.labels.set(&self.expression.key, Some(value.clone()));
        }
    }

    fn details(&self, node: &Node, _: &Setting) -> Option<String> {
        let has =
            node.labels.get(&self.expression.key).map(|value| format!(", and has {}={value}", self.expression.key));
        Some(format!("The node needs {}{}.", self.expression, has.unwrap_or_default()))
    }
}
