//! The passes that format 5 stored under a rule's UID. They are read only to be turned into results, and then removed.

use serde::Deserialize;

use super::{Id, Node};
use crate::policy::{text::Text, time::Moment};

/// The key of a rule's [`Passes`] is this and the rule's UID.
pub const PASSES_PREFIX: &str = "readiness.k8s.io/checked-";

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct Passes {
    node: Id,
    /// This is `None` for a node that reported no boot ID.
    boot: Option<Id>,
    passed: Vec<Pass>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
struct Pass {
    name: Text,
    ended: Moment,
}

impl Passes {
    pub fn parse(annotation: &str) -> Option<Self> {
        serde_json::from_str(annotation).ok()
    }
}

impl Node {
    pub fn has_passes_annotation(&self, rule_uid: &Text) -> bool {
        self.passes.iter().any(|(uid, _)| uid == rule_uid)
    }

    /// When and in which boot this Node passed the rule's check with this name.
    pub fn pass_under(&self, rule_uid: &Text, check: &Text) -> Option<(Moment, Option<Id>)> {
        let (_, stored) = self.passes.iter().find(|(uid, _)| uid == rule_uid)?;
        let stored = stored.as_ref().filter(|stored| stored.node == self.uid)?;
        stored.passed.iter().find(|pass| pass.name == *check).map(|pass| (pass.ended, stored.boot.clone()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::policy::fixtures::node;

    #[test]
    fn the_stored_form_opens_and_counts_only_on_its_own_node() {
        let stored = r#"{"node":"uid-n","boot":"b-1","passed":[{"name":"burn-in","ended":"2026-01-02T03:04:05Z"}]}"#;
        let pass_on = |name| {
            let node = Node { passes: vec![("r".into(), Passes::parse(stored))].into(), ..node(name, "a", None) };
            node.pass_under(&"r".into(), &"burn-in".into())
        };
        assert_eq!([pass_on("n"), pass_on("m")], [Some((Moment(1_767_323_045_000), Id::parse("b-1"))), None]);
    }
}
