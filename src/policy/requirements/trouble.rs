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

impl Trouble {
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
