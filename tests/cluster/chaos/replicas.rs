//! The controllers under test: one alone, or two that elect a leader.

use crate::support::*;

pub struct Replicas<'a> {
    cluster: &'a Cluster,
    url: &'a str,
    flags: &'static [&'static str],
    running: Vec<Controller>,
    /// The leader that has been sent a signal, and that signal.
    struck: Option<(Controller, &'static str)>,
}

impl<'a> Replicas<'a> {
    pub fn start(cluster: &'a Cluster, url: &'a str, has_election: bool) -> Self {
        const FLAG: &str = "--enable-node-readiness-evaluation";
        let flags: &[_] = if has_election { &[FLAG, "--leader-elect"] } else { &[FLAG] };
        let running = (0..if has_election { 2 } else { 1 }).map(|_| cluster.controller_at(url, flags)).collect();
        Self { cluster, url, flags, running, struck: None }
    }

    /// The position of the leader, once there is exactly one.
    pub fn leader(&self) -> usize {
        wait_for("one leader", || {
            let leaders = Vec::from_iter((0..self.running.len()).filter(|index| self.running[*index].leads()));
            (leaders.len() == 1).then(|| leaders[0])
        })
    }

    pub fn signal_leader(&mut self, signal: &'static str) {
        let leader = self.running.remove(self.leader());
        leader.signal(signal);
        self.struck = Some((leader, signal));
    }

    /// Wakes or replaces the leader that was struck, once its successor leads.
    pub fn recover(&mut self) {
        let Some((struck, signal)) = self.struck.take() else { return };
        if !self.running.is_empty() {
            self.leader();
        }
        if signal == "STOP" {
            struck.signal("CONT");
            self.running.push(struck);
        } else {
            drop(struck);
            self.running.push(self.cluster.controller_at(self.url, self.flags));
        }
    }

    pub fn are_healthy(&self) -> bool {
        self.running.iter().all(|controller| controller.probe("/healthz") == 200)
    }
}
