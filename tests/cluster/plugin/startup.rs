//! `startup`, on nodes whose conditions are dated as if they had taken minutes.

use k8s_openapi::jiff::{SignedDuration, Timestamp};

use super::{assert_tidy, parsed, viewer};
use crate::support::*;

/// Adds a node whose conditions turned `True` so many seconds after its creation.
fn join(cluster: &Cluster, name: &str, waits: &[(&str, i64)]) -> Timestamp {
    let created: Timestamp = cluster.add_node(node(name, ""))["metadata"]["creationTimestamp"].text().parse().unwrap();
    for (type_, seconds) in waits {
        let date = created + SignedDuration::from_secs(*seconds);
        cluster.report(name, condition(type_, "True").with(json!({"lastTransitionTime": date})));
    }
    created
}

#[test]
fn waits_are_spread_by_requirement_and_nodes_that_cannot_be_timed_are_named() {
    let cluster = Cluster::new();
    let readiness = viewer(&cluster);
    let created = join(&cluster, "older", &[("Cni", 1), ("Gpu", 1)]);
    wait_until("the next second", || Timestamp::now().as_second() > created.as_second());
    let both = in_service(json!({"conditions": wanting(&["Cni", "Gpu"]), "resources": [{"name": "cpu"}]}));
    cluster.add_rule("both", both);
    cluster.add_rule("either", in_service(json!({"conditions": wanting(&["Cni", "Gpu"]), "conditionPolicy": "anyOf"})));
    for n in 1..=10 {
        join(&cluster, &format!("n{n}"), &[("Cni", 50), ("Gpu", n * 24)]);
    }
    join(&cluster, "waiting", &[("Cni", 50)]);
    join(&cluster, "flapped", &[("Cni", 50), ("Gpu", 7200)]);
    join(&cluster, "skewed", &[("Cni", -600), ("Gpu", 5)]);
    join(&cluster, "undated", &[("Cni", 50)]);
    cluster.report("undated", json!({"type": "Gpu", "status": "True"}));

    let text = readiness("startup both").ok();
    assert_tidy(&text);
    let expected = [
        "Rule both: timed 10 of 15 nodes",
        "Cni 50s 50s 50s 2 ███████ Gpu 2m 3m36s 4m 8 ███████████████▒▒▒▒▒▒▒▒▒▒▒▒░░░ (the rule) 2m 3m36s 4m",
        "No date: resource/cpu",
        "1 node in service before the rule was made: older",
        "1 node still waiting, or failing again: waiting",
        "1 node with no date to go by: undated",
        "as by a wrong clock: skewed",
        "over 1h after joining: flapped",
        "creationTimestamp",
        "lastTransitionTime",
    ];
    assert_has(&text, &expected);
    let answer = parsed(readiness("startup --within 3h -o json"));
    let (both, either) = (&answer["rules"][0], &answer["rules"][1]);
    let gpu = json!({"name": "Gpu", "wait": {"medianSeconds": 144, "p90Seconds": 240, "slowestSeconds": 7200}, "cameLast": 9});
    assert_eq!((&both["timed"], &both["requirements"][1]), (&json!(11), &gpu));
    assert_eq!((&either["timed"], &either["total"]["slowestSeconds"]), (&json!(12), &json!(50)));
    assert_eq!(either["requirements"][0]["cameLast"], 10);
}
