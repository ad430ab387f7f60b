//! The validating webhook: what the CRD cannot check, because it takes the other rules.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use axum::{
    Json, Router,
    extract::{DefaultBodyLimit, State},
    routing::post,
};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::core::{ObjectMeta, Status};
use serde::Deserialize;
use serde_json::{Value, json, value::RawValue};

use crate::{
    api::RuleSpec,
    cluster::rules::StoredRule,
    controller::Operator,
    policy::rule::{
        Invalid, Rule,
        advice::{conflict, warnings},
    },
};

const PATH: &str = "/validate-readiness-node-x-k8s-io-v1alpha1-nodereadinessrule";
/// A review holds the old and the new object, of at most 3 MiB each.
const BODY_LIMIT: usize = 7 << 20;
/// A spec takes many times its size once it is decoded. This is room for a selector that names 5,000 nodes.
const SPEC_LIMIT: usize = 256 << 10;
/// This is under the 10 s for which the API server waits, so that the user gets a reason and not a timeout.
const READ_DEADLINE: Duration = Duration::from_secs(4);

pub fn webhook(operator: Arc<Operator>) -> Router {
    Router::new().route(PATH, post(review)).layer(DefaultBodyLimit::max(BODY_LIMIT)).with_state(operator)
}

/// Only what is checked is decoded. kube's `AdmissionReview` would make a tree of the rest, at 80 times its size.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Review {
    api_version: String,
    request: Request,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Request {
    uid: String,
    object: Option<Object>,
    old_object: Option<Object>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Object {
    metadata: Metadata,
    spec: Option<Box<RawValue>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Metadata {
    name: Option<String>,
    deletion_timestamp: Option<Time>,
}

impl Object {
    /// This is `None` if the spec is too large to decode.
    fn into_rule(self) -> Option<StoredRule> {
        let Self { metadata: Metadata { name, deletion_timestamp }, spec } = self;
        let is_small = spec.as_ref().is_none_or(|spec| spec.get().len() <= SPEC_LIMIT);
        is_small.then(|| StoredRule::new(ObjectMeta { name, deletion_timestamp, ..ObjectMeta::default() }, spec))
    }
}

async fn review(
    State(operator): State<Arc<Operator>>,
    Json(Review { api_version, request }): Json<Review>,
) -> Json<Value> {
    let (warnings, refusal) = match request.object.map(Object::into_rule) {
        Some(Some(new)) => judge(&operator, &new, request.old_object.and_then(Object::into_rule)).await,
        Some(None) => {
            (vec![format!("The spec is over {} KiB, so it was not checked for conflicts", SPEC_LIMIT >> 10)], None)
        }
        None => Default::default(),
    };
    let status = refusal.as_ref().map(|message| Status::failure(message, "Forbidden").with_code(403));
    let response = json!({"uid": request.uid, "allowed": refusal.is_none(), "status": status, "warnings": warnings});
    Json(json!({"apiVersion": api_version, "kind": "AdmissionReview", "response": response}))
}

/// The warnings about the rule, and why it is refused if it is.
async fn judge(operator: &Operator, new: &StoredRule, old: Option<StoredRule>) -> (Vec<String>, Option<String>) {
    // Only an edit of the rest of the spec is checked, so that a finalizer can always be removed, and a bypass set.
    let checked = |rule: &StoredRule| rule.spec().map(|spec| RuleSpec { bypass_until: None, ..spec });
    if old.is_some_and(|old| checked(&old) == checked(new)) {
        return Default::default();
    }
    let rule = new.compile().under(&operator.rules.extra_keys);
    let warnings = match &rule.spec {
        Ok(spec) => warnings(spec).collect(),
        Err(problem) if problem.reason == Invalid::KEY_NOT_ALLOWED => vec![problem.to_string()],
        Err(_) => Vec::new(),
    };
    (warnings, refusal(operator, &rule).await)
}

async fn refusal(operator: &Operator, rule: &Rule) -> Option<String> {
    // A rule that is not live conflicts with none, so it can be put in dry run even while rules cannot be read.
    rule.live()?;
    match tokio::time::timeout(READ_DEADLINE, operator.rules.newer_than(Instant::now())).await {
        Ok(snapshot) => conflict(rule, &snapshot.rules),
        Err(_) => Some(
            "the other rules cannot be read, so a conflict cannot be ruled out; see the controller's log".to_owned(),
        ),
    }
}
