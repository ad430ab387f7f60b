//! How soon the next pod may be made, after pods that came to nothing.

use std::time::{Duration, Instant};

use crate::policy::{
    node::check_result::CheckResult,
    time::{Now, ROUNDING},
};

const FIRST_PAUSE: Duration = Duration::from_secs(10);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);
/// A watch that has been silent for 30 s is given up, and the pods are listed again.
const LONGEST_LAG: Duration = Duration::from_secs(45);

/// What has come of a request to make a pod.
#[derive(Debug)]
pub enum Creation {
    Made,
    /// The pod is there already, and the watch has yet to show it.
    NameTaken,
    Refused(String),
}

/// The requests that have been sent for one name. A pod that is refused or deleted leaves nothing on the Node, so this is
/// kept in memory.
#[derive(Clone, Debug)]
pub(super) struct Tries {
    pub count: u32,
    last_at: Instant,
    pub fate: Fate,
}

/// What has become of the last pod.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Fate {
    /// It has been made, and the watch has yet to show it.
    Awaited,
    Seen,
    Refused(String),
    /// The controller has deleted it. The words say what was wrong with it, if something was.
    Withdrawn(Option<String>),
}

/// The pause after this many pods in a row.
fn pause_after(count: u32) -> Duration {
    FIRST_PAUSE.saturating_mul(2_u32.saturating_pow(count.saturating_sub(1))).min(LONGEST_PAUSE)
}

/// How long until the pod after the result's last one may be made.
pub(super) fn pause_left(result: &CheckResult, now: Now) -> Duration {
    let pause = pause_after(result.wasted) + ROUNDING;
    // A date in the future is a wrong clock's, and leaves no pause.
    result.time().map(|ended| ended.plus(pause).since(now.wall)).filter(|left| *left <= pause).unwrap_or_default()
}

impl Tries {
    pub fn after(earlier: Option<Self>, creation: Creation, now: Now) -> Self {
        let count = earlier.map_or(0, |earlier| earlier.count);
        let (count, fate) = match creation {
            Creation::Made => (count.saturating_add(1), Fate::Awaited),
            Creation::NameTaken => (count.max(1), Fate::Awaited),
            Creation::Refused(words) => (count.saturating_add(1), Fate::Refused(words)),
        };
        Self { count, last_at: now.instant, fate }
    }

    /// Whether a pod has been made that a lagging watch may yet show.
    pub fn is_awaited(&self, now: Now) -> bool {
        self.fate == Fate::Awaited && now.since(self.last_at) < LONGEST_LAG
    }

    pub fn pause_left(&self, now: Now) -> Duration {
        pause_after(self.count).saturating_sub(now.since(self.last_at))
    }

    /// Why there is no pod. One eviction or one refused request can be bad luck, so that is not said of the first.
    pub fn lasting_cause(&self) -> Option<&str> {
        match &self.fate {
            _ if self.count < 2 => None,
            Fate::Awaited if self.count == 2 => None,
            Fate::Awaited | Fate::Seen => Some("its pod was deleted before it ended"),
            Fate::Refused(words) => Some(words),
            Fate::Withdrawn(words) => words.as_deref(),
        }
    }
}
