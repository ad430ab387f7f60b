//! Reading some DaemonSets with the pods that they own.

mod follower;

use std::collections::{BTreeMap, HashMap};

pub use follower::follow;
use k8s_openapi::api::apps::v1::DaemonSet as CoreDaemonSet;
use kube::{Client, Resource, api::ListParams, core::ObjectMeta};
use serde::Deserialize;

use super::{
    api_in,
    pods::{self, News},
};
use crate::{
    api::LabelSelector,
    cluster::{error::optional, list::list, metadata},
    policy::{
        node::{Placement, Selector},
        requirements::{
            known_daemon_set::{DaemonSet, Filter, Query},
            pods::Pods,
            sources::State,
        },
        text::Text,
    },
};

const PAGE: u32 = 100;
/// Up to this many DaemonSets in a namespace have their pods read and watched by their own selectors, which leaves out the other pods in
/// the namespace. For more, it is cheaper to take all the namespace's pods at once.
const MOST_SELECTORS: usize = 16;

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

/// A DaemonSet without its pods, and the selector that finds those.
#[derive(PartialEq)]
struct Owner {
    daemon_set: DaemonSet,
    selector: String,
}

impl Owner {
    /// A DaemonSet that is being deleted counts as gone.
    fn of(SlimDaemonSet { metadata, spec }: SlimDaemonSet) -> Option<Self> {
        let daemon_set = DaemonSet {
            namespace: metadata.namespace.as_deref()?.into(),
            name: metadata.name.as_deref()?.into(),
            uid: metadata.uid.as_deref()?.into(),
            created: metadata::created(&metadata),
            placement: spec.template.spec,
            pods: Pods::default(),
        };
        let selector = Selector::from(&spec.selector).to_string();
        metadata.deletion_timestamp.is_none().then_some(Self { daemon_set, selector })
    }
}

async fn find(client: &Client, query: &Query) -> kube::Result<Vec<Owner>> {
    let api = api_in(client.clone(), query.namespace.as_ref());
    let found = match &query.filter {
        Filter::Name(name) => vec![optional(api.get(name).await)?.and_then(Owner::of)],
        Filter::Labels(labels) => list(&api, ListParams::default().labels(labels).limit(PAGE), Owner::of).await?,
    };
    Ok(found.into_iter().flatten().filter(|owner| !query.leaves_out(&owner.daemon_set)).collect())
}

/// The namespace and the selector of each list that it takes to read the pods of these DaemonSets.
fn pod_lists(owners: &[Owner]) -> Vec<(Option<&Text>, &str)> {
    let mut by_namespace = BTreeMap::<_, Vec<_>>::new();
    for Owner { daemon_set, selector } in owners {
        by_namespace.entry(&daemon_set.namespace).or_default().push((Some(&daemon_set.namespace), &**selector));
    }
    let of_namespace = |(namespace, lists): (_, Vec<_>)| {
        if lists.len() > MOST_SELECTORS { vec![(Some(namespace), "")] } else { lists }
    };
    by_namespace.into_iter().flat_map(of_namespace).collect()
}

/// The pods by the UID of their owner.
fn by_owner(all: Vec<News>) -> HashMap<Text, Pods> {
    let mut pods = HashMap::<_, Pods>::new();
    for (owner, update) in all.into_iter().filter_map(|news| Some((news.owner?, news.update))) {
        pods.entry(owner).or_default().extend([update]);
    }
    pods
}

pub async fn read(client: &Client, query: &Query, node: Option<&Text>) -> kube::Result<State> {
    let (owners, mut listed) = (find(client, query).await?, Vec::new());
    // One node has few pods, so one list of them all is quicker than one for each DaemonSet.
    let lists =
        if node.is_some() && owners.len() > 1 { vec![(query.namespace.as_ref(), "")] } else { pod_lists(&owners) };
    for (namespace, selector) in lists {
        listed.extend(pods::read::<Vec<_>>(client, namespace, selector, node).await?);
    }
    let mut pods = by_owner(listed);
    let with_pods =
        |Owner { daemon_set, .. }| DaemonSet { pods: pods.remove(&daemon_set.uid).unwrap_or_default(), ..daemon_set };
    Ok(State::DaemonSets(owners.into_iter().map(with_pods).collect()))
}
