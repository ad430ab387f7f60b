//! Following some DaemonSets and their pods. A DaemonSet that comes or goes leaves the watches of the others alone.

use std::{
    collections::{BTreeSet, HashMap},
    pin::pin,
};

use futures::{
    StreamExt, TryStreamExt,
    stream::{self, AbortHandle, BoxStream, SelectAll},
};
use kube::{
    Api, Client,
    runtime::watcher::{Config, Event},
};

use super::{MOST_SELECTORS, Owner, PAGE, SlimDaemonSet, by_owner, find};
use crate::{
    cluster::{
        sources::{
            Outlet,
            changes::Change,
            pods::{self, News},
        },
        watch::{Watched, watch},
    },
    policy::{
        requirements::{
            known_daemon_set::{Filter, Query},
            pods::PodUpdate,
            sources::{State, Update},
        },
        text::Text,
    },
};

const SMALLEST_POD_PAGE: u32 = 25;
/// Events that arrive together are taken together, so that they cost one read of the DaemonSets between them.
const BATCH: usize = 1000;

/// A watch of pods goes by the UID of its DaemonSet. The one watch of the whole namespace goes by `None`.
type WatchId = Option<Text>;
type PodChange = Change<Vec<News>, News>;

/// DaemonSets are given by UID.
struct Follower<'a> {
    client: &'a Client,
    watch_client: &'a Client,
    query: &'a Query,
    outlet: &'a Outlet,
    owners: Vec<Owner>,
    /// The watches that are running, and what they yield.
    watches: HashMap<WatchId, AbortHandle>,
    changes: SelectAll<BoxStream<'static, kube::Result<(WatchId, PodChange)>>>,
    /// The owner of each pod in the namespace by its name, once the namespace's watch has listed them.
    owner_of: Option<HashMap<Text, Text>>,
    /// While some DaemonSets' pods are being listed, the new state is gathered here and not passed on.
    unsent: Option<State>,
    /// The DaemonSets that have not been passed on yet, and those of them whose pods have not been listed.
    new: BTreeSet<Text>,
    unlisted: BTreeSet<Text>,
}

pub async fn follow(client: &Client, watch_client: &Client, query: &Query, outlet: &Outlet) -> kube::Result<()> {
    // This watch only prompts a read, so that a late event cannot bring a deleted DaemonSet back.
    let config = match &query.filter {
        Filter::Name(name) => Config::default().fields(&format!("metadata.name={name}")),
        Filter::Labels(labels) => Config::default().labels(labels).page_size(PAGE),
    };
    let prompts = watch(watch_client, |client| Api::namespaced(client, &query.namespace), config);
    let mut prompts = pin!(prompts.ready_chunks(BATCH));
    let ((owners, watches, changes, owner_of, new, unlisted), unsent) =
        (Default::default(), Some(State::DaemonSets(Vec::new())));
    let mut follower =
        Follower { client, watch_client, query, outlet, owners, watches, changes, owner_of, unsent, new, unlisted };
    follower.read_owners().await?;
    loop {
        let mut changes = (&mut follower.changes).ready_chunks(BATCH);
        tokio::select! {
            Some(prompts) = prompts.next() => if !prompts.into_iter().all(|prompt| follower.is_known(prompt)) {
                follower.read_owners().await?;
            },
            Some(changes) = changes.next() => follower.take_in(changes.into_iter().collect::<Result<_, _>>()?).await?,
        }
    }
}

impl Follower<'_> {
    /// Whether the event tells nothing new. Most are only about a DaemonSet's status.
    fn is_known(&self, prompt: Watched<SlimDaemonSet>) -> bool {
        let Watched::Event(Event::Apply(found) | Event::InitApply(found)) = prompt else { return false };
        Owner::of(found, &self.query.namespace).is_some_and(|owner| self.owners.contains(&owner))
    }

    async fn read_owners(&mut self) -> kube::Result<()> {
        let (found, namespace) = (find(self.client, self.query).await?, &self.query.namespace);
        if found == self.owners && self.unsent.is_none() {
            return Ok(());
        }
        let known = BTreeSet::from_iter(self.owners.iter().map(|owner| &owner.daemon_set.uid));
        let new = Vec::from_iter(found.iter().filter(|owner| !known.contains(&owner.daemon_set.uid)));
        let exists = |uid: &Text| found.iter().any(|owner| owner.daemon_set.uid == *uid);
        self.watches.extract_if(|id, _| !id.as_ref().is_none_or(exists)).for_each(|(_, watch)| watch.abort());
        self.unlisted.retain(exists);
        if self.unsent.is_none() && !new.is_empty() {
            self.outlet.send(Update::Whole(State::Unreadable("their list is slow".to_owned())));
        }
        let all = found.iter().map(|owner| owner.daemon_set.clone()).collect();
        self.unsent.get_or_insert(State::DaemonSets(Vec::new())).apply(Update::DaemonSets(all));

        let has_own_watch = self.watches.len() + new.len() <= MOST_SELECTORS;
        // The lists run side by side, so they share the memory for one page.
        let page_size = (pods::PAGE / u32::try_from(new.len().max(1)).unwrap_or(u32::MAX)).max(SMALLEST_POD_PAGE);
        for Owner { daemon_set, selector } in new {
            let uid = &daemon_set.uid;
            self.new.insert(uid.clone());
            self.unlisted.insert(uid.clone());
            if has_own_watch {
                self.start_watch(Some(uid.clone()), selector, page_size);
            } else if self.owner_of.is_some() {
                let listed = pods::read(self.client, namespace, selector, None).await?;
                self.pass_on(Update::Pods(uid.clone(), by_owner(listed).remove(uid).unwrap_or_default()));
            } else if !self.watches.contains_key(&None) {
                self.start_watch(None, "", pods::PAGE);
            }
        }
        self.owners = found;
        self.send_once_listed();
        Ok(())
    }

    fn start_watch(&mut self, id: WatchId, selector: &str, page_size: u32) {
        let (changes, handle) =
            stream::abortable(pods::watch(self.watch_client, self.query.namespace.clone(), selector, page_size));
        self.watches.insert(id.clone(), handle);
        self.changes.push(changes.map_ok(move |change| (id.clone(), change)).boxed());
    }

    /// Pods go when their DaemonSet does, and their watch can be the first to tell. A node must not be tainted for that, so
    /// the DaemonSet is read again before any bad news of its pods is passed on.
    async fn take_in(&mut self, changes: Vec<(WatchId, PodChange)>) -> kube::Result<()> {
        let updates = Vec::from_iter(changes.into_iter().flat_map(|(watch, change)| self.updates_for(watch, change)));
        let has_bad_news = |owner: &&Owner| {
            updates.iter().any(|update| match update {
                Update::Pod(uid, PodUpdate { pod, .. }) => {
                    *uid == owner.daemon_set.uid && !pod.as_ref().is_some_and(|pod| pod.ready)
                }
                other => matches!(other, Update::Pods(uid, _) if *uid == owner.daemon_set.uid),
            })
        };
        let is_unchanged = match Vec::from_iter(self.owners.iter().filter(has_bad_news))[..] {
            [] => true,
            [owner] => {
                let by_name = Query { filter: Filter::Name(owner.daemon_set.name.clone()), ..self.query.clone() };
                find(self.client, &by_name).await?.contains(owner)
            }
            _ => false,
        };
        if !is_unchanged {
            self.read_owners().await?;
        }
        for update in updates {
            self.pass_on(update);
        }
        self.send_once_listed();
        Ok(())
    }

    /// What a watch's news means for the DaemonSets that this watch serves. A pod with another owner counts as absent.
    fn updates_for(&mut self, watch: WatchId, change: PodChange) -> Vec<Update> {
        let serves =
            |uid: &Text| watch.as_ref().map_or(!self.watches.contains_key(&Some(uid.clone())), |own| own == uid);
        match change {
            Change::All(all) => {
                if watch.is_none() {
                    let owners = all.iter().filter_map(|news| Some((news.update.name.clone(), news.owner.clone()?)));
                    self.owner_of = Some(owners.collect());
                }
                let mut pods = by_owner(all);
                let served = self.unlisted.iter().filter(|uid| serves(uid));
                served.map(|uid| Update::Pods(uid.clone(), pods.remove(uid).unwrap_or_default())).collect()
            }
            Change::One(News { owner, update }) => {
                let earlier = match (&watch, &mut self.owner_of, update.pod.as_ref().and(owner.clone())) {
                    (None, Some(owner_of), Some(owner)) => owner_of.insert(update.name.clone(), owner),
                    (None, Some(owner_of), None) => owner_of.remove(&update.name),
                    _ => watch.clone(),
                };
                let disowned = earlier.filter(|uid| Some(uid) != owner.as_ref());
                let gone = disowned.map(|uid| (uid, PodUpdate { pod: None, ..update.clone() }));
                let all = gone.into_iter().chain(owner.map(|uid| (uid, update)));
                all.filter(|(uid, _)| serves(uid)).map(|(uid, update)| Update::Pod(uid, update)).collect()
            }
        }
    }

    fn pass_on(&mut self, update: Update) {
        if let Update::Pods(uid, _) = &update {
            self.unlisted.remove(uid);
        }
        match (&mut self.unsent, &update) {
            (Some(unsent), Update::Pods(uid, _) | Update::Pod(uid, _)) if self.new.contains(uid) => {
                _ = unsent.apply(update)
            }
            _ => self.outlet.send(update),
        }
    }

    fn send_once_listed(&mut self) {
        if let Some(State::DaemonSets(all)) = self.unsent.take_if(|_| self.unlisted.is_empty()) {
            let is_whole = all.iter().all(|daemon_set| self.new.contains(&daemon_set.uid));
            self.outlet.send(if is_whole { Update::Whole(State::DaemonSets(all)) } else { Update::DaemonSets(all) });
            self.new.clear();
        }
    }
}
