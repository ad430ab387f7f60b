//! Reading and writing Nodes.

mod slim;

use futures::{Stream, StreamExt, stream};
use k8s_openapi::api::core::v1::Node as CoreNode;
use kube::{
    Api, Client,
    api::{ApiResource, DynamicObject, ListParams, Patch, PatchParams, PostParams},
    runtime::watcher,
};
pub use slim::SlimNode;
use tokio::time::sleep;

use super::{
    Error, RequestError,
    error::optional,
    list, quick_list,
    watch::{self, Watched},
};
use crate::{
    pacing::{ProblemLog, Retry},
    policy::{
        node::Node,
        plan::change::{self, TaintChange},
    },
};

/// A page of this many nodes takes 11 MiB while it is decoded. Larger pages save little time.
const FIRST_PAGE: u32 = 250;
/// The plugin has memory to spare, and someone is waiting for it.
const LIST_PAGE: u32 = 500;

fn api(client: &Client) -> Api<SlimNode> {
    Api::all(client.clone())
}

/// Follows all nodes for ever, and logs what interrupts that.
pub fn watch(client: &Client) -> impl Stream<Item = Watched<SlimNode>> + use<> {
    watch_in_pages_of(client, FIRST_PAGE)
}

/// Does the same in place of an earlier watch, whose nodes are still in memory.
pub fn watch_afresh(client: &Client) -> impl Stream<Item = Watched<SlimNode>> + use<> {
    watch_in_pages_of(client, watch::RELIST_PAGE)
}

fn watch_in_pages_of(client: &Client, page_size: u32) -> impl Stream<Item = Watched<SlimNode>> + use<> {
    let mut log = ProblemLog::default();
    watch::watch(client, Api::all, watcher::Config::default().page_size(page_size)).map(move |watched| {
        let Watched::Interrupted(cause) = watched else { return watched };
        if cause.code() == Some(410) {
            tracing::info!("the watch of nodes expired; listing again");
        } else {
            log.will_retry(format_args!("cannot watch nodes: {}", cause.with_advice()));
        }
        Watched::Interrupted(cause)
    })
}

/// Lists all nodes once, without a break in the watch. After a failure it begins again, so a node can come twice.
pub fn pages(client: &Client) -> impl Stream<Item = Vec<Node>> + use<> {
    let (api, first) = (api(client), ListParams::default().limit(watch::RELIST_PAGE));
    let state = (Some(first.clone()), Retry::default(), ProblemLog::default());
    stream::unfold(state, move |(params, mut retry, mut log)| {
        let (api, first) = (api.clone(), first.clone());
        async move {
            match list::page(&api, params?).await {
                Ok((page, next)) => Some((page.into_iter().map(|slim| slim.node).collect(), (next, retry, log))),
                Err(cause) => {
                    let pause = retry.failed(cause.retry_after());
                    log.will_retry(Error::ListNodes(cause));
                    sleep(pause).await;
                    Some((Vec::new(), (Some(first), retry, log)))
                }
            }
        }
    })
}

/// All nodes, in name order.
pub async fn list(client: &Client) -> Result<Vec<Node>, Error> {
    let params = ListParams::default().limit(LIST_PAGE);
    let listed = quick_list::list::<SlimNode>(client, params).await.map_err(Error::ListNodes)?;
    let mut nodes: Vec<_> = listed.into_iter().map(|slim| slim.node).collect();
    nodes.sort_by(|a, b| a.name.cmp(&b.name));
    Ok(nodes)
}

pub async fn get(client: &Client, name: &str) -> Result<Option<Node>, Error> {
    Ok(optional(api(client).get(name).await).map_err(Error::GetNode)?.map(|slim| slim.node))
}

/// Makes the changes in one write, which fails with a conflict unless the node is still at the version of `node`.
pub async fn patch(client: &Client, node: &Node, changes: &[TaintChange]) -> Result<Node, Error> {
    let patch = Patch::Merge(change::patch(node, changes));
    Ok(api(client).patch(&node.name, &PatchParams::default(), &patch).await.map_err(Error::PatchNode)?.node)
}

fn whole_api(client: &Client) -> Api<DynamicObject> {
    Api::all_with(client.clone(), &ApiResource::erase::<CoreNode>(&()))
}

/// The node as plain JSON, so that writing it back keeps the fields that this version does not know.
pub async fn get_whole(client: &Client, name: &str) -> Result<DynamicObject, Error> {
    whole_api(client).get(name).await.map_err(Error::GetNode)
}

/// The field manager that last wrote the node's taints. There is none once the last taint has been removed.
pub async fn manager_of_taints(client: &Client, name: &str) -> Result<Option<String>, Error> {
    let entries = get_whole(client, name).await?.metadata.managed_fields.into_iter().flatten();
    let mut of_taints = entries
        .filter(|entry| entry.fields_v1.as_ref().is_some_and(|fields| fields.0.pointer("/f:spec/f:taints").is_some()));
    Ok(of_taints.next().and_then(|entry| entry.manager))
}

pub async fn replace_status(client: &Client, name: &str, node: &DynamicObject) -> Result<(), Error> {
    let replaced = whole_api(client).replace_status(name, &PostParams::default(), node).await;
    replaced.map(drop).map_err(Error::UpdateNodeStatus)
}
