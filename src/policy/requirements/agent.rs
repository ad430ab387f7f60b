//! Agents: whatever must have a pod on a node before the node can meet a requirement. Taints can keep that pod away.

use super::Setting;
use crate::policy::node::{Node, Placement, Taint};

pub trait Agent {
    /// The kind and the name, as a message gives them.
    fn title(&self) -> String;

    fn placement(&self) -> &Placement;

    /// Whether the node would get a pod if it had no taint that is expected to go.
    fn is_meant_for(&self, node: &Node, setting: &Setting) -> bool;

    fn has_pod_on(&self, node: &Node) -> bool;

    /// Whether the node has no pod of the agent, and cannot get one while it has this taint.
    fn waits_behind(&self, taint: &Taint, node: &Node) -> bool {
        self.placement().is_kept_off_by(taint) && !self.has_pod_on(node)
    }

    /// What to do about it if the pods cannot run on a node with this taint.
    fn missing_toleration(&self, taint @ Taint { key, effect, .. }: &Taint) -> Option<String> {
        self.placement().is_kept_off_by(taint).then(|| {
            format!(
                "The pods of {} cannot run on a held node. Add this toleration to them: \
                 {{key: {key}, operator: Exists, effect: {effect}}}",
                self.title()
            )
        })
    }
}
