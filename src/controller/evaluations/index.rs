//! What the watch has shown of each stored object, so that a node whose object is right costs no request.
//!
//! kube's `reflector` would keep the whole objects, and those of 5,000 nodes are larger than the rest of this process.

use std::{
    collections::BTreeMap,
    future::ready,
    sync::{Arc, Mutex},
};

use futures::{Stream, StreamExt};
use kube::{
    ResourceExt,
    runtime::{reflector::ObjectRef, watcher::Event},
};

use super::{Context, NamedNode};
use crate::{
    cluster::{
        RequestError,
        evaluations::{self, StoredEvaluation},
        metadata,
        watch::Watched,
    },
    policy::{
        digest::Digest,
        evaluation::{Draft, digest},
        node::Id,
        text::Text,
    },
    process::lock,
};

/// The owner and the digest of the status, by the object's name.
type Objects = BTreeMap<Text, (Option<Id>, Digest)>;

/// This is `None` until the objects have been listed.
#[derive(Default)]
pub struct Index(Mutex<Option<Objects>>);

impl Index {
    /// Nothing differs before the first list has ended. Every node is reconciled then.
    pub fn differs_from(&self, draft: &Draft) -> bool {
        let wanted = (Some(draft.node_uid.clone()), draft.digest());
        lock(&self.0).as_ref().is_some_and(|objects| objects.get(&draft.node_name) != Some(&wanted))
    }

    /// Takes the owner for right until the object changes, so that a refused write is not repeated with each heartbeat.
    pub fn overlook_owner(&self, draft: &Draft) {
        if let Some((owner, _)) = lock(&self.0).as_mut().and_then(|objects| objects.get_mut(&draft.node_name)) {
            *owner = Some(draft.node_uid.clone());
        }
    }
}

fn note(objects: &mut Objects, object: StoredEvaluation) {
    objects.insert(object.name_any().as_str().into(), (metadata::owning_node(&object.metadata), digest(object.status)));
}

/// Keeps the index up to date, and yields the node of each object that changes.
pub fn follow(context: Arc<Context>) -> impl Stream<Item = ObjectRef<NamedNode>> {
    let mut listed = Objects::new();
    evaluations::watch_all(&context.operator.watch_client).filter_map(move |watched| {
        let (mut index, mut changed) = (lock(&context.index.0), None);
        match watched {
            Watched::Event(Event::Init) => listed.clear(),
            Watched::Event(Event::InitApply(object)) => note(&mut listed, object),
            Watched::Event(Event::InitDone) => {
                *index = Some(std::mem::take(&mut listed));
                context.operator.news_of_all_nodes.notify_one();
            }
            Watched::Event(Event::Apply(object)) => {
                changed = Some(object.name_any());
                note(index.get_or_insert_default(), object);
            }
            Watched::Event(Event::Delete(object)) => {
                changed = Some(object.name_any());
                index.get_or_insert_default().remove(object.name_any().as_str());
            }
            Watched::Interrupted(cause) if cause.is_not_served() || cause.lacks_permission() => {
                context.access_lost.notify_one();
            }
            Watched::Opened | Watched::Interrupted(_) => {}
        }
        ready(changed.map(|name| ObjectRef::new(&name)))
    })
}
