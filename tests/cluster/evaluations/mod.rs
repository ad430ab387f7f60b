//! The NodeReadinessEvaluation of each node.

use crate::support::*;

/// Makes two tests of each function: one under our roles, and one under a stand-in for upstream's.
macro_rules! under_both_roles {
    ($($name:ident),* $(,)?) => {
        mod under_our_roles {
            $(#[test]
            fn $name() {
                super::$name(&super::Cluster::new(), super::Roles::Ours);
            })*
        }

        mod under_upstreams_roles {
            $(#[test]
            fn $name() {
                let cluster = super::Cluster::new();
                cluster.use_upstreams_roles();
                super::$name(&cluster, super::Roles::Upstreams);
            })*
        }
    };
}

mod access;
mod contents;
mod takeover;
mod writes;

const FLAG: &str = "--enable-node-readiness-evaluation";

#[derive(Clone, Copy, PartialEq)]
enum Roles {
    Ours,
    Upstreams,
}

fn path(node: &str) -> String {
    format!("{EVALUATIONS}/{node}")
}

fn start(cluster: &Cluster) -> Controller {
    cluster.controller_at(&cluster.api.url, &[FLAG])
}

/// The node's object, or null.
fn object(cluster: &Cluster, node: &str) -> Value {
    Some(cluster.api.fetch(&path(node))).filter(Reply::is_ok).map(Reply::ok).unwrap_or_default()
}

/// Waits until the object sums the node up in these words, and returns it.
#[track_caller]
fn wait_summary(cluster: &Cluster, node: &str, words: &str) -> Value {
    let mut found = Value::Null;
    let read = || {
        found = object(cluster, node);
        found.condition("Available")["message"].clone()
    };
    wait_eq(read, words);
    found
}

fn entry<'a>(object: &'a Value, rule: &str) -> &'a Value {
    object["status"]["rules"].items().iter().find(|entry| entry["ruleName"] == rule).unwrap_or(&Value::Null)
}

/// Makes the CRD of the objects the one that goes with the roles. A control plane is not used again after that.
fn install_crd_of(cluster: &Cluster, roles: Roles) {
    let file = match roles {
        Roles::Ours => "crds/nodereadinessevaluations.yaml",
        Roles::Upstreams => "tests/fixtures/upstream-evaluation-crd.yaml",
    };
    cluster.kubectl(&format!("apply -f {file}")).ok();
    let trial = json!({"apiVersion": "readiness.node.x-k8s.io/v1alpha1", "kind": "NodeReadinessEvaluation", "metadata": {"name": "trial"}});
    // Only our CRD refuses an empty name, which shows which of the two the API server has loaded.
    let answer = || {
        cluster
            .api
            .send(
                "POST",
                &format!("{EVALUATIONS}?dryRun=All"),
                JSON,
                &trial.clone().with(json!({"spec": {"nodeName": ""}})),
            )
            .code
    };
    wait_eq(answer, if roles == Roles::Ours { 422 } else { 201 });
}

const HELD: &str = "Held by r for Up (False).";
const FREE: &str = "No rule holds the node.";
