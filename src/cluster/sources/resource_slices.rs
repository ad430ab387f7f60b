//! Reading and following the ResourceSlices, in which DRA drivers publish their devices.

use std::collections::BTreeMap;

use futures::TryStreamExt;
use k8s_openapi::ClusterResourceScope;
use kube::{
    Api, Client,
    core::{ObjectMeta, Status},
    runtime::watcher::Config,
};
use serde::Deserialize;
use serde_json::{Value, value::RawValue};

use super::{Outlet, changes::changes, list_params};
use crate::{
    cluster::{RequestError, list::list, metadata, watch::watch},
    policy::{
        requirements::{
            device::{Attributes, PoolId, Slice, SliceUpdate, Slices},
            sources::{State, Update},
        },
        text::Text,
    },
};

/// Each device has many attributes, which makes a slice nearly as large as a Node.
const PAGE: u32 = 64;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct SlimSlice {
    #[serde(deserialize_with = "metadata::slim")]
    metadata: ObjectMeta,
    spec: Spec,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    driver: Text,
    pool: Pool,
    node_name: Option<Text>,
    devices: Option<Vec<Device>>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Pool {
    name: Text,
    generation: i64,
    resource_slice_count: i64,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct Device {
    taints: Vec<DeviceTaint>,
    /// These are most of a slice, so they are decoded only for a rule that asks for some.
    attributes: Option<Box<RawValue>>,
}

impl Device {
    fn has(&self, wanted: &Attributes, driver: &str) -> bool {
        if wanted.is_empty() {
            return true;
        }
        // Each value is an object with one field, which names its type.
        let decode = |raw: &RawValue| serde_json::from_str::<BTreeMap<String, BTreeMap<String, Value>>>(raw.get()).ok();
        let own = self.attributes.as_deref().and_then(decode).unwrap_or_default();
        // A name with no domain is in the driver's.
        let in_full = |name: &str| if name.contains('/') { name.to_owned() } else { format!("{driver}/{name}") };
        let as_text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        wanted.iter().all(|(name, wanted)| {
            let named = own.iter().filter(|(own, _)| in_full(own) == in_full(name));
            named.flat_map(|(_, typed)| typed.values()).any(|value| as_text(value) == **wanted)
        })
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct DeviceTaint {
    effect: Text,
}

/// This crate is built for an older Kubernetes, which has no such type to inherit these from.
impl k8s_openapi::Resource for SlimSlice {
    const API_VERSION: &str = "resource.k8s.io/v1";
    const GROUP: &str = "resource.k8s.io";
    const KIND: &str = "ResourceSlice";
    const VERSION: &str = "v1";
    const URL_PATH_SEGMENT: &str = "resourceslices";
    type Scope = ClusterResourceScope;
}

impl k8s_openapi::Metadata for SlimSlice {
    type Ty = ObjectMeta;

    fn metadata(&self) -> &ObjectMeta {
        &self.metadata
    }

    fn metadata_mut(&mut self) -> &mut ObjectMeta {
        &mut self.metadata
    }
}

fn read_one(SlimSlice { metadata, spec }: SlimSlice, wanted: &Attributes, is_gone: bool) -> Option<SliceUpdate> {
    let is_tainted =
        |device: &Device| device.taints.iter().any(|taint| matches!(&*taint.effect, "NoSchedule" | "NoExecute"));
    let devices = Vec::from_iter(spec.devices.iter().flatten().filter(|device| device.has(wanted, &spec.driver)));
    let count = |tainted: bool| devices.iter().map(|device| u32::from(is_tainted(device) == tainted)).sum();
    let slice = Slice {
        name: metadata.name.as_deref()?.into(),
        node: spec.node_name,
        owner: metadata::owning_node(&metadata),
        created: metadata::created(&metadata),
        generation: spec.pool.generation,
        slices_in_pool: spec.pool.resource_slice_count.try_into().unwrap_or(u32::MAX),
        usable: count(false),
        tainted: count(true),
    };
    Some(SliceUpdate { pool: PoolId { driver: spec.driver, name: spec.pool.name }, slice, is_gone })
}

/// The API server's own words for a kind that it does not have name neither the kind nor the remedy.
fn explain(error: kube::Error) -> kube::Error {
    let message = "this cluster does not serve resource.k8s.io/v1, which came with Kubernetes 1.34";
    if error.is_not_served() { kube::Error::Api(Status::failure(message, "").with_code(404).boxed()) } else { error }
}

pub async fn read(client: &Client, wanted: &Attributes, node: Option<&Text>) -> kube::Result<State> {
    let (mut all, params) = (Slices::default(), list_params(PAGE, "spec.nodeName", node));
    list(&Api::all(client.clone()), params, |one| all.extend(read_one(one, wanted, false))).await.map_err(explain)?;
    Ok(State::Slices(all))
}

pub async fn follow(watch_client: &Client, wanted: &Attributes, outlet: &Outlet) -> kube::Result<()> {
    let slices = watch(watch_client, Api::all, Config::default().page_size(PAGE));
    let changes = changes(slices, |one, is_gone| read_one(one, wanted, is_gone));
    outlet.relay(changes.map_err(explain), State::Slices, Update::Slice).await
}
