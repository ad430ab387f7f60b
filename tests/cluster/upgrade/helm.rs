//! `helm upgrade` from a release's chart, in each way that carries its values over.

use super::build::{Build, CONTROLLER};
use crate::{
    install::{accept_foreign_kinds, everything, run_as_deployed, run_program_as_deployed},
    support::*,
};

const DEPLOYMENT: &str = "gate-node-readiness-controller-manager";

/// For each Deployment, its number of replicas and whether they tolerate every taint.
fn placement(cluster: &Cluster) -> Vec<(u64, bool)> {
    let describe = |deployment: &Value| {
        let tolerations = deployment["spec"]["template"]["spec"]["tolerations"].each("key");
        (deployment["spec"]["replicas"].as_u64().unwrap(), tolerations.contains(&String::new()))
    };
    cluster.api.list("/apis/apps/v1/namespaces/gates/deployments").iter().map(describe).collect()
}

pub fn there_and_back(release: &Build) {
    let cluster = Cluster::bare();
    accept_foreign_kinds(&cluster);
    let item = rule("r", json!({"holdAfter": "1m"}))["spec"].clone().with(json!({"name": "r"}));
    // No Service works here, so the API server could not reach the webhook.
    let values = format!(
        "{} --set=validatingWebhook.enabled=false,replicaCount=3 --set-json=nodeReadinessRules=[{item}]",
        everything()
    );
    cluster.helm(&format!("install gate {}/config/chart -n gates --create-namespace {values}", release.source)).ok();
    let (installed, uid) = (placement(&cluster), cluster.rule("r").uid().to_owned());
    let run_release = || run_program_as_deployed(&cluster, release.program(CONTROLLER), "gates", DEPLOYMENT);
    let mut controller = run_release();
    cluster.add_node(node("n", "False"));
    let held = wait_for("the hold", || Some(cluster.node("n")).filter(|node| node.record(&uid).is_some()));
    controller.terminate();
    let leaves_all_as_it_was = |mut controller: Controller| {
        controller.send_sentinel();
        assert_eq!((&cluster.node("n"), cluster.rule("r").uid()), (&held, &*uid));
        controller.terminate();
    };

    for carry_values in ["--reuse-values", "--reset-then-reuse-values", &format!("--reset-values {values}")] {
        cluster.helm(&format!("upgrade gate config/chart -n gates {carry_values}")).ok();
        assert_eq!(placement(&cluster), [(1, true), (2, false)], "{carry_values}");
        leaves_all_as_it_was(run_as_deployed(&cluster, "gates", &format!("{DEPLOYMENT}-strict")));
        cluster.helm("rollback gate 1 -n gates").ok();
        wait_eq(|| placement(&cluster), installed.clone());
        leaves_all_as_it_was(run_release());
    }
}
