//! Sources: what requirements read besides the Node. Everything outside this folder handles them by these types.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
};

use super::{
    Topic, Trouble,
    check_facts::CheckFacts,
    check_pod::{Attempt, CHECK_LABEL},
    csi_driver::{CsiNodeUpdate, CsiNodes},
    device::{Attributes, SliceUpdate, Slices},
    known_daemon_set::{DaemonSet, Filter, Query},
    pods::{PodUpdate, Pods},
};
use crate::policy::text::Text;

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum SourceId {
    DaemonSets(Query),
    /// The selector is in the form that the API server takes.
    Pods {
        namespace: Text,
        selector: Text,
    },
    /// Only the devices that have these attributes are counted. Keeping every device's would take too much memory.
    ResourceSlices(Attributes),
    CsiNodes,
}

/// What is known of one source.
#[derive(Clone, Debug, PartialEq)]
pub enum State {
    /// The text says why.
    Unreadable(String),
    DaemonSets(Vec<DaemonSet>),
    Pods(Pods),
    Slices(Slices),
    CsiNodes(CsiNodes),
}

#[derive(Clone, Debug)]
pub enum Update {
    Whole(State),
    /// These are the DaemonSets now. Each one that was known before keeps the pods that it had.
    DaemonSets(Vec<DaemonSet>),
    /// The pods of the DaemonSet with this UID have been listed.
    Pods(Text, Pods),
    /// A pod of the DaemonSet with this UID has changed.
    Pod(Text, PodUpdate),
    /// A pod that a selector finds has changed.
    SelectedPod(PodUpdate),
    Slice(SliceUpdate),
    CsiNode(CsiNodeUpdate),
}

#[derive(Clone, Debug)]
pub struct SourceUpdate {
    pub source: SourceId,
    pub update: Update,
}

#[derive(Default)]
pub struct Sources {
    states: BTreeMap<SourceId, State>,
    /// The sources that have just failed or are being listed again, each with why. What was last known of them is still
    /// shown, but it releases no node and taints none in service.
    outdated: BTreeMap<SourceId, String>,
    /// The sources that have been outdated for too long. They count as unreadable, in place of what was last known.
    given_up: BTreeMap<SourceId, State>,
    /// What has been found out on each topic, by the rule's UID. `None` means that all is well.
    inquiries: BTreeMap<(Text, Topic), Option<Trouble>>,
    pub checks: CheckFacts,
}

/// The nodes for which an update may change a verdict.
#[derive(Debug, PartialEq)]
pub enum Affected {
    NoNode,
    Node(Text),
    AllNodes,
}

impl State {
    /// An update for another kind of state changes nothing. That happens while a source is unreadable.
    pub fn apply(&mut self, update: Update) -> Affected {
        let affected = match update {
            Update::Whole(new) => Some(replace(self, new)),
            Update::DaemonSets(new) => self.daemon_sets().map(|all| replace_keeping_pods(all, new)),
            Update::Pods(uid, new) => self.pods_of(&uid).map(|pods| replace(pods, new)),
            Update::Pod(uid, news) => self.pods_of(&uid).and_then(|pods| pods.update(news)).map(Affected::Node),
            Update::SelectedPod(news) => self.pods().and_then(|all| all.update(news)).map(Affected::Node),
            Update::Slice(news) => self.slices().map(|all| all.update(news)),
            Update::CsiNode(news) => self.csi_nodes().and_then(|all| all.update(news)).map(Affected::Node),
        };
        affected.unwrap_or(Affected::NoNode)
    }

    /// Whether both say the same of this node. What they say of other nodes plays no part.
    pub fn agrees_on(&self, other: &Self, node: &Text) -> bool {
        let agree = |(this, that): (&DaemonSet, &DaemonSet)| {
            this.uid == that.uid && this.placement == that.placement && this.pods.agree_on(&that.pods, node)
        };
        match self {
            Self::Unreadable(_) => false,
            Self::DaemonSets(these) => {
                matches!(other, Self::DaemonSets(those) if these.len() == those.len() && these.iter().zip(those).all(agree))
            }
            Self::Pods(these) => matches!(other, Self::Pods(those) if these.agree_on(those, node)),
            Self::Slices(these) => matches!(other, Self::Slices(those) if these.agree_on(those, node)),
            Self::CsiNodes(these) => matches!(other, Self::CsiNodes(those) if these.agree_on(those, node)),
        }
    }

    fn daemon_sets(&mut self) -> Option<&mut Vec<DaemonSet>> {
        if let Self::DaemonSets(all) = self { Some(all) } else { None }
    }

    fn pods_of(&mut self, daemon_set_uid: &Text) -> Option<&mut Pods> {
        self.daemon_sets()?.iter_mut().find(|found| found.uid == *daemon_set_uid).map(|found| &mut found.pods)
    }

    fn pods(&mut self) -> Option<&mut Pods> {
        if let Self::Pods(all) = self { Some(all) } else { None }
    }

    fn slices(&mut self) -> Option<&mut Slices> {
        if let Self::Slices(all) = self { Some(all) } else { None }
    }

    fn csi_nodes(&mut self) -> Option<&mut CsiNodes> {
        if let Self::CsiNodes(all) = self { Some(all) } else { None }
    }
}

fn replace<T: PartialEq>(old: &mut T, new: T) -> Affected {
    if std::mem::replace(old, new) == *old { Affected::NoNode } else { Affected::AllNodes }
}

fn replace_keeping_pods(all: &mut Vec<DaemonSet>, new: Vec<DaemonSet>) -> Affected {
    let mut pods: BTreeMap<_, _> = all.drain(..).map(|known| (known.uid, known.pods)).collect();
    all.extend(new.into_iter().map(|one| DaemonSet { pods: pods.remove(&one.uid).unwrap_or(one.pods), ..one }));
    Affected::AllNodes
}

impl Sources {
    /// What is known when no source is followed.
    pub const NONE: &Self = &Self {
        states: BTreeMap::new(),
        outdated: BTreeMap::new(),
        given_up: BTreeMap::new(),
        inquiries: BTreeMap::new(),
        checks: CheckFacts::NONE,
    };

    /// This is `None` while the source is loading.
    pub fn get(&self, source: &SourceId) -> Option<&State> {
        self.given_up.get(source).or(self.states.get(source))
    }

    /// Takes in an update. The failure of a source that was known only makes it outdated, until [`Self::give_up_on`].
    pub fn apply(&mut self, SourceUpdate { source, update }: SourceUpdate) -> Affected {
        match (self.states.get_mut(&source), update) {
            (Some(_), update @ Update::Whole(State::Unreadable(_))) if self.given_up.contains_key(&source) => {
                self.given_up.get_mut(&source).map_or(Affected::NoNode, |unreadable| unreadable.apply(update))
            }
            (Some(state), Update::Whole(State::Unreadable(why))) if !matches!(state, State::Unreadable(_)) => {
                self.outdated.insert(source, why).map_or(Affected::AllNodes, |_| Affected::NoNode)
            }
            (Some(state), update @ (Update::Whole(_) | Update::DaemonSets(_))) => {
                let was_current = self.outdated.remove(&source).is_none() && self.given_up.remove(&source).is_none();
                let affected = state.apply(update);
                if was_current { affected } else { Affected::AllNodes }
            }
            (Some(state), update) => state.apply(update),
            (None, Update::Whole(state)) => {
                self.states.insert(source, state);
                Affected::AllNodes
            }
            (None, _) => Affected::NoNode,
        }
    }

    pub fn is_outdated(&self, source: &SourceId) -> bool {
        self.outdated.contains_key(source)
    }

    /// Whether the source has been loaded, and is not outdated. It may be known to be unreadable.
    pub fn is_current(&self, source: &SourceId) -> bool {
        self.states.contains_key(source) && !self.is_outdated(source)
    }

    /// Whether the source is current and can be read.
    pub fn is_known(&self, source: &SourceId) -> bool {
        self.is_current(source) && !matches!(self.get(source), Some(State::Unreadable(_)))
    }

    /// Stops relying on what was last known of a source that is outdated.
    pub fn give_up_on(&mut self, source: &SourceId) {
        if let Some(why) = self.outdated.remove(source) {
            self.given_up.insert(source.clone(), State::Unreadable(why));
        }
    }

    /// The pods of checks in each namespace in which they are followed.
    pub fn check_pods(&self) -> impl Iterator<Item = (&SourceId, &Text, &Pods)> {
        self.states.iter().filter_map(|(source, state)| match (source, state) {
            (SourceId::Pods { namespace, selector }, State::Pods(pods)) if &**selector == CHECK_LABEL => {
                Some((source, namespace, pods))
            }
            _ => None,
        })
    }

    /// The pods of all checks on one node, each with its namespace.
    pub fn attempts_on<'a>(&'a self, node: &'a Text) -> impl Iterator<Item = (&'a Text, Attempt<'a>)> {
        self.check_pods().flat_map(|(_, namespace, pods)| {
            pods.on(node).iter().filter_map(Attempt::of).map(move |attempt| (namespace, attempt))
        })
    }

    pub fn keep_only(&mut self, needed: &BTreeSet<SourceId>) {
        self.outdated.retain(|source, _| needed.contains(source));
        self.given_up.retain(|source, _| needed.contains(source));
        self.states.retain(|source, _| needed.contains(source));
    }

    /// Takes in what has been found out about a rule, and says whether that is news.
    pub fn note_inquiry(&mut self, rule_uid: &Text, topic: Topic, trouble: Option<Trouble>) -> bool {
        self.inquiries.insert((rule_uid.clone(), topic), trouble.clone()) != Some(trouble)
    }

    pub fn has_inquired(&self, rule_uid: &Text, topic: Topic) -> bool {
        self.inquiries.contains_key(&(rule_uid.clone(), topic))
    }

    pub fn trouble_on(&self, rule_uid: &Text, topic: Topic) -> Option<Trouble> {
        self.inquiries.get(&(rule_uid.clone(), topic))?.clone()
    }

    pub fn keep_inquiries(&mut self, is_needed: impl Fn(&Text, Topic) -> bool) {
        self.inquiries.retain(|(rule_uid, topic), _| is_needed(rule_uid, *topic));
    }

    /// The trouble that a rule has, under this reason, if the source cannot be read.
    pub fn trouble(&self, source: &SourceId, reason: &'static str) -> Option<Trouble> {
        let State::Unreadable(why) = self.get(source)? else { return None };
        let message = format!(
            "{source} cannot be read. A controller that cannot read them holds joining nodes, and changes no other: {why}"
        );
        Some(Trouble { rank: 0, reason, message })
    }
}

impl fmt::Display for SourceId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::DaemonSets(Query { namespace: Some(namespace), filter: Filter::Name(name), .. }) => {
                write!(f, "DaemonSet {namespace}/{name} or its pods")
            }
            Self::DaemonSets(Query { namespace, .. }) => {
                write!(f, "DaemonSets in {} or their pods", namespace.as_deref().unwrap_or("all namespaces"))
            }
            Self::Pods { namespace, .. } => write!(f, "Pods in {namespace}"),
            Self::ResourceSlices(_) => f.write_str("ResourceSlices"),
            Self::CsiNodes => f.write_str("CSINodes"),
        }
    }
}
