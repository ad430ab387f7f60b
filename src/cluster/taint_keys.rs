//! The ConfigMap that lists the keys of the rules' taints. Its name and its format are upstream's.

use futures::Stream;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::{
    Api, Client,
    api::{Patch, PatchParams},
    runtime::watcher,
};
use serde_json::json;

use super::{
    Error, cannot,
    watch::{self, Watched},
};
use crate::CONTROLLER_NAME;

pub const NAME: &str = "readiness-taints";
const KEY: &str = "taint-keys";

pub fn watch(client: &Client, namespace: &str) -> impl Stream<Item = Watched<ConfigMap>> {
    let only_ours = watcher::Config::default().fields(&format!("metadata.name={NAME}"));
    watch::watch(client, |client| Api::namespaced(client, namespace), only_ours)
}

pub fn stored_in(config_map: ConfigMap) -> Option<String> {
    config_map.data?.remove(KEY)
}

/// Server-side apply makes the ConfigMap if it is missing, and leaves other people's keys and labels alone.
pub async fn write(client: &Client, namespace: &str, keys: &str) -> Result<(), Error> {
    let wanted = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": NAME}, "data": {KEY: keys}});
    let (api, params) = (Api::<ConfigMap>::namespaced(client.clone(), namespace), PatchParams::apply(CONTROLLER_NAME));
    let written = api.patch(NAME, &params.force(), &Patch::Apply(wanted)).await;
    written.map(drop).map_err(cannot("write the ConfigMap readiness-taints"))
}
