//! What GitOps tools make of a rule. Their health checks run in a real Lua and in the API server's CEL.

use super::*;

fn as_lua(value: &Value) -> String {
    match value {
        Value::Object(fields) => {
            format!(
                "{{{}}}",
                String::from_iter(fields.iter().map(|(key, field)| format!("[{key:?}]={},", as_lua(field))))
            )
        }
        Value::Array(items) => format!("{{{}}}", String::from_iter(items.iter().map(|item| as_lua(item) + ","))),
        Value::Null => "nil".to_owned(),
        scalar => scalar.to_string(),
    }
}

fn argo_cd_health(rule: &Value) -> String {
    let patch = objects_in("config/gitops/argocd-cm.yaml").remove(0);
    let check = patch["data"]["resource.customizations.health.readiness.node.x-k8s.io_NodeReadinessRule"].text();
    let script = format!("obj = {}\nlocal function check()\n{check}\nend\nio.write(check().status)", as_lua(rule));
    run(tool("lua").arg("-"), script.as_bytes()).ok()
}

/// Makes the API server answer each dry run of an update with a refusal that names the first of Flux's checks to hold.
fn tell_flux_health(cluster: &Cluster) {
    let checks = objects_in("config/gitops/flux-kustomization.yaml")[0]["spec"]["healthCheckExprs"][0].clone();
    let choices =
        ["inProgress", "failed", "current"].map(|state| format!("({}) ? 'flux {state}' : ", checks[state].text()));
    let health = format!(
        "[dyn(oldObject.status)].map(status, [dyn(oldObject.metadata)].map(metadata, {}'flux none')[0])[0]",
        choices.concat()
    );
    let rules = json!({"apiGroups": ["*"], "apiVersions": ["*"], "resources": ["nodereadinessrules"], "operations": ["UPDATE"]});
    let policy = json!({
        "matchConstraints": {"resourceRules": [rules]},
        "validations": [{"expression": "!request.dryRun", "messageExpression": health}],
    });
    let binding = json!({"policyName": "flux", "validationActions": ["Deny"]});
    for (plural, spec) in [("policies", policy), ("policybindings", binding)] {
        let path = format!("/apis/admissionregistration.k8s.io/v1/validatingadmission{plural}");
        cluster.api.create(&path, &json!({"metadata": {"name": "flux"}, "spec": spec}));
    }
}

#[test]
fn a_rule_is_healthy_only_once_a_controller_has_found_its_latest_spec_ready() {
    let cluster = Cluster::bare();
    cluster.kubectl("apply -k crds").ok();
    cluster.install_crd("crds");
    cluster.kubectl("apply -k config/default").ok();
    tell_flux_health(&cluster);
    let wait_health = |argo_cd: &str, flux: &str| {
        wait_eq(|| argo_cd_health(&cluster.rule("r")), argo_cd);
        let ask = || cluster.api.send("PATCH", &format!("{}?dryRun=All", rule_path("r")), MERGE, &json!({})).text;
        wait_eq(
            || ask().split_once("request: flux ").and_then(|(_, rest)| rest.split('"').next()).map(str::to_owned),
            Some(flux.to_owned()),
        );
    };
    cluster.add_rule("r", json!({}));
    assert_eq!(cluster.status("r"), json!({"observedGeneration": 0}));
    wait_health("Progressing", "inProgress");

    // Helm's --wait asks kstatus, as Flux does without a check of its own.
    let chart = cluster.scratch.write("chart/Chart.yaml", "{apiVersion: v2, name: rules, version: 1.0.0}");
    cluster.scratch.write("chart/templates/rule.yaml", rule("h", json!({})).to_string());
    let install = |timeout| {
        cluster.helm(&format!(
            "upgrade --install rules {} --wait --timeout={timeout}",
            chart.trim_end_matches("Chart.yaml")
        ))
    };
    assert_has(&install("2s").failure(), &["InProgress"]);

    let mut controller = cluster.controller();
    wait_health("Healthy", "current");
    install("90s").ok();
    controller.terminate();
    cluster.edit_rule("r", json!({"daemonSets": [{"namespace": "default", "name": "absent"}]}));
    wait_health("Progressing", "inProgress");
    let _controller = cluster.controller();
    wait_health("Degraded", "failed");
}
