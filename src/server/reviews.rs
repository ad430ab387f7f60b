//! Asking the API server who holds a token, and what they may do.

use k8s_openapi::api::{
    authentication::v1::{TokenReview, TokenReviewSpec, UserInfo},
    authorization::v1::{NonResourceAttributes, SubjectAccessReview, SubjectAccessReviewSpec},
};
use kube::{Api, Client, api::PostParams};

use crate::cluster::{Error, cannot};

/// The user to whom the token belongs, or `None` if it is not valid.
pub async fn authenticate(client: &Client, token: &str) -> Result<Option<UserInfo>, Error> {
    let spec = TokenReviewSpec { token: Some(token.to_owned()), audiences: None };
    let question = TokenReview { spec, ..TokenReview::default() };
    let answer = Api::all(client.clone()).create(&PostParams::default(), &question).await;
    let status = answer.map_err(cannot("check who asks for metrics"))?.status;
    Ok(status.filter(|status| status.authenticated == Some(true)).and_then(|status| status.user))
}

/// Whether RBAC lets the user get this non-resource URL.
pub async fn may_get(client: &Client, user: UserInfo, url: &str) -> Result<bool, Error> {
    let spec = SubjectAccessReviewSpec {
        user: user.username,
        uid: user.uid,
        groups: user.groups,
        extra: user.extra,
        non_resource_attributes: Some(NonResourceAttributes { verb: Some("get".into()), path: Some(url.into()) }),
        resource_attributes: None,
    };
    let question = SubjectAccessReview { spec, ..SubjectAccessReview::default() };
    let answer = Api::all(client.clone()).create(&PostParams::default(), &question).await;
    Ok(answer.map_err(cannot("check who asks for metrics"))?.status.is_some_and(|status| status.allowed))
}
