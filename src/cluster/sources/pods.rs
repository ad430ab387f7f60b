//! Reading and following the pods that a label selector finds in a namespace, whoever owns them.

use std::time::Duration;

use futures::Stream;
use k8s_openapi::api::core::v1::Pod as CorePod;
use kube::{Client, Resource, core::ObjectMeta, runtime::watcher::Config};
use serde::Deserialize;

use super::{
    Outlet, api_in,
    changes::{Change, changes},
    list_params,
};
use crate::{
    cluster::{list::list, metadata, now, watch},
    policy::{
        requirements::{
            check_pod::{
                CONTAINERS_ANNOTATION, KEY_ANNOTATION, LARGE_ANNOTATION, MADE_FROM_ANNOTATION, NODE_ANNOTATION, Run,
                TEMPLATE_ANNOTATION,
            },
            pod_outcome::{AsMade, Stage},
            pod_status::PodStatus,
            pods::{Pod, PodUpdate, Pods},
            sources::{State, Update},
        },
        text::Text,
        time::Moment,
    },
};

pub const PAGE: u32 = 250;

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
    active_deadline_seconds: Option<u64>,
}

/// News of a pod that is on a node, with the UID of the object that controls it.
pub struct News {
    pub owner: Option<Text>,
    pub update: PodUpdate,
}

fn read_one(SlimPod { metadata, spec, status }: SlimPod, is_gone: bool) -> Option<News> {
    let owner = metadata.owner_references.iter().flatten().find(|owner| owner.controller == Some(true));
    let owner = owner.map(|owner| Text::from(owner.uid.as_str()));
    let name = Text::from(metadata.name.as_deref()?);
    let (created, is_deleting) = (metadata::created(&metadata), metadata.deletion_timestamp.is_some());
    let annotation = |key| Some(metadata.annotations.as_ref()?.get(key)?.as_str());
    let checked = annotation(NODE_ANNOTATION).and_then(|node| node.split_once('/'));
    let run = checked.map(|(_, node_uid)| Run {
        uid: metadata.uid.as_deref().unwrap_or_default().into(),
        node_uid: node_uid.into(),
        hides_room: annotation(LARGE_ANNOTATION).is_some(),
        is_scheduled: spec.node_name.is_some(),
        is_alive: !status.has_ended(),
        rule_uid: owner.clone(),
        check_key: annotation(KEY_ANNOTATION).map(Text::from),
        template: annotation(TEMPLATE_ANNOTATION).and_then(|digits| digits.parse().ok()),
        made_from: annotation(MADE_FROM_ANNOTATION).and_then(|digits| digits.parse().ok()),
        stage: match &metadata.deletion_timestamp {
            Some(deadline) => Stage::Deleting(deadline.0.into()),
            None => status.stage(&AsMade {
                created,
                timeout: spec.active_deadline_seconds.map(Duration::from_secs),
                containers: annotation(CONTAINERS_ANNOTATION).into_iter().flat_map(|names| names.split(',')).collect(),
            }),
        },
    });
    let pod = (!is_gone).then(|| Pod {
        name: name.clone(),
        state: if is_deleting { None } else { status.state() },
        transition: status.transition().unwrap_or_default(),
        created,
        since: Moment::default(),
        run: run.map(Box::new),
    });
    let node = spec.node_name.or_else(|| Some(checked?.0.into()))?;
    let update = PodUpdate { node, name, pod, seen: now().wall };
    Some(News { owner, update })
}

impl Extend<News> for Pods {
    fn extend<I: IntoIterator<Item = News>>(&mut self, all: I) {
        self.extend(all.into_iter().map(|news| news.update));
    }
}

/// Reads the pods in one namespace or in all, and on one node or on all.
pub async fn read<All: Default + Extend<News>>(
    client: &Client,
    namespace: Option<&Text>,
    selector: &str,
    node: Option<&Text>,
) -> kube::Result<All> {
    let (mut all, params) = (All::default(), list_params(PAGE, "spec.nodeName", node).labels(selector));
    list(&api_in(client.clone(), namespace), params, |pod| all.extend(read_one(pod, false))).await?;
    Ok(all)
}

pub fn watch<All: Default + Extend<News>>(
    client: &Client,
    namespace: Text,
    selector: &str,
    page_size: u32,
) -> impl Stream<Item = kube::Result<Change<All, News>>> + use<All> {
    let config = Config::default().labels(selector).page_size(page_size);
    changes(watch::watch(client, move |client| api_in(client, Some(&namespace)), config), read_one)
}

pub(super) async fn follow(
    watch_client: &Client,
    namespace: &Text,
    selector: &str,
    outlet: &Outlet,
) -> kube::Result<()> {
    let changes = watch(watch_client, namespace.clone(), selector, PAGE);
    outlet.relay(changes, State::Pods, |news| Update::SelectedPod(news.update)).await
}
