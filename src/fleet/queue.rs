//! Which node is evaluated next. A node waits at most once, and is never evaluated twice at the same time.

use std::{
    collections::{BTreeMap, HashSet, VecDeque},
    time::Instant,
};

use crate::policy::{text::Text, time::Tick};

/// Lanes are served from the top down, so that a joining node never waits behind a wave.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Lane {
    Joining,
    /// The node's write has met a conflict or was throttled.
    Requeued,
    Changed,
    Sweep,
    Retry,
}

#[derive(Default)]
pub struct Queue {
    /// A node that moves to a more urgent lane leaves its name behind, which is skipped when its turn comes.
    lanes: BTreeMap<Lane, VecDeque<Text>>,
    /// The lane of each node that waits, and when it began to wait. Unlike a hash table, a tree shrinks after a sweep.
    waiting: BTreeMap<Text, (Lane, Tick)>,
    /// The nodes whose turn came before they were ready for it.
    parked: Vec<Text>,
    busy: HashSet<Text>,
    added: u64,
}

/// How many workers a lane may keep busy. A write can hang until its deadline, so an eighth of the workers are kept
/// for joining nodes, and retries get only half.
fn workers_for(lane: Lane, workers: usize) -> usize {
    match lane {
        Lane::Joining => workers,
        Lane::Retry => (workers / 2).max(1),
        _ => (workers - workers.div_ceil(8)).max(1),
    }
}

impl Queue {
    pub fn push(&mut self, node: &Text, lane: Lane, now: Instant) {
        match self.waiting.get_mut(node) {
            Some((current, _)) if *current <= lane => return,
            Some((current, _)) => *current = lane,
            None => {
                self.waiting.insert(node.clone(), (lane, now.into()));
                self.added += 1;
            }
        }
        self.stand_in_line(node);
    }

    fn stand_in_line(&mut self, node: &Text) {
        if let Some(lane) = self.lane_of(node) {
            lane.push_back(node.clone());
        }
    }

    /// The lane in which the node should stand. A busy node stands in none until it is done.
    fn lane_of(&mut self, node: &Text) -> Option<&mut VecDeque<Text>> {
        if self.busy.contains(node) {
            return None;
        }
        let (wanted, _) = self.waiting.get(node)?;
        Some(self.lanes.entry(*wanted).or_default())
    }

    /// The next node and when it began to wait, unless all `workers` are busy. The node is busy until [`Self::done`].
    ///
    /// `is_ready` is given a node, its lane and when it began to wait. A node that is not is parked, and holds up no other.
    pub fn pop(
        &mut self,
        workers: usize,
        mut is_ready: impl FnMut(&Text, Lane, Instant) -> bool,
    ) -> Option<(Text, Instant)> {
        let busy = self.busy.len();
        let has_worker = |lane| busy < workers_for(lane, workers);
        for (lane, names) in self.lanes.iter_mut().filter(|(lane, _)| has_worker(**lane)) {
            while let Some(node) = names.pop_front() {
                let is_its_turn = |(current, _): &&(Lane, Tick)| current == lane && !self.busy.contains(&node);
                let Some(&(_, since)) = self.waiting.get(&node).filter(is_its_turn) else { continue };
                if is_ready(&node, *lane, since.into()) {
                    self.waiting.remove(&node);
                    self.busy.insert(node.clone());
                    return Some((node, since.into()));
                }
                self.parked.push(node);
            }
        }
        None
    }

    /// Puts the parked nodes back at the front of their lanes, in the order that they had.
    pub fn unpark(&mut self) {
        for node in std::mem::take(&mut self.parked).into_iter().rev() {
            if let Some(lane) = self.lane_of(&node) {
                lane.push_front(node);
            }
        }
    }

    pub fn done(&mut self, node: &Text) {
        self.busy.remove(node);
        self.stand_in_line(node);
    }

    /// How many nodes have begun to wait since the last call.
    pub fn take_added(&mut self) -> u64 {
        std::mem::take(&mut self.added)
    }

    pub fn has(&self, node: &Text) -> bool {
        self.waiting.contains_key(node) || self.busy.contains(node)
    }

    pub fn depth(&self) -> usize {
        self.waiting.len()
    }

    /// About how many nodes wait only for a worker, retries aside.
    pub fn in_line(&self) -> usize {
        self.lanes.iter().filter(|(lane, _)| **lane != Lane::Retry).map(|(_, names)| names.len()).sum()
    }

    /// About how many nodes wait for a worker or are parked.
    pub fn backlog(&self) -> usize {
        self.in_line() + self.parked.len()
    }

    pub fn has_busy_nodes(&self) -> bool {
        !self.busy.is_empty()
    }

    pub fn is_idle(&self) -> bool {
        self.busy.is_empty() && self.backlog() == 0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn queue_of(pushes: &[(&str, Lane)]) -> Queue {
        let mut queue = Queue::default();
        pushes.iter().for_each(|(name, lane)| queue.push(&(*name).into(), *lane, Instant::now()));
        queue
    }

    fn pop_all(queue: &mut Queue, workers: usize) -> Vec<String> {
        std::iter::from_fn(|| queue.pop(workers, |_, _, _| true)).map(|(name, _)| name.to_string()).collect()
    }

    #[test]
    fn joining_nodes_overtake_and_no_node_comes_twice() {
        let pushes =
            [("a", Lane::Sweep), ("b", Lane::Sweep), ("b", Lane::Changed), ("c", Lane::Joining), ("c", Lane::Sweep)];
        let mut queue = queue_of(&pushes);
        assert_eq!(pop_all(&mut queue, 16), ["c", "b", "a"]);
        assert_eq!(queue.take_added(), 3);
    }

    #[test]
    fn a_node_that_changes_while_busy_comes_again_afterwards() {
        let mut queue = queue_of(&[("a", Lane::Changed)]);
        assert_eq!(pop_all(&mut queue, 16), ["a"]);
        queue.push(&"a".into(), Lane::Changed, Instant::now());
        assert!(pop_all(&mut queue, 16).is_empty());
        queue.done(&"a".into());
        assert_eq!(pop_all(&mut queue, 16), ["a"]);
    }

    #[test]
    fn retries_leave_workers_free() {
        let mut queue = queue_of(&[("a", Lane::Retry), ("b", Lane::Retry), ("c", Lane::Retry)]);
        assert_eq!(pop_all(&mut queue, 4), ["a", "b"]);
        for name in ["x", "y", "z"] {
            queue.push(&name.into(), Lane::Joining, Instant::now());
        }
        assert_eq!(pop_all(&mut queue, 4), ["x", "y"]);
    }

    #[test]
    fn some_workers_are_kept_for_joining_nodes() {
        let mut queue = queue_of(&["a", "b", "c", "d"].map(|name| (name, Lane::Changed)));
        assert_eq!(pop_all(&mut queue, 4), ["a", "b", "c"]);
        queue.push(&"new".into(), Lane::Joining, Instant::now());
        assert_eq!(pop_all(&mut queue, 4), ["new"]);
    }

    #[test]
    fn a_parked_node_holds_up_no_other_and_keeps_its_place() {
        let mut queue = queue_of(&["a", "b", "c", "d"].map(|name| (name, Lane::Changed)));
        assert_eq!(&*queue.pop(16, |name, _, _| &**name == "c").unwrap().0, "c");
        assert_eq!((queue.in_line(), queue.backlog()), (1, 3));
        queue.unpark();
        assert_eq!(pop_all(&mut queue, 16), ["a", "b", "d"]);
    }
}
