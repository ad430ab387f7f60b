//! Which node is evaluated next. A node waits at most once, and is with at most one worker.

use std::{
    collections::{HashMap, HashSet, VecDeque},
    sync::Arc,
    time::Instant,
};

use tokio::sync::Notify;

use crate::{policy::text::Text, telemetry::metrics::METRICS};

/// Most urgent first, so that a joining node never waits behind a wave.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Lane {
    Urgent,
    Changed,
    Sweep,
    Retry,
}

pub struct Queue {
    /// A node that moves to a more urgent lane leaves a name behind, which `waiting` tells from a live one.
    lanes: [(Lane, VecDeque<Text>); 4],
    waiting: HashMap<Text, (Lane, Instant)>,
    busy: HashSet<Text>,
    workers: usize,
    has_work: Arc<Notify>,
    is_closed: bool,
}

impl Queue {
    pub fn new(workers: usize, has_work: Arc<Notify>) -> Self {
        let lanes = [Lane::Urgent, Lane::Changed, Lane::Sweep, Lane::Retry].map(|lane| (lane, VecDeque::new()));
        Self { lanes, waiting: HashMap::new(), busy: HashSet::new(), workers, has_work, is_closed: false }
    }

    pub fn push(&mut self, node: &Text, lane: Lane) {
        match self.waiting.get_mut(node) {
            Some((current, _)) if *current <= lane => return,
            Some((current, _)) => *current = lane,
            None => {
                METRICS.nodes.adds.inc();
                self.waiting.insert(node.clone(), (lane, Instant::now()));
            }
        }
        self.line_up(node);
    }

    fn line_up(&mut self, node: &Text) {
        let wanted = self.waiting.get(node).map(|(lane, _)| *lane).filter(|_| !self.busy.contains(node));
        if let Some((_, names)) = self.lanes.iter_mut().find(|(lane, _)| Some(*lane) == wanted) {
            names.push_back(node.clone());
            self.has_work.notify_one();
        }
    }

    /// The caller must hand the node back to [`Self::done`].
    pub fn pop(&mut self) -> Option<Text> {
        // A failing write can hang until its deadline, so retries never get all the workers.
        let may_retry = self.busy.len() < self.workers.div_ceil(2);
        let open = self.lanes.iter_mut().filter(|(lane, _)| !self.is_closed && (may_retry || *lane != Lane::Retry));
        for (lane, names) in open {
            while let Some(node) = names.pop_front() {
                let Some(&(current, since)) = self.waiting.get(&node) else { continue };
                if current == *lane && self.busy.insert(node.clone()) {
                    self.waiting.remove(&node);
                    METRICS.nodes.queue_duration.observe(since.elapsed().as_secs_f64());
                    return Some(node);
                }
            }
        }
        None
    }

    pub fn done(&mut self, node: &Text) {
        self.busy.remove(node);
        self.line_up(node);
    }

    pub fn close(&mut self) {
        self.is_closed = true;
    }

    pub fn has(&self, node: &Text) -> bool {
        self.waiting.contains_key(node) || self.busy.contains(node)
    }

    pub fn is_busy(&self) -> bool {
        !self.busy.is_empty()
    }

    pub fn depth(&self) -> usize {
        self.waiting.len()
    }

    /// About how many nodes wait for a first try.
    pub fn backlog(&self) -> usize {
        self.lanes.iter().filter(|(lane, _)| *lane != Lane::Retry).map(|(_, names)| names.len()).sum()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn queue_of(workers: usize, pushes: &[(&str, Lane)]) -> Queue {
        let mut queue = Queue::new(workers, Arc::default());
        pushes.iter().for_each(|(name, lane)| queue.push(&(*name).into(), *lane));
        queue
    }

    fn pop_all(queue: &mut Queue) -> Vec<String> {
        std::iter::from_fn(|| queue.pop()).map(|name| name.to_string()).collect()
    }

    #[test]
    fn urgent_nodes_overtake_and_nobody_comes_twice() {
        let pushes =
            [("a", Lane::Sweep), ("b", Lane::Sweep), ("b", Lane::Changed), ("c", Lane::Urgent), ("c", Lane::Sweep)];
        assert_eq!(pop_all(&mut queue_of(16, &pushes)), ["c", "b", "a"]);
    }

    #[test]
    fn a_node_that_changes_while_busy_comes_again_afterwards() {
        let mut queue = queue_of(16, &[("a", Lane::Changed)]);
        let node = queue.pop().unwrap();
        queue.push(&node, Lane::Changed);
        assert_eq!(queue.pop(), None);
        queue.done(&node);
        assert_eq!(pop_all(&mut queue), ["a"]);
    }

    #[test]
    fn retries_leave_workers_free() {
        let mut queue = queue_of(4, &[("a", Lane::Retry), ("b", Lane::Retry), ("c", Lane::Retry)]);
        assert_eq!(pop_all(&mut queue), ["a", "b"]);
        queue.push(&"new".into(), Lane::Urgent);
        assert_eq!(pop_all(&mut queue), ["new"]);
    }
}
