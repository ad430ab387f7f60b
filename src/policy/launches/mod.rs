//! Which pods of one rule's checks to make and to delete. `controller::checks` carries that out.
//!
//! What a pod's outcome means is not decided here. [`super::plan::checks`] does that, and it is stored on the Node.

mod cleanup;
pub mod node_pools;
mod stuck;
mod survey;
mod tries;

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    time::Duration,
};

use stuck::Suspect;
use survey::Survey;
pub use tries::Creation;
use tries::Tries;

use super::{
    digest::Digest,
    node::{Id, Node, Placement, claims::Claims},
    plan::Context,
    requirements::check_facts::NodeAndPod,
    rule::Rule,
    text::Text,
    time::{Now, sooner},
};

/// What has just been read of a rule's PodTemplates, by the key of each check. One that cannot be read is left out.
pub type Templates = BTreeMap<Text, Template>;

#[derive(Clone)]
pub struct Template {
    pub digest: Digest,
    /// A digest of the template and of the tolerations that are added to it. A pod that is stuck is made anew when this changes.
    pub made_from: Digest,
    /// This includes the tolerations that are added.
    pub placement: Placement,
    pub claims: Claims,
}

/// An order rests on the node as the watch has shown it, and stands only if a fresh read shows the same.
#[derive(Debug)]
pub struct Order {
    pub node_name: Text,
    /// This is `None` if the node is gone.
    pub node: Option<Node>,
    pub namespace: Text,
    pub pod: Text,
    pub step: Step,
}

#[derive(Debug)]
pub enum Step {
    /// Make the pod, for the check with this key.
    Make(Text),
    /// Delete the pod, if it still has this UID.
    Delete(Id),
}

#[derive(Default)]
pub struct Launches {
    pub orders: Vec<Order>,
    /// Whether the fleet has kept some orders back until the rules have been read again.
    pub awaits_rules: bool,
    /// A lasting cause for which a check cannot run.
    pub obstacle: Option<String>,
    /// The pods that do not fit, on whose nodes to look for work. [`Launcher::note_work`] takes the answers.
    pub ask_for_work: Vec<NodeAndPod>,
    /// The pods that have long failed to start, or to fit a node that has no work.
    pub stuck: BTreeSet<NodeAndPod>,
    /// How long until time alone could call for another order.
    pub wake_in: Option<Duration>,
}

/// All that is remembered for one rule, by the names of pods. Losing it only makes a wait shorter or longer.
#[derive(Default)]
pub struct Launcher {
    tries: HashMap<Text, Tries>,
    suspects: HashMap<Text, Suspect>,
}

impl Launcher {
    pub fn decide<'a>(
        &mut self,
        rule: &'a Rule,
        templates: &'a Templates,
        nodes: impl Iterator<Item = &'a Node> + Clone,
        find: impl Fn(&Text) -> Option<&'a Node>,
        context: &Context<'a>,
    ) -> Launches {
        // Without its sources it is not known which pods there are, and what is remembered must wait for them.
        if rule.checks().iter().any(|check| !rule.terminating && !context.sources.is_known(&check.source)) {
            return Launches { wake_in: Some(Duration::from_secs(1)), ..Launches::default() };
        }
        let mut survey = Survey::new(rule, templates, std::mem::take(self), *context);
        nodes.clone().for_each(|node| survey.visit(node, nodes.clone()));
        let (mut launches, withdrawn);
        (*self, launches, withdrawn) = survey.finish();
        launches.orders.extend(cleanup::deletions(rule, &withdrawn, find, context));
        // An order that comes to nothing changes no pod, so nothing else would prompt another look.
        let has_requests = !launches.orders.is_empty() || !launches.ask_for_work.is_empty();
        Launches { wake_in: sooner(launches.wake_in, has_requests.then_some(Duration::from_secs(1))), ..launches }
    }

    /// Notes what has come of a request to make this pod.
    pub fn note_try(&mut self, pod: &Text, creation: Creation, now: Now) {
        let earlier = self.tries.remove(pod);
        self.tries.insert(pod.clone(), Tries::after(earlier, creation, now));
    }

    /// Notes whether the node of this pod has work on it.
    pub fn note_work(&mut self, pod: &Text, has_work: bool, now: Now) {
        if let Some(suspect) = self.suspects.get_mut(pod) {
            suspect.note_work(has_work, now);
        }
    }
}

impl Order {
    /// `fresh` is the node as it has just been read, or `None` if there is no such node.
    pub fn stands_for(&self, fresh: Option<&Node>) -> bool {
        match (fresh, &self.node) {
            (Some(fresh), Some(judged)) => fresh.reads_the_same_as(judged, &[]),
            (fresh, judged) => fresh.is_none() && judged.is_none(),
        }
    }
}
