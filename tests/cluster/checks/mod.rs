//! Checks, beside the real scheduler.

mod could_not_run;
mod debts;
mod exactly_once;
mod failing;
mod passing;
mod rechecks;
mod verdicts;

use std::ops::Deref;

use crate::{kinds::explain, support::*};

/// A cluster in which checks can run.
pub struct Lab {
    _scheduler: Daemon,
    cluster: Cluster,
}

impl Deref for Lab {
    type Target = Cluster;

    fn deref(&self) -> &Cluster {
        &self.cluster
    }
}

impl Lab {
    pub fn new() -> Self {
        let cluster = Cluster::new();
        cluster.allow_checks();
        Self { _scheduler: cluster.scheduler(), cluster }
    }

    /// Returns once the checks of the rule `r` have been looked at after every change so far.
    #[track_caller]
    fn wait_for_a_look(&self) {
        self.add_node(node("probe", "True"));
        let pod = self.next_check_pod("probe");
        self.api.delete(&node_path("probe")).ok();
        self.wait_until_deleted(&pod);
    }

    fn wait_blocked(&self, expected: &str) {
        wait_eq(|| self.rule("r").condition("NodesReleased")["message"].clone(), expected);
    }
}

/// The changes that give a rule the one check `burn-in`.
pub fn checking(changes: Value) -> Value {
    json!({"checks": [check("burn-in").with(changes)]})
}

/// With one attempt, a node that loses it has failed.
pub fn one_attempt() -> Value {
    checking(json!({"attempts": 1}))
}

/// The same changes, and no condition.
pub fn without_conditions(mut changes: Value) -> Value {
    changes["conditions"] = Value::Null;
    changes
}

fn makes_pod(call: &Call) -> bool {
    call.method == "POST" && call.path == CHECK_PODS
}

pub fn seconds(time: &Value) -> i64 {
    time.text().parse::<k8s_openapi::jiff::Timestamp>().unwrap().as_second()
}
