//! Running without the CRD or a permission.

use super::*;

under_both_roles!(a_missing_crd_or_permission_is_said_once_and_stops_nothing_else);

const NOT_KEPT: &str = "NodeReadinessEvaluations are not kept, because ";

fn a_missing_crd_or_permission_is_said_once_and_stops_nothing_else(cluster: &Cluster, roles: Roles) {
    cluster.kubectl("delete -f crds/nodereadinessevaluations.yaml").ok();
    wait_eq(|| cluster.api.fetch(EVALUATIONS).code, 404);
    let proxy = Proxy::to(cluster);
    let controller = cluster.controller_at(&proxy.url, &[FLAG]);
    let tries_again = || {
        let probes = || {
            proxy.calls(|call| call.path == EVALUATIONS && call.parameter("fieldSelector") == "metadata.name=_").len()
        };
        let before = probes();
        wait_until("another try", || probes() > before);
    };
    cluster.add_rule("r", json!({}));
    cluster.add_node(node("n", "False"));
    cluster.wait_ready("r", "True", "Enforcing");
    cluster.wait_tainted(&["n"]);
    assert_has(&controller.wait_for_log(NOT_KEPT), &["their CRD is not installed. Run `kubectl apply -f crds`"]);
    tries_again();
    install_crd_of(cluster, roles);
    wait_summary(cluster, "n", HELD);

    match roles {
        Roles::Ours => cluster.revoke("patch", "nodereadinessevaluations/status"),
        Roles::Upstreams => drop(cluster.kubectl("delete clusterrolebinding nrr-evaluations-rolebinding").ok()),
    }
    cluster.wait_for_authorizer();
    cluster.set("n", "Up", "True");
    cluster.wait_tainted(&[]);
    assert_has(&controller.wait_for_log(&format!("{NOT_KEPT}the controller may not ")), &["nodereadinessevaluations"]);
    tries_again();
    match roles {
        Roles::Ours => cluster.restore_permissions(),
        Roles::Upstreams => cluster.use_upstreams_roles(),
    }
    wait_summary(cluster, "n", FREE);
    let log = controller.log();
    let complaints = Vec::from_iter(log.lines().filter(|line| line.contains(" WARN ") || line.contains(" ERROR ")));
    assert!(complaints.len() == 2 && complaints.iter().all(|line| line.contains(NOT_KEPT)), "{log}");
}
