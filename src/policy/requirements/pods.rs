//! What is known of some pods, whoever owns them. `cluster::sources::pods` is their source.

use std::collections::{BTreeSet, HashMap};

use crate::policy::{
    node::{CLOCK_SKEW, Node},
    text::Text,
    time::Moment,
};

/// Pods by the name of their node. A node can have several, as during a surge update.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Pods(HashMap<Text, Vec<Pod>>);

#[derive(Clone, Debug, PartialEq)]
pub struct Pod {
    pub name: Text,
    /// Whether the pod is Ready, and has not ended and is not being deleted.
    pub ready: bool,
    pub transition: Moment,
    pub created: Moment,
    /// When the pod turned Ready. That is when it was seen to, or else its own date if that can be believed.
    pub ready_since: Moment,
}

/// News of one pod. `pod` is `None` if the pod is gone.
#[derive(Clone, Debug)]
pub struct PodUpdate {
    pub node: Text,
    pub name: Text,
    pub pod: Option<Pod>,
    pub seen: Moment,
}

impl Pod {
    /// Whether it may be a dead machine's pod, which stays Ready until the kubelet of the next machine says otherwise.
    pub(super) fn is_from_before(&self, node: &Node) -> bool {
        self.created < node.created && self.ready_since < node.created
    }
}

impl Pods {
    /// The pod that has most lately turned Ready if the node has one, and otherwise any of its pods.
    pub(super) fn best_on(&self, node: &Node) -> Option<&Pod> {
        self.best_by_name(&node.name)
    }

    fn best_by_name(&self, node: &Text) -> Option<&Pod> {
        self.0.get(node)?.iter().max_by_key(|pod| (pod.ready, pod.ready_since.max(pod.created)))
    }

    /// Whether both have the same pods on this node, in the same state.
    pub(super) fn agree_on(&self, other: &Self, node: &Text) -> bool {
        let reading = |pods: &Self| {
            BTreeSet::from_iter(
                pods.0.get(node).into_iter().flatten().map(|pod| (pod.name.clone(), pod.ready, pod.transition)),
            )
        };
        reading(self) == reading(other)
    }

    /// Returns the pod's node, if that node now reads differently.
    pub(super) fn update(&mut self, update: PodUpdate) -> Option<Text> {
        let node = update.node.clone();
        let reading = |pods: &Self| pods.best_by_name(&node).map(|pod| (pod.ready, pod.transition, pod.created));
        let before = reading(self);
        self.extend([update]);
        (reading(self) != before).then_some(node)
    }
}

impl Extend<PodUpdate> for Pods {
    fn extend<I: IntoIterator<Item = PodUpdate>>(&mut self, updates: I) {
        for PodUpdate { node, name, pod, seen } in updates {
            let mut pods = self.0.remove(&node).unwrap_or_default();
            let before = pods.extract_if(.., |pod| pod.name == name).next();
            pods.extend(pod.map(|pod| {
                let ready_since = match before {
                    Some(old) if old.ready == pod.ready && old.transition == pod.transition => old.ready_since,
                    Some(_) => seen,
                    None if pod.transition.since(seen) > CLOCK_SKEW => Moment::default(),
                    None => pod.transition,
                };
                Pod { ready_since, ..pod }
            }));
            if !pods.is_empty() {
                pods.shrink_to_fit();
                self.0.insert(node, pods);
            }
        }
    }
}
