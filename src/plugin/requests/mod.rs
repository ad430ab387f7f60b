//! The requests that only the plugin makes. Those that it shares with the controller are in [`crate::cluster`].

pub mod daemon_sets;
pub mod join_gate;
pub mod lease;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::{
    Api, Client, Resource,
    api::{ApiResource, DynamicObject, ListParams, Patch, PatchParams},
};
use serde_json::{Value, json};

use crate::{
    api::NodeReadinessRule,
    cluster::{Error, cannot, list::list, nodes::SlimNode, optional, rules::StoredRule},
    policy::node::{Node, check_result::RECHECK_KEY},
};

/// This is larger than the controller's page, because the plugin has memory to spare and someone is waiting for it.
const NODE_PAGE: u32 = 500;
/// GitOps tools leave another manager's field alone, except that Flux undoes those whose name begins with `kubectl`.
const BYPASS_MANAGER: &str = "readiness-bypass";

/// All nodes, in name order.
pub async fn list_nodes(client: &Client) -> Result<Vec<Node>, Error> {
    list_matching_nodes(client, None).await
}

/// The nodes that match a label selector, in name order.
pub async fn list_matching_nodes(client: &Client, labels: Option<String>) -> Result<Vec<Node>, Error> {
    let params = ListParams { label_selector: labels, ..ListParams::default().limit(NODE_PAGE) };
    let listed = list(&Api::<SlimNode>::all(client.clone()), params, |slim| slim.node).await;
    let mut nodes = listed.map_err(cannot("list nodes"))?;
    nodes.sort_by(|a, b| a.name.cmp(&b.name));
    Ok(nodes)
}

/// An object of the kind `K` as plain JSON.
pub async fn get_plain<K>(client: &Client, namespace: &str, name: &str) -> kube::Result<Option<Value>>
where
    K: Resource<DynamicType = ()>,
{
    let api = Api::<DynamicObject>::namespaced_with(client.clone(), namespace, &ApiResource::erase::<K>(&()));
    optional(api.get(name).await)?.map(serde_json::to_value).transpose().map_err(kube::Error::SerdeError)
}

/// The rule as plain JSON, with its annotations.
pub async fn get_rule(client: &Client, name: &str) -> Result<Option<DynamicObject>, Error> {
    let api = Api::all_with(client.clone(), &ApiResource::erase::<NodeReadinessRule>(&()));
    optional(api.get(name).await).map_err(cannot("read the rule"))
}

/// Asks for the node to be tested again. One that is gone by now is no error.
pub async fn ask_for_recheck(client: &Client, node: &str, value: &str) -> Result<(), Error> {
    let (api, patch) = (
        Api::<SlimNode>::all(client.clone()),
        Patch::Merge(json!({"metadata": {"annotations": {RECHECK_KEY: value}}})),
    );
    optional(api.patch(node, &PatchParams::default(), &patch).await).map(drop).map_err(cannot("annotate the node"))
}

/// Sets or removes `bypassUntil`. The answer is `None` if there is no such rule.
pub async fn set_bypass(client: &Client, name: &str, until: Option<&Time>) -> Result<Option<StoredRule>, Error> {
    let params = PatchParams { field_manager: Some(BYPASS_MANAGER.to_owned()), ..PatchParams::default() };
    let patch = Patch::Merge(json!({"spec": {"bypassUntil": until}}));
    optional(Api::all(client.clone()).patch(name, &params, &patch).await).map_err(cannot("edit the rule"))
}
