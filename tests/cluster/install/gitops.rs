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

/// The test plays Flux, which applies a Kustomization once those that it depends on are healthy, and the kubelet.
#[test]
fn a_first_sync_ends_where_every_node_registers_with_the_taint() {
    let cluster = Cluster::bare();
    let _components = (cluster.scheduler(), cluster.controller_manager("deployment,replicaset"));
    ["a", "b"].iter().for_each(|name| drop(cluster.add_node(node(name, "True").tainted(&[KEY]))));
    let kustomizations = objects_in("config/gitops/flux-kustomization.yaml");
    let depends_on = |path: &str| {
        let own = kustomizations.iter().find(|one| one["spec"]["path"] == path).unwrap();
        let needed =
            kustomizations.iter().filter(|one| own["spec"]["dependsOn"].each("name").contains(&one.name().to_owned()));
        Vec::from_iter(needed.map(|one| one["spec"]["path"].text()))
    };
    let paths = ["./crds", "./config/default", "./node-readiness-rules"];
    assert_eq!(paths.map(depends_on), [vec![], vec!["./crds"], vec!["./crds"]]);

    cluster.kubectl("apply -k ./crds").ok();
    cluster.kubectl("wait --for=condition=Established crd --all").ok();
    cluster.kubectl("apply -k ./config/default").ok();
    let is_placed = || {
        Vec::from_iter(cluster.replicas(NAMESPACE).iter().map(|pod| pod.condition("PodScheduled")["status"].clone()))
    };
    wait_eq(is_placed, ["True", "False"]);
    let controller = run_as_deployed(&cluster, NAMESPACE, ACCOUNT);
    controller.wait_until_done();
    // The controller cannot become healthy by itself, so rules that waited for that would never be applied.
    assert_eq!((cluster.tainted().len(), is_placed()), (2, vec![json!("True"), json!("False")]));

    cluster.add_rule("r", json!({}));
    wait_eq(is_placed, ["True"; 2]);
    wait_eq(|| argo_cd_health(&cluster.rule("r")), "Healthy");
}
