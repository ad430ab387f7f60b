//! Reading and writing NodeReadinessRules.

mod stored;

use futures::Stream;
use http::{HeaderValue, header};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::{
    Api, Client, Resource,
    api::{ApiResource, DynamicObject, GetParams, ListParams, Patch, PatchParams},
    core::{ObjectMeta, Request},
    runtime::watcher,
};
use serde::{Deserialize, Serialize};
use serde_json::json;
pub use stored::{RuleMetadata, StoredRule, describes, field_path, uid};

use super::{
    Error,
    error::optional,
    list,
    watch::{self, Watched},
};
use crate::api::{FINALIZER, NodeReadinessRule, RuleStatus};

/// Whole rules come in small pages, because a status can be a megabyte.
const WHOLE_PAGE: u32 = 10;
const METADATA_PAGE: u32 = 500;
/// GitOps tools leave another manager's field alone, except that Flux undoes those whose name begins with `kubectl`.
const BYPASS_MANAGER: &str = "readiness-bypass";

fn api(client: &Client) -> Api<StoredRule> {
    Api::all(client.clone())
}

/// Lists every rule, and keeps what `keep` makes of it.
pub async fn list<T>(client: &Client, keep: impl FnMut(StoredRule) -> T) -> Result<Vec<T>, Error> {
    list::list(&api(client), ListParams::default().limit(WHOLE_PAGE), keep).await.map_err(Error::ListRules)
}

pub async fn list_metadata(client: &Client) -> Result<Vec<ObjectMeta>, Error> {
    let (api, params) = (Api::<RuleMetadata>::all(client.clone()), ListParams::default().limit(METADATA_PAGE));
    list::list(&api, params, |rule| rule.metadata).await.map_err(Error::ListRules)
}

pub fn watch_metadata(client: &Client) -> impl Stream<Item = Watched<RuleMetadata>> + use<> {
    watch::watch(client, Api::all, watcher::Config::default().page_size(METADATA_PAGE))
}

pub async fn get(client: &Client, name: &str) -> Result<Option<StoredRule>, Error> {
    optional(api(client).get(name).await).map_err(Error::GetRule)
}

/// The rule as plain JSON, with its annotations.
pub async fn get_whole(client: &Client, name: &str) -> Result<Option<DynamicObject>, Error> {
    let api = Api::all_with(client.clone(), &ApiResource::erase::<NodeReadinessRule>(&()));
    optional(api.get(name).await).map_err(Error::GetRule)
}

/// Whether the installed CRD is ours, and not upstream's. The columns that `kubectl get` would show tell them apart,
/// and reading those takes no permission on CRDs.
pub async fn keeps_whole_status(client: &Client, name: &str) -> Result<bool, Error> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Table {
        #[serde(default)]
        column_definitions: Vec<Column>,
    }
    #[derive(Deserialize)]
    struct Column {
        name: String,
    }
    let request = Request::new(StoredRule::url_path(&(), None)).get(name, &GetParams::default());
    let mut request = request.map_err(|error| Error::GetRule(kube::Error::BuildRequest(error)))?;
    let as_table = HeaderValue::from_static("application/json;as=Table;g=meta.k8s.io;v=v1");
    request.headers_mut().insert(header::ACCEPT, as_table);
    let table: Table = client.request(request).await.map_err(Error::GetRule)?;
    Ok(table.column_definitions.iter().any(|column| column.name == "Held"))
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
    api(client).patch(name, &PatchParams::default(), &patch).await.map_err(Error::UpdateFinalizer)
}

/// Sets or removes `bypassUntil`. The answer is `None` if there is no such rule.
pub async fn set_bypass(client: &Client, name: &str, until: Option<&Time>) -> Result<Option<StoredRule>, Error> {
    let params = PatchParams { field_manager: Some(BYPASS_MANAGER.to_owned()), ..PatchParams::default() };
    let patch = Patch::Merge(json!({"spec": {"bypassUntil": until}}));
    optional(api(client).patch(name, &params, &patch).await).map_err(Error::EditRule)
}

/// Writes the status. It fails with a conflict if the rule has changed.
pub async fn set_status(client: &Client, rule: &ObjectMeta, status: &RuleStatus) -> Result<StoredRule, Error> {
    // `json!` would first copy the whole status into a tree, which costs many times its size.
    #[derive(Debug, Serialize)]
    struct StatusPatch<'a> {
        metadata: serde_json::Value,
        status: &'a RuleStatus,
    }
    let patch = Patch::Merge(StatusPatch { metadata: json!({"resourceVersion": rule.resource_version}), status });
    let name = rule.name.as_deref().unwrap_or_default();
    api(client).patch_status(name, &PatchParams::default(), &patch).await.map_err(Error::UpdateRuleStatus)
}
