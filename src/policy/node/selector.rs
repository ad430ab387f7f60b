//! Label selectors: which nodes they match, and whether two can match the same one.

use std::fmt;

use super::{Labels, Node};
use crate::{
    api::{LabelSelector, SelectorExpression, SelectorOperator},
    policy::text::Text,
};

#[derive(Clone, Debug)]
pub struct Selector(Vec<Expression>);

#[derive(Clone, Debug, PartialEq)]
pub struct Expression {
    pub key: Text,
    operator: SelectorOperator,
    values: Vec<Text>,
}

impl Expression {
    pub(super) fn new(key: &str, operator: SelectorOperator, values: &[String]) -> Self {
        Self { key: key.into(), operator, values: values.iter().map(|value| value.as_str().into()).collect() }
    }

    /// The value that the label must have, if no other would do.
    pub fn only_value(&self) -> Option<&Text> {
        match (self.operator, self.values.as_slice()) {
            (SelectorOperator::In, [value]) => Some(value),
            _ => None,
        }
    }

    pub fn matches(&self, node: &Node) -> bool {
        self.admits(node.labels.get(&self.key))
    }

    pub(super) fn admits(&self, value: Option<&Text>) -> bool {
        let is_listed = || value.is_some_and(|value| self.values.contains(value));
        match self.operator {
            SelectorOperator::In => is_listed(),
            SelectorOperator::NotIn => !is_listed(),
            SelectorOperator::Exists => value.is_some(),
            SelectorOperator::DoesNotExist => value.is_none(),
        }
    }
}

impl From<&SelectorExpression> for Expression {
    fn from(SelectorExpression { key, operator, values }: &SelectorExpression) -> Self {
        Self::new(key, *operator, values.as_deref().unwrap_or_default())
    }
}

impl From<&LabelSelector> for Selector {
    fn from(selector: &LabelSelector) -> Self {
        let labels = selector.match_labels.iter().flatten();
        let labels = labels.map(|(key, value)| Expression::new(key, SelectorOperator::In, std::slice::from_ref(value)));
        Self(labels.chain(selector.match_expressions.iter().flatten().map(Expression::from)).collect())
    }
}

impl Selector {
    pub fn matches(&self, node: &Node) -> bool {
        self.admits(&node.labels)
    }

    pub fn admits(&self, labels: &Labels) -> bool {
        self.0.iter().all(|expression| expression.admits(labels.get(&expression.key)))
    }

    /// The selector that also has these expressions.
    pub fn and<'a>(&'a self, more: impl IntoIterator<Item = &'a Expression>) -> Self {
        Self(self.0.iter().chain(more).cloned().collect())
    }

    /// The expressions that the node does not satisfy.
    pub fn unmet_by<'a>(&'a self, node: &'a Node) -> impl Iterator<Item = &'a Expression> {
        self.0.iter().filter(|expression| !expression.matches(node))
    }

    /// Whether some set of labels matches both. Keys are independent, so each needs one value that all its expressions
    /// admit: no value, a listed one, or one that nobody lists.
    pub fn overlaps(&self, other: &Self) -> bool {
        let expressions = || self.0.iter().chain(&other.0);
        let unlisted = Text::from("not a label value");
        expressions().all(|expression| {
            let on_key = || expressions().filter(|other| other.key == expression.key);
            let mut candidates =
                [None, Some(&unlisted)].into_iter().chain(on_key().flat_map(|other| &other.values).map(Some));
            candidates.any(|value| on_key().all(|expression| expression.admits(value)))
        })
    }
}

/// The form that `kubectl get -l` and the API's `labelSelector` take.
impl fmt::Display for Selector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.iter().map(ToString::to_string).collect::<Vec<_>>().join(","))
    }
}

impl fmt::Display for Expression {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { key, operator, values } = self;
        let list = values.iter().map(|value| &**value).collect::<Vec<_>>().join(",");
        match (operator, values.len()) {
            (SelectorOperator::In, 1) => write!(f, "{key}={list}"),
            (SelectorOperator::In, _) => write!(f, "{key} in ({list})"),
            (SelectorOperator::NotIn, _) => write!(f, "{key} notin ({list})"),
            (SelectorOperator::Exists, _) => write!(f, "{key}"),
            (SelectorOperator::DoesNotExist, _) => write!(f, "!{key}"),
        }
    }
}
