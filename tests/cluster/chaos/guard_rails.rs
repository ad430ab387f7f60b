//! The part of the oracle that reads clocks.
//!
//! A wait is measured from a time that is stored to when the test saw the write. Both errors make it look longer, so a
//! slow machine fails no seed.

use k8s_openapi::jiff::{SignedDuration, Timestamp};

use crate::support::*;

/// This node's reporter beats throughout. The other one in its pool has stopped.
pub const LIVE_REPORTER: &str = "live-reporter";
/// The field in which the test notes when it saw a state of a node.
const SEEN_AT: &str = "seenAt";

pub fn stamped(node: Value) -> Value {
    node.with(json!({SEEN_AT: Timestamp::now().to_string()}))
}

/// Whether `period` had passed since `since` when this state of the node was seen. A missing period is none at all.
fn has_passed(period: &Value, since: &Value, node: &Value) -> bool {
    let time = |value: &Value| value.text().parse::<Timestamp>().unwrap_or_default();
    time(&node[SEEN_AT]).duration_since(time(since)) >= period.text().parse().unwrap_or(SignedDuration::ZERO)
}

pub fn is_fresh(spec: &Value, node: &Value) -> bool {
    spec["maxConditionAge"].is_null() || node.name() == LIVE_REPORTER
}

pub fn has_timed_out(spec: &Value, record: &Value, node: &Value) -> bool {
    spec["timeoutAction"] == "Release" && has_passed(&spec["holdTimeout"], &record["since"], node)
}

/// `turned` is when the condition `Up` last became true, or stopped being so.
pub fn may_hold(spec: &Value, turned: &Value, node: &Value) -> bool {
    let is_stale = || {
        !is_fresh(spec, node)
            && has_passed(&spec["maxConditionAge"], &node.condition("Beat")["lastHeartbeatTime"], node)
    };
    has_passed(&spec["holdAfter"], turned, node) && (spec["maxConditionAge"].is_null() || is_stale())
}

pub fn may_release(spec: &Value, turned: &Value, node: &Value) -> bool {
    has_passed(&spec["releaseAfter"], turned, node)
}
