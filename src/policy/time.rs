//! The two clocks, and durations in words.

use std::{
    borrow::Cow,
    num::NonZeroI64,
    sync::OnceLock,
    time::{Duration, Instant},
};

use k8s_openapi::{apimachinery::pkg::apis::meta::v1::Time, jiff::Timestamp};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// The API server rounds dates down to whole seconds.
pub const ROUNDING: Duration = Duration::from_secs(1);

/// A reading of both clocks. Decisions are handed one, so that a test can say what time it is.
#[derive(Clone, Copy, Debug)]
pub struct Now {
    /// The wall clock, for times that the cluster stores.
    pub wall: Moment,
    /// The monotonic clock, for what this process has seen itself.
    pub instant: Instant,
}

impl Now {
    pub fn since(self, earlier: Instant) -> Duration {
        self.instant.saturating_duration_since(earlier)
    }
}

/// An `Instant` in half the room, for what each node keeps. It is exact within 146 years of the first one that was made.
///
/// The number is twice the nanoseconds since that first one, plus one. So it is never zero, and an `Option` of it is no larger.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Tick(NonZeroI64);

static FIRST_TICK: OnceLock<Instant> = OnceLock::new();

impl From<Instant> for Tick {
    fn from(instant: Instant) -> Self {
        let first = *FIRST_TICK.get_or_init(|| instant);
        let nanos = |span: Duration| i64::try_from(span.as_nanos()).unwrap_or(i64::MAX);
        let offset = nanos(instant.saturating_duration_since(first)) - nanos(first.saturating_duration_since(instant));
        Self(NonZeroI64::new(offset.saturating_mul(2) | 1).unwrap_or(NonZeroI64::MAX))
    }
}

impl From<Tick> for Instant {
    fn from(tick: Tick) -> Self {
        let (first, offset) = (*FIRST_TICK.get_or_init(Self::now), tick.0.get() >> 1);
        let span = Duration::from_nanos(offset.unsigned_abs());
        if offset < 0 { first - span } else { first + span }
    }
}

/// A time on the wall clock, in milliseconds since the Unix epoch. It is small, because each node keeps many.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Moment(pub i64);

impl Moment {
    /// Returns zero if `earlier` is in fact later, because other machines' clocks can be ahead.
    pub fn since(self, earlier: Self) -> Duration {
        Duration::from_millis(self.0.saturating_sub(earlier.0).try_into().unwrap_or(0))
    }

    pub fn plus(self, duration: Duration) -> Self {
        Self(self.0.saturating_add(duration.as_millis().try_into().unwrap_or(i64::MAX)))
    }

    pub fn timestamp(self) -> Timestamp {
        Timestamp::from_millisecond(self.0).unwrap_or_default()
    }

    /// Rounds down to whole seconds as the API server does, so that what was written compares equal when read back.
    pub fn api_time(self) -> Time {
        Time(Self(self.0 - self.0.rem_euclid(1000)).timestamp())
    }
}

impl From<Timestamp> for Moment {
    fn from(timestamp: Timestamp) -> Self {
        Self(timestamp.as_millisecond())
    }
}

impl Serialize for Moment {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&self.timestamp())
    }
}

/// A time that cannot be read counts as the epoch, so that one odd object never fails a whole list.
impl<'de> Deserialize<'de> for Moment {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = Cow::<str>::deserialize(deserializer)?;
        Ok(text.parse::<Timestamp>().map(Self::from).unwrap_or_default())
    }
}

/// The earlier of two times or waits, either of which may be absent.
pub fn sooner<T: Ord>(a: Option<T>, b: Option<T>) -> Option<T> {
    a.into_iter().chain(b).min()
}

/// A duration in its two largest units: `45s`, `3m20s`, `2d4h`.
pub fn brief(duration: Duration) -> String {
    let seconds = duration.as_secs();
    let (major, major_unit, minor, minor_unit) = match seconds {
        0 if !duration.is_zero() => return format!("{}ms", duration.as_millis()),
        0..60 => (seconds, 's', 0, 's'),
        60..3600 => (seconds / 60, 'm', seconds % 60, 's'),
        3600..86400 => (seconds / 3600, 'h', seconds % 3600 / 60, 'm'),
        _ => (seconds / 86400, 'd', seconds % 86400 / 3600, 'h'),
    };
    if minor == 0 { format!("{major}{major_unit}") } else { format!("{major}{major_unit}{minor}{minor_unit}") }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tick_keeps_its_instant_and_its_order() {
        let now = Instant::now();
        let first = Instant::from(Tick::from(now)).min(*FIRST_TICK.get().unwrap());
        let instants =
            [first - Duration::from_nanos(1), first, now + Duration::from_nanos(1), now + Duration::from_secs(1 << 31)];
        assert_eq!(instants.map(|instant| Instant::from(Tick::from(instant))), instants);
        assert!(instants.map(Tick::from).is_sorted());
        assert!(Instant::from(Tick::from(now + Duration::from_secs(1 << 40))) > instants[3]);
    }
}
