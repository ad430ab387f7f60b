//! Times to wake up at, and a set of them in order.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::{Duration, Instant},
};

use crate::policy::{text::Text, time::Tick};

/// An instant that was still to come when it was chosen. Every timer is one of these, so that a timer which has fired can
/// never be set for the present again, and keep the fleet from everything else.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Later(Tick);

impl Later {
    /// This is `None` if the instant has come.
    pub fn at(instant: Instant, now: Instant) -> Option<Self> {
        (instant > now).then(|| Self(instant.into()))
    }

    /// No wait at all counts as a very short one. This is `None` for a wait that is too long for the clock.
    pub fn after(wait: Duration, now: Instant) -> Option<Self> {
        now.checked_add(wait.max(Duration::from_micros(1))).map(Tick::from).map(Self)
    }

    pub fn has_come(self, now: Instant) -> bool {
        self.0 <= now.into()
    }
}

impl From<Later> for Instant {
    fn from(later: Later) -> Self {
        later.0.into()
    }
}

/// At most one timer for each node. Both halves are trees, which unlike a hash table or a heap shrink again.
#[derive(Default)]
pub struct Timers {
    by_node: BTreeMap<Text, Later>,
    in_order: BTreeSet<(Later, Text)>,
}

impl Timers {
    pub fn get(&self, node: &Text) -> Option<Later> {
        self.by_node.get(node).copied()
    }

    /// Replaces the node's timer. `None` cancels it.
    pub fn set(&mut self, node: &Text, time: Option<Later>) {
        let before = match time {
            Some(time) => self.by_node.insert(node.clone(), time),
            None => self.by_node.remove(node),
        };
        if let Some(before) = before {
            self.in_order.remove(&(before, node.clone()));
        }
        self.in_order.extend(time.map(|time| (time, node.clone())));
    }

    pub fn next(&self) -> Option<Later> {
        self.in_order.first().map(|(time, _)| *time)
    }

    /// Takes out all the timers that are due, in order.
    pub fn take_due(&mut self, now: Instant) -> Vec<Text> {
        let due = self.in_order.iter().take_while(|(time, _)| time.has_come(now));
        let due = Vec::from_iter(due.map(|(_, node)| node.clone()));
        due.iter().for_each(|node| self.set(node, None));
        due
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn timers_fire_in_order_once_each_at_their_last_time() {
        let (start, mut timers) = (Instant::now(), Timers::default());
        let at = |seconds| start + Duration::from_secs(seconds);
        for (node, seconds) in [("late", 1), ("cancelled", 2), ("early", 9), ("late", 5), ("early", 3), ("last", 7)] {
            timers.set(&node.into(), Later::at(at(seconds), start));
        }
        timers.set(&"cancelled".into(), None);
        assert_eq!((timers.next().map(Instant::from), timers.take_due(at(2))), (Some(at(3)), vec![]));
        assert_eq!((timers.take_due(at(5)), timers.in_order.len()), (vec!["early".into(), "late".into()], 1));
        assert_eq!((timers.take_due(at(100)), timers.next()), (vec!["last".into()], None));
    }

    #[test]
    fn no_timer_is_for_the_present() {
        let now = Instant::now();
        assert_eq!((Later::at(now, now), Later::after(Duration::MAX, now)), (None, None));
        assert!(!Later::after(Duration::ZERO, now).unwrap().has_come(now));
    }
}
