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
use kube::core::{
    DynamicObject, Status,
    admission::{AdmissionRequest, AdmissionResponse, AdmissionReview},
};

use crate::{
    api::RuleSpec,
    cluster::rules::StoredRule,
    controller::Operator,
    policy::rule::{
        Rule,
        advice::{conflict, warnings},
    },
};

const PATH: &str = "/validate-readiness-node-x-k8s-io-v1alpha1-nodereadinessrule";
/// A review holds the old and the new object, of at most 3 MiB each.
const BODY_LIMIT: usize = 7 << 20;
/// This is under the 10 s for which the API server waits, so that the user gets a reason and not a timeout.
const READ_DEADLINE: Duration = Duration::from_secs(4);

pub fn webhook(operator: Arc<Operator>) -> Router {
    Router::new().route(PATH, post(review)).layer(DefaultBodyLimit::max(BODY_LIMIT)).with_state(operator)
}

async fn review(
    State(operator): State<Arc<Operator>>,
    Json(review): Json<AdmissionReview<StoredRule>>,
) -> Json<AdmissionReview<DynamicObject>> {
    let response = match review.try_into() {
        Ok(request) => respond(&operator, &request).await,
        Err(error) => AdmissionResponse::invalid(error),
    };
    Json(response.into_review())
}

async fn respond(operator: &Operator, request: &AdmissionRequest<StoredRule>) -> AdmissionResponse {
    let mut response = AdmissionResponse::from(request);
    // Only an edit of the rest of the spec is checked, so that a finalizer can always be removed, and a bypass set.
    let checked = |rule: &StoredRule| rule.spec().map(|spec| RuleSpec { bypass_until: None, ..spec });
    let is_edited = |new: &&StoredRule| request.old_object.as_ref().is_none_or(|old| checked(old) != checked(new));
    let Some(rule) = request.object.as_ref().filter(is_edited).map(StoredRule::compile) else { return response };
    response.warnings = rule.valid().map(|spec| warnings(spec).collect());
    if let Some(message) = refusal(operator, &rule).await {
        (response.allowed, response.result) = (false, Status::failure(&message, "Forbidden").with_code(403));
    }
    response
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
