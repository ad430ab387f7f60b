//! Reading and writing Nodes.

mod slim;

use std::future::ready;

use futures::{Stream, StreamExt};
use k8s_openapi::{
    api::core::v1::{Node as CoreNode, Pod},
    apimachinery::pkg::apis::meta::v1::OwnerReference,
};
use kube::{
    Api, Client, ResourceExt,
    api::{ApiResource, DeleteParams, DynamicObject, ListParams, PartialObjectMeta, Patch, PatchParams, Preconditions},
    runtime::watcher::{self, Event},
};
pub use slim::SlimNode;

use super::{
    Error, RequestError, cannot,
    list::list,
    optional,
    watch::{self, Watched},
};
use crate::{
    api::{API_VERSION, KIND},
    pacing::ProblemLog,
    policy::{
        condemn::{Action, Condemned},
        node::Node,
        plan::{
            change::{self, TaintChange},
            timeout_condition,
        },
    },
};

/// Smaller pages make the start slower, and larger ones raise the peak of memory.
pub const PAGE: u32 = 128;

fn api(client: &Client) -> Api<SlimNode> {
    Api::all(client.clone())
}

pub fn watch_all(client: &Client) -> impl Stream<Item = Watched<SlimNode>> + use<> {
    watch_with(client, watcher::Config::default())
}

pub fn watch_matching(client: &Client, label_selector: &str) -> impl Stream<Item = Watched<SlimNode>> + use<> {
    watch_with(client, watcher::Config::default().labels(label_selector))
}

/// Follows nodes for ever, and logs what interrupts that.
fn watch_with(client: &Client, config: watcher::Config) -> impl Stream<Item = Watched<SlimNode>> + use<> {
    let mut log = ProblemLog::default();
    watch::watch(client, Api::all, config.page_size(PAGE)).map(move |watched| {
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
    let listing = watch_all(client).take_while(|watched| ready(!matches!(watched, Watched::Event(Event::InitDone))));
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
    let (api, params) = (api(client), PatchParams::default());
    let written = match changes {
        [TaintChange { removes_condition: true, .. }] => {
            api.patch_status(&node.name, &params, &Patch::Strategic(timeout_condition::removal_patch(node))).await
        }
        _ => api.patch(&node.name, &params, &Patch::Merge(change::patch(node, changes))).await,
    };
    Ok(written.map_err(cannot("patch the node"))?.node)
}

/// Deletes the Node or sets its condition. That fails with a conflict unless the Node is still as it was judged.
pub async fn give_up(client: &Client, condemned: &Condemned) -> Result<(), Error> {
    let (api, Node { name, uid, version, .. }) = (api(client), condemned.node());
    match condemned.action() {
        Action::Delete(_) => {
            let judged = Preconditions { uid: Some(uid.to_string()), resource_version: Some(version.to_string()) };
            let params = DeleteParams::default().preconditions(judged);
            api.delete(name, &params).await.map(drop).map_err(cannot("delete the node"))
        }
        Action::SetCondition => {
            let patch = Patch::Strategic(condemned.condition_patch());
            api.patch_status(name, &PatchParams::default(), &patch).await.map(drop).map_err(cannot("patch its status"))
        }
    }
}

/// A pod on the node that has not finished, and is not a DaemonSet's, a static one or a check's, as its namespace and name.
pub async fn workload_on(client: &Client, name: &str) -> Result<Option<String>, Error> {
    let unfinished = format!("spec.nodeName={name},status.phase!=Succeeded,status.phase!=Failed");
    let params = ListParams::default().fields(&unfinished).limit(PAGE);
    let as_workload = |pod: PartialObjectMeta<Pod>| {
        let belongs_to_node = |owner: &OwnerReference| {
            let kind = (&*owner.api_version, &*owner.kind);
            owner.controller == Some(true)
                && matches!(kind, ("apps/v1", "DaemonSet") | ("v1", "Node") | (API_VERSION, KIND))
        };
        let is_static = pod.annotations().contains_key("kubernetes.io/config.mirror");
        (!is_static && !pod.owner_references().iter().any(belongs_to_node))
            .then(|| format!("{}/{}", pod.namespace().unwrap_or_default(), pod.name_any()))
    };
    let listed = list(&Api::all(client.clone()), params, as_workload).await.map_err(cannot("list the node's pods"))?;
    Ok(listed.into_iter().flatten().next())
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
