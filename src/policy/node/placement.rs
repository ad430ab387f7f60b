//! Which nodes a pod is meant for, and which taints keep it off them, as Kubernetes works that out.

use std::{cmp::Ordering, collections::BTreeMap, fmt, slice};

use k8s_openapi::api::core::v1::{Affinity, NodeSelectorRequirement, NodeSelectorTerm, Toleration};
use serde::Deserialize;

use super::{Expression, Node, Selector, Taint};
use crate::{
    api::{SelectorOperator, syntax},
    policy::text::Text,
};

/// It is decoded from the spec of a pod.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(from = "PodSpec")]
pub struct Placement {
    /// A node must pass all of these.
    demands: Vec<Demand>,
    /// If there is a required node affinity, a node must also pass all in one of its terms.
    terms: Option<Vec<Vec<Demand>>>,
    pub tolerations: Vec<Toleration>,
    pub has_host_network: bool,
}

#[derive(Clone, Debug, PartialEq)]
enum Demand {
    Label(Expression),
    /// The label is a number that compares like this with the bound.
    Number(Text, Ordering, i64),
    Name(Expression),
    /// Kubernetes lets an empty or malformed term match no node.
    Impossible,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct PodSpec {
    node_name: Option<String>,
    node_selector: BTreeMap<String, String>,
    affinity: Affinity,
    tolerations: Vec<Toleration>,
    host_network: bool,
}

impl From<PodSpec> for Placement {
    fn from(pod: PodSpec) -> Self {
        let equals = |key: &str, value| Expression::new(key, SelectorOperator::In, slice::from_ref(value));
        let labels = pod.node_selector.iter().map(|(key, value)| Demand::Label(equals(key, value)));
        let name = pod.node_name.iter().map(|name| Demand::Name(equals("metadata.name", name)));
        let required = pod.affinity.node_affinity.and_then(|of| of.required_during_scheduling_ignored_during_execution);
        Self {
            demands: labels.chain(name).collect(),
            terms: required.map(|required| required.node_selector_terms.iter().map(demands_of).collect()),
            tolerations: pod.tolerations,
            has_host_network: pod.host_network,
        }
    }
}

fn demands_of(term: &NodeSelectorTerm) -> Vec<Demand> {
    let labels = term.match_expressions.iter().flatten().map(on_label);
    let names = term.match_fields.iter().flatten().map(|field| expression(field).map(Demand::Name));
    let demands: Option<Vec<_>> = labels.chain(names).collect();
    demands.filter(|demands| !demands.is_empty()).unwrap_or(vec![Demand::Impossible])
}

fn on_label(wanted: &NodeSelectorRequirement) -> Option<Demand> {
    let values = wanted.values.as_deref().unwrap_or_default();
    let number = |order| Some(Demand::Number(wanted.key.as_str().into(), order, values.first()?.parse().ok()?));
    match wanted.operator.as_str() {
        _ if !values.iter().all(|value| syntax::is_label_value(value)) => None,
        "Gt" => number(Ordering::Greater),
        "Lt" => number(Ordering::Less),
        _ => expression(wanted).map(Demand::Label),
    }
}

fn expression(wanted: &NodeSelectorRequirement) -> Option<Expression> {
    let operator = serde_json::from_value(wanted.operator.as_str().into()).ok()?;
    Some(Expression::new(&wanted.key, operator, wanted.values.as_deref().unwrap_or_default()))
}

impl Placement {
    /// Taints play no part in this.
    pub fn is_meant_for(&self, node: &Node) -> bool {
        let passes = |demands: &Vec<Demand>| demands.iter().all(|demand| demand.is_met_by(node));
        passes(&self.demands) && self.terms.as_ref().is_none_or(|terms| terms.iter().any(passes))
    }

    /// Whether there could be a node that both selectors match and that the pod is meant for. Only labels are compared.
    pub fn could_be_meant_for(&self, one: &Selector, other: &Selector) -> bool {
        let could_pass = |term: &[Demand]| {
            let labels = self.demands.iter().chain(term).filter_map(|demand| match demand {
                Demand::Label(expression) => Some(expression),
                _ => None,
            });
            !term.contains(&Demand::Impossible) && one.and(labels).overlaps(other)
        };
        self.terms.as_ref().map_or(could_pass(&[]), |terms| terms.iter().any(|term| could_pass(term)))
    }

    /// What the pod needs and the node lacks, such as "the label pool=a".
    pub fn unmet_need(&self, node: &Node) -> Option<String> {
        let unmet =
            |demands: &Vec<Demand>| demands.iter().find(|demand| !demand.is_met_by(node)).map(Demand::to_string);
        let in_each_term = || self.terms.as_ref()?.iter().map(unmet).collect::<Option<Vec<_>>>();
        unmet(&self.demands).or_else(|| Some(in_each_term()?.join(" or ")))
    }

    pub fn is_kept_off_by(&self, Taint { key, value, effect, .. }: &Taint) -> bool {
        let is_or_any =
            |field: &Option<String>, wanted: &str| field.as_deref().is_none_or(|f| f.is_empty() || f == wanted);
        let tolerates = |toleration: &Toleration| {
            is_or_any(&toleration.key, key)
                && is_or_any(&toleration.effect, effect)
                && (toleration.operator.as_deref() == Some("Exists")
                    || toleration.value.as_deref().unwrap_or_default() == value.as_deref().unwrap_or_default())
        };
        &**effect != "PreferNoSchedule" && !self.tolerations.iter().any(tolerates)
    }
}

impl Demand {
    fn is_met_by(&self, node: &Node) -> bool {
        match self {
            Self::Label(expression) => expression.matches(node),
            Self::Number(key, order, bound) => {
                node.labels.get(key).and_then(|value| value.parse::<i64>().ok()).is_some_and(|n| n.cmp(bound) == *order)
            }
            Self::Name(expression) => expression.admits(Some(&node.name)),
            Self::Impossible => false,
        }
    }
}

impl fmt::Display for Demand {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Label(expression) => write!(f, "the label {expression}"),
            Self::Number(key, order, bound) => {
                write!(f, "the label {key}{}{bound}", if order.is_gt() { '>' } else { '<' })
            }
            Self::Name(expression) => write!(f, "the field {expression}"),
            Self::Impossible => f.write_str("an affinity term that no node can match"),
        }
    }
}
