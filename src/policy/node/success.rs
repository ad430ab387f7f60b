//! That a pod has succeeded on a node. It outlasts the pod. This is a stored format, and later versions must read it.

use serde::{Deserialize, Serialize};

use super::{Id, Node};
use crate::{
    api::syntax,
    policy::{text::Text, time::Moment},
};

/// The key of a [`Success`] is this and the key of its requirement.
pub const SUCCESS_PREFIX: &str = "readiness.k8s.io/succeeded-";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Success {
    pub pod: Text,
    /// The UID of the Node, because a restored or copied Node brings its annotations to another machine.
    pub node: Id,
    /// When the pod was made.
    pub created: Moment,
    pub ended: Moment,
}

impl Success {
    pub fn parse(annotation: &str) -> Option<Self> {
        serde_json::from_str(annotation).ok().filter(|success: &Self| syntax::is_dns_subdomain(&success.pod))
    }

    /// A number that tells one pod from the next. It is stored, so the formula must stay as it is.
    pub fn stamp(&self) -> i64 {
        let of_name = self.pod.bytes().fold(0_u32, |sum, byte| sum.wrapping_mul(31).wrapping_add(byte.into()));
        self.created.0 / 1000 + i64::from(of_name)
    }

    pub fn is_newer_than(&self, other: &Self) -> bool {
        // Two processes can give the end of one pod different dates.
        self.stamp() != other.stamp() && self.ended > other.ended
    }
}

impl Node {
    pub fn has_success_annotation(&self, key: &Text) -> bool {
        self.successes.iter().any(|(other, _)| other == key)
    }

    /// The success that is stored under this key, unless it has been copied from another Node.
    pub fn stored_success(&self, key: &Text) -> Option<&Success> {
        let (_, success) = self.successes.iter().find(|(other, _)| other == key)?;
        success.as_ref().filter(|success| success.node == self.uid)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::policy::fixtures::node;

    #[test]
    fn the_stored_form_is_fixed_and_counts_only_on_its_own_node() {
        let stored =
            r#"{"pod":"ab","node":"uid-n","created":"1970-01-01T00:00:01Z","ended":"2026-01-02T03:04:05.678Z"}"#;
        let success = Success::parse(stored);
        assert_eq!(serde_json::to_string(&success).unwrap(), stored);
        assert_eq!(success.as_ref().map(Success::stamp), Some(1 + 97 * 31 + 98));
        let on = |name| Node { successes: vec![("k".into(), success.clone())].into(), ..node(name, "a", None) };
        assert!(on("n").stored_success(&"k".into()).is_some() && on("copy").stored_success(&"k".into()).is_none());
    }
}
