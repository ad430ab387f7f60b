//! What is stored on a Node: the annotations that say who holds it.

use serde::{Deserialize, Serialize};

use super::TaintId;
use crate::{
    api::syntax,
    policy::{text::Text, time::Moment},
};

/// The key of a record is this and the rule's UID.
pub const RECORD_PREFIX: &str = "readiness.k8s.io/held-by-";
pub const EXEMPT_KEY: &str = "readiness.k8s.io/exempt-from";

/// One rule's hold on one node. This is a stored format: the join gate writes it too, and later versions must read it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Record {
    pub rule: Text,
    #[serde(flatten)]
    pub taint: TaintId,
    /// When the hold began. Without it, the hold is as old as the Node.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub since: Option<Moment>,
    #[serde(default)]
    pub began: Began,
    /// This is there only once `holdTimeout` has had to stand still. Until then that runs from `since`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub timeout: Option<Box<Stopwatch>>,
    /// Whether the taint is someone else's, and so stays if the rule is gone.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub remove_only: bool,
    /// Whether the hold began for a check on a cordoned node. It takes no place in the budget while the cordon lasts.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub cordoned: bool,
    /// Whether the taint has kept pods off the node ever since that joined.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub never_open: bool,
    /// Whether such a node has met the rule, and was held on for `releaseAfter`. The breaker counts that pass once.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_met: bool,
}

/// How much of `holdTimeout` a hold has used: the time between `from` and `paused_at`, or else between `from` and now.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Stopwatch {
    pub from: Moment,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub paused_at: Option<Moment>,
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
    /// The record of a hold that begins now.
    pub fn new(rule: &Text, taint: &TaintId, began: Began, now: Moment) -> Self {
        Self {
            rule: rule.clone(),
            taint: taint.clone(),
            since: Some(now),
            began,
            timeout: None,
            remove_only: false,
            cordoned: false,
            never_open: false,
            has_met: false,
        }
    }

    /// A node can write its own annotations, so the rule's name is checked before it can reach a log or an event.
    pub fn parse(annotation: &str) -> Option<Self> {
        let mut record = serde_json::from_str::<Self>(annotation).ok()?;
        // An unreadable time must not make the hold look decades old and time it out.
        record.since = record.since.filter(|since| *since != Moment::default());
        (syntax::is_dns_subdomain(&record.rule) && syntax::is_qualified_name(&record.taint.key)).then_some(record)
    }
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
        let paused =
            stored.replace('}', r#","timeout":{"from":"2026-01-02T03:05:00Z","pausedAt":"2026-01-02T03:06:00Z"}}"#);
        assert_eq!(serde_json::to_string(&Record::parse(&paused).unwrap()).unwrap(), paused);
        let lifting = Record { remove_only: true, ..record };
        assert_eq!(serde_json::to_string(&lifting).unwrap(), stored.replace('}', r#","removeOnly":true}"#));
        let cordoned = stored.replace('}', r#","cordoned":true,"neverOpen":true,"hasMet":true}"#);
        assert_eq!(serde_json::to_string(&Record::parse(&cordoned).unwrap()).unwrap(), cordoned);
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
