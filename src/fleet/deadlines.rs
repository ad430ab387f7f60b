//! Timers in a heap, so that finding the next one does not take a look at every node.

use std::{
    cmp::Reverse,
    collections::{BinaryHeap, HashMap},
    hash::Hash,
    time::Instant,
};

/// Each timer has at most one deadline.
pub struct Deadlines<T> {
    current: HashMap<T, Instant>,
    /// A heap cannot move an entry, so a timer that is set again leaves its old one behind. The top is always current.
    heap: BinaryHeap<Reverse<(Instant, T)>>,
}

impl<T: Ord> Default for Deadlines<T> {
    fn default() -> Self {
        Self { current: HashMap::new(), heap: BinaryHeap::new() }
    }
}

impl<T: Clone + Hash + Ord> Deadlines<T> {
    /// Replaces the timer's deadline. `None` cancels it.
    pub fn set(&mut self, timer: T, deadline: Option<Instant>) {
        let before = match deadline {
            Some(deadline) => self.current.insert(timer.clone(), deadline),
            None => self.current.remove(&timer),
        };
        if before != deadline {
            self.heap.extend(deadline.map(|deadline| Reverse((deadline, timer))));
            self.drop_old_entries();
        }
    }

    pub fn has(&self, timer: &T) -> bool {
        self.current.contains_key(timer)
    }

    pub fn retain(&mut self, is_kept: impl Fn(&T) -> bool) {
        self.current.retain(|timer, _| is_kept(timer));
        self.drop_old_entries();
    }

    pub fn next(&self) -> Option<Instant> {
        self.heap.peek().map(|Reverse((deadline, _))| *deadline)
    }

    /// Takes the earliest timer, if it is due.
    pub fn pop_due(&mut self, now: Instant) -> Option<T> {
        let Reverse((_, timer)) = self.heap.peek().filter(|Reverse((deadline, _))| *deadline <= now)?.clone();
        self.set(timer.clone(), None);
        Some(timer)
    }

    fn drop_old_entries(&mut self) {
        // Every heartbeat moves a deadline, so the heap is rebuilt before old entries can outnumber the current ones.
        if self.heap.len() > 2 * self.current.len() {
            self.heap = self.current.iter().map(|(timer, deadline)| Reverse((*deadline, timer.clone()))).collect();
        }
        while self.heap.peek().is_some_and(|Reverse((deadline, timer))| self.current.get(timer) != Some(deadline)) {
            self.heap.pop();
        }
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
    fn moving_deadlines_does_not_grow_the_heap() {
        let (start, mut deadlines) = (Instant::now(), Deadlines::default());
        deadlines.set(u64::MAX, Some(start));
        (1..10_000).for_each(|n| deadlines.set(n % 9, Some(start + Duration::from_secs(n))));
        assert!(deadlines.heap.len() <= 20);
    }
}
