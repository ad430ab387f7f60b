//! Deciding what to write. The Node stays plain JSON, so that fields which this version does not know survive.

use std::time::Duration;

use serde::Deserialize;
use serde_json::{Value, json};

use super::check::Observation;
use crate::policy::{node::boot::NamedBoot, time::Moment};

/// Brings the condition up to date in `node`. Returns whether that needs a write.
pub fn update(node: &mut Value, type_: &str, seen: &Observation, heartbeat_period: Duration, now: Moment) -> bool {
    // Naming the boot lets the controller tell this report from one that came before a reboot, whatever its date.
    let boot_id = node.pointer("/status/nodeInfo/bootID").and_then(Value::as_str).filter(|id| !id.is_empty());
    let message = seen.message.clone() + &boot_id.map(NamedBoot::suffix).unwrap_or_default();
    let Some(conditions) = conditions_of(node) else { return false };
    if !conditions.iter().any(|condition| condition["type"] == type_) {
        conditions.push(json!({"type": type_}));
    }
    let condition = conditions.iter_mut().find(|condition| condition["type"] == type_).and_then(Value::as_object_mut);
    let Some(condition) = condition else { return false };

    let status = if seen.is_healthy { "True" } else { "False" };
    let has = |field: &str, value: &str| condition.get(field).is_some_and(|found| found == value);
    let heartbeat = condition.get("lastHeartbeatTime").and_then(|time| Moment::deserialize(time).ok());
    // A heartbeat from the future was written by a wrong clock, and must not put off the next one.
    let is_fresh = heartbeat.is_some_and(|last| last <= now && now.since(last) < heartbeat_period);
    let is_transition = !has("status", status);
    if is_fresh && !is_transition && has("reason", seen.reason) && has("message", &message) {
        return false;
    }
    let time = json!(now.api_time());
    if is_transition || condition.get("lastTransitionTime").is_none_or(Value::is_null) {
        condition.insert("lastTransitionTime".to_owned(), time.clone());
    }
    let fields = [("status", json!(status)), ("reason", json!(seen.reason)), ("message", json!(message))];
    condition
        .extend(fields.into_iter().chain([("lastHeartbeatTime", time)]).map(|(key, value)| (key.to_owned(), value)));
    true
}

fn conditions_of(node: &mut Value) -> Option<&mut Vec<Value>> {
    let status = node.as_object_mut()?.entry("status").or_insert_with(|| json!({}));
    status.as_object_mut()?.entry("conditions").or_insert_with(|| json!([])).as_array_mut()
}

#[cfg(test)]
mod tests {
    use super::*;

    const PERIOD: Duration = Duration::from_secs(300);

    fn report(node: &mut Value, is_healthy: bool, message: &str, second: i64) -> bool {
        let seen = Observation { is_healthy, reason: "Reason", message: message.to_owned(), result: "" };
        update(node, "a/B", &seen, PERIOD, Moment(second * 1000))
    }

    #[test]
    fn writes_on_a_change_or_a_due_heartbeat_and_moves_the_transition_only_with_the_status() {
        let mut node = json!({});
        let transition = |node: &Value| node["status"]["conditions"][0]["lastTransitionTime"].clone();
        assert!(report(&mut node, true, "up", 1));
        assert!(!report(&mut node, true, "up", 300));
        assert!(report(&mut node, true, "up", 301));
        assert!(report(&mut node, true, "still up", 302));
        assert_eq!(transition(&node), "1970-01-01T00:00:01Z");
        assert!(report(&mut node, false, "still up", 303));
        assert_eq!(transition(&node), "1970-01-01T00:05:03Z");
        assert!(report(&mut node, false, "still up", 2), "a heartbeat from the future is replaced");
    }

    #[test]
    fn unknown_fields_survive() {
        let mut node =
            json!({"status": {"future": 1, "conditions": [{"type": "Ready"}, {"type": "a/B", "future": 2}]}});
        report(&mut node, true, "up", 1);
        let status = &node["status"];
        assert_eq!((&status["future"], &status["conditions"][1]["future"]), (&json!(1), &json!(2)));
        assert_eq!(status["conditions"][0], json!({"type": "Ready"}));
    }
}
