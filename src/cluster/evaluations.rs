//! Reading and writing NodeReadinessEvaluations.

use futures::{Stream, StreamExt, TryStreamExt, stream};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::{
    Api, Client, Resource,
    api::{DeleteParams, ListParams, PartialObjectMeta, Patch, PatchParams, PostParams},
    core::ObjectMeta,
    runtime::watcher,
};
use serde::{Deserialize, Deserializer};
use serde_json::{Value, json};

use super::{
    Error, RequestError, cannot,
    list::list,
    metadata, optional,
    watch::{self, Watched},
};
use crate::{
    api::{EvaluationSpec, EvaluationStatus, NodeReadinessEvaluation},
    policy::node::Id,
};

/// With ten rules, an object that upstream has written is about as large as a Node.
const PAGE: u32 = 50;
const DELETES_AT_ONCE: usize = 16;

/// What is read of an object. kube takes the group, the version and the kind from the full type.
#[derive(Clone, Debug, Deserialize, Resource)]
#[resource(inherit = NodeReadinessEvaluation)]
pub struct StoredEvaluation {
    #[serde(deserialize_with = "metadata::slim")]
    pub metadata: ObjectMeta,
    #[serde(default, deserialize_with = "empty_if_unreadable")]
    pub status: EvaluationStatus,
}

/// One odd object must not fail a whole list. Its status is then written anew.
fn empty_if_unreadable<'de, D: Deserializer<'de>>(deserializer: D) -> Result<EvaluationStatus, D::Error> {
    Ok(EvaluationStatus::deserialize(Value::deserialize(deserializer)?).unwrap_or_default())
}

fn api(client: &Client) -> Api<StoredEvaluation> {
    Api::all(client.clone())
}

pub fn watch_all(client: &Client) -> impl Stream<Item = Watched<StoredEvaluation>> + use<> {
    watch::watch(client, Api::all, watcher::Config::default().page_size(PAGE))
}

/// Lists a name that no object can have, which shows whether the kind is served.
pub async fn probe(client: &Client) -> Result<(), Error> {
    let params = ListParams::default().fields("metadata.name=_");
    api(client).list(&params).await.map(drop).map_err(cannot("list NodeReadinessEvaluations"))
}

pub async fn get(client: &Client, name: &str) -> Result<Option<StoredEvaluation>, Error> {
    optional(api(client).get(name).await).map_err(cannot("read its NodeReadinessEvaluation"))
}

/// With this, Kubernetes deletes the object when the Node goes.
fn owner(name: &str, node_uid: &Id) -> OwnerReference {
    OwnerReference {
        api_version: "v1".to_owned(),
        kind: "Node".to_owned(),
        name: name.to_owned(),
        uid: node_uid.to_string(),
        controller: Some(true),
        block_owner_deletion: None,
    }
}

/// The new object has no status, because the API server takes that only through the status subresource.
pub async fn create(client: &Client, name: &str, node_uid: &Id) -> Result<StoredEvaluation, Error> {
    let mut object = NodeReadinessEvaluation::new(name, EvaluationSpec { node_name: name.to_owned() });
    object.metadata.owner_references = Some(vec![owner(name, node_uid)]);
    let created = Api::all(client.clone()).create(&PostParams::default(), &object).await;
    let NodeReadinessEvaluation { metadata, .. } = created.map_err(cannot("create its NodeReadinessEvaluation"))?;
    Ok(StoredEvaluation { metadata, status: EvaluationStatus::default() })
}

/// Makes this Node the only owner. It fails with a conflict if the object has changed.
pub async fn set_owner(client: &Client, object: &ObjectMeta, node_uid: &Id) -> Result<StoredEvaluation, Error> {
    let name = object.name.as_deref().unwrap_or_default();
    let metadata = json!({"resourceVersion": object.resource_version, "ownerReferences": [owner(name, node_uid)]});
    let written = api(client).patch(name, &PatchParams::default(), &Patch::Merge(json!({"metadata": metadata}))).await;
    written.map_err(cannot("set the owner of its NodeReadinessEvaluation"))
}

/// It fails with a conflict if the object has changed.
pub async fn set_status(client: &Client, object: &ObjectMeta, status: &EvaluationStatus) -> Result<(), Error> {
    let patch = Patch::Merge(json!({"metadata": {"resourceVersion": object.resource_version}, "status": status}));
    let written =
        api(client).patch_status(object.name.as_deref().unwrap_or_default(), &PatchParams::default(), &patch).await;
    written.map(drop).map_err(cannot("update the status of its NodeReadinessEvaluation"))
}

/// Without the CRD there are none.
pub async fn names(client: &Client) -> Result<Vec<String>, Error> {
    let api = Api::<PartialObjectMeta<NodeReadinessEvaluation>>::all(client.clone());
    match list(&api, ListParams::default().limit(PAGE), |object| object.metadata.name.unwrap_or_default()).await {
        Err(cause) if cause.is_not_served() => Ok(Vec::new()),
        listed => listed.map_err(cannot("list NodeReadinessEvaluations")),
    }
}

/// One request for the whole collection would outlast its deadline in a large fleet.
pub async fn delete_each(client: &Client, names: &[String]) -> Result<(), Error> {
    let delete = async |name: &String| match api(client).delete(name, &DeleteParams::default()).await {
        Err(cause) if !cause.is_not_served() => Err(cannot("delete a NodeReadinessEvaluation")(cause)),
        _ => Ok(()),
    };
    stream::iter(names).map(delete).buffer_unordered(DELETES_AT_ONCE).try_collect().await
}
