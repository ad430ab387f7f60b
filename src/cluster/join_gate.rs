//! Finding the join gate, under whatever name it was installed.

use serde_json::Value;

use super::{
    client::Client,
    error::{ApiError, optional},
    watch::Collection,
};
use crate::api::KIND;

/// The name of a binding that puts the join gate into effect.
pub async fn binding(client: &Client) -> Result<Option<String>, ApiError> {
    let text = |object: &Value, pointer| object.pointer(pointer).and_then(Value::as_str).map(str::to_owned);
    for version in ["v1", "v1beta1"] {
        let list = async |resource: &str| {
            let collection = Collection::at(format!("/apis/admissionregistration.k8s.io/{version}/{resource}"));
            optional(collection.list::<Value>(client).await).map(Option::unwrap_or_default)
        };
        let policies = list("mutatingadmissionpolicies").await?;
        let gates = policies.iter().filter(|policy| text(policy, "/spec/paramKind/kind").as_deref() == Some(KIND));
        let names: Vec<_> = gates.map(|policy| text(policy, "/metadata/name")).collect();
        let bindings = list("mutatingadmissionpolicybindings").await?;
        if let Some(binding) = bindings.iter().find(|binding| names.contains(&text(binding, "/spec/policyName"))) {
            return Ok(text(binding, "/metadata/name"));
        }
    }
    Ok(None)
}
