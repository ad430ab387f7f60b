//! Markers: the annotations that say how far a node has come under a rule. Their keys and values are a stored format.

use serde_json::json;

use crate::policy::text::Text;

#[derive(Clone, Debug, PartialEq)]
pub struct Marker {
    pub kind: MarkerKind,
    /// The rule's UID. Older versions of upstream used the rule's name.
    pub rule: Text,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum MarkerKind {
    /// The node has completed a `bootstrap-only` rule, which does not taint it again.
    Completed,
    /// The node is in service, though it is younger than `joinWindow`. So `holdAfter` covers it, and it owes no check.
    Passed,
    /// The node has been open to pods, so no later hold of this rule counts as its first.
    Served,
}

impl MarkerKind {
    fn prefix(self) -> &'static str {
        match self {
            Self::Completed => "readiness.k8s.io/bootstrap-completed-",
            Self::Passed => "readiness.k8s.io/passed-",
            Self::Served => "readiness.k8s.io/served-",
        }
    }

    pub fn of(self, rule: &Text) -> Marker {
        Marker { kind: self, rule: rule.clone() }
    }
}

impl Marker {
    pub fn from_key(key: &str) -> Option<Self> {
        let kinds = [MarkerKind::Completed, MarkerKind::Passed, MarkerKind::Served];
        kinds.into_iter().find_map(|kind| Some(Self { kind, rule: key.strip_prefix(kind.prefix())?.into() }))
    }

    pub fn key(&self) -> String {
        format!("{}{}", self.kind.prefix(), self.rule)
    }

    /// The value is only for people to read.
    pub fn value(rule_name: &Text) -> String {
        json!({"rule-name": rule_name}).to_string()
    }

    /// Tells a marker that has a rule's UID from one that has its name.
    pub fn has_uid(&self) -> bool {
        let is_hexadecimal = self.rule.chars().all(|c| c == '-' || c.is_ascii_hexdigit());
        is_hexadecimal && self.rule.split('-').map(str::len).eq([8, 4, 4, 4, 12])
    }
}
