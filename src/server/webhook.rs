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
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{
    cluster::rules::StoredRule,
    controller::Controller,
    policy::{
        advice::{conflict, eviction_warning},
        rule::Rule,
    },
};

const PATH: &str = "/validate-readiness-node-x-k8s-io-v1alpha1-nodereadinessrule";
/// A review holds the old and the new object, of at most 3 MiB each.
const BODY_LIMIT: usize = 7 << 20;
/// Under the 10 s for which the API server waits, so that the user gets a reason and not a timeout.
const READ_DEADLINE: Duration = Duration::from_secs(4);

#[derive(Deserialize)]
struct Review {
    request: ReviewRequest,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ReviewRequest {
    uid: String,
    object: Option<StoredRule>,
    old_object: Option<StoredRule>,
}

pub fn webhook(controller: Arc<Controller>) -> Router {
    Router::new().route(PATH, post(review)).layer(DefaultBodyLimit::max(BODY_LIMIT)).with_state(controller)
}

async fn review(State(controller): State<Arc<Controller>>, Json(Review { request }): Json<Review>) -> Json<Value> {
    let is_edited = |new: &&StoredRule| request.old_object.as_ref().is_none_or(|old| old.spec() != new.spec());
    let rule = request.object.as_ref().filter(is_edited).map(StoredRule::compile);
    let refusal = match &rule {
        Some(rule) => refusal(&controller, rule).await,
        None => None,
    };
    Json(json!({
        "apiVersion": "admission.k8s.io/v1",
        "kind": "AdmissionReview",
        "response": {
            "uid": request.uid,
            "allowed": refusal.is_none(),
            "status": refusal.map(|message| json!({"code": 403, "reason": "Forbidden", "message": message})),
            "warnings": Vec::from_iter(rule.as_ref().and_then(Rule::valid).and_then(eviction_warning)),
        },
    }))
}

async fn refusal(controller: &Controller, rule: &Rule) -> Option<String> {
    // A rule that is not live conflicts with none, so it can be put in dry run even while rules cannot be read.
    rule.live()?;
    match tokio::time::timeout(READ_DEADLINE, controller.rules.newer_than(Instant::now())).await {
        Ok(snapshot) => conflict(rule, &snapshot.rules),
        Err(_) => Some(
            "the other rules cannot be read, so a conflict cannot be ruled out; see the controller's log".to_owned(),
        ),
    }
}
