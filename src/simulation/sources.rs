//! What a replica is told of the DaemonSets, the pods, the ResourceSlices and the CSINodes.

use std::collections::BTreeSet;

use serde_json::{from_value, json};

use super::{
    faults::Fault,
    model::{Agents, DAEMON_SET_CREATED, NODE_NAMES, Reports, SHARED_KEY, Signal, Source, Time},
    replica::Id,
    translate::moment,
    world::World,
};
use crate::{
    api::PodState,
    fleet::Input,
    policy::requirements::{
        check_pod::CHECK_LABEL,
        csi_driver::{CsiNode, CsiNodes},
        device::{PoolId, Slice, SliceUpdate, Slices},
        known_daemon_set::{DaemonSet, Filter, Query},
        pods::{Pod, PodUpdate, Pods},
        sources::{SourceId, SourceUpdate, State, Update},
    },
    policy::text::Text,
};

const SOURCES: [Source; 7] = [
    Source::DaemonSetByName,
    Source::DaemonSetsBySelector,
    Source::AllDaemonSets,
    Source::Pods,
    Source::Slices,
    Source::CsiNodes,
    Source::CheckPods,
];

fn id_of(source: Source) -> SourceId {
    let by_name = Query::by_name("default", "agent");
    SourceId::DaemonSets(match source {
        Source::DaemonSetByName => by_name,
        Source::DaemonSetsBySelector => Query { filter: Filter::Labels("app=agent".into()), ..by_name },
        Source::AllDaemonSets => Query { namespace: None, filter: Filter::Labels("".into()), ..by_name },
        Source::Pods => return SourceId::Pods { namespace: "default".into(), selector: "app=agent".into() },
        Source::CheckPods => return SourceId::Pods { namespace: "checks".into(), selector: CHECK_LABEL.into() },
        Source::Slices => return SourceId::ResourceSlices(Vec::new()),
        Source::CsiNodes => return SourceId::CsiNodes,
    })
}

impl World {
    pub fn notify_sources(&mut self) {
        self.notify(Self::deliver_sources);
    }

    pub fn follow(&mut self, id: Id, needed: &BTreeSet<SourceId>) {
        let mut before = std::mem::take(&mut self.replicas[id].watches.sources);
        let followed = SOURCES.into_iter().filter(|source| needed.contains(&id_of(*source)));
        self.replicas[id].watches.sources =
            followed.map(|source| (source, before.remove(&source).unwrap_or_default())).collect();
        let latency = self.latency();
        self.on_replica(id, latency, move |world| world.deliver_sources(id));
    }

    /// Answers with the sources as they are, however far their watches lag.
    pub fn read_sources(&mut self, id: Id, name: Text, wanted: BTreeSet<SourceId>) {
        let (term, reports) = (self.replicas[id].term, self.can_read_sources().then(|| self.store.reports.clone()));
        let states = self.states_of(&wanted);
        self.evidence_for(id, &name).read_afresh = reports;
        self.answer(term, Ok(()), |_| Input::SourcesRead { name, states });
    }

    /// What a fresh read of each of these sources gives.
    pub fn states_of(&self, wanted: &BTreeSet<SourceId>) -> Vec<(SourceId, State)> {
        let read =
            |source| if self.can_read_sources() { whole(source, &self.store.reports, self.now) } else { unreadable() };
        let sources = SOURCES.into_iter().filter(|source| wanted.contains(&id_of(*source)));
        sources.map(|source| (id_of(source), read(source))).collect()
    }

    pub fn can_read_sources(&self) -> bool {
        !self.has(Fault::Outage) && !self.has(Fault::UnreadableSources)
    }

    fn deliver_sources(&mut self, id: Id) {
        let is_readable = self.can_read_sources();
        for source in SOURCES {
            let Some(told) = self.replicas[id].watches.sources.get_mut(&source) else { continue };
            let updates = if is_readable {
                self.oracle.note_source_shown(id, source, &self.store.reports, self.now);
                let (before, had_failed) =
                    (told.reports.replace(self.store.reports.clone()), told.failing_since.take().is_some());
                match before.filter(|before| !had_failed && before.agents == self.store.reports.agents) {
                    Some(before) => {
                        let has_changed =
                            |node: &&str| before.written(source, node) != self.store.reports.written(source, node);
                        told.news_heard.extend(NODE_NAMES.into_iter().filter(has_changed).map(|node| (node, self.now)));
                        changes(source, &before, &self.store.reports, self.now)
                    }
                    None => vec![Update::Whole(whole(source, &self.store.reports, self.now))],
                }
            } else {
                told.failing_since.get_or_insert(self.now);
                vec![Update::Whole(unreadable())]
            };
            for update in updates {
                self.feed(id, Input::SourceChanged(SourceUpdate { source: id_of(source), update }));
            }
        }
    }
}

fn unreadable() -> State {
    State::Unreadable("too many requests".to_owned())
}

fn whole(source: Source, reports: &Reports, now: Time) -> State {
    let daemon_set = |uid: &str, pod| {
        let (uid, created, placement) = (uid.into(), moment(DAEMON_SET_CREATED), from_value(pod).unwrap());
        DaemonSet { uid, created, placement, ..DaemonSet::default() }
    };
    let tolerated = if reports.agents == Agents::Intolerant { SHARED_KEY } else { "" };
    let tolerations = json!([{"key": tolerated, "operator": "Exists"}]);
    let agent = || daemon_set("", json!({"nodeSelector": {"labelled": "true"}, "tolerations": tolerations}));
    let mut state = match source {
        Source::CsiNodes => State::CsiNodes(CsiNodes::default()),
        Source::Slices => State::Slices(Slices::default()),
        Source::Pods | Source::CheckPods => State::Pods(Pods::default()),
        Source::DaemonSetByName | Source::DaemonSetsBySelector => State::DaemonSets(vec![agent()]),
        // The second one tolerates nothing and has no pods, so it must be skipped.
        Source::AllDaemonSets => State::DaemonSets(vec![agent(), daemon_set("intolerant", json!({}))]),
    };
    for update in changes(source, &Reports::default(), reports, now) {
        state.apply(update);
    }
    state
}

fn changes(source: Source, before: &Reports, after: &Reports, now: Time) -> Vec<Update> {
    if source == Source::CsiNodes {
        let changed = after.csi_nodes.iter().filter(|(node, new)| before.csi_nodes.get(*node) != Some(new));
        let updates = changed.map(|(node, (owner, has_driver))| {
            let drivers = has_driver.then(|| "disk".into()).into_iter().collect();
            Update::CsiNode(((*node).into(), Some(CsiNode { owner: Some((**owner).into()), drivers })))
        });
        return updates.collect();
    }
    if source == Source::CheckPods {
        return super::pool::pod_news(&before.check_pods, &after.check_pods, now).map(Update::SelectedPod).collect();
    }
    if source == Source::Slices {
        let changed = after.slices.iter().filter(|(node, new)| before.slices.get(*node) != Some(new));
        let updates = changed.map(|(&node, (owner, Signal { is_good, since }))| {
            let slice = Slice {
                name: node.into(),
                node: Some(node.into()),
                owner: Some((**owner).into()),
                created: moment(*since),
                slices_in_pool: 1,
                usable: 1 + u32::from(*is_good),
                ..Slice::default()
            };
            Update::Slice(SliceUpdate {
                pool: PoolId { driver: "gpu".into(), name: node.into() },
                slice,
                is_gone: false,
            })
        });
        return updates.collect();
    }
    let changed = after.pods.iter().filter(|(node, readiness)| before.pods.get(*node) != Some(readiness));
    let updates = changed.flat_map(|(&node, &readiness)| {
        // A watch skips nothing, so a pod that has changed and changed back gives two events.
        let has_changed_back = before.pods.get(node).is_some_and(|old| old.is_good == readiness.is_good);
        let between = has_changed_back.then_some(Signal { is_good: !readiness.is_good, ..readiness });
        between.into_iter().chain([readiness]).map(move |Signal { is_good, since }| {
            // The pods are as old as the first nodes, so each later node finds one from the machine before it.
            let pod = Some(Pod {
                created: moment(0),
                since: moment(0),
                name: node.into(),
                state: is_good.then_some(PodState::Ready),
                transition: moment(since),
                run: None,
            });
            let news = PodUpdate { node: node.into(), name: node.into(), pod, seen: moment(now) };
            if source == Source::Pods { Update::SelectedPod(news) } else { Update::Pod(Default::default(), news) }
        })
    });
    updates.collect()
}
