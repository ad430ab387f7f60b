//! Reading and writing Nodes.

mod slim;

use std::future::ready;

use futures::{Stream, StreamExt};
use k8s_openapi::api::core::v1::Node as CoreNode;
use kube::{
    Api, Client,
    api::{ApiResource, DynamicObject, Patch, PatchParams},
    runtime::watcher::{self, Event},
};
pub use slim::SlimNode;

use super::{
    Error, RequestError, cannot, optional,
    watch::{self, Watched},
};
use crate::{
    pacing::ProblemLog,
    policy::{
        node::Node,
        plan::change::{self, TaintChange},
    },
};

/// Smaller pages make the start slower, and larger ones raise the peak of memory.
pub const PAGE: u32 = 160;

fn api(client: &Client) -> Api<SlimNode> {
    Api::all(client.clone())
}

/// Follows all nodes for ever, and logs what interrupts that.
pub fn watch(client: &Client) -> impl Stream<Item = Watched<SlimNode>> + use<> {
    let mut log = ProblemLog::default();
    watch::watch(client, Api::all, watcher::Config::default().page_size(PAGE)).map(move |watched| {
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
pub fn list_again(client: &Client) -> impl Stream<Item = Node> + use<> {
    let listing = watch(client).take_while(|watched| ready(!matches!(watched, Watched::Event(Event::InitDone))));
    listing.filter_map(|watched| match watched {
        Watched::Event(Event::InitApply(slim)) => ready(Some(slim.node)),
        _ => ready(None),
    })
}

pub async fn get(client: &Client, name: &str) -> Result<Option<Node>, Error> {
    Ok(optional(api(client).get(name).await).map_err(cannot("read the node"))?.map(|slim| slim.node))
}

/// Makes the changes in one write, which fails with a conflict unless the node is still at the version of `node`.
pub async fn patch(client: &Client, node: &Node, changes: &[TaintChange]) -> Result<Node, Error> {
    let patch = Patch::Merge(change::patch(node, changes));
    Ok(api(client).patch(&node.name, &PatchParams::default(), &patch).await.map_err(cannot("patch the node"))?.node)
}

pub fn whole_api(client: &Client) -> Api<DynamicObject> {
    Api::all_with(client.clone(), &ApiResource::erase::<CoreNode>(&()))
}

/// The node as plain JSON, so that writing it back keeps the fields that this version does not know.
pub async fn get_whole(client: &Client, name: &str) -> Result<DynamicObject, Error> {
    whole_api(client).get(name).await.map_err(cannot("read the node"))
}

/// The field manager that last wrote the node's taints. There is none once the last taint has been removed.
pub async fn manager_of_taints(client: &Client, name: &str) -> Result<Option<String>, Error> {
    let entries = get_whole(client, name).await?.metadata.managed_fields.into_iter().flatten();
    let mut of_taints = entries
        .filter(|entry| entry.fields_v1.as_ref().is_some_and(|fields| fields.0.pointer("/f:spec/f:taints").is_some()));
    Ok(of_taints.next().and_then(|entry| entry.manager))
}
