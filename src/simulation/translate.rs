//! Between the model and the product, mostly by way of the JSON that a real API server would send and be sent.

use std::sync::Arc;

use k8s_openapi::jiff::Timestamp;
use kube::core::Status;
use serde_json::{Value, json};

use super::model::{
    Budget, FORGER, Need, Node, Record, Rule, SECOND, StoredBoot, Time, VENDOR_KEY, effect_of, zone_of,
};
use crate::{
    api::ConditionStatus,
    cluster::rules::StoredRule,
    fleet::Refusal,
    policy::{
        self,
        digest::Digest,
        fixtures,
        node::{self as product, Began, Disposal, Id, MarkerKind, TaintId, boot::Boot},
        time::Moment,
    },
};

const DEVICE: &str = "example.com/device";
const RECORD: &str = "readiness.k8s.io/held-by-";
const BOOT: &str = "readiness.k8s.io/boot-";
const TIMED_OUT: &str = "readiness.k8s.io/timed-out";
pub const RESULT: &str = "readiness.k8s.io/check-";
pub const RECHECK: &str = "readiness.k8s.io/recheck";
const SERVED: &str = "readiness.k8s.io/served-";
const MARKER: &str = "readiness.k8s.io/bootstrap-completed-";
const PASSED: &str = "readiness.k8s.io/passed-";
/// The wall clock when the simulation begins, in microseconds.
const EPOCH: i64 = 1_800_000_000_000_000;

pub fn moment(time: Time) -> Moment {
    Moment((EPOCH + time.cast_signed()) / 1000)
}

/// The API server keeps whole seconds of a date that a machine has written.
pub fn date(date: i64) -> Moment {
    Moment((EPOCH + date) / 1_000_000 * 1000)
}

fn time(stored: &Value) -> Time {
    (stored.as_str().unwrap().parse::<Timestamp>().unwrap().as_microsecond() - EPOCH).cast_unsigned()
}

/// This one skips the JSON, because it is called for every heartbeat.
pub fn node(node: &Node) -> product::Node {
    let record = |Record { rule, key, since, began, is_cordoned, is_never_open, has_met }: &Record| product::Record {
        rule: rule.as_str().into(),
        taint: TaintId { key: key.as_str().into(), effect: serde_json::from_value(effect_of(key).into()).unwrap() },
        timeout: None,
        cordoned: *is_cordoned,
        never_open: *is_never_open,
        has_met: *has_met,
        remove_only: key == VENDOR_KEY && rule != FORGER,
        since: Some(moment(*since)),
        began: match began.as_str() {
            "joining" => Began::Joining,
            "in-service" => Began::InService,
            _ => Began::Adopted,
        },
    };
    let dated = |type_, is_good, heartbeat, transition| product::Condition {
        heartbeat,
        transition,
        ..fixtures::condition(type_, is_good)
    };
    let conditions = [
        product::Condition {
            status: Some(if node.is_dead { ConditionStatus::Unknown } else { ConditionStatus::True }),
            ..dated("Ready", true, date(node.ready_date), date(node.ready_date))
        },
        dated("Up", node.condition.is_good, date(node.heartbeat_date), date(node.transition_date)),
    ];
    let (noise, labelled) = (node.noise.to_string(), if node.is_labelled { "true" } else { "false" });
    let labels = [("labelled", labelled), ("noise", &noise), ("pool", node.pool)].into_iter();
    let labels = labels
        .chain(node.has_timeout_label.then_some((TIMED_OUT, "true")))
        .chain((!node.kind.is_empty()).then_some(("node.kubernetes.io/instance-type", node.kind)))
        .chain(zone_of(node.name).map(|zone| ("zone", zone)));
    let markers = [
        (MarkerKind::Completed, &node.markers),
        (MarkerKind::Passed, &node.passes),
        (MarkerKind::Served, &node.served),
    ];
    let mut made = product::Node {
        name: node.name.into(),
        uid: node.uid.as_str().into(),
        version: node.version,
        created: moment(node.created),
        labels: labels.collect(),
        resources: Arc::new(product::Resources {
            allocatable: [(DEVICE.into(), if node.has_device { "2" } else { "1" }.into())].into(),
            unequal_capacity: (!node.has_device).then(|| (DEVICE.into(), "2".into())).into_iter().collect(),
        }),
        taints: node.taints.iter().map(|key| fixtures::taint(key, effect_of(key))).collect(),
        conditions: conditions
            .into_iter()
            .chain(node.has_timeout_condition.then(|| fixtures::condition("ReadinessTimedOut", true)))
            .collect(),
        is_cordoned: node.is_cordoned,
        machine: Some(Digest::of(&node.machine.to_string())),
        disposal: match (node.is_karpenters, node.is_protected) {
            (false, _) => Disposal::Unmanaged,
            (true, false) => Disposal::Terminates,
            (true, true) => Disposal::Protected,
        },
        records: node.records.iter().map(|(uid, stored)| (uid.as_str().into(), Some(record(stored)))).collect(),
        markers: markers
            .into_iter()
            .flat_map(|(kind, uids)| uids.iter().map(move |uid| kind.of(&uid.as_str().into())))
            .collect(),
        exempt_from: node.is_exempt.then(|| "*".into()),
        boot_id: Id::parse(&node.boot.to_string()),
        ..product::Node::from_annotations(
            &node.checked.iter().map(|(key, value)| (key.clone(), value.to_string())).collect(),
        )
    };
    node.boots.iter().for_each(|(uid, stored)| made.boots.insert(uid.as_str().into(), Boot::parse(&stored.annotation)));
    made.date_settling();
    made
}

/// The node with a merge patch applied, or `None` if the patch names another version.
pub fn patched(node: &Node, patch: &Value) -> Option<Node> {
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    if patch["metadata"]["resourceVersion"].as_str().is_some_and(|version| version != node.version.to_string()) {
        return None;
    }
    let mut node = node.clone();
    if let Some(condition) = patch["status"]["conditions"].get(0) {
        assert!(!(node.has_timeout_condition && condition["status"] == "True"), "the condition's time has moved");
        return Some(Node { has_timeout_condition: condition["status"] == "True", ..node });
    }
    if let Some(taints) = patch["spec"]["taints"].as_array() {
        node.taints = taints.iter().map(|taint| text(&taint["key"])).collect();
    }
    if let Some(label) = patch["metadata"]["labels"].get(TIMED_OUT) {
        node.has_timeout_label = label == "true";
    }
    for (key, value) in patch["metadata"]["annotations"].as_object().unwrap() {
        if let Some(uid) = key.strip_prefix(BOOT) {
            node.boots.remove(uid);
            node.boots.extend(value.as_str().map(|annotation| {
                let stored: Value = serde_json::from_str(annotation).unwrap();
                let (boot, seen) = (text(&stored["id"]).parse().unwrap(), time(&stored["seen"]));
                (
                    uid.to_owned(),
                    StoredBoot { boot, seen, is_settling: stored["settling"] == true, annotation: annotation.into() },
                )
            }));
            if let Some(reboot) = &mut node.last_reboot {
                reboot.known_to.retain(|uid| node.boots.contains_key(uid));
            }
            continue;
        }
        if key.starts_with(RESULT) || key.starts_with(RECHECK) {
            node.checked.remove(key);
            node.checked.extend(value.as_str().map(|annotation| (key.clone(), annotation.into())));
            continue;
        }
        let lists = [(MARKER, &mut node.markers), (PASSED, &mut node.passes), (SERVED, &mut node.served)];
        if let Some((uid, list)) = lists.into_iter().find_map(|(prefix, list)| Some((key.strip_prefix(prefix)?, list)))
        {
            list.retain(|marker| marker != uid);
            list.extend(value.as_str().map(|_| uid.to_owned()));
            continue;
        }
        let uid = key.strip_prefix(RECORD).expect("only boots, results, markers and records are written");
        node.records.remove(uid);
        node.records.extend(value.as_str().map(|record| {
            let record: Value = serde_json::from_str(record).unwrap();
            let since = time(&record["since"]);
            let [rule, key, began] = ["rule", "key", "began"].map(|field| text(&record[field]));
            assert!((record["removeOnly"] == true) == (key == VENDOR_KEY) || rule == FORGER, "{record}");
            let [is_cordoned, is_never_open, has_met] =
                ["cordoned", "neverOpen", "hasMet"].map(|flag| record[flag] == true);
            (uid.to_owned(), Record { rule, key, since, began, is_cordoned, is_never_open, has_met })
        }));
    }
    Some(node)
}

fn requirement(need: Need) -> Value {
    match need {
        Need::Condition => json!({"conditions": [{"type": "Up", "requiredStatus": "True"}]}),
        Need::Device => json!({"resources": [{"name": DEVICE, "atLeast": 2}]}),
        Need::HealthyDevice => json!({"resources": [{"name": DEVICE, "allHealthy": true}]}),
        Need::DraDevice => json!({"devices": [{"driver": "gpu", "atLeast": 2}]}),
        Need::PodInAnyNamespace => json!({"daemonSetSelectors": [{"name": "agents"}]}),
        Need::PodOfAnyOwner => {
            json!({"pods": [{"name": "agent", "namespace": "default", "selector": {"matchLabels": {"app": "agent"}}}]})
        }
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
    }
}

pub fn rule(rule: &Rule) -> policy::rule::Rule {
    let duration = |time: Time| format!("{}s", time / SECOND);
    let mut spec = json!({});
    rule.needs.iter().for_each(|need| json_patch::merge(&mut spec, &requirement(*need)));
    let fields = json!({
        "enforcementMode": if rule.is_bootstrap_only { "bootstrap-only" } else { "continuous" },
        "taint": {"key": rule.key, "effect": effect_of(rule.key)},
        "nodeSelector": {"matchLabels": {"pool": rule.pool}},
        "conditionPolicy": rule.is_any_of.then_some("anyOf"),
        "removeOnly": rule.is_remove_only(),
        "dryRun": rule.is_dry_run,
        "suspend": rule.is_suspended,
        "joinWindow": duration(rule.join_window),
        "bypassUntil": rule.bypass_until.map(moment),
        "holdAfter": rule.hold_after.map(duration),
        "releaseAfter": duration(rule.release_after),
        "maxConditionAge": rule.max_age.map(duration),
        "disruptionBudget": rule.budget.map(|budget| match budget {
            Budget::Count(count) => json!(count),
            Budget::Percent(percent) => json!(format!("{percent}%")),
        }),
        "holdTimeout": rule.hold_timeout.map(duration),
        "timeoutAction": rule.releases_on_timeout.then_some("Release").or(rule.labels_on_timeout.then_some("Label")).or(rule.action),
        "checks": rule.has_check.then(|| json!([{"name": "burn-in", "namespace": "checks", "podTemplate": "t", "parallelism": 2, "timeout": "15s"}])),
        "disruptionBudgetPer": rule.has_budget_per_zone.then_some("zone"),
        "rejoinOn": rule.rejoins.then_some(["Reboot"]),
        "fromNewerCrd": rule.has_unknown_field.then_some(true),
    });
    // Merging leaves out the fields that are null.
    json_patch::merge(&mut spec, &fields);
    let metadata = json!({
        "name": rule.name,
        "uid": rule.uid,
        "resourceVersion": rule.generation.to_string(),
        "generation": rule.generation,
        "creationTimestamp": moment(rule.created).api_time(),
        "deletionTimestamp": rule.is_being_deleted.then_some("2027-01-01T00:00:00Z"),
    });
    let stored: StoredRule = serde_json::from_str(&json!({"metadata": metadata, "spec": spec}).to_string()).unwrap();
    let compiled = stored.compile();
    assert!(compiled.spec.is_ok(), "{compiled:?}");
    compiled
}

/// What the product makes of an answer with this code. `retry_after` is in seconds, and 0 stands for none.
pub fn refusal(code: u16, message: &str, retry_after: u32) -> Refusal {
    let status = json!({"code": code, "message": message, "details": {"retryAfterSeconds": retry_after}});
    Refusal::from(&kube::Error::Api(serde_json::from_value::<Status>(status).unwrap().boxed()))
}

pub fn no_answer() -> Refusal {
    Refusal::from(&kube::Error::Service("no answer".into()))
}
