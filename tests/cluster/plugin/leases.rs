//! What the plugin says of the controller.

use super::{parsed, viewer};
use crate::support::*;

#[test]
fn the_lease_takes_the_place_of_a_guess_for_whoever_may_read_it() {
    let cluster = Cluster::new();
    let readiness = viewer(&cluster);
    cluster.add_rule("r", json!({}));
    cluster.add_node(node("n", "False"));
    assert_has(&readiness("status").ok(), &["the controller is down or its writes fail", "There is no Lease"]);

    let mut controller =
        cluster.controller_at(&cluster.api.url, &["--leader-elect", "--leader-election-namespace=nrr-system"]);
    cluster.wait_tainted(&["n"]);
    let holder = cluster.api.get(LEASE)["spec"]["holderIdentity"].text().to_owned();
    assert_has(&readiness("explain n").ok(), &[&format!("Lease in nrr-system is held by {holder}, and was renewed")]);
    assert!(!readiness("explain n").ok().contains("cleanup"));
    controller.kill();
    cluster.api.patch(LEASE, &json!({"spec": {"renewTime": "2020-01-01T00:00:00.000000Z"}}));
    let without_controller = readiness("explain n").ok();
    assert_has(&without_controller, &["Only a running controller releases a node", "kubectl readiness cleanup"]);
    assert!(!without_controller.contains(EXEMPT), "{without_controller}");
    cluster.set("n", "Up", "True");
    for command in ["status", "explain n"] {
        let text = readiness(command).ok();
        assert_has(
            &text,
            &["The controller is down: its Lease in nrr-system was last renewed", &format!("ago, by {holder}.")],
        );
        assert!(!text.contains("is down or its"), "{text}");
        let lease = &parsed(readiness(&format!("{command} -o json")))["lease"];
        assert_eq!((lease["holder"].text(), &lease["expired"]), (&*holder, &json!(true)));
        assert!(lease["ageSeconds"].as_u64() > Some(365 * 24 * 3600));
    }

    cluster.kubectl("create clusterrole reader --verb=get,list --resource=nodes,nodereadinessrules").ok();
    cluster.kubectl("create clusterrolebinding reader --clusterrole=reader --user=ann").ok();
    let as_ann = || Some(cluster.kubectl("readiness status --as ann").stdout).filter(|text| !text.is_empty());
    assert_has(&wait_for("the binding", as_ann), &["is down or its writes fail", "you cannot read it"]);
    cluster.kubectl("-n nrr-system create role lease --verb=get --resource=leases").ok();
    cluster.kubectl("-n nrr-system create rolebinding lease --role=lease --user=ann").ok();
    wait_until("the Lease to be shown", || as_ann().is_some_and(|text| text.contains(&holder)));
}
