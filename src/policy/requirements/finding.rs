//! What examining one requirement on one node yields.

use std::time::Duration;

use crate::{
    api::ConditionStatus,
    policy::{node::boot::NamedBoot, text::Text, time::Moment},
};

#[derive(Clone, Copy, Debug)]
pub struct Finding {
    pub found: Found,
    pub verdict: Verdict,
    pub basis: Basis,
    /// The status that stands in for a report which is absent.
    pub counts_as: Option<ConditionStatus>,
    /// When the thing that was examined last changed its status, if it says so.
    pub transition: Option<Moment>,
    /// How long until the verdict changes, if nothing else happens.
    pub expires_in: Option<Duration>,
}

/// Verdicts are ordered so that `allOf` is their minimum and `anyOf` their maximum.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verdict {
    Unmet,
    /// Nothing shows that the requirement is met, and that may last. A joining node is held, and no other is changed.
    Unproven,
    /// The requirement is unmet through a fault of its DaemonSet, which no node can mend. A joining node is held, and
    /// one in service is not.
    Excused,
    /// It is too early to tell, so the node is neither tainted nor released.
    Undecided,
    Met,
}

/// What a pass rests on, from the weakest to the strongest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Basis {
    /// A taint that seems to be lasting keeps a DaemonSet away. It may yet turn out to be temporary.
    Taint,
    /// Nothing has been reported yet: a `defaultStatus` stands in, or no DaemonSet is meant for the node.
    Assumed,
    /// An old report has stood for long enough to count again.
    Waited,
    Shown,
}

/// What a node shows for a requirement. Each kind of requirement has a few of these as constants.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Found {
    /// What events, status messages and the plugin call it.
    pub words: &'static str,
    /// The `currentStatus` that the rule's status shows.
    pub status: ConditionStatus,
    pub presence: Presence,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Presence {
    Present,
    /// There is nothing to examine. A dry run counts such nodes as risky.
    Absent,
    /// The source has not been read, and the whole rule waits for it.
    NotLoaded,
    /// The requirement cannot be examined, which makes the verdict on the whole rule [`Verdict::Unproven`].
    Unknowable,
}

impl Found {
    pub const fn present(words: &'static str, status: ConditionStatus) -> Self {
        Self { words, status, presence: Presence::Present }
    }

    pub const fn absent(words: &'static str) -> Self {
        Self { words, status: ConditionStatus::Unknown, presence: Presence::Absent }
    }

    pub const fn unknowable(words: &'static str) -> Self {
        Self { words, status: ConditionStatus::Unknown, presence: Presence::Unknowable }
    }

    pub const fn not_loaded(words: &'static str) -> Self {
        Self { words, status: ConditionStatus::Unknown, presence: Presence::NotLoaded }
    }
}

impl Finding {
    pub fn new(found: Found, verdict: Verdict) -> Self {
        Self { found, verdict, basis: Basis::Shown, counts_as: None, transition: None, expires_in: None }
    }

    /// Keeps a weaker basis, if the finding has one.
    pub fn resting_on(self, basis: Basis) -> Self {
        Self { basis: self.basis.min(basis), ..self }
    }

    /// Adds the time of the last transition. The epoch stands for a time that is missing, and is left out.
    pub fn since(self, transition: Moment) -> Self {
        Self { transition: Some(transition).filter(|moment| *moment != Moment::default()), ..self }
    }

    pub fn is_met(&self) -> bool {
        self.verdict == Verdict::Met
    }
}

/// Something that a node or an agent on it has said. Each has a name, and a stamp changes when it is said again.
pub enum Report {
    /// A resource, a driver or a label.
    Undated(Text),
    /// A pod's readiness or a driver's devices, which a kubelet corrects soon after it has started.
    Dated {
        name: Text,
        stamp: i64,
        date: Moment,
    },
    /// A pod that has ended. Nothing corrects that, so only a newer one can speak for a later boot.
    Final {
        name: Text,
        stamp: i64,
        date: Moment,
    },
    Condition {
        name: Text,
        stamp: i64,
        date: Moment,
        boot: NamedBoot,
    },
}

impl Report {
    pub fn name(&self) -> &Text {
        let (Self::Undated(name) | Self::Dated { name, .. } | Self::Final { name, .. } | Self::Condition { name, .. }) =
            self;
        name
    }

    /// Whether a report from before the boot stays void until it is made again, however long the node has been Ready.
    pub fn must_be_renewed(&self) -> bool {
        matches!(self, Self::Final { .. } | Self::Condition { .. })
    }

    pub fn stamp(&self) -> Option<i64> {
        match self {
            Self::Undated(_) => None,
            Self::Dated { stamp, .. } | Self::Final { stamp, .. } | Self::Condition { stamp, .. } => Some(*stamp),
        }
    }
}
