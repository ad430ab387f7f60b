//! What each value of the chart renders as.

use super::*;

fn template(flags: &[&str], values: Value) -> Output {
    let arguments = ["template", "x", "config/chart", "--set=fullnameOverride=F", "-f", "-"];
    run(tool("helm").args(arguments).args(flags), values.to_string().as_bytes())
}

struct Rendered(Vec<Value>);

impl Rendered {
    fn with_every_option(values: Value) -> Self {
        Self(objects(&template(&[&everything()], values).ok()))
    }

    fn with(values: Value) -> Self {
        Self(objects(&template(&[], values).ok()))
    }

    fn all(&self, kind: &str) -> Vec<&Value> {
        self.0.iter().filter(|object| object["kind"] == kind).collect()
    }

    fn names(&self, kind: &str) -> Vec<&str> {
        self.all(kind).into_iter().map(Value::name).collect()
    }

    fn pod(&self) -> &Value {
        &self.all("Deployment")[0]["spec"]["template"]["spec"]
    }
}

/// Each value of upstream's chart that is text or a number, and what to set it to.
fn marked_values() -> Vec<(&'static str, Value)> {
    let texts = "image.repository image.tag image.pullPolicy imagePullSecrets[0].name nameOverride namespaceOverride \
        commonLabels.a podLabels.b podAnnotations.a priorityClassName nodeSelector.a tolerations[0].key \
        affinity.nodeAffinity.a topologySpreadConstraints[0].topologyKey serviceAccount.name serviceAccount.annotations.a \
        leaderElection.namespace metrics.certDir metrics.certSecretName webhook.certDir webhook.certSecretName \
        validatingWebhook.failurePolicy validatingWebhook.name validatingWebhook.webhookName livenessProbe.path \
        readinessProbe.path certManager.certificateSubject.organizations[0] certManager.issuer.name \
        certManager.metricsCertificate.name certManager.webhookCertificate.name \
        extraArgs[0] extraEnv[0].name extraVolumes[0].name extraVolumeMounts[0].name metrics.serviceMonitor.labels.b";
    let numbers = "resources.limits.cpu podSecurityContext.runAsUser securityContext.runAsUser \
        podDisruptionBudget.minAvailable controller.kubeAPIQPS controller.kubeAPIBurst controller.nodeConcurrentReconciles \
        controller.ruleConcurrentReconciles metrics.service.port metrics.service.targetPort webhook.port \
        webhook.service.port webhook.service.targetPort terminationGracePeriodSeconds livenessProbe.initialDelaySeconds \
        livenessProbe.periodSeconds readinessProbe.initialDelaySeconds readinessProbe.periodSeconds";
    let texts = texts.split(' ').zip(100..).map(|(path, n)| (path, json!(format!("mark{n}"))));
    let numbers = numbers.split(' ').zip(54_300..).map(|(path, n)| (path, json!(n)));
    let addresses = [("healthProbeBindAddress", json!(":54401")), ("metrics.bindAddress", json!(":54402"))];
    texts.chain(numbers).chain(addresses).collect()
}

#[test]
fn no_value_is_ignored() {
    let values = marked_values();
    let flags =
        Vec::from_iter(values.iter().map(|(path, mark)| format!("--set-json={path}={mark}")).chain([everything()]));
    let flags = Vec::from_iter(flags.iter().map(String::as_str));
    let rendered = json!(objects(&template(&flags, json!({})).ok())).to_string();
    let is_ignored = |(_, mark): &&(_, Value)| !rendered.contains(mark.to_string().trim_matches('"'));
    assert_eq!(Vec::from_iter(values.iter().filter(is_ignored).map(|(path, _)| *path)), [""; 0]);
}

#[test]
fn what_is_not_created_is_still_referred_to_by_its_name() {
    let own = |name: &str| json!({"create": false, "name": name});
    let chart = Rendered::with_every_option(json!({
        "certManager": {"issuer": own("i"), "webhookCertificate": own("w")},
        "webhook": {"service": {"port": 444}},
        "rbac": {"create": false},
        "serviceAccount": own("s"),
        "podDisruptionBudget": {"enabled": false},
    }));
    for kind in ["Issuer", "ClusterRole", "ClusterRoleBinding", "PodDisruptionBudget"] {
        assert_eq!(chart.names(kind), [""; 0]);
    }
    assert_eq!((chart.names("Certificate"), chart.pod()["serviceAccountName"].text()), (vec!["F-metrics-certs"], "s"));
    assert_eq!(chart.all("Certificate")[0]["spec"]["issuerRef"]["name"], "F-i");
    let webhook = chart.all("ValidatingWebhookConfiguration")[0];
    assert_eq!(webhook["metadata"]["annotations"]["cert-manager.io/inject-ca-from"], "default/F-w");
    assert_eq!(webhook["webhooks"][0]["clientConfig"]["service"]["port"], 444);
    let chart = Rendered::with_every_option(json!({"certManager": {"metricsCertificate": own("m")}}));
    assert_eq!(chart.names("Certificate"), ["F-serving-cert"]);
}

#[test]
fn the_replicas_add_up_and_a_lone_one_tolerates_everything() {
    let replicas = |values| {
        let chart = Rendered::with(values);
        assert_eq!(chart.pod()["tolerations"].items().last(), Some(&json!({"operator": "Exists"})));
        Vec::from_iter(
            chart.all("Deployment").iter().map(|found| format!("{} {}", found.name(), found["spec"]["replicas"])),
        )
    };
    assert_eq!(replicas(json!({"replicaCount": 0})), ["F-manager 0"]);
    assert_eq!(replicas(json!({"replicaCount": 1, "tolerations": [{"key": "a"}]})), ["F-manager 1"]);
    assert_eq!(replicas(json!({"replicaCount": 4})), ["F-manager 1", "F-manager-strict 3"]);
    assert_eq!(replicas(json!({"replicaCount": 4, "leaderElection": {"enabled": false}})), ["F-manager 1"]);
}

#[test]
fn the_switches_that_users_ask_for_work() {
    let usual = Rendered::with(json!({}));
    let chart = Rendered::with(json!({
        "hostNetwork": true,
        "networkPolicy": {"enabled": true, "metricsFrom": [{"podSelector": {}}]},
        "metrics": {"serviceMonitor": {"enabled": true}},
        "serviceAccount": {"automountServiceAccountToken": false},
    }));
    let counts =
        |chart: &Rendered| ["NetworkPolicy", "ServiceMonitor", "PrometheusRule"].map(|kind| chart.all(kind).len());
    assert_eq!((counts(&usual), counts(&chart)), ([0, 0, 0], [1, 1, 0]));
    let ingress = json!([{"ports": [{"port": 8081}]}, {"ports": [{"port": 8443}], "from": [{"podSelector": {}}]}]);
    assert_eq!(chart.all("NetworkPolicy")[0]["spec"]["ingress"], ingress);
    assert_eq!((usual.pod().get("hostNetwork"), &chart.pod()["hostNetwork"]), (None, &json!(true)));
    assert_eq!(chart.all("Deployment")[0]["spec"]["strategy"]["rollingUpdate"]["maxSurge"], 0);
    assert_eq!(chart.all("ServiceAccount")[0]["automountServiceAccountToken"], false);
    assert_eq!(chart.pod()["volumes"].each("name"), ["api-access"]);
}

#[test]
fn evaluations_are_on_and_the_log_is_json_unless_the_values_say_otherwise() {
    let flags = |chart: &Rendered| chart.pod()["containers"][0]["args"].to_string();
    let usual = Rendered::with(json!({}));
    assert_has(&flags(&usual), &["--enable-node-readiness-evaluation=true", "--zap-devel=false"]);
    assert_eq!(usual.names("Job"), ["F-delete-evaluations", "F-delete-rules"]);
    assert_eq!(usual.all("MutatingAdmissionPolicy").len(), 0);
    let other = Rendered::with(json!({
        "nodeReadinessEvaluation": {"enabled": false},
        "controller": {"logging": {"development": true}},
        "mutatingAdmissionPolicy": {"enabled": true, "configMapName": "own", "reinvocationPolicy": "IfNeeded"},
    }));
    assert_has(&flags(&other), &["--enable-node-readiness-evaluation=false", "--zap-devel=true"]);
    assert_eq!(other.names("Job"), ["F-delete-rules"]);
    assert_eq!(other.all("MutatingAdmissionPolicy")[0]["spec"]["reinvocationPolicy"], "IfNeeded");
    assert_eq!(other.all("MutatingAdmissionPolicyBinding")[0]["spec"]["paramRef"]["name"], "own");
}

#[test]
fn alerts_link_to_the_users_own_copy_of_the_docs() {
    let runbook = |url: &str| {
        let chart = Rendered::with(json!({"monitoring": {"enabled": true, "docsUrl": url}}));
        chart.all("PrometheusRule")[0]["spec"]["groups"][0]["rules"][0]["annotations"]["runbook_url"].clone()
    };
    assert_eq!(runbook(""), "docs/runbook.md#nodereadinessnodeheldtoolong");
    assert_eq!(runbook("https://git.test/docs/"), "https://git.test/docs/runbook.md#nodereadinessnodeheldtoolong");
}

#[test]
fn the_schema_names_a_wrong_type_and_lets_an_unknown_key_pass() {
    let wrong = [
        ("replicaCount", json!("two")),
        ("tolerations", json!({"key": "a"})),
        ("metrics", json!({"secure": "false"})),
        ("extraArgs", json!("--zap-devel")),
    ];
    for (key, value) in wrong {
        assert_has(&template(&[], json!({key: value})).failure(), &["schema", key]);
    }
    template(&[], json!({"unknown": 1, "metrics": {"unknown": []}})).ok();
}
