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

    /// The node that the trouble is about, unless it is the whole rule's. The plugin has only the message to tell that from.
    pub fn named_node(&self) -> Option<&str> {
        let (head, _) = self.message.split_once(':').filter(|_| self.reason == Topic::Checks.reason())?;
        Some(head.split_once(CANNOT_RUN_ON)?.1)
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
