//! What makes a rule `Ready=False`, though its spec is valid.

/// Why a rule cannot work, and what to do about it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Trouble {
    /// A rule reports one trouble at a time, and the lowest rank goes first.
    pub rank: u8,
    /// The reason of `Ready=False`, and of the Warning that goes with it.
    pub reason: &'static str,
    pub message: String,
}

/// A message about a check that cannot run on one node has the node's name between this and a colon.
const CANNOT_RUN_ON: &str = " cannot run on ";

impl Trouble {
    pub fn words_for_node(check: &str, node: &str, cause: &str) -> String {
        format!("{check}{CANNOT_RUN_ON}{node}: {cause}")
    }

    /// Whether the trouble is the whole rule's, or this node's own. The plugin has only the message to tell that from.
    pub fn concerns(&self, node: &str) -> bool {
        let named = self.message.split_once(':').and_then(|(head, _)| head.split_once(CANNOT_RUN_ON));
        self.reason != Topic::Checks.reason() || named.is_none_or(|(_, named)| named == node)
    }

    pub fn missing_toleration(message: String) -> Self {
        Self { rank: 2, reason: "MissingToleration", message }
    }
}

/// What only a request of the controller's own can find out about a rule.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Topic {
    /// Whether the rule's checks can run.
    Checks,
    /// Whether the controller has the right that `timeoutAction: Condition` needs.
    RightToSetCondition,
    RightToReplace,
}

impl Topic {
    pub fn reason(self) -> &'static str {
        match self {
            Self::Checks => "CheckCannotRun",
            Self::RightToSetCondition | Self::RightToReplace => "MissingPermission",
        }
    }

    pub fn trouble(self, message: String) -> Trouble {
        Trouble { rank: if self == Self::Checks { 3 } else { 4 }, reason: self.reason(), message }
    }
}
