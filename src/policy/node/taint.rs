//! Taints, as a Node carries them and as a rule names them.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{
    api::{TaintEffect, syntax},
    policy::text::Text,
};

/// Kubernetes, cloud providers and Cluster API put taints under these on a node for a while.
const TEMPORARY_PREFIXES: [&str; 3] =
    ["node.kubernetes.io/", "node.cloudprovider.kubernetes.io/", "node.cluster.x-k8s.io/"];
/// Karpenter does the same with these. Others under its prefix last, such as the one for the nodes of its own controller.
const TEMPORARY_KEYS: [&str; 2] = ["karpenter.sh/disrupted", "karpenter.sh/unregistered"];

/// The key and the effect, which together identify a taint. The value plays no part in that.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TaintId {
    pub key: Text,
    pub effect: TaintEffect,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Taint {
    pub key: Text,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub value: Option<Text>,
    /// The effect is kept as text, so that one which this version does not know is written back as it came.
    #[serde(default)]
    pub effect: Text,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub time_added: Option<Text>,
}

impl Taint {
    pub fn is(&self, id: &TaintId) -> bool {
        self.key == id.key && &*self.effect == id.effect.as_str()
    }

    /// Whether the taint is part of what the node is for, as a control plane's is, and is not expected to go.
    /// `rule_keys` has the keys of all rules' taints.
    pub fn is_lasting(&self, rule_keys: &[Text]) -> bool {
        let is_temporary = rule_keys.contains(&self.key)
            || syntax::is_managed_key(&self.key)
            || TEMPORARY_PREFIXES.iter().any(|prefix| self.key.starts_with(prefix))
            || TEMPORARY_KEYS.contains(&&*self.key)
            || self.key.ends_with("not-ready");
        !is_temporary
    }
}

impl fmt::Display for TaintId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.key, self.effect.as_str())
    }
}

impl fmt::Display for Taint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.key, self.effect)
    }
}

impl TaintId {
    /// The taint as a rule puts it on a node.
    pub fn with_value(&self, value: Option<Text>) -> Taint {
        Taint { key: self.key.clone(), value, effect: self.effect.as_str().into(), time_added: None }
    }
}
