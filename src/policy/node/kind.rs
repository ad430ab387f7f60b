//! Kinds of node. What goes wrong through an image or a template goes wrong on all the nodes of a kind.

use std::sync::LazyLock;

use super::Node;
use crate::{api::NodeKind, policy::text::Text};

static INSTANCE_TYPE: LazyLock<Text> = LazyLock::new(|| "node.kubernetes.io/instance-type".into());
static ARCH: LazyLock<Text> = LazyLock::new(|| "kubernetes.io/arch".into());
static NODE_POOL: LazyLock<Text> = LazyLock::new(|| "karpenter.sh/nodepool".into());

impl Node {
    fn kind(&self) -> [Option<&str>; 3] {
        [&INSTANCE_TYPE, &ARCH, &NODE_POOL].map(|key| self.labels.get(key).map(|value| &**value))
    }

    pub fn is_same_kind_as(&self, other: &Self) -> bool {
        self.kind() == other.kind()
    }

    pub fn is_of(&self, NodeKind { instance_type, arch, node_pool }: &NodeKind) -> bool {
        self.kind() == [instance_type, arch, node_pool].map(Option::as_deref)
    }

    pub fn kind_in_status(&self) -> NodeKind {
        let [instance_type, arch, node_pool] = self.kind().map(|value| value.map(str::to_owned));
        NodeKind { instance_type, arch, node_pool }
    }

    /// The name of the node's NodePool, if it is one of Karpenter's.
    pub fn node_pool(&self) -> Option<&Text> {
        self.labels.get(&NODE_POOL)
    }
}

impl NodeKind {
    pub(crate) fn describe(&self) -> String {
        let parts = [("instance type", &self.instance_type), ("arch", &self.arch), ("NodePool", &self.node_pool)];
        let parts =
            Vec::from_iter(parts.iter().filter_map(|(name, value)| Some(format!("{name} {}", value.as_ref()?))));
        if parts.is_empty() { "no instance type".to_owned() } else { parts.join(", ") }
    }
}
