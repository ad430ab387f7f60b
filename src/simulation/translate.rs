//! Between the model and the product, mostly by way of the JSON that a real API server would send and be sent.

use std::sync::Arc;

use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, json};

use super::model::{Budget, Need, Node, Record, Rule, SECOND, Time};
use crate::{
    api::TaintEffect,
    cluster::rules::StoredRule,
    policy::{
        self, fixtures,
        node::{self as product, Began, TaintId},
        time::Moment,
    },
};

const RECORD: &str = "readiness.k8s.io/held-by-";
const MARKER: &str = "readiness.k8s.io/bootstrap-completed-";
/// The wall clock when the simulation begins, in microseconds.
const EPOCH: i64 = 1_800_000_000_000_000;
const YEAR: Time = 365 * 86_400 * SECOND;

pub fn moment(time: Time) -> Moment {
    Moment((EPOCH + time.cast_signed()) / 1000)
}

/// This one skips the JSON, because it is called for every heartbeat.
pub fn node(node: &Node) -> product::Node {
    let record = |Record { rule, key, since, began }: &Record| product::Record {
        rule: rule.as_str().into(),
        taint: TaintId { key: key.as_str().into(), effect: TaintEffect::NoSchedule },
        since: Some(moment(*since)),
        began: match began.as_str() {
            "joining" => Began::Joining,
            "in-service" => Began::InService,
            _ => Began::Adopted,
        },
    };
    let condition = product::Condition {
        heartbeat: moment(node.heartbeat + if node.has_fast_clock { YEAR } else { 0 }),
        transition: moment(node.condition.since),
        ..fixtures::condition("Up", node.condition.is_good)
    };
    product::Node {
        name: node.name.into(),
        uid: node.uid.as_str().into(),
        version: node.version,
        created: moment(node.created),
        labels: [
            ("noise", &*node.noise.to_string()),
            ("pool", node.pool),
            ("labelled", if node.is_labelled { "true" } else { "false" }),
        ]
        .into_iter()
        .collect(),
        allocatable: Arc::new([("device".into(), if node.has_device { "2" } else { "1" }.into())].into()),
        taints: node.taints.iter().map(|key| fixtures::taint(key, "NoSchedule")).collect(),
        conditions: [condition].into(),
        records: node.records.iter().map(|(uid, stored)| (uid.as_str().into(), Some(record(stored)))).collect(),
        markers: node.markers.iter().map(|uid| uid.as_str().into()).collect(),
        exempt_from: node.is_exempt.then(|| "*".into()),
    }
}

/// The node with a merge patch applied, or `None` if the patch names another version.
pub fn patched(node: &Node, patch: &Value) -> Option<Node> {
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    if patch["metadata"]["resourceVersion"].as_str().is_some_and(|version| version != node.version.to_string()) {
        return None;
    }
    let mut node = node.clone();
    if let Some(taints) = patch["spec"]["taints"].as_array() {
        node.taints = taints.iter().map(|taint| text(&taint["key"])).collect();
    }
    for (key, value) in patch["metadata"]["annotations"].as_object().unwrap() {
        if let Some(uid) = key.strip_prefix(MARKER) {
            node.markers.retain(|marker| marker != uid);
            node.markers.extend(value.as_str().map(|_| uid.to_owned()));
            continue;
        }
        let uid = key.strip_prefix(RECORD).expect("only records and markers are written");
        node.records.remove(uid);
        node.records.extend(value.as_str().map(|record| {
            let record: Value = serde_json::from_str(record).unwrap();
            let since = (text(&record["since"]).parse::<Timestamp>().unwrap().as_microsecond() - EPOCH).cast_unsigned();
            let [rule, key, began] = ["rule", "key", "began"].map(|field| text(&record[field]));
            (uid.to_owned(), Record { rule, key, since, began })
        }));
    }
    Some(node)
}

pub fn rule(rule: &Rule) -> policy::rule::Rule {
    let duration = |time: Time| format!("{}s", time / SECOND);
    let mut spec = match rule.needs {
        Need::Condition => json!({"conditions": [{"type": "Up", "requiredStatus": "True"}]}),
        Need::Device => json!({"resources": [{"name": "device", "atLeast": 2}]}),
        Need::Label => json!({"labels": [{"key": "labelled", "operator": "In", "values": ["true"]}]}),
        Need::Driver => json!({"csiDrivers": [{"name": "disk"}]}),
        Need::Pod => json!({"daemonSets": [{"namespace": "default", "name": "agent"}]}),
        Need::PodWhereScheduled => {
            json!({"daemonSets": [{"namespace": "default", "name": "agent", "whereScheduled": true}]})
        }
        Need::PodBySelector => {
            let selector = json!({"matchLabels": {"app": "agent"}});
            json!({"daemonSetSelectors": [{"name": "agents", "namespace": "default", "selector": selector}]})
        }
    };
    let fields = json!({
        "enforcementMode": if rule.is_bootstrap_only { "bootstrap-only" } else { "continuous" },
        "taint": {"key": rule.key, "effect": "NoSchedule"},
        "nodeSelector": {"matchLabels": {"pool": rule.pool}},
        "dryRun": rule.is_dry_run,
        "suspend": rule.is_suspended,
        "joinWindow": duration(rule.join_window),
        "holdAfter": duration(rule.hold_after),
        "releaseAfter": duration(rule.release_after),
        "maxConditionAge": rule.max_age.map(duration),
        "disruptionBudget": rule.budget.map(|budget| match budget {
            Budget::Count(count) => json!(count),
            Budget::Percent(percent) => json!(format!("{percent}%")),
        }),
        "holdTimeout": rule.hold_timeout.map(duration),
        "timeoutAction": rule.releases_on_timeout.then_some("Release"),
        "fromNewerCrd": rule.has_unknown_field.then_some(true),
    });
    // Merging leaves out the fields that are null.
    json_patch::merge(&mut spec, &fields);
    let metadata = json!({
        "name": rule.name,
        "uid": rule.uid,
        "resourceVersion": rule.generation.to_string(),
        "generation": rule.generation,
        "deletionTimestamp": rule.is_being_deleted.then_some("2027-01-01T00:00:00Z"),
    });
    let stored: StoredRule = serde_json::from_str(&json!({"metadata": metadata, "spec": spec}).to_string()).unwrap();
    let compiled = stored.compile();
    assert!(compiled.spec.is_ok(), "{compiled:?}");
    compiled
}
