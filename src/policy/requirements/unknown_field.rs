//! A field of the spec that this build does not know, as when a newer CRD stays after a rollback.
//!
//! The field may be a requirement, so ignoring it could open the gate early. It counts as one that cannot be examined.

use std::sync::Arc;

use super::{Explain, Finding, Found, Requirement, Setting, Trouble, Verdict};
use crate::policy::{node::Node, text::Text};

#[derive(Debug)]
struct UnknownField(Text);

/// Each path is one such as `spec.resources`.
pub fn from_paths(paths: &[String]) -> impl Iterator<Item = Arc<dyn Requirement>> {
    paths.iter().map(|path| -> Arc<dyn Requirement> { Arc::new(UnknownField(path.as_str().into())) })
}

impl Requirement for UnknownField {
    fn name(&self) -> &Text {
        &self.0
    }

    fn examine(&self, _: &Node, _: &Setting) -> Finding {
        Finding::new(Found::unknowable("unknown field"), Verdict::Undecided)
    }

    fn trouble(&self, _: &Setting) -> Option<Trouble> {
        let message = format!(
            "This version does not know {}. A controller that does not know it holds joining nodes, taints no node in \
             service, and releases none as met. Upgrade, or remove the field.",
            self.0
        );
        Some(Trouble { rank: 0, reason: "UnknownField", message })
    }
}

impl Explain for UnknownField {
    fn how_to_meet(&self, _: Found) -> Option<String> {
        None
    }

    fn has_unnamed_agent(&self) -> bool {
        false
    }
}
