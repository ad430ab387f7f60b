//! Asking the API server whether the controller has a right that only an opt-in part of the install grants.

use k8s_openapi::api::authorization::v1::{ResourceAttributes, SelfSubjectAccessReview, SelfSubjectAccessReviewSpec};
use kube::{Api, Client, api::PostParams};

use super::{Error, cannot};

/// Whether this client may do that to any node, or to this subresource of one. Every user may ask.
pub async fn over_nodes(client: &Client, verb: &str, subresource: Option<&str>) -> Result<bool, Error> {
    let (verb, resource, subresource) = (Some(verb.into()), Some("nodes".into()), subresource.map(Into::into));
    let resource_attributes = Some(ResourceAttributes { verb, resource, subresource, ..ResourceAttributes::default() });
    let spec = SelfSubjectAccessReviewSpec { resource_attributes, non_resource_attributes: None };
    let review = SelfSubjectAccessReview { spec, ..SelfSubjectAccessReview::default() };
    let answer = Api::all(client.clone()).create(&PostParams::default(), &review).await;
    Ok(answer.map_err(cannot("ask what the controller may do"))?.status.is_some_and(|status| status.allowed))
}
