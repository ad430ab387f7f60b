//! The checks that a node has passed under one rule. This is a stored format, and later versions must read it.

use serde::{Deserialize, Serialize};

use super::{Id, Node};
use crate::policy::{text::Text, time::Moment};

/// The key of a rule's [`Passes`] is this and the rule's UID.
pub const PASSES_PREFIX: &str = "readiness.k8s.io/checked-";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Passes {
    /// The UID of the Node, because a restored or copied Node brings its annotations to another machine.
    node: Id,
    /// This is `None` for a node that reports no boot ID.
    boot: Option<Id>,
    passed: Vec<Pass>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Pass {
    /// The name of the check, as the rule's spec has it.
    pub name: Text,
    pub ended: Moment,
}

impl Passes {
    pub fn in_present_boot(node: &Node, passed: Vec<Pass>) -> Self {
        Self { node: node.uid.clone(), boot: node.boot_id.clone(), passed }
    }

    pub fn parse(annotation: &str) -> Option<Self> {
        let mut passes: Self = serde_json::from_str(annotation).ok()?;
        passes.passed.shrink_to_fit();
        Some(passes)
    }
}

impl Node {
    pub fn has_passes_annotation(&self, rule_uid: &Text) -> bool {
        self.passes.iter().any(|(uid, _)| uid == rule_uid)
    }

    pub fn stored_passes(&self, rule_uid: &Text) -> Option<&Passes> {
        self.passes.iter().find(|(uid, _)| uid == rule_uid)?.1.as_ref()
    }

    /// The node's pass of this check, unless that is from another boot or another machine.
    pub fn pass(&self, rule_uid: &Text, check: &Text) -> Option<&Pass> {
        let stored =
            self.stored_passes(rule_uid).filter(|stored| stored.node == self.uid && stored.boot == self.boot_id)?;
        stored.passed.iter().find(|pass| pass.name == *check)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::policy::fixtures::node;

    #[test]
    fn the_stored_form_is_fixed_and_counts_only_for_its_own_node_and_boot() {
        let stored = r#"{"node":"uid-n","boot":"b-1","passed":[{"name":"burn-in","ended":"2026-01-02T03:04:05Z"}]}"#;
        let passes = Passes::parse(stored).unwrap();
        assert_eq!(serde_json::to_string(&passes).unwrap(), stored);
        let counts = |name, boot_id| {
            let passes = vec![("r".into(), Some(passes.clone()))].into();
            let node = Node { boot_id: Id::parse(boot_id), passes, ..node(name, "a", None) };
            node.pass(&"r".into(), &"burn-in".into()).is_some()
        };
        assert_eq!(
            [counts("n", "b-1"), counts("n", "b-2"), counts("n", ""), counts("m", "b-1")],
            [true, false, false, false]
        );
    }
}
