//! Label selectors: which nodes they match, and whether two can match the same one.

use std::fmt;

use super::Node;
use crate::{
    api::{NodeSelector, SelectorOperator},
    policy::text::Text,
};

#[derive(Clone, Debug)]
pub struct Selector(Vec<Expression>);

#[derive(Clone, Debug)]
struct Expression {
    key: Text,
    operator: SelectorOperator,
    values: Vec<Text>,
}

impl Expression {
    fn admits(&self, value: Option<&Text>) -> bool {
        let is_listed = || value.is_some_and(|value| self.values.contains(value));
        match self.operator {
            SelectorOperator::In => is_listed(),
            SelectorOperator::NotIn => !is_listed(),
            SelectorOperator::Exists => value.is_some(),
            SelectorOperator::DoesNotExist => value.is_none(),
        }
    }
}

impl From<&NodeSelector> for Selector {
    fn from(selector: &NodeSelector) -> Self {
        let labels = selector.match_labels.iter().flatten().map(|(key, value)| Expression {
            key: key.as_str().into(),
            operator: SelectorOperator::In,
            values: vec![value.as_str().into()],
        });
        let expressions = selector.match_expressions.iter().flatten().map(|expression| Expression {
            key: expression.key.as_str().into(),
            operator: expression.operator,
            values: expression.values.iter().flatten().map(|value| value.as_str().into()).collect(),
        });
        Self(labels.chain(expressions).collect())
    }
}

impl Selector {
    pub fn matches(&self, node: &Node) -> bool {
        self.0.iter().all(|expression| expression.admits(node.labels.get(&expression.key)))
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
        let describe = |Expression { key, operator, values }: &Expression| {
            let list = values.iter().map(|value| &**value).collect::<Vec<_>>().join(",");
            match (operator, values.len()) {
                (SelectorOperator::In, 1) => format!("{key}={list}"),
                (SelectorOperator::In, _) => format!("{key} in ({list})"),
                (SelectorOperator::NotIn, _) => format!("{key} notin ({list})"),
                (SelectorOperator::Exists, _) => key.to_string(),
                (SelectorOperator::DoesNotExist, _) => format!("!{key}"),
            }
        };
        f.write_str(&self.0.iter().map(describe).collect::<Vec<_>>().join(","))
    }
}
