//! Reading one pod, for the question of why it is Pending.

use k8s_openapi::api::core::v1::Pod;
use kube::{
    Api, Client,
    api::{ApiResource, DynamicObject},
};

use super::{Error, error::optional};

/// The pod as plain JSON.
pub async fn get_whole(client: &Client, namespace: &str, name: &str) -> Result<Option<DynamicObject>, Error> {
    let api = Api::namespaced_with(client.clone(), namespace, &ApiResource::erase::<Pod>(&()));
    optional(api.get(name).await).map_err(Error::GetPod)
}
