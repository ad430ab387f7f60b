//! The manifests and the chart.

mod chart;
mod chart_values;
mod gitops;
mod images;
mod manifests;
mod placement;
mod secure_metrics;
mod uninstall;

use std::path::PathBuf;

use crate::support::*;

/// Turns on every option of the chart. The join gate is left out on a Kubernetes that is too old for it.
pub fn everything() -> String {
    format!(
        "--set=webhook.enabled=true,validatingWebhook.enabled=true,certManager.enabled=true,metrics.secure=true,\
         monitoring.enabled=true,joinGate.enabled={}",
        has_join_gate_api()
    )
}

pub fn rendered(kustomization: &str) -> Vec<Value> {
    objects(&run(tool("kubectl").args(["kustomize", kustomization]), b"").ok())
}

/// Lets the API server store cert-manager's and the Prometheus Operator's kinds, whose own schemas are not at hand.
pub fn accept_foreign_kinds(cluster: &Cluster) {
    let kinds = [
        ("cert-manager.io", "Issuer"),
        ("cert-manager.io", "Certificate"),
        ("monitoring.coreos.com", "ServiceMonitor"),
        ("monitoring.coreos.com", "PrometheusRule"),
    ];
    for (group, kind) in kinds {
        let plural = format!("{}s", kind.to_lowercase());
        let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
        let version = json!({"name": "v1", "served": true, "storage": true, "schema": schema});
        let spec = json!({"group": group, "scope": "Namespaced", "names": {"kind": kind, "plural": plural}, "versions": [version]});
        let crd = json!({"metadata": {"name": format!("{plural}.{group}")}, "spec": spec});
        cluster.api.create("/apis/apiextensions.k8s.io/v1/customresourcedefinitions", &crd);
    }
    wait_until("the kinds", || cluster.kubectl("get issuers,certificates,servicemonitors,prometheusrules").code == 0);
}

/// Runs the binary as the stored Deployment would, with a certificate wherever it mounts one.
pub fn run_as_deployed(cluster: &Cluster, namespace: &str, name: &str) -> Controller {
    run_program_as_deployed(cluster, controller_program(), namespace, name)
}

pub fn run_program_as_deployed(cluster: &Cluster, program: PathBuf, namespace: &str, name: &str) -> Controller {
    let deployment = cluster.api.get(&format!("/apis/apps/v1/namespaces/{namespace}/deployments/{name}"));
    let pod = &deployment["spec"]["template"]["spec"];
    let container = &pod["containers"][0];
    assert_eq!((container["name"].text(), &container["command"]), ("manager", &json!(["/manager"])));
    let root = cluster.scratch.path("root");
    for mount in container["volumeMounts"].each("mountPath") {
        let (certificate, key) = new_certificate();
        cluster.scratch.write(&format!("root{mount}/tls.crt"), certificate);
        cluster.scratch.write(&format!("root{mount}/tls.key"), key);
    }
    let default_directory = "--webhook-cert-dir=/tmp/k8s-webhook-server/serving-certs";
    let arguments = [default_directory].into_iter().chain(container["args"].items().iter().map(Value::text));
    let arguments: Vec<_> = arguments.map(|argument| argument.replace("-dir=/", &format!("-dir={root}/"))).collect();
    let kubeconfig =
        cluster.kubeconfig_for(&cluster.api.url, &cluster.token_of(namespace, pod["serviceAccountName"].text()));
    let mut command = isolated(program);
    let variables = container["env"].items().iter().filter(|variable| variable["value"].is_string());
    command.args(arguments).envs(variables.map(|variable| (variable["name"].text(), variable["value"].text())));
    let controller = cluster.launch_command(command, &kubeconfig).ready();
    for probe in ["livenessProbe", "readinessProbe"] {
        assert_eq!(controller.probe(container[probe]["httpGet"]["path"].text()), 200);
    }
    controller
}
