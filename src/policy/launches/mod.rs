//! Which pods of one rule's checks to make and to delete. `controller::checks` carries that out.

mod results;
mod survey;
mod tries;

use std::{collections::BTreeMap, sync::Arc, time::Duration};

pub use results::Outcome;
use results::Told;
use survey::Survey;
use tries::Tries;

use super::{
    node::{Id, Node},
    plan::Context,
    requirements::{
        check::{Attempt, Check},
        pod_status::Stage,
        pods::Pods,
    },
    rule::Rule,
    text::Text,
    time::{Now, sooner},
};

/// What has just been read from the API server for one rule.
#[derive(Default)]
pub struct Stock {
    /// The rule's pods, by namespace.
    pub pods: BTreeMap<Text, Pods>,
    /// For each check by name, a digest of all that its pods would be made from. It has none if its template cannot be read.
    pub digests: BTreeMap<Text, Text>,
}

/// An order rests on the node as the watch has shown it, and stands only if a fresh read shows the same.
#[derive(Debug)]
pub struct Order {
    pub node_name: Text,
    /// This is `None` if the node is gone.
    pub node: Option<Node>,
    pub namespace: Text,
    pub pod: Text,
    pub deed: Deed,
}

#[derive(Debug)]
pub enum Deed {
    Make(Arc<Check>),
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
    /// How long until time alone could call for another order.
    pub wake_in: Option<Duration>,
    /// The pods that have just ended: the name of each one's check, its outcome, and how long it ran.
    pub results: Vec<(Text, Outcome, Option<Duration>)>,
    /// The nodes that have just failed a check for good, each with what to say of that.
    pub failures: Vec<(Node, String)>,
}

/// All that is remembered for one rule. What has been run is known from the pods and the nodes, and not from this.
#[derive(Default)]
pub struct Launcher {
    /// By what the names of a check's pods on one node begin with.
    tries: BTreeMap<String, Tries>,
    results: Told,
    failures: Told,
}

impl Launcher {
    pub fn decide<'a>(
        &mut self,
        rule: &'a Rule,
        stock: &'a Stock,
        nodes: impl Iterator<Item = &'a Node>,
        find: impl Fn(&Text) -> Option<&'a Node>,
        context: &Context<'a>,
    ) -> Launches {
        let mut survey = Survey::new(rule, stock, std::mem::take(&mut self.tries), *context);
        nodes.for_each(|node| survey.visit(node));
        survey.fill_slots();
        let mut orders = std::mem::take(&mut survey.orders);
        let mut ended = Vec::new();
        // In a fixed order, the same pods always lead to the same list of orders.
        let mut attempts = Vec::from_iter(stock.attempts());
        attempts.sort_by_key(|(namespace, (node_name, _))| (*namespace, *node_name));
        for (namespace, (node_name, attempt)) in attempts {
            let node = find(node_name);
            let is_on_its_node = node.is_some_and(|node| node.uid == attempt.run.node_uid);
            let is_kept = match attempt.run.stage {
                Stage::Deleting => true,
                _ if rule.terminating || !is_on_its_node => false,
                Stage::Failed(..) => !survey.void.contains(&attempt.pod.name),
                _ => survey.needed.contains(&attempt.pod.name) || rule.valid().is_none(),
            };
            if !is_kept {
                orders.push(Order {
                    node_name: node_name.clone(),
                    node: node.cloned(),
                    namespace: namespace.clone(),
                    pod: attempt.pod.name.clone(),
                    deed: Deed::Delete(attempt.run.uid.clone()),
                });
            }
            let outcome = Outcome::of(attempt, context.now.wall).zip(Check::id_in(&attempt.pod.name));
            ended.extend(outcome.map(|((outcome, ran), check)| (attempt.run.uid.clone(), (check, outcome, ran))));
        }
        let Survey { tries, obstacle, wake_in, failures, .. } = survey;
        self.tries = tries;
        let is_fresh = self.results.is_fresh();
        let mut results = self.results.news(ended);
        if is_fresh {
            results.clear();
        }
        // An order that comes to nothing changes no pod, so nothing else would prompt another look.
        let wake_in = sooner(wake_in, (!orders.is_empty()).then_some(Duration::from_secs(1)));
        Launches { orders, awaits_rules: false, obstacle, wake_in, results, failures: self.failures.news(failures) }
    }

    /// Notes that a request to make this pod has been sent, and with which words it was refused if it was.
    pub fn note_try(&mut self, pod: &Text, refusal: Option<String>, now: Now) {
        let prefix = pod.trim_end_matches(|c: char| c.is_ascii_digit()).to_owned();
        let earlier = self.tries.remove(&prefix).filter(|tries| tries.pod == *pod);
        let count = earlier.as_ref().map_or(0, |tries| tries.count).saturating_add(1);
        let cause = refusal.or(earlier.and_then(|tries| tries.cause));
        self.tries.insert(prefix, Tries { pod: pod.clone(), count, last_at: now.instant, cause });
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

impl Stock {
    /// Every pod, with its namespace and the name of its node.
    fn attempts(&self) -> impl Iterator<Item = (&Text, (&Text, Attempt<'_>))> {
        self.pods.iter().flat_map(|(namespace, pods)| {
            pods.iter().filter_map(move |(node, pod)| Some((namespace, (node, Attempt::of(pod)?))))
        })
    }
}
