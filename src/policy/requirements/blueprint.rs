//! A DaemonSet as it is written, whether or not it exists or any rule names it. Only the plugin reads these.

use super::known_daemon_set::DaemonSet;
use crate::policy::node::Labels;

#[derive(Clone, Debug, PartialEq)]
pub struct Blueprint {
    /// This has no pods.
    pub daemon_set: DaemonSet,
    pub labels: Labels,
    pub pod_labels: Labels,
}

/// What a requirement makes of a [`Blueprint`].
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Interest {
    Ignores,
    /// The requirement selects it, and does not wait for it.
    Skips,
    Awaits,
}

impl Interest {
    pub(super) fn awaits_if(is_awaited: bool) -> Self {
        if is_awaited { Self::Awaits } else { Self::Ignores }
    }
}
