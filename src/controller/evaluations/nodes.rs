//! The fleet's news of nodes, in the form that kube's `watcher` gives its own.

use std::{sync::Arc, time::Duration};

use futures::{Stream, StreamExt, channel::mpsc, stream};
use k8s_openapi::api::core::v1::Node;
use kube::{
    api::{ObjectMeta, PartialObjectMeta},
    runtime::watcher::{self, Event},
};

use crate::{
    controller::{Operator, driver::Message},
    fleet::Overview,
    policy::text::Text,
};

/// A source that keeps changing must not have the whole fleet reconciled without a pause.
const BETWEEN_PASSES: Duration = Duration::from_secs(1);

/// The `Controller` needs to know only a Node's name, because the fleet has the rest.
pub type NamedNode = PartialObjectMeta<Node>;

/// The list with which this begins is empty. Nodes then come one by one, and each waits for an answer from the fleet. So
/// the `Controller` reconciles them as they come, and its queue, which never gives memory back, stays short.
pub fn events(operator: Arc<Operator>) -> impl Stream<Item = watcher::Result<Event<NamedNode>>> {
    let (sender, single_nodes) = mpsc::unbounded();
    operator.send(Message::FollowNodes(sender));
    let changes =
        stream::select(single_nodes, passes(operator.clone())).then(move |name| event(name, operator.clone()));
    stream::iter([Event::Init, Event::InitDone]).chain(changes).map(Ok)
}

/// Names every node when there is news of them all. Any such news that comes during one pass is served by the next.
fn passes(operator: Arc<Operator>) -> impl Stream<Item = Text> {
    let passes = stream::unfold((operator, Duration::ZERO), async |(operator, pause)| {
        tokio::time::sleep(pause).await;
        operator.news_of_all_nodes.notified().await;
        let names = operator.ask(|fleet| {
            Vec::from_iter(fleet.overview().into_iter().flat_map(Overview::nodes).map(|node| node.name.clone()))
        });
        Some((stream::iter(names.await), (operator, BETWEEN_PASSES)))
    });
    passes.flatten()
}

async fn event(name: Text, operator: Arc<Operator>) -> Event<NamedNode> {
    let metadata = ObjectMeta { name: Some(name.to_string()), ..ObjectMeta::default() };
    let node = NamedNode { metadata, ..NamedNode::default() };
    if operator.ask(move |fleet| fleet.node(&name).is_some()).await { Event::Apply(node) } else { Event::Delete(node) }
}
