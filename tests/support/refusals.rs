//! Making the real API server refuse the controller, through admission or RBAC.

use super::*;

const POLICIES: &str = "/apis/admissionregistration.k8s.io/v1/validatingadmissionpolicies";
const BINDINGS: &str = "/apis/admissionregistration.k8s.io/v1/validatingadmissionpolicybindings";
pub const REFUSAL: &str = "the test forbids this";

impl Cluster {
    /// Has admission refuse the controller's updates of `resource` for which the CEL `expression` holds.
    pub fn refuse_writes(&self, resource: &str, expression: &str) {
        self.allow_writes();
        let rules =
            json!([{"apiGroups": ["*"], "apiVersions": ["*"], "operations": ["UPDATE"], "resources": [resource]}]);
        let probe_rules =
            json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["configmaps"]});
        let allowed =
            format!("object.kind != 'ConfigMap' && !(request.userInfo.username != 'admin' && ({expression}))");
        let spec = json!({
            "matchConstraints": {"resourceRules": [rules[0], probe_rules]},
            "validations": [{"expression": allowed, "message": REFUSAL}],
        });
        self.api.create(POLICIES, &json!({"metadata": {"name": "refuse"}, "spec": spec}));
        let spec = json!({"policyName": "refuse", "validationActions": ["Deny"]});
        self.api.create(BINDINGS, &json!({"metadata": {"name": "refuse"}, "spec": spec}));
        wait_until("the policy to apply", || !self.probe_admission());
    }

    pub fn allow_writes(&self) {
        self.api.delete(BINDINGS);
        self.api.delete(POLICIES);
        wait_until("the policy to go", || self.probe_admission());
    }

    /// Sends a dry run through admission, and returns whether it was allowed.
    pub fn probe_admission(&self) -> bool {
        let path = "/api/v1/namespaces/default/configmaps?dryRun=All";
        self.api.send("POST", path, JSON, &json!({"metadata": {"name": "probe"}})).is_ok()
    }

    /// Takes a verb on a resource out of the controller's role. Applying the default install again puts it back.
    pub fn revoke(&self, verb: &str, resource: &str) {
        let path = "/apis/rbac.authorization.k8s.io/v1/clusterroles/nrr-manager-role";
        let mut rules = self.api.get(path)["rules"].take();
        for rule in rules.as_array_mut().unwrap().iter_mut().filter(|rule| rule["resources"][0] == resource) {
            rule["verbs"] =
                rule["verbs"].items().iter().map(|v| if v == verb { json!("revoked") } else { v.clone() }).collect();
        }
        self.api.patch(path, &json!({"rules": rules}));
    }

    /// Returns once the authorizer has seen every change of roles and bindings so far. It watches each of the four kinds in
    /// order, so a new object of each is the sign.
    pub fn wait_for_authorizer(&self) {
        let (rbac, name) = ("/apis/rbac.authorization.k8s.io/v1", format!("probe-{:x}", fastrand::u64(..)));
        for (scope, kind, verb) in [("", "ClusterRole", "get"), ("/namespaces/default", "Role", "list")] {
            let (path, metadata) = (format!("{rbac}{scope}/{}", kind.to_lowercase()), json!({"name": name}));
            let rules = json!([{"apiGroups": [""], "resources": ["probes"], "verbs": [verb]}]);
            self.api.create(&format!("{path}s"), &json!({"metadata": metadata, "rules": rules}));
            let binding =
                json!({"roleRef": {"kind": kind, "name": name}, "subjects": [{"kind": "User", "name": name}]});
            self.api.create(&format!("{path}bindings"), &binding.with(json!({"metadata": metadata})));
            let asked = json!({"namespace": "default", "resource": "probes", "verb": verb});
            let review = json!({"spec": {"user": name, "resourceAttributes": asked}});
            wait_until("the authorizer", || {
                self.api.create("/apis/authorization.k8s.io/v1/subjectaccessreviews", &review)["status"]["allowed"]
                    == true
            });
        }
    }

    pub fn restore_permissions(&self) {
        self.kubectl("apply -k config/rbac").ok();
    }
}
