//! Timers in order, so that finding the next one does not take a look at every node.
//!
//! Both halves are trees, which unlike a hash table or a heap shrink again, and keep no cancelled timer.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Instant,
};

/// Each timer has at most one deadline.
pub struct Deadlines<T> {
    by_timer: BTreeMap<T, Instant>,
    in_order: BTreeSet<(Instant, T)>,
}

impl<T> Default for Deadlines<T> {
    fn default() -> Self {
        Self { by_timer: BTreeMap::new(), in_order: BTreeSet::new() }
    }
}

impl<T: Clone + Ord> Deadlines<T> {
    /// Replaces the timer's deadline. `None` cancels it.
    pub fn set(&mut self, timer: T, deadline: Option<Instant>) {
        let before = match deadline {
            Some(deadline) => self.by_timer.insert(timer.clone(), deadline),
            None => self.by_timer.remove(&timer),
        };
        if before == deadline {
            return;
        }
        if let Some(before) = before {
            self.in_order.remove(&(before, timer.clone()));
        }
        self.in_order.extend(deadline.map(|deadline| (deadline, timer)));
    }

    pub fn has(&self, timer: &T) -> bool {
        self.by_timer.contains_key(timer)
    }

    pub fn retain(&mut self, is_kept: impl Fn(&T) -> bool) {
        self.by_timer.retain(|timer, _| is_kept(timer));
        self.in_order.retain(|(_, timer)| is_kept(timer));
    }

    pub fn next(&self) -> Option<Instant> {
        self.in_order.first().map(|(deadline, _)| *deadline)
    }

    /// Takes the earliest timer, if it is due.
    pub fn pop_due(&mut self, now: Instant) -> Option<T> {
        let (_, timer) = self.in_order.first().filter(|(deadline, _)| *deadline <= now)?.clone();
        self.set(timer.clone(), None);
        Some(timer)
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn timers_fire_in_order_once_each_at_their_last_deadline() {
        let (start, mut deadlines) = (Instant::now(), Deadlines::default());
        let at = |seconds| start + Duration::from_secs(seconds);
        for (timer, seconds) in [("late", 1), ("cancelled", 2), ("early", 9), ("late", 5), ("early", 3), ("last", 7)] {
            deadlines.set(timer, Some(at(seconds)));
        }
        deadlines.set("cancelled", None);
        assert_eq!((deadlines.next(), deadlines.pop_due(at(2))), (Some(at(3)), None));
        assert_eq!(std::iter::from_fn(|| deadlines.pop_due(at(5))).collect::<Vec<_>>(), ["early", "late"]);
        assert_eq!((deadlines.pop_due(at(100)), deadlines.next()), (Some("last"), None));
    }

    #[test]
    fn moving_deadlines_leaves_nothing_behind() {
        let (start, mut deadlines) = (Instant::now(), Deadlines::default());
        deadlines.set(u64::MAX, Some(start));
        (1..10_000).for_each(|n| deadlines.set(n % 9, Some(start + Duration::from_secs(n))));
        assert_eq!(deadlines.in_order.len(), 10);
    }
}
