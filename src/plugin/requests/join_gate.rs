//! Finding the join gate, under whatever name it was installed.

use kube::{
    Api, Client, ResourceExt,
    api::{ApiResource, DynamicObject, GroupVersionKind, ListParams},
};

use crate::{
    api::KIND,
    cluster::{Error, RequestError, cannot, list::list},
};

/// The name of a binding that puts the join gate into effect.
pub async fn binding(client: &Client) -> Result<Option<String>, Error> {
    let has = |object: &DynamicObject, pointer, value: &str| object.data.pointer(pointer).is_some_and(|v| v == value);
    for version in ["v1", "v1beta1"] {
        let policies = list_if_served(client, version, "MutatingAdmissionPolicy").await?;
        let gates: Vec<_> = policies.iter().filter(|policy| has(policy, "/spec/paramKind/kind", KIND)).collect();
        let binds_a_gate = |binding: &&_| gates.iter().any(|gate| has(binding, "/spec/policyName", &gate.name_any()));
        let bindings = list_if_served(client, version, "MutatingAdmissionPolicyBinding").await?;
        if let Some(binding) = bindings.iter().find(binds_a_gate) {
            return Ok(Some(binding.name_any()));
        }
    }
    Ok(None)
}

/// The objects are dynamic because these kinds are newer than the oldest Kubernetes that is supported.
async fn list_if_served(client: &Client, version: &str, kind: &str) -> Result<Vec<DynamicObject>, Error> {
    let resource = ApiResource::from_gvk(&GroupVersionKind::gvk("admissionregistration.k8s.io", version, kind));
    let listed = list(&Api::all_with(client.clone(), &resource), ListParams::default(), |object| object).await;
    match listed {
        Err(cause) if cause.is_not_served() => Ok(Vec::new()),
        listed => listed.map_err(cannot("check for the join gate")),
    }
}
