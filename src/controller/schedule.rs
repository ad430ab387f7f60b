//! When a node is looked at again: on a change, a sweep, a timer, or room in a budget.

use std::time::{Duration, Instant};

use super::{fleet::Fleet, queue::Lane};
use crate::policy::{budget, plan::plan, text::Text};

impl Fleet {
    /// Something has happened to the node, so its next evaluation needs rules that are read from now on.
    pub fn changed(&mut self, name: &Text, lane: Lane) {
        let Some(entry) = self.nodes.get_mut(name) else { return };
        entry.changed_at = Instant::now();
        entry.memory.track(&entry.node, &self.view.context());
        self.revision += 1;
        self.enqueue(name, lane);
    }

    pub fn enqueue(&mut self, name: &Text, lane: Lane) {
        self.queue.iter_mut().for_each(|queue| queue.push(name, lane));
    }

    pub fn sweep(&mut self) {
        self.revision += 1;
        let Some(queue) = &mut self.queue else { return };
        for (name, entry) in &mut self.nodes {
            entry.give_up_admission();
            queue.push(name, Lane::Sweep);
        }
    }

    /// For a heartbeat and the like, which costs no request unless it turns out to call for a write.
    pub fn recheck(&mut self, name: &Text) {
        let Some(entry) = self.nodes.get_mut(name).filter(|_| self.queue.as_ref().is_some_and(|q| !q.has(name))) else {
            return;
        };
        let context = self.view.context();
        if entry.is_failing() || entry.wake_at.is_some_and(|at| at <= context.tick) {
            return;
        }
        let plan = plan(&entry.node, &entry.memory, &context);
        entry.wake_at = wake_at(context.tick, plan.wake_in);
        if !plan.changes.is_empty() {
            self.changed(name, Lane::Changed);
        }
    }

    pub fn fire_timers(&mut self) {
        let now = Instant::now();
        let due = self.nodes.iter_mut().filter_map(|(name, entry)| {
            entry.wake_at.take_if(|at| *at <= now)?;
            Some((name.clone(), if entry.is_failing() { Lane::Retry } else { Lane::Changed }))
        });
        for (name, lane) in due.collect::<Vec<_>>() {
            self.changed(&name, lane);
        }
    }

    pub fn share_out_budgets(&mut self) {
        self.nodes.values_mut().for_each(|entry| entry.give_up_admission());
        let context = self.view.context();
        for rule in context.rules.iter().filter(|rule| rule.live().is_some()) {
            for name in budget::admit(rule, self.nodes.values().map(|entry| (&entry.node, &entry.memory)), &context) {
                let Some(entry) = self.nodes.get_mut(&name) else { continue };
                entry.memory.admitted.push(rule.uid.clone());
                // A node that failed for this rule has its retry coming.
                let Some(queue) = self.queue.as_mut().filter(|_| entry.member().failure(rule).is_none()) else {
                    continue;
                };
                // A new stamp at every tick would starve a queued node whenever reading the rules takes longer.
                if !queue.has(&name) {
                    entry.changed_at = context.tick;
                }
                queue.push(&name, Lane::Changed);
            }
        }
    }
}

pub fn wake_at(now: Instant, wake_in: Option<Duration>) -> Option<Instant> {
    now.checked_add(wake_in?)
}
