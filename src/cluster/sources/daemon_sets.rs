//! Reading and following some DaemonSets and the pods that they own.

use std::{collections::BTreeSet, pin::pin};

use futures::{Stream, StreamExt, TryStreamExt, stream};
use k8s_openapi::api::{apps::v1::DaemonSet as CoreDaemonSet, core::v1::Pod as CorePod};
use kube::{Api, Client, Resource, api::ListParams, core::ObjectMeta, runtime::watcher::Config};
use serde::Deserialize;

use super::{
    Outlet,
    changes::{Change, changes},
    list_params,
};
use crate::{
    api::LabelSelector,
    cluster::{error::optional, list::list, metadata, now, watch::watch},
    policy::{
        node::{Placement, Selector},
        requirements::{
            known_daemon_set::{DaemonSet, Filter, Pod, PodUpdate, Query},
            sources::{State, Update},
        },
        text::Text,
        time::Moment,
    },
};

const POD_PAGE: u32 = 250;
const SMALLEST_POD_PAGE: u32 = 25;
/// Events that arrive together are taken together, so that they cost one read of the DaemonSets between them.
const BATCH: usize = 1000;

#[derive(Clone, Debug, Default, Deserialize, Resource)]
#[resource(inherit = CoreDaemonSet)]
#[serde(default)]
struct SlimDaemonSet {
    #[serde(deserialize_with = "metadata::slim")]
    metadata: ObjectMeta,
    spec: DaemonSetSpec,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct DaemonSetSpec {
    selector: LabelSelector,
    template: PodTemplate,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct PodTemplate {
    spec: Placement,
}

#[derive(Clone, Debug, Default, Deserialize, Resource)]
#[resource(inherit = CorePod)]
#[serde(default)]
struct SlimPod {
    #[serde(deserialize_with = "metadata::slim")]
    metadata: ObjectMeta,
    spec: PodSpec,
    status: PodStatus,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct PodSpec {
    node_name: Option<Text>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct PodStatus {
    phase: Text,
    conditions: Vec<PodCondition>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct PodCondition {
    r#type: Text,
    status: Text,
    last_transition_time: Option<Moment>,
}

/// A DaemonSet without its pods, and the selector that finds those.
#[derive(PartialEq)]
struct Owner {
    daemon_set: DaemonSet,
    selector: String,
}

/// The DaemonSets that the query asks for, except those that are being deleted.
async fn find(client: &Client, Query { namespace, filter }: &Query) -> kube::Result<Vec<Owner>> {
    let api = Api::<SlimDaemonSet>::namespaced(client.clone(), namespace);
    let mut found = match filter {
        Filter::Name(name) => Vec::from_iter(optional(api.get(name).await)?),
        Filter::Labels(labels) => list(&api, ListParams::default().labels(labels), |found| found).await?,
    };
    found.retain(|found| found.metadata.deletion_timestamp.is_none());
    let owner = |SlimDaemonSet { metadata, spec }| Owner {
        daemon_set: DaemonSet {
            namespace: namespace.clone(),
            name: metadata.name.as_deref().unwrap_or_default().into(),
            uid: metadata.uid.as_deref().unwrap_or_default().into(),
            created: metadata.creation_timestamp.map(|time| time.0.into()).unwrap_or_default(),
            placement: spec.template.spec,
            pods: Default::default(),
        },
        selector: Selector::from(&spec.selector).to_string(),
    };
    Ok(found.into_iter().map(owner).collect())
}

impl Owner {
    /// Returns `None` for a pod that is on no node. A pod with the right labels and another owner counts as absent.
    fn read_pod(&self, SlimPod { metadata, spec, status }: SlimPod, is_gone: bool) -> Option<PodUpdate> {
        let mut owners = metadata.owner_references.iter().flatten();
        let is_owned = owners.any(|owner| owner.controller == Some(true) && owner.uid == *self.daemon_set.uid);
        let ready = status.conditions.iter().find(|condition| &*condition.r#type == "Ready");
        // A pod that the kubelet has evicted or refused can keep the conditions that it had.
        let is_over = metadata.deletion_timestamp.is_some() || matches!(&*status.phase, "Failed" | "Succeeded");
        let name = Text::from(metadata.name.as_deref()?);
        let pod = (is_owned && !is_gone).then(|| Pod {
            name: name.clone(),
            ready: ready.is_some_and(|ready| &*ready.status == "True") && !is_over,
            transition: ready.and_then(|ready| ready.last_transition_time).unwrap_or_default(),
            created: metadata.creation_timestamp.map(|time| time.0.into()).unwrap_or_default(),
            ready_since: Moment::default(),
        });
        Some(PodUpdate { node: spec.node_name?, name, pod, seen: now().wall })
    }

    fn watch_pods(&self, client: &Client, page_size: u32) -> impl Stream<Item = kube::Result<Update>> {
        let DaemonSet { namespace, uid, .. } = &self.daemon_set;
        let config = Config::default().labels(&self.selector).page_size(page_size);
        let pods = watch(client, |client| Api::namespaced(client, namespace), config);
        changes(pods, |pod, is_gone| self.read_pod(pod, is_gone)).map_ok(|change| match change {
            Change::All(pods) => Update::Pods(uid.clone(), pods),
            Change::One(pod) => Update::Pod(uid.clone(), pod),
        })
    }
}

pub async fn read(client: &Client, query: &Query, node: Option<&Text>) -> kube::Result<State> {
    let (api, mut all) = (Api::namespaced(client.clone(), &query.namespace), Vec::new());
    for owner in find(client, query).await? {
        let (params, mut daemon_set) =
            (list_params(POD_PAGE, "spec.nodeName", node).labels(&owner.selector), owner.daemon_set.clone());
        list(&api, params, |pod| daemon_set.pods.extend(owner.read_pod(pod, false))).await?;
        all.push(daemon_set);
    }
    Ok(State::DaemonSets(all))
}

pub async fn follow(client: &Client, watch_client: &Client, query: &Query, mut outlet: Outlet) -> ! {
    // This watch only prompts a read, so that a late event cannot bring a deleted DaemonSet back.
    let config = match &query.filter {
        Filter::Name(name) => Config::default().fields(&format!("metadata.name={name}")),
        Filter::Labels(labels) => Config::default().labels(labels),
    };
    let prompts = watch(watch_client, |client| Api::<SlimDaemonSet>::namespaced(client, &query.namespace), config);
    let mut prompts = pin!(prompts.ready_chunks(BATCH));
    loop {
        let result = follow_while_unchanged(client, watch_client, query, &mut prompts, &outlet).await;
        outlet.pause_after(result).await;
    }
}

async fn follow_while_unchanged(
    client: &Client,
    watch_client: &Client,
    query: &Query,
    prompts: &mut (impl Stream + Unpin),
    outlet: &Outlet,
) -> kube::Result<()> {
    let owners = find(client, query).await?;
    // The lists run side by side, so they share the memory for one page.
    let page_size = (POD_PAGE / u32::try_from(owners.len().max(1)).unwrap_or(POD_PAGE)).max(SMALLEST_POD_PAGE);
    let watches = Vec::from_iter(owners.iter().map(|owner| owner.watch_pods(watch_client, page_size).boxed()));
    let mut pods = stream::select_all(watches).ready_chunks(BATCH);
    // Nothing is passed on until the pods of every DaemonSet have been listed.
    let mut unlisted = BTreeSet::from_iter(owners.iter().map(|owner| owner.daemon_set.uid.clone()));
    let mut unsent = Some(State::DaemonSets(owners.iter().map(|owner| owner.daemon_set.clone()).collect()));
    let is_ready_pod =
        |update: &_| matches!(update, Ok(Update::Pod(_, PodUpdate { pod: Some(Pod { ready: true, .. }), .. })));
    loop {
        unsent.take_if(|_| unlisted.is_empty()).into_iter().for_each(|state| outlet.send(Update::Whole(state)));
        let updates = tokio::select! {
            _ = prompts.next() => Vec::new(),
            Some(updates) = pods.next() => updates,
        };
        // Pods go when their DaemonSet does, and their watch can be the first to tell. A node must not be tainted
        // for that, so the DaemonSets are read again before any bad news is passed on.
        let may_have_changed = updates.is_empty() || !updates.iter().all(is_ready_pod);
        if may_have_changed && find(client, query).await? != owners {
            return Ok(());
        }
        for update in updates {
            let update = update?;
            if let Update::Pods(uid, _) = &update {
                unlisted.remove(uid);
            }
            match &mut unsent {
                Some(state) => drop(state.apply(update)),
                None => outlet.send(update),
            }
        }
    }
}
