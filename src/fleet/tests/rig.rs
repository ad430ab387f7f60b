//! A fleet with a clock that the test moves, and just enough of a cluster to answer its effects.

use std::{
    collections::BTreeMap,
    sync::Arc,
    time::{Duration, Instant},
};

pub use serde_json::json;

pub use crate::{
    fleet::{Cause, Effect, Evaluation, Input, Notice, Refusal},
    policy::{fixtures::*, node::Node},
};
use crate::{
    fleet::{Fleet, Overview, RulesRead, Settings, Wave},
    policy::{
        plan::change::TaintChange,
        requirements::sources::Sources,
        rule::{Rule, RuleSet},
        status::Counts,
        text::Text,
        time::{Moment, Now},
    },
};

/// How many nodes in service are written at once. The fleet has one more worker, which it keeps for joining nodes.
pub const WORKERS: usize = 4;
pub const NONE: [&str; 0] = [];
/// Each input takes this long, so that no two things happen at the same instant.
const STEP: Duration = Duration::from_millis(1);

pub struct Rig {
    pub fleet: Fleet,
    /// Every effect so far, except the patches and the reads for single nodes.
    pub effects: Vec<Effect>,
    /// While this is set, a read of the rules is answered only by [`Rig::read_rules`].
    pub rules_are_slow: bool,
    pub rules: Arc<RuleSet>,
    /// The patches that have no answer yet, by node.
    pub patches: BTreeMap<Text, (Node, Vec<TaintChange>)>,
    /// The nodes as the cluster has them.
    pub stored: BTreeMap<Text, Node>,
    /// The sources as the cluster has them. Their watches may be behind.
    pub sources: Sources,
    version: u64,
    began: Instant,
    elapsed: Duration,
}

/// A node in service, in pool `a`, that fails the usual rule.
pub fn failing(name: &str) -> Node {
    node(name, "a", Some(false))
}

pub fn healthy(name: &str) -> Node {
    node(name, "a", Some(true))
}

pub fn refusal(code: u16) -> Refusal {
    let cause = Cause { message: format!("refused with {code}"), ..Cause::default() };
    match code {
        404 => Refusal::NotFound(cause),
        409 => Refusal::Conflict(cause),
        422 => Refusal::Content(cause),
        429 => Refusal::Throttled(cause),
        500.. => Refusal::InDoubt(cause),
        _ => Refusal::Denied(cause),
    }
}

impl Rig {
    /// A replica that has loaded these rules and nodes, and does not lead.
    pub fn standby(rules: impl IntoIterator<Item = Rule>, nodes: impl IntoIterator<Item = Node>) -> Self {
        let began = Instant::now();
        let mut rig = Self {
            fleet: Fleet::new(
                Settings { workers: WORKERS + 1, wave: Wave::default(), announces_nodes: false },
                1,
                Now { wall: NOW, instant: began },
            ),
            effects: Vec::new(),
            rules_are_slow: false,
            rules: Arc::default(),
            patches: BTreeMap::new(),
            stored: BTreeMap::new(),
            sources: Sources::default(),
            version: 0,
            began,
            elapsed: Duration::ZERO,
        };
        for node in nodes {
            rig.store(node);
        }
        rig.list();
        rig.set_rules(rules);
        rig
    }

    /// The only replica, which has been alone since it started.
    pub fn leader(rules: impl IntoIterator<Item = Rule>, nodes: impl IntoIterator<Item = Node>) -> Self {
        let mut rig = Self::standby(rules, nodes);
        rig.send(Input::Elected { alone_since: rig.began });
        rig
    }

    pub fn now(&self) -> Instant {
        self.began + self.elapsed
    }

    pub fn send(&mut self, input: Input) {
        self.elapsed += STEP;
        let wall = Moment(NOW.0 + i64::try_from(self.elapsed.as_millis()).unwrap());
        let (mut wants_rules, mut checks) = (false, Vec::new());
        if let Input::SourceChanged(update) = &input {
            self.sources.apply(update.clone());
        }
        for effect in self.fleet.handle(input, Now { wall, instant: self.now() }) {
            wants_rules |= matches!(effect, Effect::ReadRules { .. } | Effect::ReadStatuses { .. });
            match effect {
                Effect::PatchNode { node, changes } => {
                    let earlier = self.patches.insert(node.name.clone(), (*node, changes));
                    assert!(earlier.is_none(), "a node has two patches on their way");
                }
                Effect::CheckNode(name) => checks.push(Input::Checked { node: self.stored.get(&name).cloned(), name }),
                Effect::ReadSources { name, sources } => {
                    let states = sources.into_iter().map(|id| (id.clone(), self.sources.get(&id).unwrap().clone()));
                    checks.push(Input::SourcesRead { name, states: states.collect() });
                }
                Effect::Probe if !self.rules_are_slow => checks.push(Input::Probed { began: self.now() }),
                effect => self.effects.push(effect),
            }
        }
        for answer in checks {
            self.send(answer);
        }
        if wants_rules && !self.rules_are_slow {
            self.read_rules();
        }
    }

    /// Lets time pass without waking the fleet, as if the process were paused.
    pub fn skip(&mut self, seconds: u64) {
        self.elapsed += Duration::from_secs(seconds);
    }

    /// Lets time pass, waking the fleet at each deadline that it names.
    pub fn wait(&mut self, seconds: f64) {
        let until = self.elapsed + Duration::from_millis((seconds * 1000.0) as u64);
        while let Some(deadline) = self.fleet.next_deadline().filter(|deadline| *deadline - self.began <= until) {
            let millis = (deadline - self.began).as_nanos().div_ceil(STEP.as_nanos());
            self.elapsed = self.elapsed.max((STEP * u32::try_from(millis).unwrap()).saturating_sub(STEP));
            self.send(Input::TimePassed);
        }
        self.elapsed = self.elapsed.max(until);
    }

    pub fn list(&mut self) {
        self.send(Input::ListBegan);
        self.stored.clone().into_values().for_each(|node| self.send(Input::NodeListed(node)));
        self.send(Input::ListEnded);
        self.send(Input::WatchOpened);
    }

    pub fn catch_up(&mut self) {
        self.send(Input::CatchUpListed(self.stored.values().cloned().collect()));
        self.send(Input::CatchUpEnded);
    }

    pub fn set_rules(&mut self, rules: impl IntoIterator<Item = Rule>) {
        self.rules = Arc::new(RuleSet::new(rules.into_iter().collect()));
        self.read_rules();
    }

    pub fn read_rules(&mut self) {
        self.elapsed += STEP;
        self.answer_read_from(self.now());
    }

    /// Answers a read of the rules that began at `as_of`.
    pub fn answer_read_from(&mut self, as_of: Instant) {
        let rules = self.rules.clone();
        self.send(Input::RulesRead(RulesRead { rules, as_of, statuses_as_of: as_of }));
    }

    /// Stores the node in the cluster under a new version, and does not tell the fleet.
    pub fn store(&mut self, node: Node) -> Node {
        self.version += 1;
        let node = Node { version: self.version, ..node };
        self.stored.insert(node.name.clone(), node.clone());
        node
    }

    /// Stores the node, and shows it on the watch.
    pub fn put(&mut self, node: Node) {
        let node = self.store(node);
        self.send(Input::NodeSeen(node));
    }

    /// Reports the condition `Up`, with a fresh heartbeat.
    pub fn report(&mut self, name: &str, up: bool) {
        let mut up = condition("Up", up);
        up.heartbeat = Moment(NOW.0 + i64::try_from(self.elapsed.as_millis()).unwrap());
        self.put(Node { conditions: [up].into(), ..self.stored[name].clone() });
    }

    pub fn delete(&mut self, name: &str) {
        let node = self.stored.remove(name).unwrap();
        self.send(Input::NodeGone(node));
    }

    /// Applies the node's patch in the cluster, and does not tell the fleet.
    pub fn land(&mut self, name: &str) -> Node {
        let (mut node, changes) = self.patches.remove(name).expect("the node is being written");
        assert_eq!(node.version, self.stored[name].version, "the patch would meet a conflict");
        changes.iter().for_each(|change| change.apply_to(&mut node));
        self.store(node)
    }

    pub fn accept(&mut self, name: &str) {
        let result = Ok(self.land(name));
        self.send(Input::Patched { name: name.into(), result });
    }

    pub fn accept_all(&mut self) {
        while let Some(name) = self.patches.keys().next().cloned() {
            self.accept(&name);
        }
    }

    pub fn refuse(&mut self, name: &str, refusal: Refusal) {
        self.patches.remove(name).expect("the node is being written");
        self.fail(name, refusal);
    }

    /// Answers the node's patch with an error, and then the get that the fleet may follow it with.
    pub fn fail(&mut self, name: &str, refusal: Refusal) {
        let gets = |rig: &Self| rig.count(|effect| matches!(effect, Effect::GetNode(_)));
        let before = gets(self);
        self.send(Input::Patched { name: name.into(), result: Err(refusal) });
        if gets(self) > before {
            self.send(Input::Fetched { name: name.into(), result: Ok(self.stored.get(name).cloned()) });
        }
    }

    /// The names of the nodes whose patch has no answer yet.
    pub fn writing(&self) -> Vec<&str> {
        self.patches.keys().map(|name| &**name).collect()
    }

    pub fn tainted(&self) -> Vec<&str> {
        self.stored.values().filter(|node| !node.taints.is_empty()).map(|node| &*node.name).collect()
    }

    pub fn count(&self, is_wanted: impl Fn(&Effect) -> bool) -> usize {
        self.effects.iter().filter(|effect| is_wanted(effect)).count()
    }

    pub fn notices(&self, is_wanted: impl Fn(&Notice) -> bool) -> usize {
        self.count(|effect| matches!(effect, Effect::Tell(notice) if is_wanted(notice)))
    }

    pub fn evaluations(&self, wanted: Evaluation) -> usize {
        self.notices(|notice| matches!(notice, Notice::Evaluated { result, .. } if *result == wanted))
    }

    pub fn overview(&self) -> Overview<'_> {
        self.fleet.overview().unwrap()
    }

    pub fn rule(&self, name: &str) -> &Rule {
        self.rules.by_name(name).unwrap()
    }

    pub fn counts(&self, name: &str) -> Counts {
        let (rule, tally) = self.overview().tallies().find(|(rule, _)| &*rule.name == name).unwrap();
        Counts::of(rule, tally)
    }
}
