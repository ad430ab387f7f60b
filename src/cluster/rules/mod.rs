//! Reading and writing NodeReadinessRules.

mod stored;

use futures::Stream;
use kube::{
    Api, Client,
    api::{DeleteParams, ListParams, Patch, PatchParams},
    core::{ObjectMeta, PartialObjectMeta},
    runtime::watcher,
};
use serde::Serialize;
use serde_json::{Value, json};
pub use stored::{RuleMetadata, StoredRule, describes, field_path, uid};

use super::{
    Error, RequestError, cannot,
    error::optional,
    list,
    watch::{self, Watched},
};
use crate::api::{API_VERSION, FINALIZER, NodeReadinessRule, RuleStatus};

/// Whole rules come in small pages, because a status can be a megabyte.
const WHOLE_PAGE: u32 = 10;
const METADATA_PAGE: u32 = 500;

fn api(client: &Client) -> Api<StoredRule> {
    Api::all(client.clone())
}

fn cannot_list(cause: kube::Error) -> Error {
    let mut error = cannot("read rules")(cause);
    if error.cause.is_not_served() {
        "the NodeReadinessRule CRD is not installed. Run `kubectl apply -f crds`".clone_into(&mut error.explanation);
    }
    error
}

/// Lists every rule, and keeps what `keep` makes of it.
pub async fn list<T>(client: &Client, keep: impl FnMut(StoredRule) -> T) -> Result<Vec<T>, Error> {
    list::list(&api(client), ListParams::default().limit(WHOLE_PAGE), keep).await.map_err(cannot_list)
}

pub async fn list_metadata(client: &Client) -> Result<Vec<ObjectMeta>, Error> {
    let (api, params) = (Api::<RuleMetadata>::all(client.clone()), ListParams::default().limit(METADATA_PAGE));
    list::list(&api, params, |rule| rule.metadata).await.map_err(cannot_list)
}

/// Lists the rules with their labels and annotations, which [`list_metadata`] leaves out.
pub async fn list_whole_metadata(client: &Client) -> Result<Vec<ObjectMeta>, Error> {
    let api = Api::<PartialObjectMeta<NodeReadinessRule>>::all(client.clone());
    let without_managers = |rule: PartialObjectMeta<_>| ObjectMeta { managed_fields: None, ..rule.metadata };
    list::list(&api, ListParams::default().limit(WHOLE_PAGE), without_managers).await.map_err(cannot_list)
}

pub fn watch_metadata(client: &Client) -> impl Stream<Item = Watched<RuleMetadata>> + use<> {
    watch::watch(client, Api::all, watcher::Config::default().page_size(METADATA_PAGE))
}

pub async fn get(client: &Client, name: &str) -> Result<Option<StoredRule>, Error> {
    optional(api(client).get(name).await).map_err(cannot("read the rule"))
}

/// It is no error if the rule, or the whole CRD, is gone already.
pub async fn delete(client: &Client, name: &str) -> Result<(), Error> {
    match api(client).delete(name, &DeleteParams::default()).await {
        Err(cause) if !cause.is_not_served() => Err(cannot("delete the rule")(cause)),
        _ => Ok(()),
    }
}

/// Lists a name that no rule can have. That takes one key of etcd, however many rules there are.
pub async fn probe(client: &Client) -> Result<(), Error> {
    let params = ListParams::default().fields("metadata.name=_");
    list::list(&api(client), params, drop).await.map(drop).map_err(cannot_list)
}

/// Whether the installed CRD is ours, and not upstream's. Anyone may read its schema, which is not so of the CRD itself.
pub async fn keeps_whole_status(client: &Client) -> Result<bool, Error> {
    let request = http::Request::get(format!("/openapi/v3/apis/{API_VERSION}")).body(Vec::new());
    let read = async { client.request::<Value>(request.map_err(kube::Error::HttpError)?).await };
    let document = read.await.map_err(cannot("read the rules' schema"))?;
    let mut schemas = document.pointer("/components/schemas").and_then(Value::as_object).into_iter().flatten();
    Ok(schemas.any(|(_, schema)| schema.pointer("/properties/status/properties/summary").is_some()))
}

pub fn has_our_finalizer(rule: &ObjectMeta) -> bool {
    rule.finalizers.iter().flatten().any(|finalizer| finalizer == FINALIZER)
}

/// Adds or removes our finalizer, and keeps the others. It fails with a conflict if the rule has changed.
pub async fn set_finalizer(client: &Client, rule: &ObjectMeta, wanted: bool) -> Result<StoredRule, Error> {
    let others = rule.finalizers.iter().flatten().map(String::as_str).filter(|finalizer| *finalizer != FINALIZER);
    let finalizers: Vec<_> = others.chain(wanted.then_some(FINALIZER)).collect();
    let patch = Patch::Merge(json!({"metadata": {"resourceVersion": rule.resource_version, "finalizers": finalizers}}));
    let name = rule.name.as_deref().unwrap_or_default();
    api(client).patch(name, &PatchParams::default(), &patch).await.map_err(cannot("update the finalizer"))
}

/// Writes the status. It fails with a conflict if the rule has changed.
pub async fn set_status(client: &Client, rule: &ObjectMeta, status: &RuleStatus) -> Result<StoredRule, Error> {
    // `json!` would first copy the whole status into a tree, which costs many times its size.
    #[derive(Debug, Serialize)]
    struct StatusPatch<'a> {
        metadata: Value,
        status: &'a RuleStatus,
    }
    let patch = Patch::Merge(StatusPatch { metadata: json!({"resourceVersion": rule.resource_version}), status });
    let name = rule.name.as_deref().unwrap_or_default();
    api(client).patch_status(name, &PatchParams::default(), &patch).await.map_err(cannot("update the status"))
}
