//! A watch in the form that a source needs: everything at once, and then each change.

use std::future::ready;

use futures::{Stream, StreamExt};
use kube::runtime::watcher::Event;

use crate::cluster::watch::Watched;

pub enum Change<All, One> {
    /// This comes first, once the watch is open.
    All(All),
    One(One),
}

/// `read` turns an object, and whether it is gone, into news of it. An error means that the objects are unknown.
pub fn changes<K, All: Default + Extend<One>, One>(
    watch: impl Stream<Item = Watched<K>>,
    read: impl Fn(K, bool) -> Option<One>,
) -> impl Stream<Item = kube::Result<Change<All, One>>> {
    let mut listed = None::<All>;
    watch.filter_map(move |watched| {
        ready(match watched {
            Watched::Event(Event::Init) => {
                listed = Some(All::default());
                None
            }
            Watched::Event(Event::InitApply(object)) => {
                listed.get_or_insert_default().extend(read(object, false));
                None
            }
            Watched::Event(Event::InitDone) => None,
            Watched::Opened => listed.take().map(Change::All).map(Ok),
            Watched::Event(Event::Apply(object)) => read(object, false).map(Change::One).map(Ok),
            Watched::Event(Event::Delete(object)) => read(object, true).map(Change::One).map(Ok),
            Watched::Interrupted(cause) => Some(Err(cause)),
        })
    })
}
