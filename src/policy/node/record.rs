//! What is stored on a Node: the annotations that say who holds it and what it has completed.

use serde::{Deserialize, Serialize};

use super::TaintId;
use crate::{
    api::syntax,
    policy::{text::Text, time::Moment},
};

/// The key of a record is this and the rule's UID.
pub const RECORD_PREFIX: &str = "readiness.k8s.io/held-by-";
/// The key of a completion marker is this and the rule's UID. Older versions of upstream used the rule's name.
pub const MARKER_PREFIX: &str = "readiness.k8s.io/bootstrap-completed-";
pub const EXEMPT_KEY: &str = "readiness.k8s.io/exempt-from";

/// One rule's hold on one node. This is a stored format: the join gate writes it too, and later versions must read it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Record {
    pub rule: Text,
    #[serde(flatten)]
    pub taint: TaintId,
    /// When the hold began. Without it, the hold is as old as the Node.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub since: Option<Moment>,
    #[serde(default)]
    pub began: Began,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Began {
    Joining,
    InService,
    #[default]
    #[serde(other)]
    Adopted,
}

impl Began {
    /// The value of a metric's label, which is the word that the record has.
    pub fn label(self) -> &'static str {
        match self {
            Self::Joining => "joining",
            Self::InService => "in-service",
            Self::Adopted => "adopted",
        }
    }
}

impl Record {
    /// A node can write its own annotations, so the rule's name is checked before it can reach a log or an event.
    pub fn parse(annotation: &str) -> Option<Self> {
        let mut record = serde_json::from_str::<Self>(annotation).ok()?;
        // An unreadable time must not make the hold look decades old and time it out.
        record.since = record.since.filter(|since| *since != Moment::default());
        (syntax::is_dns_subdomain(&record.rule) && syntax::is_qualified_name(&record.taint.key)).then_some(record)
    }
}

/// Tells a marker that names a rule's UID from one that names the rule.
pub fn looks_like_uid(text: &str) -> bool {
    text.split('-').map(str::len).eq([8, 4, 4, 4, 12]) && text.chars().all(|c| c == '-' || c.is_ascii_hexdigit())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_stored_form_is_fixed() {
        let stored = r#"{"rule":"cni","key":"readiness.k8s.io/cni","effect":"NoSchedule","since":"2026-01-02T03:04:05.678Z","began":"in-service"}"#;
        let record = Record::parse(stored).unwrap();
        assert_eq!((record.began, record.since), (Began::InService, Some(Moment(1_767_323_045_678))));
        assert_eq!(serde_json::to_string(&record).unwrap(), stored);
    }

    #[test]
    fn unknown_fields_and_values_are_ignored() {
        let stored = r#"{"rule":"a","key":"a.io/b","effect":"NoExecute","began":"later","since":"soon","more":[1]}"#;
        let record = Record::parse(stored).unwrap();
        assert_eq!((record.began, record.since), (Began::Adopted, None));
    }

    #[test]
    fn malformed_records_are_no_records() {
        for stored in ["", "null", "[]", r#"{"rule":"a"}"#, r#"{"rule":"a\nb","key":"a.io/b","effect":"NoSchedule"}"#] {
            assert_eq!(Record::parse(stored), None, "{stored}");
        }
    }
}
