//! Why a rule touches no node.

use crate::policy::text::Text;

#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct Invalid {
    /// The reason of `Ready=False`, and of the Warning that goes with it.
    pub reason: &'static str,
    pub message: String,
}

/// A spec that has no clear meaning, with its problems.
impl From<String> for Invalid {
    fn from(message: String) -> Self {
        Self { reason: "InvalidSpec", message }
    }
}

impl Invalid {
    pub const KEY_NOT_ALLOWED: &str = "TaintKeyNotAllowed";

    pub(super) fn key_not_allowed(key: &Text) -> Self {
        let message = format!(
            "spec.taint.key: the controller may not lift {key}. Add that key to its --extra-taint-keys, or to \
             controller.extraTaintKeys in the chart"
        );
        Self { reason: Self::KEY_NOT_ALLOWED, message }
    }
}
