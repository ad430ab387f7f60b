//! Following some DaemonSets and their pods. A DaemonSet that comes or goes leaves the watches of the others alone.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    pin::pin,
};

use futures::{
    StreamExt, TryStreamExt,
    stream::{self, AbortHandle, BoxStream, SelectAll},
};
use kube::{
    Client,
    runtime::watcher::{Config, Event},
};

use super::{MOST_SELECTORS, Owner, PAGE, SlimDaemonSet, by_owner, find};
use crate::{
    cluster::{
        sources::{
            Outlet, api_in,
            changes::Change,
            pods::{self, News},
        },
        watch::{Watched, watch},
    },
    policy::{
        requirements::{
            known_daemon_set::{DaemonSet, Filter, Query},
            pods::{Pod, PodUpdate},
            sources::{State, Update},
        },
        text::Text,
    },
};

const SMALLEST_POD_PAGE: u32 = 25;
/// Events that arrive together are taken together, so that they cost one read of the DaemonSets between them.
const BATCH: usize = 1000;

/// A watch of pods.
#[derive(Clone, PartialEq, Eq, Hash)]
struct WatchId {
    namespace: Text,
    /// The UID of the watch's DaemonSet. A watch of all the pods in the namespace has none.
    owner: Option<Text>,
}

impl WatchId {
    fn could_serve(&self, daemon_set: &DaemonSet) -> bool {
        self.namespace == daemon_set.namespace && self.owner.as_ref().is_none_or(|uid| *uid == daemon_set.uid)
    }
}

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
    /// For each namespace whose own watch has listed its pods, the owner of each pod by its name.
    owner_of: HashMap<Text, HashMap<Text, Text>>,
    /// While some DaemonSets' pods are being listed, the new state is gathered here and not passed on.
    unsent: Option<State>,
    /// The DaemonSets that have not been passed on yet.
    new: BTreeSet<Text>,
    /// Those of them whose pods have not been listed, each with its namespace.
    unlisted: BTreeMap<Text, Text>,
}

pub async fn follow(client: &Client, watch_client: &Client, query: &Query, outlet: &Outlet) -> kube::Result<()> {
    // This watch only prompts a read, so that a late event cannot bring a deleted DaemonSet back.
    let config = match &query.filter {
        Filter::Name(name) => Config::default().fields(&format!("metadata.name={name}")),
        Filter::Labels(labels) => Config::default().labels(labels).page_size(PAGE),
    };
    let prompts = watch(watch_client, |client| api_in(client, query.namespace.as_ref()), config);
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
        Owner::of(found).is_some_and(|owner| self.query.leaves_out(&owner.daemon_set) || self.owners.contains(&owner))
    }

    async fn read_owners(&mut self) -> kube::Result<()> {
        let found = find(self.client, self.query).await?;
        if found == self.owners && self.unsent.is_none() {
            return Ok(());
        }
        let known = BTreeSet::from_iter(self.owners.iter().map(|owner| &owner.daemon_set.uid));
        let new = Vec::from_iter(found.iter().filter(|owner| !known.contains(&owner.daemon_set.uid)));
        let is_needed = |id: &WatchId| found.iter().any(|owner| id.could_serve(&owner.daemon_set));
        self.watches.extract_if(|id, _| !is_needed(id)).for_each(|(_, watch)| watch.abort());
        self.owner_of.retain(|namespace, _| is_needed(&WatchId { namespace: namespace.clone(), owner: None }));
        self.unlisted.retain(|uid, _| found.iter().any(|owner| owner.daemon_set.uid == *uid));
        if self.unsent.is_none() && !new.is_empty() {
            self.outlet.send(Update::Whole(State::Unreadable("their list is slow".to_owned())));
        }
        let all = found.iter().map(|owner| owner.daemon_set.clone()).collect();
        self.unsent.get_or_insert(State::DaemonSets(Vec::new())).apply(Update::DaemonSets(all));

        self.watch_pods_of(&new).await?;
        self.owners = found;
        self.send_once_listed();
        Ok(())
    }

    async fn watch_pods_of(&mut self, new: &[&Owner]) -> kube::Result<()> {
        let mut watches_wanted = HashMap::<_, usize>::new();
        for namespace in
            self.watches.keys().map(|id| &id.namespace).chain(new.iter().map(|new| &new.daemon_set.namespace))
        {
            *watches_wanted.entry(namespace.clone()).or_default() += 1;
        }
        // The lists run side by side, so they share the memory for one page.
        let page_size = (pods::PAGE / u32::try_from(new.len().max(1)).unwrap_or(u32::MAX)).max(SMALLEST_POD_PAGE);
        for Owner { daemon_set: DaemonSet { namespace, uid, .. }, selector } in new {
            self.new.insert(uid.clone());
            self.unlisted.insert(uid.clone(), namespace.clone());
            let shared = WatchId { namespace: namespace.clone(), owner: None };
            if watches_wanted.get(namespace) <= Some(&MOST_SELECTORS) {
                self.start_watch(WatchId { owner: Some(uid.clone()), ..shared }, selector, page_size);
            } else if self.owner_of.contains_key(namespace) {
                let listed = pods::read(self.client, Some(namespace), selector, None).await?;
                self.pass_on(Update::Pods(uid.clone(), by_owner(listed).remove(uid).unwrap_or_default()));
            } else if !self.watches.contains_key(&shared) {
                self.start_watch(shared, "", pods::PAGE);
            }
        }
        Ok(())
    }

    fn start_watch(&mut self, id: WatchId, selector: &str, page_size: u32) {
        let (changes, handle) =
            stream::abortable(pods::watch(self.watch_client, id.namespace.clone(), selector, page_size));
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
                    *uid == owner.daemon_set.uid && !pod.as_ref().is_some_and(Pod::is_ready)
                }
                other => matches!(other, Update::Pods(uid, _) if *uid == owner.daemon_set.uid),
            })
        };
        let is_unchanged = match Vec::from_iter(self.owners.iter().filter(has_bad_news))[..] {
            [] => true,
            [owner] => {
                let by_name = Query::by_name(&owner.daemon_set.namespace, &owner.daemon_set.name);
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
        let has_own_watch =
            |uid: &Text| self.watches.contains_key(&WatchId { owner: Some(uid.clone()), ..watch.clone() });
        let serves = |uid: &Text| watch.owner.as_ref().map_or(!has_own_watch(uid), |own| own == uid);
        match change {
            Change::All(all) => {
                if watch.owner.is_none() {
                    let owners = all.iter().filter_map(|news| Some((news.update.name.clone(), news.owner.clone()?)));
                    self.owner_of.insert(watch.namespace.clone(), owners.collect());
                }
                let mut pods = by_owner(all);
                let served =
                    self.unlisted.iter().filter(|(uid, namespace)| **namespace == watch.namespace && serves(uid));
                served.map(|(uid, _)| Update::Pods(uid.clone(), pods.remove(uid).unwrap_or_default())).collect()
            }
            Change::One(News { owner, update }) => {
                let owner_of = self.owner_of.get_mut(&watch.namespace).filter(|_| watch.owner.is_none());
                let earlier = match (owner_of, update.pod.as_ref().and(owner.clone())) {
                    (Some(owner_of), Some(owner)) => owner_of.insert(update.name.clone(), owner),
                    (Some(owner_of), None) => owner_of.remove(&update.name),
                    (None, _) => watch.owner.clone(),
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
