//! Short ways to write rules and nodes in tests.

use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::{
    node::{Condition, Node, Taint, boot::NamedBoot},
    plan::{Context, Forecast},
    requirements::{
        known_daemon_set::{DaemonSet, Query},
        sources::{SourceId, SourceUpdate, Sources, State, Update},
    },
    rule::{Rule, RuleSet, ValidSpec},
    time::{Moment, Now},
};
use crate::api::ConditionStatus;

pub const KEY: &str = "readiness.k8s.io/gate";
/// Nodes are created at the epoch, so by now they are in service.
pub const NOW: Moment = Moment(3_600_000);

/// A continuous rule on `pool=a` that wants `Up=True` and has no delay and no budget, unless `changes` says otherwise.
pub fn rule(name: &str, changes: Value) -> Rule {
    let mut spec = json!({
        "conditions": [{"type": "Up", "requiredStatus": "True"}],
        "enforcementMode": "continuous",
        "taint": {"key": KEY, "effect": "NoSchedule"},
        "nodeSelector": {"matchLabels": {"pool": "a"}},
        "holdAfter": "0s",
        "disruptionBudget": "100%",
    });
    json_patch::merge(&mut spec, &changes);
    let spec = ValidSpec::compile(&serde_json::from_value(spec).unwrap(), &[]);
    Rule { uid: format!("uid-{name}").as_str().into(), ..Rule::unstored(name, spec, Moment(0)) }
}

pub fn node(name: &str, pool: &str, up: Option<bool>) -> Node {
    Node {
        name: name.into(),
        uid: format!("uid-{name}").as_str().into(),
        labels: [("pool", pool)].into_iter().collect(),
        conditions: up.map(|up| condition("Up", up)).into_iter().collect(),
        ..Node::default()
    }
}

pub fn condition(type_: &str, is_true: bool) -> Condition {
    let status = Some(if is_true { ConditionStatus::True } else { ConditionStatus::False });
    Condition {
        type_: type_.into(),
        status,
        heartbeat: NOW,
        transition: NOW,
        boot: NamedBoot::None,
        seen_changing: None,
        is_unproven: false,
    }
}

pub fn taint(key: &str, effect: &str) -> Taint {
    Taint { key: key.into(), value: None, effect: effect.into(), time_added: None }
}

/// The news that this is the state of the DaemonSet with this name, in the namespace `ns`.
pub fn news_of(name: &str, state: State) -> SourceUpdate {
    let source = SourceId::DaemonSets(Query::by_name("ns", name));
    SourceUpdate { source, update: Update::Whole(state) }
}

/// A DaemonSet from the epoch, with these tolerations and no pods.
pub fn tolerating(tolerations: Value) -> State {
    let placement = serde_json::from_value(json!({"tolerations": tolerations})).unwrap();
    State::DaemonSets(vec![DaemonSet { placement, ..DaemonSet::default() }])
}

/// The rules and all else that a [`Context`] borrows.
pub struct Scene {
    pub rules: RuleSet,
    pub sources: Sources,
    began: Instant,
}

impl Scene {
    pub fn new(rules: impl IntoIterator<Item = Rule>) -> Self {
        let rules = RuleSet::new(rules.into_iter().collect());
        Self { rules, sources: Sources::default(), began: Instant::now() }
    }

    /// The context at `seconds` after [`NOW`], with nodes watched since then.
    pub fn at(&self, seconds: u32) -> Context<'_> {
        let Self { rules, sources, began } = self;
        let watched_for = Duration::from_secs(seconds.into());
        let now = Now { wall: Moment(NOW.0 + i64::from(seconds) * 1000), instant: *began + watched_for };
        Context { rules, sources, now, watched_for, forecast: Forecast::Now, is_controller: true }
    }
}
