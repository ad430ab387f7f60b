//! Reading and following the CSINodes.

use k8s_openapi::api::storage::v1::{CSINode, CSINodeSpec};
use kube::{Api, Client, Resource, core::ObjectMeta, runtime::watcher::Config};
use serde::Deserialize;

use super::{Outlet, changes::changes, list_params};
use crate::{
    cluster::{list::list, metadata, watch::watch},
    policy::{
        requirements::{
            csi_driver::{CsiNode, CsiNodeUpdate, CsiNodes},
            sources::{State, Update},
        },
        text::Text,
    },
};

const PAGE: u32 = 250;

#[derive(Clone, Debug, Default, Deserialize, Resource)]
#[resource(inherit = CSINode)]
#[serde(default)]
struct SlimCsiNode {
    #[serde(deserialize_with = "metadata::slim")]
    metadata: ObjectMeta,
    spec: CSINodeSpec,
}

fn read_one(SlimCsiNode { metadata, spec }: SlimCsiNode, is_gone: bool) -> Option<CsiNodeUpdate> {
    let drivers = spec.drivers.iter().map(|driver| driver.name.as_str().into()).collect();
    let found = CsiNode { owner: metadata::owning_node(&metadata), drivers };
    Some((metadata.name.as_deref()?.into(), (!is_gone).then_some(found)))
}

pub async fn read(client: &Client, node: Option<&Text>) -> kube::Result<State> {
    let (mut all, params) = (CsiNodes::default(), list_params(PAGE, "metadata.name", node));
    list(&Api::all(client.clone()), params, |one| all.extend(read_one(one, false))).await?;
    Ok(State::CsiNodes(all))
}

pub async fn follow(watch_client: &Client, outlet: &Outlet) -> kube::Result<()> {
    let changes = changes(watch(watch_client, Api::all, Config::default().page_size(PAGE)), read_one);
    outlet.relay(changes, State::CsiNodes, Update::CsiNode).await
}
