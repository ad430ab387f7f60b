//! Short ways to write rules and nodes in tests.

use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::{
    Context, Forecast,
    daemon_set::DaemonSets,
    node::{Condition, Node, Taint},
    rule::{Rule, RuleSet, ValidSpec},
    time::Moment,
};
use crate::api::ConditionStatus;

pub const KEY: &str = "readiness.k8s.io/gate";
/// Nodes are created at the epoch, so by now they are in service.
pub const NOW: Moment = Moment(3_600_000);

/// Continuous, on `pool=a`, wanting `Up=True`, unless `changes` says otherwise.
pub fn rule(name: &str, changes: Value) -> Rule {
    let mut spec = json!({
        "conditions": [{"type": "Up", "requiredStatus": "True"}],
        "enforcementMode": "continuous",
        "taint": {"key": KEY, "effect": "NoSchedule"},
        "nodeSelector": {"matchLabels": {"pool": "a"}},
    });
    json_patch::merge(&mut spec, &changes);
    let spec = ValidSpec::compile(&serde_json::from_value(spec).unwrap());
    Rule { uid: format!("uid-{name}").as_str().into(), ..Rule::unstored(name, spec, Moment(0)) }
}

pub fn node(name: &str, pool: &str, up: Option<bool>) -> Node {
    Node {
        name: name.into(),
        labels: [("pool".into(), pool.into())].into(),
        conditions: up.map(|up| condition("Up", up)).into_iter().collect(),
        ..Node::default()
    }
}

pub fn condition(type_: &str, is_true: bool) -> Condition {
    let status = Some(if is_true { ConditionStatus::True } else { ConditionStatus::False });
    Condition { type_: type_.into(), status, heartbeat: NOW, transition: NOW, seen_changing: None }
}

pub fn taint(key: &str, effect: &str) -> Taint {
    Taint { key: key.into(), value: None, effect: effect.into(), time_added: None }
}

pub struct Scene {
    pub rules: RuleSet,
    pub daemon_sets: DaemonSets,
    began: Instant,
}

impl Scene {
    pub fn new(rules: impl IntoIterator<Item = Rule>) -> Self {
        Self { rules: RuleSet::new(rules.into_iter().collect()), daemon_sets: DaemonSets::new(), began: Instant::now() }
    }

    /// `seconds` after [`NOW`], with nodes watched since then.
    pub fn at(&self, seconds: u32) -> Context<'_> {
        let (now, elapsed) = (Moment(NOW.0 + i64::from(seconds) * 1000), Duration::from_secs(seconds.into()));
        let (rules, daemon_sets) = (&self.rules, &self.daemon_sets);
        Context { rules, daemon_sets, now, tick: self.began + elapsed, watched_for: elapsed, forecast: Forecast::Now }
    }
}
